"""One call, with its streams in and out."""

import base64
import os
from collections.abc import Callable, Iterable, Iterator
from typing import IO, Any, TypeAlias

from sandboxd import errors
from sandboxd._connection import Connection, Message, Plan
from sandboxd._link import Link

# It gets the stream's name, and the data.
OnOutput: TypeAlias = Callable[[str, Any], object]
Source: TypeAlias = str | bytes | bytearray | memoryview | IO[Any] | Iterable[str | bytes]

PIECE_SIZE = 384 << 10
_PIECES_IN_FLIGHT = 4


def to_base64(data: bytes | bytearray | memoryview) -> str:
    return base64.b64encode(data).decode()


def pieces_of(source: Source) -> Iterator[memoryview]:
    parts: Iterable[Any]
    if isinstance(source, str | bytes | bytearray | memoryview):
        parts = [source]
    elif read := getattr(source, "read", None):
        parts = iter(lambda: read(PIECE_SIZE) or None, None)
    else:
        parts = source
    for part in parts:
        view = memoryview(part.encode() if isinstance(part, str) else part).cast("B")
        for start in range(0, len(view), PIECE_SIZE):
            yield view[start : start + PIECE_SIZE]


def given(arguments: dict[str, Any]) -> Message:
    """The parameters of a call, from the locals() of its method."""
    return {
        name: os.fspath(value) if isinstance(value, os.PathLike) else value
        for name, value in arguments.items()
        if value is not None and name != "link" and name != "on_output"
    }


def result_of(answer: Message) -> Message:
    if "error" in answer:
        raise errors.from_answer(answer["error"])
    result: Message = answer["result"]
    return result


class _Feed:
    """The `input` calls of one request."""

    def __init__(self, connection: Connection, request: int, source: Source) -> None:
        self.unanswered = 0
        self._connection = connection
        self._params = {"request": request, "encoding": "base64", "timeout": 0}
        self._pieces = pieces_of(source)
        self._ended = False

    def fill(self) -> None:
        while not self._ended and self.unanswered < _PIECES_IN_FLIGHT:
            if (piece := next(self._pieces, None)) is not None:
                self._connection.send("input", {**self._params, "data": to_base64(piece)})
            elif self.unanswered == 0:
                # Only now, or a refused piece would leave a hole in what takes effect.
                self._connection.send("input", {**self._params, "eof": True})
                self._ended = True
            else:
                return
            self.unanswered += 1

    def take_answer(self, answer: Message) -> None:
        self.unanswered -= 1
        try:
            result_of(answer)
        except errors.NotFoundError:
            # The call has ended, and its own answer says how.
            self._ended = True


def exchange(
    connection: Connection,
    method: str,
    params: Message,
    on_output: OnOutput | None = None,
    source: Source | None = None,
) -> Plan[Message]:
    """Returns the whole answer, once nothing is in flight on the connection."""
    if on_output:
        params = {**params, "stream": True}
    if source is not None:
        params = {**params, "stream_input": True}
    request = connection.send(method, params)
    feed = None if source is None else _Feed(connection, request, source)
    answer = None
    while answer is None or (feed and feed.unanswered):
        if feed and answer is None:
            feed.fill()
        message = yield from connection.receive()
        if message.get("id") == request:
            answer = message
        elif feed and "id" in message:
            feed.take_answer(message)
        elif on_output and message.get("method") == "output":
            on_output(message["params"]["stream"], decode(params, message["params"]["data"]))
    return answer


def decode(params: Message, data: str) -> str | bytes:
    return base64.b64decode(data) if params.get("encoding") == "base64" else data


def call(
    link: Link,
    method: str,
    params: Message,
    on_output: OnOutput | None = None,
    source: Source | None = None,
) -> Plan[Message]:
    connection = yield from link.acquire()
    try:
        answer = yield from exchange(connection, method, params, on_output, source)
    except BaseException:
        connection.close()
        raise
    link.release(connection)
    return result_of(answer)
