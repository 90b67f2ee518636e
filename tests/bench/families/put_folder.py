"""a folder of 5,000 small files into a sandbox, and out of it"""

import itertools
import tempfile
from pathlib import Path

from bench.figures import Result, within
from bench.rig import Rig, time_program
from bench.timing import interleave, repeat
from harness import program


def measure(rig: Rig) -> Result:
    daemon, twin = rig.pair()
    scratch = Path(rig.enter_context(tempfile.TemporaryDirectory()))
    top = scratch / "source"
    for folder, name in itertools.product(map(str, range(100)), range(50)):
        (top / folder).mkdir(parents=True, exist_ok=True)
        (top / folder / f"{name}.py").write_text("pass\n" * 200)
    sandboxctl = [program("sandboxctl"), "--socket", daemon.socket]
    put, get = [*sandboxctl, "put", "task", top], [*sandboxctl, "get", "task", "/workspace/source"]
    copy_in, copy_out = ["docker", "cp", top], ["docker", "cp", f"{twin}:/workspace/source"]
    time_program(*put, "/workspace/source")
    time_program(*copy_in, f"{twin}:/workspace/source")
    remote = (f"/workspace/{number}" for number in itertools.count())
    local = (scratch / str(number) for number in itertools.count())

    turns = {
        "sandboxctl put": repeat(1, lambda: time_program(*put, next(remote))),
        "docker cp in": repeat(1, lambda: time_program(*copy_in, f"{twin}:{next(remote)}")),
        "sandboxctl get": repeat(1, lambda: time_program(*get, next(local))),
        "docker cp out": repeat(1, lambda: time_program(*copy_out, next(local))),
    }
    ours_in, cli_in, ours_out, cli_out = series = interleave(rig.few_rounds, turns)
    return Result(series, [within(ours_in, cli_in, 0.8), within(ours_out, cli_out, 0.8)])
