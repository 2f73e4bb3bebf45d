"""The page of a test station, with its export, its clips and its buttons."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from flask import Blueprint, Response, abort, request

from edgeasd.audio.checks import live_channel
from edgeasd.audio.files import read_blocks
from edgeasd.errors import EdgeasdError
from edgeasd.outputs.units import results_csv
from edgeasd.state.station import LEAST_BATCH, MOST_BATCH, Approval
from edgeasd.state.unit_log import read_results
from edgeasd.state.unit_yield import Yield
from edgeasd.web.responses import Answer, answer, page, turn
from edgeasd.web.sound import listening_gain, wav
from edgeasd.web.station.chart import scores_chart
from edgeasd.web.station.local import LocalStation, local_stations, sign_of
from edgeasd.wording import sentence
from edgeasd.yamlfile import validate

COMMAND_S = 30.0
SPANS = (100, 500, 2_000)
"""How many of the newest tests the yield and the chart may cover."""
LISTED = 15


def station_pages(roots: Sequence[Path]) -> Blueprint:
    pages = Blueprint("station", __name__, url_prefix="/stations/<key>")

    def find(key: str) -> LocalStation:
        return local_stations(roots).get(key) or abort(404, "There is no such station on this host.")

    @pages.get("")
    def station(key: str) -> str:
        found = find(key)
        return page("station.html", seen=found.look(), **_tests(found))

    @pages.get("/parts/verdict")
    def state_part(key: str) -> str:
        return page("parts/verdict.html", seen=find(key).look())

    @pages.get("/parts/tests")
    def history_part(key: str) -> str:
        found = find(key)
        return page("parts/tests.html", seen=found.look(), **_tests(found))

    @pages.get("/units.csv")
    def export(key: str) -> Response:
        (found := find(key)).results(1)  # raises now if the log cannot be read
        saved_as = {"Content-Disposition": f'attachment; filename="{found.key}-units.csv"'}
        return Response(results_csv(read_results(found.folder)), mimetype="text/csv", headers=saved_as)

    @pages.get("/clips/<int:test>.wav")
    def clip(key: str, test: int) -> Response:
        path = find(key).clip(test)
        if not (blocks := list(read_blocks(path)) if path else []):
            abort(404, "No sound is kept of this test.")
        sound, rate_hz = np.concatenate([block.samples for block in blocks]).T, blocks[0].rate_hz
        samples = sound[live_channel(sound, rate_hz) or 0]
        return Response(wav(samples, listening_gain([samples]), rate_hz), mimetype="audio/wav")

    @pages.post("/commands")
    def command(key: str) -> Answer:
        found = find(key)
        return answer(found.home, lambda asked: found.control(COMMAND_S).do(**asked.model_dump()))

    @pages.post("/approve")
    def approve(key: str) -> Answer:
        found, fields = find(key), request.form
        left_out = [serial.strip() for serial in fields.get("leave_out", "").split(",") if serial.strip()]
        asked = {"last": fields.get("last"), "through": fields.get("through"), "leave_out": left_out}
        try:
            approval = validate(Approval, asked, "not a batch")
            with turn(found.home):
                return {"message": found.control(COMMAND_S).approve(approval)}, 200
        except EdgeasdError as error:
            return {"message": sentence(str(error))}, 409

    return pages


def _tests(station: LocalStation) -> dict[str, Any]:
    if (span := request.args.get("last", SPANS[0], int)) not in SPANS:
        abort(404, f"The page shows the last {', '.join(map(str, SPANS))} tests.")
    results = station.results(span)
    return {
        "span": span,
        "spans": SPANS,
        "tally": Yield.of(results),
        "chart": scores_chart(results),
        "signs": [sign_of(result) for result in reversed(results[-LISTED:])],
        "batch_sizes": (LEAST_BATCH, MOST_BATCH),
    }
