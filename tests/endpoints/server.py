"""Serves one of the stand-ins of `hosted.py` on a real socket, and keeps an account of every call, and its times."""

import json
import re
import threading
import time
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

from tests.endpoints.hosted import ESSAY, REMARK, WORD, Call, Lenient, error


class Hosted(ThreadingHTTPServer):
    """`limit` may give the headers of a 429 for a call. `system` is the tokens that it adds to every prompt."""

    request_queue_size = 512

    def __init__(self, api=None, *, ttft_s=0.04, tpot_s=0.004, tls=None, limit=None, system=3):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.api, self.ttft_s, self.tpot_s, self.limit, self.system = api or Lenient(), ttft_s, tpot_s, limit, system
        self.tls, self.calls, self.gets, self.in_flight, self.lock = tls, [], [], 0, threading.Lock()
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.server_port}"

    @property
    def answered(self):
        return [call for call in self.calls if call.status == 200]

    @property
    def billed(self):
        return sum(call.prompt + call.generated for call in self.answered)

    def finish_request(self, request, address):
        with suppress(OSError), self.tls.wrap_socket(request, server_side=True) if self.tls else request as opened:
            super().finish_request(opened, address)

    def plan(self, call):
        """A word is a token, and so is each digit. Only an essay is long."""
        room, api = call.body.get("max_tokens") or call.body["max_completion_tokens"], self.api
        wish = ESSAY if "essay" in call.text else WORD if re.search(r"word OK|2 \+ 2", call.text) else REMARK
        wish = room + 1 if api.forces and call.body.get("ignore_eos") else wish
        call.prompt, call.thought = self.system + len(re.findall(r"\d|[^\s\d]+", call.text)), min(api.thought, room)
        call.shown = min(wish, room - call.thought)
        call.finish = "stop" if call.shown == wish else "length"


class _Handler(BaseHTTPRequestHandler):
    protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

    def do_GET(self):
        self.server.gets.append(self._call({}))
        is_known = urlsplit(self.path).path == self.server.api.models
        self._reply(*(200, {"data": [{"id": "big"}]}) if is_known else (404, error("no such path")))

    def do_POST(self):
        server = self.server
        call = self._call(json.loads(self.rfile.read(int(self.headers["content-length"]))))
        with server.lock:
            is_known = urlsplit(self.path).path == server.api.path
            refusal = server.api.refusal(call) if is_known else (404, error("no such path"))
            if not refusal and server.limit and (headers := server.limit(server, call)) is not None:
                refusal = 429, error("Rate limit reached"), headers
            call.status = refusal[0] if refusal else 200
            server.in_flight += not refusal
            server.calls.append(call)
        if refusal:
            return self._reply(*refusal)
        server.plan(call)
        try:
            self._stream(call)
        finally:
            with server.lock:
                server.in_flight -= 1
        return self.wfile.write(b"0\r\n\r\n")

    def _call(self, body):
        return Call(self.path, {name.lower(): value for name, value in self.headers.items()}, body, time.monotonic())

    def _stream(self, call):
        server = self.server
        self._head(200, {"content-type": "text/event-stream", "transfer-encoding": "chunked"})
        for made, event in server.api.events(call):
            if made:
                time.sleep(max(0, call.at + server.ttft_s + (made - 1) * server.tpot_s - time.monotonic()))
            if any(choice["delta"].get("content") for choice in event["choices"]):
                call.first, call.last = call.first or time.monotonic(), time.monotonic()
            self._event(json.dumps(event))
        self._event("[DONE]")

    def _event(self, data):
        self.wfile.write(f"{len(data) + 8:x}\r\ndata: {data}\n\n\r\n".encode())

    def _reply(self, status, body, headers=None):
        data = json.dumps(body).encode()
        self._head(status, {"content-type": "application/json", "content-length": len(data)} | (headers or {}))
        self.wfile.write(data)

    def _head(self, status, headers):
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()

    def log_message(self, *_):
        pass
