"""One attempt to send a notification."""

import json
import subprocess
import threading
from collections.abc import Sequence

from edgeasd.audio import child
from edgeasd.events.alerts import Severity
from edgeasd.events.base import Record
from edgeasd.outputs.notify.failures import Fault
from edgeasd.outputs.notify.settings import Target

ATTEMPT_S = 120.0
_PROCESSES = threading.Semaphore(3)
"""Each takes about 55 MB while it lasts."""


class Notice(Record):
    title: str
    body: str
    severity: Severity = "alarm"
    cleared: bool = False


class AttemptResult(Record):
    error: str | None = None
    fault: Fault = "target"
    reached: tuple[str, ...] = ()
    """The recipients, and the pieces of a long notification, that are done although others are not."""


def attempt(target: Target, notice: Notice | None, reached: Sequence[str] = ()) -> AttemptResult:
    """Without a notice, only check the URL."""
    request: dict[str, object] = {"url": target.url.get_secret_value(), "notice": None, "reached": reached}
    if notice:
        kind = "success" if notice.cleared else {"alarm": "failure", "warning": "warning"}[notice.severity]
        request |= {"notice": {"title": notice.title, "body": notice.body, "type": kind}}
    command = child.module_command(f"{__package__}.apprise_process")
    try:
        with _PROCESSES, child.spawn(command, subprocess.DEVNULL, subprocess.PIPE) as process:
            try:
                answer, _ = process.communicate(json.dumps(request).encode(), ATTEMPT_S)
            except subprocess.TimeoutExpired as late:
                answer = late.stdout or b""
            finally:
                process.kill()
        return AttemptResult.model_validate_json(answer.rstrip().rpartition(b"\n")[2])
    except OSError as failure:
        error = f"Apprise could not be started: {failure.strerror}"
    except ValueError:
        error = f"Apprise ended with status {process.returncode}"
    return AttemptResult(error=error, reached=tuple(reached))


def label(position: int, target: Target) -> str:
    """Names a target, counted from 0, without giving away its URL."""
    return f"notify target {position + 1} ({target.scheme})"
