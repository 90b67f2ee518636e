"""Reads compose files, and runs their services as sandboxes."""

from sandboxd.compose._blocking import Compose
from sandboxd.compose._builds import Builds
from sandboxd.compose._load import load
from sandboxd.compose._model import Build, Dependency, HealthCheck, Project, Service
from sandboxd.compose._running import AsyncCompose
from sandboxd.compose._value import ComposeError

__all__ = [
    "AsyncCompose",
    "Build",
    "Builds",
    "Compose",
    "ComposeError",
    "Dependency",
    "HealthCheck",
    "Project",
    "Service",
    "load",
]
