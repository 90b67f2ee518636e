"""The client that is timed against the daemon: it sends prepared bytes, and reads one line."""

import json
import socket
from pathlib import Path
from typing import Any

from bench.timing import Stopwatch


def request(method: str, **params: Any) -> bytes:
    message = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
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

    def time(self, line: bytes, **expected: Any) -> float:
        with Stopwatch() as watch:
            answer = self.exchange(line)
        expect(answer, **expected)
        return watch.milliseconds
