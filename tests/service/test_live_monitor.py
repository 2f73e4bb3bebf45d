"""What the daemon's monitor shows, and what it remembers."""

import json

import numpy as np
import pytest
import soundfile
from typer.testing import CliRunner

import edgeasd
from edgeasd.cli.main import app
from edgeasd.lab.pump import SHAFT_HZ
from edgeasd.lab.pump import pump as pump_sound
from edgeasd.model import store
from edgeasd.state.evidence import read_evidence
from tests.service.in_process import SOUNDS, cycling, steady, trained


def test_a_pause_is_shown_as_not_running_and_clears_no_alert(site):
    pump = site(cycling())
    assert pump.hear("healthy").running
    health = pump.hear("off")
    assert (health.ok, health.running) == (True, False) and health.message.startswith("Not running.")
    id = pump.alert("knock")
    for _ in range(2):
        assert not pump.hear("off", 30).ok
        pump.restart(killed=True)
        pump.hear("knock")
    assert pump.open == [id] and pump.announced == [("raised", "anomaly")]


def test_the_trend_outlives_a_restart_but_not_another_model(pump):
    assert pump.hear("healthy", 64).trend
    pump.restart()
    assert pump.hear("healthy", 2).trend
    store.save_model(pump.model, *trained(("whine", 80)))
    assert not pump.hear("whine", 4).trend


def test_the_channel_that_was_learned_is_the_one_that_is_heard(site):
    def stereo(left, right, seconds, seed):
        return np.stack([SOUNDS[left](seconds, seed), SOUNDS[right](seconds, seed + 1)], axis=1)

    pump = site()
    pump.hear(stereo("zeros", "healthy", 20, 0))
    pump.restart()
    assert pump.hear(stereo("whine", "healthy", 70, 2)).ok
    pump.restart()
    assert pump.hear(stereo("knock", "healthy", 12, 4)).ok
    assert pump.hear(stereo("healthy", "zeros", 12, 6)).state == "microphone_fault"


def test_an_alert_names_the_damaged_part_of_a_bearing_in_the_config(site):
    pump = site(steady(), rpm=60 * SHAFT_HZ, bearings=[6205])
    (alert,) = pump.hear(pump_sound(12, 5, 0.4)).alerts
    assert "outer race" in alert.message


def test_the_evidence_keeps_the_treble_of_the_source(pump):
    sound = pump_sound(12, 5, 0.4, 48_000) + 0.01 * np.sin(
        2 * np.pi * 13_000 * np.arange(12 * 48_000) / 48_000
    )
    (alert,) = pump.hear(sound, rate_hz=48_000).alerts
    clip, rate_hz = soundfile.read(read_evidence(pump.folder, alert.id).alert)
    assert rate_hz == 48_000 and len(clip) >= 6 * rate_hz
    np.testing.assert_allclose(clip, sound[: len(clip)], atol=3e-3)  # DC is removed


def test_a_fault_in_runs_too_short_to_alert_adds_up(site):
    pump = site(cycling(), alerts={"persistence_s": 10})
    for _ in range(4):
        pump.hear("knock", 4)
        pump.hear("off", 10)
    assert pump.announced == [("raised", "anomaly")]


@pytest.mark.parametrize(
    ("sound", "gain", "kinds"),
    [
        ("healthy", 1, []),
        ("knock", 1, ["anomaly"]),
        ("healthy", 4, ["level"]),
        ("whine", 0.25, ["anomaly", "level"]),
        ("off", 1, ["stopped"]),
    ],
)
def test_check_replay_and_the_daemon_agree_on_what_is_wrong(pump, tmp_path, sound, gain, kinds):
    samples = np.r_[SOUNDS["healthy"](40, 1), gain * SOUNDS[sound](40, 2)]
    soundfile.write(path := tmp_path / "take.wav", samples, 16_000, "FLOAT")
    model = edgeasd.load(pump.model)
    (verdict,) = model.check(path)
    replay = CliRunner().invoke(
        app, ["replay", str(path), "--model", str(pump.model), "--json", "--jobs", "1"]
    )
    replayed = {
        event["kind"] for event in map(json.loads, replay.stdout.splitlines()) if event["type"] == "alert"
    }
    live = {alert.kind for alert in pump.hear(samples).alerts}
    assert verdict.conditions == sorted(replayed) == sorted(live) == kinds
    assert verdict.verdict == ("fail" if kinds else "pass")
