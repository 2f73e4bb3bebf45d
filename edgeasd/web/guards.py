"""Who may ask the dashboard for what."""

import hashlib
import hmac
import secrets
import threading
import time
from collections import deque
from contextlib import suppress
from urllib.parse import parse_qsl, quote, unquote, urlencode, urlsplit

from flask import Flask, abort, current_app, g, make_response, redirect, request
from flask.typing import ResponseReturnValue
from werkzeug import Response
from werkzeug.exceptions import HTTPException

from edgeasd.web.access import Access
from edgeasd.web.page import render

COOKIE = "edgeasd"
SESSION_S = 30 * 86_400
MAX_SESSIONS = 1_000
MAX_WRONG_PASSWORDS = 10
"""In a minute, from all clients together."""
PAGES = {"overview", "machine", "alert", "remote", "station"}
"""The views that another site may link to. Opening one changes nothing, and that site cannot read it."""
FOR_PROGRAMS = {"export", "metrics"}
"""The views that also take the password by HTTP Basic authentication."""
STATES = (
    PAGES | FOR_PROGRAMS | {"overview_part", "state_part", "history_part", "incident_part", "remote_part"}
)
"""The views that hold no sound unless the user has signed in. Any other needs the password."""
HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; media-src 'self'; "
        "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "X-Frame-Options": "DENY",
}


class Sessions:
    """Kept here rather than in the cookie, so that signing out, or a restart, ends one for good."""

    def __init__(self, password: str) -> None:
        self._password = password.encode()
        self._ends_s: dict[bytes, float] = {}
        self._wrong_s: deque[float] = deque(maxlen=MAX_WRONG_PASSWORDS)
        self._lock = threading.Lock()

    def refusal(self, password: str) -> tuple[str, int] | None:
        """Why this password lets nobody in, with the HTTP status."""
        with self._lock:
            if len(self._wrong_s) == MAX_WRONG_PASSWORDS and time.monotonic() - self._wrong_s[0] < 60:
                return "Too many wrong passwords. Wait a minute.", 429
            if hmac.compare_digest(password.strip().encode(), self._password):
                return None
            self._wrong_s.append(time.monotonic())
            return "That is not the password.", 401

    def begin(self) -> str:
        token = secrets.token_urlsafe()
        with self._lock:
            if len(self._ends_s) == MAX_SESSIONS:
                del self._ends_s[next(iter(self._ends_s))]
            self._ends_s[_digest(token)] = time.monotonic() + SESSION_S
        return token

    def holds(self, token: str) -> bool:
        return time.monotonic() < self._ends_s.get(_digest(token), 0)

    def end(self, token: str) -> None:
        with self._lock:
            self._ends_s.pop(_digest(token), None)


def guard(app: Flask, access: Access) -> None:
    """Views learn from `g.signed_in` whether they may show sound and buttons."""
    app.config["MAX_CONTENT_LENGTH"] = 4096
    sessions = Sessions(access.password)

    def form(problem: str = "", status: int = 401) -> Response:
        """It stands in for whatever page was asked for, so there is no address to be sent on to."""
        hint = access.own_file if access.states_are_open else None
        response = make_response(render("sign_in.html", problem=problem, password_file=hint), status)
        if _view() == "metrics":
            response.headers["WWW-Authenticate"] = 'Basic realm="edgeasd", charset="UTF-8"'
        return response

    def sign_in(password: str) -> Response:
        if refusal := sessions.refusal(password):
            return form(*refusal)
        response = _back()
        response.set_cookie(_cookie(), sessions.begin(), SESSION_S, httponly=True, samesite="Lax")
        return response

    @app.before_request
    def check() -> ResponseReturnValue | None:
        if not access.answers_to(request.host):
            return (
                "The dashboard does not answer to this host name. Use its IP address, or see --allow-host.\n",
                400,
                {"Content-Type": "text/plain"},
            )
        g.signed_in = sessions.holds(request.cookies.get(_cookie(), ""))
        if _from_another_site():
            abort(403, "Another web page may not use this dashboard.")
        if request.method == "POST" and "password" in request.form:
            return _back() if g.signed_in else sign_in(request.form["password"])
        if "sign-in" in request.args:
            if len(request.args) == 1 and (shown := _query_of_this_page()):
                return redirect(f"{quote(request.path)}?{shown}&sign-in", 303)
            return _back() if g.signed_in else form(status=200)
        if g.signed_in or _view() in ("static", "sign_out"):
            return None
        if access.states_are_open and (_view() in STATES or request.routing_exception):
            return None
        if _view() in FOR_PROGRAMS and request.authorization and request.authorization.password:
            refusal = sessions.refusal(request.authorization.password)
            return form(*refusal) if refusal else None
        return form()

    @app.post("/sign-out")
    def sign_out() -> Response:
        sessions.end(request.cookies.get(_cookie(), ""))
        response = redirect("/", 303)
        response.delete_cookie(_cookie())
        return response

    @app.after_request
    def harden(response: Response) -> Response:
        response.headers.update(HEADERS)
        response.headers.setdefault("Cache-Control", "no-store")
        return response


def _cookie() -> str:
    """A browser shares cookies between the ports of a host, so each port's has a name of its own."""
    port = request.host.rpartition(":")[2]
    return f"{COOKIE}-{port}" if port.isascii() and port.isdecimal() else COOKIE


def _query_of_this_page() -> str:
    """The day, period or search that was shown when its Sign in link was followed."""
    with suppress(ValueError):
        origin = urlsplit(request.referrer or "")
        if (origin.netloc, unquote(origin.path)) == (request.host, request.path):
            return urlencode([pair for pair in parse_qsl(origin.query) if pair[0] != "sign-in"])
    return ""


def _digest(token: str) -> bytes:
    """Looked up in place of the token, so that the time a look-up takes says nothing about one."""
    return hashlib.sha256(token.encode()).digest()


def _view() -> str:
    return (request.endpoint or "").rpartition(".")[2]


def _back() -> Response:
    """To the address that the form stood in for, if a browser can open it, or else to the overview."""
    query = urlencode([pair for pair in request.args.items() if pair[0] != "sign-in"])
    address = f"{quote(request.path)}?{query}".removesuffix("?")
    try:
        current_app.url_map.bind("").match(request.path, "GET")
    except HTTPException:
        address = "/"
    return redirect(address, 303)


def _from_another_site() -> bool:
    """Browsers send `Sec-Fetch-Site` only to loopback and HTTPS. Elsewhere `Origin` tells for a POST, and
    `Cross-Origin-Resource-Policy` makes the browser withhold what another site asks for."""
    reading = request.method in ("GET", "HEAD")
    if site := request.headers.get("Sec-Fetch-Site"):
        link = reading and request.headers.get("Sec-Fetch-Dest") == "document" and _view() in PAGES
        return site not in ("same-origin", "none") and not link
    if request.origin is None:
        return not reading
    return request.origin.partition("://")[2] != request.host
