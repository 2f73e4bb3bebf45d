"""Alerts arrive through brokers that are limited or strict, and what a broker refuses is said."""

import re
import signal
import sqlite3
import subprocess
from contextlib import closing
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from edgeasd.events.health import Counters, HealthEvent
from edgeasd.outputs.mqtt import connection, presence, session
from edgeasd.outputs.mqtt.shorten import shorten
from tests.outputs.machine import alert, opened
from tests.rig import free_port, program, until

OWN = "topic readwrite edgeasd/pump1/#\n"
both_versions = pytest.mark.parametrize("version", ["5", "3.1.1"])


@pytest.fixture
def reach(old, version):
    return lambda broker: broker.url if version == "5" else old(broker).url


@pytest.fixture
def impatient(monkeypatch):
    """For tests in which an answer never comes."""
    monkeypatch.setattr(session, "ECHO_S", 0.3)


def online(subscriber, times=1):
    until(lambda: subscriber.payloads("availability").count(b"online") >= times, "online")


def arrives(subscriber, pump, **fields):
    return subscriber.wait("alert", id=pump.post(**fields).id)


@both_versions
def test_the_documented_access_rules_are_enough(broker, machine, reach, tmp_path):
    page = (Path(__file__).parents[2] / "docs/mqtt.md").read_text()
    rules = "\n".join(re.findall(r"^    ((?:user|topic) .*)$", page, re.MULTILINE))
    (tmp_path / "passwords").touch()
    for user in re.findall(r"user (.*)", rules):
        subprocess.run([program("mosquitto_passwd"), "-b", tmp_path / "passwords", user, "pw"], check=True)
    server = broker(f"password_file {tmp_path}/passwords", rules=rules)
    desk = server.subscribe("edgeasd/#", login=("desk", "pw"))
    pump = machine(reach(server), mqtt={"username": "pump1", "password": "pw", "commands": True})
    arrives(desk, pump)
    online(desk)
    desk.publish("edgeasd/pump1/command", "acknowledge")
    desk.wait("reply", ok=True)
    assert (pump.doctor(), pump.problems, pump.commands) == ("", "", [b"acknowledge"])


@both_versions
def test_without_retained_messages(broker, machine, reach, monkeypatch):
    monkeypatch.setattr(presence, "REPEAT_S", 0.2)
    server = broker("retain_available false")
    subscriber, pump = server.subscribe(), machine(reach(server))
    arrives(subscriber, pump)
    online(subscriber)
    online(server.subscribe())  # one who comes late is told too
    assert "no retained messages" in pump.problems
    assert "warn: the broker keeps no retained messages" in pump.doctor()


def test_a_broker_that_hangs_up_only_when_a_retained_message_comes(mosquitto, machine, old):
    subscriber, pump = mosquitto.subscribe(), machine(old(mosquitto, hangs_up=lambda _, retain: retain).url)
    online(subscriber)
    arrives(subscriber, pump)
    assert "no retained messages" in pump.problems


@both_versions
def test_with_a_small_packet_limit(broker, machine, reach):
    server = broker("max_packet_size 2048")
    subscriber, pump = server.subscribe(), machine(reach(server))
    pump.complains("Home Assistant may not find this machine")
    assert arrives(subscriber, pump)["message"] == alert().message
    assert arrives(subscriber, pump, message="Very long. " * 300)["message"].startswith("Very long.")
    many = [opened(alert(message="Knock. " * 40, severity="warning")) for _ in range(12)] + [opened(alert())]
    pump.report(alerts=many)
    assert subscriber.wait("health", ok=False)["alerts"][0]["severity"] == "alarm"
    until(lambda: server.retained().get("edgeasd/pump1/availability") == b"online")
    assert "only small packets" in pump.doctor()


def test_with_a_limit_on_payloads_that_the_broker_does_not_state(broker, machine):
    server = broker("message_size_limit 1500")
    subscriber, pump = server.subscribe(), machine(server.url)
    arrives(subscriber, pump, message="Very long. " * 300)
    pump.complains("Home Assistant may not find this machine")


@given(st.integers(300, 3_000), st.lists(st.integers(0, 60).map(lambda n: 'Klopfen, é "' * n), max_size=12))
def test_a_shortened_event_fits_and_keeps_its_meaning(limit, sentences):
    alerts = [opened(alert(message=text)) for text in sentences]
    health = HealthEvent(
        **dict.fromkeys(["level_dbfs", "trend", "learning", "muted_s"]),
        **{
            "name": "a",
            "state": "monitoring",
            "ok": not alerts,
            "message": " ".join(sentences),
            "alerts": alerts,
        },
        **{"counters": Counters(), "problems": sentences, "source": "", "training": False},
        **{"uptime_s": 1, "version": "1"},
    )
    if payload := shorten(health.model_dump_json().encode(), limit):
        brief = HealthEvent.model_validate_json(payload)
        assert len(payload) <= limit
        assert (brief.ok, bool(brief.alerts), bool(brief.problems)) == (health.ok, bool(alerts), bool(alerts))
    assert payload or limit < 1_500


@pytest.mark.parametrize("at_5", ["ignore", "hang up", "refuse"])
def test_a_broker_that_knows_nothing_of_mqtt_5(mosquitto, machine, old, at_5, monkeypatch):
    monkeypatch.setattr(connection, "CONNECT_S", 0.6)
    arrives(mosquitto.subscribe(), machine(old(mosquitto, at_5=at_5).url))


@both_versions
def test_refused_alerts_wait_and_arrive_in_order_once_allowed(
    broker, machine, reach, impatient, tmp_path, monkeypatch
):
    monkeypatch.setattr(presence, "REPEAT_S", 0.2)
    server = broker(rules="topic read #\ntopic readwrite edgeasd/another/#\n")
    subscriber, pump = server.subscribe(), machine(reach(server))
    ids = [pump.post().id for _ in range(3)]
    pump.complains("Alerts are waiting for the broker")
    assert "access rules" in pump.problems and len(pump.outbox) == 3
    assert "read and write edgeasd/pump1/#" in pump.doctor()
    (tmp_path / "rules").write_text("topic readwrite #\n")
    server.process.send_signal(signal.SIGHUP)
    until(lambda: not pump.problems and not len(pump.outbox), lambda: pump.problems)
    until(lambda: [each["id"] for each in subscriber.events("alert")][-3:] == ids)
    online(subscriber)


def test_alerts_that_cannot_be_read_back_are_each_sent_once(broker, machine, old, impatient):
    server = broker(rules="topic write #\nuser desk\ntopic read #\n")
    front = old(server)
    subscriber, pump = server.subscribe(login=("desk", "")), machine(front.url)
    first = arrives(subscriber, pump)
    pump.complains("Alerts are waiting")
    second = arrives(subscriber, pump)
    assert subscriber.events("alert") == [first, second]
    hang_ups = iter([True])  # one that is lost with the connection is sent again
    front.hangs_up = lambda topic, _: topic.endswith("/alert") and next(hang_ups, False)
    arrives(subscriber, pump)
    assert len(subscriber.events("alert", id=first["id"])) == 1


@both_versions
def test_refused_discovery_and_commands_are_problems(broker, machine, reach, impatient):
    leaves = ("alert", "health", "state", "availability", "claim", "scores")
    rules = "".join(f"topic readwrite edgeasd/pump1/{leaf}\n" for leaf in leaves)
    server = broker(rules=rules + "topic write edgeasd/pump1/command\n")
    subscriber, pump = server.subscribe(), machine(reach(server), mqtt={"commands": True})
    pump.complains("Home Assistant may not find this machine")
    pump.complains("Commands may not arrive")
    arrives(subscriber, pump)
    found = pump.doctor()
    assert (
        "does not pass on what is sent to edgeasd/pump1/command" in found and "edgeasd_pump1/config" in found
    )


def test_a_refused_subscription_is_a_problem_until_it_is_granted(mosquitto, machine, old):
    front = old(mosquitto, refuses=lambda topic: topic == "homeassistant/status")
    pump = machine(front.url)
    pump.complains("refused the subscription to homeassistant/status")
    assert "refused the subscription" in pump.doctor()
    front.refuses = lambda _: False
    until(lambda: not pump.problems)


def test_a_broker_that_hangs_up_at_discovery_still_gets_the_rest(mosquitto, machine, old):
    pump = machine(old(mosquitto, hangs_up=lambda topic, _: topic.startswith("homeassistant")).url)
    pump.complains("Home Assistant may not find this machine")
    until(lambda: mosquitto.retained().get("edgeasd/pump1/availability") == b"online")
    arrives(mosquitto.subscribe(), pump)


def test_damaged_rows_and_a_new_name_block_nothing(mosquitto, machine, tmp_path):
    before = machine(f"mqtt://127.0.0.1:{free_port()}", tmp_path / "state")
    ids = [before.post().id for _ in range(6)]
    before.outputs[0].close()
    with closing(sqlite3.connect(before.folder.outbox)) as db, db:
        changes = [
            "topic = NULL",
            "topic = 'a/#'",
            "payload = NULL",
            "payload = CAST(x'ff7b' AS TEXT)",
            "payload = 7",
        ]
        for number, change in enumerate(changes, 1):
            db.execute(f"UPDATE outbox SET {change} WHERE number = {number}")
        db.execute("DELETE FROM memo")
    subscriber = mosquitto.subscribe("site/a/fan/alert")
    pump = machine(mosquitto.url, tmp_path / "state", name="fan", mqtt={"prefix": "site/a/"})
    subscriber.wait("alert", id=ids[-1], name="fan")
    assert [each["id"] for each in subscriber.events("alert")] == [ids[0], ids[1], ids[-1]]
    assert "damaged" in pump.problems and pump.outbox.dropped == 3
