"""A model on disk: a folder of `.onnx` and `.npz` files, and the JSON manifest that names them.

Files are named by their checksums and written first, so replacing the manifest switches the whole
model in one step. A crash at any moment leaves the old model or the new one.
"""

import fcntl
import hashlib
import io
import json
import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import fields
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, BinaryIO, Protocol

import numpy as np
from numpy.typing import NDArray

from edgeasd import __version__
from edgeasd.detectors.base import Fitted
from edgeasd.disk import Bytes, locked, nearest_existing, write_atomically
from edgeasd.errors import EdgeasdError
from edgeasd.features.base import Feature
from edgeasd.kernels import beam
from edgeasd.microphones.aiming import Aiming
from edgeasd.microphones.beamformer import DIRECTIONS
from edgeasd.model.calibration import Calibration
from edgeasd.model.examples import Example
from edgeasd.model.migrations import FORMAT, upgrade_manifest, upgrade_model
from edgeasd.model.model import Model
from edgeasd.model.probe import drifted, probe
from edgeasd.model.recipe import Recipe
from edgeasd.model.summary import Summary
from edgeasd.model.unit_limit import unit_specs
from edgeasd.spec import Spec
from edgeasd.yamlfile import validate

MANIFEST = "manifest.json"
_OURS = re.compile(r"[\w-]+\.[0-9a-f]{16}\.(npz|onnx)(\.part)?")
_COLUMNS = [field.name for field in fields(Example) if field.name not in ("features", "directions")]


class TrainingSound(Protocol):
    """What is saved with a model, so that it can be trained again."""

    recipe: Recipe
    examples: list[Example]
    aimings: dict[str, Aiming]


class Manifest(Spec):
    format: int
    edgeasd: str
    trained: str
    machine: str
    summary: Summary
    recipe: Recipe
    calibration: Calibration
    probe: list[list[float]]
    states: dict[str, list[str]]
    """The files of each state."""
    baseline: str
    units: str | None = None
    """The windows of the units that set its limit, if it has one."""
    sha256: dict[str, str]


def write_examples(file: BinaryIO, examples: Sequence[Example], specs: Iterable[Feature]) -> None:
    """At least one example, as an `.npz`."""
    np.savez(file, **_columns(examples, specs))


def _columns(examples: Sequence[Example], specs: Iterable[Feature]) -> dict[str, Any]:
    arrays: dict[str, Any] = {name: np.array([getattr(e, name) for e in examples]) for name in _COLUMNS}
    arrays |= {f"feature{i}": np.stack([e.features[spec] for e in examples]) for i, spec in enumerate(specs)}
    if any(e.directions is not None for e in examples):
        unknown = np.full(DIRECTIONS, np.nan, np.float32)
        arrays["directions"] = np.stack([unknown if e.directions is None else e.directions for e in examples])
    return arrays


def read_examples(file: BinaryIO | Path, specs: Iterable[Feature]) -> list[Example]:
    """The reverse of `write_examples`, given the same specs."""
    with np.load(file) as arrays:
        columns = {name: arrays[name].tolist() for name in _COLUMNS if name in arrays}
        features = {spec: arrays[f"feature{i}"] for i, spec in enumerate(specs)}
        if "directions" in arrays:
            columns["directions"] = [None if np.isnan(row).all() else row for row in arrays["directions"]]
    return [
        Example({spec: rows[i] for spec, rows in features.items()}, **{n: c[i] for n, c in columns.items()})
        for i in range(len(columns["recording"]))
    ]


def write_baseline(file: BinaryIO, baseline: TrainingSound) -> None:
    """Its examples and the beams that heard them, which hold no sound."""
    arrays: dict[str, Any] = _columns(baseline.examples, baseline.recipe.specs()) | {
        "aimed": np.array([*baseline.aimings], str)
    }
    for index, aiming in enumerate(baseline.aimings.values()):
        arrays |= {f"aiming{index}.{name}": value for name, value in aiming.arrays().items()}
    np.savez(file, **arrays)


def has_model(folder: Path) -> bool:
    return (folder / MANIFEST).exists()


def check_destination(folder: Path) -> None:
    """Raise now if `save_model` would refuse this folder, rather than after training."""
    existing = nearest_existing(folder)
    if not existing.is_dir():
        raise EdgeasdError(f"{existing}: not a folder; a model is a folder")
    if not os.access(existing, os.W_OK | os.X_OK):
        raise EdgeasdError(f"{existing}: no permission to write a model here")
    if has_model(folder) and not any(_OURS.fullmatch(path.name) for path in folder.iterdir()):
        with suppress(ValueError, TypeError):
            if "edgeasd" not in json.loads((folder / MANIFEST).read_bytes()):
                raise EdgeasdError(
                    f"{folder}: its {MANIFEST} belongs to another program; choose another folder"
                )


def save_model(folder: Path, model: Model, baseline: TrainingSound, units: Sequence[Example] = ()) -> None:
    """Write a model with the baseline and the units that retraining needs, replacing the one in `folder`."""
    check_destination(folder)
    probed = probe(model)  # first, so that its memory is free again before the files are made
    contents: dict[str, Bytes] = {}

    def add(stem: str, suffix: str, data: Bytes) -> str:
        name = f"{stem}.{hashlib.sha256(data).hexdigest()[:16]}.{suffix}"
        contents[name] = data
        return name

    states = {
        name: [
            add(name, suffix, data) for suffix, data in (("npz", _npz(s.arrays)), ("onnx", s.graph)) if data
        ]
        for name, s in model.states.items()
    }
    write_baseline(buffer := io.BytesIO(), baseline)
    if units:
        write_examples(of_units := io.BytesIO(), units, unit_specs(model.recipe))
    body = Manifest(
        format=FORMAT,
        edgeasd=__version__,
        trained=datetime.now(UTC).isoformat(timespec="seconds"),
        machine=model.machine,
        summary=model.summary,
        recipe=model.recipe,
        calibration=model.calibration,
        probe=probed,
        states=states,
        baseline=add("baseline", "npz", buffer.getbuffer()),
        units=add("units", "npz", of_units.getbuffer()) if units else None,
        sha256={name: hashlib.sha256(data).hexdigest() for name, data in contents.items()},
    ).model_dump(mode="json")
    contents[MANIFEST] = json.dumps(body | {"checksum": _checksum(body)}, indent=1).encode()
    _install(folder, contents.items())


def copy_model(source: Path, destination: Path) -> None:
    """Replace the model in `destination` with a verified copy, as safely as `save_model` does."""
    check_destination(destination)
    with verified(source) as manifest:
        _install(destination, ((name, (source / name).read_bytes()) for name in [*manifest.sha256, MANIFEST]))


def model_id(folder: Path) -> str | None:
    """What tells one saved model from another; None if there is no readable manifest."""
    with suppress(OSError, ValueError, KeyError, TypeError):
        return str(json.loads((folder / MANIFEST).read_bytes())["checksum"])
    return None


def _install(folder: Path, files: Iterable[tuple[str, Bytes]]) -> None:
    """Write a model's files, of which the manifest is the last, then remove the earlier model's."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with locked(folder, fcntl.LOCK_EX):
            written = set()
            for name, data in files:
                write_atomically(folder / name, data)
                written.add(name)
            for path in folder.iterdir():
                if _OURS.fullmatch(path.name) and path.name not in written:
                    path.unlink()
    except OSError as error:
        raise EdgeasdError(f"{folder}: the model could not be written: {error.strerror}") from error


def load_model(folder: Path) -> Model:
    """A model that has passed its checksums and its probe, with its kernels warm."""
    with verified(folder) as manifest:
        states = {name: _read_state(folder, files) for name, files in manifest.states.items()}
        model = Model(manifest.recipe, states, manifest.calibration, manifest.summary, manifest.machine)
        if manifest.format < FORMAT:
            examples = read_examples(folder / manifest.baseline, manifest.recipe.specs())
            model = upgrade_model(model, manifest.format, examples)
    if model.layout:
        beam.warm_up()
    if kinds := drifted(model, manifest.probe):
        raise EdgeasdError(
            f"{folder}: this installation computes {', '.join(kinds)} differently from the one that "
            f"trained the model (edgeasd {manifest.edgeasd}); reinstall edgeasd, or train the model again"
        )
    return model


@contextmanager
def verified(folder: Path) -> Iterator[Manifest]:
    def damaged(name: str, cause: str) -> EdgeasdError:
        return EdgeasdError(f"{folder / name}: the model is damaged: {cause}; restore it or train it again")

    try:
        if not has_model(folder):
            cause = f"it has no {MANIFEST}" if folder.is_dir() else "no such folder"
            raise EdgeasdError(f"{folder}: no model here ({cause}); make one with 'edgeasd train'")
        with locked(folder, fcntl.LOCK_SH):
            try:
                body = json.loads((folder / MANIFEST).read_bytes())
                checksum, newer = body.pop("checksum", None), body["format"] > FORMAT
            except (ValueError, KeyError, TypeError, AttributeError) as error:
                raise damaged(MANIFEST, "this is not a model's manifest") from error
            if newer:
                raise EdgeasdError(
                    f"{folder}: the model has the newer format {body['format']}; upgrade edgeasd"
                )
            if checksum != _checksum(body):
                raise damaged(MANIFEST, "its checksum is wrong")
            upgrade_manifest(body)
            manifest = validate(Manifest, body, folder / MANIFEST)
            for name, expected in manifest.sha256.items():
                if not (folder / name).exists():
                    raise damaged(name, "this file is missing")
                with (folder / name).open("rb") as file:
                    if hashlib.file_digest(file, "sha256").hexdigest() != expected:
                        raise damaged(name, "its checksum is wrong")
            yield manifest
    except OSError as error:
        raise EdgeasdError(
            f"{error.filename or folder}: the model cannot be read: {error.strerror}"
        ) from error


def _read_state(folder: Path, files: list[str]) -> Fitted:
    arrays, graph = {}, None
    for name in files:
        if name.endswith(".onnx"):
            graph = (folder / name).read_bytes()
        else:
            with np.load(folder / name) as stored:
                arrays = dict(stored)
    return Fitted(arrays, graph)


def _npz(arrays: Mapping[str, NDArray[Any]]) -> bytes:
    buffer = io.BytesIO()
    if arrays:
        np.savez(buffer, allow_pickle=False, **arrays)
    return buffer.getvalue()


def _checksum(body: object) -> str:
    return hashlib.sha256(json.dumps(body).encode()).hexdigest()
