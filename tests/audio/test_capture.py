import io
import shlex
import sys
from contextlib import contextmanager

import numpy as np
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st

from edgeasd.audio.live.capture import Capture
from edgeasd.audio.live.pcm import Decoder
from edgeasd.audio.live.ring import Ring
from edgeasd.audio.live.settings import AudioSettings
from edgeasd.audio.window import Block
from edgeasd.errors import EdgeasdError
from tests.rig import PATIENCE_S, until

RAW = {"format": "s16le", "rate_hz": 8_000, "channels": 1}


@given(
    st.sampled_from(["PCM_U8", "PCM_16", "PCM_24", "PCM_32", "FLOAT", "DOUBLE"]),
    st.sampled_from(["WAV", "WAVEX", "RF64"]),
    st.integers(1, 5),
    st.integers(1, 700),
)
def test_a_pipe_decodes_as_libsndfile_reads_the_file(subtype, container, channels, piece):
    file = io.BytesIO()
    noise = np.random.default_rng(0).uniform(-1, 1, (200, channels))
    soundfile.write(file, noise, 22_050, subtype, format=container)
    data, decoder = file.getvalue(), Decoder(AudioSettings())
    blocks = [decoder.decode(data[at : at + piece]) for at in range(0, len(data), piece)]
    expected = soundfile.read(io.BytesIO(data), dtype="float32", always_2d=True)[0]
    np.testing.assert_array_equal(np.concatenate([block for block in blocks if len(block)]), expected)
    assert decoder.rate_hz == 22_050


@pytest.mark.parametrize(
    ("data", "cause"),
    [(bytes(100), "does not write WAV"), (b"RIFF....WAVEJUNK\xff\xff\xff\xff", "longer than")],
)
def test_what_is_not_wav_is_named(data, cause):
    with pytest.raises(EdgeasdError, match=cause):
        Decoder(AudioSettings()).decode(data)


def test_a_full_ring_drops_the_oldest_and_counts_one_overrun():
    ring = Ring(capacity_s=3)
    for second in range(10):
        ring.put(Block(np.zeros((1_000, 2), np.float32), 1_000, second * 1_000))
    assert [block.position for block in iter(lambda: ring.get(0), None)] == [7_000, 8_000, 9_000]
    assert ring.overruns == 1


@contextmanager
def capturing(**settings):
    capture = Capture(AudioSettings(**settings))
    capture.start()
    try:
        yield capture
    finally:
        capture.stop()


def take(capture, frames):
    blocks = []
    while sum(len(block.samples) for block in blocks) < frames:
        blocks.append(capture.ring.get(PATIENCE_S))
    return np.concatenate([block.samples for block in blocks])


def test_ffmpeg_faster_than_real_time_loses_nothing(pump_files):
    command = f"ffmpeg -loglevel warning -i {shlex.quote(str(pump_files / 'healthy.wav'))} -f wav -"
    expected = soundfile.read(pump_files / "healthy.wav", dtype="float32", always_2d=True)[0]
    with capturing(command=command, buffer_s=1) as capture:
        np.testing.assert_array_equal(take(capture, len(expected)), expected)


def test_arecord(pulseaudio, pump_files, monkeypatch):
    for name, value in pulseaudio.env.items():
        monkeypatch.setenv(name, value)
    pulseaudio.play(pump_files / "healthy.wav")
    with capturing(command="arecord -q -D vmic -f S32_LE -r 48000 -c 2") as capture:
        assert until(lambda: 0.03 < take(capture, 12_000).std() < 0.07)


def test_an_overrun_is_counted_and_is_a_gap(tmp_path):
    script = f"""
import os, time
def wait(name):
    while not os.path.exists(os.path.join({str(tmp_path)!r}, name)): time.sleep(0.01)
os.write(1, bytes(200)); wait("a"); os.write(2, b"overrun!!! (at least 5 ms long)\\n")
wait("b"); os.write(1, bytes(200)); wait("never")
"""
    with capturing(command=[sys.executable, "-c", script], timeout_s=600, **RAW) as capture:
        assert len(take(capture, 100)) == 100
        (tmp_path / "a").touch()
        until(lambda: capture.overruns == 1)
        (tmp_path / "b").touch()
        assert capture.ring.get(PATIENCE_S).position > 100


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("no-such-recorder", "no-such-recorder: No such file"),
        ("sh -c 'echo rtsp://me:hunter2@camera/1: refused >&2'", "rtsp://***camera/***: refused"),
        ("sh -c 'echo [$EDGEASD_MQTT_PASSWORD] >&2'", "has ended: []"),
    ],
)
def test_a_failing_command_is_explained_without_secrets_and_retried(command, cause, monkeypatch):
    monkeypatch.setenv("EDGEASD_MQTT_PASSWORD", "hunter2")
    with capturing(command=command, timeout_s=1) as capture:
        until(lambda: capture.restarts)
        assert cause in capture.problem
