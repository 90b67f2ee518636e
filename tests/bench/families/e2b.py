"""`commands.run("true")` through E2B's SDK and the gateway, on loopback"""

from bench.families.exec import BASH_TRUE
from bench.figures import Result, faster
from bench.rig import Rig, time_program
from bench.timing import Stopwatch, interleave, repeat
from harness import Gateway


def measure(rig: Rig) -> Result:
    from e2b import Sandbox

    daemon, twin = rig.pair()
    gateway = rig.enter_context(Gateway(daemon))
    sandbox = Sandbox.create(
        timeout=3600, api_url=gateway.url, sandbox_url=gateway.url, api_key=gateway.new_key()
    )

    def run() -> float:
        with Stopwatch() as watch:
            sandbox.commands.run("true")  # it raises unless the status is 0
        return watch.milliseconds

    turns = {
        "e2b": repeat(50, run),
        "docker exec": repeat(3, lambda: time_program("docker", "exec", twin, *BASH_TRUE)),
    }
    ours, cli = series = interleave(rig.rounds, turns)
    return Result(series, [faster(ours, cli, 5)])
