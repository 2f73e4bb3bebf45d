"""What an output is."""

from typing import Protocol

from edgeasd.monitor.events import Event


class Output(Protocol):
    def emit(self, event: Event) -> None:
        """Take an event without blocking scoring."""

    def close(self) -> None:
        """Finish what is pending, in bounded time."""
