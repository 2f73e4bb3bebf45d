"""Perceptual linear prediction."""

from typing import Literal

import numpy as np

from edgeasd.audio.window import Array, Window
from edgeasd.features import filterbanks
from edgeasd.features.spectrum import FLOOR, Frames


class Plp(Frames):
    kind: Literal["plp"] = "plp"
    order: int = 12
    rasta: bool = False

    def static(self, window: Window) -> Array:
        x = np.maximum(self.power(window, filterbanks.bark(self.fft_samples)), FLOOR).astype(np.float64)
        if self.rasta:
            x, y = np.log(x), np.zeros_like(x)
            for t in range(4, len(x)):
                y[t] = 0.94 * y[t - 1] + 0.2 * (x[t] - x[t - 4]) + 0.1 * (x[t - 1] - x[t - 3])
            x = np.exp(y)
        f = filterbanks.bark_centres_hz() ** 2
        x = (x * (f / (f + 1.6e5)) ** 2 * (f + 1.44e6) / (f + 9.61e6)) ** 0.33
        x[:, 0], x[:, -1] = x[:, 1], x[:, -2]
        r = np.fft.irfft(x).T
        a, e = np.zeros((self.order + 1, len(x))), r[0].copy()
        a[0] = 1
        for n in range(1, self.order + 1):
            k = -(a[:n] * r[n:0:-1]).sum(0) / e
            a[: n + 1] += k * a[n::-1]
            e *= 1 - k * k
        c = [np.log(e)]
        for n in range(1, self.order + 1):
            c.append(-a[n] - sum((n - m) * a[m] * c[n - m] for m in range(1, n)) / n)
        return np.array(c).T * np.maximum(np.arange(self.order + 1), 1) ** 0.6
