import json
import re
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest
import soundfile
from typer.testing import CliRunner

import edgeasd
from edgeasd.cli.main import app
from edgeasd.lab.pump import pump


@pytest.fixture(scope="module")
def model(pump_model):
    return edgeasd.load(pump_model)


def test_the_examples_in_the_docs_run(pump_files, tmp_path, monkeypatch, capsys):
    (tmp_path / "normal").mkdir()
    soundfile.write(tmp_path / "normal/take.wav", pump(120, 1), 16_000)
    (tmp_path / "unit.wav").symlink_to(pump_files / "faulty.wav")
    clips = {"train/a": pump(60, 4), "test/normal/b": pump(20, 5), "test/anomaly/c": pump(20, 6, 0.4)}
    for name, sound in clips.items():
        (tmp_path / "dataset" / name).parent.mkdir(parents=True)
        soundfile.write(tmp_path / f"dataset/{name}.wav", sound, 16_000)
    (tmp_path / "state").symlink_to(Path(__file__).parent / "released/0.1.0/state")
    monkeypatch.chdir(tmp_path)
    examples = re.findall(
        r"```python\n(.*?)```", (Path(__file__).parents[1] / "docs/python.md").read_text(), re.S
    )
    exec("\n".join(examples), made := {})
    assert (made["bearings"][0]["finding"], made["accuracy"][0]["auc"]) == ("outer-race", 1)
    assert (np.diff(made["scores"]["time"]).astype(int) >= 0).all() and made["scores"]["anomalous"].any()
    printed = capsys.readouterr().out
    assert "raised alarm The machine sounds wrong" in printed and "too short" in printed
    if find_spec("pandas"):
        import pandas

        tables = [made[name] for name in ("features", "bearings", "accuracy", "alerts")]
        assert [len(pandas.DataFrame(table)) for table in [*tables, made["line"].tradeoffs]] == [
            6,
            1,
            1,
            2,
            5,
        ]
        assert pandas.DataFrame(made["scores"]).set_index("time").score.resample("D").max().iloc[0] > 1


def test_importing_loads_nothing_else():
    code = "import sys, edgeasd; print({'numpy', 'pydantic', 'edgeasd.api'} & set(sys.modules))"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "set()\n"


def test_the_api_check_and_replay_give_the_same_scores(model, pump_model, tmp_path):
    path = tmp_path / "take.wav"
    soundfile.write(path, np.r_[pump(20, 7, rate_hz=44_100), pump(3, 8, 0.5, 44_100)], 44_100)

    def printed(command):
        done = CliRunner().invoke(
            app, [command, str(path), "--model", str(pump_model), "--json", "--jobs", "1"]
        )
        return list(map(json.loads, done.stdout.splitlines()))

    replayed = [(each["offset_s"], each["score"]) for each in printed("replay") if each["type"] == "window"]
    assert [offset_s for offset_s, _ in replayed] == [0, 10, 13]
    for dtype in ("float64", "int16", "int32"):
        results = model.score(soundfile.read(path, dtype=dtype)[0], rate_hz=44_100)
        assert [(result.offset_s, result.score) for result in results] == replayed
    (checked,) = printed("check")
    assert checked["score"] == max(score for _, score in replayed)
    assert [checked] == [verdict.model_dump(mode="json") for verdict in model.check(path)]
    model.save(tmp_path / "copy")
    assert edgeasd.load(tmp_path / "copy").check(path) == model.check(path)


@pytest.mark.parametrize(
    ("samples", "rate_hz", "cause"),
    [
        (np.zeros((2, 160_000)), 16_000, r"\(frames, channels\)"),
        (np.zeros(160_000), 16_000, "all zeros"),
        (np.full(160_000, np.nan), 16_000, "not numbers"),
        (np.zeros(160_000, np.uint8), 16_000, "floating point"),
        (30_000 * pump(10), 16_000, "full scale"),
        (np.ones(160_000), 16, "outside the limits"),
        ([], 16_000, "too short"),
    ],
)
def test_samples_that_cannot_be_scored_are_refused_with_the_cause(model, samples, rate_hz, cause):
    with pytest.raises(edgeasd.EdgeasdError, match=cause):
        model.score(samples, rate_hz=rate_hz)


def test_arrays_are_taken_in_every_usual_form(model):
    sound = pump(10, 5)
    forms = [(sound, 16_000), [sound], list(sound), sound[:, None], {"A1": sound}, np.array([sound[:, None]])]
    found = [each for form in forms for each in model.check(form, 16_000)]
    assert [each.file for each in found] == [
        "samples",
        "samples[0]",
        "samples",
        "samples",
        "A1",
        "samples[0]",
    ]
    assert len({each.score for each in found}) == 1 and found[0].verdict == "pass"


@pytest.mark.parametrize(
    ("sounds", "rate_hz", "cause"),
    [
        (np.zeros(100), None, "needs its sample rate"),
        (np.zeros(100), 0.5, "whole number"),
        (np.zeros((3, 160_000)), 16_000, r"list\(samples\)"),
        (None, 16_000, "expected a path"),
        ([np.zeros(100), None], 16_000, r"samples\[1\]: "),
    ],
)
def test_train_and_check_name_what_is_wrong_with_their_sound(model, sounds, rate_hz, cause):
    for function in (edgeasd.train, model.check):
        with pytest.raises(edgeasd.EdgeasdError, match=cause):
            function(sounds, rate_hz)
