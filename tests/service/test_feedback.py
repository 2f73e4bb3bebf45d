""" "This was normal", and every way back from it."""

import numpy as np
import pytest
import soundfile

from edgeasd.errors import EdgeasdError
from edgeasd.state.evidence import read_evidence
from tests.service.in_process import SOUNDS


def whine_db(path):
    samples = soundfile.read(path)[0]
    power = abs(np.fft.rfft(samples)) ** 2
    return 10 * np.log10(power[round(5_200 * len(samples) / 16_000)] / power.sum())


def test_a_second_press_changes_nothing_and_a_second_rollback_repeats_no_mistake(pump):
    good, id = pump.model_id, pump.alert("whine")
    pump.do("normal")
    taught = pump.model_id
    assert taught != good and pump.hear("whine").ok and pump.history.incident(id).normal
    assert "already" in pump.do("normal") and "already" in pump.do("normal", id=id[:8])
    assert pump.model_id == taught and len(pump.status.versions) == 2

    assert id[:8] in pump.status.offers["rollback"]
    pump.do("rollback")
    assert not pump.health.ok and "rollback" not in pump.status.offers
    with pytest.raises(EdgeasdError, match="no earlier model"):
        pump.do("rollback")
    assert pump.model_id == good and pump.hear("whine").alerts and not pump.history.incident(id).normal
    pump.do("rollback", version=2)
    assert pump.model_id == taught and pump.history.incident(id).normal


def test_an_earlier_alert_is_undone_while_a_later_one_stays(pump):
    good, whine = pump.model_id, pump.alert("whine")
    pump.do("normal", id=whine)
    pump.do("normal", id=(knock := pump.alert("knock")))
    with pytest.raises(EdgeasdError, match=f"name one by its id: {whine[:8]} and {knock[:8]}"):
        pump.do("undo")
    assert "faint knock like that sound is no longer caught" in pump.status.versions[-1].reason
    pump.restart(killed=True)
    pump.do("undo", id=whine)
    assert "does not count" in pump.do("undo", id=whine)
    assert [pump.history.incident(id).normal for id in (whine, knock)] == [False, True]
    assert pump.hear("knock").ok and pump.hear("whine").alerts
    pump.do("rollback")
    assert pump.model_id == good


def test_feedback_that_is_still_being_learned_can_be_repeated_and_taken_back(pump):
    good, id = pump.model_id, pump.alert("whine")
    pump.hold_training = True
    for back in ("undo", "rollback"):
        pump.do("normal")
        assert "already" in pump.do("normal") and pump.health.training
        pump.do(back)
        assert (pump.health.training, pump.model_id, pump.open) == (False, good, [id])
    pump.do("normal")
    pump.hold_training = False
    pump.restart(killed=True)
    assert pump.hear("whine").ok and pump.history.incident(id).normal


def test_a_command_from_a_stale_page_is_refused(pump):
    pump.do("normal", id=pump.alert("whine"))
    page = pump.health.revision
    pump.do("normal", id=pump.alert("knock"))
    taught = pump.model_id
    for command in ("rollback", "relearn"):
        with pytest.raises(EdgeasdError, match="changed since you last looked"):
            pump.do(command, revision=page)
    assert (pump.model_id, pump.health.state) == (taught, "monitoring")
    pump.do("mute", revision=page)
    pump.do("rollback", revision=pump.health.revision)
    assert pump.health.model_version == 2


def test_a_bare_normal_is_refused_when_two_alerts_could_be_meant(pump):
    good, whine = pump.model_id, pump.alert("whine")
    stopped = pump.alert("off")
    for _ in ("open", "ended"):
        with pytest.raises(EdgeasdError, match=f"several alerts.*{whine[:8]}.*{stopped[:8]}"):
            pump.do("normal")
        assert pump.hear("healthy", 20).ok
    assert pump.model_id == good


def test_the_normal_clip_outlives_a_restart_and_is_never_an_undone_sound(pump):
    pump.hear("healthy")
    pump.restart()
    first = pump.alert("whine")
    assert whine_db(read_evidence(pump.folder, first).normal) < -40
    pump.do("normal")
    pump.hear("whine", 60)
    pump.do("undo")
    evidence = read_evidence(pump.folder, pump.alert("whine"))
    assert whine_db(evidence.normal) < -40 < -30 < whine_db(evidence.alert)


@pytest.mark.parametrize("kept", [0, 100, 5_000])
def test_damaged_evidence_and_history_are_refused_in_words(pump, kept):
    id = pump.alert("whine")
    assert pump.hear("healthy").ok
    for path in [*(pump.folder.evidence / id).iterdir(), pump.folder.monitor]:
        path.write_bytes(path.read_bytes()[:kept])
    (alerts,) = pump.folder.history.glob("*.alerts")
    with alerts.open("a") as file:
        file.write('\n{"id": "abcd", "status": "raised", "time": 5}\n{"id": [], "status": {}}\n[\n7')
    pump.restart(killed=True)
    with pytest.raises(EdgeasdError, match="no longer kept"):
        pump.do("normal")
    with pytest.raises(EdgeasdError, match="no alert has"):
        pump.do("acknowledge", id="abcd")
    pump.do("acknowledge", id=id)
    assert [each.acknowledged for each in pump.history.incidents()] == [True] and pump.hear("healthy").ok


@pytest.mark.parametrize(("taught", "restart"), [("whine", False), ("knock", True)])
def test_of_two_open_alerts_only_the_named_sound_is_learned(pump, taught, restart):
    ids = {"whine": pump.alert("whine"), "knock": pump.alert("both")}
    if restart:
        pump.restart(killed=True)
    pump.do("normal", id=ids.pop(taught))
    assert pump.hear("both").alerts and pump.hear("healthy", 20).ok
    assert pump.hear(taught).ok and pump.hear(*ids).alerts


@pytest.mark.parametrize(("kind", "gain"), [("level", 2), ("stopped", 0.01)])
def test_other_kinds_can_be_called_normal_after_they_ended(pump, kind, gain):
    assert [alert.kind for alert in pump.hear(gain * SOUNDS["healthy"](12, 20)).alerts] == [kind]
    assert pump.hear("healthy").ok
    pump.restart()
    pump.do("normal")
    assert pump.hear(gain * SOUNDS["healthy"](12, 21)).ok


def test_ok_and_the_trend_follow_the_sound_that_is_heard_now(pump):
    assert pump.hear("healthy", 60).ok
    assert not pump.hear("whine", 2).ok and not pump.open
    assert pump.hear("whine", 240).trend.rising
    pump.do("normal")
    assert not pump.hear("whine", 4).trend and not pump.hear("whine", 60).trend.rising
    pump.do("undo")
    assert not pump.hear("whine", 2).ok
