"""what a route adds to a request, and to each piece of a streamed reply"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

from bench.figures import Result, Series, Target
from bench.rig import Rig
from bench.timing import Turn, interleave
from harness import Box
from harness.api import ApiServer

MOST_ADDED = 1.0
# The same client runs in the sandbox and on the host. A piece goes out, and comes back as an echo.
CLIENT = """
import hashlib, socket, time, urllib.parse

DIGEST = hashlib.sha256(b"~").hexdigest().encode()

def sample(base, kind):
    url = urllib.parse.urlsplit(base)
    head = f"POST {url.path}/{kind} HTTP/1.1\\r\\nHost: x\\r\\n"
    with socket.create_connection((url.hostname, url.port)) as peer:
        peer.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        if kind == "echo":
            peer.sendall(f"{head}Transfer-Encoding: chunked\\r\\n\\r\\n".encode())
            message, end = b"1\\r\\n~\\r\\n", b"~\\r\\n"
        else:
            message, end = f"{head}Content-Length: 1\\r\\n\\r\\n~".encode(), DIGEST
        times = []
        for _ in range(51):
            start, reply = time.perf_counter(), b""
            peer.sendall(message)
            while not reply.endswith(end):
                if not (piece := peer.recv(4096)):
                    raise RuntimeError(reply)
                reply += piece
            times.append((time.perf_counter() - start) * 1000)
        if kind == "echo":
            peer.sendall(b"0\\r\\n\\r\\n")
            peer.recv(4096)
    return times[1:]
"""


def added(routed: Series, direct: Series) -> Target:
    extra = routed.median - direct.median
    goal = f"at most {MOST_ADDED:g}"
    return Target(f"{routed.name} - {direct.name}", extra, "ms", goal, extra <= MOST_ADDED)


def measure(rig: Rig) -> Result:
    api = rig.enter_context(ApiServer(Path(rig.enter_context(tempfile.TemporaryDirectory()))))
    url = f"http://127.0.0.1:{api.server_port}"
    daemon = rig.daemon(config=f"[route api]\nurl = {url}\nheader = X-Key: key\nvariable = API")
    box = Box(daemon.connect()).create(routes=["api"])
    inside = box.run("echo -n $API")

    def script(base: str, kind: str) -> str:
        return f"{CLIENT}\nprint(sample({base!r}, {kind!r}))"

    def routed(kind: str) -> Turn:
        return lambda: json.loads(box.run(["python", "-c", script(inside, kind)]))

    def direct(kind: str) -> Turn:
        return lambda: json.loads(
            subprocess.check_output([sys.executable, "-c", script(url, kind)])
        )

    turns = {
        "request, routed": routed("digest"),
        "request, direct": direct("digest"),
        "piece and echo, routed": routed("echo"),
        "piece and echo, direct": direct("echo"),
    }
    series = interleave(rig.few_rounds, turns)
    return Result(series, [added(*series[:2]), added(*series[2:])])
