"""What an alert says about the sound that raised it."""

from typing import Literal

from edgeasd.events.base import Record

Part = Literal["outer-race", "inner-race", "ball", "cage"]
PART_NAMES: dict[Part, str] = {
    "outer-race": "outer race",
    "inner-race": "inner race",
    "ball": "ball or roller",
    "cage": "cage",
}


class BearingFinding(Record):
    """A row of lines in the envelope spectrum, at the rate of one part of a bearing."""

    part: Part
    bearing: str
    """As the user named it. Bearings that the rate fits equally are joined by `or`."""
    rate_hz: float
    """As measured."""
    order: float
    """That rate as a multiple of the shaft's."""
    strength_db: float
    """How far its harmonics stand above the noise around them."""

    @property
    def phrase(self) -> str:
        damaged = f"a damaged {PART_NAMES[self.part]} in the bearing {self.bearing}"
        return f"{damaged} ({self.rate_hz:.1f} impacts a second, {self.order:.2f} times the shaft rate)"


class BandChange(Record):
    low_hz: float
    high_hz: float
    change_db: float
    """From the most similar normal sound, where it is greatest in this range."""


class Explanation(Record):
    """What was wrong with the windows that raised an `anomaly`, on average."""

    detectors: dict[str, float]
    """Each one's share of the evidence, largest first. They add up to 1."""
    bands: list[BandChange]
    """Up to three, the most unusual first."""
    knock_hz: float | None
    """The rate of a periodic knock that normal sound does not have."""
    start_s: float
    end_s: float
    """The odd part of the last window, from its start."""
    bearing: BearingFinding | None = None
    """The damaged part, if the shaft's speed and its bearings are known and the sound shows one."""
    tone_hz: float | None = None
    tone_order: float | None = None
    """A new tone, and its multiple of the shaft rate, if the shaft's speed is known."""
