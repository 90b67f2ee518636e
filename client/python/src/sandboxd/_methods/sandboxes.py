from typing import Any

from sandboxd import results
from sandboxd._calls import OnOutput, call, given
from sandboxd._connection import Message, Plan
from sandboxd._connection_pool import Link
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


def discover(link: Link, *, timeout: float | None = None) -> Plan[Message]:
    """The OpenRPC document."""
    return call(link, "rpc.discover", given(locals()))
