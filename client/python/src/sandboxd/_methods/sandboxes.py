from typing import Any

from sandboxd import results
from sandboxd._calls import OnOutput, call, given
from sandboxd._connection import Message, Plan
from sandboxd._link import Link
from sandboxd.results import load


def call_any(link: Link, method: str, /, **params: Any) -> Plan[Message]:
    """Calls any method, and returns its result as it came."""
    return call(link, method, params)


def create(
    link: Link, /, task_id: str, *, on_output: OnOutput | None = None, **settings: Any
) -> Plan[results.SandboxInfo]:
    """Gives a task a sandbox, or returns the one that it has. `on_output` gets a pull's log."""
    if settings.get("cleanup_on_disconnect"):
        raise TypeError(
            "a Client keeps no one connection: use Sandbox, which ends with its program"
        )
    params = given({"task_id": task_id, **settings})
    return load(results.SandboxInfo, (yield from call(link, "create", params, on_output)))


def cleanup(
    link: Link,
    task_id: str,
    *,
    purge: bool | None = None,
    wait: bool | None = None,
    timeout: float | None = None,
) -> Plan[results.Removal]:
    """Removes the sandbox. `purge` also deletes its persistent files."""
    return load(results.Removal, (yield from call(link, "cleanup", given(locals()))))


def update(
    link: Link,
    task_id: str,
    *,
    labels: dict[str, str] | None = None,
    exec_timeout: float | None = None,
    idle_timeout: float | None = None,
    max_lifetime: float | None = None,
    allow_hosts: list[str] | None = None,
    timeout: float | None = None,
) -> Plan[results.SandboxInfo]:
    """Changes these settings of a running sandbox."""
    return load(results.SandboxInfo, (yield from call(link, "update", given(locals()))))


def inspect(link: Link, task_id: str, *, timeout: float | None = None) -> Plan[results.SandboxInfo]:
    """The sandbox's state, settings and usage."""
    return load(results.SandboxInfo, (yield from call(link, "inspect", given(locals()))))


def list_sandboxes(
    link: Link,
    *,
    labels: dict[str, str] | None = None,
    all: bool | None = None,
    timeout: float | None = None,
) -> Plan[results.SandboxList]:
    """The caller's sandboxes that have all of `labels`."""
    return load(results.SandboxList, (yield from call(link, "list", given(locals()))))


def prewarm(link: Link, /, count: int | None = None, **settings: Any) -> Plan[results.Prewarmed]:
    """Keeps `count` containers with these settings ready."""
    params = given({"count": count, **settings})
    return load(results.Prewarmed, (yield from call(link, "prewarm", params)))


def snapshot(
    link: Link, task_id: str, name: str, *, timeout: float | None = None
) -> Plan[results.Snapshot]:
    """Saves the root file system, for other sandboxes to start from."""
    return load(results.Snapshot, (yield from call(link, "snapshot", given(locals()))))


def list_snapshots(link: Link, *, timeout: float | None = None) -> Plan[results.SnapshotList]:
    """The caller's snapshots."""
    return load(results.SnapshotList, (yield from call(link, "list_snapshots", given(locals()))))


def delete_snapshot(
    link: Link, name: str, *, timeout: float | None = None
) -> Plan[results.Removal]:
    """Deletes a snapshot."""
    return load(results.Removal, (yield from call(link, "delete_snapshot", given(locals()))))


def open_port(
    link: Link,
    task_id: str,
    port: int | str,
    *,
    host_port: int | None = None,
    timeout: float | None = None,
) -> Plan[results.Address]:
    """An address on the host's loopback that reaches this port in the sandbox."""
    return load(results.Address, (yield from call(link, "open_port", given(locals()))))


def close_port(
    link: Link,
    task_id: str,
    port: int | str,
    *,
    host_port: int | None = None,
    timeout: float | None = None,
) -> Plan[results.Address]:
    """Closes what open_port opened, and its connections."""
    return load(results.Address, (yield from call(link, "close_port", given(locals()))))


def status(link: Link, *, timeout: float | None = None) -> Plan[results.Status]:
    """The daemon's version, engine, counts and limits."""
    return load(results.Status, (yield from call(link, "status", given(locals()))))


def metrics(link: Link, *, timeout: float | None = None) -> Plan[results.Metrics]:
    """The daemon's figures, in Prometheus's format."""
    return load(results.Metrics, (yield from call(link, "metrics", given(locals()))))


def discover(link: Link, *, timeout: float | None = None) -> Plan[Message]:
    """The OpenRPC document."""
    return call(link, "rpc.discover", given(locals()))
