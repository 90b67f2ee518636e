"""A project for a program with no event loop. Its services are looked after by a thread."""

import asyncio
import contextlib
import threading
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future
from typing import Any, TypeVar

from sandboxd import Sandbox
from sandboxd._calls import OnOutput
from sandboxd._connection_pool import StrPath
from sandboxd.compose._files import Source
from sandboxd.compose._model import Project
from sandboxd.compose._running import AsyncCompose

_S = TypeVar("_S", bound="Compose")


class _Run:
    """One life of a project, on a thread and a loop of its own."""

    def __init__(self, project: AsyncCompose) -> None:
        self.started: Future[None] = Future()
        self._ended: Future[None] = Future()
        # Its result says whether to keep the sandboxes.
        self._told_to_end: Future[bool] = Future()
        threading.Thread(target=self._main, args=[project], name="sandboxd", daemon=True).start()

    def _main(self, project: AsyncCompose) -> None:
        try:
            asyncio.run(self._live(project))
        except BaseException as error:
            (self._ended if self.started.done() else self.started).set_exception(error)
        if not self._ended.done():
            self._ended.set_result(None)

    async def _live(self, project: AsyncCompose) -> None:
        told = asyncio.wrap_future(self._told_to_end)
        start = asyncio.ensure_future(project.__aenter__())
        told.add_done_callback(lambda _: start.cancel())
        async with await start:
            self.started.set_result(None)
            if await told:
                await project.keep()

    def end(self, *, keep: bool) -> None:
        self._told_to_end.set_result(keep)
        self._ended.result()


class Compose(Mapping[str, Sandbox]):
    """
    The services of a compose file, by name. They start with the `with` block and end with it, or
    at the latest with this program. `file`, `variables` and `profiles` are as for load(), and
    `file` may be its result. `settings` are parameters of `create`, laid over each service's.
    """

    def __init__(
        self,
        file: Project | Source | Sequence[Source],
        *,
        socket: StrPath | None = None,
        key: str | None = None,
        variables: Mapping[str, str] | None = None,
        profiles: Iterable[str] | None = None,
        on_output: OnOutput | None = None,
        **settings: Any,
    ) -> None:
        self._access: dict[str, Any] = {"socket": socket, "key": key}
        reading: dict[str, Any] = {"variables": variables, "profiles": profiles}
        self._async = AsyncCompose(file, on_output=on_output, **self._access, **reading, **settings)
        self.project = self._async.project
        self.name = self._async.name
        self._boxes: dict[str, Sandbox] = {}
        self._run: _Run | None = None

    def __getitem__(self, service: str) -> Sandbox:
        return self._boxes[service]

    def __iter__(self) -> Iterator[str]:
        return iter(self._boxes)

    def __len__(self) -> int:
        return len(self._boxes)

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.name!r}>"

    __eq__ = object.__eq__
    __hash__ = object.__hash__

    def _end(self, *, keep: bool) -> None:
        run, self._run = self._run, None
        if run:
            run.end(keep=keep)

    def keep(self) -> None:
        """Lets the sandboxes outlive the block and the program. Nothing restarts them then."""
        self._end(keep=True)

    def close(self) -> None:
        """Removes every sandbox, network and volume, unless they were kept."""
        while self._boxes:
            self._boxes.popitem()[1].close()
        self._end(keep=False)

    def __enter__(self: _S) -> _S:
        if self._run:
            return self
        self._run = _Run(self._async)
        try:
            self._run.started.result()
            for name, box in self._async.items():
                self._boxes[name] = Sandbox.attach(box.task_id, **self._access)
        except BaseException:
            with contextlib.suppress(Exception):
                self.close()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
