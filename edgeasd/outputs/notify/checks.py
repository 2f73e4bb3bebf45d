"""What `doctor` asks of the notification targets."""

from collections.abc import Iterator, Sequence

from edgeasd.outputs.finding import Finding
from edgeasd.outputs.notify.attempt import attempt, label
from edgeasd.outputs.notify.notices import Notices
from edgeasd.outputs.notify.settings import Target


def check_targets(targets: Sequence[Target], notices: Notices, send: bool) -> Iterator[Finding]:
    """Checks each URL's form, and with `send` delivers a test to it."""
    for position, target in enumerate(targets):
        name = label(position, target)
        if error := attempt(target, notices.test() if send else None).error:
            remedy = "check that URL, and that its server is running" if send else "correct that URL"
            yield Finding("notify", "fail", f"{name}: {error}", remedy)
        else:
            found = "took a test message" if send else "is a valid URL; --notify sends it a test message"
            yield Finding("notify", "ok", f"{name} {found}")
