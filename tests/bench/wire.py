"""The client that is timed against the daemon: it sends prepared bytes, and reads one line."""

import json
import socket
from pathlib import Path
from typing import Any

from bench.timing import Stopwatch

LONGEST_ANSWER = 1024


def request(method: str, id: int = 1, **params: Any) -> bytes:
    message = {"jsonrpc": "2.0", "id": id, "method": method, "params": params}
    return json.dumps(message).encode() + b"\n"


def expect(answer: bytes, **fields: Any) -> None:
    """A quick wrong answer must not count."""
    if not fields.items() <= json.loads(answer).get("result", {}).items():
        raise RuntimeError(f"expected a result with {fields}, but got {answer!r}")


class Wire:
    def __init__(self, path: Path) -> None:
        self._socket = socket.socket(socket.AF_UNIX)
        self._socket.connect(str(path))
        self._reader = self._socket.makefile("rb")

    def close(self) -> None:
        self._reader.close()
        self._socket.close()

    def exchange(self, line: bytes) -> bytes:
        self._socket.sendall(line)
        return self._reader.readline()

    def send(self, line: bytes) -> None:
        self._socket.sendall(line)

    def receive(self) -> bytes:
        return self._reader.readline()

    def fileno(self) -> int:
        return self._socket.fileno()

    def drain(self, line: bytes) -> bytes:
        """Sends a streaming call, discards its output unparsed, and returns its answer."""
        self._socket.sendall(line)
        room, tail = bytearray(1 << 20), b""
        while size := self._socket.recv_into(room):
            tail = (tail + room[max(size - LONGEST_ANSWER, 0) : size])[-LONGEST_ANSWER:]
            last = tail[tail.rfind(b"\n", 0, -1) + 1 :]
            if last.startswith(b'{"jsonrpc":"2.0","id"') and last.endswith(b"\n"):
                return last
        raise RuntimeError("the daemon hung up")

    def time(self, line: bytes, **expected: Any) -> float:
        with Stopwatch() as watch:
            answer = self.exchange(line)
        expect(answer, **expected)
        return watch.milliseconds
