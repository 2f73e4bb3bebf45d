"""Typing, taps, double clicks and signing in do only what the user meant, in Chromium."""

import time

import pytest
from playwright.sync_api import expect

from tests.web.parts import alert, dashboard, label, sign_in, status


@pytest.mark.parametrize("control", ["[name=note]", ".noted button"])
def test_keys_press_no_other_button_when_an_alert_clears_under_them(page, fake, server, control):
    fake.status = status([alert()])
    sign_in(page, server, "/machines/pump")
    page.get_by_label("Note").fill("Ordered")
    page.locator(control).focus()
    fake.status = status()
    expect(page.locator(".state")).to_contain_text("Sounds normal")
    page.keyboard.type(" a bearing\n")
    if control == "[name=note]":
        expect(page.locator("#reply")).to_contain_text("before this note was sent: Ordered")
    page.get_by_label("How long to mute").select_option("900")
    page.get_by_role("button", name="Mute").click()
    expect(page.locator("#reply")).to_contain_text("Muted until")
    assert fake.commands == [{"command": "mute", "duration_s": 900}]


@pytest.mark.parametrize("answer", ["Cancel", "Relearn"])
def test_a_double_click_does_not_fall_through_a_dialog(page, fake, server, answer):
    fake.status = status(offers={"relearn": "It learns."})
    sign_in(page, server, "/machines/pump")
    page.get_by_role("button", name="Relearn").click()
    # Whatever the layout, the link to the overview now lies under the dialog's buttons.
    page.locator("a.brand").evaluate(
        "link => Object.assign(link.style, {position: 'fixed', inset: 0, zIndex: 9})"
    )
    page.locator("a.brand").evaluate("link => { link.onclick = () => !(window.fellThrough = true); }")
    page.get_by_role("dialog").get_by_role("button", name=answer).dblclick()
    expect(page.get_by_role("dialog")).to_be_hidden()
    assert not page.evaluate("window.fellThrough")
    page.locator("a.brand").click()
    assert page.evaluate("window.fellThrough")


def test_the_first_tap_after_choosing_a_period_shows_a_reading(browser, site, fake, server):
    site.add_scores(time.time() - 86_400, time.time())
    with browser.new_page(viewport={"width": 360, "height": 740}, has_touch=True, is_mobile=True) as page:
        page.goto(f"{server.url}/machines/pump")
        page.get_by_role("link", name="Day").tap()
        expect(page.locator("[aria-current]")).to_have_text("Day")
        (plot := page.locator("[data-readout]")).tap()
        expect(plot).to_be_focused()
        assert page.locator(".tip").is_visible()


def test_flags_have_the_colour_of_their_severity(page, site, fake, server):
    for age_s, kind, severity in ((3_000, "anomaly", "warning"), (1_500, "level", "alarm")):
        site.add_alert(alert(kind, severity=severity, time=label(time.time() - age_s)), 60)
    page.goto(f"{server.url}/machines/pump")
    colours = set()
    for severity in ("warning", "alarm"):
        flag = page.locator(".plot a", has_text=f"({severity})").locator(".flag")
        tag = page.locator("#alerts .tag", has_text=severity)
        colours.add(colour := tag.evaluate("tag => getComputedStyle(tag).getPropertyValue('--tone')"))
        assert flag.evaluate("flag => getComputedStyle(flag).getPropertyValue('--tone')") == colour
    assert len(colours) == 2


def test_signing_in_keeps_the_chosen_day(page, site, fake, server):
    site.add_alert(alert(message="Long ago.", time=label(earlier_s := time.time() - 5 * 86_400)), 60)
    page.goto(f"{server.url}/machines/pump")
    page.get_by_label("Last day shown").fill(day := time.strftime("%F", time.localtime(earlier_s)))
    expect(page.locator("#alerts")).to_contain_text("Long ago.")
    page.get_by_role("link", name="Sign in for the buttons").click()
    page.get_by_label("password").fill(server.password)
    page.keyboard.press("Enter")
    expect(page.get_by_role("button", name="Sign out")).to_be_visible()
    assert page.get_by_label("Last day shown").input_value() == day


def test_two_dashboards_on_one_host_keep_their_own_sessions(page, site, server):
    with dashboard("--state-dir", site.path) as second:
        sign_in(page, server)
        sign_in(page, second)
        page.get_by_role("button", name="Sign out").click()
        expect(page.get_by_role("link", name="Sign in")).to_be_visible()
    page.goto(server.url)
    assert page.get_by_role("button", name="Sign out").is_visible()
