"""The verdicts of `check` as a table, JSON or CSV. Each is written as it comes, so none is kept."""

import csv
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from edgeasd.audio.files import READABLE
from edgeasd.errors import EdgeasdError
from edgeasd.events.verdicts import FileVerdict
from edgeasd.outputs.terminal import printable
from edgeasd.wording import number

COLUMNS = ("file", "verdict", "score", "threshold", "condition", "offset_s", "duration_s", "reason", "retest")
WIDEST_NAME = 70

Writer = Callable[[FileVerdict], None]


def print_json(verdict: FileVerdict) -> None:
    print(verdict.model_dump_json(), flush=True)


def table(names: Iterable[str]) -> Writer:
    """Prints the heading at once."""
    width = min(WIDEST_NAME, max(map(len, names), default=0))

    def line(file: str, verdict: str, score: str, threshold: str, reason: str) -> None:
        text = f"{file:{width}}  {verdict:8}  {score:>6}  {threshold:>9}  {reason}"
        print(printable(text).replace("\n", "?"), flush=True)

    def row(each: FileVerdict) -> None:
        score, threshold = ("-" if value is None else number(value) for value in (each.score, each.threshold))
        line(each.file, each.verdict, score, threshold, each.reason)

    line("File", "Verdict", "Score", "Threshold", "Reason")
    return row


@contextmanager
def csv_file(path: Path) -> Iterator[Writer]:
    if path.suffix.lower() in READABLE:
        raise EdgeasdError(f"{path}: --csv takes the file to write, and this is the name of a recording")

    def failure(error: OSError) -> EdgeasdError:
        return EdgeasdError(f"{path}: cannot write the verdicts: {error.strerror}")

    def write(cells: Iterable[object]) -> None:
        try:
            csv.writer(file).writerow(map(_as_text, cells))
        except OSError as error:
            raise failure(error) from error

    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        file = path.open("w", buffering=1, encoding="utf-8", newline="")
    except OSError as error:
        raise failure(error) from error
    try:
        write(COLUMNS)
        yield lambda verdict: write(getattr(verdict, column) for column in COLUMNS)
    finally:
        with suppress(OSError):  # each row was flushed, so this could only repeat an error
            file.close()


def _as_text(cell: object) -> object:
    """A spreadsheet would run a file's name that starts like a formula."""
    return f"'{cell}" if isinstance(cell, str) and cell.startswith(("=", "+", "-", "@", "\t", "\r")) else cell
