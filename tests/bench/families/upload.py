"""256 MiB of random bytes into a file"""

import base64
import random

from bench.figures import Result, faster
from bench.rig import Rig
from bench.timing import Stopwatch, interleave, repeat
from bench.wire import expect, request
from harness.images import archive

PIECE = random.Random(1).randbytes(256 << 10)
PIECES = 1024
IN_FLIGHT = 4


def measure(rig: Rig) -> Result:
    daemon, twin = rig.pair()
    wire = rig.wire(daemon)
    start = request("write_file", task_id="task", path="data", stream_input=True, encoding="base64")
    piece = request("input", 2, request=1, data=base64.b64encode(PIECE).decode())
    tar = archive({"data": PIECE * PIECES})

    def through_sandboxd() -> float:
        with Stopwatch() as watch:
            wire.send(start)
            for number in range(PIECES + IN_FLIGHT):
                if number >= IN_FLIGHT:
                    wire.receive()
                if number < PIECES:
                    wire.send(piece)
            wire.exchange(request("input", 2, request=1, eof=True))
            answer = wire.receive()
        expect(answer, size=len(PIECE) * PIECES)
        return watch.milliseconds

    def through_engine() -> float:
        with Stopwatch() as watch:
            rig.api.upload(twin, "/workspace", tar)
        return watch.milliseconds

    turns = {"sandboxd": repeat(1, through_sandboxd), "archive": repeat(1, through_engine)}
    ours, engine = series = interleave(2 * rig.few_rounds, turns)
    return Result(series, [faster(ours, engine, 1)])
