"""The settings that a compose file with one service stands for. What has none is refused."""

import contextlib
import math
import os
import re
import shlex
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

# They keep a container up and tidy, as the guest does anyway.
_ALWAYS_MET = {"init", "stop_grace_period", "stdin_open", "tty"}
_IDLE_COMMANDS = [["tail", "-f", "/dev/null"], ["sleep", "infinity"]]
# Compose takes YAML 1.1's words too, where a key wants a boolean.
_BOOLEANS = {"true": True, "yes": True, "y": True, "on": True}
_BOOLEANS |= {"false": False, "no": False, "n": False, "off": False}
_SIZE = re.compile(r"\d+(\.\d+)? ?([kmgt]i?)?b?", re.IGNORECASE)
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


def _mistake(key: str, value: Any, wanted: str) -> ValueError:
    found = "empty" if value is None or value == "" else repr(value)
    return ValueError(f"`{key}` in the compose file is {found}, and must be {wanted}")


def _text(key: str, value: Any) -> str:
    if not isinstance(value, str | int | float) or isinstance(value, bool):
        raise _mistake(key, value, "text")
    return str(value)


def _list(key: str, value: Any) -> list[Any]:
    if not isinstance(value, list):
        raise _mistake(key, value, "a list")
    return value


def _texts(key: str, value: Any) -> list[str]:
    return [_text(f"{key}[{index}]", item) for index, item in enumerate(_list(key, value))]


def _mapping(key: str, value: Any) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise _mistake(key, value, "a mapping")
    return value


def _boolean(key: str, value: Any) -> bool:
    if (word := str(value).lower()) not in _BOOLEANS:
        raise _mistake(key, value, "true or false")
    return _BOOLEANS[word]


def _cpus(key: str, value: Any) -> float:
    with contextlib.suppress(ValueError):
        if 0 <= (number := float(str(value))) < math.inf:
            return number
    raise _mistake(key, value, "a number")


def _pids(key: str, value: Any) -> int:
    if not re.fullmatch(r"-1|\+?\d+(_\d+)*", str(value)):
        raise _mistake(key, value, "a whole number, or -1 for no limit")
    return max(int(value), 0)


def _size(key: str, value: Any) -> int | str:
    if re.fullmatch(r"\d+(_\d+)*", text := str(value)):
        return int(text)
    if not _SIZE.fullmatch(text):
        raise _mistake(key, value, "a size, such as 512m")
    return text.replace(" ", "")


# Each key's setting and reader. A value may be text whatever it means, since variables are.
_PLAIN: dict[str, tuple[str, Callable[[str, Any], Any]]] = {
    "image": ("image", _text),
    "working_dir": ("workdir", _text),
    "user": ("user", _text),
    "cpus": ("cpus", _cpus),
    "mem_limit": ("memory", _size),
    "pids_limit": ("pids", _pids),
    "shm_size": ("shm_size", _size),
    "read_only": ("read_only", _boolean),
    "cap_add": ("cap_add", _texts),
    "cap_drop": ("cap_drop", _texts),
    "security_opt": ("security_opt", _texts),
    "ports": ("ports", _texts),
    "runtime": ("runtime", _text),
    "pull_policy": ("pull", _text),
}
_LIMITS = {"cpus": _cpus, "memory": _size, "pids": _pids}


def _only(value: Any, where: str, *known: str) -> dict[str, Any]:
    for key in (mapping := _mapping(where, value)):
        if key not in known and not key.startswith("x-"):
            raise refuse(f"`{f'{where}.' if where else ''}{key}` in the compose file")
    return mapping


def _build(build: Any, folder: Path) -> dict[str, Any]:
    build = {"context": build} if isinstance(build, str) else build
    _only(build, "build", "context", "dockerfile")
    dockerfile = _text("build.dockerfile", build.get("dockerfile", "Dockerfile"))
    if os.path.normpath(dockerfile) != "Dockerfile":
        raise refuse("`build.dockerfile` in the compose file")
    context = _text("build.context", build.get("context", "."))
    return dockerfile_settings(folder / context / "Dockerfile")


def _environment(given: Any, variables: Mapping[str, str]) -> dict[str, str]:
    if isinstance(given, list):
        pairs = (item.partition("=") for item in _texts("environment", given))
        given = {name: value if equals else None for name, equals, value in pairs}
    elif not isinstance(given, dict):
        raise _mistake("environment", given, "a list or a mapping")
    values = {
        name: variables.get(name) if value is None else value for name, value in given.items()
    }
    return {
        name: str(value).lower() if isinstance(value, bool) else _text(f"environment.{name}", value)
        for name, value in values.items()
        if value is not None
    }


def _limits(deploy: Any) -> dict[str, Any]:
    where = "deploy.resources.limits"
    resources = _only(deploy, "deploy", "resources").get("resources", {})
    limits = _only(
        _only(resources, "deploy.resources", "limits").get("limits", {}), where, *_LIMITS
    )
    return {
        name: read(f"{where}.{name}", limits[name])
        for name, read in _LIMITS.items()
        if name in limits
    }


def _is_idle(command: Any) -> bool:
    try:
        return (shlex.split(command) if isinstance(command, str) else command) in _IDLE_COMMANDS
    except ValueError:
        return False


def _mount(volume: Any, folder: Path) -> str:
    if not isinstance(volume, str) or not re.match("[./~][^:]*:", volume):
        raise refuse(f"{volume!r} in `volumes`, which is not HOST_PATH:TARGET")
    source, colon, rest = volume.partition(":")
    return f"{os.path.abspath(folder / os.path.expanduser(source))}{colon}{rest}"


def _translate(key: str, value: Any, folder: Path, variables: Mapping[str, str]) -> dict[str, Any]:
    match key:
        case _ if key in _PLAIN:
            setting, read = _PLAIN[key]
            return {setting: read(key, value)}
        case "build":
            return _build(value, folder)
        case "environment":
            return {"env": _environment(value, variables)}
        case "network_mode" if value in ("none", "bridge"):
            return {"network": value}
        case "tmpfs":
            return {"tmpfs": _texts(key, [value] if isinstance(value, str) else value)}
        case "volumes":
            return {"mounts": [_mount(volume, folder) for volume in _list(key, value)]}
        case "deploy":
            return _limits(value)
        case "x-local" if value is not None and _boolean(key, value):
            return {"pull": "never"}
        case "command" if _is_idle(value):
            return {}
        case _ if key in _ALWAYS_MET or key.startswith("x-"):
            return {}
    raise refuse(f"`{key}: {value}` in the compose file")


def compose_settings(compose: Any, folder: Path, variables: Mapping[str, str]) -> dict[str, Any]:
    """Relative paths start at `folder`."""
    if not isinstance(compose, dict):
        raise ValueError("a compose file must be a mapping, with the key `services`")
    compose = _only(interpolate(compose, variables), "", "services", "version", "name")
    services = _mapping("services", compose.get("services"))
    if len(services) != 1:
        raise refuse(f"a compose file with {len(services)} services ({', '.join(services)})")
    [(name, service)] = services.items()
    # As with compose, a service has a network unless it says otherwise.
    settings: dict[str, Any] = {"network": "bridge"}
    for key, value in _mapping(f"services.{name}", service).items():
        settings |= _translate(key, value, folder, variables)
    return settings
