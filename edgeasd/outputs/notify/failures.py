"""Why Apprise could not send a notification, and what follows from that.

The words are our own, because Apprise's can quote parts of the URL.
"""

import re
import smtplib
import socket
import ssl
import traceback
from typing import Literal, NamedTuple

Fault = Literal["target", "busy", "uncertain", "message", "recipient", "copy"]
"""From the one that most calls for another try to the one that least does.

target: nothing can be sent to it at present.
busy: the server asks to be tried again later, which may concern only one recipient.
uncertain: it may have arrived, so each further try may repeat it.
message: the server refuses this notification, and may take others.
recipient: the server refuses for good, which may concern only one recipient.
copy: a mail was taken, but one of its cc or bcc addresses was refused for good.
"""
BAD_MESSAGE = (400, 413, 414, 422)
LOGIN_REFUSED = "the user name or password was refused"


class Failure(NamedTuple):
    error: str
    fault: Fault = "target"


def from_log(line: str) -> Failure | None:
    """Apprise gives a server's status only in its log. ntfy adds two digits of its own to the status."""
    if status := re.search(r"\berror[=:] ?([345]\d\d)(\d\d)?\b", line):
        return _http(int(status[1]))
    if status := re.match(r"SMTP recipient .* was refused: (\d{3})", line):
        # This was a cc or a bcc, so the others on the same mail have had it.
        error, fault = _smtp(int(status[1]))
        return Failure(error, "uncertain" if fault == "busy" else "copy")
    return None


def _http(status: int) -> Failure:
    answer = f"the server answered with HTTP status {status}"
    if status < 400:
        return Failure(f"{answer}, a redirect; use the address that it leads to, which may need TLS")
    if status == 401:
        return Failure(f"{answer}: {LOGIN_REFUSED}")
    if status in BAD_MESSAGE:
        return Failure(answer, "message")
    return Failure(answer, "busy" if status >= 500 or status in (408, 429) else "recipient")


def _smtp(status: int, lasting: Fault = "recipient") -> Failure:
    answer = f"the mail server answered with status {status}"
    if status == 530:
        return Failure(f"{answer}: it wants a login or TLS")
    return Failure(f"{answer}, to try later", "busy") if status < 500 else Failure(answer, lasting)


def from_exception(error: BaseException) -> Failure:
    """requests and smtplib wrap what the socket raised, so the whole chain is looked at."""
    chain = [error]
    while (inner := chain[-1].__cause__ or chain[-1].__context__) and inner not in chain:
        chain.append(inner)
    # http.client waits for the answer in `getresponse`, and smtplib sends the mail in `data`.
    calls = {frame.f_code.co_name for each in chain for frame, _ in traceback.walk_tb(each.__traceback__)}
    for each in reversed(chain):
        match each:
            case smtplib.SMTPAuthenticationError() if each.smtp_code >= 500:
                return Failure(LOGIN_REFUSED)
            case smtplib.SMTPRecipientsRefused():
                return _smtp(min(status for status, _ in each.recipients.values()))
            case smtplib.SMTPResponseException() if each.smtp_code >= 400:
                is_content = each.smtp_code == 552 or isinstance(each, smtplib.SMTPDataError)
                return _smtp(each.smtp_code, "message" if is_content else "target")
            case smtplib.SMTPNotSupportedError():
                return Failure("the mail server does not offer the TLS or the login that the URL asks for")
            case ssl.SSLCertVerificationError():
                return Failure("the TLS certificate is not trusted; check it, and this computer's clock")
            case ssl.SSLError():
                return Failure("the TLS handshake failed; check that the server uses TLS on this port")
            case socket.gaierror():
                return Failure("the host name is not known")
            case ConnectionRefusedError():
                return Failure("the connection was refused")
            case TimeoutError() if calls & {"getresponse", "data"}:
                return Failure("the server did not answer in time", "uncertain")
            case TimeoutError():
                return Failure("the connection timed out")
            case ConnectionError() | smtplib.SMTPServerDisconnected():
                return Failure("the server closed the connection; check the port, and whether it uses TLS")
    return Failure("the server cannot be reached")
