"""What a model's limit does to single units, in sentences and as a table."""

import numpy as np

from edgeasd.model.model import Model
from edgeasd.model.summary import Limit, Share
from edgeasd.monitor.settings import AlertSettings
from edgeasd.offline.file_verdict import FileThreshold
from edgeasd.offline.limit.fitting import share
from edgeasd.wording import counted, listed, number, table

NAMED = 5


def _percent(value: float) -> str:
    return f"{100 * value:.1f}".removesuffix(".0") + "%" if value < 0.1 else f"{value:.0%}"


def _interval(found: Share) -> str:
    return f"{_percent(found.low)} to {_percent(found.high)}"


def _cells(found: Share | None) -> list[str]:
    if not found:
        return []
    return [f"{found.count} of {found.total} ({_percent(found.count / found.total)})", _interval(found)]


def limit_in_words(model: Model) -> list[str]:
    """Paragraphs, of which one may be the table."""
    if not (limit := model.summary.limit):
        return _without_limit(model)
    chosen, rejected = limit.chosen, limit.chosen.rejected
    said = [
        f"In place of the daemon's threshold, 'check' and 'station' use a limit for units of "
        f"{limit.unit_s:.3g} s, which is set to reject {chosen.percent:g}% of good units. Left out in turn, "
        f"{rejected.count} of {rejected.total} failed, so expect {_interval(rejected)} (95% interval). "
        f"A unit's level may differ by {limit.level_db:g} dB."
    ]
    if (rejected.total + 1) * chosen.percent < 100:
        needed = counted(int(np.ceil(100 / chosen.percent)), "good unit")
        said.append(f"It takes {needed} to measure {chosen.percent:g}%, so this limit is an estimate.")
    if odd := limit.odd_units:
        names = listed([*odd[:NAMED], *[f"{len(odd) - NAMED} more"] * (len(odd) > NAMED)])
        said.append(f"These are far from the other good units, so listen to them: {names}.")
    if chosen.escaped:
        said += [_table(limit), _lesson(limit, chosen.escaped)]
    return said


def _table(limit: Limit) -> str:
    titles = ["False rejects", "Threshold", "Good units rejected", "95% interval"]
    rows = [
        [
            f"{row.percent:g}%{' (chosen)' * (row == limit.chosen)}",
            number(row.threshold),
            *_cells(row.rejected),
            *_cells(row.escaped),
        ]
        for row in limit.table
    ]
    return table([[*titles, "Escapes", "95% interval"], *rows], numbers=True)


def _lesson(limit: Limit, escaped: Share) -> str:
    learned = (
        "The bad units differ from the good ones in a common way, which the limit now listens for."
        if limit.directed
        else "No common difference showed among the bad units, so the limit listens for each by itself."
    )
    return (
        f"An escape is a bad unit that passes. Each of the {escaped.total} was scored by a limit that had "
        f"not learned from it. {learned}"
    )


def _without_limit(model: Model) -> list[str]:
    if not (held_out := model.calibration.scales[model.machine].held_out):
        return []
    single = FileThreshold.of(model, AlertSettings()).single
    found = share(sum(score > single for score in held_out), len(held_out))
    return [
        f"As a limit for single units, its threshold would reject {_percent(found.count / found.total)} of "
        f"the good clips that were held out ({_interval(found)}, 95% interval). To sort units with "
        "'check' or 'station', choose that share with --false-rejects."
    ]
