"""The page of a machine on this host, with its exports and its buttons."""

import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

import soundfile
from flask import Blueprint, Response, abort, g, request

from edgeasd.web.machine.listening import placement, spectrum_chart
from edgeasd.web.machine.local import UNREADABLE, LocalMachine, cause_of, find_machines
from edgeasd.web.periods import PERIODS, Period, alerts_csv, history_chart, scores_csv
from edgeasd.web.responses import Answer, answer, page
from edgeasd.web.sound import listening_gain, wav

COMMAND_S = 30.0
ALERTS_A_PAGE = 10
ALL = 2**31

Values = dict[str, Any]


@dataclass(frozen=True)
class Extract:
    """The part of a machine's history that an address asks for."""

    period: Period
    until_s: float | None
    """None follows the present."""
    page: int = 1
    """Of its alerts."""

    @property
    def end_s(self) -> float:
        return self.until_s or time.time()

    @property
    def start_s(self) -> float:
        return self.period.axis(self.end_s).low

    @property
    def last_day(self) -> date:
        return date.fromtimestamp(self.end_s - 1)

    def query(self, period: str = "", shift: int = 0, page: int = 1) -> str:
        """For the same, or for another period, page, or `shift` periods later."""
        values: dict[str, object] = {"period": period or self.period.name}
        if (until_s := self.end_s + shift * self.period.length_s) < time.time() - self.period.step_s:
            values["until"] = datetime.fromtimestamp(until_s).astimezone().isoformat(timespec="seconds")
        return urlencode(values | ({"page": page} if page > 1 else {}))


def machine_pages(roots: Sequence[Path]) -> Blueprint:
    pages = Blueprint("machine", __name__, url_prefix="/machines/<key>")

    @pages.get("")
    def machine(key: str) -> str:
        found = find(roots, key)
        seen = found.sight()
        sound = _listening(found) if seen.status and g.signed_in else {"heard": None}
        return page("machine.html", machine=found, seen=seen, **_history(found), **sound)

    @pages.get("/parts/<any(state, model):part>")
    def state_part(key: str, part: str) -> str:
        found = find(roots, key)
        return page(f"parts/{part}.html", machine=found, seen=found.sight())

    @pages.get("/parts/history")
    def history_part(key: str) -> str:
        found = find(roots, key)
        return page("parts/history.html", machine=found, **_history(found))

    @pages.get("/parts/listening")
    def listening_part(key: str) -> str:
        return page("parts/listening.html", **_listening(find(roots, key)))

    @pages.get("/<any(scores, alerts):which>.csv")
    def export(key: str, which: str) -> Response:
        found, extract = find(roots, key), _extract()
        history, name = found.history(), found.name()
        body: Iterable[str]
        if which == "scores":
            body = scores_csv(history, name, extract.period, extract.end_s)
        else:
            body = alerts_csv(history.incidents(extract.start_s, extract.end_s, ALL), name)
        saved_as = f'attachment; filename="{found.key}-{which}-{extract.period.name}-{extract.last_day}.csv"'
        return Response(body, mimetype="text/csv", headers={"Content-Disposition": saved_as})

    @pages.get("/sounds/<id>.wav")
    def sound(key: str, id: str) -> Response:
        path = find(roots, key).sound_clip(id) or abort(404, "No such sound is kept.")
        samples, rate_hz = soundfile.read(path, dtype="float32")
        return Response(wav(samples, listening_gain([samples]), rate_hz), mimetype="audio/wav")

    @pages.post("/commands")
    def command(key: str) -> Answer:
        found = find(roots, key)
        return answer(
            found.home, lambda asked: found.control(COMMAND_S).do(**asked.model_dump()), found.without_ids
        )

    return pages


def find(roots: Sequence[Path], key: str) -> LocalMachine:
    """By its key, or by its name, which is what links in notifications use."""
    machines = find_machines(roots)
    found = machines.get(key) or next((m for m in machines.values() if m.sight().name == key), None)
    return found or abort(404, "There is no such machine on this host.")


def _extract() -> Extract:
    """`until` is a time, or a day, which then is the last one shown."""
    period = PERIODS.get(request.args.get("period", "hour")) or abort(
        404, f"The periods are {', '.join(PERIODS)}."
    )
    until_s = None
    if text := request.args.get("until"):
        try:
            until_s = (
                datetime.fromisoformat(text) + timedelta(days=len(text) <= len("2000-01-01"))
            ).timestamp()
        except (ValueError, OverflowError):
            abort(404, "Give the day as YEAR-MONTH-DAY.")
        if until_s < 2 * PERIODS["year"].length_s:
            abort(404, "No history reaches so far back.")
    present = until_s is None or until_s >= time.time()
    return Extract(period, None if present else until_s, max(request.args.get("page", 1, int), 1))


def _history(machine: LocalMachine) -> Values:
    extract = _extract()
    values: Values = {
        "extract": extract,
        "periods": PERIODS,
        "today": date.today(),
        "chart": None,
        "incidents": [],
    }
    try:
        history = machine.history()
        incidents = values["incidents"] = history.incidents(extract.start_s, extract.end_s, ALL)
        link = f"{machine.home}/alerts/{{}}".format
        values["chart"] = history_chart(history, extract.period, extract.end_s, incidents, link)
    except UNREADABLE as error:
        values["unreadable"] = cause_of(error)
    last_page = max(len(values["incidents"]) - 1, 0) // ALERTS_A_PAGE + 1
    number = min(extract.page, last_page)
    listed = values["incidents"][(number - 1) * ALERTS_A_PAGE :][:ALERTS_A_PAGE]
    return values | {"listed": listed, "page_number": number, "last_page": last_page}


def _listening(machine: LocalMachine) -> Values:
    try:
        heard = machine.control().listen()
    except UNREADABLE:
        return {"heard": None}
    return {"heard": heard, "spectrum": spectrum_chart(heard), "placement": placement(heard)}
