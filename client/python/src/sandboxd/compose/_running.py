"""Starts a project's services, and removes them."""

import asyncio
import contextlib
import logging
import os
import secrets
from collections.abc import Awaitable, Generator, Iterable, Iterator, Mapping, Sequence
from typing import Any, TypeVar

from sandboxd import AsyncClient, AsyncSandbox, errors
from sandboxd._calls import OnOutput
from sandboxd._connection_pool import StrPath
from sandboxd.compose._builds import Builds
from sandboxd.compose._files import Source
from sandboxd.compose._load import load
from sandboxd.compose._member import Member
from sandboxd.compose._model import Project, Service

_A = TypeVar("_A", bound="AsyncCompose")

_log = logging.getLogger("sandboxd.compose")


async def _finish(work: Iterable[Awaitable[Any]]) -> list[Any]:
    """Each result or exception. A cancellation waits for them all, and is then passed on."""
    whole = asyncio.gather(*work, return_exceptions=True)
    cancellation = None
    while not whole.done():
        try:
            await asyncio.shield(whole)
        except asyncio.CancelledError as error:
            cancellation = error
    if cancellation:
        raise cancellation
    return whole.result()


@contextlib.contextmanager
def _naming(service: Service) -> Iterator[None]:
    try:
        yield
    except errors.SandboxError as error:
        error.message = f"the service {service.name!r}: {error.message}"
        error.args = (error.message,)
        raise
    except OSError as error:
        # Of its build context, or a folder that it mounts.
        error.strerror = f"the service {service.name!r}: {error.strerror}"
        raise


def _command(service: Service) -> dict[str, Any]:
    if service.entrypoint is not None:
        words = service.entrypoint + (service.command or [])
        # With `entrypoint: []` alone, nothing is left to run.
        return {"entrypoint": words} if words else {}
    return {"run_entrypoint": True, "entrypoint_args": service.command or []}


def _is_idle(service: Service) -> bool:
    """Whether it only asks to be kept up, which a sandbox is."""
    idle = (["tail", "-f", "/dev/null"], ["sleep", "infinity"])
    return not service.entrypoint and (not service.command or service.command in idle)


def _without_way_out(params: dict[str, Any]) -> dict[str, Any]:
    """Less what leads nowhere with no network, and what the daemon would then refuse."""
    lines = [line for line in params.get("extra_hosts", []) if not line.endswith(":host-gateway")]
    return params | {"ports": None, "extra_hosts": lines or None}


class AsyncCompose(Mapping[str, AsyncSandbox]):
    """As Compose. It is started by `async with`, or by awaiting it."""

    def __init__(
        self,
        file: Project | Source | Sequence[Source],
        *,
        socket: StrPath | None = None,
        key: str | None = None,
        variables: Mapping[str, str] | None = None,
        profiles: Iterable[str] | None = None,
        builds: Builds | None = None,
        on_output: OnOutput | None = None,
        **settings: Any,
    ) -> None:
        if not isinstance(file, Project):
            file = load(file, variables=variables, profiles=profiles)
        elif variables is not None or profiles is not None:
            raise TypeError(
                "a Project has been read already: give load() the variables and profiles"
            )
        self.project = file
        # Each sandbox's task id is this, a dash, and its service's name.
        self.name = f"compose-{secrets.token_hex(8)}"
        self._access: dict[str, Any] = {"socket": socket, "key": key}
        self._builds = builds or Builds()
        self._on_output = on_output
        self._settings = {"profile": "docker", **settings}
        self._boxes: dict[str, AsyncSandbox] = {}
        self._tasks: list[asyncio.Task[Any]] = []
        self._has_started = False

    def __getitem__(self, service: str) -> AsyncSandbox:
        return self._boxes[service]

    def __iter__(self) -> Iterator[str]:
        return (name for name in self.project.services if name in self._boxes)

    def __len__(self) -> int:
        return len(self._boxes)

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.name!r}>"

    __eq__ = object.__eq__
    __hash__ = object.__hash__

    def _params(self, service: Service) -> dict[str, Any]:
        params = _command(service) | service.settings
        if "group" in params:
            params["group"] = f"{self.name}-{params['group']}"
        if "mounts" in params:
            params["mounts"] = [
                mount | {"source": f"{self.name}-{mount['source']}"}
                if isinstance(mount, dict) and mount.get("temporary")
                else mount
                for mount in params["mounts"]
            ]
        if (params | self._settings).get("network") == "none":
            params = _without_way_out(params)
        for name, value in self._settings.items():
            merges = name in ("env", "labels") and value
            params[name] = {**params.get(name, {}), **value} if merges else value
        return params

    def _warn_if_widened(self, service: Service, box: AsyncSandbox) -> None:
        asked = service.settings | self._settings
        for name in ("allow_hosts", "routes"):
            if asked.get("network") == "none" and name not in asked and box.info.settings.get(name):
                what = "the service %r has no network, but its profile gives it `%s`"
                _log.warning(what, service.name, name)
        for name in ("group", "network"):
            if name in box.info.unenforced:
                _log.warning("the service %r has a `%s` that is not enforced", service.name, name)

    async def _make(self, service: Service, params: dict[str, Any]) -> AsyncSandbox:
        task_id = f"{self.name}-{service.name}"
        box = AsyncSandbox(task_id, on_output=self._on_output, **self._access, **params)
        self._boxes[service.name] = box
        try:
            return await box
        except (errors.UnsupportedError, errors.ForbiddenError) as error:
            # A back end with no images, or `allow_commands`.
            is_refused = error.data.get("param") in ("run_entrypoint", "entrypoint_args")
            if not (params.get("run_entrypoint") and is_refused and _is_idle(service)):
                raise
            _log.info("the service %r runs no command: %s", service.name, error)
        await box.close()
        return await self._make(service, params | {"run_entrypoint": None, "entrypoint_args": None})

    async def _create(self, client: AsyncClient, service: Service) -> AsyncSandbox:
        params = self._params(service)
        for folder in service.host_folders:
            if not os.path.lexists(folder):
                os.makedirs(folder, exist_ok=True)
        image = params.get("image")
        build = service.build or next(
            (
                other.build
                for other in self.project.services.values()
                if other.build and image and other.settings.get("image") == image
            ),
            None,
        )
        if build is None:
            return await self._make(service, params)
        if image:
            with contextlib.suppress(errors.ImageNotFoundError, errors.ForbiddenError):
                return await self._make(service, {"pull": "never", **params})
        params["pull"] = "never"
        with contextlib.suppress(errors.ImageNotFoundError):
            if image := self._builds.known(build):
                return await self._make(service, params | {"image": image})
        image = await self._builds.image(client, build, self._on_output, stale=image)
        return await self._make(service, params | {"image": image})

    async def _start(self) -> None:
        services = self.project.services
        made: dict[str, asyncio.Task[Member]] = {}
        ready: dict[str, asyncio.Task[None]] = {}
        # A failure of these is none of the project's.
        optional = {
            name
            for name in services
            if (needs := [s.depends_on[name] for s in services.values() if name in s.depends_on])
            and not any(each.required for each in needs)
        }

        async def make(client: AsyncClient, service: Service) -> Member:
            if service.build and "image" not in service.settings | self._settings:
                # Now, rather than once its dependencies are up.
                with _naming(service):
                    await self._builds.image(client, service.build, self._on_output)
            for name, dependency in service.depends_on.items():
                stage = made if dependency.condition == "service_started" else ready
                with contextlib.suppress(*([] if dependency.required else [errors.NotReadyError])):
                    await asyncio.shield(stage[name])
            with _naming(service):
                member = Member(service, await self._create(client, service))
            self._warn_if_widened(service, member.box)
            await member.started()
            return member

        async def make_ready(service: Service) -> None:
            member = await asyncio.shield(made[service.name])
            if any(
                other.depends_on[service.name].condition == "service_completed_successfully"
                for other in services.values()
                if service.name in other.depends_on
            ):
                return await member.completed()
            if service.healthcheck:
                await member.healthy(service.healthcheck)
            self._tasks += member.watch(has_company=len(services) > 1)

        async def outcome(name: str) -> None:
            try:
                await asyncio.shield(ready[name])
            except errors.NotReadyError as error:
                if name not in optional:
                    raise
                _log.warning("%s", error)

        async with AsyncClient(**self._access) as client:
            for name, service in services.items():
                made[name] = asyncio.create_task(make(client, service))
                ready[name] = asyncio.create_task(make_ready(service))
            outcomes = [asyncio.create_task(outcome(name)) for name in services]
            self._tasks += [*made.values(), *ready.values(), *outcomes]
            await asyncio.gather(*outcomes)

    async def _end_tasks(self) -> None:
        tasks, self._tasks = self._tasks, []
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    async def _remove(self, box: AsyncSandbox) -> None:
        if not hasattr(box, "info"):
            # Its create was cut short. The daemon would remove it too, but not before this returns.
            await box.cleanup()
        await box.close()

    async def _close(self) -> None:
        await self._end_tasks()
        boxes, self._boxes, self._has_started = self._boxes, {}, False
        for result in await _finish(map(self._remove, boxes.values())):
            if isinstance(result, BaseException):
                raise result

    async def keep(self) -> None:
        """Lets the sandboxes outlive the block and the program. Nothing restarts them then."""
        await self._end_tasks()
        for box in self._boxes.values():
            await box.keep()

    async def close(self) -> None:
        """Removes every sandbox, network and volume, even if it is cancelled meanwhile."""
        [result] = await _finish([self._close()])
        if result is not None:
            raise result

    def __await__(self: _A) -> Generator[Any, None, _A]:
        return self.__aenter__().__await__()

    async def __aenter__(self: _A) -> _A:
        if self._has_started:
            return self
        self._has_started = True
        for warning in self.project.warnings:
            _log.warning("%s", warning)
        try:
            await self._start()
        except BaseException:
            with contextlib.suppress(errors.SandboxError):
                await self.close()
            raise
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()
