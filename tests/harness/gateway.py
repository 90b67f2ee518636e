"""A gateway of a test's own, in front of its daemon, and clients for it."""

import http.client
import json
import re
import shutil
import socket
import ssl
import subprocess
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from websockets.client import ClientProtocol
from websockets.frames import Frame, Opcode
from websockets.protocol import State
from websockets.uri import parse_uri

from harness import programs
from harness.client import Client, RpcError
from harness.daemon import Daemon
from harness.server import Server
from harness.waiting import PATIENCE, wait_until

HOST = "127.0.0.1"
LISTENING = re.compile(r"listening on https?://.*:(\d+)\n")


def write_certificate(certificate: Path, key: Path) -> None:
    """A new one for this machine's loopback, which is its own authority."""
    request = "openssl req -x509 -nodes -days 2 -newkey ec -pkeyopt ec_paramgen_curve:P-256"
    names = ["-subj", "/CN=localhost", "-addext", f"subjectAltName=DNS:localhost,IP:{HOST}"]
    files = ["-out", str(certificate), "-keyout", str(key)]
    subprocess.run([*request.split(), *names, *files], check=True, capture_output=True)


@dataclass(frozen=True)
class Response:
    status: int
    headers: http.client.HTTPMessage
    body: bytes

    def json(self) -> Any:
        return json.loads(self.body)


class Http:
    """One connection, which is kept alive. `key` goes with each request."""

    def __init__(self, connection: http.client.HTTPConnection, key: str | None) -> None:
        self.connection = connection
        self.key = key

    def __enter__(self) -> "Http":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self.connection.close()

    def open(
        self, method: str, path: str, body: Any = None, headers: dict[str, str] | None = None
    ) -> http.client.HTTPResponse:
        """Leaves the response's body unread. A dict or list is sent as JSON."""
        bearer = {} if self.key is None else {"Authorization": f"Bearer {self.key}"}
        body = json.dumps(body).encode() if isinstance(body, dict | list) else body
        self.connection.request(method, path, body, bearer | (headers or {}))
        return self.connection.getresponse()

    def request(
        self, method: str, path: str, body: Any = None, headers: dict[str, str] | None = None
    ) -> Response:
        response = self.open(method, path, body, headers)
        return Response(response.status, response.headers, response.read())

    def call(self, method: str, /, **params: Any) -> Any:
        request = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
        answer = self.request("POST", "/rpc", request).json()
        if "error" in answer:
            raise RpcError(answer["error"])
        return answer["result"]


class WebSocketClient(Client):
    """A Client through a WebSocket. It answers pings only while it waits for something."""

    def __init__(self, connection: socket.socket, key: str, *, check: bool = True) -> None:
        super().__init__(connection, check=check)
        self.protocol = ClientProtocol(parse_uri(f"ws://{HOST}/rpc"), max_size=None)
        # The opcode and the size of each frame that has come.
        self.frames: list[tuple[Opcode, int]] = []
        self._reads_text = False
        handshake = self.protocol.connect()
        handshake.headers["Authorization"] = f"Bearer {key}"
        self.protocol.send_request(handshake)
        self.flush()
        while self.protocol.state is State.CONNECTING:
            self._read()
            if self.protocol.handshake_exc:
                raise self.protocol.handshake_exc

    def flush(self) -> None:
        """Sends what has been given to `protocol`."""
        self.socket.sendall(b"".join(self.protocol.data_to_send()))

    def _write(self, data: bytes) -> None:
        line, _, behind = data.partition(b"\n")
        self.protocol.send_text(line)
        if behind:
            self.protocol.send_binary(behind)
        self.flush()

    def _read(self) -> None:
        data = b"" if self.protocol.close_rcvd else self.socket.recv(1 << 18)
        if not data:
            raise EOFError("the gateway closed the connection")
        self.protocol.receive_data(data)
        if self.protocol.parser_exc:
            raise self.protocol.parser_exc
        for event in self.protocol.events_received():
            if isinstance(event, Frame):
                self._take(event)
        if not self.protocol.close_rcvd:
            self.flush()

    def _take(self, frame: Frame) -> None:
        self.frames.append((frame.opcode, len(frame.data)))
        if frame.opcode in (Opcode.TEXT, Opcode.BINARY):
            self._reads_text = frame.opcode is Opcode.TEXT
        elif frame.opcode is not Opcode.CONT:
            return
        self._unread += frame.data
        if frame.fin and self._reads_text:
            self._unread += b"\n"


class Gateway(Server):
    """
    `with Gateway(daemon) as gateway` starts it on a free port of loopback, which it keeps through
    restarts. The end of the block stops it, and fails on an unclean exit or a sanitizer's report.

    `daemon` may be the path of a socket. With `tls`, `ca_file` is its certificate.
    """

    def __init__(
        self,
        daemon: Daemon | Path,
        *flags: str,
        tls: bool = False,
        env: dict[str, str] | None = None,
        launcher: Sequence[str] = (),
    ) -> None:
        self.daemon_socket = daemon if isinstance(daemon, Path) else daemon.socket
        self.directory = Path(tempfile.mkdtemp(prefix="sandboxd-gateway-"))
        self.ca_file = self.directory / "certificate.pem"
        self.private_key_file = self.directory / "key.pem"
        self.tls = tls
        self.port = 0
        self._flags = list(flags)
        self._env = env
        self._launcher = launcher
        super().__init__("the gateway", self.directory)
        if tls:
            write_certificate(self.ca_file, self.private_key_file)
            self._flags += ["--cert", str(self.ca_file), "--key", str(self.private_key_file)]

    def __enter__(self) -> "Gateway":
        try:
            self.start()
        except BaseException:
            self._destroy()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        try:
            if self._process is not None:
                self.stop()
        finally:
            self._destroy()

    @property
    def url(self) -> str:
        return f"{'https' if self.tls else 'http'}://{HOST}:{self.port}"

    def start(self) -> None:
        """Returns once it listens."""
        earlier = len(self.log())
        where = ["--socket", str(self.daemon_socket), "--listen", f"{HOST}:{self.port}"]
        self._launch(
            [*self._launcher, programs.program("sandboxd-gateway"), *where, *self._flags], self._env
        )

        def port() -> int:
            self.check_health()
            found = LISTENING.search(self.log(), earlier)
            return int(found[1]) if found else 0

        self.port = wait_until(port, "the gateway listens")

    def new_key(self, caller: str = "tester", **params: Any) -> str:
        """From the parameters of `create_key`."""
        with Client(self.daemon_socket) as client:
            return str(client.call("create_key", caller=caller, **params)["key"])

    def dial(self) -> socket.socket:
        """A connection that is past any TLS handshake. The caller closes it, as those below."""
        connection = socket.create_connection((HOST, self.port), PATIENCE)
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        if not self.tls:
            return connection
        context = ssl.create_default_context(cafile=self.ca_file)
        return context.wrap_socket(connection, server_hostname=HOST)

    def http(self, key: str | None = None) -> Http:
        if not self.tls:
            return Http(http.client.HTTPConnection(HOST, self.port, timeout=PATIENCE), key)
        context = ssl.create_default_context(cafile=self.ca_file)
        secure = http.client.HTTPSConnection(HOST, self.port, timeout=PATIENCE, context=context)
        return Http(secure, key)

    def websocket(self, key: str, *, check: bool = True) -> WebSocketClient:
        connection = self.dial()
        try:
            return WebSocketClient(connection, key, check=check)
        except BaseException:
            connection.close()
            raise

    def _destroy(self) -> None:
        if self._process is not None:
            self._process.kill()
            self._process.wait()
        shutil.rmtree(self.directory)
