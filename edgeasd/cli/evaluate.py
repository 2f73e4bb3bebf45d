"""`edgeasd evaluate`."""

import json
from collections.abc import Callable, Mapping, Sequence
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from edgeasd.cli.common import Json, Report, WindowSeconds, progress, say
from edgeasd.cli.train import ArrayChannels, Reference
from edgeasd.errors import EdgeasdError
from edgeasd.wording import listed

if TYPE_CHECKING:
    from edgeasd.lab.datasets import Dataset
    from edgeasd.lab.evaluation import Outcome
    from edgeasd.lab.figures import Table
    from edgeasd.model.recipe import Recipe, Scope


class Pool(StrEnum):
    machine = "machine"
    recipe = "recipe"
    type = "type"
    all = "all"


class Rank(StrEnum):
    clip = "clip"
    window = "window"


Folder = Annotated[Path, typer.Argument(metavar="DATASET", help="DCASE, MIMII, ToyADMOS or plain folders.")]
Recipes = Annotated[
    list[str] | None, typer.Option("--recipe", metavar="NAME|FILE", help="Repeat it to compare systems.")
]
Pooling = Annotated[
    Pool, typer.Option(help="Train each machine alone, pool as the recipe says, or pool by type or over all.")
]
Ranking = Annotated[
    Rank | None, typer.Option(help="What to rank.  [default: window in plain folders, else clip]")
]
Memory = Annotated[
    float | None,
    typer.Option(
        min=1, max=16_384, metavar="MB", help="Memory for a recipe's training features.  [default: its own]"
    ),
]
Jobs = Annotated[
    int | None, typer.Option(min=1, metavar="N", help="Machines at a time.  [default: one a core]")
]
Dask = Annotated[str | None, typer.Option(metavar="ADDRESS", help="Run on this Dask scheduler's cluster.")]


def evaluate(
    dataset: Folder,
    recipe: Recipes = None,
    window: WindowSeconds = None,
    pool: Pooling = Pool.machine,
    rank: Ranking = None,
    array: ArrayChannels = None,
    reference: Reference = None,
    one_microphone: Annotated[
        bool,
        typer.Option("--one-microphone", help="Leave out the far microphone of DCASE's two-channel clips."),
    ] = False,
    classifiers: Annotated[
        bool, typer.Option("--classifiers", help="Measure the supervised classifiers, on 80/20 splits.")
    ] = False,
    submission: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Write DCASE's CSV files here.")
    ] = None,
    report: Report = None,
    baseline_mb: Memory = None,
    jobs: Jobs = None,
    dask: Dask = None,
    as_json: Json = False,
) -> None:
    """Measure recipes on a labelled data set: faults caught, false alerts and AUC."""
    from dataclasses import replace

    from edgeasd.audio.layout import layout_of
    from edgeasd.lab import evaluation, supervised, tables
    from edgeasd.lab.far_microphone import near_and_far
    from edgeasd.lab.results import check_folder
    from edgeasd.lab.submission import check_submittable, write_submission
    from edgeasd.lab.workers import Workers
    from edgeasd.web.page import check_destination

    names = recipe or ["ivector-ocsvm" if classifiers else "default"]
    if classifiers and (submission or len(names) > 1):
        raise EdgeasdError("--classifiers takes one recipe, and makes no submission")
    microphones = layout_of(None, array, reference)
    if microphones and (classifiers or one_microphone):
        raise EdgeasdError("--array and --reference cannot go with --classifiers or --one-microphone")
    data, recipes = prepare(dataset, names, window, pool, rank, baseline_mb)
    if not (classifiers or one_microphone):
        data = replace(data, microphones=microphones or near_and_far(data))
    labels = [each.name for each in recipes(data.machines[0].name)]
    if submission:
        check_submittable(data)
        check_folder(submission)
    elif not any({False, True} <= {c.anomalous for s in m.splits for c in s.test} for m in data.machines):
        hint = "; --submission DIR writes their scores" * data.layout.startswith("DCASE")
        raise EdgeasdError(
            f"{dataset}: no machine has both normal and anomalous test clips: nothing to measure{hint}"
        )
    if report:
        check_destination(report)
    with progress("Evaluating") as advance:
        options = (pool != Pool.machine, window is None, Workers(jobs, dask), advance)
        if classifiers:
            done = supervised.classify(data, recipes(data.machines[0].name)[0], *options)
        else:
            done = evaluation.evaluate(data, recipes, *options)
    if submission:
        for label in labels:
            folder = submission / label.replace("/", "_").lstrip(".") if len(labels) > 1 else submission
            write_submission(folder, data, (each for each in done.outcomes if each.recipe == label))
        say(f"Submission: {submission}")
    figures, notes = summarise(data, done.outcomes, window, () if classifiers else labels)
    if as_json:
        show_json(data, figures, done.problems)
    elif measured := {name: table for name, table in figures.items() if table.machines}:
        views = [] if classifiers else [tables.by_machine, tables.alerts_by_machine]
        parts = [view(table) for table in measured.values() for view in views]
        if classifiers:
            parts.append(tables.by_classifier(measured))
        elif len(measured) > 1:
            parts += [tables.side_by_side(measured, metric) for metric in ("auc", "pauc")]
        show(parts)
    if report and any(table.machines for table in figures.values()):
        _write_report(report, dataset, figures, [*notes, *done.problems], data.unit)
    finish(done.problems)


def prepare(
    folder: Path,
    names: Sequence[str],
    window_s: float | None,
    pool: Pool,
    rank: Rank | None,
    mb: float | None,
) -> tuple["Dataset", Callable[[str], list["Recipe"]]]:
    """The data set and each machine's recipes, having checked all that can be checked at once."""
    from dataclasses import replace

    from edgeasd.lab.layouts import read_dataset
    from edgeasd.lab.results import recipes_by_machine

    data = read_dataset(folder)
    if data.unused:
        say(f"Files outside the {data.layout} layout, unused: {len(data.unused):,}, such as {data.unused[0]}")
    if rank:
        data = replace(data, unit="clip" if rank == Rank.clip else "window")
    scope: Scope | None = "type" if pool == Pool.type else "all" if pool == Pool.all else None
    recipes = recipes_by_machine(names, window_s, scope, mb)
    for machine in data.machines:
        recipes(machine.name)
    return data, recipes


def summarise(
    data: "Dataset", outcomes: Sequence["Outcome"], window_s: float | None, order: Sequence[str] = ()
) -> tuple[dict[str, "Table"], list[str]]:
    """Each recipe's table, and sentences on how to read them, which are also said."""
    from edgeasd.lab.figures import tabulate

    found = tabulate(outcomes, data)
    figures = {name: found[name] for name in order or found}
    notes = [
        f"The data set has the {data.layout} layout, and each {data.unit} is judged on its own. "
        "Figures are in percent, with 95% intervals over the recordings."
    ]
    if data.microphones:
        notes.append(f"It listens with {data.microphones}.")
    lengths_s = sorted({each.window_s for each in outcomes})
    if window_s is None and lengths_s not in ([], [10.0]):
        notes.append(f"The windows are {listed([f'{s:g} s' for s in lengths_s])} long.")
    measured = {row.name for table in figures.values() for row in table.machines}
    if unmeasured := sorted({each.machine for each in outcomes if not each.error} - measured):
        notes.append(f"No figures without both normal and anomalous test clips: {', '.join(unmeasured)}.")
    for note in notes:
        say(note)
    return figures, notes


def show(parts: Sequence[str]) -> None:
    from edgeasd.outputs.terminal import printable

    print(printable("\n\n".join(parts)))


def show_json(data: "Dataset", figures: Mapping[str, "Table"], problems: Sequence[str]) -> None:
    """The first recipe's figures at the top, and with several recipes all of them under `recipes`."""
    objects = {name: table.as_json() for name, table in figures.items()}
    content = {
        **next(iter(objects.values()), {}),
        "layout": data.layout,
        "rank": data.unit,
        "problems": problems,
    }
    print(json.dumps(content | ({"recipes": objects} if len(objects) > 1 else {})))


def finish(problems: Sequence[str]) -> None:
    for problem in problems:
        say(f"error: {problem}")
    if problems:
        raise typer.Exit(1)


def _write_report(
    path: Path, dataset: Path, figures: Mapping[str, "Table"], notes: Sequence[str], unit: str
) -> None:
    from edgeasd.audio.files import display_name
    from edgeasd.lab.alert_figures import alert_summary
    from edgeasd.lab.figures import Row
    from edgeasd.lab.metrics import THRESHOLD
    from edgeasd.lab.tables import TITLES, alerts_in_words
    from edgeasd.web.reports.evaluation import Figure, Fold, Result, write_evaluation_report

    def result(recipe: str, row: Row, machine: str) -> Result:
        columns = {TITLES[m]: Figure(e.value, e.low, e.high) for m, e in row.estimates.items() if m in TITLES}
        folds = [Fold(f.scores[~f.anomalous], f.scores[f.anomalous], THRESHOLD) for f in row.folds]
        words, found = alerts_in_words(row) if row.alerts else "", alert_summary(row.alerts)
        return Result(recipe, machine, columns, folds, words, found["caught"], found["false_alerts"])

    results = [result(name, row, row.name) for name, table in figures.items() for row in table.machines]
    means = [result(name, table.mean, "") for name, table in figures.items() if table.machines]
    write_evaluation_report(path, display_name(Path(dataset.absolute().name)), results, means, notes, unit)
    say(f"Report: {path}")


COMMANDS = [evaluate]
