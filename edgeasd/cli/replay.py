"""`edgeasd replay`."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from edgeasd.cli.common import Audio, Channel, Json, MqttUrl, Report, bench_outputs, progress, say

if TYPE_CHECKING:
    from edgeasd.monitor.settings import AlertSettings
    from edgeasd.offline.replay import Replay
    from edgeasd.plant.log import PlantLog
    from edgeasd.web.reports.replay import ReplayReport

WHAT_IF = (0.5, 0.7, 1.0, 1.4, 2.0)

ModelFolder = Annotated[Path, typer.Option("--model", metavar="DIR", help="A trained model.")]
ConfigFile = Annotated[
    Path | None,
    typer.Option("--config", metavar="FILE", help="Take a daemon's settings, such as its bearings."),
]
Sensitivity = Annotated[
    float | None, typer.Option(metavar="NUMBER", help="Higher reacts to smaller changes.  [default: 1]")
]
PlantFile = Annotated[
    Path | None,
    typer.Option("--plant", metavar="FILE.csv", help="The run state and the speed, from the plant."),
]
PlantStart = Annotated[
    str | None,
    typer.Option(
        "--start",
        metavar="TIME",
        help="For --plant: when the recording began, as in '2026-03-01 14:30:00', or the form of the files' "
        "names, as in %Y%m%d_%H%M%S.",
    ),
]
PlantTags = Annotated[
    list[str] | None,
    typer.Option("--plant-tag", metavar="TAG", help="For --plant: the tag of the run state or of the speed."),
]
Jobs = Annotated[
    int | None, typer.Option(min=1, max=64, metavar="N", help="Processes to use.  [default: all cores]")
]


def replay(
    audio: Audio,
    model: ModelFolder,
    as_json: Json = False,
    mqtt: MqttUrl = None,
    name: Annotated[
        str, typer.Option("--name", metavar="NAME", help="The name in events and topics.")
    ] = "replay",
    realtime: Annotated[bool, typer.Option("--realtime", help="Take as long as the sound does.")] = False,
    report: Report = None,
    config: ConfigFile = None,
    sensitivity: Sensitivity = None,
    persistence: Annotated[
        float | None,
        typer.Option(metavar="SECONDS", help="How long a change must last; 0 alerts on the first window."),
    ] = None,
    what_if: Annotated[
        bool, typer.Option("--what-if", help="Also show what other sensitivities would have done.")
    ] = False,
    hop: Annotated[
        float | None,
        typer.Option(metavar="SECONDS", help="From one window to the next.  [default: its length]"),
    ] = None,
    channel: Channel = None,
    plant: PlantFile = None,
    start: PlantStart = None,
    plant_tags: PlantTags = None,
    quiet: Annotated[bool, typer.Option("--quiet", "-q", help="Show alerts, but not each window.")] = False,
    jobs: Jobs = None,
) -> None:
    """Play recordings through a model, as one stretch of monitoring."""
    from edgeasd.audio.files import duration_s, find_audio, losses
    from edgeasd.audio.framing import TAIL_S
    from edgeasd.diagnosis.bearings import Shaft
    from edgeasd.events.base import Event
    from edgeasd.events.verdicts import FileVerdict
    from edgeasd.model.store import load_model
    from edgeasd.offline.replay import Replay
    from edgeasd.outputs.tally import sensitivity_table, summary
    from edgeasd.service.config import load_config

    settings = load_config(config, mqtt=mqtt, name=name)
    policy = alert_policy(settings.alerts, sensitivity=sensitivity, persistence_s=persistence)
    loaded = load_model(model)
    framing = loaded.framing(
        settings.audio.hop_s if hop is None else hop,
        settings.audio.channel if channel is None else channel,
        TAIL_S,
    )
    files = find_audio(audio)
    log = plant_log(plant, files, start, plant_tags)
    shaft = Shaft(rpm=settings.rpm, bearings=settings.bearings)
    player = Replay(loaded, policy, name, framing, framing.step_s * realtime, WHAT_IF * what_if, log, shaft)
    page = report_page(report, "Replay", files, model, player) if report else None
    played_s = 0.0

    def judged(verdict: FileVerdict) -> None:
        if page:
            page.add_file(verdict)

    with (
        player.reading(files, 1 if realtime else workers(jobs)) as results,
        bench_outputs(as_json, settings.mqtt if mqtt else None, name, page, windows=not quiet) as send,
        progress("Replaying", map(duration_s, files), hide=not quiet and os.isatty(1)) as advance,
    ):

        def emit(event: Event) -> None:
            nonlocal played_s
            played_s += framing.step_s * (event.type == "window")
            advance(played_s)
            send(event)

        tallies = player.play(results, emit, judged)
    for error in tallies[0].errors:
        say(f"error: {error}")
    say(summary(tallies[0]))
    for loss in losses(files) if tallies[0].conditions.keys() & {"anomaly", "bandwidth"} else ():
        say(f"note: {loss}")
    if what_if:
        say(sensitivity_table(tallies))
    if report:
        say(f"Report: {report}")
    raise typer.Exit(1 if tallies[0].errors else 0)


def workers(jobs: int | None) -> int:
    return jobs or len(os.sched_getaffinity(0))


def alert_policy(configured: "AlertSettings", **flags: float | None) -> "AlertSettings":
    """The configured policy, under the flags that were given."""
    from edgeasd.yamlfile import validate

    given = {key: value for key, value in flags.items() if value is not None}
    return validate(type(configured), dict(configured) | given, "the options")


def plant_log(
    path: Path | None, files: Sequence[Path], start: str | None, tags: Sequence[str] | None
) -> "PlantLog | None":
    from edgeasd.audio.files import display_name, duration_s
    from edgeasd.errors import EdgeasdError
    from edgeasd.plant.log import PlantLog

    if not path and (start or tags):
        raise EdgeasdError("--start and --plant-tag are about the plant's log; give it with --plant")
    if not path:
        return None
    log = PlantLog(path, {display_name(file): duration_s(file) for file in files}, start, tags or ())
    for problem in log.problems:
        say(f"warning: {problem}")
    return log


def report_page(
    path: Path, title: str, files: Sequence[Path], model: Path, player: "Replay"
) -> "ReplayReport":
    from edgeasd.audio.files import display_name
    from edgeasd.web.reports.replay import ReplayReport

    facts = {
        "Model": f"{display_name(model)} ({player.model.recipe.name})",
        "Sensitivity": f"{player.settings.sensitivity:g}",
    }
    return ReplayReport(
        path, {display_name(file): file for file in files}, player.framing, title, facts, player.model.listen
    )


COMMANDS = [replay]
