"""Sound as a sound card at 48 kHz would deliver it."""

import numpy as np

from edgeasd.audio.window import Array
from edgeasd.lab.pump import pump

CARD_RATE_HZ = 48_000
ARRAY = [0, 1, 2, 3]


def spread(sound: Array, count: int, seed: int) -> Array:
    """Shape (frames, count). Each microphone hears it a little later than the last, and noise of its own."""
    heard = np.random.default_rng(seed).standard_normal((len(sound), count), np.float32)
    heard *= sound.std() / 30
    for index in range(count):
        heard[:, index] += np.roll(sound, 3 * index)
    return heard


def at_microphones(count: int, duration_s: float, seed: int, fault: object = 0.0) -> Array:
    """The synthetic pump."""
    return spread(pump(duration_s, seed, fault, CARD_RATE_HZ), count, seed)
