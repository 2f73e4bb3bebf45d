"""Emptying the outbox's queue for one notification target."""

import hashlib
import logging
import threading
import time
from dataclasses import dataclass

from edgeasd.outputs.notify.attempt import AttemptResult, Notice, attempt, label
from edgeasd.outputs.notify.settings import Target
from edgeasd.state.outbox import Outbox

FIRST_RETRY_S = 2.0
LAST_RETRY_S = 120.0
UNCERTAIN_TRIES = 6
"""Each waits eight times as long as the one before, so that together they outlast a hang of two hours."""
DEFERRED_S = 86_400.0
"""How long a recipient who is put off is tried again, once others have had the notification."""

log = logging.getLogger(__name__)


@dataclass
class _Failed:
    """What is known of a notification that has been tried and is still waiting."""

    since_s: float
    problem: str = ""
    reached: tuple[str, ...] = ()
    tries: int = 0
    """Those in which the server refused it or did not answer."""
    due_s: float = 0.0
    overtaken: bool = False
    """Whether the target has taken another since, which shows that the fault lies with this one."""


def _pause_s(failures: int, longest_s: float) -> float:
    return min(FIRST_RETRY_S * 1.5 ** min(failures, 50), longest_s)


class TargetQueue:
    """One target's notifications, sent on a thread of their own, so that it holds up no other target.

    While the target is down they wait in order. One that fails for a reason of its own lets the others pass.
    """

    def __init__(self, position: int, target: Target, outbox: Outbox) -> None:
        self.target = target
        self.label = label(position, target)
        # The digest tells two URLs apart, and is too short to help in guessing a password.
        digest = hashlib.sha256(target.url.get_secret_value().encode()).hexdigest()[:4]
        self.key = f"{position}:{target.scheme}:{digest}"
        self.problem: str | None = None
        self.is_down = False
        """Whether the last attempt got nothing through to anyone."""
        self.wake = threading.Event()
        self.closed = False
        self._outbox = outbox
        self._failed: dict[int, _Failed] = {}
        self._loss: str | None = None

    def wants(self, notice: Notice) -> bool:
        return notice.severity == "alarm" or not self.target.alarms_only

    def encode(self, notice: Notice) -> bytes | None:
        return notice.model_dump_json().encode() if self.wants(notice) else None

    def run(self) -> None:
        if not self._outbox.waiting(self.key) and (error := attempt(self.target, None).error):
            self._report(f"Nothing can be sent to {self.label}: {error}.")
        rounds = 0
        while not self.closed:
            self.wake.clear()
            self._go_through()
            rounds = rounds + 1 if self._failed else 0
            self.wake.wait(_pause_s(rounds - 1, LAST_RETRY_S) if rounds else None)

    def _go_through(self) -> None:
        """Try each notification that is due, oldest first, until the target itself fails."""
        number, seen = 0, set()
        while not self.closed and (entry := self._outbox.first(self.key, after=number)):
            number, payload = entry
            seen.add(number)
            if number in self._failed and time.monotonic() < self._failed[number].due_s:
                continue
            if (notice := self._read(number, payload)) and not self._deliver(number, notice):
                break
        # A full outbox drops its oldest entries.
        self._failed = {key: each for key, each in self._failed.items() if key in seen or key > number}

    def _read(self, number: int, payload: bytes) -> Notice | None:
        """Removes one that is damaged, or that was queued under earlier settings and is not wanted now."""
        try:
            notice = Notice.model_validate_json(payload)
        except ValueError:
            notice = None
        if notice and self.wants(notice):
            return notice
        self._outbox.remove(number, self.key, damaged=not notice)
        return None

    def _deliver(self, number: int, notice: Notice) -> bool:
        """Returns whether the next notification may be tried."""
        failed = self._failed.pop(number, None) or _Failed(time.monotonic())
        result = attempt(self.target, notice, failed.reached)
        if not result.error:
            self._loss = None
            for other in self._failed.values():
                other.overtaken, other.due_s = True, 0.0
        elif loss := self._given_up(failed, result):
            log.warning("%s", loss := f"{loss} {self.label}: {result.error}.")
            self._loss = self.problem = loss
        else:
            self._failed[number] = self._put_off(failed, result)
        waits = number in self._failed
        self.is_down = waits and not result.reached and result.fault != "message"
        if not waits:
            self._outbox.remove(number, self.key)
        self._report(self._failed[max(self._failed)].problem if self._failed else self._loss)
        return not waits or result.fault == "uncertain" or (result.fault != "target" and not self.is_down)

    def _given_up(self, failed: _Failed, result: AttemptResult) -> str | None:
        """The start of a sentence, if further tries would not help."""
        expired = result.fault != "target" and time.monotonic() - failed.since_s > DEFERRED_S
        if result.fault == "copy" or (result.reached and (result.fault == "recipient" or expired)):
            return "A notification missed some recipients of"
        if result.fault == "message" and failed.overtaken:
            return "One notification was turned down by"
        if result.fault == "uncertain" and failed.tries + 1 >= UNCERTAIN_TRIES:
            return "A notification may not have reached"
        return None

    def _put_off(self, failed: _Failed, result: AttemptResult) -> _Failed:
        failed.problem = f"Notifications are waiting for {self.label}: {result.error}."
        failed.reached = result.reached
        if result.fault == "uncertain":
            failed.due_s = time.monotonic() + FIRST_RETRY_S * 8**failed.tries
        elif result.fault == "message":
            # A wrong URL can have them all refused. Together they are then tried as often as one would be.
            failed.due_s = time.monotonic() + _pause_s(failed.tries, LAST_RETRY_S * (len(self._failed) + 1))
        failed.tries += result.fault in ("uncertain", "message")
        return failed

    def _report(self, problem: str | None) -> None:
        if problem and problem != self.problem:
            log.warning("%s", problem)
        self.problem = problem
