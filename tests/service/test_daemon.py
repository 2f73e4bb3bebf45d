"""The daemon as a process, fed through a pipe at full speed."""

import json
import os
import socket
import stat
import time
from pathlib import Path

import jinja2
import jsonschema
import numpy as np
import psutil
import pytest
import soundfile

from edgeasd.errors import EdgeasdError
from edgeasd.lab.pump import pump
from edgeasd.model.store import model_id
from edgeasd.state.control import Control
from edgeasd.state.evidence import read_evidence
from edgeasd.state.folder import StateFolder
from edgeasd.state.history import History
from tests.rig import PATIENCE_S, until

SCHEMAS = Path(__file__).parents[2] / "docs/schemas"
HEALTHY, FAULTY = pump(120, 2), pump(60, 3, 0.4)


def control(run):
    return Control(StateFolder(run.state), PATIENCE_S)


def hear(run, feed, samples):
    """Play whole windows, and wait until they have been judged."""
    run.wait("health")
    wanted = control(run).status().health.counters.windows + len(samples) // 160_000
    feed.play(samples)
    run.until(lambda: control(run).status().health.counters.windows == wanted, "the windows")
    return control(run).status().health


def trained(run):
    run.until(lambda: not control(run).status().health.training, "training to end")
    return control(run).status().health


def test_the_same_samples_score_the_same_live_and_replayed(daemon, model, tmp_path, edgeasd):
    mono = np.concatenate([pump(20, 5, rate_hz=44_100), pump(21, 6, 0.4, rate_hz=44_100)])
    soundfile.write(path := tmp_path / "a.wav", np.stack([0 * mono, mono + 0.1], axis=1), 44_100, "PCM_24")
    replayed = map(json.loads, edgeasd("replay", path, "--model", model, "--json").stdout.splitlines())
    fields = ("offset_s", "score", "level_dbfs", "detectors")
    expected = [[event[field] for field in fields] for event in replayed if event["type"] == "window"]
    assert len(expected) == 5  # only a file ends, and has a last window for that second
    for size in (1_001, 1_000_003):
        run = daemon(model=model, audio={"command": ["dd", f"if={path}", f"bs={size}"]})
        run.wait("window", count=4)
        assert [[event[field] for field in fields] for event in run.events("window")[:4]] == expected[:4]


def test_alerts_outlive_an_outage_and_a_kill(daemon, feed, model, mosquitto):
    subscriber = mosquitto.subscribe()
    run = daemon("--mqtt", mosquitto.url, model=model, audio=feed.audio)
    subscriber.wait("health")
    mosquitto.kill()
    for samples in (FAULTY, HEALTHY, FAULTY):
        health = hear(run, feed, samples)
    assert health.counters.outbox == 3
    run.until(lambda: "waiting for the broker" in str(control(run).status().health.problems))
    run.wait("alert", count=3)
    run.kill()
    made = run.events("alert")
    mosquitto.start()
    until(subscriber.subscribed.is_set)
    run.start()
    assert [alert.id for alert in hear(run, feed, FAULTY).alerts] == [made[2]["id"]]
    feed.play(HEALTHY)
    subscriber.wait("alert", id=made[2]["id"], status="cleared")
    assert subscriber.events("alert")[:-1] == made

    subscriber.wait("state")
    run.kill()
    until(lambda: subscriber.payloads("availability")[-1] == b"offline", "the last will")
    for leaf, kind in {"state": "window", "alert": "alert", "health": "health"}.items():
        validator = jsonschema.Draft202012Validator(json.loads((SCHEMAS / f"{kind}.json").read_text()))
        assert subscriber.events(leaf)
        for event in subscriber.events(leaf):
            validator.validate(event)


def test_evidence_and_feedback(daemon, feed, model, edgeasd):
    run = daemon(model=model, audio=feed.audio)
    folder, original, where = StateFolder(run.state), model_id(model), ("--state-dir", run.state)
    hear(run, feed, HEALTHY)
    (alert,) = hear(run, feed, FAULTY).alerts
    raised, evidence = run.wait("alert"), read_evidence(folder, alert.id)
    clip, heard = soundfile.read(evidence.alert)[0], np.concatenate([HEALTHY, FAULTY])
    start = round((raised["offset_s"] - evidence.raised_at_s) * 16_000)
    assert len(clip) / 16_000 > evidence.raised_at_s + evidence.window_s
    np.testing.assert_allclose(clip, heard[start : start + len(clip)], atol=1e-3)
    assert np.abs(HEALTHY.reshape(12, -1) - soundfile.read(evidence.normal)[0]).max(axis=1).min() < 1e-3
    assert not any(path.stat().st_mode & stat.S_IRWXO for path in (run.state, *run.state.rglob("*")))
    assert History(folder).series(time.time() - 3_600, time.time() + 1, 60)["count"].sum() == 18
    assert control(run).listen().level_dbfs == pytest.approx(-25.4, abs=1)

    assert edgeasd("acknowledge", *where).returncode == 0
    assert (
        f"{alert.id[:8]} anomaly" in (shown := edgeasd("status", *where).stdout) and "acknowledged" in shown
    )
    assert edgeasd("normal", alert.id[:8], *where).returncode == 0
    assert not trained(run).alerts and History(folder).incident(alert.id).normal
    assert not hear(run, feed, pump(60, 4, 0.4)).alerts
    control(run).do("rollback")
    trained(run)
    assert model_id(model) == original
    health = hear(run, feed, FAULTY)
    assert health.alerts and health.counters.gaps == 0

    second = edgeasd("run", *where)
    assert second.returncode == 1 and "another edgeasd is running" in second.stderr
    run.stop()
    assert "not running" in (done := edgeasd("status", *where)).stderr and done.returncode == 1


def test_a_mute_hides_no_microphone_fault_and_ends_by_announcing(daemon, feed, model):
    run = daemon(model=model, audio=feed.audio, storage={"recordings": False})
    hear(run, feed, HEALTHY[:160_000])
    control(run).do("mute", duration_s=3_600)
    for samples in (FAULTY, HEALTHY, FAULTY):
        health = hear(run, feed, samples)
    assert (health.state, health.ok, health.alerts[0].withheld) == ("muted", False, True)
    assert not list(run.state.rglob("*.flac"))
    assert not run.events("alert")
    run.kill()
    run.start()
    feed.play(np.full(160_000, 0.25))
    assert "stuck" in run.wait("alert")["message"]
    control(run).do("mute", duration_s=0.1)
    assert run.wait("alert", kind="anomaly")["id"] == health.alerts[0].id


def test_commands_and_discovery_over_mqtt(daemon, feed, model, mosquitto):
    subscriber, topic = mosquitto.subscribe(), "edgeasd/pump é/command"
    subscriber.publish(topic, "mute", retain=True)
    run = daemon(model=model, audio=feed.audio, name="pump é", mqtt={"url": mosquitto.url, "commands": True})
    assert "retained" in subscriber.wait("reply")["message"]
    bad = [
        "reboot",
        "status",
        "listen",
        "{",
        b"\xff",
        " " * 2_000 + "mute",
        '{"command": "normal", "id": "../x"}',
    ]
    bad += [f'{{"command": "mute", "duration_s": {value}}}' for value in ("-1", "1e9", "NaN", "true", '"1"')]
    for payload in bad:
        subscriber.publish(topic, payload)
    subscriber.publish(topic, "mute", retain=True)
    subscriber.publish(topic, '{"command": "unmute", "ref": "last"}')
    subscriber.wait("reply", ref="last")
    assert len(subscriber.events("reply", ok=False)) == len(bad) + 2
    assert hear(run, feed, HEALTHY).state == "monitoring"

    components = subscriber.wait("config")["components"]
    subscriber.publish("homeassistant/status", "online")
    until(lambda: len(subscriber.events("config")) == 2)

    def shown():
        """What Home Assistant's templates make of the retained messages."""
        retained, values = mosquitto.retained(), {}
        for key, part in components.items():
            if (payload := retained.get(part.get("state_topic"))) is not None:
                values[key] = jinja2.Template(part["value_template"]).render(
                    value=payload, value_json=json.loads(payload)
                )
        return values

    until(lambda: shown().items() >= {"problem": "OFF", "state": "monitoring", "microphone": "OFF"}.items())
    hear(run, feed, FAULTY)
    until(lambda: shown()["problem"] == "ON" and float(shown()["score"]) > 1 > float(shown()["level"]))
    subscriber.publish(components["mute"]["command_topic"], components["mute"]["payload_press"])
    assert 3_500 < subscriber.wait("health", state="muted")["muted_s"] <= 3_600
    feed.play(np.zeros(160_000))
    until(lambda: shown()["microphone"] == "ON" and "score" not in shown())


def test_alerts_flow_without_a_disk_and_commands_are_off_by_default(daemon, feed, model, mosquitto, tmp_path):
    subscriber = mosquitto.subscribe()
    state = tmp_path / "state"
    for blocked in ("machine.json.part", "outbox.sqlite-journal", "control.sock"):
        (state / blocked / "x").mkdir(parents=True)  # unlike permissions, this stops root too
    for blocked in ("history", "evidence"):
        (state / blocked).touch()
    daemon("--mqtt", mosquitto.url, model=model, audio=feed.audio, state_dir=state, name="pump")
    subscriber.wait("health")
    subscriber.publish("edgeasd/pump/command", "mute")
    feed.play(np.concatenate([FAULTY, HEALTHY]))
    subscriber.wait("alert", status="cleared")
    assert len(subscriber.events("health")[-1]["problems"]) >= 3
    assert not subscriber.events("reply")


def test_learning_on_site(daemon, feed):
    run = daemon(audio=feed.audio, learning={"hours": 0.1})
    health = hear(run, feed, np.random.default_rng(0).normal(0, 3e-5, 16_000 * 400))
    assert (health.state, health.learning.too_quiet, health.learning.heard_s) == ("learning", True, 0)
    with pytest.raises(EdgeasdError, match="near-silence"):
        control(run).do("finish-learning")
    assert hear(run, feed, pump(200, 8)).learning.heard_s == 200
    run.kill()
    run.start()
    assert 120 <= run.wait("health")["learning"]["heard_s"] <= 200
    assert hear(run, feed, pump(100, 9)).learning.states
    control(run).do("finish-learning")

    def trainer():
        children = psutil.Process(run.process.pid).children()
        return next(
            (child for child in children if "edgeasd.service.learning.trainer" in child.cmdline()), None
        )

    run.until(trainer).kill()  # as the kernel does when memory runs out
    assert trained(run).state == "monitoring" and "lack of memory" in run.log
    assert hear(run, feed, HEALTHY).ok
    assert hear(run, feed, FAULTY).alerts

    control(run).do("relearn")
    assert hear(run, feed, pump(350, 10, 0.4)).state == "relearning"
    hear(run, feed, pump(10, 11, 0.4))
    run.until(lambda: "a repair may have failed" in control(run).status().health.message)
    control(run).do("finish-learning", confirm=True)
    trained(run)
    assert hear(run, feed, FAULTY).ok


def test_a_model_that_cannot_be_used_is_named_and_left_alone(edgeasd, model, tmp_path):
    for damage in (lambda: (model / "manifest.json").write_text("{"), (model / "manifest.json").unlink):
        damage()
        before = {path: path.read_bytes() for path in model.iterdir()}
        done = edgeasd("run", "--model", model, "--state-dir", tmp_path / "state")
        assert done.returncode == 1 and str(model) in done.stderr
        assert {path: path.read_bytes() for path in model.iterdir()} == before


def test_a_stuck_loop_starves_the_watchdog_and_still_stops(daemon, feed, model, mosquitto, tmp_path):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind("")
        systemd.settimeout(PATIENCE_S)
        env = {"NOTIFY_SOCKET": f"@{systemd.getsockname()[1:].decode()}", "WATCHDOG_USEC": "200000"}
        run = daemon("--mqtt", mosquitto.url, env=env, model=model, audio=feed.audio, name="pump")
        for wanted in (b"READY=1", b"WATCHDOG=1", b"WATCHDOG=1"):
            until(lambda wanted=wanted: systemd.recv(4096) == wanted)
        # Opening a pipe that nobody reads never returns, like a write to a dying card.
        (run.state / "history").mkdir()
        os.mkfifo(run.state / "history" / time.strftime("%Y-%m.alerts", time.gmtime()))
        subscriber = mosquitto.subscribe()
        feed.play(FAULTY)
        subscriber.wait("alert")
        systemd.settimeout(1)
        with pytest.raises(TimeoutError):
            for _ in range(1_000):
                systemd.recv(4096)
    assert run.stop() == 0
    assert mosquitto.retained()["edgeasd/pump/availability"] == b"offline"


def test_hours_of_sound_leave_memory_and_disk_bounded(daemon, feed, model):
    run = daemon(model=model, audio=feed.audio, storage={"quota_mb": 2})
    memory_mb = []
    for _ in range(4):
        hear(run, feed, np.concatenate([FAULTY, *[HEALTHY] * 10]))
        memory = psutil.Process(run.process.pid).memory_info()
        memory_mb.append((memory.rss - memory.shared) / 1e6)
    assert np.ptp(memory_mb[1:]) < 5 and len(run.events("alert", kind="anomaly", status="raised")) == 4
    files = [path for part in ("history", "evidence") for path in (run.state / part).rglob("*")]
    assert 0 < sum(path.stat().st_size for path in files) <= 2e6


def test_doctor(edgeasd, tmp_path, model, mosquitto, pump_files):
    def results(*flags, command):
        (tmp_path / "config.yaml").write_text(json.dumps({"audio": {"command": command}}))
        done = edgeasd(
            "doctor", "--config", tmp_path / "config.yaml", "--state-dir", tmp_path / "s", "--json", *flags
        )
        findings = [json.loads(line) for line in done.stdout.splitlines()]
        assert all(finding["remedy"] for finding in findings if finding["result"] != "ok")
        return done.returncode, {finding["check"] for finding in findings if finding["result"] == "fail"}

    flags = ("--mqtt", mosquitto.url, "--model", model)
    assert results(*flags, command=["cat", str(pump_files / "healthy.wav")]) == (0, set())
    mosquitto.kill()
    next(model.glob("baseline*")).write_text("damage")
    assert results(*flags, command=["false"]) == (1, {"microphone", "broker", "model"})
    assert not (tmp_path / "s").exists()
