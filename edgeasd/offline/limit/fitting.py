"""Giving a trained model its limit for single units."""

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from edgeasd.audio.files import TooShortError
from edgeasd.audio.framing import Framing
from edgeasd.audio.recordings import Recording
from edgeasd.audio.window import Doubles
from edgeasd.errors import EdgeasdError
from edgeasd.model.model import LEVEL_DB, Model
from edgeasd.model.summary import Limit, Share, Tradeoff
from edgeasd.model.unit_limit import PART, SPREADS
from edgeasd.offline.limit.held_out import trials
from edgeasd.offline.limit.scoring import fit_score
from edgeasd.offline.limit.units import Unit, are_units, read_units, unit_length, within
from edgeasd.training.baseline import Baseline
from edgeasd.training.summary import upper_bound
from edgeasd.wording import counted

LEAST_PERCENT, MOST_PERCENT = 0.1, 25.0
TABLE_PERCENTS = (0.5, 1.0, 2.0, 5.0, 10.0)
USUAL_PERCENT, CAUTIOUS_PERCENT = 2.0, 0.5
"""The defaults: the first where there are enough units to measure it, and the second with fewer."""
LEAST_UNITS, USUAL_UNITS = 5, 20
"""The fewest good units for a limit that is asked for, and for one that is set by default."""
ROOM_UNITS = 100
"""So many units are kept even if their features take more than the recipe's memory."""
FAR_OUT = 2.0
"""A good unit that scores over this may well be a bad one, and must not blind the limit."""
TAIL_SHARE, LEAST_EXCESS = 0.2, 0.6 / SPREADS
"""Beyond the units that were heard, scores are taken to thin out no faster than a Gaussian's top fifth."""
LEAST_THRESHOLD = 0.1
LEVEL_MARGIN = 1.5
"""The level's tolerance is this many times the gain that 99% of the good units stay within."""
UNUSABLE = "is too short, or does not hold sound from a working microphone"


@dataclass(frozen=True)
class Wish:
    """What a user has asked of the limit."""

    percent: float | None = None
    bad: Sequence[Recording] = ()
    faults: Sequence[Recording] = ()
    """Recordings of named faults. They count as bad units, but do not ask for a limit by themselves."""
    refused: bool = False

    def check(self, good: Sequence[Recording]) -> None:
        """Raise now if it cannot be met, rather than after training."""
        if self.percent is not None and not LEAST_PERCENT <= self.percent <= MOST_PERCENT:
            raise EdgeasdError(
                f"false rejects are a percentage from {LEAST_PERCENT:g} to {MOST_PERCENT:g}, "
                f"not {self.percent:g}; for one good unit in twenty, give 5"
            )
        if self.asked and self.refused:
            raise EdgeasdError("a model without a limit can take neither false rejects nor bad units")
        if both := {each.name for each in good} & {each.name for each in self.bad}:
            raise EdgeasdError(f"{min(both)}: is among both the good units and the bad ones")
        for recording in (each for each in self.bad if each.repeats and not each.duration_s):
            with suppress(TooShortError):  # any other error says why the file cannot be read
                next(recording.windows(Framing(1.0)), None)
        if self.asked and (pipes := [each.name for each in good if not each.repeats]):
            raise EdgeasdError(
                f"{pipes[0]}: a limit needs to hear each unit twice, so give files, not a pipe"
            )

    @property
    def asked(self) -> bool:
        return self.percent is not None or bool(self.bad)


@dataclass(frozen=True)
class Limited:
    model: Model
    units: Sequence[Unit] = ()
    """To be saved with it."""
    passed_over: Sequence[str] = ()
    """A message for each bad unit that could not be used."""


def with_limit(
    model: Model,
    baseline: Baseline,
    good: Sequence[Recording],
    wish: Wish,
    channel: int | None = None,
    progress: Callable[[float], None] = lambda _: None,
) -> Limited:
    """The model gets a limit if one is asked for, or if it was trained on many short recordings."""
    as_units = are_units(good) and len(good) >= LEAST_UNITS
    usual = as_units and len(good) >= USUAL_UNITS and all(each.repeats for each in good)
    if wish.refused or not (wish.asked or usual):
        return Limited(model)
    unit_s, unit_windows = unit_length(good, model.recipe.window_s, as_units)
    units = within(read_units(model, good, unit_windows, channel), 2 * model.recipe.baseline_mb, ROOM_UNITS)
    if len(units) < LEAST_UNITS and not wish.asked:
        return Limited(model)
    faults = [each for each in wish.faults if each.repeats]
    bad = list(read_units(model, [*wish.bad, *faults], unit_windows, channel, bad=True))
    unused = sorted({each.name for each in wish.bad} - {unit.name for unit in bad})
    if wish.bad and len(unused) == len({each.name for each in wish.bad}):
        raise EdgeasdError(f"no bad unit can be used: {unused[0]} {UNUSABLE}")
    units += within(bad, model.recipe.baseline_mb, ROOM_UNITS)
    model = fit_limit(model, baseline, units, wish.percent, unit_s, unit_windows, progress)
    return Limited(model, units, [f"passed over a bad unit: {name} {UNUSABLE}" for name in unused])


def fit_limit(
    model: Model,
    baseline: Baseline,
    units: Sequence[Unit],
    percent: float | None,
    unit_s: float,
    unit_windows: int,
    progress: Callable[[float], None] = lambda _: None,
) -> Model:
    """`model` has no limit yet, and was trained on `baseline`, which holds the good units."""
    tried = trials(model, baseline, units, progress)
    measures = [trial.measure for trial in tried if trial.measure and not trial.unit.bad]
    if len(measures) < LEAST_UNITS:
        raise EdgeasdError(
            f"a limit needs at least {LEAST_UNITS} good units in which the machine runs, and there are "
            f"{len(measures)}; record {counted(LEAST_UNITS, 'unit')} or more, and best 100"
        )
    limit, scores = fit_score(tried)
    gain_db = np.quantile([abs(measure.gain_db) for measure in measures], 0.99, method="lower")
    level_db = round(max(LEVEL_DB, LEVEL_MARGIN * float(gain_db)), 1)
    outcomes = {
        trial: math.inf
        if trial.fails or not trial.measure or abs(trial.measure.gain_db) > level_db
        else scores[trial]
        for trial in tried
    }
    good, bad = (np.array([v for t, v in outcomes.items() if t.unit.bad == label]) for label in (False, True))
    if percent is None:
        percent = USUAL_PERCENT if (len(good) + 1) * USUAL_PERCENT >= 100 else CAUTIOUS_PERCENT
    table = {each: _tradeoff(each, good, bad) for each in sorted({*TABLE_PERCENTS, percent})}
    odd = [trial.unit.name for trial, score in outcomes.items() if score > FAR_OUT and not trial.unit.bad]
    stated = Limit(
        chosen=table[percent],
        table=list(table.values()),
        level_db=level_db,
        unit_s=unit_s,
        unit_windows=unit_windows,
        directed=limit.scales.directed,
        odd_units=sorted(set(odd)),
    )
    summary = model.summary.model_copy(update={"limit": stated})
    return replace(model.with_parts({PART: limit.fitted()}), summary=summary)


def _tradeoff(percent: float, good: Doubles, bad: Doubles) -> Tradeoff:
    threshold = threshold_for(good, percent / 100)
    return Tradeoff(
        percent=percent,
        threshold=threshold,
        rejected=share(int((good > threshold).sum()), len(good)),
        escaped=share(int((bad <= threshold).sum()), len(bad)) if len(bad) else None,
    )


def threshold_for(scores: Doubles, rate: float) -> float:
    """The score that this share of further good units will pass, on average."""
    if not len(usual := scores[scores <= FAR_OUT]):
        return FAR_OUT
    # Those that are far out fail anyway, and use up to half of what is allowed.
    rate = max(rate - (1 - len(usual) / len(scores)), rate / 2)
    # The k-th highest of n scores is passed by k in n + 1 further ones, which is Weibull's position.
    threshold = float(np.quantile(usual, 1 - rate, method="weibull"))
    if rate * (len(usual) + 1) < 1:
        start = float(np.quantile(usual, 1 - TAIL_SHARE))
        excess = max(LEAST_EXCESS, float((usual[usual >= start] - start).mean()))
        threshold = max(threshold, start + excess * math.log(TAIL_SHARE / rate))
    return max(threshold, LEAST_THRESHOLD)


def share(count: int, total: int) -> Share:
    low, high = 1 - upper_bound(total - count, total, 0.975), upper_bound(count, total, 0.975)
    return Share(count=count, total=total, low=low, high=high)
