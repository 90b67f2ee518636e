"""ten times the connections, and ten times the size of a request"""

import contextlib
from functools import partial

from bench.figures import Result, Series, within
from bench.rig import Rig
from bench.timing import Stopwatch, interleave, repeat
from bench.wire import Wire, expect, request
from harness import Daemon


def connect_all(daemon: Daemon, count: int) -> float:
    """Each makes a call while all are open."""
    line = request("list", labels={"no": "match"})
    with contextlib.ExitStack() as stack, Stopwatch() as watch:
        wires = [stack.enter_context(contextlib.closing(Wire(daemon.socket))) for _ in range(count)]
        for wire in wires:
            wire.send(line)
        answers = [wire.receive() for wire in wires]
    for answer in answers:
        expect(answer, sandboxes=[])
    return watch.milliseconds


def measure(rig: Rig) -> Result:
    """Each load has a new daemon, so that its peak size is that load's own."""
    turns, daemons = {}, {}

    def new_daemon(name: str) -> Daemon:
        daemon = rig.daemon()
        daemon.connect().call("create", task_id="task")
        daemons[f"peak, {name}"] = daemon
        return daemon

    for count in (900, 90):
        name = f"{count} connections"
        turns[name] = repeat(1, partial(connect_all, new_daemon(name), count))
    for size in (20 << 20, 2 << 20):
        name = f"{size >> 20} MiB"
        line = request("write_file", task_id="task", path="/dev/shm/file", content="x" * size)
        turns[name] = repeat(1, partial(rig.wire(new_daemon(name)).time, line, size=size))

    times = interleave(rig.rounds, turns)
    sizes = [
        Series(name, "KiB", [daemon.memory("VmHWM") / 1024]) for name, daemon in daemons.items()
    ]
    series = times + sizes
    return Result(series, [within(*series[at : at + 2], 10) for at in range(0, len(series), 2)])
