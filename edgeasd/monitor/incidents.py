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

    def clear(self, alert: AlertEvent, message: str, **details: Any) -> AlertEvent:
        del self.open[alert.id]
        same = {field: getattr(alert, field) for field in ("id", "kind", "severity", "follows")}
        return AlertEvent(name=self.name, status="cleared", message=message, **same, **details)

    def microphone(self, fault: str | None) -> list[AlertEvent]:
        """Report the microphone's fault, or with None that it works."""
        alerts = self.of_kind("microphone")
        if fault:
            return [] if alerts else [self.raise_("microphone", f"The machine cannot be heard: {fault}.")]
        # One with a score was raised on the model's word, and only the model can end it.
        return [self.clear(alert, "The microphone works again.") for alert in alerts if alert.score is None]
