"""What the plant's dashboard says after it, its broker or a machine has been away."""

import signal
import time
from contextlib import contextmanager

import pytest
from playwright.sync_api import expect

from edgeasd.web.plant import machines as plant_module
from edgeasd.web.plant.machines import FIRST_REPORT_S, RECONNECT_S
from edgeasd.web.plant.silence import SilenceWatch
from tests.rig import Mosquitto, until
from tests.web.parts import alert, dashboard, label, sign_in, status
from tests.web.test_plant import client_of, connected, report, titles


@contextmanager
def later(seconds):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(time, "time", lambda now=time.time: now() + seconds)
        yield


def retained(plant, health, availability):
    plant.receive("fan", "availability", availability, stored=True)
    plant.receive("fan", "health", health.model_dump_json().encode(), stored=True)


def restart(plant, what, folder):
    plant.disconnect()
    plant.save()
    if what == "dashboard":
        return connected(folder)
    plant.connect()
    return plant


@pytest.mark.parametrize("availability", [b"online", b"offline"])
@pytest.mark.parametrize("what", ["broker", "dashboard"])
@pytest.mark.parametrize("removed", [True, False])
def test_nothing_that_the_broker_has_kept_revives_a_dead_machine(tmp_path, removed, what, availability):
    report(plant := connected(tmp_path))
    health = plant.machines()["fan"].health
    plant.receive("fan", "availability", b"offline")
    if removed:
        plant.remove("fan")
    with later(10):
        retained(plant := restart(plant, what, tmp_path), health, availability)
        assert titles(plant) == ({} if removed else {"fan": "Not reporting"})
        assert 'edgeasd_ok{machine="fan"} 1' not in client_of(plant, tmp_path).get("/metrics").text
        report(plant)
        assert titles(plant) == {"fan": "Sounds normal"}


def test_the_last_wills_of_a_stopping_broker_blame_no_machine_that_comes_back(tmp_path):
    report(plant := connected(tmp_path))
    report(plant, "dead")
    health = plant.machines()["fan"].health
    for name in ("fan", "dead"):
        plant.receive(name, "availability", b"offline")
    retained(restart(plant, "broker", tmp_path), health, b"offline")
    assert set(titles(plant).values()) == {"Reconnecting"}
    report(plant)
    with later(FIRST_REPORT_S):
        assert [title == "Not reporting" for title in titles(plant).values()] == [False, True]


def test_a_machine_is_not_notified_as_back_until_it_has_reported(tmp_path):
    report(plant := connected(tmp_path))
    watch = SilenceWatch(plant, (sent := []).append, 0)
    plant.receive("fan", "availability", b"offline")
    watch.check()
    restart(plant, "broker", tmp_path)
    watch.check()
    assert [notice.title for notice in sent] == ["fan is not reporting"]


def test_a_machine_that_died_unwatched_is_given_no_time_of_death(tmp_path):
    report(plant := connected(tmp_path), location="Hall 2")
    plant.save()
    with later(3_600):
        (plant := connected(tmp_path)).receive("fan", "availability", b"offline", stored=True)
        with later(RECONNECT_S):
            page = client_of(plant, tmp_path).get("/plant/fan").text
    assert all(text in page for text in ("Not reporting", "was not watching", "may have raised", "Hall 2"))
    assert "last reported on" not in page


def test_a_live_report_outweighs_an_offline_that_was_saved(tmp_path):
    report(plant := connected(tmp_path))
    plant.receive("fan", "availability", b"offline")
    plant = restart(plant, "dashboard", tmp_path)
    plant.receive("fan", "health", status().health.model_dump_json().encode())
    assert titles(plant) == {"fan": "Sounds normal"}


@pytest.mark.parametrize("stored", [True, False])
def test_old_names_give_way_to_a_live_machine(tmp_path, stored):
    plant = connected(tmp_path)
    old = status(time=label(time.time() - 86_400)).health.model_dump_json().encode()
    for number in range(plant_module.MAX_MACHINES + 20):
        plant.receive(f"old{number}", "availability", b"offline", stored=True)
        plant.receive(f"old{number}", "health", old, stored=True)
        if number == plant_module.MAX_MACHINES + 10:
            report(plant, "live", [alert()], stored)
    assert titles(plant)["live"] == "Abnormal sound" and len(plant.machines()) == plant_module.MAX_MACHINES


def test_a_broker_restart_neither_revives_a_removed_machine_nor_fails_a_live_one(page, daemon, tmp_path):
    settings = ("allow_anonymous true", "persistence true", f"persistence_location {tmp_path}/")
    with Mosquitto(tmp_path, settings) as broker:
        silent = {"command": ["sleep", "600"], "timeout_s": 600}
        dead, live = (daemon(name=name, mqtt={"url": broker.url}, audio=silent) for name in ("dead", "live"))
        with dashboard("--mqtt", broker.url, "--state-dir", tmp_path / "none") as server:
            sign_in(page, server)
            expect(page.locator(".machine .state")).to_contain_text(["Starting", "Starting"])
            dead.kill()
            page.get_by_role("link", name="dead").click()
            page.get_by_role("button", name="Remove").click()
            page.locator("#confirm .primary").click()
            expect(page.locator(".machine")).to_have_count(1)

            live.process.send_signal(signal.SIGSTOP)  # so that the dashboard is the first to reconnect
            broker.process.terminate()
            until(lambda: broker.process.poll() is not None)
            expect(page.locator(".machine .state")).to_contain_text("Unknown")
            broker.start()
            expect(page.locator(".machine .state")).not_to_contain_text("Unknown")
            assert "Reconnecting" in page.locator("main").inner_text()
            live.process.send_signal(signal.SIGCONT)
            expect(page.locator(".machine .state")).to_have_text(["…Starting"])
