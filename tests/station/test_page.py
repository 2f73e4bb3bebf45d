import threading

import pytest
from playwright.sync_api import expect
from werkzeug.serving import make_server

import edgeasd
from edgeasd.state.folder import StateFolder
from edgeasd.state.unit_yield import Yield
from tests.rig import PATIENCE_S
from tests.units import good, humming, knocking
from tests.web.parts import OWN, PASSWORD, chromium, signed_in, visitor

expect.set_options(timeout=1000 * PATIENCE_S)


def test_the_yield_counts_units_and_tells_a_drift_from_a_few_bad_ones(start):
    result = start().test("A", good(100))

    def tests(*rows):
        return [result.model_copy(update={"serial": s, "verdict": v, "score": score}) for s, v, score in rows]

    found = Yield.of(tests(("A", "unusable", None), ("A", "fail", 2), ("A", "pass", 0), ("B", "pass", 0)))
    assert (found.units, found.first_passes, found.passes) == (2, 1, 2)
    assert not Yield.of(tests(*((str(i), "pass", 9 * (i % 3 == 0)) for i in range(30)))).drift
    assert not Yield.of(tests(*[("A", "fail", 9)] * 30)).drift
    assert "median of 0.44" in Yield.of(tests(*((str(i), "pass", i / 50) for i in range(30)))).drift


def test_sound_and_buttons_need_the_password(start):
    line = start()
    line.test("A1", knocking(0))
    client, home = visitor(StateFolder(line.path)), "/stations/line"
    assert home in client.get("/").text and "A1" in client.get(f"{home}/units.csv").text
    assert "<audio" not in client.get(home).text
    assert client.get(f"{home}/clips/1.wav").status_code == 401
    assert client.post(f"{home}/approve", data={"last": 5}, headers=OWN).status_code == 401
    signed_in(client)
    assert client.get(f"{home}/clips/1.wav").data[:4] == b"RIFF"
    assert client.get(f"{home}/clips/2.wav").status_code == 404
    refused = client.post(f"{home}/approve", data={"last": 5}, headers=OWN)
    assert (refused.status_code, refused.json["message"][:20]) == (409, "Only the last 1 unit")


@pytest.fixture
def address(tmp_path):
    server = make_server("127.0.0.1", 0, visitor(StateFolder(tmp_path / "line")).application, threaded=True)
    threading.Thread(target=server.serve_forever, args=(0.02,)).start()
    yield f"http://127.0.0.1:{server.port}/stations/line"
    server.shutdown()


def test_the_page_follows_the_line_and_its_buttons_reach_the_station(start, address, model):
    line = start()
    for seed in range(100, 116):
        line.test(f"B{seed}", humming(seed, 18))
    with chromium() as browser, browser.new_page(viewport={"width": 1280, "height": 720}) as page:
        page.goto(f"{address}?sign-in")
        page.get_by_label("password").fill(PASSWORD)
        page.keyboard.press("Enter")
        word = page.locator(".word")
        expect(word).to_have_text("Fail")
        assert word.bounding_box()["height"] > 150
        expect(page.locator("#drift")).to_contain_text("drifted")

        page.get_by_label("The last").fill("16")
        page.get_by_label("except").fill("B101, Z9")
        page.locator("#approve button").click()
        page.locator("dialog .primary").click()
        expect(page.locator("#reply")).to_contain_text("Z9 is not among the last 16 units")
        retrained = edgeasd.load(model)
        retrained._baseline.examples.pop()
        retrained.save(model)
        expect(page.locator("#version-2")).to_contain_text("In use")
        line.scan("<b>C1</b>")
        expect(word).to_have_text("Testing")
        line.play(good(120))
        expect(word).to_have_text("Pass")
        expect(page.locator(".serial")).to_have_text("<b>C1</b>")
        expect(page.locator("#yield")).to_contain_text("5.9% of 17 units")

        page.locator("#rollback button").click()
        page.locator("dialog .primary").click()
        expect(page.locator("#version-1")).to_contain_text("In use")
        line.end()
        expect(word).to_have_text("Not running")
