import numpy as np
import pytest
import scipy.signal
import soundfile
from gammatone.fftweight import fft_gtgram
from hypothesis import given
from hypothesis import strategies as st
from numpy.lib.stride_tricks import sliding_window_view
from numpy.testing import assert_allclose

from edgeasd.features.enhance import enhanced
from edgeasd.features.modulation import Modulation
from tests.features.signals import chirp, noise, window

TIME_S = np.arange(64_000) / 16_000


@pytest.mark.parametrize(("bands", "duration_s"), [(60, 2), (7, 1.0025), (70, 1)])
def test_equals_gammatone_and_scipy(bands, duration_s):
    sound = chirp(duration_s)
    envelopes = fft_gtgram(sound.samples, 16_000, 0.01, 0.0025, bands, 125)
    expected = []
    for w in np.tan(np.pi * np.geomspace(4, 128, 8) / 400):
        b = w / 2
        beats = scipy.signal.lfilter([b, 0, -b], [1 + b + w**2, 2 * w**2 - 2, 1 - b + w**2], envelopes)
        frames = sliding_window_view(beats, 103, axis=1)[:, ::26] * scipy.signal.get_window("hamming", 103)
        expected.append((frames**2).sum(axis=2).mean(axis=1))
    assert_allclose(Modulation(bands=bands)(sound), np.transpose(expected).ravel(), rtol=1e-3)


def test_matches_the_published_features_of_the_slider(shared_data):
    files = sorted((shared_data / "dcase2020/slider/train").glob("normal_id_00_*"))
    rows = [int(file.stem[-8:]) for file in files]
    published = np.load(shared_data / "dcase2020-modulation/slider_id_00.npz")["train"][rows]
    theirs = np.log(published.reshape(len(rows), -1))
    ours = np.log([Modulation()(window(soundfile.read(file)[0])) for file in files])
    correlations = np.corrcoef(ours - ours.mean(axis=0), theirs - theirs.mean(axis=0))[
        : len(rows), len(rows) :
    ]
    assert np.median(correlations.diagonal()) >= 0.98
    assert list(correlations.argmax(axis=1)) == list(range(len(rows)))
    assert abs(np.median(ours - theirs)) < 0.2


@given(
    st.sampled_from(
        [Modulation(), Modulation(bands=20, fft_size=128, frame_s=0.008, hop_s=0.005, high_rate_hz=50)]
    ),
    st.floats(0.4, 0.9),
    st.integers(1, 6),
)
def test_a_throbbing_tone_peaks_at_its_band_and_rate(spec, height, rate):
    band = int(height * spec.bands)
    throb = 1 + np.sin(2 * np.pi * spec.rates_hz[rate] * TIME_S)
    energies = spec(window(0.1 * throb * np.sin(2 * np.pi * spec.centres_hz[band] * TIME_S)))
    found_band, found_rate = divmod(energies.argmax(), spec.rates)
    assert abs(found_band - band) <= 1 and found_rate == rate


def test_enhancement_keeps_a_knock_and_turns_down_steady_sound():
    knock = np.sin(2 * np.pi * 2_000 * TIME_S) * np.exp(-(((TIME_S - 2) / 0.02) ** 2))
    steady = noise(len(TIME_S)) + 0.1 * np.sin(2 * np.pi * 500 * TIME_S)
    cleaned = enhanced(window(knock + steady))
    assert cleaned.shape == knock.shape
    assert cleaned @ knock / (knock @ knock) == pytest.approx(1, abs=0.02)
    assert np.std(cleaned - knock) < 0.25 * np.std(steady)
