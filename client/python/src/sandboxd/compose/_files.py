"""Makes one document of several: `include`, `extends`, and files that override others."""

import functools
import itertools
import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeAlias

from sandboxd.compose import _yaml
from sandboxd.compose._merge import merge, without_resets
from sandboxd.compose._value import Value
from sandboxd.compose._variables import Variables

Source: TypeAlias = str | os.PathLike[str] | Mapping[str, Any]

_SECTIONS = ("services", "networks", "volumes", "secrets", "configs")
_MAX_FILES = 1000
_MAX_CHAIN = 64


def existing_file(value: Value) -> Path:
    if not value.path().is_file():
        raise value.error(f"names {value.path()}, which is not a file")
    return value.path()


def section(document: Value, name: str) -> dict[str, Value]:
    value = document.get(name, None)
    return {} if value.data is None else value.mapping()


class Reader:
    def __init__(self) -> None:
        self._count = itertools.count()
        # An included service looks its bare variables up in its own project.
        self.variables: dict[str, Variables] = {}

    def project(
        self,
        sources: Sequence[Source],
        folder: Path,
        variables: Variables,
        chain: tuple[Path, ...] = (),
    ) -> Value:
        documents: list[Value] = []
        for source in sources:
            if isinstance(source, Mapping):
                parts = [_yaml.from_data(source, "the compose configuration", folder, variables)]
                within = chain
            else:
                parts = _yaml.read(Path(source), folder, variables)
                within = (*chain, Path(source).resolve())
            for part in parts:
                part.only("version", "name", "include", *_SECTIONS)
                documents += self._included(part, variables, within)
                documents.append(self._extended(part, variables))
        whole = without_resets(functools.reduce(merge, documents))
        for name in section(whole, "services"):
            self.variables.setdefault(name, variables)
        return whole

    def _open(self, value: Value) -> Path:
        if next(self._count) > _MAX_FILES:
            raise value.error(f"leads to more than {_MAX_FILES} files")
        return existing_file(value)

    def _include(self, entry: Value, variables: Variables, chain: tuple[Path, ...]) -> Value:
        if isinstance(entry.data, str):
            entry = entry.holding({"path": entry})
        keys = entry.only("path", "project_directory", "env_file")
        paths = [self._open(each) for each in entry.need("path").one_or_more()]
        if not paths:
            raise entry.need("path").mistake("a file, or a list of at least one")
        if len(chain) > _MAX_CHAIN or any(path.resolve() in chain for path in paths):
            raise entry.error("includes a file that includes this one")
        folder = entry.get("project_directory", str(paths[0].parent)).path()
        if "env_file" in keys:
            own = variables.with_files([*map(existing_file, keys["env_file"].one_or_more())])
        else:
            own = variables.with_dotenv(folder)
        return self.project(paths, folder, own, chain)

    def _included(
        self, document: Value, variables: Variables, chain: tuple[Path, ...]
    ) -> list[Value]:
        sections: dict[str, dict[str, Value]] = {name: {} for name in _SECTIONS}
        for entry in document.get("include", []).items():
            included = self._include(entry, variables, chain)
            for kind, found in sections.items():
                for name, item in section(included, kind).items():
                    if found.setdefault(name, item).plain() != item.plain():
                        raise item.error(f"is also in {found[name].file}, and differs there")
        parts = {kind: document.child(kind, found) for kind, found in sections.items() if found}
        return [document.holding(parts)] if parts else []

    def _extended(self, document: Value, variables: Variables) -> Value:
        if not (services := section(document, "services")):
            return document
        whole = {name: self._service(document, name, variables, ()) for name in services}
        return document.holding(
            document.mapping() | {"services": document.need("services").holding(whole)}
        )

    def _service(
        self, document: Value, name: str, variables: Variables, chain: tuple[tuple[str, str], ...]
    ) -> Value:
        service = section(document, "services")[name]
        if not isinstance(service.data, dict) or "extends" not in service.data:
            return service
        own = dict(service.data)
        extends = own.pop("extends")
        step = (os.path.realpath(document.file), name)
        if step in chain or len(chain) > _MAX_CHAIN:
            raise extends.error("leads back to this service")
        if isinstance(extends.data, str):
            extends = extends.holding({"service": extends})
        if file := extends.only("service", "file").get("file"):
            path = self._open(file)
            document = functools.reduce(merge, _yaml.read(path, path.parent, variables))
        wanted = extends.need("service")
        if wanted.text() not in section(document, "services"):
            raise wanted.error(f"names {wanted.text()!r}, which is no service of {document.file}")
        base = self._service(document, wanted.text(), variables, (*chain, step))
        merged = merge(base, replace(service, data=own, tag=None))
        return service.holding(without_resets(merged).data)
