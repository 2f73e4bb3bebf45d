"""Emptying the outbox's queue for the broker."""

from functools import partial

from edgeasd.events.alerts import AlertEvent
from edgeasd.outputs.mqtt.connection import Message
from edgeasd.outputs.mqtt.session import Fate, Receipt, Session
from edgeasd.outputs.mqtt.topics import Topics
from edgeasd.state.outbox import Outbox


class AlertDelivery:
    """An alert leaves the outbox when the broker has taken it and all before it.

    One that is not taken holds up none after it: each of those is sent once meanwhile, and again in
    its turn, so that the last copies to arrive are in order.
    """

    def __init__(self, outbox: Outbox, topics: Topics) -> None:
        self.topic = topics.of("alert")
        self.failure: Receipt | None = None
        """What became of the oldest alert, if it was not taken."""
        self._outbox = outbox
        self._name = topics.name
        self._sent = self._answered = 0
        self._retry_due = False
        self._tried_before = 0

    def begin(self, session: Session) -> None:
        session.watch(self.topic)
        # What may have arrived unseen is not repeated at each new connection.
        if not (self.failure and self.failure.fate is Fate.UNCONFIRMED):
            self._answered, self.failure = 0, None
        self._sent = self._answered

    def retry(self) -> None:
        self._retry_due = True

    def send_next(self, session: Session) -> bool:
        """Returns whether there was anything to do."""
        entry, repeat = self._outbox.first(after=self._sent), False
        if self.failure and (session.echoes or self.failure.fate is not Fate.UNCONFIRMED):
            repeat = self._retry_due or bool(entry and entry[0] != self._tried_before)
        if repeat:
            self._retry_due, self._tried_before = False, entry[0] if entry else 0
            entry = self._outbox.first()
        if not entry:
            return False
        number, payload = entry
        try:
            # An alert that waited through a change of name or prefix goes out under the new one.
            alert = AlertEvent.model_validate_json(payload).model_copy(update={"name": self._name})
        except ValueError:
            self._outbox.remove(number, damaged=True)
            return True
        self._sent = max(self._sent, number)
        message = Message(self.topic, alert.model_dump_json().encode(), qos=1)
        session.send(message, partial(self._done, session, number, message, repeat))
        return True

    def _done(self, session: Session, number: int, message: Message, repeat: bool, receipt: Receipt) -> None:
        self._answered = max(self._answered, number)
        oldest = self._outbox.first()
        if not oldest or oldest[0] != number:
            return
        if receipt.fate is Fate.TAKEN:
            self._outbox.remove(number)
            if self.failure:
                self._sent, self._answered, self.failure = number, number, None
            return
        if receipt.fate is Fate.TOO_LARGE:  # a limit that was only guessed must not end all attempts
            session.forget_size(self.topic)
        elif receipt.fate is Fate.UNCONFIRMED and repeat:
            session.suspect_size(message)
        self.failure, self._retry_due = receipt, False
