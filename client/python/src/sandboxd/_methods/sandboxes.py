import os
from typing import Any

from sandboxd import results
from sandboxd._calls import OnOutput, call, exchange, given, result_of
from sandboxd._connection import Message, Plan
from sandboxd._connection_pool import Link
from sandboxd._owner_connection import Tie
from sandboxd.results import load

_TIES_PER_SWEEP = 32


def absolute_mount(mount: str) -> str:
    """A source with no slash or leading dot is the name of a volume."""
    source, colon, rest = mount.partition(":")
    is_path = "/" in source or source.startswith(".")
    return f"{os.path.abspath(source)}{colon}{rest}" if is_path else mount


def with_absolute_paths(settings: dict[str, Any]) -> dict[str, Any]:
    """The daemon does not know this program's working directory."""
    settings = dict(settings)
    folder = settings.get("dockerfile_dir")
    if folder and isinstance(folder, str | os.PathLike) and not os.path.isabs(folder):
        settings["dockerfile_dir"] = os.path.abspath(folder)
    if isinstance(settings.get("mounts"), list | tuple):
        settings["mounts"] = [
            absolute_mount(mount) if isinstance(mount, str) and mount[:1] not in "/~" else mount
            for mount in settings["mounts"]
        ]
    return settings


def _sweep_ties(link: Link) -> Plan[None]:
    """Each holds a descriptor, which outlasts its sandbox."""
    before = {
        task_id: (tie, tie.turns) for task_id, tie in list(link.ties.items()) if tie.is_idle()
    }
    alive = {each["task_id"] for each in (yield from call(link, "list", {}))["sandboxes"]}
    for task_id, (tie, turns) in before.items():
        if task_id not in alive and link.ties.get(task_id) is tie and tie.turns == turns:
            link.ties.pop(task_id, None)


def tie_of(link: Link, task_id: str) -> Plan[Tie]:
    if len(link.ties) % _TIES_PER_SWEEP == _TIES_PER_SWEEP - 1:
        yield from _sweep_ties(link)
    # With a link of its own there is no cycle, so that it ends as soon as the client is dropped.
    return link.ties.setdefault(task_id, Tie(link.copy(), task_id))


def _create_tied(link: Link, params: Message, on_output: OnOutput | None) -> Plan[Message]:
    tie = yield from tie_of(link, params["task_id"])
    with (yield from tie.turn()):
        return (yield from tie.ask("create", params, on_output))


def call_any(link: Link, method: str, /, **params: Any) -> Plan[Message]:
    """Calls any method, and returns its result as it came."""
    if method == "input" and params.get("size") is not None:
        # The daemon would wait for the bytes for ever.
        raise ValueError("`input` cannot have `size` here: give `data`, or use input()")
    return call(link, method, params)


def create(
    link: Link, /, task_id: str, *, on_output: OnOutput | None = None, **settings: Any
) -> Plan[results.SandboxInfo]:
    """Gives a task a sandbox, or returns the one that it has. `on_output` gets a pull's log."""
    params = given({"task_id": task_id, **with_absolute_paths(settings)})
    if params.get("cleanup_on_disconnect") is True:
        del params["cleanup_on_disconnect"]
        return load(results.SandboxInfo, (yield from _create_tied(link, params, on_output)))
    answer = yield from call(link, "create", params, on_output)
    if "cleanup_on_disconnect" in params and (tie := link.ties.pop(task_id, None)):
        tie.release()
    return load(results.SandboxInfo, answer)


def list_sandboxes(
    link: Link,
    *,
    labels: dict[str, str] | None = None,
    all: bool | None = None,
    timeout: float | None = None,
) -> Plan[results.SandboxList]:
    """The caller's sandboxes that have all of `labels`."""
    return load(results.SandboxList, (yield from call(link, "list", given(locals()))))


def events_of(
    link: Link,
    task_id: str,
    *,
    cursor: str | None = None,
    wait: bool | None = None,
    limit: int | None = None,
    timeout: float | None = None,
) -> Plan[results.EventList]:
    """What this task's sandboxes have done since `cursor`, oldest first."""
    return load(results.EventList, (yield from call(link, "events", given(locals()))))


def authenticate(link: Link, key: str, *, timeout: float | None = None) -> Plan[results.Identity]:
    """Makes this client the key's caller, as `key=` does. If it fails, so does every later call."""
    link.use_key(key)
    with link.using((yield from link.connect())) as connection:
        yield from connection.authenticated()
        return load(results.Identity, connection.identity or {})


def create_key_for(
    link: Link, task_id: str, *, expires_in: float | None = None, timeout: float | None = None
) -> Plan[results.NewKey]:
    """Makes a key that reaches this sandbox alone, and ends with it."""
    return load(results.NewKey, (yield from call(link, "create_key", given(locals()))))


def _prewarm_tied(link: Link, params: Message) -> Plan[Message]:
    """On a connection that no other call borrows, since to interrupt that would close it."""
    kind = repr(sorted(each for each in params.items() if each[0] not in ("count", "timeout")))
    connection = yield from link.connect()
    try:
        answer = result_of((yield from exchange(connection, "prewarm", params)))
    except BaseException:
        connection.close()
        raise
    earlier, link.pools[kind] = link.pools.get(kind), connection
    if earlier:
        earlier.close()
    return answer


def prewarm(link: Link, /, count: int | None = None, **settings: Any) -> Plan[results.Prewarmed]:
    """
    Keeps `count` containers with these settings ready. With `cleanup_on_disconnect`, that ends when
    this client is closed, or the program ends.
    """
    params = given({"count": count, **with_absolute_paths(settings)})
    if params.get("cleanup_on_disconnect") is True:
        return load(results.Prewarmed, (yield from _prewarm_tied(link, params)))
    return load(results.Prewarmed, (yield from call(link, "prewarm", params)))


def discover(link: Link, *, timeout: float | None = None) -> Plan[Message]:
    """The OpenRPC document."""
    return call(link, "rpc.discover", given(locals()))
