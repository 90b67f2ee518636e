"""100 cold creates at once, beside the engine at several degrees of parallelism"""

import contextlib
from concurrent.futures import ThreadPoolExecutor

from bench.engine_api import EngineApi
from bench.figures import Result, within
from bench.rig import Rig
from bench.timing import Stopwatch, Turn, interleave, repeat
from bench.wire import expect, request

COUNT = 100


def measure(rig: Rig) -> Result:
    daemon, _ = rig.pair()
    config = rig.twin_config(daemon, "task")
    wire = rig.wire(daemon)

    def for_all(method: str) -> list[bytes]:
        wire.send(b"".join(request(method, n, task_id=str(n)) for n in range(COUNT)))
        return [wire.receive() for _ in range(COUNT)]

    def through_sandboxd() -> float:
        with Stopwatch() as watch:
            answers = for_all("create")
        for answer in answers:
            expect(answer, created=True, warm=False)
        for_all("cleanup")
        return watch.milliseconds

    def start_one(_: int) -> str:
        with contextlib.closing(EngineApi(rig.engine)) as api:
            return api.run(config)

    def through_engine(width: int) -> Turn:
        def run() -> float:
            with ThreadPoolExecutor(width) as pool:
                with Stopwatch() as watch:
                    containers = list(pool.map(start_one, range(COUNT)))
                list(pool.map(rig.engine.remove, containers))
            return watch.milliseconds

        return repeat(1, run)

    turns = {f"engine, {width} at once": through_engine(width) for width in (4, 16)}
    series = interleave(
        max(rig.few_rounds // 2, 1), {"sandboxd": repeat(1, through_sandboxd), **turns}
    )
    return Result(series, [within(series[0], min(series[1:], key=lambda one: one.median), 1)])
