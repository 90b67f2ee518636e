"""The calls that only pass their arguments on. `make generate` writes this file."""

from typing import Literal

from sandboxd import results
from sandboxd._calls import call, given
from sandboxd._connection import Plan
from sandboxd._connection_pool import Link, StrPath
from sandboxd.results import load


def cleanup(
    link: Link,
    task_id: str,
    *,
    container_id: str | None = None,
    purge: bool | None = None,
    wait: bool | None = None,
    timeout: float | None = None,
) -> Plan[results.Removal]:
    """Cancel a task's calls and remove its sandbox."""
    return load(results.Removal, (yield from call(link, "cleanup", given(locals()))))


def inspect(link: Link, task_id: str, *, timeout: float | None = None) -> Plan[results.SandboxInfo]:
    """Describe a sandbox and what it uses."""
    return load(results.SandboxInfo, (yield from call(link, "inspect", given(locals()))))


def list_persistent(
    link: Link, *, all: bool | None = None, timeout: float | None = None
) -> Plan[results.PersistentList]:
    """List the caller's tasks that have persistent files, with a sandbox or without."""
    return load(results.PersistentList, (yield from call(link, "list_persistent", given(locals()))))


def disk_usage(
    link: Link, *, all: bool | None = None, timeout: float | None = None
) -> Plan[results.DiskUsage]:
    """Say what takes the disk."""
    return load(results.DiskUsage, (yield from call(link, "disk_usage", given(locals()))))


def events(
    link: Link,
    *,
    task_id: str | None = None,
    labels: dict[str, str] | None = None,
    all: bool | None = None,
    cursor: str | None = None,
    wait: bool | None = None,
    limit: int | None = None,
    timeout: float | None = None,
) -> Plan[results.EventList]:
    """Read what the caller's sandboxes have done, oldest first."""
    return load(results.EventList, (yield from call(link, "events", given(locals()))))


def update(
    link: Link,
    task_id: str,
    *,
    labels: dict[str, str] | None = None,
    exec_timeout: float | None = None,
    idle_timeout: float | None = None,
    max_lifetime: float | None = None,
    allow_hosts: list[str] | None = None,
    on_idle: Literal["remove", "pause", "stop"] | None = None,
    ttl: float | None = None,
    on_ttl: Literal["remove", "pause", "stop"] | None = None,
    timeout: float | None = None,
) -> Plan[results.SandboxInfo]:
    """Change what can be changed in a running sandbox."""
    return load(results.SandboxInfo, (yield from call(link, "update", given(locals()))))


def pause(
    link: Link, task_id: str, *, interrupt: bool | None = None, timeout: float | None = None
) -> Plan[results.SandboxInfo]:
    """Freeze every process of a sandbox."""
    return load(results.SandboxInfo, (yield from call(link, "pause", given(locals()))))


def stop(
    link: Link, task_id: str, *, interrupt: bool | None = None, timeout: float | None = None
) -> Plan[results.SandboxInfo]:
    """End a sandbox's processes and sessions, and keep its files."""
    return load(results.SandboxInfo, (yield from call(link, "stop", given(locals()))))


def resume(link: Link, task_id: str, *, timeout: float | None = None) -> Plan[results.SandboxInfo]:
    """Make a paused or stopped sandbox ready."""
    return load(results.SandboxInfo, (yield from call(link, "resume", given(locals()))))


def snapshot(
    link: Link, task_id: str, name: str, *, timeout: float | None = None
) -> Plan[results.Snapshot]:
    """Save a sandbox's files, to start others from."""
    return load(results.Snapshot, (yield from call(link, "snapshot", given(locals()))))


def list_snapshots(link: Link, *, timeout: float | None = None) -> Plan[results.SnapshotList]:
    """List the caller's snapshots, sorted by name."""
    return load(results.SnapshotList, (yield from call(link, "list_snapshots", given(locals()))))


def delete_snapshot(
    link: Link, name: str, *, timeout: float | None = None
) -> Plan[results.Removal]:
    """Delete a snapshot. Sandboxes that started from it go on."""
    return load(results.Removal, (yield from call(link, "delete_snapshot", given(locals()))))


def list_processes(
    link: Link, task_id: str, *, details: bool | None = None, timeout: float | None = None
) -> Plan[results.ProcessList]:
    """List a sandbox's background processes, oldest first."""
    return load(results.ProcessList, (yield from call(link, "list_processes", given(locals()))))


def list_contexts(
    link: Link, task_id: str, *, timeout: float | None = None
) -> Plan[results.ContextList]:
    """List the contexts of run_code, oldest first."""
    return load(results.ContextList, (yield from call(link, "list_contexts", given(locals()))))


def restart_context(
    link: Link,
    task_id: str,
    *,
    context: str | None = None,
    user: str | None = None,
    timeout: float | None = None,
) -> Plan[None]:
    """Kill a context's interpreter and all that it started. The next call gets a new one."""
    yield from call(link, "restart_context", given(locals()))


def remove_context(
    link: Link,
    task_id: str,
    *,
    context: str | None = None,
    user: str | None = None,
    timeout: float | None = None,
) -> Plan[None]:
    """Kill a context's interpreter and all that it started, and forget the context."""
    yield from call(link, "remove_context", given(locals()))


def stat(
    link: Link,
    task_id: str,
    path: StrPath,
    *,
    user: str | None = None,
    elevated: bool | None = None,
    details: bool | None = None,
    timeout: float | None = None,
) -> Plan[results.Stat]:
    """Describe a file, without following a link."""
    return load(results.Stat, (yield from call(link, "stat", given(locals()))))


def make_link(
    link: Link,
    task_id: str,
    path: StrPath,
    target: StrPath,
    *,
    user: str | None = None,
    timeout: float | None = None,
) -> Plan[None]:
    """Make path a symbolic link to target, and any missing parents."""
    yield from call(link, "make_link", given(locals()))


def remove(
    link: Link,
    task_id: str,
    path: StrPath,
    *,
    user: str | None = None,
    elevated: bool | None = None,
    recursive: bool | None = None,
    timeout: float | None = None,
) -> Plan[None]:
    """Remove a file, a link or a folder."""
    yield from call(link, "remove", given(locals()))


def move(
    link: Link,
    task_id: str,
    path: StrPath,
    to: StrPath,
    *,
    user: str | None = None,
    elevated: bool | None = None,
    timeout: float | None = None,
) -> Plan[None]:
    """Move or rename a file, a link or a folder."""
    yield from call(link, "move", given(locals()))


def open_watch(
    link: Link,
    task_id: str,
    path: StrPath,
    *,
    recursive: bool | None = None,
    user: str | None = None,
    elevated: bool | None = None,
    timeout: float | None = None,
) -> Plan[results.OpenedWatch]:
    """Start a watch that outlives the connection and the daemon, for read_watch."""
    return load(results.OpenedWatch, (yield from call(link, "open_watch", given(locals()))))


def read_watch(
    link: Link, task_id: str, watch: str, *, timeout: float | None = None
) -> Plan[results.WatchChanges]:
    """Take the changes since the last read_watch, without waiting for more."""
    return load(results.WatchChanges, (yield from call(link, "read_watch", given(locals()))))


def close_watch(
    link: Link, task_id: str, watch: str, *, timeout: float | None = None
) -> Plan[None]:
    """End what open_watch started."""
    yield from call(link, "close_watch", given(locals()))


def create_key(
    link: Link,
    *,
    caller: str | None = None,
    trusted: bool | None = None,
    expires_in: float | None = None,
    task_id: str | None = None,
    timeout: float | None = None,
) -> Plan[results.NewKey]:
    """Make a key, for a named caller or for one sandbox."""
    return load(results.NewKey, (yield from call(link, "create_key", given(locals()))))


def list_keys(link: Link, *, timeout: float | None = None) -> Plan[results.KeyList]:
    """List every key, or for an untrusted caller the tasks' keys that it made."""
    return load(results.KeyList, (yield from call(link, "list_keys", given(locals()))))


def delete_key(link: Link, id: str, *, timeout: float | None = None) -> Plan[results.Removal]:
    """Delete a key, and the tasks' keys that it made. Their calls in flight end."""
    return load(results.Removal, (yield from call(link, "delete_key", given(locals()))))


def status(link: Link, *, timeout: float | None = None) -> Plan[results.Status]:
    """Describe the daemon and its engine. It answers even when the engine does not."""
    return load(results.Status, (yield from call(link, "status", given(locals()))))


def metrics(link: Link, *, timeout: float | None = None) -> Plan[results.Metrics]:
    """The daemon's figures, in Prometheus's text format."""
    return load(results.Metrics, (yield from call(link, "metrics", given(locals()))))
