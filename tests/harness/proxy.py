"""A socket in front of the real engine, for the faults that it cannot be made to show."""

import contextlib
import http.client
import io
import json
import re
import shutil
import socket
import tempfile
import threading
from collections.abc import Callable
from dataclasses import dataclass
from http import HTTPStatus
from pathlib import Path
from typing import Any

from harness.engine import Engine


@dataclass
class Reply:
    status: int
    # Bytes are sent as they are, and anything else as JSON.
    body: Any = b""
    headers: dict[str, str] | None = None

    def encode(self) -> bytes:
        body = self.body if isinstance(self.body, bytes) else json.dumps(self.body).encode()
        headers = {"Content-Type": "application/json", "Connection": "close"}
        start = f"HTTP/1.1 {self.status} {HTTPStatus(self.status).phrase}"
        return _encode(start, headers | (self.headers or {}), body)


@dataclass
class Request:
    method: str
    target: str
    headers: dict[str, str]
    body: bytes

    @property
    def version(self) -> str | None:
        """The API version that the target starts with."""
        found = re.match(r"/v([\d.]+)/", self.target)
        return found[1] if found else None

    @property
    def path(self) -> str:
        """The target, less its version and query. Podman's own calls go by Docker's paths."""
        path = self.target.removeprefix(f"/v{self.version}").partition("?")[0]
        return path.removeprefix("/libpod")

    def asks_to_limit(self, setting: str) -> bool:
        """Whether this create, in Docker's words or in Podman's, limits cpus, memory or pids."""
        body = json.loads(self.body)
        field, resource, key = {
            "cpus": ("NanoCpus", "cpu", "quota"),
            "memory": ("Memory", "memory", "limit"),
            "pids": ("PidsLimit", "pids", "limit"),
        }[setting]
        if "HostConfig" in body:
            return bool(body["HostConfig"].get(field, 0) > 0)
        return bool(body["resource_limits"].get(resource, {}).get(key, 0) > 0)

    def encode(self) -> bytes:
        return _encode(f"{self.method} {self.target} HTTP/1.1", self.headers, self.body)


# Runs in the request's own thread, and may change it. None passes it on to the engine.
Hook = Callable[[Request], Reply | None]


class Tunnel:
    """A connection that is passed on. A test may replace either filter, which sees each piece."""

    def __init__(self, client: socket.socket) -> None:
        self._client = client
        self.to_engine: Callable[[bytes], bytes] = bytes
        self.to_daemon: Callable[[bytes], bytes] = bytes
        # Keeps the daemon's end open and silent once the engine has closed its own.
        self.lingers = False

    def send(self, data: bytes) -> None:
        """Sends the daemon what the engine did not."""
        with contextlib.suppress(OSError):
            self._client.sendall(data)

    def cut(self) -> None:
        _shut(self._client)

    def stall(self) -> None:
        """From now on nothing passes, not even the end of the stream."""
        self.lingers = True
        self.to_engine = self.to_daemon = lambda _: b""

    def run(self, reader: io.BufferedReader, upstream: socket.socket) -> None:
        def pass_inward() -> None:
            _copy(reader.read1, lambda data: upstream.sendall(self.to_engine(data)))
            _shut(upstream)

        inward = threading.Thread(target=pass_inward, daemon=True)
        inward.start()
        _copy(upstream.recv, lambda data: self._client.sendall(self.to_daemon(data)))
        if not self.lingers:
            self.cut()
        inward.join()


class EngineProxy:
    """Passes everything on, attach streams included, but for what on() and hold() catch."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._directory = Path(tempfile.mkdtemp(prefix="sandboxd-proxy-", dir="/tmp"))
        self.socket = self._directory / "socket"
        self.host = f"unix://{self.socket}"
        self.requests: list[Request] = []
        self._hooks: list[tuple[str, Hook]] = []
        self._taps: list[tuple[str, Callable[[Tunnel], None]]] = []
        # The latest for each "METHOD /path".
        self.tunnels: dict[str, Tunnel] = {}
        self._released = threading.Event()
        self._listener: socket.socket | None = None
        self._connections: set[socket.socket] = set()

    def __enter__(self) -> "EngineProxy":
        self.listen()
        return self

    def __exit__(self, *_: object) -> None:
        self.go_away()
        self.restore()
        shutil.rmtree(self._directory)

    def on(self, pattern: str, hook: Hook) -> None:
        """`pattern` must match the whole of "METHOD /path"."""
        self._hooks.append((pattern, hook))

    def tap(self, pattern: str, prepare: Callable[[Tunnel], None]) -> None:
        """`prepare` gets each such request's tunnel, before any byte has passed."""
        self._taps.append((pattern, prepare))

    def attach(self, container: str) -> Tunnel:
        """The latest attach stream to this container."""
        return self.tunnels[f"POST /containers{self._engine.inspect(container)['Name']}/attach"]

    def hold(self, pattern: str = ".*") -> threading.Event:
        """Leaves such requests unanswered until restore(). The event tells that one has come."""
        arrived, released = threading.Event(), self._released

        def hook(_: Request) -> None:
            arrived.set()
            released.wait()

        self.on(pattern, hook)
        return arrived

    def restore(self) -> None:
        """Drops every hook, and passes on what was held."""
        self._hooks = []
        self._taps = []
        self._released.set()
        self._released = threading.Event()

    def forward(self, request: Request) -> Reply:
        """The engine's whole reply, for a hook to change."""
        with self._engine.connect() as upstream:
            upstream.sendall(request.encode())
            with http.client.HTTPResponse(upstream, method=request.method) as response:
                response.begin()
                return Reply(response.status, response.read(), _end_to_end(response.headers))

    def listen(self) -> None:
        self._listener = socket.socket(socket.AF_UNIX)
        self._listener.bind(str(self.socket))
        self._listener.listen(128)
        threading.Thread(target=self._accept, args=[self._listener], daemon=True).start()

    def go_away(self) -> None:
        """Removes the socket and cuts every connection, until listen()."""
        if self._listener is not None:
            self.socket.unlink()
            _shut(self._listener)
            self._listener = None
        self.cut()

    def cut(self) -> None:
        for connection in list(self._connections):
            _shut(connection)

    def _accept(self, listener: socket.socket) -> None:
        with listener, contextlib.suppress(OSError):
            while True:
                connection, _ = listener.accept()
                self._connections.add(connection)
                threading.Thread(target=self._serve, args=[connection], daemon=True).start()

    def _serve(self, connection: socket.socket) -> None:
        with (
            connection,
            connection.makefile("rb") as reader,
            contextlib.suppress(OSError, EOFError),
        ):
            request = _read_request(reader)
            self.requests.append(request)
            if reply := self._intercept(request):
                connection.sendall(reply.encode())
            else:
                self._relay(request, connection, reader)
        self._connections.discard(connection)

    def _intercept(self, request: Request) -> Reply | None:
        for pattern, hook in self._hooks:
            matches = re.fullmatch(pattern, f"{request.method} {request.path}")
            if matches and (reply := hook(request)):
                return reply
        return None

    def _relay(self, request: Request, client: socket.socket, reader: io.BufferedReader) -> None:
        line = f"{request.method} {request.path}"
        tunnel = self.tunnels[line] = Tunnel(client)
        for pattern, prepare in self._taps:
            if re.fullmatch(pattern, line):
                prepare(tunnel)
        with self._engine.connect() as upstream:
            upstream.sendall(request.encode())
            tunnel.run(reader, upstream)


def _shut(connection: socket.socket) -> None:
    with contextlib.suppress(OSError):
        connection.shutdown(socket.SHUT_RDWR)


def _copy(read: Callable[[int], bytes], write: Callable[[bytes], None]) -> None:
    with contextlib.suppress(OSError):
        while data := read(1 << 16):
            write(data)


def _encode(start: str, headers: dict[str, str], body: bytes) -> bytes:
    fields = [f"{name}: {value}" for name, value in headers.items()]
    return "\r\n".join([start, *fields, f"Content-Length: {len(body)}", "", ""]).encode() + body


def _end_to_end(headers: http.client.HTTPMessage) -> dict[str, str]:
    framing = ("Content-Length", "Transfer-Encoding", "Connection")
    return {name.title(): value for name, value in headers.items() if name.title() not in framing}


def _read_request(reader: io.BufferedReader) -> Request:
    """Each connection serves one request, so that the end of a reply needs no parsing."""
    method, target, _ = _read_line(reader).split()
    headers = http.client.parse_headers(reader)
    if headers["Transfer-Encoding"] == "chunked":
        body = _read_chunks(reader)
    else:
        body = reader.read(int(headers.get("Content-Length", 0)))
    connection = "Upgrade" if "Upgrade" in headers else "close"
    return Request(method, target, _end_to_end(headers) | {"Connection": connection}, body)


def _read_chunks(reader: io.BufferedReader) -> bytes:
    chunks = []
    while size := int(_read_line(reader), 16):
        chunks.append(reader.read(size))
        _read_line(reader)
    _read_line(reader)
    return b"".join(chunks)


def _read_line(reader: io.BufferedReader) -> str:
    if not (line := reader.readline()):
        raise EOFError
    return line.decode()
