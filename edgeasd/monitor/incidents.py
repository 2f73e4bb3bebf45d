"""The alerts that are open. They outlive a model, and the daemon restores them after a restart."""

import uuid
from collections.abc import Iterable
from typing import Any

from edgeasd.events.alerts import AlertEvent, AlertKind


class Incidents:
    def __init__(self, name: str, still_open: Iterable[AlertEvent] = ()) -> None:
        self.name = name
        self.open = {alert.id: alert for alert in still_open}
        """By id, oldest first."""

    def of_kind(self, kind: AlertKind) -> list[AlertEvent]:
        return [alert for alert in self.open.values() if alert.kind == kind]

    def raise_(self, kind: AlertKind, message: str, **details: Any) -> AlertEvent:
        alert = AlertEvent(
            name=self.name, id=uuid.uuid4().hex, status="raised", kind=kind, message=message, **details
        )
        self.open[alert.id] = alert
        return alert

    def raise_once(self, kind: AlertKind, message: str, **details: Any) -> list[AlertEvent]:
        """No event if an alert of this kind is open."""
        return [] if self.of_kind(kind) else [self.raise_(kind, message, **details)]

    def clear(self, alert: AlertEvent, message: str, **details: Any) -> AlertEvent:
        del self.open[alert.id]
        same = {field: getattr(alert, field) for field in ("id", "kind", "severity", "follows")}
        return AlertEvent(name=self.name, status="cleared", message=message, **same, **details)

    def clear_kind(self, kind: AlertKind, message: str, **details: Any) -> list[AlertEvent]:
        return [self.clear(alert, message, **details) for alert in self.of_kind(kind)]

    def microphone(self, fault: str | None) -> list[AlertEvent]:
        """Report the microphone's fault, or with None that it works."""
        if fault:
            return self.raise_once("microphone", f"The machine cannot be heard: {fault}.")
        return self.clear_kind("microphone", "The microphone works again.")
