"""One call, with its streams in and out."""

import base64
import os
from collections.abc import Callable
from typing import Any, TypeAlias

from sandboxd import errors
from sandboxd._connection import Connection, Errand, Message, Plan
from sandboxd._connection_pool import Link
from sandboxd._input_sources import Source, pieces_of

# It gets the stream's name, and the data.
OnOutput: TypeAlias = Callable[[str, Any], object]

_PIECES_IN_FLIGHT = 4


def to_base64(data: bytes | bytearray | memoryview) -> str:
    return base64.b64encode(data).decode()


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

    def fill(self) -> int | None:
        """Sends what the source has. If it has to be waited for, returns its descriptor."""
        while not self._ended and self.unanswered < _PIECES_IN_FLIGHT:
            piece = next(self._pieces, None)
            if isinstance(piece, int):
                return piece
            if piece is not None:
                self._connection.send("input", {**self._params, "data": to_base64(piece)})
            elif self.unanswered == 0:
                # Only now, or a refused piece would leave a hole in what takes effect.
                self._connection.send("input", {**self._params, "eof": True})
                self._ended = True
            else:
                break
            self.unanswered += 1
        return None

    def close(self) -> None:
        self._pieces.close()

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
    try:
        while answer is None or (feed and feed.unanswered):
            awaited = feed.fill() if feed and answer is None else None
            if (message := connection.take()) is None:
                yield from connection.transfer(awaited)
            elif message.get("id") == request:
                answer = message
            elif feed and "id" in message:
                feed.take_answer(message)
            elif on_output and message.get("method") == "output":
                on_output(message["params"]["stream"], decode(params, message["params"]["data"]))
    finally:
        if feed:
            feed.close()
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
    if not on_output and source is None:
        errand = Errand(link, method, params)
        yield errand
        if errand.failure:
            raise errand.failure
        if errand.answer:
            return result_of(errand.answer)
    with link.using((yield from link.acquire())) as connection:
        answer = yield from exchange(connection, method, params, on_output, source)
    return result_of(answer)
