"""Makes a method of a plan: one that blocks in a Blocking class, and is awaited in an Awaiting."""

import functools
import inspect
from collections.abc import Callable, Coroutine
from types import MethodType
from typing import Any, Concatenate, Generic, ParamSpec, TypeVar, overload

from sandboxd._connection import Plan
from sandboxd._connection_pool import Link
from sandboxd._drivers import AsyncStream, Stream, run, run_async

_P = ParamSpec("_P")
_T = TypeVar("_T")


class Blocking:
    _run = staticmethod(run)
    _stream = Stream


class Awaiting:
    _run = staticmethod(run_async)
    _stream = AsyncStream


def _present(function: Any, plan: Callable[..., Any], bound: int) -> Any:
    """Gives `function` the plan's help, with `self` in place of its first `bound` parameters."""
    functools.update_wrapper(function, plan)
    parameters = list(inspect.signature(plan).parameters.values())
    function.__signature__ = inspect.Signature(
        [
            parameters[0].replace(name="self", annotation=inspect.Parameter.empty),
            *parameters[bound:],
        ]
    )
    return function


class Method(Generic[_P, _T]):
    def __init__(self, plan: Callable[..., Any], bound: int) -> None:
        def function(owner: Any, /, *arguments: Any, **keywords: Any) -> Any:
            return owner._run(owner._start(plan, arguments, keywords))

        self._function = _present(function, plan, bound)

    @overload
    def __get__(self, owner: Blocking, kind: Any) -> Callable[_P, _T]: ...
    @overload
    def __get__(self, owner: Awaiting, kind: Any) -> Callable[_P, Coroutine[Any, Any, _T]]: ...
    def __get__(self, owner: Any, kind: Any) -> Any:
        return self._function if owner is None else MethodType(self._function, owner)


class StreamMethod(Generic[_P, _T]):
    """For a plan that takes `on_output`."""

    def __init__(self, plan: Callable[..., Any], bound: int) -> None:
        def function(owner: Any, /, *arguments: Any, **keywords: Any) -> Any:
            if "on_output" in keywords:
                raise TypeError("a stream takes no on_output: iterate over it")
            return owner._stream(
                lambda take: owner._start(plan, arguments, {**keywords, "on_output": take})
            )

        self._function = _present(function, plan, bound)

    @overload
    def __get__(self, owner: Blocking, kind: Any) -> Callable[_P, Stream[_T]]: ...
    @overload
    def __get__(self, owner: Awaiting, kind: Any) -> Callable[_P, AsyncStream[_T]]: ...
    def __get__(self, owner: Any, kind: Any) -> Any:
        return self._function if owner is None else MethodType(self._function, owner)


def method(plan: Callable[Concatenate[Link, _P], Plan[_T]]) -> Method[_P, _T]:
    return Method(plan, 1)


def stream(plan: Callable[Concatenate[Link, _P], Plan[_T]]) -> StreamMethod[_P, _T]:
    return StreamMethod(plan, 1)


def task_method(plan: Callable[Concatenate[Link, str, _P], Plan[_T]]) -> Method[_P, _T]:
    return Method(plan, 2)


def task_stream(plan: Callable[Concatenate[Link, str, _P], Plan[_T]]) -> StreamMethod[_P, _T]:
    return StreamMethod(plan, 2)
