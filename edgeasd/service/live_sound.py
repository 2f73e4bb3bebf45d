"""The sound that a daemon hears, or would hear if it were running."""

from collections.abc import Generator, Iterable
from contextlib import suppress

from edgeasd.audio.live.capture import Capture
from edgeasd.audio.live.taps import tapped
from edgeasd.audio.window import Block
from edgeasd.errors import EdgeasdError
from edgeasd.model.store import load_model
from edgeasd.service.config import Config
from edgeasd.service.instance import Instance
from edgeasd.state.control import Control, NotRunningError
from edgeasd.state.folder import StateFolder


def live_blocks(
    config: Config, folders: Iterable[StateFolder], device: str | None = None
) -> Generator[Block | None, None, None]:
    """None is a moment in which no sound came. It ends only by raising, with the cause.

    A daemon that runs on one of `folders` holds its microphone, so the sound comes through it, unless
    the user has named a `device` that is not the daemon's.
    """
    sources, hint = {}, ""
    for folder in folders:
        try:
            sources[folder] = Control(folder).status().health.source
        except NotRunningError as error:
            if isinstance(error.__cause__, PermissionError):
                hint = f" (a daemon may hold it: {error})"
    holders = [folder for folder, source in sources.items() if (device or "").casefold() in source.casefold()]
    if len(holders) > 1:
        raise EdgeasdError(f"say which machine with --name: {', '.join(each.name() for each in holders)}")
    if holders:
        with Control(holders[0]).open("record") as link:
            yield from tapped(link)
    elif sources:
        hint = " (to record through the running daemon, leave out --device)"
    yield from _captured(config, hint)


def _captured(config: Config, hint: str) -> Generator[Block | None, None, None]:
    capture = Capture(config.audio)
    with suppress(EdgeasdError, OSError):  # there may be no model yet
        capture.need_channels(load_model(Instance.of(config).model).framing().needed_channels)
    capture.start()
    try:
        while True:
            # The problem is read first, so that the last sound of a source that has ended is not missed.
            problem = capture.why_silent()
            block = capture.ring.get(0 if problem else 0.2)
            if problem and not block:
                raise EdgeasdError(problem + hint)
            yield block
    finally:
        capture.stop()
