"""a new sandbox from the warm pool, and its first command"""

from bench.engine_api import exec_body
from bench.figures import Result, Series, faster
from bench.rig import Rig
from bench.timing import Stopwatch, interleave, repeat
from bench.wire import expect, request
from harness import wait_until

WARM = 2


def measure(rig: Rig) -> Result:
    daemon = rig.daemon(warm=WARM)
    client = daemon.connect()
    wire = rig.wire(daemon)
    create_line = request("create", task_id="task")
    exec_line = request("exec", task_id="task", command="true")
    exec_config = exec_body("/bin/bash", "-c", "true")

    creates, starts = Series("create alone", "ms", []), Series("engine's alone", "ms", [])

    def clean_up_and_refill() -> None:
        client.call("cleanup", task_id="task")
        wait_until(lambda: client.call("status")["warm"] == WARM, "the pool is full")

    def through_sandboxd() -> float:
        with Stopwatch() as watch:
            with Stopwatch() as first:
                created = wire.exchange(create_line)
            ran = wire.exchange(exec_line)
        creates.samples.append(first.milliseconds)
        expect(created, created=True, warm=True)
        expect(ran, exit_code=0)
        clean_up_and_refill()
        return watch.milliseconds

    def through_engine() -> float:
        with Stopwatch() as watch:
            with Stopwatch() as first:
                container = rig.api.run(twin_config)
            rig.api.exec(container, exec_config)
        starts.samples.append(first.milliseconds)
        rig.engine.remove(container)
        return watch.milliseconds

    client.call("create", task_id="task")
    twin_config = rig.twin_config(daemon, "task")
    clean_up_and_refill()

    turns = {"sandboxd": repeat(1, through_sandboxd), "engine": repeat(1, through_engine)}
    ours, engine = series = interleave(rig.rounds, turns)
    del creates.samples[0], starts.samples[0]
    return Result(
        [*series, creates, starts], [faster(ours, engine, 20), faster(creates, starts, 100)]
    )
