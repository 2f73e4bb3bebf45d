"""`edgeasd backup` and `edgeasd restore`."""

import shlex
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

import typer

from edgeasd.cli.common import say
from edgeasd.cli.control import Which, machines
from edgeasd.cli.run import StateDir
from edgeasd.errors import EdgeasdError

BackupFile = Annotated[Path, typer.Argument(metavar="FILE", help="The backup, a ZIP file.", readable=False)]
ConfigFile = Annotated[
    Path | None,
    typer.Option(
        "--config", metavar="FILE", help="The machine's config, if not the usual one.", readable=False
    ),
]


@contextmanager
def _naming_the_cause(file: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        advice = "; use sudo" * isinstance(error, PermissionError)
        raise EdgeasdError(
            f"{error.filename or file}: {error.strerror}{advice}. Nothing was changed"
        ) from error


def backup(
    file: BackupFile, name: Which = None, state_dir: StateDir = None, config: ConfigFile = None
) -> None:
    """Save a machine's config, models and history in one file.

    The daemon may keep running. The file holds passwords and recordings, so only you can read it.
    """
    from edgeasd.service.backup.archive import CONFIG
    from edgeasd.service.backup.create import create_backup
    from edgeasd.service.config import load_config
    from edgeasd.service.instance import Instance

    if config and not state_dir:
        state_dir = Instance.of(load_config(config, name=name)).folder.path
    folder, *others = found = machines(name, state_dir)
    if others:
        raise EdgeasdError(f"say which machine with --name: {', '.join(each.name() for each in found)}")
    with _naming_the_cause(file):
        manifest = create_backup(file, folder, config)
    say(f"{manifest.name} is saved in {file} ({file.stat().st_size / 1e6:.1f} MB).")
    if CONFIG not in manifest.entries:
        say("It holds no config, because none was found. If there is one, give it with --config.")
    if not manifest.has_model:
        say("It holds no model yet, only what has been heard so far.")


def restore(file: BackupFile, state_dir: StateDir = None, config: ConfigFile = None) -> None:
    """Put a saved machine on this computer, under the name that it had.

    Stop its daemon first. What is replaced is kept, and a damaged backup changes nothing.
    """
    from edgeasd.service.backup.archive import read_manifest
    from edgeasd.service.backup.restore import Place, restore_backup
    from edgeasd.service.config import load_config
    from edgeasd.wording import moment

    with _naming_the_cause(file):
        manifest = read_manifest(file)
        place = Place.choose(manifest.folder, state_dir, config)
        kept = restore_backup(file, manifest, place)
    say(f"{manifest.name} is restored to {place.state}, as it was at {moment(manifest.time_s)}.")
    say(f"Its config is {place.config}.")
    for folder in kept:
        say(f"What was there before is kept in {folder}.")
    if load_config(place.config).audio.command:
        say("The config runs a command to get its sound. Read it first, unless the backup is your own.")
    start = ["sudo", "systemctl", "enable", "--now", place.unit] if place.unit else None
    say(f"Start it with: {shlex.join(start or ['edgeasd', 'run', '--config', str(place.config)])}")


COMMANDS = [backup, restore]
