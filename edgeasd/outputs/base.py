"""What an output is."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Protocol

from edgeasd.events.base import Event
from edgeasd.state.control import Reply
from edgeasd.state.folder import StateFolder
from edgeasd.state.outbox import Outbox


class Output(Protocol):
    def emit(self, event: Event) -> None:
        """Take an event without blocking scoring."""

    def close(self) -> None:
        """Finish what is pending, in bounded time."""


@dataclass(frozen=True)
class OutputContext:
    """What the daemon hands to an output, beside the output's own settings."""

    name: str
    client_id: str
    folder: StateFolder
    outbox: Outbox
    submit: Callable[[bytes, Callable[[Reply], None]], None]
    """Passes on a command from outside, from any thread. The second argument is given the reply."""
    location: str | None = None
    page: str | None = None
    """The address of the machine's page in the dashboard."""


class DaemonOutput:
    """An output of the daemon. Override what you need; an exception is reported and stops nothing else.

    The constructor may raise `EdgeasdError` to refuse its settings, and must publish nothing.
    """

    title = "An output"
    """Starts a sentence about its failure."""
    obeys_mute = True
    """If false, it is given every alert as it happens."""

    def start(self) -> None:
        """Called once, after the first health event was emitted."""

    def emit(self, event: Event) -> None:
        """Take an event without blocking scoring. An alert is in the outbox by then."""

    def problems(self) -> Iterable[str]:
        """Sentences for the health event. Asked for about once a second."""
        return ()

    def counters(self) -> Mapping[str, int]:
        """Its share of the health event's `counters`."""
        return {}

    def close(self) -> None:
        """Finish what is pending, within about a second."""
