"""Emptying the outbox's queue for each notification target."""

import hashlib
import logging
import threading
from collections.abc import Callable, Sequence

from edgeasd.events.alerts import AlertEvent
from edgeasd.outputs.notify.attempt import Notice, attempt, label
from edgeasd.outputs.notify.settings import Target
from edgeasd.state.outbox import Outbox, Reader

FIRST_RETRY_S = 2.0
LAST_RETRY_S = 120.0
TRIES = 3
"""Before a notification that only this target, or one of its recipients, turns down is passed over."""
BAD_MESSAGE = (400, 413, 414, 422)

log = logging.getLogger(__name__)


class TargetQueue:
    """One target's notifications, sent in order on a thread of their own, so that it holds up no other."""

    def __init__(self, position: int, target: Target, outbox: Outbox) -> None:
        self.target = target
        self.label = label(position, target)
        # The digest tells two URLs apart, and is too short to help in guessing a password.
        digest = hashlib.sha256(target.url.get_secret_value().encode()).hexdigest()[:4]
        self.key = f"{position}:{target.scheme}:{digest}"
        self.problem: str | None = None
        self.wake = threading.Event()
        self.closed = False
        self._outbox = outbox
        self._failures = 0
        self._reached: tuple[str, ...] = ()

    def wants(self, notice: Notice) -> bool:
        return notice.severity == "alarm" or not self.target.alarms_only

    def encode(self, notice: Notice) -> bytes | None:
        return notice.model_dump_json().encode() if self.wants(notice) else None

    def run(self) -> None:
        if not self._outbox.waiting(self.key) and (error := attempt(self.target, None).error):
            self._report(f"Nothing can be sent to {self.label}: {error}.")
        while not self.closed:
            self.wake.clear()
            if not (entry := self._outbox.first(self.key)):
                self.wake.wait()
            elif not self._deliver(*entry):
                self.wake.wait(min(FIRST_RETRY_S * 1.5 ** min(self._failures - 1, 20), LAST_RETRY_S))

    def _read(self, number: int, payload: bytes) -> Notice | None:
        try:
            return Notice.model_validate_json(payload)
        except ValueError:
            self._outbox.remove(number, self.key, damaged=True)
            return None

    def _deliver(self, number: int, payload: bytes) -> bool:
        """Returns whether the queue has moved on."""
        if not (notice := self._read(number, payload)):
            return True
        if not self.wants(notice):  # it was queued under earlier settings
            self._outbox.remove(number, self.key)
            return True
        outcome = attempt(self.target, notice, self._reached)
        self._failures, self._reached = self._failures + 1, outcome.reached
        spent = self._failures >= TRIES
        if not outcome.error:
            self._report(None)
        elif spent and outcome.reached:
            self._report(f"A notification missed some recipients of {self.label}: {outcome.error}.")
        elif spent and outcome.status in BAD_MESSAGE and self._next_is_taken(number):
            self._report(f"One notification was turned down by {self.label}: {outcome.error}.")
        else:
            self._report(f"Notifications are waiting for {self.label}: {outcome.error}.")
            return False
        self._outbox.remove(number, self.key)
        self._failures, self._reached = 0, ()
        return True

    def _next_is_taken(self, number: int) -> bool:
        """If so, the fault lies with the earlier notification, and not with the target."""
        entry = self._outbox.first(self.key, after=number)
        if not entry or not (notice := self._read(*entry)) or attempt(self.target, notice).error:
            return False
        self._outbox.remove(entry[0], self.key)
        return True

    def _report(self, problem: str | None) -> None:
        if problem and problem != self.problem:
            log.warning("%s", problem)
        self.problem = problem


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
