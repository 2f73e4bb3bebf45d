"""What every shipped recipe promises. A new one is found in models/, and needs no entry here."""

import json
import subprocess
import sys
from itertools import pairwise

import numpy as np
import pytest
import soundfile

from edgeasd.audio.framing import Framing, windows
from edgeasd.audio.window import RATE_HZ, Block, Window
from edgeasd.diagnosis.observation import observe
from edgeasd.errors import EdgeasdError
from edgeasd.lab.pump import pump
from edgeasd.model.recipe import check_trainable, load_recipe, recipe_names
from edgeasd.model.store import save_model
from edgeasd.training.baseline import Baseline
from edgeasd.training.fitting import train

REPLAY = """
import atexit, sys
from edgeasd.cli.main import main
atexit.register(lambda: print(sorted({"torch", "sklearn", "onnx", "joblib"} & set(sys.modules))))
main()
"""

pytestmark = pytest.mark.parametrize("name", recipe_names())


def quick(name):
    """The recipe, with few epochs if it has any."""
    recipe = load_recipe(name)
    try:
        check_trainable(recipe)
    except EdgeasdError as error:
        pytest.skip(str(error))
    detectors = {
        n: d.model_copy(update={"epochs": 2}) if hasattr(d, "epochs") else d
        for n, d in recipe.detectors.items()
    }
    return recipe.model_copy(update={"detectors": detectors})


def baseline_of(name, seconds):
    baseline = Baseline(quick(name))
    for index, samples in enumerate(pump(seconds, 1).reshape(-1, 10 * RATE_HZ)):
        baseline.add_window(Window(samples, "train.wav", 10.0 * index))
    return baseline


def test_learns_a_minute_and_scores_alike_live_and_from_disk_with_no_training_library(name, tmp_path):
    baseline = baseline_of(name, 60)
    model = train(baseline)
    sound = np.concatenate([pump(20, 2), pump(20, 3, 1.0)])
    cuts = [0, *sorted(np.random.default_rng(0).integers(1, len(sound), 50).tolist()), len(sound)]
    blocks = (Block(sound[start:end, None], RATE_HZ, start) for start, end in pairwise(cuts))
    live = [observe(model, window).verdict.score for window in windows(blocks, Framing(10))]
    assert np.isfinite(live).all()
    assert len(set(live)) == 4

    save_model(tmp_path / "model", model, baseline)
    soundfile.write(tmp_path / "sound.wav", sound, RATE_HZ, "FLOAT")
    command = [
        sys.executable,
        "-c",
        REPLAY,
        "replay",
        tmp_path / "sound.wav",
        "--model",
        tmp_path / "model",
        "--json",
    ]
    *events, imported = subprocess.run(
        command, capture_output=True, text=True, check=True
    ).stdout.splitlines()
    replayed = [event for event in map(json.loads, events) if event["type"] == "window"]
    assert [event["score"] for event in replayed] == live
    assert set(replayed[0]["detectors"]) == set(model.recipe.detectors)
    assert imported == "[]"


def test_too_little_sound_is_refused_with_the_amount_needed(name):
    with pytest.raises(EdgeasdError, match=r"30 s.*needs.* 60 s"):
        train(baseline_of(name, 30))
