import contextlib
import os
from collections.abc import Sequence
from typing import Literal, TypeAlias

from sandboxd import errors, results
from sandboxd._calls import OnOutput, call, decode, feed_process, given, to_base64
from sandboxd._connection import Message, Plan, Wait
from sandboxd._connection_pool import Link, StrPath
from sandboxd._input_sources import PIECE_SIZE, Source, pieces_of
from sandboxd.results import load

Encoding: TypeAlias = Literal["utf-8", "base64"]
Process: TypeAlias = str | results.Spawned | results.Process

_USE_INPUT = "spawn with stream_input=True, and send it with input()"


def _with_command(params: Message) -> Message:
    if not isinstance(params.get("command", ""), str) and "argv" not in params:
        params["argv"] = params.pop("command")
    if not isinstance(params.get("argv", ""), str):
        params["argv"] = [os.fspath(word) for word in params["argv"]]
    return params


def _with_process(params: Message) -> Message:
    params["process"] = getattr(params["process"], "process", params["process"])
    return params


def _with_output(params: Message, result: Message) -> Message:
    for stream in ("stdout", "stderr"):
        result[stream] = decode(params, result.get(stream, ""))
    return result


def exec(
    link: Link,
    task_id: str,
    command: str | Sequence[StrPath] | None = None,
    *,
    argv: Sequence[StrPath] | None = None,
    cwd: StrPath | None = None,
    env: dict[str, str] | None = None,
    user: str | None = None,
    stdin: Source | None = None,
    timeout: float | None = None,
    kill_grace: float | None = None,
    encoding: Encoding | None = None,
    merge_stderr: bool | None = None,
    max_output: int | str | None = None,
    login: bool | None = None,
    session: str | None = None,
    tty: dict[str, int] | None = None,
    on_output: OnOutput | None = None,
) -> Plan[results.ExecResult]:
    """
    Runs a string in the shell, or a list of words without one. A command that fails or times out
    is a result. With encoding="base64" the output is bytes.
    """
    params = _with_command(given(locals()))
    is_inline = isinstance(stdin, str) and len(stdin) <= PIECE_SIZE and encoding != "base64"
    source = None if is_inline else params.pop("stdin", None)
    result = yield from call(link, "exec", params, on_output, source)
    return load(results.ExecResult, _with_output(params, result))


def spawn(
    link: Link,
    task_id: str,
    command: str | Sequence[StrPath] | None = None,
    *,
    argv: Sequence[StrPath] | None = None,
    cwd: StrPath | None = None,
    env: dict[str, str] | None = None,
    user: str | None = None,
    stdin: str | bytes | bytearray | memoryview | None = None,
    stream_input: bool | None = None,
    timeout: float | None = None,
    kill_grace: float | None = None,
    merge_stderr: bool | None = None,
    login: bool | None = None,
    session: str | None = None,
    tty: dict[str, int] | None = None,
    tag: str | None = None,
    lossless: bool | None = None,
    details: bool | None = None,
) -> Plan[results.Spawned]:
    """
    Starts a background process. `stdin` must fit in one request. `stream_input` or `tty` keeps
    its input open for input(), which takes any size.
    """
    params = _with_command(given(locals()))
    if isinstance(stdin, bytes | bytearray | memoryview):
        params.update(stdin=to_base64(stdin), encoding="base64")
    elif not isinstance(stdin, str | None):
        raise TypeError(f"spawn's stdin is text or bytes: for a file or an iterable, {_USE_INPUT}")
    try:
        return load(results.Spawned, (yield from call(link, "spawn", params)))
    except errors.TooLargeError as error:
        if not stdin:
            raise
        message = (
            f"with this stdin, the call is over the limit of {error.limit} bytes: {_USE_INPUT}"
        )
        raise errors.TooLargeError(message, error.code, **error.data) from None


def follow(
    link: Link,
    task_id: str,
    process: Process,
    *,
    cursor: str | None = None,
    wait: bool | None = None,
    until: Literal["exit", "output"] | None = None,
    unread: bool | None = None,
    encoding: Encoding | None = None,
    timeout: float | None = None,
    on_output: OnOutput | None = None,
) -> Plan[results.FollowResult]:
    """
    A process's output since `cursor`, when it ends or the timeout passes. With until="output" it
    returns as soon as there is any, and with wait=False at once.
    """
    params = _with_process(given(locals()))
    result = yield from call(link, "follow", params, on_output)
    return load(results.FollowResult, _with_output(params, result))


def input(
    link: Link,
    task_id: str,
    process: Process,
    data: Source = "",
    *,
    eof: bool = False,
    timeout: float | None = None,
) -> Plan[None]:
    """Writes to a process's input. `timeout` is for each piece of it."""
    params = _with_process(given({"task_id": task_id, "process": process, "timeout": timeout}))
    with contextlib.closing(pieces_of(data)) as pieces:
        for piece in pieces:
            if isinstance(piece, int):
                yield Wait(piece)
            else:
                yield from feed_process(link, params, piece)
    if eof:
        yield from call(link, "input", {**params, "eof": True})


def resize(
    link: Link,
    task_id: str,
    process: Process,
    rows: int,
    cols: int,
    *,
    timeout: float | None = None,
) -> Plan[None]:
    """Changes the size of a process's terminal."""
    yield from call(link, "resize", _with_process(given(locals())))


def signal(
    link: Link,
    task_id: str,
    process: Process,
    signal: str | int | None = None,
    *,
    timeout: float | None = None,
) -> Plan[None]:
    """Sends a signal, TERM by default, to a process and all that it started."""
    yield from call(link, "signal", _with_process(given(locals())))
