"""`edgeasd station`, and the commands that read and steer one."""

import sys
import time
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from edgeasd.cli.common import Json, MqttUrl, say
from edgeasd.cli.run import ConfigFile, DeviceName
from edgeasd.errors import EdgeasdError

if TYPE_CHECKING:
    from edgeasd.state.folder import StateFolder

LONGEST_S = 120.0
SHOWN = 20
ANSWER_S, ASK_S = 30.0, 0.2

Name = Annotated[str | None, typer.Option("--name", metavar="NAME", help="The station's name.")]
StateDir = Annotated[
    Path | None,
    typer.Option("--state-dir", metavar="DIR", help="The folder of its log and clips.", readable=False),
]


Seconds = Annotated[
    float, typer.Option(metavar="N", help="How long to record each unit.", show_default=False)
]


def _check_length(seconds: float) -> None:
    if not 1 <= seconds <= LONGEST_S:
        raise EdgeasdError(f"--seconds must be at least 1 and at most {LONGEST_S:g}")


def collect(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="Where to save them.", readable=False)],
    seconds: Seconds,
    config: ConfigFile = None,
    device: DeviceName = None,
) -> None:
    """Record units to train on, each when its serial number arrives.

    A serial number is a line of standard input. The recordings start and end as those of 'station' will.
    """
    _check_length(seconds)
    from edgeasd.service import main
    from edgeasd.service.config import load_config
    from edgeasd.service.station.collector import Collector

    audio = load_config(config, device=device).audio
    main.serve(lambda: Collector(folder, seconds, audio, scanner=0))


def station(
    seconds: Seconds,
    model: Annotated[
        Path | None, typer.Option(metavar="DIR", help="The model, from 'edgeasd train'.", readable=False)
    ] = None,
    config: ConfigFile = None,
    device: DeviceName = None,
    mqtt: MqttUrl = None,
    name: Name = None,
    state_dir: StateDir = None,
    as_json: Json = False,
) -> None:
    """Test one unit after another, each when its serial number arrives.

    A serial number is a line of standard input, as a barcode scanner types it, or a message on the MQTT
    topic edgeasd/NAME/test. Without a broker, the station ends when its input does.
    """
    _check_length(seconds)
    from edgeasd.outputs.background import Background
    from edgeasd.outputs.units import ResultLines
    from edgeasd.service import main
    from edgeasd.service.config import load_config
    from edgeasd.service.station.station import Station
    from edgeasd.state.folder import user_root

    settings = load_config(config, name=name, device=device, model=model, mqtt=mqtt, state_dir=state_dir)
    if not settings.model:
        raise EdgeasdError("a station needs a model; make one with 'edgeasd train', and give it with --model")
    if not (sys.stdin or settings.mqtt.url):
        raise EdgeasdError("standard input is closed and there is no broker, so no serial number can come")
    folder = settings.state_dir or user_root() / (settings.name or "station")
    settings = settings.model_copy(update={"state_dir": folder})
    printed = Background(ResultLines(as_json), "Printing results")
    main.serve(lambda: Station(settings, seconds, printed, scanner=0 if sys.stdin else None))


def _station(name: str | None, state_dir: Path | None) -> "StateFolder":
    from edgeasd.state.station import find_stations

    every = find_stations(*filter(None, [state_dir]))
    if not every:
        where = f"in {state_dir}" if state_dir else "here; if it has a --state-dir, give that here too"
        raise EdgeasdError(f"no station has run {where}")
    found = [folder for folder in every if name in (None, folder.path.name, folder.name())]
    if len(found) != 1:
        raise EdgeasdError(f"say which station with --name: {', '.join(each.name() for each in every)}")
    return found[0]


def units(
    serial: Annotated[
        str | None, typer.Argument(metavar="[SERIAL]", help="Show every test of this unit.")
    ] = None,
    last: Annotated[
        int | None,
        typer.Option(min=1, metavar="N", help=f"The newest tests only.  [default: {SHOWN} in a table]"),
    ] = None,
    as_csv: Annotated[bool, typer.Option("--csv", help="Print CSV, for a spreadsheet.")] = False,
    name: Name = None,
    state_dir: StateDir = None,
    as_json: Json = False,
) -> None:
    """Show a station's log and its yield, whether or not it is running."""
    from collections import deque

    from edgeasd.outputs.units import ResultLines, results_csv
    from edgeasd.state.unit_log import newest_results, read_results
    from edgeasd.state.unit_yield import Yield

    folder, last = _station(name, state_dir), last or (None if serial or as_csv or as_json else SHOWN)
    try:
        results = newest_results(folder, last) if last and not serial else read_results(folder)
        if serial and not (results := [*deque((r for r in results if r.serial == serial), last)]):
            raise EdgeasdError(f"the log has no unit with the serial number '{serial}'")
        if as_csv:
            sys.stdout.writelines(results_csv(results))
            return
        for result in results:
            ResultLines(as_json).emit(result)
    except PermissionError as error:
        raise EdgeasdError(f"{folder.path}: cannot be read: {error.strerror}") from error
    if isinstance(results, list) and not (serial or as_json):
        say(Yield.of(results).in_words())


def approve(
    last: Annotated[
        int, typer.Option(metavar="N", help="How many of the newest units were good.", show_default=False)
    ],
    leave_out: Annotated[
        list[str] | None,
        typer.Option("--except", metavar="SERIAL", help="A unit among them that was not. Repeatable."),
    ] = None,
    name: Name = None,
    state_dir: StateDir = None,
) -> None:
    """Teach a running station that its newest units were good, even those that failed.

    This makes a new version of its model, which 'edgeasd rollback' takes back.
    """
    from edgeasd.outputs.terminal import printable
    from edgeasd.state.control import NotRunningError
    from edgeasd.state.station import Approval, StationControl
    from edgeasd.yamlfile import validate

    approval = validate(Approval, {"last": last, "leave_out": leave_out or ()}, "the options")
    control = StationControl(_station(name, state_dir), ANSWER_S)
    try:
        say(control.approve(approval))
        while (status := control.station()).training:
            time.sleep(ASK_S)
    except NotRunningError as error:
        raise EdgeasdError(str(error).replace("the daemon", "the station")) from None
    if not status.approved:
        raise EdgeasdError(status.notice or "the station was restarted, so the batch was not approved")
    print(printable(f"{status.name}: Version {status.model_version} is in use. {status.notice}"))


COMMANDS = [collect, station, units, approve]
