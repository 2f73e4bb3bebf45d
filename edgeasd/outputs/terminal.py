"""Events on standard output, for a person or for a program."""

import os
import re
import sys
from pathlib import PurePath

from edgeasd.events.alerts import AlertEvent
from edgeasd.events.base import Event
from edgeasd.events.health import HealthEvent
from edgeasd.events.windows import WindowEvent
from edgeasd.wording import clock

BAR_CELLS = 20
VERDICTS = {
    "anomaly": "anomalous",
    "microphone": "no room heard",
    "off": "not running",
    "noise": "noise from the surroundings",
    "speed": "new speed",
}
STYLES = {"bold": "1", "bold red": "1;31", "bold green": "1;32", "yellow": "33", "cyan": "36"}


class JsonLines:
    """One event a line, flushed at once."""

    def __init__(self, windows: bool = True) -> None:
        self._windows = windows

    def emit(self, event: Event) -> None:
        if self._windows or not isinstance(event, WindowEvent):
            print(event.model_dump_json(), flush=True)

    def close(self) -> None:
        """Nothing is ever pending."""


def printable(text: str) -> str:
    """Text without the control characters that a terminal would obey."""
    return re.sub(r"[\x00-\x09\x0b-\x1f\x7f-\x9f\ud800-\udfff]", "?", text)


class Terminal:
    """A line for each window, alert and change of health. `live` labels lines with the time of day."""

    def __init__(self, live: bool = False, windows: bool = True) -> None:
        self._colour = sys.stdout.isatty() and not os.environ.get("NO_COLOR")
        self._live = live
        self._windows = windows
        self._source = ""
        self._state = ""
        self._rising = False

    def emit(self, event: Event) -> None:
        stamp = f"{event.time[:19].replace('T', ' ')}Z  " if self._live else ""
        if isinstance(event, WindowEvent):
            if self._windows:
                self._window(event, stamp or f"  {clock(event.offset_s)}  ")
        elif isinstance(event, AlertEvent):
            raised = event.status == "raised"
            place = ""
            if not self._live and not self._windows and event.source:
                place = f"{PurePath(event.source).name} {clock(event.offset_s or 0)}  "
            title = f"{'ALERT' if raised else 'CLEARED'} {event.kind}"
            style = "bold green" if not raised else "bold red" if event.severity == "alarm" else "yellow"
            notes = [event.severity, *[event.id[:8]] * self._live]
            notes += [f"follows {event.follows[:8]}"] if event.follows and self._live else []
            self._print(f"{stamp}{place}{title}: {event.message} [{', '.join(notes)}]", style)
        elif isinstance(event, HealthEvent):
            self._health(event, stamp)

    def _health(self, event: HealthEvent, stamp: str) -> None:
        if event.state != self._state:
            self._state = event.state
            self._print(f"{stamp}{event.name} is now: {event.state.replace('_', ' ')}", "cyan")
        if event.trend and event.trend.rising != self._rising:
            self._rising = event.trend.rising
            self._print(f"{stamp}{event.trend.message}", "yellow" if self._rising else "cyan")

    def _window(self, event: WindowEvent, stamp: str) -> None:
        if event.source != self._source and not self._live:
            self._source = event.source
            self._print(event.source, "bold")
        half = BAR_CELLS // 2
        filled = round(min(max(event.score / event.threshold, 0), 2) * half)
        cells = "#" * filled + "." * (BAR_CELLS - filled)
        verdict = ", ".join(VERDICTS.get(each, each) for each in event.conditions or [event.condition])
        self._print(
            f"{stamp}{cells[:half]}|{cells[half:]}  score {event.score:6.2f} / {event.threshold:.2f}"
            f"  {event.level_dbfs:6.1f} dBFS  {verdict}",
            "" if event.condition in ("normal", "off") else "yellow",
        )

    def _print(self, text: str, style: str) -> None:
        text = printable(text)
        print(f"\x1b[{STYLES[style]}m{text}\x1b[0m" if style and self._colour else text, flush=True)

    def close(self) -> None:
        """Nothing is ever pending."""
