"""`true` in bash, to its exit code"""

from bench import peers
from bench.engine_api import exec_body
from bench.figures import Result, beside, faster, within
from bench.rig import Rig, time_program
from bench.timing import Stopwatch, interleave, repeat
from bench.wire import request

BASH_TRUE = ("/bin/bash", "-c", "true")


def measure(rig: Rig) -> Result:
    image = peers.image_with_swerex(rig)
    daemon, twin = rig.pair(image=image)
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
        "Engine API": repeat(3, through_engine),
        "SWE-ReX": repeat(20, peers.swerex(rig, image, *BASH_TRUE)),
        "mini-swe-agent": repeat(3, peers.mini_swe_agent_on_docker(rig, image)),
        "docker exec": repeat(3, lambda: time_program("docker", "exec", twin, *BASH_TRUE)),
        "floor": rig.floor(twin, 50, *BASH_TRUE),
    }
    ours, engine, swerex, mini, cli, floor = series = interleave(rig.rounds, turns)
    targets = [within(ours, floor, 1.2), faster(ours, swerex, 2), faster(ours, engine, 12)]
    return Result(series, [*targets, beside(ours, cli), beside(ours, mini)])
