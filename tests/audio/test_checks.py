"""What is, and what is not, a fault of the microphone."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.signal import lfilter

from edgeasd.audio.files import find_audio, read_windows
from edgeasd.audio.framing import Framing, windows
from edgeasd.audio.hiss import only_hiss, plain_hiss
from edgeasd.audio.window import Block
from edgeasd.lab.pump import pump

PUMP = pump(20, 3)


def faults(samples, window_s=10, rate_hz=16_000, **framing):
    block = Block(np.float32(samples).reshape(len(samples), -1), rate_hz, 0)
    return [window.fault for window in windows([block], Framing(window_s, **framing))]


def hiss(seconds, dbfs=-72, rate_hz=16_000, seed=0):
    return np.random.default_rng(seed).normal(0, 10 ** (dbfs / 20), seconds * rate_hz)


def room(seconds, dbfs):
    rumble = lfilter([1], [1, -0.97], hiss(seconds))
    return rumble * 10 ** (dbfs / 20) / rumble.std()


def hum(seconds, hz, dbfs, orders=(1, 2, 3, 5), rate_hz=16_000):
    angle = 2 * np.pi * hz * np.arange(seconds * rate_hz) / rate_hz
    sound = sum(np.sin(order * angle + order) / order for order in orders)
    return sound * 10 ** (dbfs / 20) / sound.std()


@given(
    mains_hz=st.sampled_from([50, 60]),
    drift_hz=st.floats(-0.15, 0.15),
    dbfs=st.integers(-58, -15),
    orders=st.sampled_from([(1,), (1, 3, 5, 7), (2, 4), tuple(range(1, 30))]),
    seconds=st.sampled_from([1, 2, 10]),
    rate_hz=st.sampled_from([16_000, 44_100]),
)
def test_hum_over_a_cards_hiss_is_a_fault(mains_hz, drift_hz, dbfs, orders, seconds, rate_hz):
    sound = hum(seconds, mains_hz + drift_hz, dbfs, orders, rate_hz) + hiss(seconds, rate_hz=rate_hz)
    assert f"{mains_hz} Hz mains hum" in faults(sound + 0.01, seconds, rate_hz)[0]


@pytest.mark.parametrize(
    "sound",
    [
        lambda: hum(10, 50, -25, (2, 4, 6, 8)) + room(10, -65),
        lambda: hum(10, 60, -25) + room(10, -50),
        lambda: hum(10, 50, -20) + 0.3 * PUMP[:160_000],
        lambda: hum(10, 48.7, -25) + hiss(10),
        lambda: hum(10, 50, -75) + hiss(10),
    ],
    ids=["transformer", "humming motor", "hum over the pump", "shaft with slip", "faint hum in a pause"],
)
def test_a_machine_that_hums_is_no_fault(sound):
    assert faults(sound()) == [None]


@given(period_s=st.floats(0.005, 5), window_s=st.sampled_from([1, 2, 10]), bits=st.sampled_from([12, 24]))
def test_a_looping_buffer_is_a_fault_whatever_the_window(period_s, window_s, bits):
    buffer = np.round(PUMP[: round(period_s * 16_000)] * 2**bits) / 2**bits
    found = faults(np.concatenate([PUMP[-160_000:], np.resize(buffer, 160_000)]), window_s)
    assert not any(found[: 10 // window_s]) and "repeats exactly" in found[-1]


def test_a_recording_that_is_played_again_and_a_test_tone_are_no_loop():
    assert not any(faults(np.tile(PUMP[:160_000], 3)) + faults(np.tile(PUMP[:96_000], 4), 2))
    assert faults(np.tile(np.round(3_000 * np.sin(np.pi * 0.055 * np.arange(400))), 400) / 2**15) == [None]


@given(start_s=st.floats(0.001, 9), lost_s=st.floats(0.05, 0.9), held=st.booleans())
def test_a_drop_out_is_a_fault_wherever_it_lies(start_s, lost_s, held):
    sound, at = PUMP.copy(), round((10 + start_s) * 16_000)
    sound[at : at + round(lost_s * 16_000)] = sound[at] * held
    first, second = faults(sound)
    assert first is None and "drops out" in second


def test_padding_a_saturating_knock_and_the_faintest_sound_are_no_drop_out():
    sound = PUMP[:160_000].copy()
    sound[:2_000], sound[50_000:51_000], sound[-2_000:] = 0, 1, 0
    assert faults(sound) == [None]
    for dbfs in (-80, -88, -94):
        assert not any(faults(np.round(room(10, dbfs) * 2**15) / 2**15, 2))


@pytest.mark.parametrize(
    ("dead", "cause"),
    [(np.zeros(160_000), "zeros"), (hiss(10), "only hiss"), (hum(10, 50, -30) + hiss(10), "hum")],
)
def test_the_channel_is_chosen_once_and_its_loss_is_a_fault(dead, cause):
    alive, lost = faults(np.stack([np.concatenate([PUMP[:160_000], dead]), PUMP[::-1]], axis=1))
    assert alive is None and "channel 0" in lost and cause in lost
    assert faults(np.stack([dead, PUMP[:160_000]], axis=1)) == [None]


def test_the_choice_waits_until_the_machine_is_heard():
    sound = np.stack([hiss(20), np.append(hiss(10, seed=1), PUMP[:160_000])], axis=1)
    found = list(windows([Block(np.float32(sound), 16_000, 0)], Framing(10)))
    assert [(window.channel, window.fault) for window in found] == [(0, None), (1, None)]


def test_a_machine_that_stops_is_not_a_lost_channel():
    assert faults(np.stack([hiss(10), hiss(10, seed=1)], axis=1), learned_channel=0) == [None]
    assert faults(np.stack([room(10, -65), PUMP[:160_000]], axis=1), learned_channel=0) == [None]
    assert faults(np.stack([hiss(10), PUMP[:160_000]], axis=1), channel=0) == [None]  # a shared card


@pytest.mark.parametrize("folder", ["compressor", "speeds", "bearings", "wear", "ambient"])
def test_no_check_fires_on_real_sound_or_vibration(shared_data, folder):
    files = find_audio([shared_data / folder])
    assert files and not [w.source for file in files for w in read_windows(file, Framing(2)) if w.fault]


@given(dbfs=st.integers(-90, -46), rate_hz=st.sampled_from([16_000, 48_000]), seed=st.integers(0, 10**6))
def test_a_cards_hiss_is_known_at_any_gain_and_a_tone_in_it_is_heard(dbfs, rate_hz, seed):
    sound = hiss(1, dbfs, rate_hz, seed)
    assert plain_hiss(sound, rate_hz) and only_hiss(sound, rate_hz)
    assert not plain_hiss(sound + hum(1, 730, dbfs - 12, (1,), rate_hz), rate_hz)


@pytest.mark.parametrize("folder", ["compressor", "speeds", "wear", "mimii", "dcase2020", "drone"])
def test_a_real_machine_that_is_recorded_faintly_is_not_hiss(shared_data, folder):
    heard = (w for file in find_audio([shared_data / folder]) for w in read_windows(file, Framing(5)))
    found = [plain_hiss(0.003 * w.samples / w.samples.std(), 16_000) for w in heard if not w.fault]
    assert found and not any(found)
