"""Headless Chromium, as a user would drive it."""

import functools
import http.server
import json
import re
import shutil
import threading
import time
from itertools import pairwise

from playwright.sync_api import expect

from edgeasd.lab.pump import pump
from tests.rig import until
from tests.web.parts import alert, dashboard, label, sign_in, status

MARKUP = "<img src=x onerror=alert(1)> & 'co\" " + "long" * 20
PHONE = {"width": 360, "height": 740}


def plays(player):
    player.press("Space")
    until(lambda: player.evaluate("audio => audio.currentTime") > 0.2, "the clip to play")


def fits(page):
    return page.evaluate("document.documentElement.scrollWidth <= document.documentElement.clientWidth")


def test_an_alert_appears_plays_and_is_taught_away(page, daemon, feed, pump_model, tmp_path):
    model = shutil.copytree(pump_model, tmp_path / "model")
    running = daemon(model=model, name="pump", audio=feed.audio, location="Hall 2")
    faulty = pump(60, 3, 0.4)
    feed.play(pump(60, 2))
    running.wait("window", 6)
    with dashboard("--state-dir", running.state) as server:
        sign_in(page, server)
        page.get_by_role("link", name="pump").click()
        expect(page.locator(".state")).to_contain_text("Sounds normal")
        page.evaluate("window.notReloaded = true")

        feed.play(faulty)
        raised = running.wait("alert", status="raised")
        expect(page.locator(".state")).to_contain_text("Abnormal sound")
        expect(page.locator("#alerts")).to_contain_text(raised["message"])
        assert page.evaluate("window.notReloaded")

        page.get_by_role("link", name="Look and listen").click()
        expect(page.locator(".sentence")).to_have_text(raised["message"])
        assert page.locator(".picture image").count() == 3 and page.locator(".shares dt").count()
        plays(page.get_by_label("Play: At the alert"))
        plays(page.get_by_label("Play: normal sound"))

        running.wait("window", 12)
        page.get_by_role("button", name="This was normal").click()
        page.get_by_role("dialog").get_by_role("button", name="This was normal").click()
        running.wait("alert", status="cleared")
        expect(page.locator("#heading")).to_contain_text(re.compile("cleared.*Marked as normal", re.DOTALL))

        feed.play(faulty)
        feed.play(pump(60, 4, 0.4))
        running.wait("window", 24)
        expect(page.locator(".state")).to_contain_text("Sounds normal")
        assert running.events("alert", status="raised") == [raised]

        running.stop()
        expect(page.locator(".state")).to_contain_text("Not reporting")
        page.goto(server.url)
        expect(page.locator(".machine")).to_contain_text(re.compile("Not reporting.*Hall 2", re.DOTALL))


def test_a_page_that_loses_the_server_stops_looking_healthy_and_recovers(page, site, fake, server):
    page.goto(server.url)
    expect(page.locator(".state")).to_contain_text("Sounds normal")
    page.context.set_offline(True)
    expect(page.get_by_role("alert")).to_contain_text("No connection")
    assert not re.search("Sounds normal|No alert", page.locator("main").inner_text())
    page.context.set_offline(False)
    expect(page.locator(".state")).to_contain_text("Sounds normal")
    expect(page.locator("#lost")).to_be_hidden()
    server.terminate()
    expect(page.locator(".state")).to_contain_text("Unknown")


def test_the_keyboard_works_and_keeps_its_place_while_the_page_changes(page, site, fake, server):
    site.add_scores(time.time() - 600, time.time())
    sign_in(page, server, "/machines/pump")
    for key in ("Tab", "Tab", "Tab", "Tab", "Tab", "ArrowDown"):
        page.keyboard.press(key)
    fake.status = status([raised := alert()], offers={"relearn": "It learns."}, revision="r1")
    expect(page.get_by_text("Look and listen")).to_be_visible()
    for key in ("Shift+Tab", "Enter"):
        page.keyboard.press(key)
    expect(page.locator("#reply")).to_contain_text("Muted until")

    for answer in (["Escape"], ["Tab", "Enter"]):
        page.get_by_role("button", name="Relearn").first.press("Enter")
        for key in answer:
            page.keyboard.press(key)
    until(lambda: page.title() and len(fake.commands) == 2)
    page.get_by_label("Note").fill("Ordered a bearing")
    page.keyboard.press("Enter")
    until(lambda: page.title() and len(fake.commands) == 3)
    assert [tuple(command.values()) for command in fake.commands] == [
        ("mute", 28_800),
        ("relearn", "r1", True),
        ("acknowledge", raised.id, "Ordered a bearing"),
    ]
    page.locator("[data-readout]").press("End")
    expect(page.locator(".tip")).to_contain_text("Threshold 1.00")


def test_a_double_tap_mutes_once_and_the_focus_stays(page, fake, server):
    sign_in(page, server, "/machines/pump")
    fake.status = status(state="muted", ok=False, muted_s=3_600)
    (mute := page.get_by_role("button", name="Mute", exact=True)).dblclick()
    for worded in ("#reply", "#muted"):
        expect(page.locator(worded)).to_contain_text(re.compile(r"Muted until \d\d:\d\d"))
    expect(mute).to_be_focused()
    page.get_by_role("button", name="Unmute").press("Enter")
    fake.status = status()
    expect(mute).to_be_focused()
    assert [command["command"] for command in fake.commands] == ["mute", "unmute"]


def test_a_phone_reads_a_gap_and_goes_back_in_time_without_losing_its_place(page, site, fake, server):
    now_s = time.time()
    site.add_scores(now_s - 3 * 86_400, now_s - 13 * 3_600)
    site.add_scores(now_s - 11 * 3_600, now_s)
    site.add_alert(alert(message="Long ago.", time=label(earlier_s := now_s - 2 * 86_400)), 60)
    page.set_viewport_size(PHONE)
    page.goto(f"{server.url}/machines/pump")
    page.locator("#scores").evaluate("card => card.scrollIntoView()")
    scrolled = page.evaluate("scrollY")
    for period in ("Year", "Day"):
        page.get_by_role("link", name=period).click()
        expect(page.locator("[aria-current]")).to_have_text(period)
        boxes = [tick.bounding_box() for tick in page.locator("#scores .tick[y='100%']:visible").all()]
        assert all(left["x"] + left["width"] < right["x"] for left, right in pairwise(boxes))
        assert page.evaluate("scrollY") == scrolled > 0
    page.locator("[data-readout]").hover()
    expect(page.locator(".tip")).to_contain_text(
        re.compile(r"Not scored for (2 h|1 h 59 min)\s+From .*\s+To ")
    )
    page.get_by_label("Last day shown").fill(time.strftime("%F", time.localtime(earlier_s)))
    expect(page.locator("#alerts")).to_contain_text("Long ago.")
    page.reload()
    expect(page.locator("#alerts")).to_contain_text("Long ago.")


def test_a_question_that_is_asked_again_at_once_still_takes_its_answer(page, site, fake, server):
    fake.status = status(offers={"relearn": "It learns."})
    sign_in(page, server, "/machines/pump")
    page.get_by_role("button", name="Relearn").first.evaluate(
        """(button) => new Promise((closed) => {
            const dialog = document.getElementById("confirm");
            dialog.addEventListener("close", () => closed());
            button.click();
            dialog.close();
            button.click();
        })"""
    )
    page.locator("#confirm .primary").click()
    expect(page.locator("#reply")).to_have_text("Done.")
    assert [command["command"] for command in fake.commands] == ["relearn"]


def test_every_view_fits_a_phone_signs_in_and_keeps_names_as_text(page, site, fake, tmp_path):
    site.identity.write_text(json.dumps({"format": 1, "name": MARKUP}))
    site.add_scores(time.time() - 600, time.time())
    fake.status = status([raised := alert(message=MARKUP, fault=MARKUP)], source=MARKUP, problems=[MARKUP])
    site.add_alert(raised, sound=True)
    (tmp_path / "password").write_text("correct horse\n")
    page.set_viewport_size(PHONE)
    with dashboard("--state-dir", site.path, "--password-file", tmp_path / "password") as server:
        asked = []
        page.on("request", lambda request: asked.append(request.url))
        page.goto(server.url)
        page.get_by_label("password").fill("correct horse")
        page.keyboard.press("Enter")
        expect(page.get_by_role("heading", name="Machines")).to_be_visible()
        for address in ("/", "/machines/pump", f"/machines/pump/alerts/{raised.id}"):
            page.goto(server.url + address)
            assert MARKUP in page.locator("main").inner_text() and not page.locator("img").count()
            assert fits(page), address
        assert all(url.startswith((server.url, "data:")) for url in asked)
    backgrounds = set()
    for scheme in ("light", "dark"):
        page.emulate_media(color_scheme=scheme)
        backgrounds.add(page.evaluate("getComputedStyle(document.body).backgroundColor"))
    assert len(backgrounds) == 2


def test_a_page_from_another_server_gets_neither_buttons_nor_sound(browser, site, fake, server, tmp_path):
    clip = f"{server.url}/machines/pump/alerts/{site.add_alert(alert(), sound=True)}/window.wav"
    (other := tmp_path / "other").mkdir()
    (other / "index.html").write_text(
        f'<audio src="{clip}"></audio><form method="post" action="{server.url}/machines/pump/commands">'
        '<button name="command" value="mute">Mute</button></form>'
    )
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=other)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as elsewhere, browser.new_page() as page:
        threading.Thread(target=elsewhere.serve_forever, args=(0.02,), daemon=True).start()
        sign_in(page, server)
        page.goto(f"http://127.0.0.1:{elsewhere.server_port}/")
        elsewhere.shutdown()
        until(lambda: page.evaluate("!!document.querySelector('audio').error"), "the clip to be refused")
        page.get_by_role("button").click()
        expect(page.get_by_role("heading")).to_have_text("Forbidden")
    assert not fake.commands
