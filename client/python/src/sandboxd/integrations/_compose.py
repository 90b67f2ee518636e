"""The settings that a compose file with one service stands for. What has none is refused."""

import os
import re
import shlex
from collections.abc import Mapping
from pathlib import Path
from typing import Any

_RENAMED = {
    "image": "image",
    "working_dir": "workdir",
    "user": "user",
    "mem_limit": "memory",
    "pids_limit": "pids",
    "shm_size": "shm_size",
    "read_only": "read_only",
    "cap_add": "cap_add",
    "cap_drop": "cap_drop",
    "security_opt": "security_opt",
    "runtime": "runtime",
    "pull_policy": "pull",
}
# They keep a container up and tidy, as the guest does anyway.
_ALWAYS_MET = {"init", "stop_grace_period", "stdin_open", "tty"}
_IDLE_COMMANDS = [["tail", "-f", "/dev/null"], ["sleep", "infinity"]]
_VARIABLE = re.compile(r"\$(?:(\$)|(\w+)|\{(\w+)(?:(:?-)([^${}]*))?\}|\{)")


def refuse(what: str) -> ValueError:
    return ValueError(f"sandboxd cannot honour {what}: remove it, or use another sandbox")


def interpolate(value: Any, variables: Mapping[str, str]) -> Any:
    def replace(found: re.Match[str]) -> str:
        dollar, bare, braced, operator, default = found.groups()
        if dollar:
            return "$"
        if not (name := bare or braced):
            raise refuse(f"the substitution in {found.string!r}")
        if operator and (name not in variables or (operator == ":-" and not variables[name])):
            return str(default)
        return variables.get(name, "")

    if isinstance(value, dict):
        return {key: interpolate(item, variables) for key, item in value.items()}
    if isinstance(value, list):
        return [interpolate(item, variables) for item in value]
    return _VARIABLE.sub(replace, value) if isinstance(value, str) else value


def dockerfile_settings(path: Path) -> dict[str, Any]:
    if path.name != "Dockerfile":
        raise refuse(f"the Dockerfile {path.name}, which has another name")
    return {"dockerfile_dir": str(path.parent.absolute())}


def _only(mapping: dict[str, Any], where: str, *known: str) -> dict[str, Any]:
    for key in mapping:
        if key not in known and not key.startswith("x-"):
            raise refuse(f"`{where}{key}` in the compose file")
    return mapping


def _build(build: str | dict[str, Any], folder: Path) -> dict[str, Any]:
    build = {"context": build} if isinstance(build, str) else build
    _only(build, "build.", "context", "dockerfile")
    if os.path.normpath(build.get("dockerfile", "Dockerfile")) != "Dockerfile":
        raise refuse("`build.dockerfile` in the compose file")
    return dockerfile_settings(folder / build.get("context", ".") / "Dockerfile")


def _environment(given: list[str] | dict[str, Any], variables: Mapping[str, str]) -> dict[str, str]:
    if isinstance(given, list):
        pairs = (item.partition("=") for item in given)
        given = {name: value if equals else None for name, equals, value in pairs}
    values = {
        name: variables.get(name) if value is None else value for name, value in given.items()
    }
    return {
        name: str(value).lower() if isinstance(value, bool) else str(value)
        for name, value in values.items()
        if value is not None
    }


def _mount(volume: Any, folder: Path) -> str:
    if not isinstance(volume, str) or not volume.startswith((".", "/", "~")):
        raise refuse(f"the volume {volume!r}, which is not HOST_PATH:TARGET")
    source, colon, rest = volume.partition(":")
    return f"{os.path.abspath(folder / os.path.expanduser(source))}{colon}{rest}"


def _translate(key: str, value: Any, folder: Path, variables: Mapping[str, str]) -> dict[str, Any]:
    match key:
        case _ if key in _RENAMED:
            return {_RENAMED[key]: value}
        case "build":
            return _build(value, folder)
        case "cpus":
            return {"cpus": float(value)}
        case "environment":
            return {"env": _environment(value, variables)}
        case "network_mode" if value in ("none", "bridge"):
            return {"network": value}
        case "ports":
            return {"ports": [str(port) for port in value]}
        case "tmpfs":
            return {"tmpfs": [value] if isinstance(value, str) else value}
        case "volumes":
            return {"mounts": [_mount(volume, folder) for volume in value]}
        case "deploy":
            resources = _only(value, "deploy.", "resources").get("resources", {})
            limits = _only(resources, "deploy.resources.", "limits").get("limits", {})
            _only(limits, "deploy.resources.limits.", "cpus", "memory", "pids")
            return {name: float(cap) if name == "cpus" else cap for name, cap in limits.items()}
        case "x-local" if value:
            return {"pull": "never"}
        case "command" if (
            shlex.split(value) if isinstance(value, str) else value
        ) in _IDLE_COMMANDS:
            return {}
        case _ if key in _ALWAYS_MET or key.startswith("x-"):
            return {}
    raise refuse(f"`{key}: {value}` in the compose file")


def compose_settings(
    compose: dict[str, Any], folder: Path, variables: Mapping[str, str]
) -> dict[str, Any]:
    """Relative paths start at `folder`."""
    compose = interpolate(compose, variables)
    services = _only(compose, "", "services", "version", "name").get("services") or {}
    if len(services) != 1:
        raise refuse(f"a compose file with {len(services)} services ({', '.join(services)})")
    [service] = services.values()
    # As with compose, a service has a network unless it says otherwise.
    settings: dict[str, Any] = {"network": "bridge"}
    for key, value in service.items():
        settings |= _translate(key, value, folder, variables)
    return settings
