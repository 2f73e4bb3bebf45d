"""A synthetic pump that runs for two minutes and pauses for five."""

from functools import cache

import numpy as np
import pytest

from edgeasd.audio.window import RATE_HZ
from edgeasd.errors import EdgeasdError
from edgeasd.plant.state import PlantState
from edgeasd.training.fitting import train
from tests.sounds import Played, added, faulty, healthy, heard, idle, learned, room, tone

ALARM, CLEARED = ("raised", "anomaly", "alarm"), ("cleared", "anomaly", "alarm")


def cycles(running, on_s, off_s, count, seed=10, below_db=30):
    """Each run is the next part of `running`."""
    runs = np.split(running[: round(count * on_s * RATE_HZ)], count)
    return np.concatenate(
        [part for i, run in enumerate(runs) for part in (run, room(off_s, seed + i, below_db))]
    )


@cache
def cycling(below_db=30):
    return train(heard(cycles(healthy(360, 1), 120, 300, 3, 0, below_db)))


def test_pauses_are_named_and_raise_nothing():
    played = Played(cycling(), cycles(healthy(180), 90, 100, 2))
    assert [window.condition for window in played.windows] == 2 * (9 * ["normal"] + 10 * ["off"])
    assert not played.log
    assert "A pause of over 15 min, or a run of over 7 min," in " ".join(cycling().summary.notes)


def test_a_fault_is_one_alert_through_its_pauses_and_clears_on_running_sound():
    played = Played(cycling(), cycles(faulty(180), 60, 123, 3), cycles(healthy(180), 60, 120, 2))
    assert played.summary == [ALARM, CLEARED]
    assert played.log[1][2] > 3 * 180 + 180


def test_a_fault_under_load_does_not_clear_while_idling():
    model = train(heard(healthy(120, 1), idle(120, 5), healthy(60, 8)))
    assert not model.duty_cycle.pauses
    played = Played(model, faulty(60), idle(120, 6), healthy(120))
    assert played.log == [("raised", "anomaly", 30), ("cleared", "anomaly", 260)]


@pytest.mark.parametrize("phase_s", [0, 2.5, 4.7, 9.6])
def test_short_runs_alert_only_when_faulty(phase_s):
    def played(sound):
        return Played(cycling(), np.r_[room(phase_s, 99), cycles(sound, 15, 145, 4)])

    assert played(faulty(60)).summary == [ALARM]
    assert not played(healthy(60)).log


@pytest.mark.parametrize("above_db", [15, 36])
def test_passing_noises_in_a_pause_do_not_add_up(above_db):
    assert not Played(cycling(), added(room(400), room(5, 1, 30 - above_db), *range(7, 390, 62))).log


def test_a_quieter_room_is_no_fault_and_a_new_sound_in_it_is_a_warning():
    spectrum = np.fft.rfft(room(60, 5))
    spectrum[1_000 * 60 : 2_500 * 60] *= 0.3
    assert not Played(cycling(), np.fft.irfft(spectrum), room(60, 6, 42), room(60, 7, 24)).log
    played = Played(cycling(), room(60) + tone(60, 900, 0.002), room(90, 1))
    assert played.summary == [("raised", "anomaly", "warning"), ("cleared", "anomaly", "warning")]
    assert "not running" in played.alerts[0].message


def test_a_very_quiet_pause_is_learned():
    assert not Played(cycling(62), cycles(healthy(180), 63, 104, 2, below_db=62)).log


def test_a_pause_or_a_run_that_is_far_too_long_is_a_warning():
    played = Played(cycling(), room(920), np.tile(healthy(120), 4), room(20))
    assert played.log == [
        ("raised", "stopped", 910),
        ("cleared", "stopped", 930),
        ("raised", "long_run", 1350),
        ("cleared", "long_run", 1410),
    ]
    assert {alert.severity for alert in played.alerts} == {"warning"}


def test_a_microphone_that_falls_far_under_the_room_is_named_at_once():
    (alert,) = Played(cycling(), healthy(60), room(40, below_db=60)).alerts
    assert (alert.kind, alert.severity) == ("microphone", "alarm")


def test_with_stopping_normal_a_day_of_quiet_is_still_a_warning():
    memory = Played(learned(), room(60), stopping_is_normal=True).monitor.memory
    memory.paused_s += 86_300
    assert Played(learned(), room(60), stopping_is_normal=True, memory=memory).log == [
        ("raised", "stopped", 50)
    ]


def test_quiet_that_the_machine_never_came_back_from_is_not_learned():
    hiss = room(600, below_db=46)
    model = train(heard(np.r_[healthy(300, 1), hiss]))
    assert (len(model.summary.states), model.summary.set_aside) == (1, {"silence": 60})
    assert Played(model, room(60, 1, 46)).summary == [("raised", "stopped", "alarm")]
    after_pauses = train(heard(np.r_[cycles(healthy(360, 1), 120, 100, 3), hiss]))
    assert after_pauses.duty_cycle.longest_pause_s == 100
    with pytest.raises(EdgeasdError, match="too little sound"):
        train(heard(np.r_[healthy(60)[: 40 * RATE_HZ], hiss]))


def test_a_quiet_microphone_is_no_pause():
    played = Played(cycling(), 0.1 * healthy(60), 0.1 * faulty(60))
    assert played.raised == ["level", "anomaly"] and "off" not in {w.condition for w in played.windows}


def test_the_plant_s_word():
    off, running = PlantState(running=False), PlantState(running=True)
    assert not Played(learned(), room(60), room(400, 1, 15) + tone(400, 700), plant=off).log
    assert Played(cycling(), room(60), plant=running).summary == [("raised", "stopped", "alarm")]
    stuck = Played(learned(), faulty(180), faulty(180), plant=off)
    assert stuck.log == [("raised", "anomaly", 320)] and "reported as off" in stuck.monitor.plant_problem


def buzz(seconds, seed):
    return room(seconds, seed) + sum(tone(seconds, 120 * order, 0.002) for order in range(1, 9))


@pytest.mark.parametrize("quiet", [buzz, lambda seconds, seed: room(seconds, seed, 13)], ids=["buzz", "hiss"])
def test_a_pause_is_known_in_a_room_with_a_sound_of_its_own(quiet):
    def sound(running, seed):
        return np.r_[running, np.zeros(60 * RATE_HZ)] + quiet(120, seed)

    model = train(heard(np.concatenate([sound(part, i) for i, part in enumerate(np.split(healthy(180), 3))])))
    played = Played(model, sound(healthy(60, 5), 9))
    assert [window.condition for window in played.windows] == 6 * ["normal"] + 6 * ["off"]


def test_loud_hiss_in_place_of_the_machine_is_not_learned():
    model = train(heard(np.r_[healthy(300, 1), room(120, below_db=6)]))
    assert Played(model, room(60, 1, 6)).raised


@pytest.mark.parametrize("below_db", [22, 46])
def test_a_recording_without_a_microphone_trains_nothing(below_db):
    with pytest.raises(EdgeasdError, match="only hiss"):
        train(heard(np.r_[healthy(10), room(120, below_db=below_db)]))
    assert train(heard(10 ** (-below_db / 20) * healthy(120))).summary.windows == 12


def test_a_fault_in_a_machine_that_has_become_quieter_is_no_pause_or_stop():
    for model in (cycling(), learned()):
        assert Played(model, 0.1 * faulty(60)).summary == [("raised", "level", "alarm"), ALARM]


def test_a_loud_new_sound_in_a_pause_is_a_warning():
    sound = room(60) + tone(60, 100, 0.01) + tone(60, 200, 0.01)
    assert Played(cycling(), sound).summary == [("raised", "anomaly", "warning")]


def rumble(seconds, seed, rms):
    """A room, or a machine without tones."""
    sound = np.convolve(room(seconds, seed), 0.8 ** np.arange(40), "same")
    return sound * rms / sound.std()


def test_a_pause_is_known_in_a_room_nearly_as_loud_as_the_machine():
    def in_room(running, seed):
        return healthy(len(running), seed) * np.repeat(running, RATE_HZ) + room(
            len(running), seed + 9, below_db=4
        )

    model = train(heard(in_room(np.arange(420) % 105 < 65, 1)))
    assert {window.condition for window in Played(model, in_room(np.zeros(60), 2)).windows} == {"off"}
    assert {window.condition for window in Played(model, in_room(np.ones(60), 3)).windows} == {"normal"}


def test_a_machine_without_tones_that_is_run_in_is_learned_whole():
    model = train(heard(np.r_[rumble(9, 1, 0.09), rumble(61, 2, 0.05)], window_s=1))
    assert "silence" not in model.summary.set_aside and not model.duty_cycle.pauses


def test_a_cards_hiss_in_place_of_the_room_is_a_microphone_alarm():
    pause = rumble(60, 1, 0.002)
    model = train(heard(np.r_[healthy(120, 1), pause, healthy(120, 4), rumble(60, 2, 0.002), healthy(60, 5)]))
    played = Played(model, healthy(60), room(120, below_db=38), pause)
    assert played.summary == [("raised", "microphone", "alarm"), ("cleared", "microphone", "alarm")]
