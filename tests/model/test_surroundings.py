"""An array and a reference microphone, from learning to the verdict, in synthetic rooms."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
import soxr
from scipy.signal import butter, sosfilt

from edgeasd.audio.framing import windows
from edgeasd.audio.layout import Layout
from edgeasd.audio.window import RATE_HZ, Block
from edgeasd.errors import EdgeasdError
from edgeasd.lab.pump import LEVEL_RMS, pump
from edgeasd.microphones import aiming
from edgeasd.microphones.beamformer import Beamformer
from edgeasd.model import store
from edgeasd.model.recipe import load_recipe
from edgeasd.training.baseline import Baseline
from edgeasd.training.checkpoint import load_checkpoint, save_checkpoint
from edgeasd.training.fitting import train
from edgeasd.training.storage import load_baseline
from tests.rooms import heard, hiss
from tests.sounds import knocks, tone

WINDOW_S = 2
LAYOUTS = {
    "array": Layout(machine=(0, 1, 2, 3)),
    "pair": Layout(machine=(0,), reference=1),
    "both": Layout(machine=(0, 1, 2), reference=3),
}
each_layout = pytest.mark.parametrize("name", LAYOUTS)


@pytest.fixture(autouse=True, scope="module")
def _learn_quickly():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(aiming, "MOST_HELD", 12)
        patch.setattr("edgeasd.training.baseline.with_synthetic_faults", lambda _: ())
        yield


def machine(name, seconds, seed, fault=0):
    sound = heard(pump(seconds, seed) + fault, name)
    return sound + hiss(sound.shape, LEVEL_RMS / 300, seed)


def neighbour(name, seconds, level_db, seed=50):
    return heard(hiss(seconds * RATE_HZ, LEVEL_RMS * 10 ** (level_db / 20), seed), name, "elsewhere")


def learn(baseline, sound, rate_hz=RATE_HZ):
    for window in windows([Block(np.float32(sound), rate_hz, 0)], baseline.framing()):
        baseline.add_window(window)
    return baseline


def fresh(name):
    return Baseline(load_recipe(window_s=WINDOW_S), layout=LAYOUTS[name])


@cache
def trained(name):
    baseline = learn(fresh(name), machine(name, 80, 0))
    return train(baseline), baseline


def cut(model, sound, rate_hz=RATE_HZ):
    return list(windows([Block(np.float32(sound), rate_hz, 0)], model.framing()))


def verdicts(model, sound, rate_hz=RATE_HZ):
    return [model.judge(model.extract(window)) for window in cut(model, sound, rate_hz)]


def decibels(sound, against):
    return 20 * np.log10(np.std(sound) / np.std(against))


@each_layout
def test_the_healthy_machine_is_normal_at_any_rate_and_gain(name):
    model, sound = trained(name)[0], machine(name, 6, 1)
    found = [*verdicts(model, sound), *verdicts(model, 2 * sound)]
    found += verdicts(model, soxr.resample(sound, RATE_HZ, 48_000), 48_000)
    assert all(verdict.score < 1 and not verdict.noise for verdict in found)


@each_layout
def test_a_loud_neighbour_is_noise_and_a_louder_one_drowns_the_machine(name):
    model, sound = trained(name)[0], machine(name, 6, 1)
    assert all(v.noise for v in verdicts(model, sound + neighbour(name, 6, 8)))
    assert all(v.drowned for v in verdicts(model, sound + neighbour(name, 6, 25)))


@each_layout
@pytest.mark.parametrize("noise_db", [-200, -6])
def test_a_fault_is_never_put_down_to_the_surroundings(name, noise_db):
    for fault in (tone(6, 3_100, 0.4 * LEVEL_RMS), knocks(6, 11, LEVEL_RMS)):
        found = verdicts(trained(name)[0], machine(name, 6, 1, fault) + neighbour(name, 6, noise_db))
        assert all(verdict.score > 1 and not verdict.noise for verdict in found)


@each_layout
def test_the_same_tone_is_a_fault_only_from_the_machines_place(name):
    whine = heard(tone(6, 3_100, 0.4 * LEVEL_RMS), name, "elsewhere")
    found = verdicts(trained(name)[0], machine(name, 6, 1) + whine)
    assert all(verdict.noise or verdict.score < 1 for verdict in found)
    assert not any(verdict.drowned for verdict in found)


def test_the_reference_takes_a_neighbour_out():
    model, sound, noise = trained("pair")[0], machine("pair", 2, 1), neighbour("pair", 2, 0)
    left = model.listen(cut(model, sound + noise)[0]).samples - sound[:, 0]
    assert decibels(left, noise[:, 0]) < -5


@pytest.mark.parametrize("rate_hz", [16_000, 48_000])
def test_the_beam_finds_a_steady_machine_under_a_louder_neighbour_that_varies(rate_hz):
    own, other = (
        heard(hiss(12 * rate_hz, 0.01, seed), "array", place, rate_hz)
        for seed, place in enumerate(["machine", "elsewhere"])
    )
    other *= np.repeat([0.3, 3, 1, 4, 0.5, 2], WINDOW_S * rate_hz)[:, None]
    baseline = learn(fresh("array"), own + other + hiss(own.shape, 1e-4, 2), rate_hz)
    baseline.finish()
    kept, left = (
        baseline.aimings[""].beamformer(next(windows([Block(sound, rate_hz, 0)], baseline.framing())))
        for sound in (own, other)
    )
    assert kept.native_rate_hz == rate_hz
    assert abs(decibels(kept.native, own[:, 0])) < 1.5
    assert decibels(left.native, other[: WINDOW_S * rate_hz, 0]) < -6


def test_the_beam_stays_on_the_machine_where_only_a_steady_neighbour_was_heard():
    def dull(seconds, seed, fault=0):
        own = sosfilt(butter(10, 2_500, fs=RATE_HZ, output="sos"), pump(seconds, seed)) + fault
        room = heard(hiss(len(own), LEVEL_RMS / 10, 60 + seed), "array", "far")
        return heard(own, "array") + room + hiss(room.shape, LEVEL_RMS / 300, seed)

    model, whistle = train(learn(fresh("array"), dull(62, 0))), tone(4, 6_000, 0.2 * LEVEL_RMS)
    faulty, healthy = (model.listen(cut(model, dull(4, 1, fault))[0]).samples for fault in (whistle, 0))
    assert abs(decibels(faulty - healthy, whistle)) < 2
    assert all(v.score > 1 and not v.noise for v in verdicts(model, dull(4, 1, whistle)))
    assert all(v.noise for v in verdicts(model, dull(4, 1) + neighbour("array", 4, -5)))


def test_no_window_is_heard_through_a_beam_that_was_fitted_to_it(monkeypatch):
    fitted_to, checked = {}, []
    aimed, call = Beamformer.aimed, Beamformer.__call__

    def noting(self, covariances):
        fitted_to[beamformer := aimed(self, covariances)] = covariances
        return beamformer

    def checking(self, window):
        if self in fitted_to:
            own = self.covariance(window)
            checked.append(any(np.allclose(own, other, rtol=0.1, atol=1e-4) for other in fitted_to[self]))
        return call(self, window)

    monkeypatch.setattr(Beamformer, "aimed", noting)
    monkeypatch.setattr(Beamformer, "__call__", checking)
    learn(fresh("array"), machine("array", 30, 0))
    assert checked == [False] * 15


@pytest.mark.parametrize("name", ["array", "pair"])
def test_learning_that_begins_in_a_pause_aims_at_the_machine_once_it_runs(name, tmp_path):
    def pause(seconds, seed):
        room = neighbour(name, seconds, -25, seed)
        return room + hiss(room.shape, LEVEL_RMS / 300, seed)

    baseline = learn(fresh(name), np.concatenate([pause(30, 1), machine(name, 50, 2)]))
    store.save_model(tmp_path, train(baseline), baseline)
    model, sound = store.load_model(tmp_path), machine(name, 6, 5)
    assert decibels(model.listen(cut(model, sound)[0]).samples - sound[: WINDOW_S * RATE_HZ, 0], sound) < -10
    assert all(verdict.score < 1 for verdict in verdicts(model, np.concatenate([sound, pause(6, 6)])))
    assert all(verdict.noise for verdict in verdicts(model, sound + neighbour(name, 6, 0)))


@pytest.mark.parametrize(
    ("name", "channel", "gain"), [("array", 2, 0.0), ("array", 0, 0.0), ("array", 1, 0.3), ("pair", 1, 0.0)]
)
def test_a_microphone_that_only_hisses_or_has_faded_is_named(name, channel, gain):
    model, sound = trained(name)[0], machine(name, 2, 1)
    sound[:, channel] = gain * sound[:, channel] + hiss(len(sound), LEVEL_RMS / 3_000)
    (window,) = cut(model, sound)
    assert f"channel {channel}" in model.listen(window).fault


@pytest.mark.parametrize(("gain", "noise"), [(5, 0), (0, 3), (0, 0.3)])
def test_a_microphone_that_is_too_loud_or_gives_only_its_own_noise_is_the_one_named(gain, noise):
    model, sound = trained("array")[0], machine("array", 2, 1)
    sound[:, 2] = gain * sound[:, 2] + hiss(len(sound), noise * LEVEL_RMS, 7)
    assert model.listen(cut(model, sound)[0]).fault.startswith("channel 2 ")


def test_a_dead_microphone_is_not_learned():
    baseline, sound = fresh("array"), machine("array", 2, 1)
    sound[:, 3] *= 0.03
    (window,) = windows([Block(sound, RATE_HZ, 0)], baseline.framing())
    assert "channel 3" in baseline.fault(window)
    baseline.add_window(window)
    assert (baseline.heard, baseline.unusable) == (0, 1)


def test_swapped_channels_are_pointed_out():
    notes = train(learn(fresh("pair"), machine("pair", 62, 0)[:, ::-1])).summary.notes
    assert "Check the order of the channels" in " ".join(notes)
    assert "Check the order" not in " ".join(trained("pair")[0].summary.notes)


def test_a_restart_changes_nothing_and_no_sound_is_left_on_disk(tmp_path):
    sound, path = machine("array", 30, 0), tmp_path / "examples.npz"
    whole, resumed = learn(fresh("array"), sound), fresh("array")
    for part, held in zip(np.split(sound, 3), [5, 10, 0], strict=True):
        save_checkpoint(path, learn(resumed, part))
        assert len(list(tmp_path.glob("held-*"))) == held
        resumed = load_checkpoint(path, resumed.recipe, resumed.heard)
    np.testing.assert_array_equal(
        resumed.aimings[""].beamformer.weights, whole.aimings[""].beamformer.weights
    )
    for ours, theirs in zip(*([e for e in b.examples if not e.label] for b in (resumed, whole)), strict=True):
        np.testing.assert_array_equal(ours.directions, theirs.directions)


def test_a_damaged_held_window_costs_only_itself(tmp_path):
    baseline = learn(fresh("array"), machine("array", 10, 0))
    save_checkpoint(tmp_path / "examples.npz", baseline)
    damaged = min(tmp_path.glob("held-*"))
    damaged.write_bytes(damaged.read_bytes()[:500])
    resumed = load_checkpoint(tmp_path / "examples.npz", baseline.recipe, baseline.heard)
    resumed.finish()
    assert [e.position for e in resumed.examples if not e.label] == [1, 2, 3, 4]


@each_layout
def test_a_saved_model_scores_the_same_and_learns_a_sound_that_is_called_normal(name, tmp_path):
    model, baseline = trained(name)
    store.save_model(tmp_path, model, baseline)
    loaded, whine = store.load_model(tmp_path), machine(name, 12, 1, tone(12, 3_100, 0.4 * LEVEL_RMS))
    assert loaded.layout == LAYOUTS[name]
    assert [v.score for v in verdicts(loaded, whine)] == [v.score for v in verdicts(model, whine)]
    for path in tmp_path.glob("*.npz"):
        with np.load(path) as arrays:
            assert all(max(array.shape, default=0) < RATE_HZ for array in arrays.values())

    stored = load_baseline(tmp_path)
    for window in cut(loaded, whine)[:4]:
        stored.add(replace(loaded.extract(window), pinned=True, recording="alert"))
    again = train(stored)
    assert all(verdict.score < 1 for verdict in verdicts(again, whine))
    assert all(v.noise or v.score < 0.5 for v in verdicts(again, whine + neighbour(name, 12, 8)))


def test_too_few_channels_or_another_channel_is_a_clear_error():
    model = trained("array")[0]
    with pytest.raises(EdgeasdError, match="has no channel 3; it has 2"):
        cut(model, machine("pair", 2, 1))
    with pytest.raises(EdgeasdError, match="array on channels 0, 1, 2 and 3, and cannot score channel 5"):
        model.framing(channel=5)
