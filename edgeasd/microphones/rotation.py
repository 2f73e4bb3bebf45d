"""Finding that an array's channels arrive rotated, as they sometimes do when a ReSpeaker HAT starts.

The direction of the sound cannot show this, because to a ring a neighbour on the other side looks the same.
But a room's echoes put ripples on the coherence of each pair of microphones, which change within centimetres
of the machine's place. Only a rotation moves the learned ripples to other pairs.

Covariances and coherences are (bins, channels, channels).
"""

from collections.abc import Sequence

import numpy as np

from edgeasd.audio.window import Array
from edgeasd.kernels.beam import Complex
from edgeasd.microphones.covariances import TINY

RIPPLE_HZ = 130.0
"""Changes of the coherence over more than this width tell the direction, and are left out."""
BEYOND_CHANCE = 8.0
"""The ripples must match by this many standard errors. Chance gives several, as near bins are alike."""
STILL_IN_PLACE = 0.25
"""There is no rotation if the learned ripples are also found in place, at this share of their strength."""


def coherence_of(measured: Complex) -> Complex:
    """Complex, with a magnitude of at most 1. There may be further axes in front."""
    scales = 1 / np.sqrt(np.einsum("...cc->...c", measured).real + TINY)
    return np.asarray(measured * scales[..., :, None] * scales[..., None, :], np.complex64)


class RotationCheck:
    def __init__(self, channels: Sequence[int], learned: Complex, bin_hz: float) -> None:
        """`learned` is the mean coherence in training, with its channels in the order of `channels`."""
        self._width = max(3, round(RIPPLE_HZ / bin_hz) | 1)
        self._pairs = np.triu_indices(len(channels), 1)
        self._card = sorted(channels)
        rows = np.argsort(channels)
        turns = [np.roll(rows, -step)[np.argsort(rows)] for step in range(len(channels))]
        self._ripples = np.array([self._ripples_of(learned[:, turn][:, :, turn]) for turn in turns])
        self._inverse = np.linalg.pinv((self._ripples @ self._ripples.T).astype(float))

    def fault(self, measured: Complex) -> str | None:
        """Fits the window's ripples as a mix of the learned ones in each rotation, by least squares."""
        heard = self._ripples_of(coherence_of(measured))
        shares = self._inverse @ (self._ripples @ heard)
        errors = np.sqrt(self._inverse.diagonal() * (heard @ heard) / len(heard))
        step = int(shares.argmax())
        if not step or shares[step] <= max(BEYOND_CHANCE * errors[step], shares[0] / STILL_IN_PLACE):
            return None
        order = ", ".join(map(str, self._card[step:] + self._card[:step]))
        return f"the array's channels arrive rotated, as {order}; restart its sound card"

    def _ripples_of(self, coherence: Complex) -> Array:
        """Each pair's coherence less its running mean, as one vector of real numbers."""
        pairs, width = coherence[:, *self._pairs], self._width
        sums = np.cumsum(pairs, axis=0)
        means = (sums[width:] - sums[:-width]) / width
        return np.ascontiguousarray(pairs[width // 2 + 1 : -(width // 2)] - means).view(np.float32).ravel()
