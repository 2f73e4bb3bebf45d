"""The page that `evaluate --report` writes: alerts, recipes compared, ROC curves and score distributions."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from edgeasd.audio.window import Doubles
from edgeasd.web.charts import Axis, Chart, score_axis
from edgeasd.web.page import write_page
from edgeasd.wording import counted, listed

BINS = 32
COLOURS = 7
"""Of recipes. Grey and red are left for the labels."""
FALSE_RATES = np.linspace(0, 1, 401)
PERCENT_TICKS = [(tenths / 10, f"{10 * tenths}%") for tenths in range(0, 11, 2)]


@dataclass(frozen=True)
class Fold:
    """The scores that one trained model gave to test clips."""

    normal: ArrayLike
    anomalous: ArrayLike
    threshold: float | None = None


@dataclass(frozen=True)
class Figure:
    """From 0 to 1, with its confidence interval."""

    value: float
    low: float | None = None
    high: float | None = None


@dataclass(frozen=True)
class Result:
    recipe: str
    machine: str
    figures: Mapping[str, Figure]
    """By column title."""
    folds: Sequence[Fold] = ()
    alerts: str = ""
    """What the alert policy made of its scores, in words."""
    caught: float | None = None
    """The share of faulty stretches that raised an alert."""
    false_alerts: int = 0

    @property
    def finds_nothing(self) -> bool:
        """No faulty clip is over the threshold, however well they are ranked."""
        return "F1" in self.figures and self.figures["F1"].value == 0


def write_evaluation_report(
    path: Path,
    dataset: str,
    results: Sequence[Result],
    means: Sequence[Result],
    notes: Sequence[str] = (),
    unit: str = "clip",
) -> None:
    """`results` has an entry for each recipe and machine, and `means` one for each recipe."""
    ranked = sorted(means, key=lambda m: (-round(m.caught or 0, 2), m.false_alerts, -m.figures["AUC"].value))
    styles = {m.recipe: f"colour{i % COLOURS} dash{i // COLOURS % 3}" for i, m in enumerate(ranked)}
    order = list(dict.fromkeys(result.recipe for result in [*ranked, *results]))
    machines: dict[str, dict[str, Result]] = {result.machine: {} for result in results}
    for result in sorted(results, key=lambda result: order.index(result.recipe)):
        machines[result.machine][result.recipe] = result
    curves = {(r.machine, r.recipe): roc(_labelled(r)) for r in results if _labelled(r)}

    def roc_chart(names: Sequence[str]) -> Chart | None:
        found = {recipe: [curves[m, recipe] for m in names if (m, recipe) in curves] for recipe in order}
        lines = {recipe: np.mean(each, axis=0) for recipe, each in found.items() if each}
        return _roc_chart(lines, styles, unit) if lines else None

    write_page(
        path,
        "evaluation.html",
        dataset=dataset,
        notes=notes,
        unit=unit,
        ranked=ranked,
        comparison=_comparison(ranked),
        styles=styles,
        columns=list(dict.fromkeys(title for result in [*ranked, *results] for title in result.figures)),
        machines=machines,
        mean_roc=roc_chart(list(machines)),
        rocs={name: roc_chart([name]) for name in machines},
        distributions={(r.machine, r.recipe): _distribution(_labelled(r)) for r in results if _labelled(r)},
    )


def _comparison(means: Sequence[Result]) -> str:
    """Says which recipes lead in alerts and in AUC, and names no winner where the figures show none."""
    if len(means) < 2:
        return ""
    parts = []
    if all(mean.caught is not None for mean in means):
        leaders, share = _leaders(means, lambda mean: round(100 * (mean.caught or 0)))
        false = [counted(each.false_alerts, "false alert") for each in leaders]
        if not share:
            parts.append("No recipe catches a faulty stretch.")
        elif len(leaders) == 1:
            parts.append(f"{_names(leaders)} catches the most faulty stretches, {share}%, with {false[0]}.")
        else:
            tail = f"{false[0]} each" if len(set(false)) == 1 else f"{listed(false)} respectively"
            parts.append(f"{_names(leaders)} each catch {share}% of the faulty stretches, with {tail}.")
    leaders, auc = _leaders(means, lambda mean: round(100 * mean.figures["AUC"].value, 1))
    if len(leaders) > 1:
        return " ".join([*parts, f"{_names(leaders)} tie on mean AUC, at {auc:.1f}%."])
    best = leaders[0].figures["AUC"]
    close = [
        m for m in means if m is not leaders[0] and (m.figures["AUC"].high or 0) >= (best.low or best.value)
    ]
    doubt = f", but its 95% interval overlaps that of {_names(close)}" if close else ""
    return " ".join([*parts, f"{_names(leaders)} has the highest mean AUC, {auc:.1f}%{doubt}."])


def _leaders(means: Sequence[Result], shown: Callable[[Result], float]) -> tuple[list[Result], float]:
    """Those with the highest figure, as it is rounded for the page, and that figure."""
    highest = max(map(shown, means))
    return [mean for mean in means if shown(mean) == highest], highest


def _names(results: Sequence[Result]) -> str:
    return listed([result.recipe for result in results])


def roc(folds: Sequence[Fold]) -> Doubles:
    """The share of faults found at each of `FALSE_RATES`. Its area is the mean of the folds' AUCs."""
    curves = []
    for fold in folds:
        cuts = np.unique(np.concatenate([fold.normal, fold.anomalous]))[::-1]
        false, true = (
            np.r_[0, 1 - np.searchsorted(np.sort(scores), cuts) / np.size(scores)]
            for scores in (fold.normal, fold.anomalous)
        )
        curves.append(np.interp(FALSE_RATES, false, true))
    return np.asarray(np.mean(curves, axis=0))


def _labelled(result: Result) -> list[Fold]:
    return [fold for fold in result.folds if np.size(fold.normal) and np.size(fold.anomalous)]


def _roc_chart(curves: Mapping[str, Doubles], styles: Mapping[str, str], unit: str) -> Chart:
    chart = Chart(
        f"ROC curves of {', '.join(curves)}",
        Axis(0, 1, PERCENT_TICKS, f"Healthy {unit}s flagged"),
        Axis(0, 1, PERCENT_TICKS, f"Faulty {unit}s found"),
    )
    chart.draw("line edge", [([0, 1], [0, 1])])
    for recipe, curve in reversed(list(curves.items())):  # the best is drawn last, on top
        bends = np.r_[True, np.abs(np.diff(curve, 2)) > 1e-9, True]
        style = f"line series {styles.get(recipe, '')}"
        chart.draw(style, [(np.r_[0, FALSE_RATES[bends]], np.r_[0, curve[bends]])])
        chart.legend.insert(0, (style, recipe))
    chart.legend.append(("line edge", "Guessing"))
    for step in range(0, len(FALSE_RATES), 20):
        found = [f"{recipe} finds {curve[step]:.0%}" for recipe, curve in list(curves.items())[:COLOURS]]
        lines = [f"With {FALSE_RATES[step]:.0%} of healthy {unit}s flagged", *found]
        chart.readout.append((chart.x.place(FALSE_RATES[step]), "\n".join(lines)))
    return chart


def _distribution(folds: Sequence[Fold]) -> Chart:
    groups = {
        "healthy": np.concatenate([fold.normal for fold in folds]),
        "faulty": np.concatenate([fold.anomalous for fold in folds]),
    }
    thresholds = [fold.threshold for fold in folds if fold.threshold is not None]
    threshold = float(np.median(thresholds or groups["healthy"]))
    scores = np.concatenate(list(groups.values()))
    x = score_axis(scores.min(), scores.max(), threshold)
    shares = {
        name: np.histogram(x.places(values), BINS, (0, 100))[0] / len(values)
        for name, values in groups.items()
    }
    chart = Chart(
        ", ".join(f"median {name} score {np.median(values):.3g}" for name, values in groups.items()),
        # The bins are even on the page, so they are drawn by place rather than by score.
        Axis(0, 100, [(x.place(value), label) for value, label in x.ticks]),
        Axis(0, 1.05 * max(each.max() for each in shares.values())),
    )
    edges = np.repeat(np.linspace(0, 100, BINS + 1), 2)
    for name, each in shares.items():
        chart.draw(f"area label-{name}", [(edges, np.r_[0, np.repeat(each, 2), 0])])
    if thresholds:
        chart.draw("line threshold", [([x.place(threshold)] * 2, [0, 1.05])])
    return chart
