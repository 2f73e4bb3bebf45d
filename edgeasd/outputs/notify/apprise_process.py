"""One call to Apprise, in a process of its own, so that its memory is returned and a hang can be ended.

The request arrives as JSON on standard input, which keeps the URL out of the process list. Each line of the
output is the result so far, so the last one holds even if the process is ended.
"""

import json
import logging
import sys
from typing import Any, get_args

import apprise

from edgeasd.errors import EdgeasdError
from edgeasd.outputs.notify import failures
from edgeasd.outputs.notify.failures import Failure, Fault
from edgeasd.outputs.notify.urls import ASSET, service_for

UNFINISHED = Failure("the attempt did not finish")
UNEXPLAINED = Failure("the service did not accept it", "message")


class Delivery(logging.Handler):
    """Follows a notification through Apprise's log, where alone Apprise says what went wrong."""

    def __init__(self, service: apprise.NotifyBase, reached: list[str]) -> None:
        super().__init__()
        self._service = service
        self._reached = reached
        self._failures: list[Failure] = []
        # Apprise remembers who has had a message only within one call, and these attempts are further apart.
        vars(service).update(is_delivered=self._is_delivered, mark_delivered=self._mark_delivered)

    def _key(self, key: object, per_message: bool) -> str:
        """A bare object stands for a whole piece, and its address differs from one process to the next."""
        piece, _ = self._service._slot(key, per_message)
        return f"{piece} {'' if type(key) is object else repr(key)}"

    def _is_delivered(self, key: object, per_message: bool = False) -> bool:
        return self._key(key, per_message) in self._reached

    def _mark_delivered(self, key: object, per_message: bool = False) -> None:
        self._reached.append(self._key(key, per_message))
        self._report(UNFINISHED)

    def emit(self, record: logging.LogRecord) -> None:
        # Apprise logs an exception while it handles it, so the exception itself is at hand.
        if isinstance(error := sys.exception(), OSError):
            self._failures.append(failures.from_exception(error))
        elif record.levelno >= logging.WARNING and (failure := failures.from_log(record.getMessage())):
            self._failures.append(failure)
        else:
            return
        self._report(UNFINISHED)

    def _report(self, otherwise: Failure) -> None:
        """Of several failures, the one that most calls for another try counts."""
        failure = min(self._failures, key=lambda each: get_args(Fault).index(each.fault), default=otherwise)
        _answer(**failure._asdict(), reached=self._reached)

    def send(self, notice: dict[str, str]) -> None:
        self._report(UNFINISHED)
        logger = logging.getLogger("apprise")
        logger.setLevel(logging.DEBUG)
        logger.addHandler(self)
        sender = apprise.Apprise(self._service, asset=ASSET)
        if sender.notify(notice["body"], notice["title"], notice["type"], apprise.NotifyFormat.TEXT):
            _answer()
        else:
            self._report(UNEXPLAINED)


def _answer(**fields: Any) -> None:
    print(json.dumps(fields), flush=True)


def main(url: str, notice: dict[str, str] | None, reached: list[str]) -> None:
    """Without a notice, only check the URL. What is in `reached` is not sent again."""
    try:
        service = service_for(url)
    except EdgeasdError as error:
        return _answer(error=str(error), reached=reached)
    return Delivery(service, reached).send(notice) if notice else _answer()


if __name__ == "__main__":
    main(**json.load(sys.stdin))
