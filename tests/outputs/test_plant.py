"""The run state and the speed, from the plant's topics."""

import json
import shutil
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from edgeasd.errors import EdgeasdError
from edgeasd.lab.pump import pump
from edgeasd.outputs.mqtt import plant_topics
from edgeasd.outputs.mqtt.connection import Message
from edgeasd.outputs.mqtt.plant_topics import PlantTopics
from edgeasd.outputs.mqtt.settings import PlantSettings
from edgeasd.plant.state import PlantState
from tests.rig import until


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(now=0)
    monkeypatch.setattr(plant_topics, "time", SimpleNamespace(monotonic=lambda: clock.now))
    return clock


def told(*payloads, **settings):
    plant = PlantTopics(PlantSettings(**settings))
    for payload in payloads:
        plant.receive(Message("t", payload), 1)
    return plant


@pytest.mark.parametrize(
    ("running", "payloads"),
    [
        (True, [b"ON", b"on\r\n", b"1", b"1.0", b"true", b"True", b'"Running"', b"7.5", b"RUN\0"]),
        (False, [b"OFF", b" off", b"0", b"0.0", b"false", b"stopped", b"\xef\xbb\xbf0"]),
        (None, [b"", b"unavailable", b"NaN", b"-1", b"65535", b"null", b'{"on": 0}', b"\xff"]),
    ],
)
def test_run_states_as_plants_write_them(running, payloads):
    for payload in payloads:
        plant = told(b"OFF", payload, running="t")
        assert (plant.state().running, bool(plant.problems())) == (running, running is None), payload


def test_keys_scales_and_a_speed_that_stands_for_the_run_state():
    run, speed = (
        {"topic": "t", "key": "motor.amps", "above": 0.5},
        {"topic": "t", "key": "v.0.Hz", "scale": 30},
    )
    plant = told(
        b'{"motor": {"amps": 0.2}, "v": [{"Hz": "-49.5"}]}', b'{"other": 1}', running=run, speed=speed
    )
    assert (plant.state(), plant.problems()) == (PlantState(False, 1485), [])
    assert told(b'{"a.b": true}', running={"topic": "t", "key": "a.b"}).state().running
    speeds = [told(payload, speed="t").state() for payload in (b"1450 rpm", b"0", b"1e9", b"true")]
    assert speeds == [PlantState(True, 1450), PlantState(False, None), PlantState(), PlantState()]


@given(
    st.binary(max_size=40) | st.sampled_from([b"[" * 100_000, b'{"a": 1e999}', b'{"a": [[]]}', b"9" * 5_000])
)
def test_no_payload_raises_or_gives_an_absurd_speed(payload):
    for key in (None, "a", "a.0"):
        plant = told(payload, running={"topic": "t", "key": key}, speed={"topic": "t", "key": key})
        assert 0 < (plant.state().rpm or 1) <= 200_000 and all(len(each) < 200 for each in plant.problems())


def test_a_retained_off_is_not_renewed_by_reconnecting(clock):
    plant = told(running="t", stale_s=300)
    for connection, clock.now in enumerate((0, 200, 400)):
        plant.receive(Message("t", b"OFF", retain=True), connection)
    assert plant.state().running is None and "nothing has arrived for over 5 min" in plant.problems()[0]
    plant.receive(Message("t", b"OFF", retain=True), connection)
    assert (plant.state().running, plant.problems()) == (False, [])


def test_what_is_published_only_on_change_holds(clock):
    plant = told(running={"topic": "t", "key": "run"})
    for clock.now, run in ((0, 1), (10, 1), (20, 1), (30, 1), (40, 0), (45, 0), (100, 0), (400, 0)):
        plant.receive(Message("t", b'{"run": %d}' % run), 1)
    clock.now = 48 * 3600
    assert (plant.state().running, plant.problems()) == (False, [])


def test_a_controller_that_publishes_by_the_clock_may_be_late_but_not_dead(clock):
    plant = told(running="t")
    for clock.now in (0, 300, 601, 903):
        plant.receive(Message("t", b"OFF"), 1)
    clock.now += 700
    assert (plant.state().running, plant.state().every_s, plant.problems()) == (False, 302, [])
    clock.now += 300
    assert plant.state().running is None and "nothing has arrived for over 15 min" in plant.problems()[0]


def kepware(**tags):
    entries = [{"id": f"Line.{id}", "v": value or 0, "q": value is not None} for id, value in tags.items()]
    return json.dumps({"timestamp": 1, "values": entries}).encode()


@pytest.mark.parametrize("key", ["values.v", "values.0.v"])
def test_a_tag_is_found_by_its_name_and_only_good_quality_counts(key):
    source = {"topic": "t", "key": key, "tag": "Line.Run"}
    plant = told(kepware(Fault=0, Run=1), kepware(Fault=0), running=source)
    assert (plant.state().running, plant.problems()) == (True, [])
    plant.receive(Message("t", kepware(Run=None)), 1)
    assert plant.state().running is None and "its quality is 'False'" in plant.problems()[0]


def test_a_position_in_a_list_of_tags_is_used_only_while_it_means_one_tag():
    source = {"topic": "t", "key": "values.0.v"}
    assert told(kepware(Run=1, Fault=0), kepware(Run=0), running=source).state().running is False
    assert told(kepware(Run=None), running=source).state().running is None
    plant = told(kepware(Run=1), kepware(Fault=0), kepware(Run=0), running=source)
    assert plant.state().running is None and "name one with 'tag'" in plant.problems()[0]


def test_an_off_that_is_published_for_ever_is_given_up(clock):
    plant = told(running="t", longest_off_h=1)
    for clock.now in range(0, 3_800, 100):
        plant.receive(Message("t", b"0"), 1)
    assert plant.state().running is None and "off for over 1 h" in plant.problems()[0]
    plant.receive(Message("t", b"1"), 1), plant.receive(Message("t", b"0"), 1)
    assert (plant.state().running, plant.problems()) == (False, [])


def test_a_wrong_topic_or_key_is_named(clock):
    plant = told(b'{"run": 1}', running={"topic": "t", "key": "running"}, speed="typo")
    assert plant.problems() == []
    clock.now = 361
    run, speed = plant.problems()
    assert "no message has the key 'running'" in run and "speed on typo" in speed


def test_through_a_broker(mosquitto, machine):
    mosquitto.subscribe().publish("plc/pump1", '{"rpm": 1450}', retain=True)
    started = machine(mosquitto.url, plant={"speed": {"topic": "plc/pump1", "key": "rpm"}})
    until(lambda: started.plant.state() == PlantState(True, 1450))
    with pytest.raises(EdgeasdError, match="no broker"):
        machine(plant={"running": "plc/pump1"})


def test_the_daemon_blames_no_sound_on_a_machine_that_is_off(mosquitto, daemon, feed, pump_model, tmp_path):
    subscriber, model = mosquitto.subscribe(), shutil.copytree(pump_model, tmp_path / "model")
    subscriber.publish("plc/run", "OFF", retain=True)
    run = daemon("--mqtt", mosquitto.url, model=model, audio=feed.audio, plant={"running": "plc/run"})
    run.until(lambda: b"online" in subscriber.payloads("availability"))
    feed.play(pump(11, 3, 0.4))
    assert run.wait("window")["condition"] == "off"
    subscriber.publish("plc/run", "unavailable")
    run.until(lambda: "run state on plc/run is not used" in str(run.events("health")))
    feed.play(pump(11, 4, 0.4))
    assert run.wait("window", 2)["condition"] == "anomaly"
