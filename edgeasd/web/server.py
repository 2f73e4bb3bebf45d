"""Serving the dashboard."""

import ctypes
import logging
import signal
import sys
from collections.abc import Callable

from waitress.server import TcpWSGIServer

from edgeasd.errors import EdgeasdError
from edgeasd.web.access import Access
from edgeasd.web.dashboard import create_app
from edgeasd.web.responses import MAX_WAITING
from edgeasd.web.roster import Roster

_M_ARENA_MAX = -8


def serve(roster: Roster, access: Access, port: int, listening: Callable[[str], None]) -> None:
    """Until SIGTERM or Ctrl-C. `listening` is told the address to open."""
    # glibc would give each thread a heap of its own and keep each at its peak, which doubles the memory.
    ctypes.CDLL(None).mallopt(_M_ARENA_MAX, 1)
    host = f"[{access.address}]" if ":" in access.address else access.address
    try:
        server = TcpWSGIServer(
            create_app(roster, access),
            listen=f"{host}:{port}",
            ident="edgeasd",
            threads=8 + MAX_WAITING,  # commands that wait must leave threads for the pages
            max_request_body_size=65_536,
            max_request_header_size=32_768,
            # An export waits for its reader rather than piling up in memory.
            outbuf_high_watermark=1 << 19,
        )
    except OSError as error:
        raise EdgeasdError(
            f"cannot listen on {host}:{port}: {error.strerror}; see --host and --port"
        ) from error
    logging.getLogger("waitress.queue").setLevel(logging.ERROR)  # it warns of every request that waits
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    assert server.socket
    listening(f"http://{host}:{server.socket.getsockname()[1]}/")
    server.run()
