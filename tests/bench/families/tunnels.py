"""1 GiB downloaded through an open port, and through the proxy"""

import socket
import threading

from bench.families.output import POUR, SIZE, prepare
from bench.figures import Result, faster
from bench.rig import Rig, time_program
from bench.timing import Stopwatch, interleave, repeat
from bench.wire import request

# Both ends run it. The proxy's client asks for the host that it is given.
SERVER = """
def serve(listener):
    block = bytes(1 << 20)
    while True:
        with listener.accept()[0] as peer:
            for _ in range(1024):
                peer.sendall(block)

def count(peer):
    room, size = bytearray(1 << 20), 0
    while piece := peer.recv_into(room):
        size += piece
    return size
"""
LISTEN = (
    "import os, socket; listener = socket.create_server(('', 8000)); os.fork() or serve(listener)"
)
FETCH = """
import os, socket, sys
peer = socket.create_connection(("127.0.0.1", int(os.environ["HTTP_PROXY"].split(":")[2])))
peer.sendall(f"CONNECT {sys.argv[1]} HTTP/1.1\\r\\n\\r\\n".encode())
print(count(peer) >> 20)
"""


def measure(rig: Rig) -> Result:
    ends: dict = {}
    exec(SERVER, ends)
    listener = socket.create_server(("127.0.0.1", 0))
    threading.Thread(target=ends["serve"], args=[listener], daemon=True).start()
    host = f"127.0.0.1:{listener.getsockname()[1]}"
    daemon, twin = prepare(rig, "[daemon]\nallow_private = 127.0.0.1", allow_hosts=[host])
    client, wire = daemon.connect(), rig.wire(daemon)
    client.call("exec", task_id="task", argv=["python", "-c", SERVER + LISTEN])
    address = client.call("open_port", task_id="task", port=8000)
    fetch = request("exec", task_id="task", argv=["python", "-c", SERVER + FETCH, host])

    def through_port() -> float:
        with (
            Stopwatch() as watch,
            socket.create_connection((address["host"], address["port"])) as peer,
        ):
            if ends["count"](peer) != SIZE:
                raise RuntimeError("the download was cut short")
        return watch.milliseconds

    turns = {
        "port": repeat(1, through_port),
        "proxy": repeat(1, lambda: wire.time(fetch, stdout=f"{SIZE >> 20}\n")),
        "docker exec": repeat(1, lambda: time_program("docker", "exec", twin, *POUR)),
    }
    port, proxy, cli = series = interleave(rig.few_rounds, turns)
    return Result(series, [faster(port, cli, 0.5), faster(proxy, cli, 0.5)])
