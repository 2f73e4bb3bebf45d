"""Turning a URL into an Apprise service that sends to the host, and with the password, that it shows."""

import re
from collections.abc import Container
from typing import Any
from urllib.parse import parse_qsl, quote, unquote

import apprise

from edgeasd.errors import EdgeasdError

CONNECT_S, ANSWER_S = 15.0, 30.0
"""Apprise's own 4 s would take a slow server for one that is down."""
PUBLIC_NTFY = "ntfy.sh"
COMMON_OPTIONS = ("user", "pass", "password", "port", "to", "from", "name", "token")
"""Apprise reads these, although a service may not list them."""
ESCAPES = "write % as %25, / as %2F, ? as %3F, @ as %40, & as %26 and ; as %3B"
UNCLEAR = f"it is not clear where the password ends; in a password or a path, {ESCAPES}"
# requests follows a redirect with an empty GET, whose answer would count as a delivery.
ASSET = apprise.AppriseAsset(app_id="edgeasd", app_desc="edgeasd", async_mode=False, http_redirects=False)


def service_for(url: str) -> apprise.NotifyBase:
    """Sends nothing. No error repeats a part of the URL."""
    scheme, _, rest = url.partition("://")
    scheme, plugins = scheme.lower(), apprise.plugins.N_MGR
    address, _, query = rest.partition("?")
    if scheme in plugins and any(":{password}@{host}" in form for form in plugins[scheme].templates):
        known = {*plugins[scheme].template_args, *COMMON_OPTIONS}
        _check_password_option(query, known)
        address = _escape_login(address, query, known, _lists_addresses(plugins[scheme]))
    if scheme in ("ntfy", "ntfys"):
        service = _ntfy(scheme, address, query)
    else:
        service = _instantiate(f"{scheme}://{address}?{query}".removesuffix("?"))
    _set_defaults(service, {key.lower() for key, _ in parse_qsl(query)}, is_mail=scheme.startswith("mailto"))
    return service


def _instantiate(url: str, advice: str = "compare it with Apprise's documentation") -> apprise.NotifyBase:
    if (service := apprise.Apprise.instantiate(url, asset=ASSET)) is None:
        raise EdgeasdError(f"Apprise cannot use this URL; {advice}")
    return service


def _ntfy(scheme: str, address: str, query: str) -> apprise.NotifyBase:
    """Apprise guesses the mode, and in its cloud mode it posts to the public service, whatever the host."""
    advice = f"name the server and a topic, as in ntfys://{PUBLIC_NTFY}/topic, and leave out mode=cloud"
    is_public = address.partition("/")[0].rpartition("@")[2].lower() == PUBLIC_NTFY
    service = _instantiate(f"{scheme}://{address}?{'' if is_public else 'mode=private&'}{query}", advice)
    if not vars(service)["topics"] or (vars(service)["mode"] != "private" and not is_public):
        raise EdgeasdError(advice)
    return service


def _set_defaults(service: apprise.NotifyBase, given: Container[str], is_mail: bool) -> None:
    if "overflow" not in given and service.overflow_mode != apprise.OverflowMode.TRUNCATE:
        service.overflow_mode = apprise.OverflowMode.SPLIT
    if "rto" not in given:
        service.socket_read_timeout = ANSWER_S
    if "cto" not in given:
        # A mail server has this one limit for all of its answers.
        service.socket_connect_timeout = ANSWER_S if is_mail else CONNECT_S
    if "mode" not in given and is_mail and service.port == 465:
        vars(service)["secure_mode"] = "ssl"


def _lists_addresses(plugin: Any) -> bool:
    """Whether the path may hold recipients with an @ in their names, as for e-mail and chat."""
    return plugin.service_name != "ntfy" and any("{targets}" in form for form in plugin.templates)


def _is_option(text: str, known: Container[str]) -> bool:
    key, equals, _ = text.partition("=")
    return bool(equals) and (key.lower() in known or bool(re.fullmatch(r"[-+:][\w.-]+", key)))


def _escape_login(address: str, query: str, known: Container[str], lists_addresses: bool) -> str:
    """Escape a :, an @ or a # in the login, at which Apprise would cut it.

    A / or a ? there is refused, because what stands before it could be a host and its port.
    """
    authority, slash, path = address.partition("/")
    login, at, host = authority.rpartition("@")
    user, colon, password = login.partition(":")
    whole_host = re.fullmatch(r"([\w-]+(\.[\w-]+)+|localhost|\[.+\])(:\d+)?", host)
    stray = "@" in path and not (lists_addresses and whole_host)
    stray |= any("@" in option and not _is_option(option, known) for option in query.split("&"))
    bad_port = re.search(r":(?!\d+$)[^\]]*$", host)
    if (stray and ":" in address) or (bad_port and "@" in path + query):
        raise EdgeasdError(UNCLEAR)
    _check_escapes(password)
    return f"{quote(unquote(user), safe='')}{colon}{quote(unquote(password), safe='')}{at}{host}{slash}{path}"


def _check_password_option(query: str, known: Container[str]) -> None:
    """Refuse `pass=a&b` and `pass=a;b`, of which Apprise would use only a part."""
    if found := re.search(r"(?:^|[&;])pass(?:word)?=([^&]*)(?:&([^&]*))?", query, re.IGNORECASE):
        password, following = found.groups()
        is_cut = ";" in password or unquote(password) != unquote(password).strip()
        if is_cut or (following is not None and not _is_option(following, known)):
            raise EdgeasdError(UNCLEAR)
        _check_escapes(password)


def _check_escapes(password: str) -> None:
    """Nobody escapes a letter, or some % signs and not others, so such a % belongs to the password."""
    escaped = unquote("".join(re.findall(r"%[0-9a-fA-F]{2}", password)))
    if escaped and (
        re.search(r"%(?![0-9a-fA-F]{2})", password) or re.search(r"[A-Za-z0-9\x00-\x1f\ufffd]", escaped)
    ):
        raise EdgeasdError(f"a % would change the password; in a password, {ESCAPES}")
