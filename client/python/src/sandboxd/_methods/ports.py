from sandboxd._calls import OnOutput, call, given, require
from sandboxd._connection import Plan
from sandboxd._connection_pool import Link
from sandboxd._input_sources import Source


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
