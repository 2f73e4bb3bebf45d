"""A replay's outcome, in words."""

from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import PurePath

from edgeasd.events.alerts import AlertKind, Severity
from edgeasd.offline.file_verdict import passed_over
from edgeasd.offline.replay import Tally
from edgeasd.wording import clock, counted, table


def _alerts(counts: Mapping[tuple[AlertKind, Severity], int]) -> str:
    return ", ".join(counted(n, f"{kind} {severity}") for (kind, severity), n in counts.items()) or "none"


def summary(tally: Tally) -> str:
    parts = [f"{counted(tally.windows, 'window')} scored, {tally.over:,} over the threshold."]
    if tally.deaf:
        parts.append(f"{counted(tally.deaf, 'window')} held no usable sound.")
    if tally.passed_over:
        parts.append(passed_over(tally.passed_over))
    parts.append(f"Alerts: {_alerts(tally.raised)}.")
    if tally.still_open:
        still_open = Counter((alert.kind, alert.severity) for alert in tally.still_open.values())
        parts.append(f"Still open at the end: {_alerts(still_open)}.")
    if tally.plant_problem:
        parts.append(tally.plant_problem)
    if tally.errors:
        parts.append(f"{counted(len(tally.errors), 'file')} could not be used.")
    return " ".join(parts)


def sensitivity_table(tallies: Sequence[Tally]) -> str:
    """One line for each tally; the first tally is the one in force."""
    rows = [("Sensitivity", "Windows over", "Alerts", "First anomaly alert")]
    for tally in sorted(tallies, key=lambda each: each.sensitivity):
        first = tally.first_anomaly
        rows.append(
            (
                f"{tally.sensitivity:g}{' (set)' * (tally is tallies[0])}",
                f"{tally.over:,} of {tally.windows:,}",
                _alerts(tally.raised),
                f"{PurePath(first.source or '').name} {clock(first.offset_s or 0)}" if first else "-",
            )
        )
    return table(rows)
