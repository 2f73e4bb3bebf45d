"""When a run of verdicts is an alert, and when it is over. Time is counted in windows, never by a clock."""

import math
from collections import deque
from collections.abc import Sequence

from edgeasd.diagnosis.observation import Stretch
from edgeasd.model.calibration import USUAL_WINDOW_S
from edgeasd.model.modes.drift import SCORE_RANGE, DriftLimit
from edgeasd.monitor.settings import AlertSettings

PASSING_S = 7.0
"""Odd sound that is over within this time is one passing noise, however many windows it touches."""
DENSE_SHARE = 0.75
"""`persistence_s` of odd sound raises an alert if it fills this share of a stretch."""
SPARSE_SHARE = 0.4
"""So does twice that time if it fills this share: a fault that comes and goes."""
CALM = 0.8
"""Of a limit. Between there and the limit, a window neither raises an alarm nor helps to clear one."""
FORGETTING_S = 3_600.0
KEPT_WINDOWS = 60
"""The most windows that an alert is described from."""


class _Recent:
    """The sum of the values of the last `count` whole steps."""

    def __init__(self, count: float) -> None:
        self._count = max(1, math.ceil(count - 1e-9))
        self._values: deque[tuple[float, float]] = deque()
        self._steps = self.total = 0.0

    def add(self, value: float, steps: float) -> float:
        self._values.append((value, steps))
        self.total += value
        self._steps += steps
        while self._steps - self._values[0][1] > self._count - 1e-6:
            value, steps = self._values.popleft()
            self.total -= value
            self._steps -= steps
        return self.total


class Persistence:
    """One condition, such as a score over the threshold, followed through windows `hop_s` apart."""

    def __init__(self, wanted_s: float, window_s: float, hop_s: float) -> None:
        self._at_once = wanted_s <= min(window_s, USUAL_WINDOW_S)
        self._window_s = window_s
        self._hop_s = hop_s
        spanning = math.ceil((wanted_s - window_s) / hop_s - 1e-9) + 1
        self._windows = max(1, math.floor(wanted_s / hop_s + 1e-9), spanning)
        self.reset()

    def reset(self) -> None:
        self._dense = _Recent(self._windows / DENSE_SHARE)
        self._sparse = _Recent(2 * self._windows / SPARSE_SHARE)
        self._now_s = 0.0
        self._noise_began_s = -math.inf

    @property
    def pending(self) -> bool:
        """Whether any evidence is left."""
        return self._sparse.total > 1e-6

    def add_window(
        self, odd: bool, step_s: float, stretch: Stretch | None = None, nearly: bool = False
    ) -> bool:
        """True if this window is odd and enough before it were. `stretch` is its odd part.

        A fault that fills half of a window may leave it just short of odd. Such a window is `nearly` so,
        and counts half toward a fault that comes and goes.
        """
        steps = step_s / self._hop_s
        self._now_s += steps * self._hop_s
        worth = float(odd or nearly)
        if worth and stretch and is_brief(stretch, self._window_s):
            start_s, end_s = (self._now_s + edge_s for edge_s in stretch)
            if end_s - self._noise_began_s <= PASSING_S:
                worth = 0.0
            else:
                self._noise_began_s = start_s
                worth = min(self._window_s, USUAL_WINDOW_S) / self._hop_s
        worth *= steps
        dense, sparse = (
            self._dense.add(worth * odd, steps),
            self._sparse.add(worth if odd else worth / 2, steps),
        )
        enough = max(dense, sparse / 2) >= self._windows - 1e-6
        return odd and (enough or self._at_once)


def is_brief(stretch: Stretch, window_s: float) -> bool:
    return stretch[1] - stretch[0] <= PASSING_S < window_s


class CalmSpell:
    """The time for which an alert's cause has been absent."""

    def __init__(self, needed_s: float, clear_s: float) -> None:
        """An alert from an earlier run or model needs only the first, unless a window bears it out."""
        self._calm_s = 0.0
        self._needed_s, self._clear_s = needed_s, clear_s

    def add_window(self, calm: bool, odd: bool, step_s: float) -> bool:
        """True once enough calm windows have passed with no odd one among them."""
        self._calm_s, self._needed_s = (
            (0.0, self._clear_s) if odd else (self._calm_s + calm * step_s, self._needed_s)
        )
        return calm and self._calm_s >= self._needed_s - 1e-6


class SlowTest:
    """A CUSUM for each operating mode: it adds up how far the score stays over that mode's drift limit."""

    def __init__(self, settings: AlertSettings, limits: Sequence[DriftLimit], sums: dict[int, float]) -> None:
        self._threshold = settings.threshold
        self._limits = limits
        self._sums = sums
        self._patience = max(1, settings.persistence_s / AlertSettings().persistence_s)

    def excess(self, score: float, mode: int, step_s: float, of_limit: float = 1.0) -> float:
        """A score over the limit, or over a share of it, as a part of the evidence for a warning."""
        (low, high), limit = SCORE_RANGE, self._limits[mode]
        over = min(max(score / self._threshold, low), high) - of_limit * limit.score
        return over * step_s / USUAL_WINDOW_S / (limit.evidence * self._patience)

    def add_window(self, score: float, mode: int, step_s: float) -> bool:
        for other in self._sums:
            # Noise can be put down to a mode that then never comes, so evidence also fades by itself.
            self._sums[other] *= 1 - step_s / FORGETTING_S * (other != mode)
        self._sums[mode] = min(max(0.0, self.sum(mode) + self.excess(score, mode, step_s)), 2.0)
        return self._sums[mode] > 1

    def sum(self, mode: int) -> float:
        """From 0 to 1, where it raises a warning."""
        return self._sums.get(mode, 0.0)

    def reset(self, mode: int) -> None:
        self._sums.pop(mode, None)
