"""256 MiB of random bytes into a new file"""

import random
import tempfile
from pathlib import Path

from bench.engine_api import exec_body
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
    client = daemon.connect()

    def through_sandboxd() -> float:
        milliseconds = time_program(
            program("sandboxctl"), "--socket", daemon.socket, "put", "task", source, "data"
        )
        if (arrived := client.call("stat", task_id="task", path="data")["size"]) != size:
            raise RuntimeError(f"{arrived} of {size} bytes arrived")
        client.call("remove", task_id="task", path="data")
        return milliseconds

    def through_engine() -> float:
        milliseconds = time_program("docker", "cp", source, f"{twin}:/workspace")
        rig.api.exec(twin, exec_body("rm", "/workspace/data"))
        return milliseconds

    turns = {"sandboxctl put": repeat(1, through_sandboxd), "docker cp": repeat(1, through_engine)}
    ours, cli = series = interleave(2 * rig.few_rounds, turns)
    return Result(series, [faster(ours, cli, 1.5)])
