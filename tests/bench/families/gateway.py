"""Through the gateway, with TLS on loopback: `true`, 1 GiB of raw output, and idle connections"""

import resource
import socket

from bench.families.output import FILL, POUR, SIZE
from bench.figures import Result, Series, beside, faster, under, within
from bench.rig import Rig
from bench.timing import Stopwatch, Turn, interleave, repeat
from bench.wire import LONGEST_ANSWER, expect, request
from harness import Gateway

IDLE = 2000
ANSWER = b'{"jsonrpc":"2.0","id"'
TRUE = request("exec", task_id="task", command="true")
RAW = request("exec", task_id="task", argv=POUR, stream=True, encoding="raw")


def as_message(line: bytes) -> bytes:
    """A text frame, with a mask that changes nothing."""
    if len(line) < 126:
        return bytes([0x81, 0x80 + len(line), 0, 0, 0, 0]) + line
    return b"\x81\xfe" + len(line).to_bytes(2, "big") + bytes(4) + line


def as_post(line: bytes, key: str) -> bytes:
    headers = f"Host: x\r\nAuthorization: Bearer {key}\r\nContent-Length: {len(line)}"
    return f"POST /rpc HTTP/1.1\r\n{headers}\r\n\r\n".encode() + line


def calls(count: int, connection: socket.socket, data: bytes, **expected: object) -> Turn:
    """The same client for every transport: it sends prepared bytes, and skips to the answer."""
    room = bytearray(2 << 20)
    view = memoryview(room)

    def answer() -> bytes:
        end = 0
        while size := connection.recv_into(view[end:]):
            end += size
            tail = max(end - LONGEST_ANSWER, 0)
            if (
                room.endswith((b"}}", b"}}\n"), 0, end)
                and (at := room.find(ANSWER, tail, end)) >= 0
            ):
                return bytes(room[at:end])
            if end > len(room) // 2:
                room[:LONGEST_ANSWER], end = room[tail:end], LONGEST_ANSWER
        raise RuntimeError("the other side hung up")

    def run() -> float:
        with Stopwatch() as watch:
            connection.sendall(data)
            text = answer()
        expect(text, **expected)
        return watch.milliseconds

    return repeat(count, run)


def measure(rig: Rig) -> Result:
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    daemon = rig.daemon()
    # These clients answer no pings.
    gateway, crowded = (
        rig.enter_context(Gateway(daemon, "--timeout", "3600", tls=True)) for _ in range(2)
    )
    key = gateway.new_key(trusted=True)
    direct = daemon.connect()
    direct.call("authenticate", key=key)
    direct.call("create", task_id="task")
    direct.call("exec", task_id="task", command=f"{FILL} >/dev/shm/text")
    direct.socket.settimeout(None)

    def websocket(server: Gateway, key: str) -> socket.socket:
        client = rig.enter_context(server.websocket(key, check=False))
        client.call("list")
        client.socket.settimeout(None)
        return client.socket

    def post(server: Gateway) -> Turn:
        connection = rig.enter_context(server.dial())
        connection.settimeout(None)
        return calls(50, connection, as_post(TRUE, key), exit_code=0)

    poured = {"stdout_bytes": SIZE, "truncated": False}
    turns = {
        "1 GiB, WebSocket": calls(1, websocket(gateway, key), as_message(RAW), **poured),
        "1 GiB, socket": calls(1, direct.socket, RAW, **poured),
    }
    bulk, direct_bulk = interleave(rig.few_rounds, turns)

    before, idlers = crowded.memory(), gateway.new_key("idlers")
    for _ in range(IDLE):
        websocket(crowded, idlers)
    idle = Series("idle WebSocket", "KiB", [(crowded.memory() - before) / IDLE / 1024])

    turns = {
        "socket": calls(50, direct.socket, TRUE, exit_code=0),
        "WebSocket": calls(50, websocket(gateway, key), as_message(TRUE), exit_code=0),
        "WebSocket, crowded": calls(50, websocket(crowded, key), as_message(TRUE), exit_code=0),
        "POST": post(gateway),
        "POST, crowded": post(crowded),
    }
    plain, ours, among, posted, posted_among = series = interleave(rig.rounds, turns)
    targets = [
        within(ours, plain, 1.2),
        faster(bulk, direct_bulk, 0.5),
        under(idle, 64),
        within(among, ours, 1.05),
        beside(plain, posted),
        beside(posted, posted_among),
    ]
    return Result([*series, bulk, direct_bulk, idle], targets)
