"""`edgeasd check`."""

from collections import Counter
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated

import typer

from edgeasd.cli import replay as shared
from edgeasd.cli.common import Audio, Channel, Json, Report, progress, say

FAILED = 3


def check(
    audio: Audio,
    model: shared.ModelFolder,
    csv: Annotated[
        Path | None, typer.Option("--csv", metavar="FILE", help="Also write the verdicts here.")
    ] = None,
    as_json: Json = False,
    report: Report = None,
    config: shared.ConfigFile = None,
    sensitivity: shared.Sensitivity = None,
    channel: Channel = None,
    plant: shared.PlantFile = None,
    start: shared.PlantStart = None,
    plant_tags: shared.PlantTags = None,
    jobs: shared.Jobs = None,
) -> None:
    """Give each recording one verdict: pass, fail or unusable.

    The exit status is 0 if all pass, 3 if any fails, and otherwise 1 if any could not be judged.
    """
    import sys

    from edgeasd.audio.files import display_name, find_audio, losses
    from edgeasd.diagnosis.bearings import Shaft
    from edgeasd.events.base import Event
    from edgeasd.events.verdicts import FileVerdict
    from edgeasd.events.windows import WindowEvent
    from edgeasd.model.store import load_model
    from edgeasd.offline.replay import Replay, unit_framing
    from edgeasd.outputs import verdicts
    from edgeasd.service.config import load_config
    from edgeasd.wording import counted

    settings = load_config(config)
    policy = shared.alert_policy(settings.alerts, sensitivity=sensitivity)
    loaded = load_model(model)
    framing = unit_framing(loaded, settings.audio.channel if channel is None else channel)
    files = find_audio(audio)
    shaft = Shaft(rpm=settings.rpm, bearings=settings.bearings)
    log = shared.plant_log(plant, files, start, plant_tags)
    player = Replay(loaded, policy, "check", framing, plant=log, shaft=shaft)
    page = shared.report_page(report, "Check", files, model, player) if report else None
    counts: Counter[str] = Counter()
    first_failed: list[Path] = []

    def emit(event: Event) -> None:
        if page and isinstance(event, WindowEvent):
            page.emit(event)

    def judged(verdict: FileVerdict) -> None:
        if verdict.verdict == "fail" and len(first_failed) < 10:
            first_failed.append(files[counts.total()])
        counts[verdict.verdict] += 1
        for write in writers:
            write(verdict)
        advance(counts.total())

    with ExitStack() as stack:
        results = stack.enter_context(player.reading(files, shared.workers(jobs)))
        writers = [stack.enter_context(verdicts.csv_file(csv))] if csv else []
        writers += [page.add_file] if page else []
        writers.append(verdicts.print_json if as_json else verdicts.table(map(display_name, files)))
        advance = stack.enter_context(progress("Checking", [len(files)], hide=sys.stdout.isatty()))
        for file in results:
            judged(player.verdict(file, emit))
    outcome = ", ".join(f"{counts[word]:,} {word}" for word in ("pass", "fail", "unusable") if counts[word])
    say(f"{counted(len(files), 'file')}: {outcome}.")
    for loss in losses(first_failed):
        say(f"note: {loss}")
    if page:
        page.close()
        say(f"Report: {report}")
    raise typer.Exit(FAILED if counts["fail"] else 1 if counts["unusable"] else 0)


COMMANDS = [check]
