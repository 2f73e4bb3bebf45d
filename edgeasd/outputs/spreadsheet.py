"""CSV that a spreadsheet reads as it is meant."""

import csv
import io
import re
from collections.abc import Iterable

from edgeasd.outputs.terminal import printable


def as_text(text: str) -> str:
    """An apostrophe wherever a spreadsheet would see a formula, also one that splits cells at semicolons."""
    return re.sub(r"""(^|[;\n])(?=[\s"]*[=+\-@])""", r"\1'", printable(text))


def csv_header(titles: str) -> str:
    """With the mark that makes Excel read UTF-8."""
    return "\ufeff" + csv_lines([titles.split()])


def csv_lines(rows: Iterable[Iterable[object]]) -> str:
    text = io.StringIO()
    csv.writer(text).writerows(rows)
    return text.getvalue()
