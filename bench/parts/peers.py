"""The same work as edgeasd's stages, done as well as the usual libraries allow.

What does not depend on the sound, such as a filter bank, is prepared outside the timed call wherever
the library lets a user do so.
"""

import faiss
import librosa
import numpy as np
import scipy.fft
import scipy.signal
from gammatone.fftweight import fft_gtgram
from numpy.lib.stride_tricks import sliding_window_view
from skimage.feature import fisher_vector
from sklearn.metrics import pairwise_distances_argmin_min
from sklearn.mixture import GaussianMixture
from spafe.fbanks.linear_fbanks import linear_filter_banks
from spafe.features.lfcc import lfcc as spafe_lfcc
from spafe.features.rplp import plp as spafe_plp
from spafe.utils.preprocessing import SlidingWindow

from edgeasd.audio.window import RATE_HZ
from edgeasd.features import filterbanks

_HANN = scipy.signal.get_window("hann", 400).astype(np.float32)
_FRAMING = SlidingWindow(0.025, 0.01, "hanning")


def nearest(references, query):
    # With the norms as one more dimension, the product needs no second pass before the argmax.
    extended = np.dstack([references, -(references**2).sum(axis=2) / 2]).transpose(0, 2, 1).copy()
    scores = np.empty((len(query), references.shape[1]), np.float32)
    rows, ones = np.arange(len(query)), np.ones((len(query), 1), np.float32)

    def matmul():
        found, own, left = [], (query**2).sum(axis=1), np.hstack([query, ones])
        for template in extended:
            np.matmul(left, template, out=scores)
            best = scores.argmax(axis=1)
            found.append((best, np.sqrt(np.abs(own - 2 * scores[rows, best]))))
        return found

    return {
        "NumPy": matmul,
        "faiss": lambda: [faiss.knn(query, template, 1) for template in references],
        "scikit-learn": lambda: [pairwise_distances_argmin_min(query, template) for template in references],
    }


def _librosa_levels(samples, spec):
    bank = librosa.filters.mel(sr=RATE_HZ, n_fft=spec.fft_samples, n_mels=spec.bands)
    framing = {"n_fft": spec.fft_samples, "win_length": spec.frame_samples, "hop_length": spec.hop_samples}
    return lambda: librosa.power_to_db(
        bank @ np.abs(librosa.stft(samples, center=False, **framing)) ** 2, top_db=None
    )


def logmel(samples, spec):
    return {"librosa": _librosa_levels(samples, spec)}


def mfcc(samples, spec):
    levels = _librosa_levels(samples, spec)
    return {"librosa": lambda: librosa.feature.mfcc(S=levels(), n_mfcc=spec.coefficients)}


def _spectra(samples, taper=_HANN):
    return scipy.fft.rfft(sliding_window_view(samples, 400)[::160] * taper, 512)


def _power(samples):
    return np.abs(_spectra(samples)) ** 2


def _cepstra(energies, spec):
    return scipy.fft.dct(10 * np.log10(np.maximum(energies, 1e-16)), norm="ortho")[:, : spec.coefficients]


def lfcc(samples, spec):
    bank = linear_filter_banks(spec.bands)[0]
    single = bank.T.astype(np.float32)
    options = {"num_ceps": spec.coefficients, "nfilts": spec.bands, "window": _FRAMING, "fbanks": bank}
    return {
        "spafe": lambda: spafe_lfcc(samples, pre_emph=False, **options),
        "NumPy": lambda: _cepstra(_power(samples) @ single, spec),
    }


def pscc(samples, spec):
    bank = librosa.filters.mel(sr=RATE_HZ, n_fft=512, n_mels=spec.bands).T
    ramped = _HANN * np.arange(400, dtype=np.float32)

    def plain():
        product = (_spectra(samples) * _spectra(samples, ramped).conj()).real
        return _cepstra(np.maximum(product, 1e-6 * product.max(axis=1, keepdims=True)) @ bank, spec)

    return {"NumPy": plain}


def plp(samples, spec):
    hz2 = filterbanks.bark_centres_hz() ** 2
    bank = filterbanks.bark(512).T * (hz2 / (hz2 + 1.6e5)) ** 2 * (hz2 + 1.44e6) / (hz2 + 9.61e6)
    bank = np.pad(bank[:, 1:-1], ((0, 0), (1, 1)), "edge").astype(np.float32)
    size = spec.order + 1

    def plain():
        lags = scipy.fft.irfft((_power(samples) @ bank) ** 0.33).T[:size].astype(float, order="C")
        poles, cepstra, error = np.zeros_like(lags), np.zeros_like(lags), lags[0].copy()
        poles[0] = 1
        for n in range(1, size):
            reflection = -(poles[:n] * lags[n:0:-1]).sum(axis=0) / error
            poles[: n + 1] += reflection * poles[n::-1]
            error *= 1 - reflection**2
        for n in range(1, size):
            cepstra[n] = -poles[n] - np.arange(1, n) / n @ (cepstra[1:n] * poles[n - 1 : 0 : -1])
        cepstra[0] = np.log(error)
        return cepstra.T * np.arange(size).clip(1) ** 0.6

    return {"spafe": lambda: spafe_plp(samples, order=size, window=_FRAMING), "NumPy": plain}


def modulation(samples, spec):
    taper = scipy.signal.get_window("hamming", 103) ** 2

    def filtered():
        envelopes, energies = fft_gtgram(samples, RATE_HZ, 0.01, 0.0025, spec.bands, spec.low_hz), []
        for w in np.tan(np.pi * spec.rates_hz / 400):
            b = w / 2
            beats = scipy.signal.lfilter([b, 0, -b], [1 + b + w**2, 2 * w**2 - 2, 1 - b + w**2], envelopes)
            energies.append((sliding_window_view(beats**2, 103, axis=1)[:, ::26] @ taper).mean(axis=1))
        return np.transpose(energies).ravel()

    return {"gammatone + SciPy": filtered}


def fisher(frames, mixture):

    fitted = GaussianMixture(len(mixture.weights), covariance_type="diag")
    fitted.weights_ = mixture.weights.astype(np.float32)
    fitted.means_ = (mixture.means / mixture.scale + mixture.centre).astype(np.float32)
    fitted.covariances_ = (mixture.variances / mixture.scale**2).astype(np.float32)
    fitted.precisions_cholesky_ = fitted.covariances_**-0.5
    return {"scikit-image": lambda: fisher_vector(frames, fitted, improved=True)}


def ivector(frames, mixture, matrix):
    """`matrix` is the whitened total variability, (components, dims, rank)."""
    centre, scale, weights, means, variances = (
        np.float32(getattr(mixture, name)) for name in ("centre", "scale", "weights", "means", "variances")
    )
    biases = np.log(weights) - (means**2 / variances + np.log(variances)).sum(axis=1) / 2
    linear, quadratic, deviations = (means / variances).T, (-0.5 / variances).T, np.sqrt(variances)
    rank = matrix.shape[2]
    grams = (matrix.transpose(0, 2, 1) @ matrix).reshape(len(matrix), -1)
    flat, identity = matrix.reshape(-1, rank), np.eye(rank, dtype=np.float32)

    def plain():
        z = (frames - centre) * scale
        logs = z @ linear + z**2 @ quadratic + biases
        posteriors = np.exp(logs - logs.max(axis=1, keepdims=True))
        posteriors /= posteriors.sum(axis=1, keepdims=True)
        counts = posteriors.sum(axis=0)
        offsets = (posteriors.T @ z - counts[:, None] * means) / deviations
        return np.linalg.solve(identity + (counts @ grams).reshape(rank, rank), offsets.ravel() @ flat)

    return {"NumPy": plain}
