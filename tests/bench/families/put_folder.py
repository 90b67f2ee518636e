"""a folder of 5,000 small files into a sandbox"""

import itertools
import tempfile
from pathlib import Path

from bench.figures import Result, within
from bench.rig import Rig, time_program
from bench.timing import interleave, repeat
from harness import program


def measure(rig: Rig) -> Result:
    daemon, twin = rig.pair()
    top = Path(rig.enter_context(tempfile.TemporaryDirectory()))
    for folder, name in itertools.product(map(str, range(100)), range(50)):
        (top / folder).mkdir(exist_ok=True)
        (top / folder / f"{name}.py").write_text("pass\n" * 200)
    put = [program("sandboxctl"), "--socket", daemon.socket, "put", "task", top]
    targets = (f"/workspace/{number}" for number in itertools.count())

    turns = {
        "sandboxctl put": repeat(1, lambda: time_program(*put, next(targets))),
        "docker cp": repeat(
            1, lambda: time_program("docker", "cp", top, f"{twin}:{next(targets)}")
        ),
    }
    ours, cli = series = interleave(rig.few_rounds, turns)
    return Result(series, [within(ours, cli, 1)])
