"""The squared-envelope spectrum of several bands, in which repeated impacts are a row of lines."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from edgeasd.audio.window import Array, Doubles

BANDS = ((0.5, 0.95), (0.25, 0.75), (0.05, 0.95), (0.05, 0.5), (0.1, 0.3), (0.05, 0.15))
"""As shares of half the sample rate. Which of them a bearing rings in is not known beforehand."""
LEAST_BAND_HZ = 1_000.0
TONE_LIMIT = 10.0
"""A tone is cut down to this many times the spectrum around it, or two that beat would pass for impacts."""
PADDING = 4
_WHITENING_PIECES = 64
_FLOOR_BINS = 50 * PADDING + 1


@dataclass(frozen=True)
class EnvelopeSpectrum:
    power: Doubles
    """(bands, rates), summed over the frames."""
    frames: int
    frame_s: float
    bands_hz: list[tuple[float, float]]

    def __add__(self, other: "EnvelopeSpectrum") -> "EnvelopeSpectrum":
        """Of frames of the same length and sample rate."""
        frames = self.frames + other.frames
        return EnvelopeSpectrum(self.power + other.power, frames, self.frame_s, self.bands_hz)

    @property
    def rates_hz(self) -> Doubles:
        return np.arange(self.power.shape[1]) / (PADDING * self.frame_s)

    @cached_property
    def lines_db(self) -> Doubles:
        """(bands, rates): the height above the median of the rates nearby."""
        level_db = 10 * np.log10(self.power + 1e-30)
        padded = np.pad(level_db, ((0, 0), (_FLOOR_BINS // 2,) * 2), "reflect")
        step = 4 * PADDING
        floor_db = np.median(sliding_window_view(padded, _FLOOR_BINS, axis=1)[:, ::step, ::2], axis=2)
        return np.asarray(level_db - floor_db.repeat(step, axis=1)[:, : level_db.shape[1]])

    def at(self, rates_hz: Doubles) -> Doubles:
        """(bands, *rates_hz.shape) from `lines_db`. Beyond its end there is no line."""
        return np.array([np.interp(rates_hz, self.rates_hz, band, right=0) for band in self.lines_db])


def envelope_spectrum(frame: Array, rate_hz: int, top_hz: float) -> EnvelopeSpectrum:
    """Of one frame (n,), for rates of impact up to `top_hz`."""
    frame_s, spectrum = len(frame) / rate_hz, _whitened(np.fft.rfft(frame))
    bands = [
        band for i, band in enumerate(BANDS) if i < 4 or (band[1] - band[0]) * rate_hz / 2 >= LEAST_BAND_HZ
    ]
    top = math.ceil(min(top_hz, rate_hz / 2) * frame_s)
    length = 1 << (4 * top).bit_length()
    envelopes = np.empty((len(bands), length), np.float32)
    for envelope, (low, high) in zip(envelopes, bands, strict=True):
        band = spectrum[round(low * len(spectrum)) : round(high * len(spectrum))]
        # Long enough that no difference of two frequencies folds back onto the rates that are kept.
        analytic = np.fft.ifft(band, max(length, 1 << (len(band) + top).bit_length()))
        envelope[:] = (analytic.real**2 + analytic.imag**2).reshape(length, -1).mean(axis=1)
    envelopes = envelopes / (envelopes.mean(axis=1, keepdims=True) + np.float32(1e-30)) - 1
    lines = np.fft.rfft(envelopes * np.hanning(length).astype(np.float32), PADDING * length)
    bands_hz = [(low * rate_hz / 2, high * rate_hz / 2) for low, high in bands]
    return EnvelopeSpectrum(np.abs(lines[:, : PADDING * top]).astype(float) ** 2, 1, frame_s, bands_hz)


def _whitened(spectrum: NDArray[np.complexfloating]) -> NDArray[np.complex64]:
    size, magnitude = len(spectrum) // _WHITENING_PIECES, np.abs(spectrum)
    floors = np.median(magnitude[: size * _WHITENING_PIECES].reshape(-1, size), axis=1)
    floor = np.interp(np.arange(len(spectrum)), (np.arange(_WHITENING_PIECES) + 0.5) * size, floors)
    return np.asarray(spectrum / (np.maximum(floor, magnitude / TONE_LIMIT) + 1e-20), np.complex64)
