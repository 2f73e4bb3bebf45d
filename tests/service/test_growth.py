"""What the daemon goes on learning while it monitors, and what it must not. A day is 80 s here."""

import json

import numpy as np
import pytest
import soundfile
import soxr
from hypothesis import given
from hypothesis import strategies as st
from typer.testing import CliRunner

from edgeasd.cli.main import app
from edgeasd.errors import EdgeasdError
from edgeasd.lab.pump import LEVEL_RMS
from edgeasd.training.growth import Day, learnable, shows_wear
from edgeasd.training.storage import load_baseline
from tests.service.in_process import SETTINGS, SOUNDS, steady, trained
from tests.sounds import knocks, room

GROWING = SETTINGS["learning"] | {"grow": True}


def coloured(seconds, seed, tilt_db):
    """Louder at the top and quieter at the bottom, as on a warm day."""
    sound = SOUNDS["healthy"](seconds, seed)
    spectrum = np.fft.rfft(sound)
    octaves = np.log2(np.fft.rfftfreq(len(sound), 1 / 16_000).clip(60) / 700) / 3.5
    return np.fft.irfft(spectrum * 10 ** (tilt_db * octaves / 20))


def loaded(seconds, seed):
    """A second load, which is faster, louder and brighter, in a room of its own."""
    sound = soxr.resample(SOUNDS["healthy"](seconds + 10, seed), 1.08, 1)[: seconds * 16_000]
    return 1.3 * sound + np.diff(sound, prepend=0) + room(seconds, seed + 1, 12)


def test_the_weather_is_learned_without_an_alert_and_each_step_can_be_left(site):
    pump = site(steady(), learning=GROWING)
    first = pump.model_id
    pump.hear(coloured(40, 1, 1))
    before = pump.status.window.score
    pump.restart(killed=True)
    pump.hear(coloured(60, 2, 1))
    assert pump.status.versions[-1].automatic and pump.status.window.score < before / 2 and before > 0.5
    assert not pump.announced
    pump.do("rollback")
    assert pump.model_id == first


def test_growth_can_be_turned_off(site):
    pump = site(steady())
    assert pump.hear(coloured(90, 1, 2)).alerts and len(pump.status.versions) == 1


def test_a_sound_under_an_alert_is_never_learned(site):
    pump = site(steady(), learning=GROWING)
    pump.hear("healthy", 30)
    pump.hear("knock", 30)
    pump.hear("healthy", 40)
    grown = [e.offset_s for e in load_baseline(pump.model).examples if e.origin == "grown"]
    assert grown and not any(30 <= offset_s < 60 for offset_s in grown)
    assert pump.hear("knock").alerts[0].severity == "alarm"


def test_growth_gives_way_to_a_user(site):
    pump = site(steady(), learning=GROWING)
    pump.hold_training = True
    assert pump.hear("healthy", 84).training and pump.health.ok
    id = pump.alert("whine")
    pump.do("normal")
    pump.hold_training = False
    assert pump.hear("whine").ok and pump.status.versions[-1].normal == [id]


@given(st.floats(0.02, 0.3), st.integers(6, 14), st.booleans())
def test_steady_wear_is_never_learned_and_is_found(step, count, young):
    days = {number: Day(0.2 + step * (number + 3), 0.25, False) for number in range(count)}
    assert not learnable(days, young) and shows_wear(list(days.values()))


def test_weather_is_learned_once_the_machine_has_come_back_from_it():
    days = dict(enumerate(Day(score, 0.25, False) for score in (0.1, 0.9, 0.4, 1.1, 0.5, 0.8)))
    assert learnable(days, False) == [0, 1, 3] and not shows_wear(list(days.values()))


def test_one_press_settles_a_second_load_and_undo_takes_all_of_it_back(site):
    pump = site(steady(), learning=GROWING)
    pump.hear(loaded(8, 1))
    for id in (ids := pump.open):
        pump.do("normal", id=id, name="full load")
    count = len(pump.announced)
    assert pump.hear(loaded(90, 3)).ok and len(pump.announced) == count
    assert pump.status.window.score < 0.3 and pump.status.window.sound == "full load"
    assert pump.hear("healthy").ok and pump.status.window.sound is None
    alert = pump.alert(loaded(12, 5) + knocks(12, 11, 0.5 * LEVEL_RMS))
    assert pump.history.incident(alert).raised.sound == "full load"
    pump.hear(loaded(12, 7))
    for id in ids:
        pump.do("undo", id=id)
    assert pump.hear(loaded(12, 9)).alerts


def test_a_fault_is_not_cleared_because_the_load_has_changed(site):
    def light(seconds, seed):
        return soxr.resample(SOUNDS["healthy"](seconds, seed), 0.88, 1)[: seconds * 16_000]

    pump = site(steady())
    pump.do("learn", duration_s=60)
    health = pump.hear(light(30, 1))
    assert (health.state, health.ok) == ("learning", False) and "already" in pump.do("learn")
    pump.restart()
    assert pump.hear(light(44, 2)).ok and pump.hear("healthy").ok and not pump.announced
    assert [sound.origin for sound in pump.status.sounds] == ["learned", "taught"]
    id = pump.alert("knock")
    assert [alert.id for alert in pump.hear(light(30, 3)).alerts] == [id]
    assert pump.hear("healthy").ok


def test_the_first_day_has_provisional_scores_and_holds_a_knock_out(site):
    pump = site(learning={"hours": 200 / 3600, "window_s": 2})
    health = pump.hear("healthy", 80)
    assert (health.state, health.ok, pump.status.window.provisional) == ("learning", False, True)
    assert not pump.hear("whine", 20).alerts
    pump.restart()
    pump.hear("healthy", 32)
    assert [alert.severity for alert in pump.hear("knock", 30).alerts] == ["warning"]
    assert pump.hear("healthy", 100).ok and not pump.status.window.provisional
    assert pump.hear("whine").ok and pump.hear("knock").alerts[0].severity == "alarm"
    assert all(soundfile.info(sound.clip).duration == 2 and sound.first_heard for sound in pump.status.sounds)


def test_a_sound_of_the_first_day_can_be_named_and_taken_out(site, monkeypatch):
    pump = site(trained(("healthy", 80), ("knock", 20)))
    usual, knock = pump.status.sounds
    assert (usual.hours, knock.hours, knock.clip) == (round(80 / 3600, 4), round(20 / 3600, 4), None)
    pump.do("name", id=knock.id[:4], name=" <b>rattle ")
    pump.restart()
    assert pump.hear("knock").ok and pump.status.window.sound == "<b>rattle" and pump.status.sounds[1].clip
    monkeypatch.setattr("edgeasd.state.control.Control.status", lambda _: pump.status)
    listing = CliRunner().invoke(app, ["sounds", "--state-dir", str(pump.folder.path)]).stdout
    assert "<b>rattle" in listing and "heard while learning" in listing
    lines = CliRunner().invoke(app, ["sounds", "--json", "--state-dir", str(pump.folder.path)]).stdout
    assert [json.loads(line)["id"] for line in lines.splitlines()] == [usual.id, knock.id]
    pump.do("forget", id=knock.id)
    assert [sound.id for sound in pump.status.sounds] == [usual.id] and pump.hear("knock").alerts
    with pytest.raises(EdgeasdError, match="only sound"):
        pump.do("forget", id=usual.id)
    pump.do("rollback")
    assert pump.status.sounds[1].name == "<b>rattle"


def test_one_press_also_ends_the_speed_alert_of_that_load(site):
    pump = site(steady())
    alerts = {alert.kind: alert.id for alert in pump.hear(loaded(12, 1)).alerts}
    pump.do("normal", id=alerts["anomaly"], name="full load")
    assert pump.status.sounds[-1].clip and pump.status.sounds[-1].first_heard
    assert "speed" in alerts and pump.hear(loaded(30, 3)).ok
