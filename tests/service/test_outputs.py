"""What reaches the daemon's outputs, and what happens when one fails."""

import pytest

from edgeasd.events.base import Event
from edgeasd.outputs.background import Background
from edgeasd.outputs.base import DaemonOutput
from tests.rig import until
from tests.service.in_process import steady


@pytest.mark.parametrize("method", ["start", "emit", "problems", "counters", "close"])
def test_an_output_that_raises_is_named_and_stops_nothing(site, method):
    def fail(*_):
        raise RuntimeError("https://user:hunter2@example.org")

    pump = site(steady(), [type("Pager", (DaemonOutput,), {"title": "The pager", method: fail})()])
    id = pump.alert("whine")
    pump.restart()
    assert pump.announced == [("raised", "anomaly")] and pump.history.incident(id) and pump.open == [id]
    assert pump.health.problems == ["The pager failed: RuntimeError."] * (method != "close")


def test_a_background_output_survives_a_failure_and_is_closed():
    calls = []

    class Flaky:
        def emit(self, event):
            calls.append(event.name)
            assert event.name != "bad"

        def close(self):
            calls.append("closed")

    output = Background(Flaky(), "Printing")
    output.emit(Event(type="x", name="bad"))
    assert until(lambda: list(output.problems())) == ["Printing failed: AssertionError."]
    output.emit(Event(type="x", name="good"))
    output.close()
    until(lambda: calls == ["bad", "good", "closed"])
    assert not list(output.problems())


def test_the_end_of_a_mute_announces_only_what_it_held_back(pump):
    pump.alert("whine")
    pump.do("mute")
    stopped = pump.alert("off")
    assert pump.announced == [("raised", "anomaly")] and pump.history.incident(stopped)
    for command in ("unmute", "unmute", "mute", "unmute"):
        pump.do(command)
    assert pump.announced == [("raised", "anomaly"), ("raised", "stopped")]
    assert next(pump.folder.history.glob("*.alerts")).read_text().count('"raised"') == 2


def test_a_note_stays_with_its_alert(pump):
    id = pump.alert("whine")
    pump.do("acknowledge", note=" Belt\nordered ")
    pump.do("acknowledge")
    pump.restart(killed=True)
    assert pump.health.alerts[0].note == pump.history.incident(id).note == "Belt ordered"


def test_a_lost_outbox_is_a_problem(pump):
    pump.stop()
    pump.folder.outbox.write_bytes(b"damage" * 1_000)
    pump.start()
    assert "outbox" in " ".join(pump.hear("healthy").problems).lower()
