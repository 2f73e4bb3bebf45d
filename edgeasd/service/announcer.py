"""Which alerts subscribers are told of, and when: the open incidents, mutes and acknowledgements."""

import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from pydantic import BaseModel

from edgeasd.events.alerts import AlertEvent
from edgeasd.events.health import OpenAlert
from edgeasd.monitor.incidents import Incidents
from edgeasd.state.outbox import Outbox

BOOT_ID = Path("/proc/sys/kernel/random/boot_id")


class SavedAlerts(BaseModel):
    """What outlives a restart. It is saved in one transaction with the alerts that changed it."""

    open: list[AlertEvent] = []
    withheld: set[str] = set()
    acknowledged: set[str] = set()
    notes: dict[str, str] = {}
    mute_until_s: float | None = None
    """On the monotonic clock, which means nothing after a reboot: that ends a mute."""
    boot: str = ""


class Announcer:
    def __init__(self, name: str, outbox: Outbox) -> None:
        self._outbox = outbox
        saved = SavedAlerts()
        with suppress(ValueError):  # empty at first; and a damaged one must not keep it from listening
            saved = SavedAlerts.model_validate_json(outbox.memo)
        self._saved = saved
        boot = BOOT_ID.read_text().strip()
        if saved.mute_until_s is not None and saved.boot != boot:
            saved.mute_until_s = 0.0
        saved.boot = boot
        self.incidents = Incidents(name, saved.open)

    @property
    def muted_s(self) -> float | None:
        until_s = self._saved.mute_until_s
        return None if until_s is None else max(0.0, until_s - time.monotonic())

    def announce(self, alerts: Sequence[AlertEvent]) -> list[AlertEvent]:
        """Queue those that a mute lets through, and return them.

        The end of an alert that was announced always gets through, and so does a microphone's fault.
        """
        saved, passed = self._saved, []
        for alert in alerts:
            if alert.status == "raised" and alert.kind != "microphone" and self.muted_s is not None:
                saved.withheld.add(alert.id)
            elif alert.id not in saved.withheld:
                passed.append(alert)
        return self._commit(passed)

    def mute(self, duration_s: float) -> None:
        self._saved.mute_until_s = time.monotonic() + duration_s
        self._commit([])

    def unmute(self) -> list[AlertEvent]:
        """Announce what the mute held back and is still open."""
        withheld = [alert for alert in self.incidents.open.values() if alert.id in self._saved.withheld]
        self._saved.mute_until_s, self._saved.withheld = None, set()
        return self._commit(withheld)

    def acknowledge(self, ids: Sequence[str], note: str | None = None) -> None:
        self._saved.acknowledged.update(ids)
        self._saved.notes |= {id: note for id in ids if note}
        self._commit([])

    def open_alerts(self) -> list[OpenAlert]:
        return [
            OpenAlert(
                id=alert.id,
                kind=alert.kind,
                severity=alert.severity,
                follows=alert.follows,
                time=alert.time,
                message=alert.message,
                acknowledged=alert.id in self._saved.acknowledged,
                note=self._saved.notes.get(alert.id),
                withheld=alert.id in self._saved.withheld,
            )
            for alert in self.incidents.open.values()
        ]

    def _commit(self, alerts: list[AlertEvent]) -> list[AlertEvent]:
        saved = self._saved
        saved.open = list(self.incidents.open.values())
        ids = {alert.id for alert in saved.open}
        saved.withheld &= ids
        saved.acknowledged &= ids
        saved.notes = {id: note for id, note in saved.notes.items() if id in ids}
        self._outbox.post(alerts, saved.model_dump_json())
        return alerts
