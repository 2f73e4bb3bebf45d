"""`edgeasd dashboard`."""

import os
from pathlib import Path
from typing import Annotated

import typer

from edgeasd.cli.common import say

CREDENTIAL = "dashboard-password"


def dashboard(
    state_dir: Annotated[
        list[Path] | None,
        typer.Option(
            metavar="DIR",
            help="A state folder or a folder of them; may be repeated.  [default: those of `run`]",
        ),
    ] = None,
    host: Annotated[
        str,
        typer.Option(
            metavar="ADDRESS",
            envvar="EDGEASD_DASHBOARD_HOST",
            help="The address to listen on. Any but loopback needs a password.",
        ),
    ] = "127.0.0.1",
    port: Annotated[
        int,
        typer.Option(
            "--port",
            metavar="PORT",
            min=0,
            max=65_535,
            envvar="EDGEASD_DASHBOARD_PORT",
            help="0 takes a free one.",
        ),
    ] = 8750,
    password_file: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE", help=f"Holds the password. Under systemd, the credential {CREDENTIAL} serves."
        ),
    ] = None,
    allow_host: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME",
            envvar="EDGEASD_DASHBOARD_ALLOW_HOST",
            help="A further host name to answer to, such as a proxy's. Needs a password.",
        ),
    ] = None,
) -> None:
    """Show the machines on this host in a browser: state, history, alerts and their sound."""
    from edgeasd.web.guards import Access, read_password
    from edgeasd.web.server import serve

    if not password_file and (credentials := os.environ.get("CREDENTIALS_DIRECTORY")):
        credential = Path(credentials, CREDENTIAL)
        password_file = credential if credential.exists() else None
    password = read_password(password_file) if password_file else None
    access = Access("127.0.0.1" if host == "localhost" else host, password, allow_host or ())
    for folder in state_dir or ():
        if not os.path.isdir(folder):  # noqa: PTH112 - Path.is_dir raises where a parent is closed
            say(f"warning: {folder}: no such folder yet")
    serve(state_dir or (), access, port, lambda url: say(f"The dashboard is at {url}"))


COMMANDS = [dashboard]
