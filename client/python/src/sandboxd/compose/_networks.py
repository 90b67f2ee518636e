"""
Turns networks into groups. In a group everyone reaches everyone, so a layout in which two services
share a neighbour but no network is refused: to run it would let them reach each other.
"""

import itertools
import re
from dataclasses import dataclass, field

from sandboxd.compose._files import section
from sandboxd.compose._merge import host_lines
from sandboxd.compose._model import Service
from sandboxd.compose._mounts import external_name
from sandboxd.compose._value import Value

_PORT = re.compile(
    r"(?:(?:(?P<host_ip>\[.*\]|[^:]*):)?(?P<published>[\d-]*):)?(?P<target>[\d-]+)"
    r"(?:/(?P<protocol>\w+))?"
)
_PORT_KEYS = ("target", "published", "host_ip", "protocol", "mode", "name", "app_protocol")
# What the daemon takes as a `hostname`.
_HOSTNAME = re.compile(r"(?![\d.]+$)(?=.{1,63}$)\w[\w-]*(\.\w[\w-]*)*")


@dataclass
class _Member:
    service: Service
    definition: Value
    networks: set[str] = field(default_factory=set)
    names: list[str] = field(default_factory=list)


def _way_out(name: str, declaration: Value) -> str:
    """The `network` setting that reaches as far beyond the project as this network does."""
    keys = declaration.options(
        "name", "driver", "internal", "external", "attachable", "labels", "enable_ipv6"
    )
    if external := external_name(name, declaration):
        if external == "host":
            raise declaration.refusal("it is the host's own network")
        return external
    if "driver" in keys and keys["driver"].data not in ("bridge", "default"):
        raise keys["driver"].refusal()
    if "enable_ipv6" in keys and keys["enable_ipv6"].boolean():
        raise keys["enable_ipv6"].refusal()
    return "none" if "internal" in keys and keys["internal"].boolean() else "bridge"


def _join(service: Service, definition: Value, document: Value) -> _Member:
    member = _Member(service, definition, names=[service.name])
    networks = definition.get("networks", {})
    if mode := definition.mapping().get("network_mode"):
        if mode.text() not in ("none", "bridge", "default"):
            raise mode.refusal(f"it is {mode.text()!r}, and not `none` or `bridge`")
        if networks.pairs():
            raise mode.error("cannot be used together with `networks`")
        service.settings["network"] = "none" if mode.data == "none" else "bridge"
        return member
    declared = {"default": document.child("networks", None)} | section(document, "networks")
    ways = set()
    for name, options in (networks.pairs() or {"default": networks.holding(None)}).items():
        if name not in declared:
            raise networks.error(f"names {name!r}, which the top-level `networks` lacks")
        ways.add(_way_out(name, declared[name]))
        member.networks.add(name)
        if aliases := options.options("aliases", "priority").get("aliases"):
            member.names += aliases.texts()
    if len(ways := ways - {"none"}) > 1:
        raise networks.refusal("a sandbox has one network beside its group")
    service.settings["network"] = ways.pop() if ways else "none"
    if container := definition.mapping().get("container_name"):
        member.names.append(container.text())
    return member


def _groups(members: list[_Member]) -> list[list[_Member]]:
    groups: list[list[_Member]] = []
    for member in members:
        near = [each for each in groups if any(member.networks & one.networks for one in each)]
        groups = [each for each in groups if not any(each is one for one in near)]
        groups.append([*itertools.chain(*near), member])
    for group in groups:
        for one, other in itertools.combinations(group, 2):
            if not one.networks & other.networks:
                raise other.definition.get("networks", None).refusal(
                    f"it shares none with {one.service.name!r}, which it would reach in one group"
                )
    return groups


def _name(member: _Member, group: str, is_alone: bool) -> None:
    settings, name = member.service.settings, member.service.name
    has_one_name = {*member.names, settings.get("hostname", name)} == {name}
    if not (is_alone and has_one_name):
        settings |= {"group": group, "aliases": list(dict.fromkeys(member.names))}
    # `default` is Inspect's word for its only sandbox. As a name, it would cost each a network.
    elif name != "default" and _HOSTNAME.fullmatch(name):
        # It finds itself by its hostname, so it also runs on an engine that has no groups.
        settings["hostname"] = name


def _port_range(value: Value) -> range:
    found = re.fullmatch(r"(\d{1,5})(?:-(\d{1,5}))?", value.text())
    if not found or not 0 < int(found[1]) <= int(found[2] or found[1]) < 65536:
        raise value.mistake("a port, or a range of them")
    return range(int(found[1]), int(found[2] or found[1]) + 1)


def _ports(item: Value) -> list[str]:
    if not isinstance(item.data, dict):
        if not (found := _PORT.fullmatch(item.text())):
            raise item.mistake("[[ADDRESS:]HOST_PORT:]PORT[/PROTOCOL]")
        item = item.holding({k: item.holding(v) for k, v in found.groupdict().items() if v})
    item.only(*_PORT_KEYS)
    if (address := item.get("host_ip", "0.0.0.0")).data not in ("0.0.0.0", "127.0.0.1"):
        raise address.refusal("ports are published on 127.0.0.1 only")
    suffix = "/udp" if item.get("protocol", "tcp").choice("tcp", "udp") == "udp" else ""
    targets = _port_range(item.need("target"))
    if (published := item.get("published", "")).data in ("", "0"):
        return [f"{port}{suffix}" for port in targets]
    if len(hosts := _port_range(published)) != len(targets):
        raise published.refusal("its two ranges differ in length")
    return [f"{host}:{port}{suffix}" for host, port in zip(hosts, targets, strict=True)]


def _reach_out(member: _Member, warnings: list[str]) -> None:
    """`ports` and `extra_hosts`, part of which does nothing without a way out, as under Docker."""
    settings = member.service.settings
    is_closed = settings["network"] == "none"
    ports = member.definition.get("ports", [])
    if published := list(dict.fromkeys(port for item in ports.items() for port in _ports(item))):
        if is_closed:
            warnings.append(str(ports.error("publishes nothing, as no network leads out")))
        else:
            settings["ports"] = published
    for line in host_lines(member.definition.get("extra_hosts", [])):
        name, _, address = line.text().partition("=" if "=" in line.text() else ":")
        if not name or not address:
            raise line.mistake("NAME=ADDRESS")
        if address == "host-gateway" and is_closed:
            warnings.append(str(line.error("is left out, as no network leads to the host")))
        else:
            settings.setdefault("extra_hosts", []).append(f"{name}:{address.strip('[]')}")


def connect(
    services: dict[str, Service],
    definitions: dict[str, Value],
    document: Value,
    warnings: list[str],
) -> None:
    members = {name: _join(each, definitions[name], document) for name, each in services.items()}
    for member in members.values():
        _reach_out(member, warnings)
        for link in member.definition.get("links", []).texts():
            name, _, alias = link.partition(":")
            if alias and name in members:
                members[name].names.append(alias)
    for index, group in enumerate(_groups([each for each in members.values() if each.networks])):
        for member in group:
            _name(member, str(index), len(group) == 1)
