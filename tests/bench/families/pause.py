"""a command in a paused sandbox, beside a new sandbox with no warm container"""

from bench.figures import Result, beside, faster
from bench.rig import Rig
from bench.timing import interleave, repeat
from bench.wire import request


def measure(rig: Rig) -> Result:
    daemon = rig.daemon()
    client = daemon.connect()
    wire = rig.wire(daemon)

    def after(method: str) -> float:
        client.call(method, task_id=method)
        return wire.time(request("exec", task_id=method, argv=["true"]), exit_code=0)

    def create() -> float:
        milliseconds = wire.time(request("create", task_id="new"), created=True, warm=False)
        client.call("cleanup", task_id="new")
        return milliseconds

    for task_id in ("pause", "stop"):
        client.call("create", task_id=task_id)
        client.call("spawn", task_id=task_id, argv=["sleep", "infinity"])

    turns = {
        "paused": repeat(1, lambda: after("pause")),
        "stopped": repeat(1, lambda: after("stop")),
        "cold create": repeat(1, create),
    }
    paused, stopped, cold = series = interleave(rig.rounds, turns)
    return Result(series, [faster(paused, cold, 3), beside(stopped, cold)])
