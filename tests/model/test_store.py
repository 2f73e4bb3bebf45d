import json
import os
import shutil
from pathlib import Path

import numpy as np
import pytest

from edgeasd.audio.window import Window
from edgeasd.errors import EdgeasdError
from edgeasd.lab.pump import pump
from edgeasd.model import store
from edgeasd.model.recipe import load_recipe
from edgeasd.training import fitting
from edgeasd.training.baseline import Baseline
from edgeasd.training.storage import load_baseline

WINDOW = Window(pump(10, seed=99, fault=0.2))


def score(model):
    return model.judge(model.extract(WINDOW)).score


@pytest.fixture(scope="module")
def other():
    baseline = Baseline(load_recipe())
    for seed in range(8):
        baseline.add_window(Window(pump(10, seed), f"é {seed}.wav", 10.0 * seed))
    return fitting.train(baseline), baseline


@pytest.fixture
def folder(pump_model, tmp_path):
    return shutil.copytree(pump_model, tmp_path / "model")


def test_a_saved_model_scores_as_it_did_and_keeps_its_baseline(other, tmp_path):
    model, baseline = other
    store.save_model(tmp_path / "a" / "b", model, baseline)
    assert score(store.load_model(tmp_path / "a" / "b")) == score(model)
    again = load_baseline(tmp_path / "a" / "b")
    assert [(e.recording, e.offset_s) for e in again.examples if not e.synthetic] == [
        (f"é {i}.wav", 10 * i) for i in range(8)
    ]
    assert score(fitting.train(again)) == score(model)


def test_saving_replaces_the_old_model_and_leaves_other_files(other, folder):
    (folder / "notes.txt").write_text("north pump")
    store.save_model(folder, *other)
    named = json.loads((folder / "manifest.json").read_text())["sha256"]
    assert {path.name for path in folder.iterdir()} == {"manifest.json", "notes.txt", *named}


def test_a_failure_at_any_write_leaves_a_whole_model(other, pump_model, tmp_path, monkeypatch):
    old, new, fsync = score(store.load_model(pump_model)), score(other[0]), os.fsync
    outcomes = []
    while new not in outcomes:
        folder = shutil.copytree(pump_model, tmp_path / str(len(outcomes)))
        allowed = iter(range(len(outcomes)))

        def failing(descriptor, allowed=allowed):
            if next(allowed, None) is None:
                raise OSError(28, "No space left on device")
            fsync(descriptor)

        monkeypatch.setattr(os, "fsync", failing)
        with pytest.raises(EdgeasdError, match="No space left"):
            store.save_model(folder, *other)
        outcomes.append(score(store.load_model(folder)))
    assert len(outcomes) > 4
    assert set(outcomes[:-1]) == {old}


@pytest.mark.parametrize("harm", ["delete", "truncate", "flip"])
def test_damage_to_any_file_is_named(folder, harm):
    for path in list(folder.iterdir()):
        whole = path.read_bytes()
        if harm == "delete":
            path.unlink()
        elif harm == "truncate":
            path.write_bytes(whole[: len(whole) // 2])
        else:
            path.write_bytes(
                bytes([whole[0] ^ 1]) + whole[1:] if path.suffix != ".json" else whole.replace(b"7", b"8")
            )
        with pytest.raises(EdgeasdError, match=path.name):
            store.load_model(folder)
        path.write_bytes(whole)


def test_a_newer_format_asks_for_an_upgrade(folder):
    (folder / "manifest.json").write_text(json.dumps({"format": store.FORMAT + 1}))
    with pytest.raises(EdgeasdError, match="upgrade edgeasd"):
        store.load_model(folder)


def test_feature_code_that_has_drifted_is_refused(folder, monkeypatch):
    spec = store.load_model(folder).recipe.specs()[0]
    compute = type(spec).compute
    monkeypatch.setattr(type(spec), "compute", lambda *both: compute(*both) * np.float32(1.2))
    with pytest.raises(EdgeasdError, match=f"computes .*{spec.kind}.* differently"):
        store.load_model(folder)


def test_another_programs_manifest_and_a_plain_file_are_not_overwritten(other, tmp_path):
    (tmp_path / "manifest.json").write_text('{"name": "an app"}')
    with pytest.raises(EdgeasdError, match="another program"):
        store.save_model(tmp_path, *other)
    with pytest.raises(EdgeasdError, match="not a folder"):
        store.save_model(tmp_path / "manifest.json", *other)
    assert (tmp_path / "manifest.json").read_text() == '{"name": "an app"}'


def test_a_model_of_format_1_scores_as_when_it_was_written_and_retrains():
    folder = Path(__file__).parents[1] / "released/0.1.0/model"
    assert score(store.load_model(folder)) == pytest.approx(2.037, abs=0.005)
    assert score(fitting.train(load_baseline(folder))) > 1
