import functools
import weakref

from sandboxd import errors
from sandboxd._calls import OnOutput, call, given, require
from sandboxd._connection import Plan
from sandboxd._connection_pool import Link
from sandboxd._forwarding import HOST, Forward
from sandboxd._input_sources import Source
from sandboxd.results import Address, load


def open_port(
    link: Link,
    task_id: str,
    port: int | str,
    *,
    host_port: int | None = None,
    timeout: float | None = None,
) -> Plan[Address]:
    """
    Make a loopback address that reaches a port in the sandbox. With a URL, it is on this machine,
    and lasts as long as this object does.
    """
    params = given(locals())
    if not link.url:
        return load(Address, (yield from call(link, "open_port", params)))
    number = _tcp_port("port", port)
    wanted = _tcp_port("host_port", host_port) if host_port else 0
    yield from call(link, "inspect", given({"task_id": task_id, "timeout": timeout}))
    if (forward := link.forwards.get((task_id, number))) is None:
        new = Forward(wanted, functools.partial(connect, link.copy(), task_id, number))
        if (forward := link.forwards.setdefault((task_id, number), new)) is not new:
            new.close()
        weakref.finalize(link, new.close)
    if wanted not in (0, forward.port):
        raise errors.ConflictError(
            f"port {number} is open at {HOST}:{forward.port}: close it first", param="host_port"
        )
    return Address(host=HOST, port=forward.port)


def close_port(
    link: Link,
    task_id: str,
    port: int | str,
    *,
    host_port: int | None = None,
    timeout: float | None = None,
) -> Plan[Address]:
    """Close what open_port opened, and its connections."""
    params = given(locals())
    if not link.url:
        return load(Address, (yield from call(link, "close_port", params)))
    name = task_id, _tcp_port("port", port)
    forward = link.forwards.get(name)
    if forward is None or host_port not in (None, 0, forward.port):
        raise errors.NotFoundError(f"this object has not opened port {port} there")
    link.forwards.pop(name, None)
    forward.close()
    return Address(host=HOST, port=forward.port)


def _tcp_port(param: str, value: int | str) -> int:
    text = str(value).removesuffix("/tcp")
    if not (text.isascii() and text.isdigit() and 0 < int(text) < 1 << 16):
        raise errors.InvalidParamsError(
            f"with a URL, `{param}` must be a TCP port's number, from 1 to 65535", param=param
        )
    return int(text)


def connect(
    link: Link,
    task_id: str,
    port: int,
    data: Source = b"",
    *,
    timeout: float | None = None,
    on_output: OnOutput | None = None,
) -> Plan[bytes]:
    """
    Sends `data` to a TCP port in the sandbox, half-closes, and returns the server's bytes. For a
    dialogue, pass an iterable that waits, and `on_output`, which gets b"" at the server's end.
    """
    params = given(locals()) | {"encoding": "base64"}
    source = params.pop("data")
    yield from require(link, "connect")
    pieces: list[bytes] = []
    take = on_output or (lambda _, piece: pieces.append(piece))
    yield from call(link, "connect", params, take, source)
    return b"".join(pieces)
