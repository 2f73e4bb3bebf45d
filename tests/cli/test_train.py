import json
import shutil

import numpy as np
import pytest
import soundfile

from edgeasd.lab.pump import pump
from edgeasd.model.store import load_model


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_a_minute_is_enough_but_is_said_not_to_be_firm(edgeasd, pump_files, tmp_path):
    sounds = tmp_path / "pompe à eau"
    sounds.mkdir()
    shutil.copy(pump_files / "healthy.wav", sounds / "Prise 1.WAV")
    soundfile.write(sounds / "last bit.wav", pump(3), 16_000)
    (sounds / "notes.txt").write_text("north pump")
    done = edgeasd("train", sounds, "--model", tmp_path / "model", "--json")
    assert done.returncode == 0, done.stderr
    assert "last bit.wav: too short" in done.stderr
    assert "firm" in done.stderr
    summary = json.loads(done.stdout)
    assert (summary["heard_s"], summary["firm"]) == (60, False)


def test_the_window_length_belongs_to_the_model(edgeasd, pump_files, tmp_path):
    assert edgeasd("train", pump_files / "healthy.wav", "--model", tmp_path, "--window", 2).returncode == 0
    assert load_model(tmp_path).recipe.window_s == 2


@pytest.mark.parametrize(
    ("samples", "options", "message"),
    [
        (pump(50), [], "too little"),
        (np.zeros(16_000 * 70), [], "too little"),
        (np.append(pump(70), np.nan), [], "take.wav: a sample at 70.00 s"),
        (pump(70), ["--recipe", "defualt"], "did you mean 'default'"),
        (pump(70), ["--window", "0"], "window_s"),
    ],
    ids=["short", "silent", "nan", "recipe", "window"],
)
def test_a_failed_train_leaves_the_model_as_it_was(edgeasd, pump_model, tmp_path, samples, options, message):
    model = shutil.copytree(pump_model, tmp_path / "model")
    soundfile.write(tmp_path / "take.wav", samples, 16_000, "FLOAT")
    done = edgeasd("train", tmp_path / "take.wav", "--model", model, *options)
    assert done.returncode == 1
    assert message in done.stderr
    assert contents(model) == contents(pump_model)
