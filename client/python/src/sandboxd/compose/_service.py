"""What a service's keys stand for. A key that is in no table here is refused."""

import math
import re
from collections.abc import Callable
from typing import Any

from sandboxd.compose._files import existing_file
from sandboxd.compose._model import Build, Dependency, HealthCheck, Service
from sandboxd.compose._mounts import read_mounts
from sandboxd.compose._value import Value
from sandboxd.compose._variables import Variables

_PULL = {"always": "always", "never": "never", "missing": "missing", "if_not_present": "missing"}
_CONDITIONS = ("service_started", "service_healthy", "service_completed_successfully")


def _labels(value: Value) -> dict[str, str]:
    return {k: "" if item.data is None else item.scalar() for k, item in value.pairs().items()}


# Each key's setting and reader.
_PLAIN: dict[str, tuple[str, Callable[[Value], Any]]] = {
    "image": ("image", Value.text),
    "platform": ("platform", Value.text),
    "hostname": ("hostname", Value.text),
    "working_dir": ("workdir", Value.text),
    "user": ("user", Value.text),
    "cpus": ("cpus", Value.number),
    "mem_limit": ("memory", Value.size),
    "pids_limit": ("pids", Value.limit),
    "shm_size": ("shm_size", Value.size),
    "read_only": ("read_only", Value.boolean),
    "cap_add": ("cap_add", Value.texts),
    "cap_drop": ("cap_drop", Value.texts),
    "runtime": ("runtime", Value.text),
    "labels": ("labels", _labels),
}
_LIMITS = {"cpus": Value.number, "memory": Value.size, "pids": Value.limit}
# A sandbox has an init and stays up anyway, a group opens every port, and nothing is left to stop.
_ALWAYS_MET = ("init", "stdin_open", "tty", "expose", "stop_grace_period", "stop_signal")
# They steer Docker's own commands, which no program in a service can tell.
_FOR_DOCKER = ("attach", "develop", "logging")
# They only steer a host that is short of room.
_HINTS = ("mem_reservation", "cpu_shares")
_READ_HERE = (
    *("build", "command", "entrypoint", "environment", "env_file", "healthcheck", "depends_on"),
    *("restart", "deploy", "gpus", "scale", "privileged", "security_opt", "pull_policy"),
    "memswap_limit",
)
_READ_ELSEWHERE = (
    *("volumes", "tmpfs", "secrets", "configs", "profiles"),
    *("networks", "network_mode", "ports", "extra_hosts", "links", "container_name"),
)


def extensions(value: Value) -> dict[str, Any]:
    return {key: item.plain() for key, item in value.mapping().items() if key.startswith("x-")}


def _assignments(value: Value, variables: Variables) -> dict[str, str | None]:
    return {
        name: variables.values.get(name) if item.data is None else item.scalar()
        for name, item in value.pairs().items()
    }


def _environment(definition: Value, variables: Variables) -> dict[str, str]:
    found: dict[str, str] = {}
    for item in definition.get("env_file", []).one_or_more():
        item = item if isinstance(item.data, dict) else item.holding({"path": item})
        is_raw = "format" in item.only("path", "required", "format")
        if not item.get("required", True).boolean() and not item.need("path").path().exists():
            continue
        if is_raw:
            item.need("format").choice("raw")
            found |= variables.read_raw_file(existing_file(item.need("path")))
        else:
            found = variables.read_file(existing_file(item.need("path")), found)
    merged = found | _assignments(definition.get("environment", {}), variables)
    return {name: value for name, value in merged.items() if value is not None}


def _build(value: Value, platform: str | None, variables: Variables) -> Build:
    if isinstance(value.data, str):
        value = value.holding({"context": value})
    keys = value.only(
        *("context", "dockerfile", "dockerfile_inline", "args", "target"),
        *("no_cache", "pull", "cache_from"),
    )
    for key in ("no_cache", "pull"):
        if value.get(key, False).boolean():
            raise keys[key].refusal()
    if re.match(r"\w+://|git@", (context := value.get("context", ".")).text()):
        raise context.refusal("it is not a folder")
    if "dockerfile" in keys and "dockerfile_inline" in keys:
        raise keys["dockerfile_inline"].error("cannot be used together with `dockerfile`")
    args = _assignments(value.get("args", {}), variables)
    return Build(
        context.path(),
        value.get("dockerfile", "Dockerfile").text(),
        value.get("dockerfile_inline", "").text() or None,
        tuple((name, text) for name, text in args.items() if text is not None),
        value.get("target", "").text() or None,
        platform,
    )


def _healthcheck(value: Value) -> HealthCheck | None:
    times = ("interval", "timeout", "start_period")
    keys = value.only("test", "retries", "disable", "start_interval", *times)
    value.get("start_interval", "0").seconds()
    if value.get("disable", False).boolean():
        return None
    if "test" not in keys:
        raise value.refusal("it has no `test`, and the image's own is not read")
    test = keys["test"]
    words = ["CMD-SHELL", test.data] if isinstance(test.data, str) else test.words()
    if words[:1] == ["NONE"]:
        return None
    if len(words) < 2 or words[0] not in ("CMD", "CMD-SHELL"):
        raise test.mistake("text, or a list of CMD or CMD-SHELL and a command")
    given: dict[str, Any] = {key: value.get(key, "0").seconds() for key in times}
    given["retries"] = value.get("retries", "0").count()
    argv = words[1:] if words[0] == "CMD" else ["/bin/sh", "-c", *words[1:]]
    return HealthCheck(tuple(argv), **{key: number for key, number in given.items() if number})


def dependencies(definition: Value) -> dict[str, Dependency]:
    links = definition.get("links", []).texts()
    found = {link.partition(":")[0]: Dependency() for link in links}
    for name, item in definition.get("depends_on", {}).pairs().items():
        item = item.holding(item.options("condition", "required", "restart"))
        condition = item.get("condition", _CONDITIONS[0]).choice(*_CONDITIONS)
        found[name] = Dependency(condition, item.get("required", True).boolean())
    return found


def _restart(service: Service, value: Value) -> None:
    word, colon, count = value.scalar().partition(":")
    if word == "on-failure":
        service.restarts = (value.holding(count).count() if colon else 0) or math.inf
    elif value.data in ("always", "unless-stopped"):
        service.restarts, service.restarts_after_success = math.inf, True
    elif value.scalar() not in ("no", "false"):
        raise value.mistake("no, always, unless-stopped or on-failure[:COUNT]")


def _gpus(devices: Value) -> Any:
    if devices.data == "all":
        return "all"
    if len(devices.items()) != 1:
        raise devices.refusal("it does not have exactly one entry")
    [device] = devices.items()
    keys = device.only("driver", "count", "device_ids", "capabilities")
    if device.get("driver", "nvidia").data != "nvidia":
        raise keys["driver"].refusal()
    # These are what `docker run --gpus` gives.
    if set(device.get("capabilities", []).texts()) - {"gpu", "compute", "utility"}:
        raise keys["capabilities"].refusal()
    if "device_ids" in keys:
        return keys["device_ids"].texts()
    count = device.get("count", "all")
    return "all" if count.data in ("all", "-1") else count.count()


def _only_one(replicas: Value) -> None:
    if replicas.count() != 1:
        raise replicas.refusal("a service is one sandbox")


def _hint(value: Value, warnings: list[str]) -> None:
    warnings.append(str(value.error("is not in force: nothing is set aside for a sandbox")))


def _deploy(service: Service, deploy: Value, warnings: list[str]) -> None:
    deploy.only("resources", "replicas")
    _only_one(deploy.get("replicas", "1"))
    resources = deploy.get("resources", {})
    resources.only("limits", "reservations")
    limits = resources.get("limits", {}).only(*_LIMITS)
    service.settings |= {key: read(limits[key]) for key, read in _LIMITS.items() if key in limits}
    for key, item in resources.get("reservations", {}).only("cpus", "memory", "devices").items():
        if key == "devices":
            service.settings["gpus"] = _gpus(item)
        elif key in _LIMITS:
            _hint(item, warnings)


def _security(service: Service, definition: Value) -> None:
    if (privileged := definition.get("privileged", False)).boolean():
        raise privileged.refusal("it would give the sandbox the host")
    for option in definition.get("security_opt", []).items():
        name, rest = (*re.split("[:=]", option.text(), maxsplit=1), "true")[:2]
        if name == "no-new-privileges":
            service.settings["no_new_privileges"] = option.holding(rest).boolean()
            continue
        if name == "seccomp" and rest not in ("unconfined", "builtin") and rest[:1] != "{":
            rest = existing_file(option.holding(rest)).read_text("utf-8-sig")
        is_plain = name == option.text()
        options = service.settings.setdefault("security_opt", [])
        if (text := name if is_plain else f"{name}={rest}") not in options:
            options.append(text)


def _image(service: Service, definition: Value, variables: Variables) -> None:
    keys = definition.mapping()
    if "build" in keys:
        service.build = _build(keys["build"], service.settings.get("platform"), variables)
    if policy := keys.get("pull_policy"):
        if policy.choice(*_PULL, "build") != "build":
            service.settings["pull"] = _PULL[policy.text()]
        elif service.build:
            service.settings.pop("image", None)
    # Inspect's mark for an image that is in no registry.
    if (local := definition.get("x-local", None)).data is not None and local.boolean():
        service.settings["pull"] = "never"


def read_service(name: str, definition: Value, document: Value, variables: Variables) -> Service:
    """All but its networks, which depend on the other services."""
    keys = definition.only(
        *_PLAIN, *_ALWAYS_MET, *_FOR_DOCKER, *_HINTS, *_READ_HERE, *_READ_ELSEWHERE
    )
    service = Service(name, depends_on=dependencies(definition), extensions=extensions(definition))
    for key, (setting, read) in _PLAIN.items():
        # Empty text, as an unset variable leaves, is no setting.
        if key in keys and (value := read(keys[key])) != "":
            service.settings[setting] = value
    for key in _HINTS:
        if key in keys:
            _hint(keys[key], variables.warnings)
    for key in ("entrypoint", "command"):
        if definition.get(key, None).data is not None:
            setattr(service, key, keys[key].words())
    if env := _environment(definition, variables):
        service.settings["env"] = env
    if "healthcheck" in keys:
        service.healthcheck = _healthcheck(keys["healthcheck"])
    if "gpus" in keys:
        service.settings["gpus"] = _gpus(keys["gpus"])
    _only_one(definition.get("scale", "1"))
    _restart(service, definition.get("restart", "no"))
    _deploy(service, definition.get("deploy", {}), variables.warnings)
    if (swap := keys.get("memswap_limit")) and swap.size() != service.settings.get("memory"):
        raise swap.refusal("it differs from the memory's limit, and a sandbox has no swap")
    _security(service, definition)
    _image(service, definition, variables)
    read_mounts(service, definition, document)
    return service
