"""A service's `volumes`, `tmpfs`, `secrets` and `configs`."""

import hashlib
import posixpath
from typing import Any

from sandboxd.compose._files import existing_file, section
from sandboxd.compose._model import Service
from sandboxd.compose._value import Value

# They tune Docker Desktop's file sharing, or are the default.
_IDLE_OPTIONS = {"rw", "cached", "delegated", "consistent", "rprivate"}
_FILE_FOLDERS = {"secrets": "/run/secrets", "configs": "/"}


def _declared(document: Value, kind: str, name: Value) -> Value:
    if name.text() not in section(document, kind):
        raise name.error(f"names {name.text()!r}, which the top-level `{kind}` lacks")
    return section(document, kind)[name.text()]


def external_name(name: str, declaration: Value) -> str | None:
    """What the engine calls a volume or a network that the project does not own."""
    if declaration.data is None:
        return None
    external = declaration.get("external", False)
    if isinstance(external.data, dict):
        return external.get("name", name).text()
    return declaration.get("name", name).text() if external.boolean() else None


def _temporary(*identity: str) -> dict[str, Any]:
    return {"source": hashlib.sha256(repr(identity).encode()).hexdigest()[:16], "temporary": True}


def _volume(document: Value, name: Value) -> dict[str, Any]:
    declaration = _declared(document, "volumes", name)
    keys = declaration.options("name", "external", "driver", "labels")
    if external := external_name(name.text(), declaration):
        return {"source": external}
    if "driver" in keys and keys["driver"].data != "local":
        raise keys["driver"].refusal()
    return _temporary(keys.get("name", name).text())


def _long_form(item: Value) -> Value:
    parts = item.text().split(":")
    if len(parts) > 3 or not all(parts):
        raise item.mistake("[SOURCE:]TARGET[:OPTIONS]")
    if len(parts) == 1:
        return item.holding({"type": item.holding("volume"), "target": item})
    kind = "bind" if parts[0][0] in "./~" else "volume"
    keys: dict[str, Any] = {"type": kind, "source": parts[0], "target": parts[1]}
    bind = {"create_host_path": item.holding(True)}
    for option in map(str.strip, parts[2].split(",") if parts[2:] else []):
        if option == "ro":
            keys["read_only"] = True
        elif option in ("z", "Z"):
            bind["selinux"] = item.holding(option)
        elif option not in _IDLE_OPTIONS:
            raise item.refusal(f"it has the option {option!r}")
    return item.holding({key: item.holding(data) for key, data in (keys | {"bind": bind}).items()})


def _tmpfs(item: Value, target: str) -> str:
    keys = item.get("tmpfs", None).options("size", "mode")
    options = ["ro"] if item.get("read_only", False).boolean() else []
    if "size" in keys:
        options.append(f"size={keys['size'].size()}")
    if "mode" in keys:
        mode = keys["mode"].text()
        # With no leading zero, YAML has it as a decimal number.
        octal = mode.removeprefix("0o") if mode.startswith("0") else f"{keys['mode'].count():o}"
        options.append(f"mode={octal}")
    return f"{target}:{','.join(options)}" if options else target


def _mount(service: Service, item: Value, target: str, document: Value) -> dict[str, Any]:
    mount: dict[str, Any] = {"target": target, "read_only": item.get("read_only", False).boolean()}
    bind = item.get("bind", {})
    relabel = bind.only("create_host_path", "selinux").get("selinux")
    if (nocopy := item.get("volume", None).options("nocopy").get("nocopy")) and nocopy.boolean():
        raise nocopy.refusal()
    if item.need("type").data == "bind":
        source = item.need("source").path()
        if relabel:
            mount["relabel"] = relabel.choice("z", "Z")
        if bind.get("create_host_path", False).boolean():
            service.host_folders.append(source)
        return mount | {"source": str(source)}
    if item.get("source", "").data:
        return mount | _volume(document, item.need("source"))
    return mount | _temporary(service.name, target)


def _file(kind: str, item: Value, document: Value) -> dict[str, Any]:
    if isinstance(item.data, str):
        item = item.holding({"source": item})
    item.only("source", "target")
    declaration = _declared(document, kind, item.need("source"))
    declaration.only("file", "name")
    target = item.get("target", item.need("source").text()).text()
    return {
        "source": str(existing_file(declaration.need("file"))),
        "target": posixpath.join(_FILE_FOLDERS[kind], target),
        "read_only": True,
    }


def read_mounts(service: Service, definition: Value, document: Value) -> None:
    # By target, where the last one wins.
    found: dict[str, str | dict[str, Any]] = {}
    for item in definition.get("tmpfs", []).one_or_more():
        found[posixpath.normpath(item.text().partition(":")[0])] = item.text()
    for item in definition.get("volumes", []).items():
        item = item if isinstance(item.data, dict) else _long_form(item)
        item.only("type", "source", "target", "read_only", "consistency", "bind", "volume", "tmpfs")
        target = posixpath.normpath(item.need("target").text())
        if not target.startswith("/"):
            raise item.error(f"has the target {target!r}, which must be an absolute path")
        if item.need("type").choice("bind", "volume", "tmpfs") == "tmpfs":
            found[target] = _tmpfs(item, target)
        else:
            found[target] = _mount(service, item, target, document)
    for kind in _FILE_FOLDERS:
        for item in definition.get(kind, []).items():
            mount = _file(kind, item, document)
            found[mount["target"]] = mount
    for setting, form in (("tmpfs", str), ("mounts", dict)):
        if items := [each for each in found.values() if isinstance(each, form)]:
            service.settings[setting] = items
