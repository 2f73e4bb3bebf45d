"""The page of one alert, and its sound."""

import io
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import soundfile
import soxr
from flask import Blueprint, Response, abort, g, send_file

from edgeasd.audio.window import RATE_HZ, Array
from edgeasd.errors import EdgeasdError
from edgeasd.events.alerts import AlertEvent
from edgeasd.state.evidence import Evidence
from edgeasd.state.history import epoch_s
from edgeasd.web.charts import Chart
from edgeasd.web.machine.local import UNREADABLE, LocalMachine, cause_of
from edgeasd.web.machine.pages import Values, find
from edgeasd.web.periods import PERIODS, history_chart
from edgeasd.web.responses import page
from edgeasd.web.sound import compare, listening_gain, wav


def alert_pages(roots: Sequence[Path]) -> Blueprint:
    pages = Blueprint("alert", __name__, url_prefix="/machines/<key>/alerts/<id>")

    @pages.get("")
    def alert(key: str, id: str) -> str:
        found = find(roots, key)
        values = _state(found, id)
        raised = values["incident"].raised
        return page("alert.html", **values, **_evidence(found, raised), around=_around(found, raised))

    @pages.get("/parts/state")
    def incident_part(key: str, id: str) -> str:
        return page("parts/incident.html", **_state(find(roots, key), id))

    @pages.get("/<any(window, normal, whole):which>.wav")
    def clip(key: str, id: str, which: str) -> Response:
        evidence = find(roots, key).evidence(id)
        if which == "whole" and evidence.alert:
            whole, rate_hz = soundfile.read(evidence.alert, dtype="float32")
            sounds = {which: whole}
        else:
            sounds, rate_hz = _sounds(evidence)
        if which not in sounds:
            abort(404, "No such sound is kept.")
        content = wav(sounds[which], listening_gain([*sounds.values()]), rate_hz)
        return _private(send_file(io.BytesIO(content), "audio/wav"))

    @pages.get("/recording.flac")
    def recording(key: str, id: str) -> Response:
        found = find(roots, key)
        path = found.evidence(id).alert or abort(404, "No such sound is kept.")
        return _private(send_file(path, "audio/flac", True, f"{found.key}-{id[:8]}.flac"))

    return pages


def _private(response: Response) -> Response:
    """Recordings may hold speech, so no browser keeps a copy."""
    response.headers["Cache-Control"] = "no-store"
    return response


def _state(machine: LocalMachine, id: str) -> Values:
    history = machine.history()
    incident = history.incident(id) or abort(404, "There is no such alert in this machine's history.")
    earlier = history.incident(incident.raised.follows) if incident.raised.follows else None
    seen, offers = machine.sight(), {}
    if seen.status and g.signed_in:
        with suppress(EdgeasdError):
            offers = seen.status.offers | machine.control().offers(incident.raised.id)
    return {"machine": machine, "seen": seen, "incident": incident, "earlier": earlier, "offers": offers}


def _around(machine: LocalMachine, raised: AlertEvent) -> Chart:
    """Whether it came suddenly or crept up, and what followed. A warning takes hours to build."""
    period = PERIODS["day" if raised.severity == "warning" else "hour"]
    history, end_s = machine.history(), min(epoch_s(raised.time) + period.length_s / 4, time.time())
    incidents = history.incidents(end_s - period.length_s, end_s)
    chart = history_chart(history, period, end_s, incidents, f"{machine.home}/alerts/{{}}".format)
    return replace(chart, y=replace(chart.y, title=""))


def _sounds(evidence: Evidence) -> tuple[dict[str, Array], int]:
    """If they are kept, the window that raised the alert and a normal one; and the rate of both."""
    if not evidence.alert:
        return {}, RATE_HZ
    with soundfile.SoundFile(evidence.alert) as file:
        rate_hz = file.samplerate
        frames = round(evidence.window_s * rate_hz) or file.frames
        file.seek(max(0, min(round(evidence.raised_at_s * rate_hz), file.frames - frames)))
        sounds = {"window": file.read(frames, "float32")}
    if evidence.normal:
        sounds["normal"] = soxr.resample(*soundfile.read(evidence.normal, dtype="float32"), rate_hz)
    return sounds, rate_hz


def _evidence(machine: LocalMachine, raised: AlertEvent) -> Values:
    try:
        evidence = machine.evidence(raised.id)
        sounds, rate_hz = _sounds(evidence if g.signed_in else Evidence())
    except UNREADABLE as error:
        return {"comparison": None, "missing": cause_of(error)}
    if not sounds:
        return {"comparison": None, "missing": evidence.missing}
    why, unheard = raised.explanation, []
    if why:
        unheard = [band for band in why.bands if band.low_hz >= rate_hz / 2]
        why = why.model_copy(update={"bands": [band for band in why.bands if band not in unheard]})
    comparison = compare(sounds["window"], sounds.get("normal"), why, rate_hz)
    return {"comparison": comparison, "evidence": evidence, "unheard": unheard, "highest_hz": rate_hz / 2}
