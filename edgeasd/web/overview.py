"""The overview of all machines, and the same for Prometheus."""

import secrets
import threading
import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

from flask import Blueprint, Response, request
from markupsafe import Markup
from prometheus_client.exposition import choose_encoder
from prometheus_client.registry import CollectorRegistry

from edgeasd.events.health import OpenAlert
from edgeasd.state.day_scores import STEP_S, ScoreStep, day_scores
from edgeasd.state.folder import SYSTEM_ROOT, user_root
from edgeasd.web.machine.local import UNREADABLE, LocalMachine
from edgeasd.web.metrics import PlantCollector
from edgeasd.web.page import render
from edgeasd.web.plant.machines import RemoteMachine
from edgeasd.web.responses import page
from edgeasd.web.roster import Roster
from edgeasd.web.sighting import Headline, Sighting
from edgeasd.web.sparkline import sparkline
from edgeasd.web.station.local import local_stations


@dataclass(frozen=True)
class Card:
    """All that one machine's card shows, so that an equal card need not be drawn or sent again."""

    id: str
    name: str
    home: str
    own_page: str | None
    location: str | None
    headline: Headline
    reporting: bool
    alerts: Sequence[OpenAlert]
    muted: str
    learned: float | None
    score: tuple[float, float] | None
    """With its threshold."""
    steps: Sequence[ScoreStep]
    step_now: float


class CardCache:
    """An open overview asks every second, and is sent only the cards that have changed since it last did."""

    def __init__(self) -> None:
        self._drawn: dict[str, tuple[Card, Markup, int]] = {}
        self._run, self._turn = secrets.token_hex(4), 0
        self._lock = threading.Lock()

    def draw(self, cards: Sequence[Card], since: str) -> tuple[dict[str, Markup | None], str]:
        """By id, each card's markup, or None if it is as it was at `since`; and the next `since`."""
        run, _, turn = since.partition("-")
        known = int(turn) if run == self._run and turn.isdecimal() and len(turn) < 20 else 0
        with self._lock:
            self._turn += 1
            earlier, self._drawn = self._drawn, {}
            for card in cards:
                entry = earlier.get(card.id)
                if not entry or entry[0] != card:
                    markup = render("parts/card.html", card=card, day=sparkline(card.steps, time.time()))
                    entry = (card, Markup(markup), self._turn)
                self._drawn[card.id] = entry
            fresh = {id: markup if turn > known else None for id, (_, markup, turn) in self._drawn.items()}
            return fresh, f"{self._run}-{self._turn}"


def overview_pages(roster: Roster) -> Blueprint:
    pages, cache, registry = Blueprint("overview", __name__), CardCache(), CollectorRegistry()
    registry.register(PlantCollector(lambda: [seen for seen, _ in roster.survey()], roster.plant))

    @pages.get("/", endpoint="overview", defaults={"template": "overview.html"})
    @pages.get("/parts/machines", defaults={"template": "parts/machines.html"})
    def overview_part(template: str) -> str:
        cards = [_card(seen, machine) for seen, machine in roster.survey()]
        drawn, since = cache.draw(cards, request.args.get("since", ""))
        sought = request.args.get("find", "").strip()
        words = sought.casefold().split()
        shown = [
            (card.id, drawn[card.id])
            for card in cards
            if all(
                word in f"{card.name} {card.location or ''} {card.headline.title}".casefold()
                for word in words
            )
        ]
        return page(
            template,
            shown=shown,
            stations=[station.look() for station in local_stations(roster.roots).values()],
            since=since,
            sought=sought,
            tones=Counter(card.headline.tone for card in cards),
            plant=roster.plant,
            problems=roster.subscriber.problems() if roster.subscriber else [],
            roots=roster.roots or (SYSTEM_ROOT, user_root()),
        )

    @pages.get("/metrics")
    def metrics() -> Response:
        encode, content_type = choose_encoder(request.headers.get("Accept", ""))
        return Response(encode(registry), content_type=content_type)

    return pages


def _card(seen: Sighting, machine: LocalMachine | RemoteMachine) -> Card:
    now_s, window = time.time(), seen.window
    if isinstance(machine, LocalMachine):
        id, steps = f"machine-{machine.key}", _local_steps(machine, (now_s // 60, seen.headline.title))
    else:
        id, steps = f"remote-{seen.home.rpartition('/')[2]}", machine.steps
    return Card(
        id=id,
        name=seen.name,
        home=seen.home,
        own_page=seen.own_page,
        location=seen.location,
        headline=seen.headline,
        reporting=bool(seen.health),
        alerts=seen.alerts,
        muted=seen.muted,
        learned=round(seen.health.learning.share, 3) if seen.health and seen.health.learning else None,
        score=(window.score, window.threshold) if window else None,
        steps=steps,
        step_now=now_s // STEP_S,
    )


@lru_cache(maxsize=256)
def _local_steps(machine: LocalMachine, _until_this_changes: object) -> Sequence[ScoreStep]:
    try:
        return day_scores(machine.history(), time.time()).steps
    except UNREADABLE:  # its own page says why
        return ()
