"""Weights that gather the bins of a spectrum into bands. Each bank is (bands, bins), in float64."""

import numpy as np

from edgeasd.audio.window import RATE_HZ, Doubles

NYQUIST_HZ = RATE_HZ / 2

# Slaney's mel scale is linear up to the knee and logarithmic above it.
_KNEE_HZ, _KNEE_MEL, _LOG_STEP = 1000.0, 15.0, np.log(6.4) / 27
# Glasberg and Moore's equivalent rectangular bandwidth is f / _EAR_Q + _LEAST_ERB_HZ.
_EAR_Q, _LEAST_ERB_HZ = 9.26449, 24.7


def bins_hz(fft_size: int) -> Doubles:
    return np.linspace(0, NYQUIST_HZ, fft_size // 2 + 1)


def triangles(corners_hz: Doubles, fft_size: int) -> Doubles:
    """Triangles of height 1, each over three successive corners."""
    hz = bins_hz(fft_size)
    return np.array([np.interp(hz, corners_hz[b : b + 3], [0, 1, 0]) for b in range(len(corners_hz) - 2)])


def mel_corners_hz(bands: int, low_hz: float, high_hz: float) -> Doubles:
    """Shape (bands + 2,): the centres, with the outer edge at each end."""
    low, high = (
        _KNEE_MEL + np.log(hz / _KNEE_HZ) / _LOG_STEP if hz > _KNEE_HZ else _KNEE_MEL * hz / _KNEE_HZ
        for hz in (low_hz, high_hz)
    )
    mels = np.linspace(low, high, bands + 2)
    return _KNEE_HZ * np.where(mels > _KNEE_MEL, np.exp(_LOG_STEP * (mels - _KNEE_MEL)), mels / _KNEE_MEL)


def mel(bands: int, low_hz: float, high_hz: float, fft_size: int) -> Doubles:
    """Triangles of equal area on Slaney's mel scale."""
    corners_hz = mel_corners_hz(bands, low_hz, high_hz)
    return triangles(corners_hz, fft_size) * (2 / (corners_hz[2:] - corners_hz[:-2]))[:, None]


def bark_centres_hz() -> Doubles:
    """From 0 to the Nyquist frequency, at most one Bark apart."""
    top = 6 * np.arcsinh(NYQUIST_HZ / 600)
    return 600 * np.sinh(np.linspace(0, top, int(np.ceil(top)) + 1) / 6)


def bark(fft_size: int) -> Doubles:
    """Hermansky's critical bands: flat for one Bark, falling 10 dB a Bark below and 25 dB above."""
    away = 6 * (np.arcsinh(bins_hz(fft_size) / 600) - np.arcsinh(bark_centres_hz() / 600)[:, None])
    weights: Doubles = 10 ** np.minimum(0, np.minimum(away + 0.5, -2.5 * (away - 0.5)))
    return weights


def erb_centres_hz(bands: int, low_hz: float, high_hz: float) -> Doubles:
    """Evenly spaced on the ERB scale, from `low_hz` to one step below `high_hz`."""
    shift_hz = _EAR_Q * _LEAST_ERB_HZ
    return np.geomspace(low_hz + shift_hz, high_hz + shift_hz, bands, endpoint=False) - shift_hz


def gammatone(bands: int, low_hz: float, high_hz: float, fft_size: int) -> Doubles:
    """Magnitude responses of Slaney's fourth-order gammatone filters, each 1 at its centre."""
    centres_hz = erb_centres_hz(bands, low_hz, high_hz)[:, None]
    angle = 2 * np.pi * centres_hz / RATE_HZ
    radius = np.exp(-1.019 * 2 * np.pi * (centres_hz / _EAR_Q + _LEAST_ERB_HZ) / RATE_HZ)
    pole = radius * np.exp(1j * angle)
    z = np.exp(1j * np.hstack([np.tile(2 * np.pi * bins_hz(fft_size) / RATE_HZ, (bands, 1)), angle]))
    response: Doubles = np.abs((z - pole) * (z - pole.conj())) ** -4.0
    for slope in (1 + 2**0.5, -1 - 2**0.5, 2**0.5 - 1, 1 - 2**0.5):
        response *= np.abs(z - radius * (np.cos(angle) + slope * np.sin(angle)))
    return response[:, :-1] / response[:, -1:]


def dct(coefficients: int, bands: int) -> Doubles:
    """The first rows of the orthonormal DCT-II."""
    rows = np.cos(np.pi * np.arange(coefficients)[:, None] * (np.arange(bands) + 0.5) / bands)
    rows[0] /= np.sqrt(2)
    scaled: Doubles = rows * np.sqrt(2 / bands)
    return scaled
