"""A tone, a knock and a hiss to add to normal sound, so that a model can say what it would catch."""

from collections.abc import Iterator
from functools import lru_cache

import numpy as np

from edgeasd.audio.window import RATE_HZ, Array, Window

LEVELS_DB = tuple(range(-45, 10, 9))
"""Against the machine's own level."""
TONE_HZ = 1_000.0
KNOCK_HZ, RING_HZ, RING_S = 11.0, 2_500.0, 0.003
HISS_HZ = (2_000.0, 7_000.0)


@lru_cache(maxsize=1)
def _faults(length: int) -> dict[str, Array]:
    """Each with an RMS of 1."""
    time_s = np.arange(length) / RATE_HZ
    since_s = time_s % (1 / KNOCK_HZ)
    hz = np.fft.rfftfreq(length, 1 / RATE_HZ)
    noise = np.fft.rfft(np.random.default_rng(0).standard_normal(length))
    sounds = {
        "tone": np.sin(2 * np.pi * TONE_HZ * time_s),
        "knock": np.exp(-since_s / RING_S) * np.sin(2 * np.pi * RING_HZ * since_s),
        "hiss": np.fft.irfft(noise * (hz >= HISS_HZ[0]) * (hz <= HISS_HZ[1]), length),
    }
    return {kind: (sound / sound.std()).astype(np.float32) for kind, sound in sounds.items()}


def with_synthetic_faults(window: Window) -> Iterator[tuple[str, float, Window]]:
    """The window with each fault at each level: the fault's name, its level and the mixture."""
    for kind, sound in _faults(len(window.samples)).items():
        for level_db in LEVELS_DB:
            samples = window.samples + np.float32(10 ** ((window.level_dbfs + level_db) / 20)) * sound
            yield kind, level_db, Window(samples, window.source, window.offset_s)
