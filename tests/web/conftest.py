import pytest
from playwright.sync_api import expect

from tests.rig import PATIENCE_S
from tests.web.parts import FakeDaemon, Site, chromium, dashboard, signed_in, status, visitor

# Pages ask for their state every 2 s, which is most of what a test would wait for.
HURRY = "{ const wait = setTimeout; setTimeout = (then, ms) => wait(then, ms === 2000 ? 400 : ms); }"

expect.set_options(timeout=1000 * PATIENCE_S)


@pytest.fixture
def site(tmp_path):
    return Site(tmp_path / "machines" / "pump").create()


@pytest.fixture
def fake(site):
    with FakeDaemon(site, status()) as daemon:
        yield daemon


@pytest.fixture
def client(site):
    return signed_in(visitor(site))


@pytest.fixture
def server(site):
    with dashboard("--state-dir", site.path.parent) as process:
        yield process


@pytest.fixture(scope="module")
def browser():
    with chromium() as launched:
        yield launched


@pytest.fixture
def page(browser):
    """Fails the test on a script's error or on anything that the page's own policy blocks."""
    with browser.new_context() as context:
        context.set_default_timeout(1000 * PATIENCE_S)
        context.add_init_script(HURRY)
        page, errors = context.new_page(), []
        page.on("pageerror", errors.append)
        page.on("console", lambda line: "Content Security Policy" in line.text and errors.append(line.text))
        yield page
    assert not errors
