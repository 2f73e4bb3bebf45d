"""The `edgeasd` command."""

import importlib
import os
import sys
from typing import Annotated

import typer

import edgeasd
from edgeasd.cli.common import say
from edgeasd.errors import EdgeasdError

app = typer.Typer(
    help=edgeasd.__doc__,
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)

MODULES = (
    *("demo", "train", "replay", "check", "diagnose", "info", "station"),
    *("run", "devices", "record", "doctor", "status", "control", "sounds"),
    *("dashboard", "backup", "evaluate", "tune"),
)
"""In the order of --help. Each lists its commands in COMMANDS."""

for _module in MODULES:
    for _command in importlib.import_module(f"edgeasd.cli.{_module}").COMMANDS:
        app.command(short_help=(_command.__doc__ or "").partition("\n")[0])(_command)


def _show_version(asked: bool) -> None:
    if asked:
        print(f"edgeasd {edgeasd.__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", help="Show the version.", callback=_show_version, is_eager=True)
    ] = False,
) -> None:
    pass


def main() -> None:
    # The matrices are small, so BLAS threads would cost memory and spin; work is spread by process.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    try:
        app(prog_name="edgeasd")
    except EdgeasdError as error:
        say(f"error: {error}")
        sys.exit(1)
