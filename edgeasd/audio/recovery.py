"""Deciding when a microphone works again, so that a loose cable is one incident."""

import math
from collections import deque
from collections.abc import Callable
from typing import Generic, TypeVar

RECOVER_S = 15.0
"""Two default windows, so that a microphone that is plugged back in is heard within 30 s."""
RELAPSE_S = 100.0
"""A fault that comes back sooner than this counts as the same fault."""
CAUTION = 3.0
"""Sound must stay clean this many times as long as it did before a relapse."""

T = TypeVar("T")


class Recovery(Generic[T]):
    """Holds back the clean windows that follow a fault, until enough have shown that it is over.

    Files, the Python API and the daemon all pass their windows, or the results for them, through `add`.
    """

    def __init__(self, is_faulty: Callable[[T], bool], recover_s: float = RECOVER_S) -> None:
        self.most_held = math.inf
        """Older windows than the newest so many are lost, which bounds the memory."""
        self.failing = False
        self._is_faulty = is_faulty
        self._held: deque[T] = deque()
        self._recover_s = self._needed_s = recover_s
        self._clean_s = math.inf
        self._began_in_signal = False

    def add(self, window: T, adds_s: float) -> list[T]:
        """The windows that may now be used, oldest first.

        Sound between two faults cannot be trusted, so the second fault takes the place of each held window.
        """
        if self._is_faulty(window):
            count = len(self._held) + 1
            self.fail()
            return [window] * count
        self._held.append(window)
        if len(self._held) > self.most_held:
            self._held.popleft()
        self._clean_s += adds_s
        self.failing = self.failing and self._clean_s < self._needed_s
        return [] if self.failing else self.release()

    def fail(self, in_signal: bool = True) -> None:
        """Note a fault, and drop what was held. Call it directly for a fault that gives no window.

        A fault is not `in_signal` if the source went away. Plugging it in again is no sign of a loose cable.
        """
        if self.failing or (in_signal and self._began_in_signal and self._clean_s < RELAPSE_S):
            self._needed_s = max(self._needed_s, CAUTION * min(self._clean_s, RELAPSE_S))
        else:
            self._needed_s, self._began_in_signal = self._recover_s, in_signal
        self.failing, self._clean_s = True, 0.0
        self._held.clear()

    def release(self) -> list[T]:
        """All that is held, as at the end of a source."""
        held = list(self._held)
        self._held.clear()
        return held
