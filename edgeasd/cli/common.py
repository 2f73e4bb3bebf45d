"""What the commands share: options, messages and progress, all on standard error."""

import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from edgeasd.events.base import Event
    from edgeasd.outputs.base import Output
    from edgeasd.outputs.mqtt.settings import MqttSettings

Audio = Annotated[
    list[Path], typer.Argument(metavar="AUDIO...", help="Audio files, or folders of them.", readable=False)
]
Json = Annotated[bool, typer.Option("--json", help="Print JSON on standard output, for programs.")]
MqttUrl = Annotated[
    str | None,
    typer.Option("--mqtt", metavar="URL", help="Publish to mqtt://host:port or mqtts://host:port."),
]
WindowSeconds = Annotated[
    float | None, typer.Option("--window", metavar="SECONDS", help="Window length, 1 to 60.  [default: 10]")
]
Report = Annotated[Path | None, typer.Option(metavar="FILE.html", help="Write a self-contained page.")]
Channel = Annotated[
    int | None,
    typer.Option(min=0, metavar="N", help="The channel to use, from 0.  [default: the first live one]"),
]


def say(message: object) -> None:
    from edgeasd.outputs.terminal import printable

    print(printable(str(message)), file=sys.stderr, flush=True)


@contextmanager
def progress(
    description: str, parts: Iterable[float] = (1.0,), hide: bool = False
) -> Iterator[Callable[[float], None]]:
    """A bar, on a terminal only. Call the result with how much of the sum of `parts` is done.

    With no bar, `parts` is not read: finding them may take opening every file.
    """
    if hide or not sys.stderr.isatty():
        yield lambda _: None
        return
    from rich.console import Console
    from rich.markup import escape
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True, redirect_stdout=sys.stdout.isatty()) as bar:
        task = bar.add_task(escape(description), total=sum(parts))
        yield lambda done: bar.update(task, completed=done)


@contextmanager
def bench_outputs(
    as_json: bool, mqtt: "MqttSettings | None", name: str, report: "Output | None", windows: bool = True
) -> Iterator[Callable[["Event"], None]]:
    """Where `replay` and `demo` send events. The report is written only if they run to the end."""
    from edgeasd.outputs.terminal import JsonLines, Terminal

    outputs: list[Output] = [JsonLines(windows) if as_json else Terminal(windows=windows)]

    def emit(event: "Event") -> None:
        for output in outputs:
            output.emit(event)

    with ExitStack() as stack:
        if mqtt:
            from edgeasd.outputs.mqtt.bench_output import BenchMqtt

            outputs.append(BenchMqtt(mqtt, name))
            stack.callback(outputs[-1].close)
        if report:
            outputs.append(report)
        yield emit
        if report:
            report.close()
