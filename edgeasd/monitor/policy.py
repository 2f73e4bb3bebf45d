"""When a run of verdicts is an alert, and when it is over. Time is counted in windows, never by a clock."""

import math
from collections import deque

from edgeasd.monitor.settings import AlertSettings

PASSING_S = 7.0
"""Odd sound that is over within this time is one passing noise, however many windows it touches."""
PASSING_WORTH_S = 10.0
"""What one counts for. Three in a row are no longer passing."""
DENSE_SHARE = 0.75
"""`persistence_s` of odd sound raises an alert if it fills this share of a stretch."""
SPARSE_SHARE = 0.4
"""So does twice that time if it fills this share: a fault that comes and goes."""

Stretch = tuple[float, float]
"""From and to, in seconds from the start of a window."""


class _Recent:
    """The sum of the last `count` values."""

    def __init__(self, count: float) -> None:
        self._values: deque[float] = deque(maxlen=max(1, math.ceil(count - 1e-9)))
        self._total = 0.0

    def add(self, value: float) -> float:
        if len(self._values) == self._values.maxlen:
            self._total -= self._values[0]
        self._values.append(value)
        self._total += value
        return self._total


class Persistence:
    """One condition, such as a score over the threshold, followed through windows `hop_s` apart."""

    def __init__(self, settings: AlertSettings, window_s: float, hop_s: float) -> None:
        self._settings = settings
        self._window_s = window_s
        self._hop_s = hop_s
        wanted_s = settings.persistence_s
        spanning = math.ceil((wanted_s - window_s) / hop_s - 1e-9) + 1
        self._windows = max(1, math.floor(wanted_s / hop_s + 1e-9), spanning)
        self.reset()

    def reset(self) -> None:
        self._dense = _Recent(self._windows / DENSE_SHARE)
        self._sparse = _Recent(2 * self._windows / SPARSE_SHARE)
        self._now_s = self._calm_s = 0.0
        self._noise_began_s = -math.inf

    def lasts(self, odd: bool, stretch: Stretch | None = None, nearly: bool = False) -> bool:
        """Take the next window. True if it is odd and enough before it were. `stretch` is its odd part.

        A fault that fills half of a window may leave it just short of odd. Such a window is `nearly` so,
        and counts half toward a fault that comes and goes.
        """
        worth = float(odd or nearly)
        if worth and stretch and stretch[1] - stretch[0] <= PASSING_S < self._window_s:
            start_s, end_s = (self._now_s + edge_s for edge_s in stretch)
            if end_s - self._noise_began_s <= PASSING_S:
                worth = 0.0
            else:
                self._noise_began_s = start_s
                worth = min(self._window_s, PASSING_WORTH_S) / self._hop_s
        self._now_s += self._hop_s
        dense, sparse = self._dense.add(worth * odd), self._sparse.add(worth if odd else worth / 2)
        enough = max(dense, sparse / 2) >= self._windows - 1e-6
        return odd and (enough or self._settings.persistence_s <= min(self._window_s, PASSING_WORTH_S))

    def calm_for(self, calm: bool, odd: bool, wanted_s: float) -> bool:
        """Take the next window. True once `wanted_s` of calm ones have passed with no odd one among them."""
        self._calm_s = 0.0 if odd else self._calm_s + calm * self._hop_s
        return calm and self._calm_s >= wanted_s - 1e-6
