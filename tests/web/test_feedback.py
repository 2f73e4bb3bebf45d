"""The buttons that change a model, pressed in Chromium in front of a real daemon."""

import re
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager

from playwright.sync_api import expect

from edgeasd.state.control import Control
from tests.rig import until
from tests.service.in_process import Pump, steady, trained
from tests.web.parts import dashboard, sign_in


def ask(page, label):
    """Press a button, and give the words of its dialog."""
    page.locator("main").get_by_role("button", name=label, exact=True).click()
    return page.locator("#confirm p").inner_text()


def agree(page):
    """Confirm the open dialog, and give the answer."""
    with page.expect_response("**/commands") as answer:
        page.locator("#confirm .primary").click()
    expect(page.locator("#reply")).to_have_text(message := answer.value.json()["message"])
    assert not re.search("[0-9a-f]{8}", message)
    return message


def press(page, label):
    promised = ask(page, label)
    assert agree(page) == promised
    return promised


@contextmanager
def answering(pump):
    """Keeps the daemon's loop turning. Gives a function that plays it a sound."""
    turn, done = threading.Lock(), threading.Event()

    def run():
        while not done.wait(0.01):
            with turn:
                pump.daemon.turn(0)

    def hear(*sound):
        with turn:
            pump.hear(*sound)

    with closing(pump), ThreadPoolExecutor(1) as pool:
        loop = pool.submit(run)
        try:
            yield hear
        finally:
            done.set()
        loop.result()


def test_feedback_is_given_twice_undone_rolled_back_and_refused_when_stale(page, tmp_path):
    pump, alerts = Pump(tmp_path / "pump", steady()), []
    for fault in ("knock", "whine"):
        alerts.append(pump.alert(fault))
        pump.hear("healthy", 30)
    first, second = alerts
    control, undo = Control(pump.folder, 60), "Undo “This was normal”"

    def taught(*ids):
        def settled():
            status = control.status()
            [version] = [each for each in status.versions if each.number == status.health.model_version]
            return not status.health.training and version.normal == list(ids)

        until(settled, lambda: f"a model that was taught {ids}: {control.status()}")

    with answering(pump) as hear, dashboard("--state-dir", pump.folder.path) as server:
        home, other = f"{server.url}/machines/pump", page.context.new_page()
        sign_in(page, server, "/machines/pump")
        expect(page.get_by_role("button", name="Roll back")).to_have_count(0)

        for tab in (page, other):
            tab.goto(f"{home}/alerts/{first}")
            ask(tab, "This was normal")
        agree(page)
        assert "already" in agree(other)
        taught(first)
        page.goto(f"{home}/alerts/{second}")
        press(page, "This was normal")
        taught(first, second)

        page.goto(f"{home}/alerts/{first}")
        expect(page.locator("#heading")).to_contain_text("Marked as normal")
        press(page, undo)
        taught(second)
        expect(page.locator("#heading")).to_contain_text("“Normal” was undone")
        expect(page.locator("#decision")).to_contain_text(re.compile(r"that was undone on .*\d\d:\d\d"))
        other.goto(home)
        expect(other.locator(f"#alert-{first}")).to_contain_text("“Normal” was undone")
        press(page, "This was normal")
        taught(second, first)
        expect(page.locator("main")).not_to_contain_text("was undone")

        for tab in (other, page):
            tab.goto(home)
        expect(page.locator("#versions li")).to_have_count(5)
        ask(other, "Roll back")
        assert "the alert of" in press(page, "Roll back")
        assert "has changed" in agree(other)
        taught(second)
        page.reload()
        press(page, "Roll back")
        taught()
        expect(page.locator("#version-1")).to_contain_text("In use")
        expect(page.get_by_role("button", name="Roll back")).to_have_count(0)

        assert "thrown away" not in press(page, "Relearn")
        expect(page.locator("#learning")).to_contain_text("Relearning")
        expect(page.get_by_role("button", name="Finish now")).to_have_count(0)
        hear("healthy", 20)
        expect(page.locator("#learning .reading b").first).to_have_text("20 s")
        assert "The 20 s that it has learned so far will be thrown away" in press(
            page, "Start learning again"
        )
        expect(page.locator("#learning .reading b").first).to_have_text("0 s")
        press(page, "Cancel relearning")
        expect(page.locator("#learning")).to_have_count(0)
        assert control.status().health.model_version == 1


def test_a_known_sound_is_played_named_and_taken_out(page, tmp_path):
    pump = Pump(tmp_path / "pump", trained(("healthy", 80), ("knock", 20)))
    pump.hear("knock")
    with answering(pump) as hear, dashboard("--state-dir", pump.folder.path) as server:
        sign_in(page, server, "/machines/pump")
        row = page.locator("#sounds .row").last
        assert row.locator("audio").evaluate("async (a) => { await a.play(); return a.duration }") == 2
        row.get_by_label("Name").fill("<b>rattle")
        row.get_by_role("button", name="Name").click()
        expect(row.locator("b")).to_have_text("<b>rattle")
        row.get_by_role("button", name="Take out").click()
        assert "forgets" in agree(page)
        expect(page.locator("#sounds .row")).to_have_count(1, timeout=30_000)
        hear("knock")
        assert pump.open
