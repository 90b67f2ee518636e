"""small calls, beside the same calls to the last release"""

from bench.figures import Result, within
from bench.rig import Rig
from bench.timing import Turn, interleave, repeat
from bench.wire import request
from harness import Daemon
from harness.releases import RELEASES, release_tree

CALLS = {
    "exec": ("exec", {"command": "true"}, {"exit_code": 0}),
    "session": ("exec", {"command": "true", "session": "s"}, {"exit_code": 0}),
    "write_file": ("write_file", {"path": "file", "content": "x" * 4096}, {"size": 4096}),
}


def measure(rig: Rig) -> Result:
    program = release_tree(RELEASES[-1]) / "build/bin/sandboxd"
    daemons = [rig.daemon(), rig.enter_context(Daemon(check=False, program=program))]
    for daemon in daemons:
        daemon.connect().call("create", task_id="task")

    def turn(daemon: Daemon, method: str, params: dict, expected: dict) -> Turn:
        wire, line = rig.wire(daemon), request(method, task_id="task", **params)
        return repeat(25, lambda: wire.time(line, **expected))

    series, targets = [], []
    for name, call in CALLS.items():
        turns = {name: turn(daemons[0], *call), f"released {name}": turn(daemons[1], *call)}
        ours, released = interleave(rig.rounds, turns)
        series += [ours, released]
        targets.append(within(ours, released, 1.05))
    return Result(series, targets)
