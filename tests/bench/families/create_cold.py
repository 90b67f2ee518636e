"""a new sandbox with no warm container, beside the engine's own create and start"""

import json

from bench.figures import Result, within
from bench.rig import Rig
from bench.timing import Stopwatch, interleave, repeat
from bench.wire import request


def measure(rig: Rig) -> Result:
    daemon = rig.daemon()
    client = daemon.connect()
    wire = rig.wire(daemon)
    line = request("create", task_id="task")

    def through_sandboxd() -> float:
        milliseconds = wire.time(line, created=True, warm=False)
        client.call("cleanup", task_id="task")
        return milliseconds

    def through_engine(config: bytes) -> float:
        with Stopwatch() as watch:
            container = rig.api.run(config)
        rig.engine.remove(container)
        return watch.milliseconds

    client.call("create", task_id="task")
    twin_config = rig.twin_config(daemon, "task")
    client.call("cleanup", task_id="task")

    # Shown, and not judged against: `localhost` does not resolve in such a container.
    bare_config = json.dumps(json.loads(twin_config) | {"NetworkDisabled": True}).encode()

    turns = {
        "sandboxd": repeat(1, through_sandboxd),
        "engine": repeat(1, lambda: through_engine(twin_config)),
        "engine, NetworkDisabled": repeat(1, lambda: through_engine(bare_config)),
    }
    ours, engine, _ = series = interleave(rig.rounds, turns)
    return Result(series, [within(ours, engine, 1)])
