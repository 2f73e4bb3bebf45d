"""What the commands share: options, messages and progress, all on standard error."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

import typer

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


def say(message: object) -> None:
    from edgeasd.outputs.terminal import printable

    print(printable(str(message)), file=sys.stderr, flush=True)


@contextmanager
def progress(description: str, total: float = 1.0) -> Iterator[Callable[[float], None]]:
    """A bar, on a terminal only. Call the result with how much of `total` is done."""
    if not sys.stderr.isatty():
        yield lambda _: None
        return
    from rich.console import Console
    from rich.markup import escape
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True, redirect_stdout=sys.stdout.isatty()) as bar:
        task = bar.add_task(escape(description), total=total)
        yield lambda done: bar.update(task, completed=done)
