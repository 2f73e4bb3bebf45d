"""`doctor`, `record`, `train` and `replay` on sound that is broken, or is saved badly."""

import json
import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import numpy as np
import pytest
import soundfile
from typer.testing import CliRunner

from edgeasd.audio.live.recording import Recording
from edgeasd.audio.window import Block
from edgeasd.cli.main import app
from edgeasd.errors import EdgeasdError
from edgeasd.lab.pump import pump
from edgeasd.model import store
from tests.audio.test_checks import hiss, hum
from tests.audio.test_live_audio import seconds, with_zeros
from tests.rig import PATIENCE_S, Feed, until
from tests.service.in_process import Pump, steady


@pytest.fixture
def run(monkeypatch):
    """A command in this process, which saves its start. Its signals stay the test runner's."""
    monkeypatch.setattr(signal, "signal", lambda *_: None)
    return lambda *words: CliRunner().invoke(app, list(map(str, words)), catch_exceptions=False)


@pytest.fixture
def model(tmp_path):
    store.save_model(tmp_path / "model", *steady())
    return tmp_path / "model"


def options(folder, **audio):
    (folder / "config.yaml").write_text(json.dumps({"audio": audio}))
    return "--config", folder / "config.yaml", "--state-dir", folder / "state"


def playing(folder, sound, rate_hz=16_000):
    soundfile.write(folder / "source.wav", sound, rate_hz, "FLOAT")
    return options(folder, command=["cat", str(folder / "source.wav")])


def findings(done):
    return {found["check"]: found for found in map(json.loads, done.stdout.splitlines())}


@pytest.mark.parametrize(
    ("sound", "cause"),
    [
        (lambda: hum(12, 50, -40) + hiss(12), "50 Hz mains hum"),
        (lambda: np.tile(seconds(0, 2), 6), "repeats exactly"),
        (lambda: with_zeros(seconds(0, 12), 0.6, 5), "drops out"),
        (lambda: np.zeros(192_000), "all zeros"),
    ],
)
def test_doctor_fails_a_deaf_microphone(run, tmp_path, sound, cause):
    done = run("doctor", *playing(tmp_path, sound()), "--json")
    found = findings(done)["microphone"]
    assert (done.exit_code, found["result"]) == (1, "fail") and cause in found["message"]
    assert " gain" not in done.stdout


def test_doctor_shows_each_channel_and_what_the_model_would_catch(run, tmp_path, model):
    sound = np.stack([np.zeros(64_000), seconds(0, 4)], axis=1)
    done = run("doctor", *playing(tmp_path, sound), "--model", model, "--json")
    found = findings(done)
    assert done.exit_code == 0 and "a knock from" in found["sensitivity"]["message"]
    assert found["channel 0"]["message"] == "not used: the signal is all zeros"
    assert found["channel 1"]["message"].startswith("scored: -26 dBFS")


def test_doctor_tells_no_secret(run, tmp_path):
    url = "rtsp://cam/user=admin&password=hunter2"
    done = run("doctor", *options(tmp_path, command=["sh", "-c", 'echo "$0: refused" >&2', url]))
    assert "rtsp://cam/***: refused" in done.stdout and "hunter2" not in done.output


def test_training_refuses_hum_and_replay_blames_the_cable_once(run, tmp_path, model):
    soundfile.write(tmp_path / "hum.wav", hum(70, 60, -40) + hiss(70), 16_000)
    with pytest.raises(EdgeasdError, match="60 Hz mains hum"):
        run("train", tmp_path / "hum.wav", "--model", tmp_path / "other", "--window", 2)
    sound = np.append(with_zeros(seconds(0, 80), 0.3, 7), seconds(80, 110))
    soundfile.write(tmp_path / "loose.wav", sound, 16_000)
    done = run("replay", tmp_path / "loose.wav", "--model", model, "--json", "--jobs", 1)
    alerts = [event for event in map(json.loads, done.stdout.splitlines()) if event["type"] == "alert"]
    assert [(alert["status"], alert["kind"]) for alert in alerts] == [
        ("raised", "microphone"),
        ("cleared", "microphone"),
    ]


@pytest.mark.parametrize(("name", "step"), [("take.wav", 0), ("take.FLAC", 2**-23)])
def test_record_saves_every_channel_and_overwrites_nothing(run, tmp_path, name, step):
    sound = np.stack([pump(3, seed, rate_hz=44_100) for seed in range(3)], axis=1)
    words = ("record", tmp_path / name, "--seconds", 2.5, *playing(tmp_path, sound, 44_100))
    assert "3 channels at 44,100 Hz" in run(*words).stderr
    with pytest.raises(EdgeasdError, match="exists already"):
        run(*words)
    saved, rate_hz = soundfile.read(tmp_path / name, dtype="float32")
    assert rate_hz == 44_100
    np.testing.assert_allclose(saved, sound[:110_250], rtol=0, atol=step)


def test_record_keeps_what_came_before_the_source_ended(run, tmp_path):
    with pytest.raises(EdgeasdError, match="has ended"):
        run("record", tmp_path / "a.wav", "--seconds", 60, *playing(tmp_path, seconds(0, 2)))
    assert soundfile.info(tmp_path / "a.wav").duration == 2
    with pytest.raises(EdgeasdError, match="has ended"):
        run("record", tmp_path / "b.wav", "--seconds", 1, *options(tmp_path, command=["false"]))
    assert not (tmp_path / "b.wav").exists()
    assert (
        "all zeros"
        in run("record", tmp_path / "c.wav", "--seconds", 2, *playing(tmp_path, np.zeros(32_000))).stderr
    )


def test_lost_sound_keeps_its_place_in_a_recording(tmp_path):
    with closing(Recording(tmp_path / "a.wav", 4)) as recording:
        for position in (7_000, 10_000):
            recording.add(Block(np.ones((1_000, 1), np.float32), 1_000, position))
    assert recording.complete and recording.lost_s == 2
    assert soundfile.read(tmp_path / "a.wav")[0][::1_000].tolist() == [1, 0, 0, 1]


def test_ctrl_c_keeps_the_recording(tmp_path):
    path = tmp_path / "a.wav"
    with closing(Feed(tmp_path)) as feed:
        words = ["record", path, "--seconds", "600", *options(tmp_path, **feed.audio)]
        with subprocess.Popen([sys.executable, "-m", "edgeasd", *words], stderr=subprocess.PIPE) as process:
            feed.play(seconds(0, 2))
            until(lambda: path.exists() and path.stat().st_size > 128_000)
            os.kill(process.pid, signal.SIGINT)
            assert b"Saved 2 s" in process.communicate(timeout=PATIENCE_S)[1]
    assert process.returncode == 130
    np.testing.assert_array_equal(soundfile.read(path, dtype="float32")[0], seconds(0, 2))


@pytest.mark.parametrize("allowed", [True, False])
def test_record_goes_through_a_daemon_that_goes_on_monitoring(run, tmp_path, allowed):
    sound, words = (
        np.stack([seconds(0, 4), seconds(4, 8)], axis=1),
        ("record", tmp_path / "a.wav", "--seconds", 3),
    )
    with closing(Pump(tmp_path / "state", steady(), storage={"recordings": allowed})) as machine:
        daemon = machine.daemon
        with ThreadPoolExecutor() as pool:
            done = pool.submit(run, *words, "--state-dir", tmp_path / "state")
            until(lambda: daemon.turn(0) or daemon.audio.capture.taps._rings or done.done())
            daemon.audio.capture._deliver(sound, 16_000)
        daemon.turn(0)
        assert machine.health.counters.windows == 2
    if allowed:
        assert done.result().exit_code == 0
        np.testing.assert_array_equal(soundfile.read(tmp_path / "a.wav", dtype="float32")[0], sound[:48_000])
    else:
        assert "storage.recordings" in str(done.exception())
