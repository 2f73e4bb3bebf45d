"""Comparing the sound that a source delivers with the time that it takes."""

from collections import deque

SPAN_S = 3.0
SPANS = 3
PAUSE_S = 3.0
STEADY = 1.25
"""The fastest span of a source that runs on a clock is at most this many times the slowest."""
PLAYBACK = 3.5
"""A source that is faster than this many times real time is a recording that is being played."""


class RateCheck:
    """A wrong sample rate is steady. A file or a network stream comes in bursts, or waits for its reader."""

    def __init__(self, tolerance: float) -> None:
        self.fault: str | None = None
        self._tolerance = tolerance
        self._spans: deque[tuple[float, bool]] = deque(maxlen=SPANS)
        """The speed in each, where real time is 1, and whether sound flowed freely throughout."""
        self._began_at: float | None = None
        self._last_at = self._sound_s = self._named = 0.0
        self._flowing = True

    @property
    def measured(self) -> bool:
        return len(self._spans) == SPANS

    def restart(self) -> None:
        """Sound was lost, so the span that is being measured means nothing."""
        self._began_at = None

    def note(self, now: float, frames: int, rate_hz: int, held_back: bool = False) -> None:
        """`frames` have arrived by the monotonic time `now`."""
        self._flowing &= not held_back and now - self._last_at < PAUSE_S
        self._sound_s += frames / rate_hz
        self._last_at = now
        if self._began_at is not None:
            if now - self._began_at < SPAN_S:
                return
            self._spans.append((self._sound_s / (now - self._began_at), self._flowing))
            self._judge(rate_hz)
        self._began_at, self._sound_s, self._flowing = now, 0.0, True

    def _judge(self, rate_hz: int) -> None:
        speeds, flowing = zip(*self._spans, strict=True)
        slowest, fastest, speed = min(speeds), max(speeds), sum(speeds) / len(speeds)
        steady = self.measured and all(flowing) and fastest < STEADY * slowest
        if steady and (fastest < 1 - self._tolerance or 1 + self._tolerance < slowest < PLAYBACK):
            self._named = speed
            self.fault = self.fault or (
                f"the source delivers {speed:.0%} of its stated sample rate of {rate_hz} Hz; "
                "check its settings and its driver"
            )
        elif all(abs(each - self._named) > abs(1 - self._named) / 2 for each in speeds):
            self.fault = None
