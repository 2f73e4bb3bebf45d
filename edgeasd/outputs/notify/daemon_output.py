"""The daemon's alerts as notifications, and reminders of the alarms that nobody acknowledges."""

import time
from collections.abc import Sequence

from edgeasd.events.base import Event
from edgeasd.events.health import HealthEvent
from edgeasd.outputs.base import DaemonOutput, OutputContext
from edgeasd.outputs.notify.notices import Notices
from edgeasd.outputs.notify.sender import Sender
from edgeasd.outputs.notify.settings import Target


class Notifications(DaemonOutput):
    """Alerts reach the targets through the outbox, so `emit` has only the reminders to see to."""

    title = "Sending notifications"

    def __init__(self, targets: Sequence[Target], context: OutputContext) -> None:
        self._notices = Notices(context.name, context.location, context.page)
        self._sender = Sender(targets, context.outbox, self._notices.alert)
        self._told_at: dict[tuple[str, str], float] = {}
        """By target and alert."""

    def start(self) -> None:
        self._sender.start()

    def emit(self, event: Event) -> None:
        if not isinstance(event, HealthEvent) or event.state == "offline":
            return
        now, before, self._told_at = time.monotonic(), self._told_at, {}
        for alert in event.alerts:
            muted = event.muted_s is not None and alert.kind != "microphone"
            if alert.severity != "alarm" or alert.acknowledged or alert.withheld or muted:
                continue
            for queue in self._sender.queues:
                told_at = before.get((queue.key, alert.id), now)
                repeat_s = queue.target.repeat_s
                if queue.is_down:  # none pile up during an outage
                    told_at = now
                elif repeat_s and now - told_at >= repeat_s:
                    self._sender.send(self._notices.reminder(alert), [queue])
                    told_at = now
                self._told_at[queue.key, alert.id] = told_at

    def problems(self) -> list[str]:
        return self._sender.problems()

    def close(self) -> None:
        self._sender.close()
