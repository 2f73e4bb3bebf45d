import numpy as np
import pytest
import soxr
from hypothesis import given
from hypothesis import strategies as st

from edgeasd.audio.window import Window
from edgeasd.features.common import BANDS, ENERGY
from edgeasd.kernels.stretch import stretched
from edgeasd.lab.pump import pump


@given(ratio=st.floats(0.5, 2), share=st.floats(0.001, 0.89))
def test_a_tone_comes_out_as_the_slower_tone(ratio, share):
    radians = np.pi * share * min(1, ratio)
    found = stretched(np.float32(np.sin(radians * np.arange(2_000))), ratio)
    assert len(found) == round(2_000 * ratio)
    error = found - np.sin(radians / ratio * np.arange(len(found)))
    assert np.abs(error[100:-100]).max() < 1e-3


@given(ratio=st.floats(0.5, 0.85), share=st.floats(0, 1))
def test_a_tone_that_no_longer_fits_is_removed(ratio, share):
    radians = np.pi * np.interp(share, [0, 1], [1.11 * ratio, 1])
    assert np.abs(stretched(np.float32(np.sin(radians * np.arange(2_000))), ratio)[100:-100]).max() < 1e-3


@pytest.mark.parametrize("ratio", [0.6, 0.97, 1.005, 1.08, 1.7])
def test_the_bands_are_those_that_soxr_gives(ratio):
    sound, judged = pump(2), BANDS.tops_hz() <= BANDS.high_hz / max(1, ratio)
    ours, theirs = (
        ENERGY(Window(each)) for each in (stretched(sound, ratio), soxr.resample(sound, 1, ratio))
    )
    np.testing.assert_allclose(ours[judged], theirs[judged], atol=0.01)
