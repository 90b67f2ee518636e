"""The client that is timed against the engine: as bare as the daemon's, on a kept connection."""

import json
import struct
from typing import Any

from harness import Engine

STREAM_HEADER = struct.Struct(">BxxxI")
STDOUT = 1


def body(**fields: Any) -> bytes:
    return json.dumps(fields).encode()


def exec_body(*argv: str, **fields: Any) -> bytes:
    return body(Cmd=argv, AttachStdout=True, AttachStderr=True, **fields)


class Connection:
    def __init__(self, engine: Engine) -> None:
        self.socket = engine.connect()
        self.socket.settimeout(None)
        self._reader = self.socket.makefile("rb")

    def close(self) -> None:
        self._reader.close()
        self.socket.close()

    def request(self, target: str, content: bytes = b"", kind: str = "json") -> bytes:
        """`target` is a method and a path."""
        headers = self.begin(target, content, f"Content-Type: application/{kind}")
        if b"transfer-encoding" in headers:
            return b"".join(iter(self._read_chunk, b""))
        return self._reader.read(int(headers.get(b"content-length", 0)))

    def begin(self, target: str, content: bytes, headers: str) -> dict[bytes, bytes]:
        """Sends a request, and reads as far as the end of the reply's headers."""
        head = f"{target} HTTP/1.1\r\nHost: engine\r\nContent-Length: {len(content)}\r\n{headers}"
        self.socket.sendall(f"{head}\r\n\r\n".encode() + content)
        status = self._reader.readline()
        lines = iter(lambda: self._reader.readline().strip().lower(), b"")
        fields = dict(line.split(b":", 1) for line in lines)
        if not status.startswith((b"HTTP/1.1 101", b"HTTP/1.1 2")):
            raise RuntimeError(f"{target} got {status!r} {self._reader.read1()!r}")
        return fields

    def read_output(self) -> bytes:
        """The next piece of an exec's standard output, or nothing at its end."""
        if not (header := self._reader.read(STREAM_HEADER.size)):
            return b""
        stream, size = STREAM_HEADER.unpack(header)
        data = self._reader.read(size)
        if stream != STDOUT:
            raise RuntimeError(f"the command complained: {data!r}")
        return data

    def _read_chunk(self) -> bytes:
        size = int(self._reader.readline(), 16)
        return self._reader.read(size + 2)[:-2]


class EngineApi:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._kept = Connection(engine)

    def close(self) -> None:
        self._kept.close()

    def run(self, config: bytes) -> str:
        """Creates and starts a container, and returns its id."""
        container: str = json.loads(self._kept.request("POST /containers/create", config))["Id"]
        self._kept.request(f"POST /containers/{container}/start")
        return container

    def start_exec(self, container: str, config: bytes) -> tuple[str, Connection]:
        """The exec's id and its stream. The engine takes that connection over, so it is new."""
        exec_id = json.loads(self._kept.request(f"POST /containers/{container}/exec", config))["Id"]
        stream = Connection(self._engine)
        headers = "Content-Type: application/json\r\nConnection: Upgrade\r\nUpgrade: tcp"
        stream.begin(f"POST /exec/{exec_id}/start", b"{}", headers)
        return exec_id, stream

    def exec(self, container: str, config: bytes) -> bytes:
        """The output of a command, which must exit with 0."""
        exec_id, stream = self.start_exec(container, config)
        output = b"".join(iter(stream.read_output, b""))
        stream.close()
        while (state := json.loads(self._kept.request(f"GET /exec/{exec_id}/json")))["Running"]:
            pass
        if state["ExitCode"] != 0:
            raise RuntimeError(f"the command failed: {state} {output!r}")
        return output

    def upload(self, container: str, folder: str, archive: bytes) -> None:
        self._kept.request(f"PUT /containers/{container}/archive?path={folder}", archive, "x-tar")
