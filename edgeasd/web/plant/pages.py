"""The page of a machine that is known only through the broker."""

import time
from dataclasses import replace

from flask import Blueprint, abort

from edgeasd.errors import EdgeasdError
from edgeasd.state.control import Command
from edgeasd.state.day_scores import STEP_S
from edgeasd.state.history import epoch_s
from edgeasd.web.charts import Chart, Span
from edgeasd.web.periods import PERIODS
from edgeasd.web.plant.machines import RemoteMachine
from edgeasd.web.plant.subscriber import PlantSubscriber
from edgeasd.web.responses import Answer, answer, page
from edgeasd.web.sighting import Sighting
from edgeasd.web.timeline import KIND_TITLES, Stretch, timeline
from edgeasd.wording import moment

REMOTE_COMMANDS = ("acknowledge", "mute", "unmute")
"""The others change the model, and belong on the page where the sound can be heard."""


def remote_pages(subscriber: PlantSubscriber) -> Blueprint:
    pages, plant = Blueprint("remote", __name__, url_prefix="/plant/<name>"), subscriber.plant

    def find(name: str) -> RemoteMachine:
        return plant.machines().get(name) or abort(404, "The broker has no such machine.")

    @pages.get("", endpoint="remote", defaults={"template": "remote.html"})
    @pages.get("/parts/state", defaults={"template": "parts/remote.html"})
    def remote_part(name: str, template: str) -> str:
        seen = plant.sight(name, machine := find(name))
        silent = plant.connected and machine.silence(time.time())
        return page(template, machine=None, seen=seen, chart=_last_day(machine, seen), silent=silent)

    @pages.post("/commands")
    def command(name: str) -> Answer:
        health = plant.sight(name, find(name)).health

        def send(asked: Command) -> str:
            if asked.command not in REMOTE_COMMANDS:
                raise EdgeasdError("that can be done only on the machine's own page")
            if not health or not health.commands:
                raise EdgeasdError(f"the machine {'takes no commands' if health else 'is not reporting'}")
            return subscriber.command(name, asked)

        return answer(name, send)

    @pages.post("/remove")
    def remove(name: str) -> Answer:
        if (machine := plant.machines().get(name)) and not machine.silence(time.time()):
            return {"message": "It is reporting again, so it stays."}, 409
        plant.remove(name)
        return {"message": "Removed.", "go": "/"}, 200

    return pages


def _last_day(machine: RemoteMachine, seen: Sighting) -> Chart:
    now_s = time.time()
    x = replace(PERIODS["day"], step_s=STEP_S).axis(now_s)
    last_s = now_s if seen.health or machine.unwatched else seen.heard_s or now_s
    stretches = [
        Stretch(max(step.start_s, x.low), min(step.start_s + STEP_S, last_s), *step[1:])
        for step in machine.steps
        if x.low - STEP_S < step.start_s < last_s
    ]
    alerts = [
        Span(
            at_s := epoch_s(alert.time),
            now_s,
            alert.severity,
            f"{KIND_TITLES[alert.kind]} ({alert.severity}), raised {moment(at_s)}",
        )
        for alert in seen.alerts
    ]
    return timeline(x, stretches, alerts, moment, beyond=lambda _edge_s, _later: None)
