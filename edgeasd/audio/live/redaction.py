"""Keeping the secrets in a capture command out of what it says, which goes to the log and into alerts."""

import re
from collections.abc import Sequence
from urllib.parse import quote, unquote

HIDDEN = "***"
_URL = re.compile(r"(?<=://)\S*[^\s'\":,.)\]]")
_HOST = re.compile(r"(?P<login>[^/?#]*@)?(?P<host>[\w.-]+(:\d+)?|\[[\w:]+\](:\d+)?)(?P<rest>[/?#][^@]*)?")
_NAMES = r"pass|pwd|secret|token|key|auth|cred|cookie|login|user"
_VALUE = r"""(?:bearer |basic )?(?P<value>"[^"]+"|'[^']+'|[^\s'"]+)"""
_NAMED = re.compile(rf"(?:{_NAMES})[\w-]*(?:=|: ?){_VALUE}", re.IGNORECASE)
_OPTION = re.compile(rf"(?<!\S)(?:-[\w-]*(?:{_NAMES})[\w-]* |-[up] ?){_VALUE}", re.IGNORECASE)
_COMMON_WORDS = {"error", "warning", "fatal", "info", "default", "pulse", "alsa", "audio", "stream"}


class Redactor:
    """A program may repeat any part of its arguments, in any form, so all that could be a secret goes."""

    def __init__(self, command: Sequence[str]) -> None:
        line = " ".join(command)
        secrets = {found["value"].strip("'\"") for rule in (_NAMED, _OPTION) for found in rule.finditer(line)}
        for url in [*_URL.findall(line), *(word.partition("://")[2] for word in command if " -" not in word)]:
            parts = _HOST.fullmatch(url)
            private = f"{parts['login'] or ''}{parts['rest'] or ''}" if parts else url
            for separators in (r"[/?#&;=:@]", r"[/?#&;=:@_]"):
                secrets |= {piece for piece in re.split(separators, private) if len(piece) > 2}
        # A bare word may be a password. A script's text and a file's path are what explains a failure.
        for word in command[1:]:
            value = word.partition("=")[2] if word.startswith("-") else word
            if len(value) > 3 and not re.search(r"\s|^\.?/|=/|://", value):
                secrets.add(value)
        secrets |= {piece for secret in secrets for piece in re.split("[:&;]", secret) if len(piece) > 2}
        forms = {
            form for secret in secrets - _COMMON_WORDS for form in (secret, unquote(secret), quote(secret))
        }
        # A short one is hidden only as a whole word, or the message could not be read.
        patterns = [
            re.escape(form) if len(form) > 5 else rf"(?<![^\W_]){re.escape(form)}(?![^\W_])"
            for form in sorted(filter(None, forms), key=len, reverse=True)
        ]
        self._secrets = re.compile("|".join(patterns) or "(?!)")

    def __call__(self, text: str) -> str:
        text = self._secrets.sub(HIDDEN, _URL.sub(_host_only, text))
        return _NAMED.sub(lambda found: found[0].removesuffix(found["value"]) + HIDDEN, text)


def _host_only(url: re.Match[str]) -> str:
    if not (parts := _HOST.fullmatch(url[0])):
        return HIDDEN
    return f"{HIDDEN * bool(parts['login'])}{parts['host']}{f'/{HIDDEN}' * bool(parts['rest'])}"
