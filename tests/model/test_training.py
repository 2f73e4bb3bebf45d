"""Cleaning, calibration, thinning and the report."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import beta

from edgeasd.audio.framing import Framing
from edgeasd.audio.window import RATE_HZ, Window
from edgeasd.errors import EdgeasdError
from edgeasd.lab.pump import pump
from edgeasd.model.modes.clustering import heard_modes
from edgeasd.model.recipe import load_recipe
from edgeasd.training.baseline import Baseline
from edgeasd.training.fitting import train
from tests.sounds import Played, added, cut, faulty, healthy, heard, idle, learned, room, tone


def test_a_minute_is_enough_but_not_firm():
    summary = learned("default", 60).summary
    assert not summary.firm
    assert "too little sound for a firm threshold" in " ".join(summary.notes)
    assert learned("default", 600).summary.firm


@pytest.mark.parametrize(
    ("sounds", "message"),
    [
        ([], "too little sound: 0 s"),
        ([healthy(60)[: 59 * RATE_HZ]], "too little sound: 50 s .* needs at least 60 s"),
        ([healthy(60)[: 20 * RATE_HZ]] * 4, "20 s .* after 60 s of silence, duplicates or noise"),
    ],
)
def test_less_is_refused(sounds, message):
    with pytest.raises(EdgeasdError, match=message):
        train(heard(*sounds))


def test_a_noise_in_a_bare_minute_does_not_get_it_refused():
    assert train(heard(added(healthy(60), tone(3, 900, 0.3), 22))).summary.windows == 6


def test_the_bound_on_false_positives_is_clopper_pearson():
    model = learned("default", 600)
    scale = model.calibration.scales[""]
    expected = beta.ppf(0.95, scale.over + 1, scale.windows - scale.over)
    assert model.summary.false_positive_bound == pytest.approx(expected, abs=1e-5)
    assert model.summary.false_positive_rate < 0.01 < learned("default", 60).summary.false_positive_bound


def test_duplicates_and_a_dying_microphone_change_nothing_and_are_reported():
    sound = healthy(300, 1)
    model = train(
        heard(sound, np.zeros(30 * RATE_HZ), np.r_[sound[: 100 * RATE_HZ] * 0.9, room(40, below_db=70)])
    )
    assert model.summary.set_aside == {"unusable": 3, "silence": 4, "duplicate": 10}
    assert model.summary.notes[0].startswith("Set aside 3 windows")
    assert model.calibration == learned().calibration


def test_passing_noise_is_set_aside_and_does_not_blind_the_threshold():
    sound = healthy(600, 1)
    for index, start_s in enumerate([21, 137.5, 250, 333, 427.5, 590]):
        sound = added(sound, tone(5, 500 + 700 * index) + room(5, index, 3 * index), start_s)
    model = train(heard(sound))
    offsets_s = [aside.offset_s for aside in model.summary.first_set_aside]
    assert offsets_s == [20, 130, 140, 250, 330, 420, 430, 590]
    dirty, clean = (Played(m, faulty(60, 0.1)).scores.mean() for m in (model, learned("default", 600)))
    assert dirty == pytest.approx(clean, rel=0.15)


def test_a_short_state_and_a_recurring_start_are_not_noise():
    start = tone(4, 700, 0.1)
    sound = added(added(healthy(600, 1), start, 53, 153, 253, 353, 453), tone(40, 2000), 500)
    model = train(heard(sound))
    assert not model.summary.set_aside
    assert Played(model, added(added(healthy(60), start, 3), tone(40, 2000), 20)).scores.max() < 1


def long_day(baseline, start, stop):
    """Two-second windows: loaded, then idle, with one short whine and a noise now and then."""
    random = np.random.default_rng(start)
    states = healthy(300, 1), idle(120, 5)
    for index in range(start, stop):
        source = states[index >= 1200]
        first, second = (
            source[o : o + 2 * RATE_HZ] for o in random.integers(len(source) - 2 * RATE_HZ, size=2)
        )
        sound = 0.8 * first + 0.6 * second
        if 100 <= index < 120:
            sound = sound + tone(2, 1900, 0.01)
        elif index % 40 == 7:
            sound = sound + tone(2, random.uniform(300, 6000))
        baseline.add_window(*cut(sound, Framing(2)))


def test_thinning_is_bounded_keeps_what_is_rare_and_resumes():
    baseline = heard(window_s=2)
    recipe = baseline.recipe = baseline.recipe.model_copy(update={"baseline_mb": 1.5})
    long_day(baseline, 0, 700)
    baseline.add(replace(heard(faulty(60), window_s=2).examples[0], pinned=True))
    baseline = Baseline(recipe, baseline.examples, baseline.heard)
    long_day(baseline, 700, 1600)
    examples = baseline.examples
    assert baseline.heard == 1601
    assert (
        sum(v.nbytes for e in examples if not e.pinned and not e.synthetic for v in e.features.values())
        <= 1.5e6
    )
    assert sum(example.pinned for example in examples) == 1
    assert sum(100 <= example.position < 120 for example in examples) >= 5
    assert min(np.histogram([example.position for example in examples], 4)[0]) > 15
    assert [state.share for state in heard_modes(examples)] == pytest.approx([0.75, 0.25], abs=0.03)
    model = train(baseline)
    assert not Played(model, healthy(60) + tone(60, 1900, 0.01), idle(60, 6)).log
    assert Played(model, healthy(60) + tone(60, 900, 0.02)).raised == ["anomaly"]


def test_each_machine_of_a_pool_has_its_own_normal():
    baseline = heard()
    sounds = {"pump/a": (healthy(120, 1), healthy(60)), "pump/b": (idle(120, 5), idle(60, 6))}
    for machine, (sound, _) in sounds.items():
        for window in cut(sound, Framing(10)):
            baseline.add_window(window, machine)
    pool = train(baseline, "pump/a")
    for machine in sounds:
        for other, (_, sound) in sounds.items():
            assert bool(Played(replace(pool, machine=machine), sound).log) == (other != machine)
    with pytest.raises(EdgeasdError, match="pump/c"):
        train(baseline, "pump/c")


def test_synthetic_faults_keep_to_a_share_of_the_recipes_memory():
    def hosts(baseline_mb):
        baseline = Baseline(load_recipe(window_s=1).model_copy(update={"baseline_mb": baseline_mb}))
        for seed in range(4):
            baseline.add_window(Window(pump(1, seed)))
        return {example.position for example in baseline.examples if example.synthetic}

    assert (hosts(8), hosts(0.1)) == ({0, 1, 3}, {3})
