from typing import Any

from sandboxd import results
from sandboxd._calls import OnOutput, call, given, to_base64
from sandboxd._connection import Message, Plan
from sandboxd._connection_pool import Link, StrPath
from sandboxd._input_sources import PIECE_SIZE, Source
from sandboxd._methods.commands import Encoding
from sandboxd.results import load


def _with_mode(params: Message) -> Message:
    if isinstance(params.get("mode"), int):
        params["mode"] = f"{params['mode']:03o}"
    return params


def write_file(
    link: Link,
    task_id: str,
    path: StrPath,
    content: Source,
    *,
    mode: str | int | None = None,
    append: bool | None = None,
    attributes: dict[str, str] | None = None,
    user: str | None = None,
    elevated: bool | None = None,
    timeout: float | None = None,
) -> Plan[results.Written]:
    """Writes text, bytes, an open file or an iterable of pieces: all of it, or nothing."""
    params = _with_mode(given(locals()))
    source = None
    if not isinstance(content, str | bytes) or len(content) > PIECE_SIZE:
        source = params.pop("content")
    elif isinstance(content, bytes):
        params.update(content=to_base64(content), encoding="base64")
    return load(results.Written, (yield from call(link, "write_file", params, source=source)))


def read_file(
    link: Link,
    task_id: str,
    path: StrPath,
    *,
    offset: int | None = None,
    length: int | None = None,
    encoding: Encoding | None = None,
    user: str | None = None,
    elevated: bool | None = None,
    timeout: float | None = None,
    on_output: OnOutput | None = None,
) -> Plan[results.FileContent]:
    """Reads a file of any size, as text, or with encoding="base64" as bytes."""
    params = given(locals())
    pieces: list[Any] = []
    take = on_output or (lambda _, data: pieces.append(data))
    result = yield from call(link, "read_file", params, take)
    content = b"".join(pieces) if encoding in ("base64", "raw") else "".join(pieces)
    return results.FileContent(content, result["size"])


def list_dir(
    link: Link,
    task_id: str,
    path: StrPath = ".",
    *,
    recursive: bool | None = None,
    depth: int | None = None,
    details: bool | None = None,
    limit: int | None = None,
    cursor: str | None = None,
    user: str | None = None,
    elevated: bool | None = None,
    timeout: float | None = None,
) -> Plan[results.Listing]:
    """One page of a folder's entries. The result has a `cursor` if there are more."""
    return load(results.Listing, (yield from call(link, "list_dir", given(locals()))))


def make_dir(
    link: Link,
    task_id: str,
    path: StrPath,
    *,
    mode: str | int | None = None,
    user: str | None = None,
    elevated: bool | None = None,
    timeout: float | None = None,
) -> Plan[None]:
    """Makes a folder, and any missing parents."""
    yield from call(link, "make_dir", _with_mode(given(locals())))
