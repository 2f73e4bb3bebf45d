"""The overview of 500 simulated machines on mosquitto, in headless Chromium with an empty cache.

Each has a day of made-up scores, and publishes a verdict every 10 s. Times are wall time, with all on one
computer.
"""

import itertools
import threading
import time
from contextlib import closing
from pathlib import Path

import numpy as np
import psutil
from paho.mqtt import client as paho

from bench.suite import at_most
from edgeasd.state.day_scores import STEP_S, STEPS, DayScores
from tests.rig import Mosquitto, until
from tests.web.parts import alert, chromium, dashboard, load_s, status, window

ROUNDS = 5
ALERTS = 20


class SimulatedPlant:
    def __init__(self, port, count):
        self.alerts = {f"pump-{number:03}": [] for number in range(count)}
        self._random = np.random.default_rng(0)
        self._client = paho.Client(paho.CallbackAPIVersion.VERSION2)
        self._client.connect("127.0.0.1", port)
        self._client.loop_start()
        first_s = (int(time.time() // STEP_S) + 1 - STEPS) * STEP_S
        for name in self.alerts:
            means = self._random.normal(0.3, 0.05, STEPS).round(3)
            steps = [(first_s + STEP_S * n, 120, m - 0.125, m, m + 0.25, 1) for n, m in enumerate(means)]
            self._publish(name, "scores", DayScores(steps=steps).model_dump_json())
            self.report(name)
            sent = self._publish(name, "availability", "online")
        sent.wait_for_publish()
        self._ended = threading.Event()
        threading.Thread(target=self._run, daemon=True).start()

    def close(self):
        self._ended.set()
        self._client.disconnect()

    def _publish(self, name, leaf, payload):
        return self._client.publish(f"edgeasd/{name}/{leaf}", payload, retain=True)

    def report(self, name, health=True):
        self._publish(name, "state", window(self._random.normal(0.3, 0.08), name=name).model_dump_json())
        if health:
            about = {"name": name, "location": f"Hall {name[-2]}", "page": f"http://{name}.local:8750/"}
            self._publish(name, "health", status(self.alerts[name], **about).health.model_dump_json())

    def _run(self):
        began_s = time.monotonic()
        for turn in itertools.count():
            for number, name in enumerate(self.alerts):
                if self._ended.wait(began_s + 10 * (turn + number / len(self.alerts)) - time.monotonic()):
                    return
                self.report(name, health=(turn + number) % 6 == 0)


def alert_delays_s(plant, page):
    random = np.random.default_rng(1)
    for name in random.choice(list(plant.alerts), ALERTS).tolist():
        time.sleep(random.uniform(0, 1))
        plant.alerts[name] = [raised := alert(message=f"It has knocked since {time.time()}.")]
        began_s = time.monotonic()
        plant.report(name)
        page.wait_for_function(
            "([id, text]) => document.getElementById(id).textContent.includes(text)",
            arg=[f"remote-{name}", raised.message],
        )
        yield time.monotonic() - began_s


def measure(run):
    folder, machines, open_s = (run.scratch, 50, 5) if run.quick else (run.scratch, 500, 30)
    with (
        Mosquitto(folder) as broker,
        chromium() as browser,
        closing(SimulatedPlant(broker.port, machines)) as plant,
        dashboard("--mqtt", broker.url, "--state-dir", folder) as server,
        browser.new_page() as page,
    ):
        process = psutil.Process(server.pid)
        # Asking for the metrics draws no card, so the first load below finds nothing cached.
        until(lambda: page.request.get(f"{server.url}/metrics").text().count("edgeasd_score{") == machines)
        time.sleep(2)
        loads_s = [load_s(browser, server.url) for _ in range(ROUNDS)]
        page.goto(server.url)
        assert page.locator(".sparkline").count() == machines
        delays_s = list(alert_delays_s(plant, page))
        before_s = sum(process.cpu_times()[:2])
        page.wait_for_timeout(1000 * open_s)
        share = (sum(process.cpu_times()[:2]) - before_s) / open_s
        peak_kb = Path(f"/proc/{server.pid}/status").read_text().partition("VmHWM:")[2].split()[0]
    yield at_most("The overview loads, the slowest of five", max(loads_s), 1, "s")
    yield at_most(
        f"From an alert's publication to the open page, the slowest of {ALERTS}", max(delays_s), 2, "s"
    )
    yield at_most("The dashboard's peak memory", int(peak_kb) * 1024 / 1e6, 200, "MB")
    yield at_most("Its processor time, with the page open", 100 * share, 25, "% of a core")
