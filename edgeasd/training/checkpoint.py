"""A baseline that is still growing, saved so that learning carries on after a restart.

Until an array is aimed, a few windows are held as sound. They lie beside the baseline's file, each
written once, and are deleted when the beam no longer needs them.
"""

import io
import zipfile
from contextlib import suppress
from dataclasses import fields, replace
from pathlib import Path

import numpy as np

from edgeasd.disk import write_atomically
from edgeasd.microphones.aiming import Held
from edgeasd.model.recipe import Recipe
from edgeasd.model.store import write_baseline
from edgeasd.training.baseline import Baseline
from edgeasd.training.storage import read_baseline


def save_checkpoint(path: Path, baseline: Baseline, sound: bool = True) -> None:
    """Of one machine, with at least one example. A crash leaves this checkpoint or the one before.

    Without `sound`, no held window is written. A restart then loses them, and so may the trainer, unless
    `baseline.finish()` has been called.
    """
    aimings = baseline.aimings.values() if sound else ()
    held = {_held_path(path, each): each for aiming in aimings for each in aiming.held}
    for file, each in held.items():
        if not file.exists():
            np.savez(data := io.BytesIO(), **{f.name: getattr(each, f.name) for f in fields(Held)})
            write_atomically(file, data.getbuffer())
    write_baseline(data := io.BytesIO(), baseline)
    write_atomically(path, data.getbuffer())
    for file in _held_paths(path):
        if file not in held:
            file.unlink()


def load_checkpoint(path: Path, recipe: Recipe, heard: int) -> Baseline:
    baseline = read_baseline(path, recipe, heard)
    # Copies, since one row that outlasts thinning would keep all the others in memory.
    baseline.examples = [
        replace(e, features={spec: row.copy() for spec, row in e.features.items()}) for e in baseline.examples
    ]
    presences_db = {e.position: e.presence_db for e in baseline.examples if not e.label}
    for aiming in baseline.aimings.values():
        for file in _held_paths(path):
            # The beam can do without a window that is damaged, or that was saved just before a crash.
            with (
                suppress(OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile),
                np.load(file) as saved,
            ):
                held = Held(**{name: a if a.ndim else a.item() for name, a in saved.items()})
                if presences_db.get(held.position) == held.presence_db:
                    aiming.held.append(held)
        aiming.held.sort(key=lambda held: held.position)
    return baseline


def _held_path(path: Path, held: Held) -> Path:
    """After a crash another window can take the same position, but hardly with the same presence too."""
    return path.with_name(f"held-{held.position}-{held.presence_db:.6f}.npz")


def _held_paths(path: Path) -> list[Path]:
    return list(path.parent.glob("held-*.npz"))
