"""The default's features, against what they are said to be."""

import numpy as np
import pytest

from edgeasd.audio.window import Window
from edgeasd.features.bands import Bands, Energy, Flux, Peaks, Steady
from edgeasd.features.rhythm import CARRIERS, EDGES_HZ, Rhythm, envelope_lines
from tests.sounds import healthy, room, tone


def window(samples):
    return Window(np.array(samples[:160_000], np.float32))


def test_summaries_over_time():
    heard = window(healthy(60))
    frames = Bands()(heard).astype(float)
    references = {
        Steady(): np.maximum(np.sort(frames, axis=0)[:265], np.median(frames, axis=0) - 12).mean(axis=0),
        Energy(): 10 * np.log10((10 ** (frames / 10)).mean(axis=0)),
        Flux(): 10 * np.log10(np.abs(np.diff(frames, axis=0)).mean(axis=0) + 0.1),
        Peaks(slices=1): frames.max(axis=0, keepdims=True),
    }
    for spec, expected in references.items():
        np.testing.assert_allclose(spec(heard), expected, atol=1e-3)


def test_white_noise_is_flat_and_a_tone_is_in_its_band():
    assert np.ptp(Energy()(window(room(10)))) < 1.5
    for band in (3, 30, 63):
        assert Energy()(window(room(10) + tone(10, Bands().centres_hz[band]))).argmax() == band


def test_the_envelope_s_lines_give_rate_and_depth():
    heard = window(room(10) * (1 + 0.5 * tone(10, 13, np.sqrt(0.5))))
    lines = envelope_lines(heard)
    assert lines.argmax(axis=1).tolist() == [130] * CARRIERS
    assert lines.max(axis=1) == pytest.approx([-6] * CARRIERS, abs=0.5)
    peak = Rhythm()(heard).reshape(CARRIERS, -1)[0].argmax()
    assert EDGES_HZ[peak] <= 13.05 <= EDGES_HZ[peak + 1] + 0.1
