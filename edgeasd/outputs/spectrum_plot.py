"""An envelope spectrum drawn in text, with a bearing's expected rates marked below it."""

from collections.abc import Sequence

import numpy as np

from edgeasd.diagnosis.bearings import Bearing
from edgeasd.diagnosis.damage import SHOWN_HARMONICS, Diagnosis
from edgeasd.events.explanation import PART_NAMES

COLUMNS = 64
ROWS = 6
ROW_DB = 3


def spectrum_plot(diagnosis: Diagnosis, bearings: Sequence[Bearing]) -> str:
    rates_hz, lines_db = diagnosis.shown(bearings)
    top_hz = rates_hz[-1]
    heights_db = np.zeros(COLUMNS)
    np.maximum.at(heights_db, (rates_hz / top_hz * (COLUMNS - 1)).round().astype(int), lines_db)
    top_db = max(ROWS * ROW_DB, int(heights_db.max()))
    lines = [
        f"{level_db:>3} dB |" + "".join(np.where(heights_db >= level_db, "#", " ")).rstrip()
        for level_db in range(top_db, top_db - ROWS * ROW_DB, -ROW_DB)
    ]
    lines += [" " * 7 + "+" + "-" * COLUMNS, " " * 8 + "0" + f"{top_hz:.0f} Hz".rjust(COLUMNS - 1)]
    for bearing in bearings:
        lines += [f"  {bearing.name}"] * (len(bearings) > 1)
        for part, order in bearing.orders.items():
            rate_hz = order * diagnosis.speed.shaft_hz
            marks = {round(h * rate_hz / top_hz * (COLUMNS - 1)) for h in range(1, SHOWN_HARMONICS + 1)}
            row = "".join("^" if column in marks else " " for column in range(COLUMNS))
            lines.append(f"{'':8}{row} {PART_NAMES[part]}, {rate_hz:.1f} Hz")
    return "\n".join(lines)
