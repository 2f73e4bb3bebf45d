"""Windows take each step together, which must change no result and hold back no live sound."""

import os
import threading

import numpy as np
import pytest
import soundfile

from edgeasd.audio.batch import HELD_BYTES, HELD_WINDOWS, Work, map_files
from edgeasd.audio.files import read_windows
from edgeasd.audio.framing import Framing
from edgeasd.diagnosis.observation import is_deafness
from edgeasd.errors import EdgeasdError
from edgeasd.lab.pump import pump
from edgeasd.monitor.settings import AlertSettings
from edgeasd.offline.replay import Replay
from tests.service.in_process import steady


def written(path, sound, rate_hz=16_000):
    soundfile.write(path, sound, rate_hz)
    return path


def never(_):
    return False


def test_windows_are_observed_together_as_they_are_alone(tmp_path):
    sound = np.concatenate([pump(70, 5), pump(8, 6, fault=1.0), np.zeros(32_000)])
    model, path = steady()[0], written(tmp_path / "a.wav", sound)
    player = Replay(model, AlertSettings(), "", model.framing())

    def told(seen):
        return seen if is_deafness(seen) else (seen.verdict.detectors, seen.stretch, seen.knock_hz)

    alone = [told(player.observer()(window)) for window in read_windows(path, player.framing)]
    with player.reading([path]) as files:
        assert list(map(told, next(files)[1])) == alone
    assert len(alone) > HELD_WINDOWS and alone[-2][1] and is_deafness(alone[-1])


def test_an_error_in_a_step_ends_only_its_own_file(tmp_path):
    def step(window):
        if window.source.endswith("b.wav") and window.offset_s == 1:
            raise EdgeasdError("refused")
        return window.offset_s

    files = [written(tmp_path / f"{name}.wav", pump(3)) for name in "abc"]
    with map_files(files, Framing(1), Work([step, int], never)) as results:
        found = [f"{file}:{result}" for file, result in results]
    assert found == ["0:0", "0:1", "0:2", "1:0", "1:refused", "2:0", "2:1", "2:2"]


@pytest.mark.parametrize("channels", [1, 8])
def test_the_sound_that_is_held_is_bounded(tmp_path, channels):
    sound = np.random.default_rng(0).uniform(-0.1, 0.1, (40 * 48_000, channels))
    held = []
    work = Work([lambda window: held.append(window.channels.nbytes)], never)
    with map_files([written(tmp_path / "a.wav", sound, 48_000)], Framing(1), work) as results:
        next(results)
    assert 1 < len(held) <= HELD_WINDOWS and sum(held) <= HELD_BYTES


def test_no_result_waits_for_a_pipe(tmp_path):
    first, sent = written(tmp_path / "a.wav", pump(1)), written(tmp_path / "b.wav", pump(25)).read_bytes()
    os.mkfifo(pipe := tmp_path / "pipe")
    turns, waited = threading.Semaphore(0), []

    def send():
        waited.append(turns.acquire(timeout=30))
        with pipe.open("wb", buffering=0) as stream:
            stream.write(sent[:-100])
            waited.append(turns.acquire(timeout=30))
            stream.write(sent[-100:])

    (sender := threading.Thread(target=send)).start()
    with map_files([first, pipe], Framing(1), Work([lambda window: window.offset_s], never)) as results:
        for _, offset_s in results:
            if offset_s == 0:
                turns.release()
    sender.join()
    assert waited == [True, True] and offset_s == 24
