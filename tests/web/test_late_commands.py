"""A command that was reported as failed is never carried out later, and waiting ones hold up no page."""

import json
import signal
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from urllib.error import HTTPError

import pytest
from playwright.sync_api import expect

from edgeasd.errors import EdgeasdError
from edgeasd.outputs.mqtt.settings import MqttSettings
from edgeasd.service import control_server
from edgeasd.state.control import Command, Control
from edgeasd.web import responses
from edgeasd.web.plant import subscriber as subscriber_module
from tests.rig import PATIENCE_S, until
from tests.service.in_process import Pump, steady
from tests.web.parts import OWN, dashboard, sign_in, status


@pytest.fixture
def pump(tmp_path):
    """Its loop stands still until the test turns it."""
    with closing(Pump(tmp_path / "pump", steady())) as made:
        yield made


@pytest.mark.parametrize(("client_s", "daemon_s"), [(0.2, PATIENCE_S), (PATIENCE_S, 0.2)])
def test_a_command_on_the_socket_is_dropped_when_either_side_gives_up(pump, monkeypatch, client_s, daemon_s):
    monkeypatch.setattr(control_server, "PATIENCE_S", daemon_s)
    with pytest.raises(EdgeasdError, match=r"not carried out|nothing was done"):
        Control(pump.folder, client_s).do("mute")
    until(pump.daemon.requests._queue.qsize)
    assert pump.hear("healthy", 2).muted_s is None


def test_a_ticket_is_good_only_for_a_time_and_only_in_the_run_that_gave_it(pump, monkeypatch):
    def send(**fields):
        replies = []
        pump.daemon.requests.submit(json.dumps(fields | {"ref": "mine"}).encode(), replies.append)
        pump.daemon.turn(0)
        [reply] = replies
        assert reply.ref == "mine"
        return reply

    ticket = send(command="mute", ticket="new").ticket
    assert pump.health.muted_s is None
    assert send(command="mute", ticket=ticket).ok and pump.health.muted_s
    with monkeypatch.context() as patch:
        patch.setattr(control_server, "TICKET_S", 0)
        assert "expired" in send(command="unmute", ticket=ticket).message
    pump.restart()
    for stale in (ticket, "made-up"):
        assert "expired" in send(command="unmute", ticket=stale).message
    assert pump.health.muted_s


def test_a_frozen_daemon_does_not_run_the_plants_command_when_it_thaws(
    mosquitto, daemon, feed, tmp_path, monkeypatch
):
    running = daemon(name="pump", audio=feed.audio, mqtt={"url": mosquitto.url, "commands": True})
    watcher = mosquitto.subscribe()
    until(lambda: b"online" in watcher.payloads("availability"))
    with subscriber_module.subscribed(MqttSettings(url=mosquitto.url), tmp_path, [], 30) as subscriber:
        until(lambda: subscriber.plant.machines())
        running.process.send_signal(signal.SIGSTOP)
        with monkeypatch.context() as patch, pytest.raises(EdgeasdError, match="was not carried out"):
            patch.setattr(subscriber_module, "REPLY_S", 0.5)
            subscriber.command("pump", Command(command="mute"))
        running.process.send_signal(signal.SIGCONT)
        watcher.wait("reply")
        assert subscriber.command("pump", Command(command="unmute")) == "It was not muted."


def test_a_press_that_reaches_the_dashboard_late_is_refused(client, fake):
    def press(age_s):
        headers = OWN | {"Pressed-At": str(float(client.get("/clock").text) - age_s)}
        return client.post("/machines/pump/commands", data={"command": "mute"}, headers=headers).status_code

    assert [press(responses.ARRIVAL_S + 1), press(0)] == [409, 200] and len(fake.commands) == 1


def test_a_press_while_the_dashboard_is_frozen_is_reported_and_never_sent(page, fake, server):
    sign_in(page, server, "/machines/pump")
    server.send_signal(signal.SIGSTOP)
    try:
        page.evaluate("() => { AbortSignal.timeout = AbortSignal.timeout.bind(AbortSignal, 300); }")
        page.get_by_role("button", name="Mute").click()
        expect(page.locator("#reply")).to_contain_text("the command was not sent")
    finally:
        server.send_signal(signal.SIGCONT)
    page.reload()
    assert not fake.commands


def test_pages_are_served_while_many_commands_wait(page, mosquitto, tmp_path):
    publisher, names = mosquitto.subscribe("edgeasd/+/command"), [f"m{number}" for number in range(12)]
    for name in names:
        publisher.publish(f"edgeasd/{name}/health", status(commands=True).health.model_dump_json(), True)
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with (
        dashboard("--mqtt", mosquitto.url, "--state-dir", tmp_path) as server,
        ThreadPoolExecutor(24) as pool,
    ):
        sign_in(page, server)
        expect(page.locator(".machine")).to_have_count(len(names))
        [cookie] = page.context.cookies()
        headers = {"Cookie": f"{cookie['name']}={cookie['value']}", "Origin": server.url}

        def press(name):
            request = urllib.request.Request(f"{server.url}/plant/{name}/commands", b"command=mute", headers)
            with pytest.raises(HTTPError) as refusal:
                opener.open(request)
            return json.load(refusal.value)["message"]

        presses = [pool.submit(press, name) for name in names * 2]
        until(lambda: sum(each.done() for each in presses) >= len(presses) - responses.MAX_WAITING)
        assert opener.open(f"{server.url}/metrics").status == 200
        assert not all(each.done() for each in presses)
        messages = [each.result() for each in presses]
    sent = sum("did not answer" in message for message in messages)
    assert sent == len(publisher.messages) == responses.MAX_WAITING
    assert sum("was not sent" in message for message in messages) == len(presses) - sent
