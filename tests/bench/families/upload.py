"""256 MiB of random bytes into a file"""

import random
import tempfile
from pathlib import Path

from bench.figures import Result, faster
from bench.rig import Rig, time_program
from bench.timing import interleave, repeat
from harness import program

PIECE = random.Random(1).randbytes(256 << 10)
PIECES = 1024


def measure(rig: Rig) -> Result:
    daemon, twin = rig.pair()
    source = Path(rig.enter_context(tempfile.TemporaryDirectory())) / "data"
    size = source.write_bytes(PIECE * PIECES)
    put = [program("sandboxctl"), "--socket", daemon.socket, "put", "task", source, "data"]

    turns = {
        "sandboxctl put": repeat(1, lambda: time_program(*put)),
        "docker cp": repeat(1, lambda: time_program("docker", "cp", source, f"{twin}:/workspace")),
    }
    ours, cli = series = interleave(2 * rig.few_rounds, turns)
    arrived = daemon.connect().call("stat", task_id="task", path="data")["size"]
    if arrived != size:
        raise RuntimeError(f"{arrived} of {size} bytes arrived")
    return Result(series, [faster(ours, cli, 1.5)])
