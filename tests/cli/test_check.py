import csv
import json
from dataclasses import replace

import numpy as np
import pytest
import soundfile
import soxr
from hypothesis import given
from hypothesis import strategies as st
from typer.testing import CliRunner

import edgeasd
from edgeasd.cli.main import app
from edgeasd.errors import EdgeasdError
from edgeasd.model.calibration import Calibration
from edgeasd.monitor.settings import AlertSettings
from edgeasd.offline.file_verdict import FileThreshold
from edgeasd.training.window_length import recipe_for
from tests.sounds import added, faulty, healthy, knocks, learned, room


def run(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


@pytest.fixture
def check(pump_model):
    return lambda *arguments: run("check", *arguments, "--model", pump_model, "--jobs", 1)


def written(folder, sounds):
    for name, sound in sounds.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        soundfile.write(folder / name, sound, 16_000)
    return folder


def test_each_file_gets_its_own_verdict_and_what_cannot_be_judged_never_passes(check, tmp_path):
    well = healthy(20)
    files = {
        "a bad.wav": (faulty(20), "fail", "anomaly"),
        "b well.wav": (well, "pass", "normal"),
        "c last half second.wav": (np.r_[well, well[:8000] + knocks(0.5, 90, 0.1)], "fail", "anomaly"),
        "d stopped.wav": (room(20), "fail", "stopped"),
        "e louder.wav": (2 * well, "pass", "level"),
        "f far louder.wav": (4 * well, "fail", "level"),
        "g zeros.wav": (0 * well, "unusable", "microphone"),
        "h dies.wav": (np.r_[well, 0 * well], "unusable", "microphone"),
        "i bad and dies.wav": (np.r_[faulty(20), 0 * well], "fail", "anomaly"),
        "ij too fast.wav": (soxr.resample(healthy(30), 21_000, 16_000), "fail", "speed"),
        "j short.wav": (well[:16_000], "unusable", "short"),
    }
    written(tmp_path, {name: sound for name, (sound, _, _) in files.items()})
    done = check(tmp_path, tmp_path / "gone.wav", "--json")
    found = list(map(json.loads, done.stdout.splitlines()))
    expected = [tuple(rest) for _, *rest in files.values()] + [("unusable", "unreadable")]
    assert [(each["verdict"], each["condition"]) for each in found] == expected
    assert "a new knock 88." in found[0]["reason"] and "all zeros" in found[6]["reason"]
    assert (found[6]["score"], found[7]["duration_s"], done.exit_code) == (None, 40, 3)
    assert check(tmp_path / "b well.wav", tmp_path / "g zeros.wav").exit_code == 1
    assert check(*[tmp_path / "b well.wav"] * 2).stderr == "2 files: 2 pass.\n"


def test_a_file_that_would_raise_an_alarm_fails_however_long_it_is(check, tmp_path):
    late = np.r_[np.tile(healthy(60), 15), faulty(50, 0.1)]
    fast = 4 * soxr.resample(healthy(70), 1.08, 1)
    found = map(
        json.loads, check(written(tmp_path, {"a.wav": late, "b.wav": fast}), "--json").stdout.splitlines()
    )
    assert [(each["verdict"], each["conditions"]) for each in found] == [
        ("fail", ["anomaly"]),
        ("fail", ["level", "speed"]),
    ]


def test_a_machine_that_hardly_runs_is_not_called_normal(tmp_path):
    cycles = np.concatenate([np.r_[healthy(60, seed), room(40, seed)] for seed in (1, 4, 5)])
    written(tmp_path, {"train.wav": cycles, "brief.wav": np.r_[room(80), healthy(10), room(90, 1)]})
    (found,) = edgeasd.train(tmp_path / "train.wav").check(tmp_path / "brief.wav")
    assert (found.verdict, found.condition) == ("unusable", "off") and "too little" in found.reason


def test_the_table_and_the_csv_keep_names_as_text(check, tmp_path, monkeypatch):
    monkeypatch.chdir(written(tmp_path, {"=1+1,\x1b[2J.wav": healthy(20)}))
    done = check(".", "--csv", "out/units.csv")
    assert done.exit_code == 0
    assert done.stdout.splitlines()[1].split()[:2] == ["=1+1,?[2J.wav", "pass"]
    (row,) = csv.DictReader((tmp_path / "out/units.csv").open(newline=""))
    assert (row["file"], row["verdict"]) == ("'=1+1,\x1b[2J.wav", "pass")
    assert float(row["score"]) < float(row["threshold"])
    for name, cause in {
        "unit.wav": "name of a recording",
        "out": "cannot write",
        "/dev/full": "No space",
    }.items():
        with pytest.raises(EdgeasdError, match=cause):
            check(".", "--csv", name)


def test_no_sound_is_blamed_on_a_machine_that_the_plant_calls_off(check, pump_model, tmp_path):
    takes = written(tmp_path / "takes", {"off.wav": faulty(20), "on.wav": faulty(20)})
    (plant := tmp_path / "plant.csv").write_text("file,running\noff.wav,0\non.wav,1\n")
    found = list(map(json.loads, check(takes, "--plant", plant, "--json").stdout.splitlines()))
    assert "heard running in 2 windows that went unjudged" in found[0]["reason"]
    assert [(each["verdict"], each["condition"]) for each in found] == [
        ("unusable", "off"),
        ("fail", "anomaly"),
    ]
    replayed = run("replay", takes, "--model", pump_model, "--plant", plant, "--json", "--jobs", 1).stdout
    assert [json.loads(line)["condition"] for line in replayed.splitlines()] == ["off"] * 2 + ["anomaly"] * 2


def test_a_configs_bearings_are_named_in_verdicts_and_alerts(check, pump_files, pump_model, tmp_path):
    (config := tmp_path / "config.yaml").write_text("rpm: 1482\nbearings: {drive end: 6205}\n")
    unit, named = pump_files / "faulty.wav", "a damaged outer race in the bearing 6205 (drive end)"
    assert named in check(unit, "--config", config).stdout
    assert named in run("replay", unit, "--model", pump_model, "--config", config, "--jobs", 1).stdout


def test_a_long_healthy_file_is_no_likelier_to_fail_than_a_short_one():
    tail, rate = 0.25, 0.04
    threshold, random = FileThreshold(1, tail, 10), np.random.default_rng(0)
    for windows in (1, 10, 300):
        files = (rate / random.random((3000, windows))) ** tail
        failed = np.mean([bool(threshold.exceeded(scores[scores > 1], 10 * windows)) for scores in files])
        assert rate * 0.7 < failed < rate * 1.3


@pytest.mark.parametrize(
    ("top", "count", "single"), [(0.5, 299, 1), (0.5, 300, 0.8), (0.8, 300, 0.91), (2, 300, 1)]
)
def test_plenty_of_tight_held_out_scores_lower_the_threshold_of_a_short_file(top, count, single):
    model = learned()
    scale = model.calibration.scales[""].model_copy(update={"held_out": np.linspace(0, top, count).tolist()})
    model = replace(model, calibration=Calibration(scales={"": scale}))
    assert FileThreshold.of(model, AlertSettings(sensitivity=2)).at(10) == pytest.approx(
        single / 2, abs=0.005
    )


@given(st.integers(1, 1000), st.floats(1.01, 3), st.floats(0.1, 1))
def test_a_file_that_is_over_the_threshold_throughout_fails_at_any_length(windows, score, tail):
    assert FileThreshold(1, tail, 10).exceeded([score] * windows, 10 * windows)


@pytest.mark.parametrize(
    ("lengths_s", "window_s"),
    [([3, 4, 5], 1), ([6.4] * 3, 6), ([3, 4, 4, 15], 1), ([0.5, 10, 10], 10), ([3, 90], 10)],
)
def test_training_picks_a_window_that_fits_most_of_the_sound(tmp_path, lengths_s, window_s):
    written(tmp_path, {f"{i}.wav": np.zeros(round(16_000 * s)) for i, s in enumerate(lengths_s)})
    recipe, note = recipe_for("default", None, tmp_path.iterdir())
    assert (recipe.window_s, bool(note)) == (window_s, window_s != 10)
    assert recipe_for("default", 3, tmp_path.iterdir()) == (recipe.model_copy(update={"window_s": 3}), None)


def test_short_clips_need_no_option_and_a_bad_last_second_fails(tmp_path):
    clips = np.split(healthy(120), np.cumsum([3, 4, 5] * 10)[:-1] * 16_000)
    written(tmp_path, {f"train/{i}.wav": clip for i, clip in enumerate(clips[:24])})
    written(tmp_path, {f"well/{i}.wav": clip for i, clip in enumerate(clips[24:])})
    written(tmp_path, {"bad.wav": added(clips[-1][:-5000], knocks(1, 90), 3.7)})
    model = edgeasd.train(tmp_path / "train")
    assert [each.verdict for each in model.check([tmp_path / "well", tmp_path / "bad.wav"])] == [
        "pass"
    ] * 6 + ["fail"]
