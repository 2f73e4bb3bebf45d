"""Cepstra: the orthonormal DCT-II of band levels in dB."""

from functools import lru_cache
from typing import ClassVar, Literal, Self

import numpy as np
from pydantic import model_validator

from edgeasd.audio.window import Array, Doubles, Window
from edgeasd.features import filterbanks
from edgeasd.features.mel import Banded, LogMel
from edgeasd.features.spectrum import Count
from edgeasd.kernels.fft import Measure


class Cepstra(Banded):
    coefficients: Count = 20
    """How many to keep, counting the zeroth, which is the level."""

    @model_validator(mode="after")
    def _enough_bands(self) -> Self:
        if self.coefficients > self.bands:
            raise ValueError(f"{self.bands} bands cannot give {self.coefficients} coefficients")
        return self

    def levels_db(self, window: Window) -> Array:
        return self.spectra(window)

    def static(self, window: Window) -> Array:
        return self.levels_db(window) @ _dct(self.coefficients, self.bands)


class Mfcc(Cepstra):
    """Mel-frequency cepstral coefficients."""

    kind: Literal["mfcc"] = "mfcc"

    def levels_db(self, window: Window) -> Array:
        return _log_mel(self)(window)


class Lfcc(Cepstra):
    """Linear-frequency cepstral coefficients, from evenly spaced triangles of height 1."""

    kind: Literal["lfcc"] = "lfcc"

    @property
    def corners_hz(self) -> Doubles:
        return np.linspace(self.low_hz, self.high_hz, self.bands + 2)

    def bank(self) -> Doubles:
        return filterbanks.triangles(self.corners_hz, self.fft_samples)


class Pscc(Cepstra):
    """Product-spectrum cepstral coefficients: MFCC of the power times the group delay."""

    measure: ClassVar[Measure] = "product_db"
    kind: Literal["pscc"] = "pscc"


@lru_cache(maxsize=64)
def _dct(coefficients: int, bands: int) -> Array:
    return np.ascontiguousarray(filterbanks.dct(coefficients, bands).T, np.float32)


@lru_cache(maxsize=64)
def _log_mel(spec: Mfcc) -> LogMel:
    return LogMel(**spec.model_dump(exclude={"kind", "coefficients"}))
