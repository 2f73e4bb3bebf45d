import json

import numpy as np
import pytest
import soundfile
from typer.testing import CliRunner

from edgeasd.audio.window import RATE_HZ, Window
from edgeasd.cli.main import app
from edgeasd.detectors.classifiers import CLASSIFIERS
from edgeasd.errors import EdgeasdError
from edgeasd.lab.pump import LEVEL_RMS, pump
from edgeasd.model.examples import extract
from edgeasd.model.faults import FaultNamer, Faults, fit_faults, with_faults
from edgeasd.model.recipe import load_recipe
from edgeasd.model.store import load_model
from edgeasd.training.fitting import train
from edgeasd.training.storage import load_baseline


def whine(seconds, seed, hz, strength=0.5):
    tone = np.sin(2 * np.pi * hz * np.arange(seconds * RATE_HZ) / RATE_HZ)
    return (pump(seconds, seed) + strength * LEVEL_RMS * tone).astype(np.float32)


def run(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


def saved(path, samples):
    soundfile.write(path, samples, RATE_HZ)
    return path


@pytest.fixture(scope="module")
def model(pump_files, tmp_path_factory):
    folder = tmp_path_factory.mktemp("faults")
    faults = [
        f"worn bearing={pump_files / 'faulty.wav'}",
        f"whine={saved(folder / 'w.wav', whine(40, 4, 1800))}",
    ]
    done = run(
        "train",
        pump_files / "train.wav",
        "--model",
        folder / "model",
        "--fault",
        faults[0],
        "--fault",
        faults[1],
    )
    assert "Known faults: whine, worn bearing." in done.stderr
    return folder / "model"


@pytest.mark.parametrize(
    ("sound", "expected"),
    [
        (lambda: pump(50, 5, 0.2), "worn bearing"),
        (lambda: pump(50, 6, 0.8), "worn bearing"),
        (lambda: whine(50, 7, 1800, 0.3), "whine"),
        (lambda: whine(50, 8, 4700), "unknown"),
    ],
)
def test_an_alert_names_the_fault_at_any_strength_or_says_unknown(model, tmp_path, sound, expected):
    lines = run("replay", saved(tmp_path / "a.wav", sound()), "--model", model, "--json", "--jobs", 1).stdout
    (alert,) = [event for event in map(json.loads, lines.splitlines()) if event["type"] == "alert"]
    assert (alert["kind"], alert["fault"]) == ("anomaly", expected)
    assert ("no known fault" if expected == "unknown" else expected) in alert["message"]


def test_faults_change_no_score_and_survive_retraining(model, pump_model):
    window = Window(pump(10, 9, 0.3))
    plain, naming, again = load_model(pump_model), load_model(model), train(load_baseline(model))
    assert naming.judge(naming.extract(window)).score == pytest.approx(
        plain.judge(plain.extract(window)).score
    )
    assert [each.faults.name([each.extract(window)]) for each in (plain, again)] == [None, "worn bearing"]


@pytest.mark.parametrize("classifier", CLASSIFIERS)
def test_each_classifier_tells_apart_faults_that_are_alike(classifier):
    recipe = load_recipe("modulation").model_copy(update={"faults": Faults(classifier=classifier)})

    def heard(samples, label=""):
        return [
            extract(Window(x), recipe.faults.specs(), "", label) for x in samples.reshape(-1, 4 * RATE_HZ)
        ]

    examples = heard(pump(48, 1)) + heard(pump(48, 2, 0.3), "early") + heard(pump(48, 3, 0.45), "late")
    namer = FaultNamer(recipe, fit_faults(recipe, examples))
    assert [namer.name(heard(pump(12, 4, fault))) for fault in (0.3, 0.45)] == ["early", "late"]


@pytest.mark.parametrize("name", ["", " ", "Unknown", "a\x1b[2J", "x" * 65])
def test_a_name_that_would_mislead_is_refused(name):
    with pytest.raises(EdgeasdError, match="cannot name a fault"):
        with_faults(load_recipe(), [name])


def test_too_little_of_a_fault_is_refused(pump_files, tmp_path):
    short = saved(tmp_path / "short.wav", pump(20, 1, 0.5))
    with pytest.raises(EdgeasdError, match=r"the fault 'leak': 20 s.*needs 30 s"):
        run("train", pump_files / "healthy.wav", "--model", tmp_path / "model", "--fault", f"leak={short}")
    assert not (tmp_path / "model").exists()


def test_train_pools_the_ivector_space_over_a_type(pump_files, tmp_path):
    other = saved(tmp_path / "other.wav", whine(60, 1, 900))
    pool = ["--machine", "pump/1", "--with", f"pump/2={other}"]
    run(
        "train", pump_files / "healthy.wav", "--model", tmp_path / "model", "--recipe", "ivector-ocsvm", *pool
    )
    model = load_model(tmp_path / "model")
    assert sorted(name.rpartition("-")[0] for name in model.states if name.startswith("ivector")) == [
        "ivector",
        "ivector-ocsvm",
        "ivector-ocsvm",
    ]
    own, others = (model.judge(model.extract(Window(x))).score for x in (pump(10, 5), whine(10, 5, 900)))
    assert own < 1 < others
