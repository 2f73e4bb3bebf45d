"""Finding a microphone that still gives a signal, but no longer hears what the others hear.

Covariances are (bins, channels, channels), in the order of the layout's channels.
"""

import numpy as np

from edgeasd.audio.layout import Layout
from edgeasd.audio.window import Array, Doubles
from edgeasd.kernels.beam import Complex
from edgeasd.microphones.covariances import TINY, Matrices

LOW_SHARE = 0.1
"""Of the bins. In these the microphones of an array hear nearly the same, wherever the sound comes from."""
TOGETHER, APART = 0.5, 0.1
"""Coherences: that of working microphones is over the first, and that of a dead one under the second."""


def balance_db(layout: Layout, measured: Complex | Matrices) -> Doubles:
    """(channels,): each one's level against the loudest of the machine's microphones."""
    levels_db = 10 * np.log10(np.einsum("fcc->fc", measured).real + TINY, dtype=float).mean(axis=0)
    return np.asarray(levels_db - levels_db[: len(layout.machine)].max())


def microphone_fault(layout: Layout, measured: Complex, floors_db: Array) -> str | None:
    """`floors_db` holds the lowest healthy balance of each channel."""
    count, levels_db = len(layout.machine), balance_db(layout, measured)
    margins_db = levels_db - floors_db
    worst, loudest = int(margins_db.argmin()), int(levels_db[:count].argmax())
    if margins_db[worst] >= 0:
        alone = (
            _hears_alone(measured[: round(LOW_SHARE * len(measured)), :count, :count]) if count > 2 else None
        )
        if alone is None:
            return None
        return f"channel {layout.machine[alone]} does not hear what the array's other microphones hear"
    quiet, loud, apart_db = layout.channels[worst], layout.channels[loudest], -levels_db[worst]
    others_db = np.delete(margins_db[:count], loudest)
    if count > 2 and worst < count and np.ptp(others_db) < margins_db[loudest] - others_db.max():
        return (
            f"channel {loud} is {apart_db:.0f} dB louder than channel {quiet}; check its microphone and gain"
        )
    return (
        f"channel {quiet} is {apart_db:.0f} dB quieter than channel {loud}; "
        "its microphone is dead, covered or turned down"
    )


def _hears_alone(measured: Complex) -> int | None:
    """The one channel that has nothing in common with the rest, which agree with each other."""
    amplitudes = np.sqrt(np.einsum("fcc->fc", measured).real + TINY, dtype=float)
    coherence = np.square(np.abs(measured) / (amplitudes[:, :, None] * amplitudes[:, None])).mean(axis=0)
    np.fill_diagonal(coherence, 0)
    least, *rest = np.argsort(best := coherence.max(axis=1))
    return int(least) if best[least] < APART and best[rest].min() > TOGETHER else None
