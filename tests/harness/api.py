"""Servers on loopback for routes: an API that needs a key, and a proxy such as a company has."""

import base64
import contextlib
import hashlib
import http.server
import json
import select
import socket
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from harness.waiting import PATIENCE
from harness.web import WebServer

BLOCK = bytes(1 << 20)
FLOOD_BLOCKS = 128


def model_events(path: str) -> Iterator[str]:
    """A reply of "one two", as OpenAI's or Anthropic's API streams it."""
    if path.endswith("/completions"):
        for word in ("one", " two"):
            yield f"data: {json.dumps({'choices': [{'index': 0, 'delta': {'content': word}}]})}\n\n"
        yield "data: [DONE]\n\n"
        return
    for word in ("one", " two"):
        kind = "content_block_delta"
        event = {"type": kind, "index": 0, "delta": {"type": "text_delta", "text": word}}
        yield f"event: {kind}\ndata: {json.dumps(event)}\n\n"
    yield 'event: message_stop\ndata: {"type": "message_stop"}\n\n'


class ApiHandler(http.server.BaseHTTPRequestHandler):
    """The last part of the path chooses the reply. Any other gets the digest of its body."""

    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: Any

    def log_message(self, *_: Any) -> None:
        pass

    def serve(self) -> None:
        self.server.seen.append(self)
        self.server.requests.append((self.requestline, self.headers))
        with contextlib.suppress(OSError):
            getattr(self, f"serve_{self.path.rpartition('/')[2]}", self.serve_digest)()
            return
        self.close_connection = True
        self.server.was_cut.set()

    do_GET = do_HEAD = do_POST = do_PUT = do_DELETE = do_TRACE = serve

    def pieces(self) -> Iterator[bytes]:
        if "Transfer-Encoding" not in self.headers:
            yield self.rfile.read(int(self.headers.get("Content-Length", 0)))
            return
        while size := int(self.rfile.readline(), 16):
            yield self.rfile.read(size + 2)[:-2]
        self.rfile.readline()

    def head(self, status: int, headers: dict[str, str]) -> None:
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()

    def start_chunks(self) -> None:
        self.head(200, {"Transfer-Encoding": "chunked", "Content-Type": "text/event-stream"})

    def chunk(self, data: bytes) -> None:
        self.wfile.write(b"%x\r\n%s\r\n" % (len(data), data))

    def serve_digest(self) -> None:
        digest = hashlib.sha256(b"".join(self.pieces())).hexdigest()
        self.head(200, {"Content-Length": str(len(digest))})
        if self.command != "HEAD":
            self.wfile.write(digest.encode())

    def serve_echo(self) -> None:
        self.start_chunks()
        for piece in self.pieces():
            self.chunk(piece)
        self.chunk(b"")

    def serve_completions(self) -> None:
        """What follows the first event waits for `gate`."""
        list(self.pieces())
        self.start_chunks()
        for event in model_events(self.path):
            self.chunk(event.encode())
            self.server.gate.wait(PATIENCE)
        self.chunk(b"")

    serve_messages = serve_completions

    def serve_flood(self) -> None:
        self.start_chunks()
        for _ in range(FLOOD_BLOCKS):
            self.chunk(BLOCK)
            self.server.flooded += 1
        self.chunk(b"")

    def serve_deaf(self) -> None:
        self.server.gate.wait(PATIENCE)
        self.serve_digest()

    def serve_cut(self) -> None:
        self.start_chunks()
        self.chunk(b"half")
        self.close_connection = True

    def serve_moved(self) -> None:
        self.head(302, {"Location": f"{self.server.url}/elsewhere", "Content-Length": "0"})


class ApiServer(WebServer):
    """`seen` has a handler for each request, the same one for those of one connection."""

    def __init__(self, root: Path, *, tls: bool = False) -> None:
        super().__init__(root, tls=tls)
        self.RequestHandlerClass = ApiHandler
        self.requests: list[Any] = []
        self.gate = threading.Event()
        self.was_cut = threading.Event()
        self.flooded = 0


class UpstreamHandler(ApiHandler):
    def serve(self) -> None:
        self.server.requests.append((self.requestline, self.headers))
        wanted = f"Basic {base64.b64encode(self.server.credentials.encode()).decode()}"
        if self.headers["Proxy-Authorization"] != wanted:
            self.head(407, {"Content-Length": "0"})
        elif self.command == "CONNECT":
            self.tunnel()
        else:
            self.serve_digest()

    do_GET = do_POST = do_TRACE = do_CONNECT = serve

    def tunnel(self) -> None:
        self.close_connection = True
        port = urlsplit(f"//{self.path}").port or 0
        with socket.create_connection(("127.0.0.1", port)) as far, contextlib.suppress(OSError):
            self.head(200, {})
            other = {far: self.connection, self.connection: far}
            while ready := select.select(list(other), [], [], PATIENCE)[0]:
                if not (data := ready[0].recv(1 << 16)):
                    break
                other[ready[0]].sendall(data)


class UpstreamProxy(ApiServer):
    """It tunnels to loopback whatever the name, and answers plain requests itself."""

    def __init__(self, root: Path, credentials: str) -> None:
        super().__init__(root)
        self.RequestHandlerClass = UpstreamHandler
        self.credentials = credentials
