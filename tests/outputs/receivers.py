"""A real webhook and a real mail server on loopback. Each is down until `up`."""

import email
import email.policy
import json
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from aiosmtpd.controller import Controller

from tests.rig import PATIENCE_S, free_port

SECRET = "hunter2"


class Webhook:
    """It also stands in for ntfy, whose five-digit codes `status` may give."""

    def __init__(self, status=lambda notice: 200):
        self.notices, self.status, self.port, self._server = [], status, free_port(), None
        self.url = f"json://user:{SECRET}@127.0.0.1:{self.port}/hook/{SECRET}"

    def up(self):
        hook = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                notice = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
                if (status := hook.status(notice)) == 200:
                    hook.notices.append(notice)
                with suppress(ConnectionError):
                    self.send_response(int(str(status)[:3]))
                    self.send_header("Location", "/moved")
                    self.end_headers()
                    self.wfile.write(json.dumps({"code": status}).encode())

            def do_GET(self):
                self.send_response(200)
                self.end_headers()

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", self.port), Handler)
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()
        return self

    @property
    def titles(self):
        return [notice["title"] for notice in self.notices]

    def close(self):
        if self._server:
            self._server.shutdown()
            self._server.server_close()


class MailServer:
    """It has no mailbox for `nobody`, puts off those in `greylist`, and refuses every login."""

    def __init__(self):
        self.mails, self.greylist, self._up = [], set(), False
        self._server = Controller(
            self, "127.0.0.1", free_port(), ready_timeout=PATIENCE_S, auth_require_tls=False
        )
        self.url = f"mailto://127.0.0.1:{self._server.port}?from=pump1@example.com&to=desk@example.com"

    def up(self):
        self._server.start()
        self._up = True
        return self

    async def handle_RCPT(self, _server, _session, envelope, address, _options):
        if address.startswith("nobody@"):
            return "550 No such user"
        if address in self.greylist:
            return "451 Greylisted"
        envelope.rcpt_tos.append(address)
        return "250 OK"

    async def handle_DATA(self, _server, _session, envelope):
        self.mails.append(email.message_from_bytes(envelope.content, policy=email.policy.default))
        return "250 OK"

    def close(self):
        if self._up:
            self._server.stop()
