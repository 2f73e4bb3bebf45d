"""What release 0.1.0 stored still opens whole. The files hold synthetic sound and are never rewritten."""

import json
import shutil
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
import soundfile

from edgeasd.lab.pump import pump
from edgeasd.model.recipe import load_recipe
from edgeasd.model.store import load_model, model_id
from edgeasd.state.control import Control
from edgeasd.state.evidence import read_evidence
from edgeasd.state.folder import StateFolder
from edgeasd.state.history import History
from edgeasd.training.storage import load_baseline
from tests.rig import PATIENCE_S, until
from tests.service.in_process import Pump

FROZEN = Path(__file__).with_name("0.1.0")
CALLED_NORMAL, STILL_OPEN = "d857734928564c9fbc68bccc04a30170", "2336598255da4291b69614687ce77ded"


@pytest.fixture
def folder(tmp_path):
    return StateFolder(shutil.copytree(FROZEN / "state", tmp_path / "state"))


@pytest.mark.parametrize(("name", "model"), [("model", "model"), ("state", "state/model")])
def test_replay_gives_the_scores_that_it_gave_then(edgeasd, tmp_path, name, model):
    by_gain = json.loads((FROZEN / "scores.json").read_text())[name]
    sound = np.r_[pump(20, 7), pump(20, 8, 0.4)]
    for gain_db in by_gain:
        soundfile.write(tmp_path / f"{gain_db}.wav", sound * 10 ** (float(gain_db) / 20), 16_000, "FLOAT")
    files = [tmp_path / f"{gain_db}.wav" for gain_db in by_gain]
    events = map(
        json.loads, edgeasd("replay", *files, "--model", FROZEN / model, "--json").stdout.splitlines()
    )
    scores = [event["score"] for event in events if event["type"] == "window"]
    for (gain_db, then), now in zip(by_gain.items(), np.split(np.array(scores), len(by_gain)), strict=True):
        np.testing.assert_allclose(now, then, atol=0.03 if float(gain_db) else 0.005)


def test_the_history_and_the_evidence_open(folder):
    history = History(folder)
    assert folder.name() == "pump1"
    assert sum(rows["count"].sum() for rows in history.windows(0, 2**33)) == 14
    assert history.series(0, 2**33, 10)["count"].sum() == 14
    still_open, called_normal = history.incidents()
    assert (still_open.raised.id, still_open.cleared, still_open.acknowledged) == (STILL_OPEN, None, True)
    assert (called_normal.raised.id, called_normal.normal) == (CALLED_NORMAL, True) and called_normal.cleared
    assert still_open.raised.explanation.knock_hz == 88.5
    for id in (CALLED_NORMAL, STILL_OPEN):
        evidence = read_evidence(folder, id)
        assert soundfile.info(evidence.alert).duration >= 6 and soundfile.info(evidence.normal).duration == 2


def test_the_daemon_carries_on_from_it(folder, daemon, feed, mosquitto):
    subscriber = mosquitto.subscribe()
    daemon("--mqtt", mosquitto.url, state_dir=folder.path, name="pump1", audio=feed.audio)
    until(lambda: len(subscriber.events("alert")) == 3, "the waiting alerts")
    sent = [(alert["id"], alert["status"]) for alert in subscriber.events("alert")]
    assert sent == [(CALLED_NORMAL, "raised"), (CALLED_NORMAL, "cleared"), (STILL_OPEN, "raised")]
    control = Control(folder, PATIENCE_S)
    health = control.status().health
    assert [(alert.id, alert.acknowledged) for alert in health.alerts] == [(STILL_OPEN, True)]
    assert (health.learning.heard_s, health.problems) == (12, [])

    assert [version.normal for version in control.status().versions] == [[], [CALLED_NORMAL]]

    control.do("rollback")
    assert model_id(folder.path / "model") == model_id(FROZEN / "state/previous")
    assert not History(folder).incident(CALLED_NORMAL).normal
    assert control.status().health.learning.heard_s == 12


def test_its_feedback_can_be_undone_and_added_to(folder):
    def taught():
        return {example.recording for example in load_baseline(site.model).examples if example.pinned}

    with closing(Pump(folder.path)) as site:
        site.do("normal", id=STILL_OPEN)
        assert not site.open and len(taught()) == 2
        site.do("undo", id=CALLED_NORMAL)
        assert taught() == {STILL_OPEN} and not site.health.problems
        assert [each.normal for each in site.history.incidents()] == [True, False]


def test_relearning_brings_the_present_default(tmp_path):
    old = load_model(shutil.copytree(FROZEN / "model", tmp_path / "state/model")).recipe
    with closing(Pump(tmp_path / "state")) as site:
        site.do("relearn")
        site.hear("healthy", 40)
        site.restart()
        site.hear("healthy", 60)
        assert load_model(site.model).recipe == load_recipe("default", old.window_s) != old


def test_a_first_learning_carries_on_with_the_features_that_it_began_with(folder):
    for model in ("model", "previous"):
        shutil.rmtree(folder.path / model)
    with closing(Pump(folder.path)) as site:
        assert site.health.learning.heard_s == 12
        site.hear("healthy", 80)
        assert site.health.state == "monitoring"
