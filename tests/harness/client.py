"""A raw JSON-RPC client. It has no thread: it reads only while it waits, so it can also stall."""

import base64
import contextlib
import itertools
import json
import os
import select
import socket
import subprocess
import sys
from collections import defaultdict, deque
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from harness import schema
from harness.waiting import PATIENCE

# The kernel records who called connect(), so another process can do that for a shared socket.
CONNECT_AS = """
import os, socket, sys
path, uid = sys.argv[1], int(sys.argv[2])
connection = socket.socket(fileno=0)
os.setgroups([os.stat(path).st_gid])
os.setgid(uid)
os.setuid(uid)
connection.connect(path)
"""

# Clear of the small ids in requests that are written by hand.
FIRST_ID = 1000


class RpcError(Exception):
    def __init__(self, error: dict[str, Any]) -> None:
        super().__init__(f"{error['message']} {error['data']}")
        self.message: str = error["message"]
        self.data: dict[str, Any] = error["data"]
        self.kind: str = self.data["kind"]


@contextlib.contextmanager
def refused(kind: str, *words: str, **data: Any) -> Iterator[None]:
    """The block must raise an error of `kind`, whose message has `words` and data has `data`."""
    try:
        yield
    except RpcError as error:
        expected = {"kind": kind, **data}.items()
        if not (expected <= error.data.items() and all(word in error.message for word in words)):
            raise AssertionError(f"expected {kind} {words} {data}, but got: {error}") from None
    else:
        raise AssertionError(f"expected {kind} {words} {data}, but the call succeeded")


class Call:
    """A call that has been sent."""

    def __init__(self, client: "Client", request: dict[str, Any]) -> None:
        self.client = client
        self.id: int = request["id"]
        self.answer: dict[str, Any] | None = None
        self.pieces: defaultdict[str, list[str]] = defaultdict(list)
        self.raw_pieces: defaultdict[str, list[bytes]] = defaultdict(list)
        # The parameters of each notification that carries no bytes.
        self.notes: list[dict[str, Any]] = []
        self._base64 = request["params"].get("encoding") == "base64"

    def outcome(self) -> dict[str, Any]:
        """Waits for the answer, and returns it whole."""
        while self.answer is None:
            self.client.pump()
        return self.answer

    def result(self) -> Any:
        answer = self.outcome()
        if "error" in answer:
            raise RpcError(answer["error"])
        return answer["result"]

    def output(self, stream: str = "stdout") -> bytes:
        """What has been streamed so far, decoded."""
        if self.raw_pieces:
            return b"".join(self.raw_pieces[stream])
        if self._base64:
            return b"".join(base64.b64decode(p, validate=True) for p in self.pieces[stream])
        return "".join(self.pieces[stream]).encode()

    def wait_for(self, text: bytes, stream: str = "stdout") -> "Call":
        while text not in self.output(stream):
            if self.answer is not None:
                raise AssertionError(f"the call ended without {text!r}: {self.answer}")
            self.client.pump()
        return self

    def feed(self, data: str | None = None, **params: Any) -> "Call":
        """Sends an `input`, without waiting for its answer."""
        return self.client.start("input", request=self.id, data=data, **params)

    def feed_raw(self, data: bytes, **params: Any) -> "Call":
        """The same with raw bytes."""
        return self.client.start("input", data, **{"request": self.id, "size": len(data)} | params)

    def cancel(self) -> bool:
        return bool(self.client.call("cancel", request=self.id)["cancelled"])


class Client:
    """One connection. Unless `check` is off, all that arrives must agree with openrpc.json."""

    def __init__(
        self, path: Path | socket.socket, *, uid: int | None = None, check: bool = True
    ) -> None:
        self.socket = path if isinstance(path, socket.socket) else _connect(path, uid)
        self.last_line = b""
        self._check = check
        self._ids = itertools.count(FIRST_ID)
        self._calls: dict[Any, Call] = {}
        self._requests: dict[Any, dict[str, Any]] = {}
        self._unclaimed: deque[Any] = deque()
        self._unread = bytearray()

    def __enter__(self) -> "Client":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self.socket.close()

    def half_close(self) -> None:
        self.socket.shutdown(socket.SHUT_WR)

    def call(self, method: str, /, **params: Any) -> Any:
        return self.start(method, **params).result()

    def start(self, method: str, behind: bytes = b"", /, **params: Any) -> Call:
        request = {"jsonrpc": "2.0", "id": next(self._ids), "method": method, "params": params}
        call = Call(self, request)
        self._calls[call.id] = call
        self.send(request, behind)
        return call

    def send(self, message: Any, behind: bytes = b"") -> None:
        """Sends any JSON as one line, and raw bytes `behind` it. Its answers are for receive()."""
        self._expect(message)
        self._write(json.dumps(message).encode() + b"\n" + behind)

    def send_raw(self, data: bytes) -> None:
        """Sends bytes as they are. Their answers are for receive()."""
        for line in data.splitlines():
            with contextlib.suppress(ValueError, RecursionError):
                self._expect(json.loads(line))
        self._write(data)

    def expect(self, request: dict[str, Any]) -> None:
        """Announces a request that send_raw() will be given in pieces."""
        self._expect(request)

    def receive(self) -> Any:
        """The next message that belongs to no Call. `last_line` then holds its text."""
        self.wait(lambda: bool(self._unclaimed))
        return self._unclaimed.popleft()

    def drain(self) -> list[Any]:
        """Reads until the daemon closes the connection, and returns what receive() has not."""
        with contextlib.suppress(EOFError):
            self.wait(lambda: False)
        return list(self._unclaimed)

    def wait(self, condition: Callable[[], bool]) -> None:
        while not condition():
            self.pump()

    def pump(self) -> None:
        """Reads one line, and gives it to whoever waits for it."""
        searched = 0
        while (end := self._unread.find(b"\n", searched)) < 0:
            searched = len(self._unread)
            self._read()
        self.last_line = bytes(self._unread[:end])
        message = json.loads(self.last_line.decode())
        size = message["params"].get("size", 0) if "method" in message else 0
        while len(self._unread) < end + 1 + size:
            self._read()
        behind = bytes(self._unread[end + 1 : end + 1 + size])
        del self._unread[: end + 1 + size]
        if self._check:
            for item in message if isinstance(message, list) else [message]:
                self._verify(item)
        if isinstance(message, list) or not self._deliver(message, behind):
            self._unclaimed.append(message)

    def _deliver(self, message: dict[str, Any], behind: bytes) -> bool:
        if "method" in message:
            params = message["params"]
            call = self._calls.get(params["request"])
            if call and (message["method"] != "output" or "eof" in params):
                call.notes.append(params)
            elif call and "size" in params:
                call.raw_pieces[params["stream"]].append(behind)
            elif call:
                call.pieces[params["stream"]].append(params["data"])
        elif call := self._calls.pop(message["id"], None):
            call.answer = message
        return call is not None

    def _expect(self, message: Any) -> None:
        if not self._check:
            return
        for item in message if isinstance(message, list) else [message]:
            if isinstance(item, dict) and isinstance(item.get("id", ()), str | int | float | None):
                self._requests[item["id"]] = item

    def _verify(self, message: dict[str, Any]) -> None:
        if "method" in message:
            schema.check_notification(self._requests.get(message["params"]["request"]), message)
        else:
            schema.check_answer(self._requests.pop(message["id"], None), message)

    def _read(self) -> None:
        data = self.socket.recv(1 << 18)
        if not data:
            raise EOFError("the daemon closed the connection")
        self._unread += data

    def _write(self, data: bytes) -> None:
        """Reads only when it cannot write, since the daemon may be waiting for just that."""
        rest = memoryview(data)
        poller = select.poll()
        poller.register(self.socket, select.POLLIN | select.POLLOUT)
        while rest:
            events = poller.poll(PATIENCE * 1000)
            if not events:
                raise TimeoutError("the daemon neither reads nor writes")
            if events[0][1] & select.POLLOUT:
                rest = rest[self.socket.send(rest) :]
            else:
                self._read()


def _connect(path: Path, uid: int | None) -> socket.socket:
    connection = socket.socket(socket.AF_UNIX)
    try:
        if uid is None:
            connection.connect(str(path))
        else:
            as_root = [] if os.geteuid() == 0 else ["sudo", "--non-interactive"]
            command = [*as_root, sys.executable, "-IS", "-c", CONNECT_AS, str(path), str(uid)]
            subprocess.run(command, stdin=connection.fileno(), check=True)
    except BaseException:
        connection.close()
        raise
    connection.settimeout(PATIENCE)
    return connection
