"""The beamformer's kernel beside the same work in NumPy and SciPy.

The work is one window's: the STFT of each channel, their spatial covariance, the weighted sum and the
inverse STFT. The sound is synthetic, since its content does not change the time.
"""

import numpy as np
import scipy.fft
import scipy.signal
from numpy.lib.stride_tricks import sliding_window_view

from bench.parts.timing import compare
from edgeasd.kernels.beam import beamform

TARGET = 3
CASES = [(4, 48_000, 10, 8192), (4, 16_000, 1, 1024), (4, 16_000, 10, 2048), (8, 48_000, 60, 8192)]
"""Channels, rate, seconds and the FFT's size."""


def weigh(spectra, weights):
    """`spectra` is (bins, channels, frames). Matrix products are several times as fast as einsum here."""
    spectra = np.ascontiguousarray(spectra)
    return (weights[:, None] @ spectra)[:, 0], spectra @ spectra.conj().swapaxes(1, 2) / spectra.shape[2]


def by_hand(sound, weights, taper):
    hop, length = len(taper) // 2, sound.shape[1]
    padded = np.pad(sound, ((0, 0), (hop, hop + -length % hop)))
    spectra = scipy.fft.rfft(sliding_window_view(padded, len(taper), axis=1)[:, ::hop] * taper)
    beam, products = weigh(spectra.transpose(2, 0, 1), weights)
    frames = scipy.fft.irfft(beam.T) * taper
    return (frames[1:, :hop] + frames[:-1, hop:]).ravel()[:length], products


def by_stft(sound, weights, taper):
    spectra = scipy.signal.stft(sound, window=taper, nperseg=len(taper))[2]
    beam, products = weigh(spectra.swapaxes(0, 1), weights)
    samples = scipy.signal.istft(beam, window=taper, nperseg=len(taper))[1]
    return samples[: sound.shape[1]], products * taper.sum() ** 2


def beam_figure(channels, rate_hz, seconds, fft_size):
    random = np.random.default_rng(0)
    sound, rows = random.standard_normal((channels, rate_hz * seconds), np.float32), np.arange(channels)
    weights = random.standard_normal((fft_size // 2 + 1, 2 * channels), np.float32).view(np.complex64)
    taper = np.sqrt(np.hanning(fft_size + 1)[:-1]).astype(np.float32)
    peers = {
        "NumPy with scipy.fft": lambda: by_hand(sound, weights, taper),
        "scipy.signal.stft": lambda: by_stft(sound, weights, taper),
    }
    for peer in peers.values():
        for ours, theirs in zip(beamform(sound, rows, weights), peer(), strict=True):
            np.testing.assert_allclose(ours, theirs, atol=1e-4 * np.abs(theirs).max())
    work = f"Beam, {channels} channels, {seconds} s at {rate_hz // 1000} kHz"
    return compare(work, lambda: beamform(sound, rows, weights), peers, TARGET)
