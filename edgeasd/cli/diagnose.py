"""`edgeasd diagnose`."""

import json
from typing import Annotated

import typer

from edgeasd.cli.common import Audio, Channel, Json, Report, progress, say
from edgeasd.errors import EdgeasdError

BEARING_HELP = (
    "A designation such as 6205, or ELEMENTS,ELEMENT_DIAMETER,PITCH_DIAMETER[,CONTACT_ANGLE]. Repeatable."
)


def diagnose(
    audio: Audio,
    rpm: Annotated[float, typer.Option("--rpm", metavar="RPM", help="The shaft's speed, to within 2%.")],
    bearing: Annotated[list[str], typer.Option("--bearing", metavar="BEARING", help=BEARING_HELP)],
    channel: Channel = None,
    report: Report = None,
    as_json: Json = False,
) -> None:
    """Name the damaged part of a bearing from sound or vibration, with no model."""
    from edgeasd.audio.files import display_name, find_audio
    from edgeasd.diagnosis.bearings import Shaft
    from edgeasd.diagnosis.file_diagnosis import diagnose_file
    from edgeasd.outputs.spectrum_plot import spectrum_plot
    from edgeasd.outputs.terminal import printable
    from edgeasd.yamlfile import validate

    bearings = validate(Shaft, {"rpm": rpm, "bearings": bearing}, "the options").bearings
    page = None
    if report:
        from edgeasd.web.reports.diagnosis import DiagnosisReport

        page = DiagnosisReport(report, rpm, bearings)
    files, failed = find_audio(audio), False
    with progress("Diagnosing", [len(files)]) as advance:
        for done, path in enumerate(files, 1):
            try:
                found = diagnose_file(path, rpm, bearings, channel)
            except EdgeasdError as error:
                failed = True
                say(f"error: {error}")
                if as_json:
                    print(json.dumps({"file": display_name(path), "finding": None, "error": str(error)}))
                if page:
                    page.errors.append(str(error))
                continue
            if as_json:
                print(json.dumps(found.as_json(bearings)), flush=True)
            else:
                text = f"{found.file}\n{found.message}\n{spectrum_plot(found.diagnosis, bearings)}\n"
                print(printable(text), flush=True)
            if page:
                page.add(found)
            advance(done)
    if page:
        page.close()
        say(f"Report: {report}")
    raise typer.Exit(1 if failed else 0)


COMMANDS = [diagnose]
