"""`true` in bash, with `audit_log` on and off"""

import statistics
import tempfile

from bench.figures import Result, Series, within
from bench.rig import Rig
from bench.timing import Turn, interleave, repeat
from bench.wire import request

# Long enough for each turn to meet several of the log's writes.
RUNS = 300


def measure(rig: Rig) -> Result:
    line = request("exec", task_id="task", command="true")
    folder = rig.enter_context(tempfile.TemporaryDirectory(prefix="sandboxd-"))

    def turn(config: str) -> Turn:
        daemon = rig.daemon(config=config)
        daemon.connect().call("create", task_id="task")
        wire = rig.wire(daemon)
        return repeat(RUNS, lambda: wire.time(line, exit_code=0))

    turns = {"on": turn(f"[daemon]\naudit_log = {folder}/audit.jsonl"), "off": turn("")}
    on, off = series = interleave(rig.rounds, turns)
    # The log's work comes in batches, which a median would not see.
    means = [Series(f"mean {one.name}", "ms", means_of(one.samples)) for one in series]
    return Result([*series, *means], [within(on, off, 1.05), within(means[0], means[1], 1.05)])


def means_of(samples: list[float]) -> list[float]:
    return [
        statistics.fmean(samples[start : start + RUNS]) for start in range(0, len(samples), RUNS)
    ]
