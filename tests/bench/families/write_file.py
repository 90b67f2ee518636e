"""a new file of 4 KiB, below the workdir"""

import itertools

from bench.engine_api import exec_body
from bench.figures import Result, faster
from bench.rig import Rig
from bench.timing import Stopwatch, interleave, repeat
from bench.wire import request
from harness.images import archive

FOLDER = "/workspace/src"
CONTENT = ("print('" + "x" * 54 + "')\n") * 64


def measure(rig: Rig) -> Result:
    daemon, twin = rig.pair()
    wire = rig.wire(daemon)
    mkdir = exec_body("mkdir", "-p", FOLDER)
    names = (f"{number}.py" for number in itertools.count())

    def through_sandboxd() -> float:
        line = request(
            "write_file", task_id="task", path=f"{FOLDER}/{next(names)}", content=CONTENT
        )
        return wire.time(line, size=4096)

    def through_engine() -> float:
        tar = archive({next(names): CONTENT})
        with Stopwatch() as watch:
            rig.api.exec(twin, mkdir)
            rig.api.upload(twin, FOLDER, tar)
        return watch.milliseconds

    turns = {"sandboxd": repeat(25, through_sandboxd), "engine": repeat(3, through_engine)}
    ours, engine = series = interleave(rig.rounds, turns)
    return Result(series, [faster(ours, engine, 150)])
