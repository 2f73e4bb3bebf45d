"""The daemon or a station as a process: logging, signals and a prompt end."""

import logging
import os
import signal
import sys
import threading
from collections.abc import Callable
from pathlib import Path
from typing import NoReturn, Protocol

from edgeasd.errors import EdgeasdError
from edgeasd.kernels.jit import compiled_any
from edgeasd.outputs.background import Background
from edgeasd.outputs.terminal import JsonLines, Terminal, printable
from edgeasd.service import heap
from edgeasd.service.config import Config
from edgeasd.service.daemon import Daemon

LOOP_END_S = 0.8
RESTARTED = "EDGEASD_RESTARTED"

log = logging.getLogger("edgeasd")


class Service(Protocol):
    def run(self) -> None: ...
    def stop(self) -> None: ...
    def close(self) -> None: ...


class _Plain(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return printable(super().format(record))


def _shed_compiler() -> None:
    """Start again if kernels had to be compiled: loaded from the cache, they take 30 MB less."""
    if not os.environ.pop(RESTARTED, None) and compiled_any():
        os.execve(sys.executable, [sys.executable, *sys.orig_argv[1:]], os.environ | {RESTARTED: "1"})


def run(config: Config, config_file: Path | None, as_json: bool) -> NoReturn:
    # A line for every window would wear out the card that holds the journal.
    windows = sys.stdout.isatty() or not (config.mqtt.url or "NOTIFY_SOCKET" in os.environ)
    terminal = JsonLines() if as_json else Terminal(live=True, windows=windows)
    serve(lambda: Daemon(config, Background(terminal, "Printing events"), config_file=config_file))


def serve(make: Callable[[], Service]) -> NoReturn:
    """Until a signal comes, or its loop ends."""
    os.umask(0o027)  # recordings may hold speech
    heap.return_large_blocks()
    handler = logging.StreamHandler()
    handler.setFormatter(_Plain())
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    # Until there is something to tidy up, a signal simply ends the process, and its children with it.
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: os._exit(0))
    service = make()
    _shed_compiler()
    heap.trim()

    # The loop has a thread of its own, so that a signal is obeyed in time whatever the loop is doing.
    wait, wake = os.pipe()
    status = 0

    def loop() -> None:
        nonlocal status
        try:
            service.run()
        except Exception as error:
            log.error("error: %s", error, exc_info=not isinstance(error, EdgeasdError))
            status = 1
        os.write(wake, b".")

    os.set_blocking(wake, False)
    signal.set_wakeup_fd(wake)
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: None)
    thread = threading.Thread(target=loop, name="loop", daemon=True)
    thread.start()
    os.read(wait, 1)
    service.stop()
    thread.join(LOOP_END_S)
    service.close()
    os._exit(status)  # an orderly exit would wait for a blocked pipe or a stuck loop
