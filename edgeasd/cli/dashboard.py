"""`edgeasd dashboard`."""

import os
import sys
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated

import typer

from edgeasd.cli.common import say
from edgeasd.errors import EdgeasdError

PASSWORD_CREDENTIAL, CONFIG_CREDENTIAL = "dashboard-password", "dashboard-config"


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
            help="The address to listen on. On any but loopback, every page needs the password.",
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
            metavar="FILE",
            help="Holds a password of your own, which every page then needs. "
            f"Under systemd, the credential {PASSWORD_CREDENTIAL} serves.",
        ),
    ] = None,
    allow_host: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME",
            envvar="EDGEASD_DASHBOARD_ALLOW_HOST",
            help="A further host name to answer to, such as a proxy's. Every page then needs the password.",
        ),
    ] = None,
    mqtt: Annotated[
        str | None,
        typer.Option(
            metavar="URL",
            envvar="EDGEASD_DASHBOARD_MQTT",
            help="Also show every machine on this broker: mqtt://host:port or mqtts://host:port.",
        ),
    ] = None,
    config: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE",
            help="A config.yaml, for its `mqtt` settings, and for `notify`: whom to tell when a machine on "
            f"the broker goes silent. Under systemd, the credential {CONFIG_CREDENTIAL} serves.",
        ),
    ] = None,
    notify_after: Annotated[
        float,
        typer.Option(
            metavar="SECONDS",
            min=0,
            max=86_400,
            envvar="EDGEASD_DASHBOARD_NOTIFY_AFTER",
            help="How long a machine may be silent before that is notified.",
        ),
    ] = 30,
    data_dir: Annotated[
        Path | None,
        typer.Option(
            metavar="DIR",
            envvar="STATE_DIRECTORY",
            help="Where the dashboard keeps its password and its list of machines.  "
            "[default: ~/.local/state/edgeasd-dashboard]",
        ),
    ] = None,
) -> None:
    """Show machines in a browser: those on this host, and with --mqtt a whole plant's."""
    from edgeasd.service.config import load_config
    from edgeasd.web.access import Access, data_folder, make_password, read_password
    from edgeasd.web.plant.subscriber import subscribed
    from edgeasd.web.roster import Roster
    from edgeasd.web.server import serve

    settings = load_config(config or _credential(CONFIG_CREDENTIAL), mqtt=mqtt)
    if settings.notify and not settings.mqtt.url:
        raise EdgeasdError(
            "the dashboard notifies only about machines on a broker; set mqtt.url or give --mqtt"
        )
    own_file = None
    if not (password_file := password_file or _credential(PASSWORD_CREDENTIAL)):
        password_file = own_file = data_folder(data_dir) / "password"
        if not own_file.exists():
            make_password(own_file)
    address = "127.0.0.1" if host == "localhost" else host
    access = Access(read_password(password_file), address, allow_host or (), own_file)
    for folder in state_dir or ():
        if not os.path.isdir(folder):  # noqa: PTH112 - Path.is_dir raises where a parent is closed
            say(f"warning: {folder}: no such folder yet")

    def listening(url: str) -> None:
        say(f"The dashboard is at {url}")
        # A log is read by more people than the file is, so only a terminal is shown the password.
        shown = f" is {access.password}, and" if own_file and sys.stderr.isatty() else ""
        say(f"Its password{shown} is kept in {password_file}")

    with ExitStack() as stack:
        subscriber = None
        if settings.mqtt.url:
            plant = subscribed(settings.mqtt, data_folder(data_dir), settings.notify, notify_after)
            subscriber = stack.enter_context(plant)
        serve(Roster(state_dir or (), subscriber), access, port, listening)


def _credential(name: str) -> Path | None:
    """A file that systemd hands to the service."""
    folder = os.environ.get("CREDENTIALS_DIRECTORY")
    return Path(folder, name) if folder and Path(folder, name).exists() else None


COMMANDS = [dashboard]
