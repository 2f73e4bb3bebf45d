"""Who may ask the dashboard for what."""

import hmac
import ipaddress
import secrets
import socket
import threading
import time
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import timedelta
from pathlib import Path
from urllib.parse import urlsplit

from flask import Flask, abort, redirect, request, session
from flask.typing import ResponseReturnValue
from werkzeug import Response

from edgeasd.errors import EdgeasdError
from edgeasd.web.page import render

MIN_PASSWORD_CHARACTERS = 8
MAX_WRONG_PASSWORDS = 10
"""In a minute, from all clients together."""
LINKABLE = {"overview", "machine", "alert"}
"""Pages that a link on another site may open. Opening one changes nothing, and that site cannot read it."""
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


@dataclass(frozen=True)
class Access:
    """Cannot be built open to the network without a password."""

    address: str = "127.0.0.1"
    password: str | None = field(default=None, repr=False)
    host_names: Sequence[str] = ()
    """Further names that it is reached by, as through a proxy."""

    def __post_init__(self) -> None:
        try:
            loopback = ipaddress.ip_address(self.address).is_loopback
        except ValueError:
            raise EdgeasdError(
                f"--host {self.address}: not an IP address; use 127.0.0.1 for this host or 0.0.0.0 for all"
            ) from None
        if not self.password and (not loopback or self.host_names):
            reach = f"answering as {self.host_names[0]}" if loopback else f"listening on {self.address}"
            raise EdgeasdError(
                f"{reach} needs a password: put one in a file and give it as --password-file FILE"
            )

    def answers_to(self, host: str) -> bool:
        """Any other name may be a stranger's, which their DNS has pointed here to get round the browser."""
        try:
            name = (urlsplit(f"//{host}").hostname or "").removesuffix(".")
        except ValueError:
            return False
        try:
            return ipaddress.ip_address(name).is_loopback or bool(self.password)
        except ValueError:
            own = socket.gethostname()
            names = [own, f"{own}.local", *self.host_names] if self.password else []
            return name in ("localhost", *map(str.lower, names))


def read_password(path: Path) -> str:
    try:
        password = path.read_text("utf-8-sig").strip()
    except OSError as error:
        raise EdgeasdError(f"{path}: cannot read the password: {error.strerror}") from error
    except UnicodeError:
        raise EdgeasdError(f"{path}: the password is not UTF-8 text") from None
    if len(password) < MIN_PASSWORD_CHARACTERS or "\n" in password:
        raise EdgeasdError(f"{path}: a password is one line of at least {MIN_PASSWORD_CHARACTERS} characters")
    return password


def guard(app: Flask, access: Access) -> None:
    # The key is new at each start, so changing the password signs everyone out.
    app.secret_key = secrets.token_bytes()
    app.config.update(
        MAX_CONTENT_LENGTH=4096,
        PERMANENT_SESSION_LIFETIME=timedelta(days=30),
        SESSION_COOKIE_NAME="edgeasd",
        SESSION_COOKIE_SAMESITE="Lax",
        SESSION_REFRESH_EACH_REQUEST=False,
    )
    wrong_s: deque[float] = deque(maxlen=MAX_WRONG_PASSWORDS)
    trying = threading.Lock()

    def sign_in(password: str) -> ResponseReturnValue:
        """The form stands in for whatever page was asked for, so there is no address to be sent on to."""
        if request.method != "POST" or "password" not in request.form:
            return render("sign_in.html", problem=""), 401
        with trying:
            if len(wrong_s) == MAX_WRONG_PASSWORDS and time.monotonic() - wrong_s[0] < 60:
                return render("sign_in.html", problem="Too many wrong passwords. Wait a minute."), 429
            if not hmac.compare_digest(request.form["password"].strip().encode(), password.encode()):
                wrong_s.append(time.monotonic())
                return render("sign_in.html", problem="That is not the password."), 401
        session.permanent = session["signed_in"] = True
        return _back()

    @app.before_request
    def check() -> ResponseReturnValue | None:
        if not access.answers_to(request.host):
            return (
                "The dashboard does not answer to this host name. Use its IP address, or see --allow-host.\n",
                400,
                {"Content-Type": "text/plain"},
            )
        if _from_another_site():
            abort(403, "Another web page may not use this dashboard.")
        if access.password and request.endpoint != "static" and not session.get("signed_in"):
            return sign_in(access.password)
        if request.method == "POST" and "password" in request.form:  # signed in meanwhile, in another tab
            return _back()
        return None

    @app.post("/sign-out")
    def sign_out() -> Response:
        session.clear()
        return redirect("/", 303)

    @app.after_request
    def harden(response: Response) -> Response:
        response.headers.update(HEADERS)
        response.headers.setdefault("Cache-Control", "no-store")
        return response


def _back() -> Response:
    return redirect("/" + request.full_path.lstrip("/\\").removesuffix("?"), 303)


def _from_another_site() -> bool:
    """Browsers send `Sec-Fetch-Site` only to loopback and HTTPS. Elsewhere `Origin` tells for a POST, and
    `Cross-Origin-Resource-Policy` makes the browser withhold what another site asks for."""
    reading = request.method in ("GET", "HEAD")
    if site := request.headers.get("Sec-Fetch-Site"):
        link = (
            reading and request.headers.get("Sec-Fetch-Dest") == "document" and request.endpoint in LINKABLE
        )
        return site not in ("same-origin", "none") and not link
    if request.origin is None:
        return not reading
    return request.origin.partition("://")[2] != request.host
