"""`edgeasd sounds`, and the commands that name one or take it out."""

from typing import Annotated

import typer

from edgeasd.cli.common import Json
from edgeasd.cli.control import Which, machines, send
from edgeasd.cli.run import StateDir

SoundId = Annotated[str, typer.Argument(metavar="ID", help="From 'edgeasd sounds', or its start.")]


def sounds(name: Which = None, state_dir: StateDir = None, as_json: Json = False) -> None:
    """List the sounds that count as normal."""
    from edgeasd.outputs.terminal import printable
    from edgeasd.state.control import Control
    from edgeasd.state.history import epoch_s
    from edgeasd.state.sounds import ORIGINS
    from edgeasd.wording import duration, moment, table

    for folder in machines(name, state_dir):
        known = Control(folder).status().sounds
        if as_json:
            print(*(sound.model_dump_json() for sound in known), sep="\n", end="\n" * bool(known))
            continue
        rows = [
            (
                sound.id[:8],
                sound.name or ("(pause)" if sound.pause else "-"),
                f"{sound.level_dbfs:.0f} dBFS",
                duration(sound.hours * 3600),
                *(moment(epoch_s(time)) if time else "-" for time in (sound.first_heard, sound.last_heard)),
                ORIGINS[sound.origin],
                sound.clip or "-",
            )
            for sound in known
        ]
        heading = ("Sound", "Name", "Level", "Heard for", "First", "Last", "Normal as", "Clip")
        print(printable(f"{folder.name()}:\n{table([heading, *rows]) if rows else 'It has no model yet.'}"))


def name(
    id: SoundId,
    text: Annotated[str, typer.Argument(metavar="TEXT", help="Such as 'full load'. '' takes the name away.")],
    machine: Which = None,
    state_dir: StateDir = None,
) -> None:
    """Name a sound. Windows and alerts then carry the name."""
    send("name", machine, state_dir, id=id, name=text)


def forget(id: SoundId, name: Which = None, state_dir: StateDir = None) -> None:
    """Take a sound out of the model, so that it raises an alert."""
    send("forget", name, state_dir, id=id)


COMMANDS = [sounds, name, forget]
