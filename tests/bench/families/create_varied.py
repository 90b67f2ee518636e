"""a warm create that differs from its profile in what needs no new container"""

from bench.figures import Result, within
from bench.rig import Rig
from bench.timing import Turn, interleave, repeat
from bench.wire import request
from harness import wait_until

WARM = 2
VARIED = {
    "env": {"TOKEN": "value"},
    "labels": {"run": "7"},
    "allow_commands": ["git"],
    "exec_timeout": 5,
    "idle_timeout": 600,
    "max_lifetime": 1200,
}


def measure(rig: Rig) -> Result:
    daemon = rig.daemon(warm=WARM)
    client = daemon.connect()
    wire = rig.wire(daemon)

    def turn(**settings: object) -> Turn:
        line = request("create", task_id="task", **settings)

        def create() -> float:
            wait_until(lambda: client.call("status")["warm"] == WARM, "the pool is full")
            milliseconds = wire.time(line, created=True, warm=True)
            client.call("cleanup", task_id="task")
            return milliseconds

        return repeat(1, create)

    varied, plain = series = interleave(rig.rounds, {"varied": turn(**VARIED), "plain": turn()})
    return Result(series, [within(varied, plain, 2)])
