"""The alerts that are open. They outlive a model, and the daemon restores them after a restart."""

import uuid
from collections.abc import Iterable
from typing import Any

from edgeasd.monitor.events import AlertEvent, AlertKind


class Incidents:
    """At most one of each kind. Raising what is open, or clearing what is not, gives no event."""

    def __init__(self, name: str, still_open: Iterable[AlertEvent] = ()) -> None:
        self.name = name
        self.open = {alert.kind: alert for alert in still_open}

    def raise_(self, kind: AlertKind, message: str, **details: Any) -> list[AlertEvent]:
        if kind in self.open:
            return []
        self.open[kind] = AlertEvent(
            name=self.name, id=uuid.uuid4().hex, status="raised", kind=kind, message=message, **details
        )
        return [self.open[kind]]

    def clear(self, kind: AlertKind, message: str, **details: Any) -> list[AlertEvent]:
        if kind not in self.open:
            return []
        raised = self.open.pop(kind)
        return [
            AlertEvent(name=self.name, id=raised.id, status="cleared", kind=kind, message=message, **details)
        ]

    def microphone(self, fault: str | None) -> list[AlertEvent]:
        """Report the microphone's fault, or with None that it works."""
        if fault:
            return self.raise_("microphone", f"The machine cannot be heard: {fault}.")
        return self.clear("microphone", "The microphone works again.")
