"""The machines on the broker. Messages are handed to the plant directly, except in the last tests."""

import json
import re
import shutil
import time
from contextlib import closing
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st
from playwright.sync_api import expect
from prometheus_client.parser import text_string_to_metric_families

from edgeasd.lab.pump import pump
from edgeasd.web.plant import machines as plant_module
from edgeasd.web.plant.machines import OVERDUE_S, Plant
from edgeasd.web.plant.silence import SilenceWatch
from tests.outputs.receivers import Webhook
from tests.rig import until
from tests.web.parts import OWN, Site, alert, dashboard, label, sign_in, signed_in, status, visitor, window


@pytest.fixture
def plant(tmp_path):
    return connected(tmp_path)


def connected(folder):
    made = Plant(folder / "plant.json")
    made.connect()
    return made


def client_of(plant, folder):
    """With no local machine, and a broker that answers every command."""
    subscriber = SimpleNamespace(
        plant=plant,
        problems=plant.problems.values,
        command=lambda name, asked: f"Sent {asked.command} to {name}",
    )
    return signed_in(visitor(Site(folder / "none" / "none"), subscriber))


def report(plant, name="fan", alerts=(), stored=False, **fields):
    plant.receive(
        name, "health", status(alerts, name=name, **fields).health.model_dump_json().encode(), stored
    )
    plant.receive(
        name, "state", window(time=fields.get("time", label(time.time()))).model_dump_json().encode(), stored
    )
    plant.receive(name, "availability", b"online")


def titles(plant):
    return {name: plant.sight(name, machine).headline.title for name, machine in plant.machines().items()}


def test_the_overview_lists_the_worst_first_with_alerts_scores_and_links(plant, tmp_path):
    report(plant, "a good")
    report(plant, "b warned", [alert(severity="warning")], location="Hall 2", page="http://b.test/machines/b")
    report(plant, "c gone", [alert("stopped")])
    report(plant, "d bad", [alert(message="It knocks.")], page="javascript:alert(1)")
    plant.receive("c gone", "availability", b"offline")
    page = (client := client_of(plant, tmp_path)).get("/").text
    assert re.findall(r'id="remote-(\w)', page) == ["d", "c", "b", "a"] and page.count("line score") == 4
    assert all(text in page for text in ("It knocks.", "last reported on", "Stopped", 'href="http://b.test/'))
    assert "javascript" not in page + client.get("/plant/d%20bad").text
    assert re.findall(r'id="remote-(\w)', client.get("/?find=hall+2").text) == ["b"]


def test_only_a_fresh_report_through_a_live_broker_looks_healthy(plant):
    report(plant, "fresh")
    report(plant, "slow clock", time=label(time.time() - 86_400))
    report(plant, "retained", stored=True, time=label(time.time() - 2 * OVERDUE_S))
    report(plant, "hung")
    plant.machines()["hung"].heard_s -= 2 * OVERDUE_S
    report(plant, "newer")
    plant.receive("newer", "health", b'{"state": "of a later release"}')
    assert [name for name, title in titles(plant).items() if title != "Not reporting"] == [
        "fresh",
        "slow clock",
    ]
    assert titles(plant)["slow clock"] == "Sounds normal"
    plant.connected = False
    assert set(titles(plant).values()) == {"Unknown"}


def test_a_machine_on_this_host_is_listed_once_unless_it_has_moved(plant, site, fake):
    client = visitor(site, SimpleNamespace(plant=plant, problems=list))
    plant.receive("pump", "health", fake.status.health.model_dump_json().encode())
    assert client.get("/").text.count("edged machine") == 1
    report(plant, "pump", uptime_s=5)
    assert client.get("/").text.count("edged machine") == 2


def test_a_vanished_machine_outlives_a_restart_until_it_is_removed(plant, tmp_path):
    def remove(plant):
        return client_of(plant, tmp_path).post("/plant/fan/remove", headers=OWN).status_code

    report(plant, alerts=[alert(message="It knocks.")])
    assert remove(plant) == 409
    plant.receive("fan", "availability", b"offline")
    plant.save()
    page = client_of(plant := connected(tmp_path), tmp_path).get("/plant/fan").text
    assert all(text in page for text in ("Not reporting", "It knocks.", "line score"))
    assert remove(plant) == 200
    (plant := connected(tmp_path)).receive("fan", "availability", b"offline", stored=True)
    assert titles(plant) == {}
    report(plant)
    assert titles(plant) == {"fan": "Sounds normal"}


def test_a_damaged_list_is_named_on_the_overview(tmp_path):
    (tmp_path / "plant.json").write_text("{")
    assert "could not be read" in client_of(connected(tmp_path), tmp_path).get("/").text


def test_commands_go_only_where_they_are_allowed(plant, tmp_path):
    def send(name, command):
        return client.post(f"/plant/{name}/commands", data={"command": command}, headers=OWN).json["message"]

    report(plant, "open", [alert()], commands=True)
    report(plant, "shut", [alert()])
    client = client_of(plant, tmp_path)
    assert ["data-command" in client.get(f"/plant/{name}").text for name in ("open", "shut")] == [True, False]
    assert send("open", "acknowledge") == "Sent acknowledge to open."
    assert "takes no commands" in send("shut", "mute") and "own page" in send("open", "relearn")


ODD = st.sampled_from(
    [
        None,
        0,
        -1,
        1e300,
        -9e10,
        9e10,
        float("nan"),
        "",
        "inf",
        "<b>x",
        "x" * 5_000,
        "\ud800",
        "9999-12-31",
        [[]] * 200,
        {},
    ]
)


@given(st.data())
def test_no_message_breaks_a_page_or_becomes_markup(tmp_path_factory, data):
    def spoil(value):
        if isinstance(value, dict | list) and value and data.draw(st.integers(0, 9)):
            key = data.draw(st.sampled_from(list(value) if isinstance(value, dict) else range(len(value))))
            value[key] = spoil(value[key])
            return value
        return data.draw(ODD)

    report(plant := connected(folder := tmp_path_factory.mktemp("plant")))
    learning = {"heard_s": 1, "needed_s": 2, "share": 0.5, "too_quiet": False, "states": []}
    sound = {
        "health": status([alert()], muted_s=60, learning=learning).health.model_dump(mode="json"),
        "state": window().model_dump(mode="json"),
        "scores": {"steps": [[int(time.time()) - 4_000, 120, 0, 0.5, 2, 1]]},
    }
    for leaf, message in sound.items():
        plant.receive("fan", leaf, json.dumps(spoil(message)).encode())
    plant.save()
    assert connected(folder).machines().keys() == {"fan"}
    client = client_of(plant, folder)
    for address in ("/", "/plant/fan", "/metrics"):
        response = client.get(address)
        assert response.status_code == 200 and len(response.data) < 30_000
        assert address == "/metrics" or "<b>x" not in response.text


@pytest.mark.parametrize("muted_s", [-9e10, 9e10, 1e300, "inf"])
def test_an_absurd_mute_breaks_no_page(plant, tmp_path, muted_s):
    report(plant)
    plant.receive("fan", "health", json.dumps(status().health.model_dump() | {"muted_s": muted_s}).encode())
    assert client_of(plant, tmp_path).get("/").status_code == 200


def test_size_depth_and_number_are_bounded(plant, tmp_path, monkeypatch):
    monkeypatch.setattr(plant_module, "MAX_MACHINES", 2)
    report(plant, "large", message="x" * 40_000)
    plant.receive("deep", "health", b"[" * 30_000)
    for name in ("..", "second", "third"):
        report(plant, name)
    assert titles(plant) == {"large": "Not reporting", "second": "Sounds normal"}
    assert "The rest are not shown" in client_of(plant, tmp_path).get("/").text


def test_silence_is_notified_once_and_so_is_its_end(plant, tmp_path):
    sent = []

    def check(plant, patience_s=0):
        SilenceWatch(plant, sent.append, patience_s).check()

    for name in ("fan", "pump", "saw"):
        report(plant, name, [alert()], location="Hall 2")
    for name in ("fan", "pump"):
        plant.receive(name, "availability", b"offline")
    check(plant, patience_s=600)
    assert not sent
    check(plant)
    check(plant := connected(tmp_path))
    report(plant, "fan")
    check(plant)
    plant.connected = False
    check(plant)
    assert [(notice.title, notice.cleared) for notice in sent] == [
        ("2 machines are not reporting", False),
        ("fan is reporting again", True),
        ("The broker cannot be reached", False),
    ]
    assert "pump (Hall 2)" in sent[0].body and "Open then: Abnormal sound" in sent[0].body


def test_metrics_give_no_score_for_a_machine_that_is_not_reporting(plant, tmp_path):
    report(plant, quoted := 'fan "1"\\', [alert(severity="warning")])
    report(plant, "gone")
    plant.receive("gone", "availability", b"offline")
    families = text_string_to_metric_families(client_of(plant, tmp_path).get("/metrics").text)
    values = {(s.name, *s.labels.values()): s.value for family in families for s in family.samples}
    assert values["edgeasd_score", quoted] == 0.3 and ("edgeasd_score", "gone") not in values
    assert (
        values["edgeasd_open_alerts", "anomaly", quoted, "warning"]
        == values["edgeasd_reporting", quoted]
        == 1
    )
    assert values["edgeasd_ok", "gone"] == values["edgeasd_reporting", "gone"] == 0


def test_daemons_appear_through_the_broker_alone_and_a_killed_one_stops_reporting(
    page, mosquitto, daemon, feed, pump_model, tmp_path
):
    mqtt = {"url": mosquitto.url, "prefix": "site/a"}
    fan = daemon(name="fan", mqtt=mqtt, audio={"command": ["sleep", "600"]})
    model = shutil.copytree(pump_model, tmp_path / "model")
    running = daemon(
        name="pump", model=model, audio=feed.audio, mqtt=mqtt | {"commands": True}, location="Hall 2"
    )
    hook, config = Webhook().up(), tmp_path / "plant.yaml"
    config.write_text(json.dumps({"mqtt": {"prefix": "site/a"}, "notify": [hook.url]}))
    flags = ["--mqtt", mosquitto.url, "--config", config, "--notify-after", 0, "--state-dir", tmp_path / "no"]
    with closing(hook), dashboard(*flags) as server:
        sign_in(page, server)
        feed.play(pump(30, 2))
        expect(page.locator("#remote-pump")).to_contain_text(re.compile("Sounds normal.*Hall 2", re.DOTALL))
        expect(page.locator("#remote-fan .state")).to_contain_text(re.compile("Starting|Microphone fault"))
        feed.play(pump(60, 3, 0.4))
        expect(page.locator(".machine").first).to_contain_text(running.wait("alert")["message"][:100])

        fan.kill()
        expect(page.locator("#remote-fan .state")).to_contain_text("Not reporting")
        until(lambda: "fan is not reporting" in hook.titles, "the notification")
        page.get_by_role("link", name="fan").click()
        page.get_by_role("button", name="Remove").click()
        page.locator("#confirm .primary").click()
        expect(page.locator(".machine")).to_have_count(1)

        page.get_by_role("link", name="pump").click()
        page.get_by_label("Note").fill("Ordered a bearing")
        page.get_by_role("button", name="Acknowledge").click()
        expect(page.locator("main")).to_contain_text("Note: Ordered a bearing")
        page.get_by_role("button", name="Mute").click()
        expect(page.locator("#muted")).to_contain_text("Muted until")
        assert running.wait("health", state="muted")["alerts"][0]["acknowledged"]

        mosquitto.kill()
        expect(page.locator(".state")).to_contain_text("Unknown")
