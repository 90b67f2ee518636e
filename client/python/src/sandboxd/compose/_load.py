"""Reads and checks a project, with no daemon."""

import graphlib
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from sandboxd.compose._files import Reader, Source, section
from sandboxd.compose._model import Project, Service
from sandboxd.compose._networks import connect
from sandboxd.compose._service import extensions, read_service
from sandboxd.compose._value import Value
from sandboxd.compose._variables import Variables


def _enabled(document: Value, profiles: set[str]) -> dict[str, Value]:
    enabled = {}
    for name, definition in document.need("services").mapping().items():
        if not re.fullmatch(r"[\w.-]+", name, re.ASCII):
            raise definition.error("must be named with letters, digits, `.`, `_` and `-`")
        own = definition.get("profiles", []).texts()
        if not own or profiles & {"*", *own}:
            enabled[name] = definition
    if not enabled:
        raise document.need("services").error("has no service to start")
    return enabled


def _check_order(services: dict[str, Service], document: Value) -> None:
    definitions = section(document, "services")
    for service in services.values():
        where = definitions[service.name].get("depends_on", None)
        for name, dependency in list(service.depends_on.items()):
            if name not in services and not dependency.required:
                del service.depends_on[name]
            elif name not in services:
                why = "whose profile is off" if name in definitions else "which is no service"
                raise where.error(f"names {name!r}, {why}")
            elif dependency.condition == "service_healthy" and not services[name].healthcheck:
                raise where.refusal(f"{name!r} has no `healthcheck`, and its image's is not read")
    try:
        graphlib.TopologicalSorter({k: each.depends_on for k, each in services.items()}).prepare()
    except graphlib.CycleError as error:
        circle = error.args[1][::-1]
        where = definitions[circle[0]].get("depends_on", None)
        raise where.error(f"goes in a circle: {' -> '.join(circle)}") from None


def load(
    file: Source | Sequence[Source],
    *,
    variables: Mapping[str, str] | None = None,
    profiles: Iterable[str] | None = None,
    folder: str | os.PathLike[str] | None = None,
) -> Project:
    """
    `file` is a path, a file's content as a mapping, or a list of those, where each overrides the
    ones before. `variables` takes the place of this process's environment, and `profiles` that of
    COMPOSE_PROFILES. `.env` and relative paths are found from `folder`, by default the first
    file's. Raises ComposeError.
    """
    sources = [file] if isinstance(file, str | os.PathLike | Mapping) else list(file)
    if not sources:
        raise ValueError("load() needs at least one file")
    warnings: list[str] = []
    known = Variables(os.environ if variables is None else variables, warnings)
    if folder is None and not isinstance(sources[0], Mapping):
        folder = Path(sources[0]).parent
    root = Path(os.path.abspath(folder or "."))
    if folder is not None:
        known = known.with_dotenv(root)
    known.values = {
        "COMPOSE_PROJECT_NAME": re.sub(r"[^\w-]", "", root.name.lower()),
        **known.values,
    }
    if profiles is None:
        profiles = known.values.get("COMPOSE_PROFILES", "")
    if isinstance(profiles, str):
        profiles = [each.strip() for each in profiles.split(",")]

    reader = Reader()
    document = reader.project(sources, root, known)
    definitions = _enabled(document, set(profiles))
    services = {
        name: read_service(name, definition, document, reader.variables[name])
        for name, definition in definitions.items()
    }
    _check_order(services, document)
    connect(services, definitions, document, warnings)
    return Project(services, extensions(document), list(dict.fromkeys(warnings)))
