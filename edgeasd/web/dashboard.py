"""The dashboard. Each page is whole when served; `static/live.js` then fetches its parts again."""

from flask import Flask
from werkzeug.exceptions import HTTPException

from edgeasd.web.access import Access
from edgeasd.web.guards import guard
from edgeasd.web.machine.alert_pages import alert_pages
from edgeasd.web.machine.local import UNREADABLE, cause_of
from edgeasd.web.machine.pages import machine_pages
from edgeasd.web.overview import overview_pages
from edgeasd.web.page import STATIC
from edgeasd.web.plant.pages import remote_pages
from edgeasd.web.responses import clock, page
from edgeasd.web.roster import Roster
from edgeasd.web.station.pages import station_pages


def create_app(roster: Roster, access: Access) -> Flask:
    app = Flask(__name__, static_folder=STATIC)
    guard(app, access)
    app.get("/clock")(clock)
    for pages in (overview_pages(roster), machine_pages(roster.roots), alert_pages(roster.roots)):
        app.register_blueprint(pages)
    app.register_blueprint(station_pages(roster.roots))
    if roster.subscriber:
        app.register_blueprint(remote_pages(roster.subscriber))

    @app.errorhandler(HTTPException)
    def refused(error: HTTPException) -> tuple[str, int]:
        return page("error.html", title=error.name, message=error.description), error.code or 500

    for kind in UNREADABLE:
        app.register_error_handler(
            kind, lambda error: (page("error.html", title="Cannot be read", message=cause_of(error)), 409)
        )
    return app
