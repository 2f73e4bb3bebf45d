"""Deciding when a microphone works again, so that a loose cable is one incident."""

from collections import deque
from typing import Generic, TypeVar

RECOVER_S = 15.0
"""Two default windows, so that a microphone that is plugged back in is heard within 30 s."""
RELAPSE_S = 100.0
"""A fault that comes back sooner than this was never mended."""
CAUTION = 3.0
"""Sound must stay clean this many times as long as it did before a relapse."""

T = TypeVar("T")


class Recovery(Generic[T]):
    """Holds back the clean windows that follow a fault, until enough have shown that it is over."""

    def __init__(self, recover_s: float = RECOVER_S) -> None:
        self.held: deque[T] = deque()
        self.failing = False
        self._recover_s = self._needed_s = recover_s
        self._clean_s = float("inf")
        self._began_in_signal = False

    def fail(self, in_signal: bool = True) -> list[T]:
        """Note a fault. Returns what was held, which lay between two faults and is not to be trusted.

        A source that went away and came back whole was mended, so that is no sign of a loose contact.
        """
        if self.failing or (in_signal and self._began_in_signal and self._clean_s < RELAPSE_S):
            self._needed_s = max(self._needed_s, CAUTION * min(self._clean_s, RELAPSE_S))
        else:
            self._needed_s, self._began_in_signal = self._recover_s, in_signal
        self.failing, self._clean_s = True, 0.0
        return self.release()

    def add_clean(self, clean: T, adds_s: float) -> list[T]:
        """Note a clean window. Returns those that may now be used, oldest first."""
        self.held.append(clean)
        self._clean_s += adds_s
        self.failing = self.failing and self._clean_s < self._needed_s
        return [] if self.failing else self.release()

    def release(self) -> list[T]:
        return [self.held.popleft() for _ in range(len(self.held))]
