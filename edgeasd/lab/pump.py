"""A synthetic centrifugal pump, with a bearing fault that can be turned up. For the demo and the tests."""

import numpy as np
from numpy.typing import ArrayLike

from edgeasd.audio.window import RATE_HZ, Array

SHAFT_HZ = 24.7
VANES = 6
KNOCK_HZ = 3.58 * SHAFT_HZ
"""The rate at which the balls pass a pit in the bearing's outer race."""
RING_HZ = 3_100.0
LEVEL_RMS = 0.05


def pump(duration_s: float, seed: int = 0, fault: ArrayLike = 0.0, rate_hz: int = RATE_HZ) -> Array:
    """Samples of shape (n,).

    `fault` is the knocking's RMS relative to the healthy pump's: one number, or several that are
    spread over the duration and joined by straight lines.
    """
    random = np.random.default_rng(seed)
    count = round(duration_s * rate_hz)
    time_s = np.arange(count) / rate_hz

    def spread(values: ArrayLike) -> np.ndarray:
        points = np.atleast_1d(np.asarray(values, float))
        return np.asarray(np.interp(time_s, np.linspace(0, duration_s, len(points)), points))

    def wander(depth: float) -> np.ndarray:
        return spread(1 + depth * random.standard_normal(int(duration_s / 2) + 2))

    turns = random.random() + np.cumsum(SHAFT_HZ * wander(0.002)) / rate_hz
    angle = (2 * np.pi * (turns % 1)).astype(np.float32)
    orders = {1: 0.3, 2: 0.25, 4: 0.15, VANES: 0.6, 2 * VANES: 0.3, 3 * VANES: 0.15, 38: 0.08}
    tones = sum(gain * np.sin(order * angle + order) for order, gain in orders.items())

    hz = np.fft.rfftfreq(count, 1 / rate_hz)
    colour = 1 / np.sqrt(1 + (hz / 500) ** 2) + 0.3 * np.exp(-(((hz - 1_400) / 300) ** 2))
    flow = np.fft.irfft(np.fft.rfft(random.standard_normal(count)) * colour, count)
    flow *= 0.8 / flow.std() * (1 + 0.1 * np.sin(angle))
    sound = tones * wander(0.05) + flow * wander(0.03)

    if np.any(fault):
        since_s = (turns * KNOCK_HZ / SHAFT_HZ % 1) / KNOCK_HZ
        knocks = np.exp(-since_s / 0.001) * np.sin(2 * np.pi * RING_HZ * since_s)
        sound += spread(fault) * knocks / knocks.std()
    return np.asarray(LEVEL_RMS * sound, np.float32)
