"""`true` in bash, to its exit code"""

from bench.engine_api import exec_body
from bench.figures import Result, faster, within
from bench.rig import Rig
from bench.timing import Stopwatch, interleave, repeat
from bench.wire import request

BASH_TRUE = ("/bin/bash", "-c", "true")


def measure(rig: Rig) -> Result:
    daemon = rig.daemon()
    daemon.connect().call("create", task_id="task")
    twin = rig.api.run(rig.twin_config(daemon, "task"))
    wire = rig.wire(daemon)
    line = request("exec", task_id="task", command="true")
    config = exec_body(*BASH_TRUE)

    def through_engine() -> float:
        with Stopwatch() as watch:
            rig.api.exec(twin, config)
        return watch.milliseconds

    # The floor and sandboxd each follow the engine, and meet its aftermath, equally often.
    turns = {
        "sandboxd": repeat(50, lambda: wire.time(line, exit_code=0)),
        "engine": repeat(5, through_engine),
        "floor": rig.floor(twin, 50, *BASH_TRUE),
    }
    ours, engine, floor = series = interleave(rig.rounds, turns)
    return Result(series, [within(ours, floor, 1.5), faster(ours, engine, 12)])
