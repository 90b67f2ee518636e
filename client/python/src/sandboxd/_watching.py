"""A folder's changes, as they come."""

import functools
from collections.abc import Callable
from typing import Any, Generic, Literal, NamedTuple, ParamSpec, overload

from sandboxd._binding import Awaiting, Blocking, StreamMethod
from sandboxd._calls import OnOutput, call, given, require
from sandboxd._connection import Plan
from sandboxd._connection_pool import Link, StrPath
from sandboxd._drivers import AsyncStream, Output, Stream

_P = ParamSpec("_P")


class Change(NamedTuple):
    type: Literal["ready", "create", "write", "remove", "rename", "chmod", "overflow"]
    name: str
    inexact: bool = False


def _change(output: Output) -> Change:
    return Change(output.data["type"], output.data["name"], output.data.get("inexact", False))


class Watch:
    """Iterate over it. `with` waits for `ready`, so no change made in its block is missed."""

    def __init__(self, stream: Stream[None]) -> None:
        self._stream = stream

    def close(self) -> None:
        self._stream.close()

    def __enter__(self) -> "Watch":
        next(self)
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __iter__(self) -> "Watch":
        return self

    def __next__(self) -> Change:
        return _change(next(self._stream))


class AsyncWatch:
    """As Watch, for `async with` and `async for`."""

    def __init__(self, stream: AsyncStream[None]) -> None:
        self._stream = stream

    def close(self) -> None:
        self._stream.close()

    async def __aenter__(self) -> "AsyncWatch":
        await anext(self)
        return self

    async def __aexit__(self, *_: object) -> None:
        self.close()

    def __aiter__(self) -> "AsyncWatch":
        return self

    async def __anext__(self) -> Change:
        return _change(await anext(self._stream))


class WatchMethod(Generic[_P]):
    def __init__(self, method: StreamMethod[_P, None]) -> None:
        self._method = method

    @overload
    def __get__(self, owner: Blocking, kind: Any) -> Callable[_P, Watch]: ...
    @overload
    def __get__(self, owner: Awaiting, kind: Any) -> Callable[_P, AsyncWatch]: ...
    def __get__(self, owner: Any, kind: Any) -> Any:
        start: Any = self._method.__get__(owner, kind)
        wrap = AsyncWatch if isinstance(owner, Awaiting) else Watch
        return functools.wraps(start)(lambda *some, **more: wrap(start(*some, **more)))


def watch(
    link: Link,
    task_id: str,
    path: StrPath = ".",
    *,
    recursive: bool | None = None,
    user: str | None = None,
    elevated: bool | None = None,
    timeout: float | None = None,
    on_output: OnOutput | None = None,
) -> Plan[None]:
    """The changes in a folder, until it is closed or the folder is gone."""
    params = given(locals())
    yield from require(link, "watch")
    yield from call(link, "watch", params, on_output)
