"""The words of a notification."""

from dataclasses import dataclass
from datetime import datetime

from edgeasd.events.alerts import AlertEvent
from edgeasd.events.health import OpenAlert
from edgeasd.outputs.notify.attempt import Notice


@dataclass(frozen=True)
class Notices:
    """Of one machine."""

    name: str
    location: str | None
    page: str | None

    @property
    def _machine(self) -> str:
        return f"{self.name} ({self.location})" if self.location else self.name

    def _body(self, alert: AlertEvent | OpenAlert, verb: str) -> str:
        """It gives the time, because an outage can delay it by hours."""
        when = datetime.fromisoformat(alert.time).astimezone()
        link = f"\n{self.page}/alerts/{alert.id}" if self.page else ""
        return f"{alert.message}\n{verb} on {when.day} {when:%b at %H:%M %Z}.{link}"

    def alert(self, alert: AlertEvent) -> Notice:
        cleared = alert.status == "cleared"
        title = f"{alert.severity.capitalize()}{' cleared' * cleared}: {self._machine}"
        body = self._body(alert, alert.status.capitalize())
        return Notice(title=title, body=body, severity=alert.severity, cleared=cleared)

    def reminder(self, alert: OpenAlert) -> Notice:
        return Notice(title=f"Alarm not acknowledged: {self._machine}", body=self._body(alert, "Raised"))

    def test(self) -> Notice:
        body = f"This is a test by edgeasd doctor. Alerts will arrive like this.\n{self.page or ''}"
        return Notice(title=f"Test: {self._machine}", body=body.strip(), cleared=True)
