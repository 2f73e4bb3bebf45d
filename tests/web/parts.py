"""What the dashboard's tests, its benchmark and the README's picture share."""

import json
import os
import re
import socketserver
import subprocess
import sys
import tempfile
import threading
import time
import uuid
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import soundfile
from playwright.sync_api import sync_playwright

from edgeasd.audio.live.listening import measure
from edgeasd.events.alerts import AlertEvent
from edgeasd.events.health import Counters, HealthEvent, OpenAlert
from edgeasd.events.windows import WindowEvent
from edgeasd.lab.pump import pump
from edgeasd.state.control import Status, socket_address
from edgeasd.state.evidence import ALERT_CLIP, INDEX, NORMAL_CLIP
from edgeasd.state.folder import FORMAT, StateFolder
from edgeasd.state.history import ROLLUP_S, ROW, HistoryWriter
from edgeasd.web.access import Access
from edgeasd.web.dashboard import create_app
from edgeasd.web.roster import Roster
from tests.rig import program

PASSWORD = "größere Pumpe"
OWN = {"Origin": "http://localhost"}
QUIET_CHROMIUM = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


@contextmanager
def chromium():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program("chromium"), args=QUIET_CHROMIUM)


@contextmanager
def dashboard(*flags, port=0, env=None):
    """`edgeasd dashboard` on loopback. The process has its `url` and its `password`."""
    command = [sys.executable, "-m", "edgeasd", "dashboard", "--port", str(port), *map(str, flags)]
    with (
        tempfile.TemporaryDirectory() as home,
        subprocess.Popen(
            command,
            stderr=subprocess.PIPE,
            text=True,
            env=os.environ | {"XDG_STATE_HOME": home} | (env or {}),
        ) as process,
    ):
        try:
            said = ""
            while not (found := re.search(r"(http://\S+)/\n.*kept in (.*)\n", said, re.DOTALL)):
                said += (line := process.stderr.readline())
                assert line, said
            process.url, process.password = found[1], Path(found[2]).read_text().strip()
            assert process.password not in said
            yield process
        finally:
            process.terminate()
        log = process.stderr.read()
        assert "Traceback" not in log, log


def sign_in(page, server, address="/"):
    page.goto(f"{server.url}{address}?sign-in")
    page.get_by_label("password").fill(server.password)
    page.keyboard.press("Enter")
    page.get_by_role("button", name="Sign out").wait_for()


def load_s(browser, url, session=None):
    """From navigation to the load event, with an empty cache."""
    with browser.new_page(storage_state=session) as page:
        page.goto(url)
        assert page.locator(".chart, .sparkline").count(), url
        return page.evaluate("performance.getEntriesByType('navigation')[0].loadEventStart / 1000")


def visitor(site, subscriber=None, **access):
    """A client of the dashboard, in this process, that has not signed in."""
    access = Access(PASSWORD, **{"own_file": site.path.parent / "password"} | access)
    return create_app(Roster([site.path.parent], subscriber), access).test_client()


def signed_in(client):
    assert client.post("/", data={"password": PASSWORD}, headers=OWN).status_code == 303
    return client


def label(time_s):
    return datetime.fromtimestamp(time_s, UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def window(score=0.3, **fields):
    usual = {"name": "pump", "source": "mic", "offset_s": 0, "duration_s": 10, "level_dbfs": -26}
    verdict = {"score": score, "threshold": 1, "anomalous": score > 1, "detectors": {"copy": score}}
    return WindowEvent(**usual | verdict | fields)


def alert(kind="anomaly", **fields):
    usual = {"name": "pump", "id": uuid.uuid4().hex, "status": "raised", "message": "It sounds wrong."}
    return AlertEvent(**usual | {"kind": kind} | fields)


def status(alerts=(), last=None, age_s=1.0, offers=None, **fields):
    """A healthy daemon's, but for what is given."""
    opened = [OpenAlert(**each.model_dump(), acknowledged=False, withheld=False) for each in alerts]
    usual = {"name": "pump", "state": "monitoring", "ok": not alerts, "message": "No alert is open."}
    usual |= {"alerts": opened, "counters": Counters(), "problems": [], "source": "USB microphone"}
    usual |= {"level_dbfs": -26, "trend": None, "learning": None, "training": False, "muted_s": None}
    health = HealthEvent(**usual | {"uptime_s": 600, "version": "0"} | fields)
    return Status(health=health, window=last or window(), window_age_s=age_s, offers=offers or {})


class Site(StateFolder):
    """A state folder that is filled by hand."""

    def create(self, name="pump"):
        self.history.mkdir(parents=True)
        self.identity.write_text(json.dumps({"format": FORMAT, "name": name}))
        return self

    def add_scores(self, start_s, end_s, seed=0):
        """A window every 10 s with a made-up score, written a day at a time as the daemon would leave it."""
        random = np.random.default_rng(seed)
        for day_s in range(int(start_s // 86_400) * 86_400, int(end_s), 86_400):
            times = np.arange(max(day_s, start_s), min(day_s + 86_400, end_s), 10.0)
            rows = np.zeros(len(times), ROW)
            rows["time"], rows["count"], rows["heard_s"] = times, 1, 10
            rows["threshold"], rows["level_dbfs"] = 1, -26
            rows["score"] = rows["low"] = rows["high"] = random.normal(0.3, 0.08, len(times))
            starts = np.unique(times // ROLLUP_S, return_index=True)[1]
            rollups = rows[starts]
            rollups["count"] = count = np.diff(starts, append=len(rows))
            rollups["heard_s"] = 10 * count
            for name in ("time", "score"):
                rollups[name] = np.add.reduceat(rows[name], starts) / count
            rollups["low"] = np.minimum.reduceat(rows["low"], starts)
            rollups["high"] = np.maximum.reduceat(rows["high"], starts)
            for form, data in (("%Y-%m-%d.windows", rows), ("%Y-%m.rollup", rollups)):
                with (self.history / time.strftime(form, time.gmtime(day_s))).open("ab") as file:
                    file.write(data.tobytes())

    def add_alert(self, raised, lasted_s=None, sound=False):
        HistoryWriter(self).add_alert(raised)
        if lasted_s:
            end = label(datetime.fromisoformat(raised.time).timestamp() + lasted_s)
            HistoryWriter(self).add_alert(alert(raised.kind, id=raised.id, status="cleared", time=end))
        if sound:
            (folder := self.evidence / raised.id).mkdir(parents=True)
            soundfile.write(folder / ALERT_CLIP, np.r_[pump(10, 1), pump(10, 2, 0.5)], 16_000)
            soundfile.write(folder / NORMAL_CLIP, pump(10, 3), 16_000)
            (folder / INDEX).write_text(json.dumps({"window_s": 10, "raised_at_s": 10, "recordings": True}))
        return raised.id


class FakeDaemon(socketserver.ThreadingUnixStreamServer):
    """Answers on a state folder's socket with `status`, and keeps the `commands` that it is sent."""

    daemon_threads = True

    def __init__(self, folder, status):
        self.status, self.commands = status, []
        self.heard = measure(pump(1)[None], 16_000, 0, None)
        with socket_address(folder) as address:
            super().__init__(address, None)
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def finish_request(self, link, _):
        with link.makefile() as lines:
            line = lines.readline().strip()
        data = {"status": self.status.model_dump(), "unsaved": [], "listen": self.heard.model_dump()}
        if line.startswith("offers "):
            data[line] = {"normal": "It is learned."}
        if line not in data:
            self.commands.append(json.loads(line))
        link.sendall(json.dumps({"ok": True, "message": "Done.", "data": data.get(line)}).encode() + b"\n")

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()
