"""Evaluation, diagnosis and history, each as something that `pandas.DataFrame` takes."""

import os
import warnings
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal, overload

import numpy as np
from numpy.typing import NDArray

from edgeasd.api.sounds import ARGUMENTS, PathLike, Sounds, recordings
from edgeasd.diagnosis.bearings import Shaft
from edgeasd.diagnosis.file_diagnosis import diagnose_recording
from edgeasd.errors import EdgeasdError
from edgeasd.spec import suggest
from edgeasd.state.folder import StateFolder
from edgeasd.state.history import History
from edgeasd.state.unit_log import read_results
from edgeasd.yamlfile import validate

Rows = list[dict[str, Any]]
Columns = dict[str, NDArray[Any]]
TABLES = ("windows", "alerts", "units")
FAR_FUTURE_S = 2**37


def flat(fields: Mapping[str, Any]) -> dict[str, Any]:
    """With a key such as `rejected_low` in place of each nested one."""
    return dict(_flattened(fields, ""))


def _flattened(fields: Mapping[str, Any], lead: str) -> Iterator[tuple[str, Any]]:
    for key, value in fields.items():
        if isinstance(value, Mapping):
            yield from _flattened(value, f"{lead}{key}_")
        else:
            yield f"{lead}{key}", value


def evaluate(
    dataset: PathLike,
    *,
    recipe: PathLike | Sequence[PathLike] = "default",
    window_s: float | None = None,
    jobs: int = 1,
) -> Rows:
    """A row for each recipe and machine of a labelled data set, with the figures of `edgeasd evaluate`."""
    # These load the training libraries, which a script that only scores should not wait for.
    from edgeasd.lab import evaluation
    from edgeasd.lab.far_microphone import near_and_far
    from edgeasd.lab.figures import tabulate
    from edgeasd.lab.layouts import read_dataset
    from edgeasd.lab.results import recipes_by_machine
    from edgeasd.lab.workers import Workers

    data = read_dataset(Path(dataset).expanduser())
    data = replace(data, microphones=near_and_far(data))
    names = [recipe] if isinstance(recipe, str | os.PathLike) else recipe
    recipes = recipes_by_machine([os.fspath(name) for name in names], window_s)
    done = evaluation.evaluate(data, recipes, fit_window=window_s is None, workers=Workers(jobs, None))
    rows = []
    for name, table in tabulate(done.outcomes, data).items():
        for row in table.machines:
            fields = row.as_json()
            ends = {key: {"low": low, "high": high} for key, (low, high) in fields.pop("intervals").items()}
            rows.append({"recipe": name, "machine": fields.pop("name"), **flat(fields), **flat(ends)})
    if not rows:
        cause = done.problems[0] if done.problems else "no machine has both normal and anomalous test clips"
        raise EdgeasdError(f"{dataset}: nothing could be measured: {cause}")
    for problem in done.problems:
        warnings.warn(problem, stacklevel=2)
    return rows


def diagnose(
    sounds: Sounds,
    rate_hz: int | None = None,
    *,
    rpm: float,
    bearings: str | Sequence[str],
    channel: int | None = None,
) -> Rows:
    """A row for each recording, with the fields of `edgeasd diagnose --json`."""
    listed = [bearings] if isinstance(bearings, str | int) else bearings
    if not (known := validate(Shaft, {"rpm": rpm, "bearings": listed}, ARGUMENTS).bearings) or not rpm:
        raise EdgeasdError("a diagnosis needs the shaft's rpm and at least one bearing, such as '6205'")
    found = (diagnose_recording(each, rpm, known, channel) for each in recordings(sounds, rate_hz))
    return [flat(each.as_json(known)) for each in found]


@overload
def history(state_dir: PathLike, table: Literal["windows"] = "windows") -> Columns: ...
@overload
def history(state_dir: PathLike, table: Literal["alerts", "units"]) -> Rows: ...
def history(state_dir: PathLike, table: str = "windows") -> Columns | Rows:
    """A daemon's `windows` or `alerts`, or a station's `units`, oldest first. It may be running."""
    if table not in TABLES:
        raise EdgeasdError(f"there is no table '{table}'; {suggest(table, TABLES)}")
    folder = StateFolder(Path(state_dir).expanduser())
    try:
        if not (folder.identity.exists() or folder.station.exists() or folder.history.exists()):
            raise EdgeasdError(f"{folder.path}: not a state folder; no daemon or station has run there")
        if table == "units":
            return [result.model_dump(exclude={"explanation"}) for result in read_results(folder)]
        if folder.station.exists():
            raise EdgeasdError(f"{folder.path}: belongs to a station, whose table is 'units'")
        return _windows(History(folder)) if table == "windows" else _alerts(History(folder))
    except OSError as error:
        raise EdgeasdError(f"{folder.path}: cannot be read: {error.strerror}") from error


def _windows(source: History) -> Columns:
    rows = np.concatenate(list(source.windows(0, FAR_FUTURE_S)))
    return {
        "time": np.rint(rows["time"] * 1000).astype("datetime64[ms]"),
        **{name: rows[name].copy() for name in ("score", "threshold", "level_dbfs")},
        "anomalous": rows["over"] > 0,
    }


def _alerts(source: History) -> Rows:
    return [
        each.raised.model_dump(exclude={"type", "status", "explanation"})
        | {"cleared": each.cleared and each.cleared.time, "acknowledged": each.acknowledged}
        | {"normal": each.normal, "note": each.note}
        for each in reversed(source.incidents(limit=2**31))
    ]
