"""Where the score has been heading. The baseline never follows it, so a slow rise stays in view."""

from collections import deque
from statistics import median

from edgeasd.events.health import Trend
from edgeasd.monitor.memory import Scores

RECENT_MINUTES = 2
RISING = 0.4
"""Of the threshold. The median of healthy sound is 0 by calibration."""
MOVED = 0.25
"""A smaller change of the score gives no rate."""
DAY_H, WEEK_H, MONTH_H = 24, 7 * 24, 28 * 24
_LEAST_MINUTES = 5


class TrendWatch:
    """Medians of the score, by the minute and the hour of running, so passing noise leaves no mark."""

    def __init__(self, threshold: float, hop_s: float, scores: Scores) -> None:
        self._threshold = threshold
        self._per_minute = max(1, round(60 / hop_s))
        self._recent: deque[float] = deque(maxlen=RECENT_MINUTES * self._per_minute)
        self._scores = scores
        self._count = 0

    def add(self, score: float) -> None:
        self._recent.append(score)
        self._count += 1
        if self._count % self._per_minute:
            return
        scores = self._scores
        scores.minutes = [*scores.minutes[-60:], round(median(self._recent), 3)]
        scores.minutes_in_hour = (scores.minutes_in_hour + 1) % 60
        if not scores.minutes_in_hour:
            scores.hours = [*scores.hours[-MONTH_H:], round(median(scores.minutes), 3)]

    @property
    def trend(self) -> Trend | None:
        """None during the first minute."""
        minutes, hours = self._scores.minutes, self._scores.hours
        if not minutes:
            return None
        score = median(self._recent) if self._count >= self._per_minute else minutes[-1]
        day, week, month = (hours[-1 - n] if len(hours) > n else None for n in (DAY_H, WEEK_H, MONTH_H))
        per_day, latest = self._per_day(), max([*self._recent][-3:], default=score)
        raised = min(score, latest) >= RISING * self._threshold
        rising = raised and (per_day or 0) >= 0
        message = "The score is close to what it was in training."
        if rising:
            message = f"The score has risen from 0 to {score:.2f}; the threshold is {self._threshold:.2f}."
        if per_day and (raised or (per_day > 0 and min(score, latest) > MOVED)):
            rate = f"{abs(per_day) / 24:.2f} an hour" if abs(per_day) >= 2.4 else f"{abs(per_day):.2g} a day"
            said = f"{message} It is" if rising else f"The score is {score:.2f}, and is"
            message = f"{said} {'rising' if per_day > 0 else 'falling'} by about {rate} of running."
        return Trend(
            score=score,
            hour_ago=minutes[0] if len(minutes) > 60 else None,
            day_ago=day,
            week_ago=week,
            month_ago=month,
            per_day=per_day,
            rising=rising,
            message=message,
        )

    def _per_day(self) -> float | None:
        """Over the shortest of an hour, a day, a week and a month in which the score has moved."""
        minutes, hours = self._scores.minutes, self._scores.hours
        spans = [(minutes, 1 / 60), *((hours[-1 - n :], 1.0) for n in (DAY_H, WEEK_H, MONTH_H))]
        for scores, step_h in spans:
            if len(scores) >= _LEAST_MINUTES:
                quarter = max(2, len(scores) // 4)
                change = median(scores[-quarter:]) - median(scores[:quarter])
                if abs(change) >= MOVED:
                    return round(change / ((len(scores) - quarter) * step_h) * 24, 3)
        return None
