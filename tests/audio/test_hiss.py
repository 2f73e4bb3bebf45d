"""An open input is never learned as the machine, and a machine that is recorded faintly still is."""

from contextlib import closing
from itertools import islice

import numpy as np
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st

import edgeasd
from edgeasd.audio.files import find_audio, read_windows
from edgeasd.audio.framing import Framing
from edgeasd.audio.hiss import plain_hiss
from edgeasd.lab.pump import pump
from tests.audio.test_checks import faults, hum
from tests.service.in_process import Pump


def at(dbfs, sound):
    return np.float32(sound * 10 ** (dbfs / 20) / sound.std())


def floor(seconds, slope, seed=0):
    """Synthetic noise whose power falls with the frequency to the power of `slope`."""
    lines = np.fft.rfft(np.random.default_rng(seed).standard_normal(seconds * 16_000))
    return at(0, np.fft.irfft(lines / np.arange(1, len(lines) + 1) ** (slope / 2)))


OPEN_INPUTS = {
    "pink": lambda seconds: at(-59, floor(seconds, 1)),
    "whine": lambda seconds: at(-59, floor(seconds, 0) + hum(seconds, 1_000, 6, (1,))),
    "both": lambda seconds: at(-55, floor(seconds, 1) + hum(seconds, 1_000, -6, (1, 2, 3))),
}


@given(
    dbfs=st.integers(-75, -52),
    slope=st.floats(0, 1.1),
    white=st.floats(0, 1),
    whine_hz=st.floats(950, 2_500),
    whine_db=st.integers(-40, 20),
    hum_db=st.integers(-40, 0),
    seconds=st.sampled_from([2, 10]),
    seed=st.integers(0, 1_000),
)
def test_a_cards_floor_is_known_with_any_whine_and_hum(
    dbfs, slope, white, whine_hz, whine_db, hum_db, seconds, seed
):
    noise = floor(seconds, slope, seed) + white * floor(seconds, 0, seed + 1)
    sound = noise + hum(seconds, whine_hz, whine_db, (1, 2, 3)) + hum(seconds, 50, hum_db)
    assert plain_hiss(at(dbfs, sound), 16_000)


@pytest.mark.parametrize("pitches_hz", [(147,), (1_130, 1_710)])
def test_tones_that_no_power_supply_makes_are_a_machine(pitches_hz):
    assert not plain_hiss(at(-60, floor(10, 1) + sum(hum(10, hz, -15, (1,)) for hz in pitches_hz)), 16_000)


def test_hum_over_a_pink_floor_is_a_fault():
    assert "mains hum" in faults(hum(10, 50, -48) + at(-65, floor(10, 1)))[0]


@pytest.mark.parametrize("name", OPEN_INPUTS)
def test_train_refuses_an_open_input(tmp_path, name):
    soundfile.write(tmp_path / "open.wav", OPEN_INPUTS[name](80), 16_000)
    with pytest.raises(edgeasd.EdgeasdError, match="only hiss"):
        edgeasd.train(tmp_path)


def test_the_daemon_waits_through_an_open_input_and_learns_a_faint_machine(tmp_path):
    with closing(Pump(tmp_path)) as site:
        for sound in OPEN_INPUTS.values():
            health = site.hear(sound(70))
            assert (health.state, health.ok, health.learning.heard_s) == ("learning", False, 0)
            assert "hiss" in health.message
        assert site.hear(at(-62, pump(20))).learning.heard_s == 20


@pytest.mark.parametrize(
    "folder", ["bearings", "slow-wear", "wear", "speeds", "mimii", "mimii-0dB", "washer"]
)
def test_no_real_machine_is_hiss_at_minus_60_dbfs(shared_data, folder):
    files = find_audio([shared_data / folder])
    heard = (w.samples for file in files for w in islice(read_windows(file, Framing(4)), 8) if not w.fault)
    found = [plain_hiss(np.round(at(-60, samples) * 2**15) / 2**15, 16_000) for samples in heard]
    assert found and not any(found)
