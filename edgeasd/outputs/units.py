"""A test station's results as lines for a person, as JSON, or as CSV."""

from collections.abc import Iterable, Iterator

from edgeasd.events.base import Event
from edgeasd.events.verdicts import UnitResult
from edgeasd.outputs.spreadsheet import as_text, csv_header, csv_lines
from edgeasd.outputs.terminal import printable
from edgeasd.wording import number

COLUMNS = "test time serial verdict retest score threshold condition reason model_version model_id clip name"


def in_a_line(result: UnitResult) -> str:
    score = (
        "" if result.score is None else f"score {number(result.score)} / {number(result.threshold or 0)}  "
    )
    when = f"{result.time[:19].replace('T', ' ')}Z"
    text = f"{when}  {result.verdict.upper():8}  {result.serial}  {score}{result.reason}"
    return printable(text).replace("\n", "?")


class ResultLines:
    """One line a test on standard output, and nothing else."""

    def __init__(self, as_json: bool) -> None:
        self._as_json = as_json

    def emit(self, event: Event) -> None:
        if isinstance(event, UnitResult):
            print(event.model_dump_json() if self._as_json else in_a_line(event), flush=True)

    def close(self) -> None:
        """Nothing is ever pending."""


def results_csv(results: Iterable[UnitResult]) -> Iterator[str]:
    yield csv_header(COLUMNS)
    for result in results:
        cells = (getattr(result, column) for column in COLUMNS.split())
        yield csv_lines([[as_text(cell) if isinstance(cell, str) else cell for cell in cells]])
