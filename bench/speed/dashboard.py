"""The dashboard's pages in headless Chromium, for four machines with a made-up year of history and 365 alerts
each.

A time is the slowest of five loads with an empty cache, in wall time. The sound is synthetic.
"""

import sys
import tempfile
import time
from contextlib import ExitStack, closing
from pathlib import Path

import numpy as np
import psutil
import soundfile

from bench.parts.processes import cost
from bench.suite import at_most
from edgeasd.lab.pump import pump
from edgeasd.web.periods import PERIODS
from tests.rig import Daemon, Feed
from tests.web.parts import Site, alert, chromium, dashboard, label, load_s, sign_in

MACHINES = 4
ROUNDS = 5


def trained(folder):
    soundfile.write(folder / "normal.wav", pump(600, 1), 16_000)
    cost("edgeasd", "train", folder / "normal.wav", "--model", folder / "model")
    return folder / "model"


def failing_pump(stack, folder, site, model):
    """A real daemon on this state folder, which hears a bearing fail. Gives the alert's address."""
    feed = stack.enter_context(closing(Feed(folder)))
    daemon = stack.enter_context(
        Daemon(folder / "daemon", state_dir=site.path, model=model, name="pump", audio=feed.audio)
    )
    stack.callback(daemon.stop)
    daemon.wait("health")
    feed.play(np.r_[pump(90, 2), pump(60, 3, 0.4)])
    daemon.wait("window", 15)
    return f"/machines/pump/alerts/{daemon.wait('alert', status='raised')['id']}"


def pages(folder, model, browser, days):
    now_s = time.time()
    site = Site(folder / "machines" / "pump").create()
    site.add_scores(now_s - days * 86_400, now_s)
    for at_s in np.linspace(now_s - days * 86_400, now_s - 1_800, days):
        site.add_alert(alert(time=label(at_s)), 600)
    for number in range(1, MACHINES):
        other = Site(site.path.with_name(f"other{number}")).create(f"other {number}")
        for path in site.history.iterdir():
            (other.history / path.name).hardlink_to(path)
    with ExitStack() as stack:
        addresses = {
            "The overview": ["/"],
            "A machine, over any period": [f"/machines/pump?period={name}" for name in PERIODS],
            "An alert": [failing_pump(stack, folder, site, model)],
        }
        server = stack.enter_context(dashboard("--state-dir", site.path.parent))
        with browser.new_page() as page:
            sign_in(page, server)
            session = page.context.storage_state()
        for name, paths in addresses.items():
            times_s = [load_s(browser, server.url + path, session) for path in paths for _ in range(ROUNDS)]
            yield at_most(name, max(times_s), 1, "s")
        yield at_most("The server's memory", psutil.Process(server.pid).memory_info().rss / 1e6, 200, "MB")


def report(folder, model):
    (sound := folder / "sound").mkdir()
    for seed, fault in enumerate([0, 0, 0, [0, 0.4]]):
        soundfile.write(folder / f"{seed}.wav", pump(300, 10 + seed, fault), 16_000)
    for number in range(120):
        (sound / f"{number}.wav").hardlink_to(folder / f"{number % 4}.wav")
    cost("edgeasd", "replay", sound, "--model", model, "--quiet", "--report", page := folder / "report.html")
    return at_most("A `replay` report on 10 hours", page.stat().st_size / 1e6, 10, "MB")


def picture(folder, model, browser, path):
    site = Site(folder / "pump").create()
    with ExitStack() as stack:
        address = failing_pump(stack, folder, site, model)
        server = stack.enter_context(dashboard("--state-dir", site.path))
        page = browser.new_page(viewport={"width": 1_160, "height": 900})
        sign_in(page, server, address)
        page.wait_for_function(
            "() => [...document.querySelectorAll('.sound audio')].every((a) => a.duration)"
        )
        page.wait_for_timeout(1_000)  # the players fade in
        box = page.locator("section:has(.comparison)").bounding_box()
        page.screenshot(
            path=path, clip={"x": 0, "y": 0, "width": 1_160, "height": box["y"] + box["height"] + 14}
        )


def measure(run):
    model = trained(run.scratch)
    with chromium() as browser:
        yield from pages(run.scratch, model, browser, 10 if run.quick else 365)
    yield report(run.scratch, model)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, chromium() as browser:
        picture(Path(scratch), trained(Path(scratch)), browser, sys.argv[1])
