"""The run state and the speed, from topics and from a CSV file."""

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
from edgeasd.plant.log import PlantLog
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
    plant = told(running="t")
    for connection, clock.now in enumerate((0, 200, 400)):
        plant.receive(Message("t", b"OFF", retain=True), connection)
    assert plant.state().running is None and "nothing has arrived for over 5 min" in plant.problems()[0]
    plant.receive(Message("t", b"OFF", retain=True), connection)
    assert (plant.state().running, plant.problems()) == (False, [])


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
    clock.now = 61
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


def log(tmp_path, text, *sources):
    (tmp_path / "plant.csv").write_text(text, newline="")
    found = PlantLog(tmp_path / "plant.csv")
    found.check(sources or ["a.wav"])
    return found


@pytest.mark.parametrize(
    "text",
    [
        "time,running,rpm\n0,1,1450.5\n90,0,0\n",
        "\ufeffPump 1\r\n\r\nTime (s);Run state;Speed [rpm];Note\r\n"
        "s;;rpm;\r\n0,0;ON;1.450,5;x\r\n;;;\r\n90,0;OFF;0;\r\n",
        'rpm\ttime\n0\t0:01:30\n"1,450.5"\t0:00:00\n',
        "timestamp,speed\n2026-03-01T23:59:00Z,1450.5\n2026-03-02T00:00:30Z,0\n",
        "timestamp,speed\n01/03/2026 23:59:00,1450.5\n02/03/2026 00:00:30,0\n",
        "timestamp,speed\n1772409540000,1450.5\n1772409630000,0\n",
        "time,running,rpm\n0,true,1450.5\n30,,\n90,false,0\n",
    ],
)
def test_a_csv_as_it_is_really_saved(tmp_path, text):
    found = log(tmp_path, text)
    states = [found.at("a.wav", offset_s) for offset_s in (0, 89, 90, 9_000)]
    assert (states, found.problems) == ([PlantState(True, 1450.5)] * 2 + [PlantState(False, None)] * 2, [])


def test_a_csv_for_several_recordings_with_a_bad_value(tmp_path):
    sources = ["x/a.wav", "y/a.wav", "b.wav", "c.wav"]
    found = log(tmp_path, "file,rpm\nx\\a.wav,800\ny/a.wav,900\nb,Bad\n", *sources)
    assert [found.at(source, 5).rpm for source in sources] == [800, 900, None, None]
    assert "line 4: 'Bad'" in found.problems[0] and "no rows for 1 recording" in found.problems[1]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("a,b\n1,2\n", "expected a line of headings"),
        ("time,rpm\n", "no rows"),
        ("time,rpm\n0,1\nsoon,2\n", "line 3: 'soon' is not a time"),
        ("time,rpm\n14:30:00,1\n", "over an hour into the recording"),
        ("time;rpm\n0;1,450\n", "line 2: in 1,450, the mark"),
        ("time,rpm\n0,1450,5\n", "line 2: more cells"),
        ("time,running\n0,maybe\n", "line 2: 'maybe' is not ON, OFF"),
        ("file,rpm\nother.wav,1\n", "names none of the recordings"),
    ],
)
def test_a_csv_that_cannot_be_used_names_the_cause(tmp_path, text, cause):
    with pytest.raises(EdgeasdError, match=cause):
        log(tmp_path, text)
