"""What the shaft's speed adds to an alert: the damaged part of a bearing, and the order of a new tone."""

from collections import deque
from dataclasses import dataclass

import numpy as np

from edgeasd.audio.window import Array
from edgeasd.diagnosis.bearings import Shaft
from edgeasd.diagnosis.damage import find_damage, strongest_tone_hz
from edgeasd.events.explanation import Explanation

KEPT_S = 20.0
SAME_SPEED = 0.01


@dataclass(frozen=True)
class Samples:
    """A window's sound at its source's rate."""

    values: Array
    rate_hz: int


class ShaftClues:
    def __init__(self, shaft: Shaft) -> None:
        self._shaft = shaft
        self._kept: deque[Samples] = deque()
        self._rpm = 0.0

    def keep(self, sound: Samples | None, rpm: float | None) -> None:
        """The last windows with a raised score, for as long as the speed stays the same."""
        rpm = rpm or self._shaft.rpm or 0.0
        if (
            not sound
            or abs(rpm - self._rpm) > SAME_SPEED * rpm
            or (self._kept and sound.rate_hz != self._kept[0].rate_hz)
        ):
            self._kept.clear()
        self._rpm = rpm
        if sound and rpm:
            self._kept.append(sound)
            while (len(self._kept) - 1) * len(sound.values) >= KEPT_S * sound.rate_hz:
                self._kept.popleft()

    def added_to(self, why: Explanation, windows: int) -> Explanation:
        """`why` is of the last so many `windows`."""
        if not self._kept:
            return why
        sounds, rate_hz = [each.values for each in self._kept][-windows:], self._kept[0].rate_hz
        found: dict[str, object] = {"bearing": find_damage(sounds, rate_hz, self._rpm, self._shaft.bearings)}
        if louder := next((band for band in why.bands if band.change_db > 0), None):
            tone_hz = strongest_tone_hz(np.concatenate(sounds), rate_hz, louder.low_hz, louder.high_hz)
            if tone_hz and not found["bearing"]:
                found |= {"tone_hz": round(tone_hz, 1), "tone_order": round(tone_hz * 60 / self._rpm, 2)}
        return why.model_copy(update=found)
