"""The whole protocol, for a program that manages many tasks."""

from collections.abc import Callable
from typing import Any, TypeVar

from sandboxd._binding import Awaiting, Blocking, method, stream
from sandboxd._link import Link, StrPath
from sandboxd._methods import commands, download, files, repositories, sandboxes, upload

_S = TypeVar("_S")


class _Client:
    def __init__(self, socket: StrPath | None = None) -> None:
        """It connects at each call that needs it: to `socket`, else where sandboxctl would."""
        self._link = Link(socket)

    def close(self) -> None:
        """Closes the idle connections. The sandboxes stay."""
        self._link.close()

    def _start(self, plan: Callable[..., Any], arguments: Any, keywords: Any) -> Any:
        return plan(self._link, *arguments, **keywords)

    call = method(sandboxes.call_any)
    create = method(sandboxes.create)
    list = method(sandboxes.list_sandboxes)
    prewarm = method(sandboxes.prewarm)
    list_snapshots = method(sandboxes.list_snapshots)
    delete_snapshot = method(sandboxes.delete_snapshot)
    status = method(sandboxes.status)
    metrics = method(sandboxes.metrics)
    discover = method(sandboxes.discover)

    exec = method(commands.exec)
    spawn = method(commands.spawn)
    follow = method(commands.follow)
    input = method(commands.input)
    resize = method(commands.resize)
    signal = method(commands.signal)
    list_processes = method(commands.list_processes)
    write_file = method(files.write_file)
    read_file = method(files.read_file)
    stat = method(files.stat)
    list_dir = method(files.list_dir)
    make_dir = method(files.make_dir)
    make_link = method(files.make_link)
    remove = method(files.remove)
    put = method(upload.put)
    get = method(download.get)
    clone_repo = method(repositories.clone_repo)
    apply_patch = method(repositories.apply_patch)
    diff = method(repositories.diff)
    run_tests = method(repositories.run_tests)
    inspect = method(sandboxes.inspect)
    update = method(sandboxes.update)
    snapshot = method(sandboxes.snapshot)
    open_port = method(sandboxes.open_port)
    close_port = method(sandboxes.close_port)
    cleanup = method(sandboxes.cleanup)

    exec_stream = stream(commands.exec)
    follow_stream = stream(commands.follow)
    read_file_stream = stream(files.read_file)
    run_tests_stream = stream(repositories.run_tests)


class Client(_Client, Blocking):
    """Threads may share one. Ctrl-C cancels the call that it interrupts."""

    def __enter__(self: _S) -> _S:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class AsyncClient(_Client, Awaiting):
    """Tasks may share one. To cancel a task cancels its call."""

    async def __aenter__(self: _S) -> _S:
        return self

    async def __aexit__(self, *_: object) -> None:
        self.close()
