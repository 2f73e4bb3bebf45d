"""Learning, relearning, and models that are put in place by hand."""

import sys
from dataclasses import replace

import numpy as np
import pytest

from edgeasd.errors import EdgeasdError
from edgeasd.model import store
from edgeasd.model.model import Model
from edgeasd.service.learning import trainer
from tests.service.in_process import SOUNDS, steady, trained
from tests.sounds import room

OTHER = ("whine", 80)


def test_relearning_asks_before_it_throws_progress_away(site):
    pump = site()
    assert pump.hear("healthy", 20).learning.heard_s == 20
    assert list(pump.status.offers) == ["relearn"] and "20 s" in pump.status.offers["relearn"]
    with pytest.raises(EdgeasdError, match=r"20 s .* thrown away.*confirm"):
        pump.do("relearn")
    with pytest.raises(EdgeasdError, match="no model yet"):
        pump.do("cancel-relearn")
    assert pump.health.learning.heard_s == 20
    pump.do("relearn", confirm=True)
    assert pump.health.learning.heard_s == 0


def test_a_rollback_leaves_relearning_alone_and_a_cancel_leaves_the_model_alone(pump):
    good = pump.model_id
    pump.do("normal", id=pump.alert("whine"))
    pump.do("relearn")
    pump.hear("healthy", 20)
    pump.do("rollback")
    assert (pump.model_id, pump.health.learning.heard_s) == (good, 20)
    pump.do("cancel-relearn")
    pump.restart()
    assert (pump.model_id, pump.hear("healthy").state) == (good, "monitoring")
    assert "not relearning" in pump.do("cancel-relearn")


def test_a_relearned_model_is_a_version_that_can_be_left_again(pump):
    pump.do("relearn")
    assert pump.hear("whine", 90).ok and pump.announced == [("raised", "anomaly"), ("cleared", "anomaly")]
    assert pump.status.versions[-1].reason == "Learned afresh."
    pump.do("rollback")
    assert pump.hear("whine").alerts


@pytest.mark.parametrize("silence", ["hiss", "off"])
def test_relearning_does_not_clear_a_stop(pump, silence):
    pump.do("relearn")
    pump.hear("healthy", 64)
    health = pump.hear(silence, 40)
    assert not health.ok and "waits for the alert to clear" in health.message
    pump.do("finish-learning")
    assert not pump.hear(silence, 20).ok and pump.announced == [("raised", "stopped")]
    assert pump.hear("healthy").ok


def test_a_fault_that_begins_during_relearning_is_not_learned_unasked(pump):
    good = pump.model_id
    pump.do("relearn")
    pump.hear("healthy", 64)
    pump.restart()
    health = pump.hear("knock", 40)
    assert (pump.model_id, health.ok) == (good, False) and "waits for the alert" in health.message
    assert "may become normal too" in pump.status.offers["finish-learning"]


@pytest.mark.parametrize("called_normal", [False, True])
def test_a_sound_that_alerted_and_passed_is_learned_only_if_it_was_called_normal(pump, called_normal):
    pump.do("relearn")
    pump.hear("healthy", 32)
    id = pump.alert("knock")
    pump.hear("knock", 20)
    pump.restart(killed=True)
    assert pump.hear("healthy", 12).learning.heard_s == pytest.approx(34, abs=4) and not pump.open
    if called_normal:
        pump.do("normal", id=id)
    pump.hear("healthy", 60)
    assert pump.status.versions[-1].reason == "Learned afresh."
    assert pump.hear("knock").ok == called_normal


@pytest.mark.parametrize("afterwards", ["knock", "whine"], ids=["failed repair", "new part"])
def test_relearning_asks_before_it_learns_the_sound_of_an_alarm(pump, afterwards):
    good, id = pump.model_id, pump.alert("knock")
    assert "it asks" in pump.do("relearn")
    pump.restart()
    health = pump.hear(afterwards, 100)
    if afterwards == "knock":
        assert (pump.model_id, pump.open, health.ok) == (good, [id], False)
        assert "a repair may have failed" in health.message
        with pytest.raises(EdgeasdError, match="confirm"):
            pump.do("finish-learning")
        pump.do("finish-learning", confirm=True)
    assert pump.model_id != good and pump.hear(afterwards).ok


@pytest.mark.parametrize("stopped", [False, True])
def test_a_model_put_in_by_hand_is_a_version_and_ends_learning(site, stopped):
    pump = site()
    pump.hear("healthy", 20)
    for model in (steady(), trained(OTHER)):
        if stopped:
            pump.stop()
        store.save_model(pump.model, *model)
        if stopped:
            pump.start()
        assert pump.hear("healthy", 2).state == "monitoring"
    assert [version.number for version in pump.status.versions] == [1, 2] and pump.hear("whine", 20).ok
    pump.do("rollback")
    assert pump.hear("whine").alerts


def test_a_damaged_version_or_copy_leaves_the_model_in_use(pump):
    store.save_model(pump.model, *trained(OTHER))
    pump.hear("whine", 2)
    present = pump.model_id
    next(pump.folder.versions.glob("1/baseline*")).write_text("damage")
    with pytest.raises(EdgeasdError, match="damaged"):
        pump.do("rollback")
    assert pump.model_id == present
    (pump.model / "manifest.json").write_text("{")
    assert "cannot be used" in pump.hear("whine").problems[0] and not pump.open


@pytest.mark.parametrize("score", [9.0, np.nan])
def test_a_bad_model_never_replaces_a_good_one(pump, monkeypatch, score):
    class Bad(Model):
        def judge(self, *arguments):
            return replace(super().judge(*arguments), score=score)

    good, before, id = steady()[0], pump.model_id, pump.alert("whine")
    monkeypatch.setattr(
        trainer, "train", lambda *_: Bad(**{key: getattr(good, key) for key in Model.__match_args__})
    )
    pump.do("normal")
    assert (pump.model_id, pump.open) == (before, [id]) and "trained on" in pump.health.problems[0]
    assert not pump.history.incident(id).normal


def test_a_much_deafer_model_takes_over_only_if_the_user_insists(pump):
    good = pump.model_id
    pump.do("relearn")
    for seed in range(5):  # a blower nearby, which starts up and masks the machine
        pump.hear(SOUNDS["healthy"](16, seed) + room(16, seed, -3 * seed - 3))
    health = pump.hear(SOUNDS["healthy"](60, 5) + room(60, 5, -15))
    assert (pump.model_id, health.state, health.ok) == (good, "relearning", False)
    assert "would miss too much" in health.message
    pump.restart()
    with pytest.raises(EdgeasdError, match="even if it would miss"):
        pump.do("finish-learning")
    pump.do("finish-learning", confirm=True)
    assert pump.model_id != good and not pump.health.problems


@pytest.mark.parametrize("below_db", [38, 22], ids=["usual gain", "full gain"])
def test_a_microphone_that_dies_while_it_learns_is_not_learned(site, below_db):
    pump = site(learning={"hours": 120 / 3600, "window_s": 2})
    health = pump.hear(room(130, 1, below_db))
    assert (health.state, health.learning.heard_s) == ("learning", 0) and "hiss" in health.message
    pump.hear("healthy", 70)
    health = pump.hear("hiss", 70)
    assert (health.state, health.ok, health.running) == ("monitoring", False, False)
    assert pump.announced == [("raised", "stopped")]


def test_a_recipe_that_needs_torch_is_refused_at_the_start(site, monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    with pytest.raises(EdgeasdError, match=r"(?i)torch"):
        site(learning={"recipe": "dense-ae"})
