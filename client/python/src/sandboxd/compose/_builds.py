"""Builds the images of services, each once."""

import asyncio
import tempfile
from pathlib import Path

from sandboxd import AsyncClient
from sandboxd._calls import OnOutput
from sandboxd.compose._model import Build


async def _build(client: AsyncClient, build: Build, on_output: OnOutput | None) -> str:
    with tempfile.TemporaryDirectory() as folder:
        dockerfile = build.dockerfile
        if build.inline is not None:
            dockerfile = f"{folder}/Dockerfile"
            Path(dockerfile).write_text(build.inline, "utf-8")
        built = await client.build(
            build.context,
            dockerfile=dockerfile,
            build_args=dict(build.args) or None,
            target=build.target,
            platform=build.platform,
            on_output=on_output,
        )
    return built.image


class Builds:
    """Projects that share one, on one daemon and event loop, send each context only once."""

    def __init__(self) -> None:
        self._images: dict[Build, str] = {}
        self._locks: dict[Build, asyncio.Lock] = {}

    def known(self, build: Build) -> str | None:
        return self._images.get(build)

    async def image(
        self,
        client: AsyncClient,
        build: Build,
        on_output: OnOutput | None = None,
        *,
        stale: str | None = None,
    ) -> str:
        """`stale` is an earlier answer whose image has since been removed."""
        async with self._locks.setdefault(build, asyncio.Lock()):
            if self.known(build) in (None, stale):
                self._images[build] = await _build(client, build, on_output)
            return self._images[build]
