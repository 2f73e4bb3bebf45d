"""Writes docs/figures.md, a suite's section at a time."""

import os
import platform
import re
from collections.abc import Sequence
from itertools import groupby
from pathlib import Path

from llvmlite.binding import get_host_cpu_name

import edgeasd
from bench.suite import Figure

HEAD = """# Figures

`python -m bench SUITE` measures a section of this page and rewrites it, so do not edit it by hand.
[Development](development.md#benchmarks) describes the runner and credits the recordings. Times are CPU time
on one thread unless a section says otherwise, and only their ratios carry over to another processor.
Nothing here was measured on a Raspberry Pi. The default settings were chosen with these recordings in view,
so expect less on other machines. A suite without a section has not been run on this release.
"""


def measured_on() -> str:
    return (
        f"edgeasd {edgeasd.__version__} on {platform.machine()} {get_host_cpu_name()}, {os.cpu_count()} cores"
    )


def section(suite: str, method: str, figures: Sequence[Figure], origin: str) -> str:
    lines = [f"## {suite}", "", method.strip(), "", f"Measured with {origin}."]
    for titles, rows in groupby(figures, lambda figure: list(figure.columns)):
        lines += ["", _row("Figure", *titles, "Target"), "|---" * (len(titles) + 2) + "|"]
        for figure in rows:
            target = figure.target if figure.met else f"{figure.target}: **missed**"
            lines.append(_row(figure.name, *figure.columns.values(), target))
    return "\n".join(lines) + "\n"


def rewrite(path: Path, suites: Sequence[str], text: str) -> None:
    """Put this section on the page, and keep those of the other `suites`, in their order."""
    parts = re.split(r"^(?=## )", path.read_text() if path.exists() else "", flags=re.MULTILINE)[1:]
    sections = {part.split()[1]: part.rstrip() + "\n" for part in [*parts, text]}
    path.write_text("\n".join([HEAD, *(sections[suite] for suite in suites if suite in sections)]))


def _row(*cells: str) -> str:
    return "| " + " | ".join(" ".join(cell.split()).replace("|", r"\|") for cell in cells) + " |"
