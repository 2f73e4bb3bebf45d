"""The CSV files that DCASE's Task 2 takes as a submission."""

import csv
import io
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

from edgeasd.errors import EdgeasdError
from edgeasd.lab.datasets import Dataset
from edgeasd.lab.evaluation import Outcome
from edgeasd.lab.metrics import THRESHOLD
from edgeasd.lab.results import write_file


def check_submittable(dataset: Dataset) -> None:
    if not dataset.layout.startswith("DCASE"):
        raise EdgeasdError(f"a submission needs a DCASE data set, and this one's layout is {dataset.layout}")


def write_submission(folder: Path, dataset: Dataset, outcomes: Iterable[Outcome]) -> None:
    """One recipe's scores, and from 2021 its decisions, as rows of file name and value with no header."""
    files: dict[str, list[tuple[str, float]]] = defaultdict(list)
    for outcome in outcomes:
        machine = outcome.machine.replace("/", "_")
        for scored in (each for fold in outcome.folds for each in fold):
            path, score = scored.clip.path, float(scored.scores.mean())
            if dataset.layout == "DCASE 2020":
                files[f"anomaly_score_{machine}"].append((path.name, score))
            else:
                files[f"anomaly_score_{machine}_{path.parent.name}"].append((path.name, score))
                files[f"decision_result_{machine}_{path.parent.name}"].append(
                    (path.name, int(score > THRESHOLD))
                )
    for name, rows in files.items():
        csv.writer(text := io.StringIO(), lineterminator="\n").writerows(rows)
        write_file(folder / f"{name}.csv", text.getvalue())
