"""Sending each notification to every target that wants it."""

import threading
from collections.abc import Callable, Sequence

from edgeasd.events.alerts import AlertEvent
from edgeasd.outputs.notify.attempt import Notice
from edgeasd.outputs.notify.settings import Target
from edgeasd.outputs.notify.target_queue import TargetQueue
from edgeasd.state.outbox import Outbox, Reader


class Sender:
    """Sends each notice to every target that wants it, at least once, through outages and restarts."""

    def __init__(
        self,
        targets: Sequence[Target],
        outbox: Outbox,
        notice_of: Callable[[AlertEvent], Notice] | None = None,
    ) -> None:
        """With `notice_of`, every alert that is posted to the outbox is sent too."""
        self.queues = [TargetQueue(position, target, outbox) for position, target in enumerate(targets)]
        self._outbox = outbox
        for queue in self.queues:

            def encode(alert: AlertEvent, queue: TargetQueue = queue) -> bytes | None:
                return queue.encode(notice_of(alert)) if notice_of else None

            outbox.open(queue.key, Reader(queue.key, encode, queue.wake.set))
        keys = [queue.key for queue in self.queues]
        for old in set(outbox.targets()) - set(keys):
            outbox.hand_over(old, _heir(old, keys))

    def start(self) -> None:
        for queue in self.queues:
            threading.Thread(target=queue.run, name="notify", daemon=True).start()

    def send(self, notice: Notice, queues: Sequence[TargetQueue] | None = None) -> None:
        """To all targets, unless some are named."""
        entries = [(queue.key, queue.encode(notice)) for queue in queues or self.queues]
        self._outbox.put([(key, payload) for key, payload in entries if payload])

    def problems(self) -> list[str]:
        return [problem for queue in self.queues if (problem := queue.problem)]

    def close(self) -> None:
        """What is still waiting stays in the outbox for the next start."""
        for queue in self.queues:
            queue.closed = True
            queue.wake.set()


def _heir(old: str, keys: Sequence[str]) -> str | None:
    """The same URL at a new place in the list, or else the corrected URL at the same place."""
    moved = (key for key in keys if key.partition(":")[2] == old.partition(":")[2])
    corrected = (key for key in keys if key.partition(":")[0] == old.partition(":")[0])
    return next(moved, None) or next(corrected, None)
