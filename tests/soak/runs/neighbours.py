"""a normal client's commands, beside a stalled reader and an output flood"""

import contextlib
import socket
import statistics
import subprocess
import time
from collections.abc import Iterator

from harness import Box, Client, Daemon, wait_until
from soak.figures import MIB, Figure
from soak.rig import Rig

PHASES = 20
PHASE_SECONDS = 1.5
SLOWDOWN = 3
MEMORY_MIB = 100

FLOOD = ["yes", "a line of output, about as long as those that a build or a test run prints"]


def time_commands(box: Box) -> list[float]:
    """The milliseconds that each command of one phase took."""
    samples = []
    end = time.perf_counter() + PHASE_SECONDS
    while (start := time.perf_counter()) < end:
        box.run("true")
        samples.append((time.perf_counter() - start) * 1000)
    return samples


@contextlib.contextmanager
def unread_flood(daemon: Daemon, box: Box) -> Iterator[Client]:
    """A connection on which a flood arrives. By the end of the block, the flood has stopped."""

    def floods() -> bool:
        return box.exec(["pidof", FLOOD[0]])["exit_code"] == 0

    with Client(daemon.socket, check=False) as client:
        Box(client, box.task_id).start(FLOOD, stream=True, timeout=0).wait_for(b"\n")
        yield client
    wait_until(lambda: not floods(), "the flood has stopped")


@contextlib.contextmanager
def drained(client: Client, sizes: list[int]) -> Iterator[None]:
    """Another process reads, so that this one's timings do not wait for the interpreter."""
    client.socket.setblocking(True)
    with subprocess.Popen(["wc", "-c"], stdin=client.socket, stdout=subprocess.PIPE) as reader:
        try:
            yield
        finally:
            client.socket.shutdown(socket.SHUT_RDWR)
        sizes.append(int(reader.stdout.read()))


def run(rig: Rig) -> Iterator[Figure]:
    daemon = rig.start(Daemon(rig.config(), check=False))
    client = daemon.connect()
    normal, stalled, flooding = (Box(client).create() for _ in range(3))

    quiet, disturbed, sizes = [], [], []
    for _ in range(rig.scaled(PHASES)):
        quiet += time_commands(normal)
        with (
            unread_flood(daemon, stalled),
            unread_flood(daemon, flooding) as flood,
            drained(flood, sizes),
        ):
            disturbed += time_commands(normal)

    usual, beside = statistics.median(quiet), statistics.median(disturbed)
    yield Figure("commands timed", len(quiet) + len(disturbed))
    yield Figure("flood, in its weakest phase", min(sizes) / MIB, "MiB", at_least=2)
    yield Figure("median exec, quiet", usual, "ms")
    yield Figure("median exec, beside both", beside, "ms")
    yield Figure("slowdown", beside / usual, "x", at_most=SLOWDOWN)
    yield Figure("peak resident memory", daemon.memory("VmHWM") / MIB, "MiB", at_most=MEMORY_MIB)
