"""The commands that steer a running daemon."""

import re
import sys
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from edgeasd.cli.run import StateDir
from edgeasd.errors import EdgeasdError

if TYPE_CHECKING:
    from edgeasd.state.control import Action
    from edgeasd.state.folder import StateFolder

Which = Annotated[
    str | None,
    typer.Option("--name", "--machine", metavar="NAME", help="The machine, if this computer has several."),
]
AlertId = Annotated[
    str | None,
    typer.Argument(metavar="[ID]", help="An alert's id, or its start. 'edgeasd status' shows the ids."),
]
Yes = Annotated[bool, typer.Option("--yes", "-y", help="Do not ask for confirmation.")]
ANSWER_S = 30.0
UNITS_S = {"s": 1, "m": 60, "min": 60, "h": 3_600, "d": 86_400}


def machines(name: str | None, state_dir: Path | None, stations: bool = False) -> "list[StateFolder]":
    """Those that fit the options; at least one."""
    from edgeasd.spec import suggest
    from edgeasd.state.control import Control, NotRunningError
    from edgeasd.state.folder import StateFolder, find_state_folders
    from edgeasd.state.station import find_stations

    folders = find_state_folders(*filter(None, [state_dir]))
    folders += find_stations(*filter(None, [state_dir])) if stations else []
    if state_dir and not folders:
        with suppress(NotRunningError):  # on a read-only disk, a daemon leaves no trace
            Control(StateFolder(state_dir)).status()
            return [StateFolder(state_dir)]
    if not folders:
        where = f"in {state_dir}" if state_dir else "here; if it has a --state-dir, give that here too"
        raise EdgeasdError(f"no edgeasd has run {where}")
    if not (found := [folder for folder in folders if name in (None, folder.path.name, folder.name())]):
        raise EdgeasdError(f"no machine is called '{name}'; {suggest(name, (f.name() for f in folders))}")
    return found


def send(command: "Action", machine: str | None, state_dir: Path | None, **fields: object) -> None:
    from edgeasd.outputs.terminal import printable
    from edgeasd.state.control import Control, UnconfirmedError

    folder, *others = found = machines(machine, state_dir, stations=command == "rollback")
    if others:
        raise EdgeasdError(
            f"say which machine with --name or --machine: {', '.join(each.name() for each in found)}"
        )
    control = Control(folder, ANSWER_S)
    try:
        reply = control.do(command, **fields)
    except UnconfirmedError as question:
        if not sys.stdin.isatty():
            raise EdgeasdError(f"nothing was changed; add --yes to agree to this: {question}") from None
        typer.confirm(f"{question} Go ahead?", abort=True, err=True)
        reply = control.do(command, **fields | {"confirm": True})
    print(printable(f"{folder.name()}: {reply}"))


def mute(
    duration: Annotated[str, typer.Argument(metavar="[TIME]", help="Such as 90s, 30m, 2h or 1d.")] = "1h",
    name: Which = None,
    state_dir: StateDir = None,
) -> None:
    """Hold back alerts for a time, except microphone faults."""
    send("mute", name, state_dir, duration_s=_seconds(duration, "a mute"))


def _seconds(duration: str, what: str) -> float:
    if not (parts := re.fullmatch(r"([0-9]*\.?[0-9]+) ?(s|m|min|h|d)", duration.strip().lower())):
        raise EdgeasdError(f"'{duration}' is not a time; give a unit, as in 90s, 30m, 2h or 1d")
    from edgeasd.state.control import MAX_MUTE_S

    if not 0 < (duration_s := float(parts[1]) * UNITS_S[parts[2]]) <= MAX_MUTE_S:
        raise EdgeasdError(f"{what} lasts longer than 0 s, and at most {MAX_MUTE_S // UNITS_S['d']} days")
    return duration_s


def learn(
    duration: Annotated[str, typer.Argument(metavar="TIME", help="Such as 30m or 2h.")],
    name: Which = None,
    state_dir: StateDir = None,
) -> None:
    """Add what is heard next to the model, as for a new product."""
    send("learn", name, state_dir, duration_s=_seconds(duration, "learning"))


def unmute(name: Which = None, state_dir: StateDir = None) -> None:
    """End a mute, and announce what is still open."""
    send("unmute", name, state_dir)


def acknowledge(
    id: AlertId = None,
    note: Annotated[str | None, typer.Option(metavar="TEXT", help="A remark to keep with the alert.")] = None,
    name: Which = None,
    state_dir: StateDir = None,
) -> None:
    """Mark an alert as seen, or all that are open."""
    send("acknowledge", name, state_dir, id=id, note=note)


def normal(
    id: AlertId = None,
    name: Annotated[
        str | None,
        typer.Option("--name", metavar="TEXT", help="What to call the sound, or a machine's name."),
    ] = None,
    machine: Annotated[
        str | None,
        typer.Option("--machine", metavar="NAME", help="The machine, if this computer has several."),
    ] = None,
    state_dir: StateDir = None,
) -> None:
    """Say that an alert's sound was normal, and retrain with it.

    The id can be left out if only one alert could be meant.
    """
    if not machine and any(name in (each.path.name, each.name()) for each in machines(None, state_dir)):
        machine, name = name, None
    send("normal", machine, state_dir, id=id, name=name)


def undo(id: AlertId = None, name: Which = None, state_dir: StateDir = None) -> None:
    """Take back 'normal' for one alert.

    The id can be left out if only one alert was called normal.
    """
    send("undo", name, state_dir, id=id)


def rollback(
    version: Annotated[
        int | None,
        typer.Argument(
            metavar="[VERSION]", help="A number from 'edgeasd status'.  [default: the one before]"
        ),
    ] = None,
    name: Which = None,
    state_dir: StateDir = None,
) -> None:
    """Step back to an earlier version of the model."""
    send("rollback", name, state_dir, version=version)


def relearn(yes: Yes = False, name: Which = None, state_dir: StateDir = None) -> None:
    """Learn the machine afresh, as after a repair."""
    send("relearn", name, state_dir, confirm=yes)


def cancel_relearn(name: Which = None, state_dir: StateDir = None) -> None:
    """End relearning, and keep the present model."""
    send("cancel-relearn", name, state_dir)


def finish_learning(yes: Yes = False, name: Which = None, state_dir: StateDir = None) -> None:
    """End learning early, and train on what has been heard."""
    send("finish-learning", name, state_dir, confirm=yes)


COMMANDS = [
    mute,
    unmute,
    acknowledge,
    normal,
    undo,
    learn,
    rollback,
    relearn,
    cancel_relearn,
    finish_learning,
]
