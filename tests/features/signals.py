"""Synthetic signals for the features' tests."""

import numpy as np

from edgeasd.audio.window import RATE_HZ, Window


def chirp(duration_s=1.0):
    """A rising tone in throbbing noise. RandomState's stream is fixed, so frozen results stay valid."""
    time_s = np.arange(round(duration_s * RATE_HZ)) / RATE_HZ
    noise = np.random.RandomState(0).standard_normal(len(time_s)) * (1.5 + np.sin(2 * np.pi * 5 * time_s))
    return window(0.02 * noise + 0.1 * np.sin(2 * np.pi * (300 * time_s + 1500 * time_s**2)))


def noise(count, seed=0):
    return 0.05 * np.random.default_rng(seed).standard_normal(count)


def window(samples):
    return Window(np.array(samples, np.float32))
