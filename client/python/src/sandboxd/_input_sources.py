"""Reading the bytes that a call sends, without ever waiting for them."""

import contextlib
import contextvars
import io
import os
import select
import socket
import threading
from collections.abc import Callable, Generator, Iterable, Iterator
from typing import IO, Any, TypeAlias

Source: TypeAlias = str | bytes | bytearray | memoryview | IO[Any] | Iterable[str | bytes]
# Each is a piece or, while there is none, a descriptor that can be read once there may be one.
Pieces: TypeAlias = Generator[memoryview | int, None, None]

PIECE_SIZE = 384 << 10


class Prompt:
    """Parts that never have to be waited for, and so need no thread."""

    def __init__(self, parts: Iterable[bytes]) -> None:
        self._parts = parts

    def __iter__(self) -> Iterator[bytes]:
        return iter(self._parts)


def pieces_of(source: Source) -> Pieces:
    if isinstance(source, str | bytes | bytearray | memoryview):
        return _split([source])
    if isinstance(source, list | tuple | Prompt):
        return _split(source)
    if isinstance(source, io.BytesIO | io.StringIO):
        return _split(_reads(source.read))
    if _is_plain_file(source):
        return _polled(source)
    return _relayed(_parts_of(source))


def cut(piece: memoryview, size: int) -> Iterator[memoryview]:
    return (piece[start : start + size] for start in range(0, len(piece), size))


def at_most(pieces: Pieces, size: int) -> Pieces:
    with contextlib.closing(pieces):
        for piece in pieces:
            yield from [piece] if isinstance(piece, int) else cut(piece, size)


def _split(parts: Iterable[Any]) -> Generator[memoryview, None, None]:
    for part in parts:
        view = memoryview(part.encode() if isinstance(part, str) else part).cast("B")
        yield from cut(view, PIECE_SIZE)


def _reads(read: Callable[[int], Any]) -> Iterator[Any]:
    while part := read(PIECE_SIZE):
        yield part


def _parts_of(source: Any) -> Iterator[Any]:
    """A file is read in the way that returns soonest: read() waits for a whole piece."""
    if isinstance(source, io.BufferedIOBase) and type(source).read1 is not io.BufferedIOBase.read1:
        return _reads(source.read1)
    if isinstance(source, io.TextIOWrapper) and _is_pipe_like(source.buffer):
        return _reads(source.readline)
    return _reads(source.read) if hasattr(source, "read") else iter(source)


def _is_plain_file(source: Any) -> bool:
    """Whether its bytes are its descriptor's, as those of a gzip file or a TLS socket are not."""
    is_buffered = type(source) in (io.BufferedReader, io.BufferedRandom)
    return type(source.raw if is_buffered else source) is io.FileIO


def _is_pipe_like(file: Any) -> bool:
    return not (_is_plain_file(file) and file.seekable())


def _polled(file: Any) -> Pieces:
    """With no thread, no read is under way when the call ends, to take data or hold a lock."""
    fd = file.fileno()
    poll = select.poll()
    poll.register(fd, select.POLLIN)
    read = getattr(file, "read1", file.read)
    # What the file object has read ahead does not show at its descriptor.
    while not poll.poll(0) and (part := _read_without_waiting(fd, read)):
        yield memoryview(part)
    while True:
        if not poll.poll(0):
            yield fd
        elif part := read(PIECE_SIZE):
            yield memoryview(part)
        else:
            return


def _read_without_waiting(fd: int, read: Callable[[int], bytes | None]) -> bytes | None:
    was_blocking = os.get_blocking(fd)
    os.set_blocking(fd, False)
    try:
        return read(PIECE_SIZE)
    finally:
        os.set_blocking(fd, was_blocking)


def _relayed(parts: Iterator[Any]) -> Pieces:
    """A thread reads them into a socket, which holds it back, and stops it by closing."""
    ours, theirs = socket.socketpair()
    ours.setblocking(False)
    theirs.setblocking(True)
    failures: list[BaseException] = []

    def relay() -> None:
        with theirs:
            try:
                for piece in _split(parts):
                    theirs.sendall(piece, socket.MSG_NOSIGNAL)
            except BaseException as failure:
                failures.append(failure)
            # A forked child may hold it open too.
            theirs.shutdown(socket.SHUT_WR)

    with ours:
        threading.Thread(target=contextvars.copy_context().run, args=[relay], daemon=True).start()
        while True:
            try:
                part = ours.recv(PIECE_SIZE)
            except BlockingIOError:
                part = None
            if part == b"":
                break
            yield ours.fileno() if part is None else memoryview(part)
    if failures:
        raise failures.pop()
