import json
import shutil
from pathlib import Path

from typer.testing import CliRunner

from edgeasd.cli.main import app
from edgeasd.model.store import model_id
from edgeasd.state.folder import StateFolder
from edgeasd.state.versions import Versions


def info(model, *options):
    return CliRunner().invoke(app, ["info", "--model", str(model), *options], catch_exceptions=False).stdout


def test_it_shows_what_a_model_heard_and_would_catch_and_its_versions(pump_model, tmp_path):
    model, versions = shutil.copytree(pump_model, tmp_path / "model"), Versions(StateFolder(tmp_path))
    for id, reason in (("older", "Learned on site."), (model_id(model), "Trained by hand.")):
        versions.path(version := versions.following(id, reason, None, [])).mkdir(parents=True)
        versions.add(version)
        versions.use(version)
    found = json.loads(info(model, "--json"))
    assert (found["heard_s"], found["window_s"], len(found["states"]), found["version"]) == (300, 10, 1, 2)
    assert [each["reason"] for each in found["versions"]] == ["Learned on site.", "Trained by hand."]
    words = info(model)
    assert f"alarm from {found['faintest']['knock']['alarm_db']:+.0f} dB" in words
    assert "5 min in 1 recording" in words and "2 (this one)" in words


def test_a_model_of_the_first_release_shows_its_feedback():
    words = info(Path(__file__).parents[1] / "released/0.1.0/state/model")
    assert "3 windows of cat taught as normal" in words and "train it again" in words
