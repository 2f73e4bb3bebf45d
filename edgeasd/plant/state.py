"""What the plant's control system says about the machine, and how long to believe it."""

from dataclasses import dataclass, field

from edgeasd.wording import duration

CONTRADICTED_S = 300.0
"""A machine that is heard running for this long is running, whatever is said."""


@dataclass(frozen=True)
class PlantState:
    """None is not known."""

    running: bool | None = None
    rpm: float | None = None
    every_s: float = field(default=0.0, compare=False)
    """How long a change can go unreported, by a controller that publishes at intervals."""


class RunSignal:
    """A signal that is stuck at "off" would silence every alert, so the sound can overrule it."""

    def __init__(self) -> None:
        self._contradicted_s = 0.0
        self._silent_s = 0.0

    @property
    def problem(self) -> str | None:
        if self._contradicted_s < CONTRADICTED_S:
            return None
        return (
            f"The machine is reported as off, but was heard running for {duration(CONTRADICTED_S)}; "
            "the sound is trusted until the report changes."
        )

    def believed(self, running: bool | None, heard_running: bool, step_s: float) -> bool | None:
        if running is not False:
            self._contradicted_s = 0.0
        elif not self.problem:
            self._contradicted_s += step_s * heard_running
        return None if self.problem else running

    def awaits_report(self, plant: PlantState, sounds_stopped: bool, step_s: float) -> bool:
        """Whether the machine fell silent so recently that the plant may yet report an ordinary stop."""
        self._silent_s = (self._silent_s + step_s) * sounds_stopped
        return bool(plant.running) and 0 < self._silent_s <= plant.every_s
