"""Where the score has been heading. The baseline never follows it, so a slow rise stays in view."""

from collections import deque
from statistics import median

from edgeasd.monitor.events import Trend

RECENT_MINUTES = 2
RISING = 0.4
"""Of the threshold. The median of healthy sound is 0 by calibration."""
_DAY_MINUTES = 1440


class TrendWatch:
    """Medians of the score, minute by minute of running, so passing noise leaves no mark."""

    def __init__(self, threshold: float, hop_s: float) -> None:
        self._threshold = threshold
        self._per_minute = max(1, round(60 / hop_s))
        self._recent: deque[float] = deque(maxlen=RECENT_MINUTES * self._per_minute)
        self._minutes: deque[float] = deque(maxlen=_DAY_MINUTES + 1)
        self._count = 0

    def add(self, score: float) -> None:
        self._recent.append(score)
        self._count += 1
        if self._count % self._per_minute == 0:
            self._minutes.append(median(self._recent))

    @property
    def trend(self) -> Trend | None:
        """None during the first minute."""
        if not self._minutes:
            return None
        score = median(self._recent)
        hour_ago, day_ago = (
            self._minutes[-1 - n] if len(self._minutes) > n else None for n in (60, _DAY_MINUTES)
        )
        rising = score >= RISING * self._threshold
        message = "The sound is as it was in training."
        if rising:
            message = f"The score has risen from 0 to {score:.2f}; the threshold is {self._threshold:.2f}."
        return Trend(score=score, hour_ago=hour_ago, day_ago=day_ago, rising=rising, message=message)
