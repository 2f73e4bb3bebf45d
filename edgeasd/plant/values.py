"""The run state and the speed, as plants write them. What is unreadable or absurd raises `ValueError`."""

import math
from contextlib import suppress

from edgeasd.plant.state import PlantState

MAX_RPM = 200_000.0
FAILED_SENSOR = (-1, 32_767, -32_768, 65_535)
"""What a 16-bit register holds when there is no reading."""
RUNNING = {"on", "true", "yes", "run", "running", "start", "started", "active"}
OFF = {"off", "false", "no", "stop", "stopped", "idle", "standby", "inactive", "not running"}


def _quoted(value: object) -> str:
    text = str(value)
    return repr(text if len(text) <= 30 else f"{text[:29]}…")


def _number(value: object, expected: str) -> float:
    with suppress(ValueError):
        if math.isfinite(number := float(str(value).lower().strip().removesuffix("rpm"))):
            return number
    raise ValueError(f"{_quoted(value)} is not {expected}")


def running_from(value: object, above: float = 0.0) -> bool:
    """A word, or a number such as 1, a current or a frequency, which means running if it is over `above`."""
    word = str(value).strip().lower()
    if word in RUNNING or word in OFF:
        return word in RUNNING
    number = _number(value, "ON, OFF or a number")
    if number in FAILED_SENSOR:
        raise ValueError(f"{_quoted(value)} is what a failed sensor reports")
    return abs(number) > above


def rpm_from(value: object, scale: float = 1.0) -> float:
    """A drive that runs in reverse reports a negative speed."""
    number = _number(value, "a number")
    if abs(number) * scale > MAX_RPM or number in FAILED_SENSOR:
        raise ValueError(f"{_quoted(value)} is not a plausible speed")
    return abs(number) * scale


def check_quality(quality: object) -> None:
    """Good is true, a word that starts with "good", or OPC DA's 192 to 219."""
    word = str(quality).strip().lower()
    if not (word in ("true", "1", "ok") or word.startswith("good") or word in map(str, range(192, 220))):
        raise ValueError(f"its quality is {_quoted(quality)}")


def plant_state(running: bool | None, rpm: float | None, by_speed: bool, every_s: float = 0.0) -> PlantState:
    """`by_speed` is for a plant that tells only the speed, which then says whether the machine runs."""
    if by_speed and rpm is not None:
        running = rpm > 0
    return PlantState(running=running, rpm=rpm or None, every_s=every_s)
