"""What compose files ask for, in sandboxd's terms."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple


@dataclass(frozen=True)
class Build:
    context: Path
    # Relative to `context`, or absolute.
    dockerfile: str = "Dockerfile"
    # The Dockerfile's own text, in place of a file.
    inline: str | None = None
    args: tuple[tuple[str, str], ...] = ()
    target: str | None = None
    platform: str | None = None


@dataclass(frozen=True)
class HealthCheck:
    """Times are in seconds, and the defaults are Docker's."""

    argv: tuple[str, ...]
    interval: float = 30
    timeout: float = 30
    start_period: float = 0
    retries: int = 3


class Dependency(NamedTuple):
    condition: str = "service_started"
    required: bool = True


@dataclass
class Service:
    name: str
    # Parameters of `create`. `group` and temporary volumes get their full names at the start.
    settings: dict[str, Any] = field(default_factory=dict)
    build: Build | None = None
    # None is the image's own.
    entrypoint: list[str] | None = None
    command: list[str] | None = None
    healthcheck: HealthCheck | None = None
    depends_on: dict[str, Dependency] = field(default_factory=dict)
    # How often a command that has ended starts again, and whether also after a success.
    restarts: float = 0
    restarts_after_success: bool = False
    # Sources of mounts, to make if they are missing.
    host_folders: list[Path] = field(default_factory=list)
    # The `x-` keys. Numbers in them are text, as typed.
    extensions: dict[str, Any] = field(default_factory=dict)


@dataclass
class Project:
    # In the files' order, without those whose profiles are off.
    services: dict[str, Service]
    extensions: dict[str, Any] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)
