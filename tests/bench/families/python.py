"""`true` through the Python package, and through mini-swe-agent's environments"""

from bench import peers
from bench.figures import Result, faster, within
from bench.rig import Rig
from bench.timing import Stopwatch, interleave, repeat
from bench.wire import request
from harness import BASE_IMAGE
from sandboxd import Sandbox

ENVIRONMENT = "sandboxd.integrations.minisweagent.SandboxdEnvironment"


def measure(rig: Rig) -> Result:
    daemon = rig.daemon()
    box = rig.enter_context(Sandbox(socket=daemon.socket))
    wire = rig.wire(daemon)
    line = request("exec", task_id=box.task_id, command="true")

    def through_package() -> float:
        with Stopwatch() as watch:
            result = box.exec("true")
        if result.exit_code != 0:
            raise RuntimeError(f"the command failed: {result}")
        return watch.milliseconds

    mini = peers.mini_swe_agent(rig, environment_class=ENVIRONMENT, socket=str(daemon.socket))
    turns = {
        "package": repeat(50, through_package),
        "socket": repeat(50, lambda: wire.time(line, exit_code=0)),
        "mini on sandboxd": repeat(50, mini),
        "mini on Docker": repeat(3, peers.mini_swe_agent_on_docker(rig, BASE_IMAGE)),
    }
    package, bare, ours, theirs = series = interleave(rig.rounds, turns)
    return Result(series, [within(package, bare, 1.2), faster(ours, theirs, 15)])
