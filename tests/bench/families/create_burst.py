"""a second burst of creates, with no `warm` and no `prewarm`, beside the engine"""

import contextlib
from concurrent.futures import ThreadPoolExecutor

from bench.engine_api import EngineApi
from bench.figures import Result, faster
from bench.rig import Rig
from bench.timing import Stopwatch, interleave, repeat
from bench.wire import expect, request
from harness import Daemon, wait_until

COUNT = 10


def measure(rig: Rig) -> Result:
    daemon = rig.enter_context(Daemon(check=False, follows_demand=True))
    client = daemon.connect()
    wire = rig.wire(daemon)

    def for_all(method: str) -> list[bytes]:
        wire.send(b"".join(request(method, n, task_id=str(n)) for n in range(COUNT)))
        return [wire.receive() for _ in range(COUNT)]

    def clean_up_and_refill() -> None:
        for_all("cleanup")
        wait_until(lambda: client.call("status")["warm"] >= COUNT, "the pool is full")

    def through_sandboxd() -> float:
        with Stopwatch() as watch:
            answers = for_all("create")
        for answer in answers:
            expect(answer, created=True, warm=True)
        clean_up_and_refill()
        return watch.milliseconds

    def start_one(_: int) -> str:
        with contextlib.closing(EngineApi(rig.engine)) as api:
            return api.run(config)

    def through_engine() -> float:
        with ThreadPoolExecutor(COUNT) as pool:
            with Stopwatch() as watch:
                containers = list(pool.map(start_one, range(COUNT)))
            list(pool.map(rig.engine.remove, containers))
        return watch.milliseconds

    wait_until(lambda: client.call("status")["warm"] == 2, "the default two are warm")
    for_all("create")
    config = rig.twin_config(daemon, "0")
    clean_up_and_refill()

    turns = {"sandboxd": repeat(1, through_sandboxd), "engine": repeat(1, through_engine)}
    ours, engine = series = interleave(rig.few_rounds, turns)
    return Result(series, [faster(ours, engine, 20)])
