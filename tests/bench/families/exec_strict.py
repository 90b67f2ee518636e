"""`true` in bash, under the strict profile and the standard one, each beside its own floor"""

from bench.families.exec import BASH_TRUE
from bench.figures import Result, within
from bench.rig import Rig
from bench.timing import Turn, interleave, repeat
from bench.wire import request


def measure(rig: Rig) -> Result:
    line = request("exec", task_id="task", command="true")

    def turns(profile: str) -> dict[str, Turn]:
        daemon, twin = rig.pair(profile=profile)
        wire = rig.wire(daemon)
        return {
            profile: repeat(50, lambda: wire.time(line, exit_code=0)),
            f"{profile} floor": rig.floor(twin, 50, *BASH_TRUE),
        }

    series = interleave(rig.rounds, turns("strict") | turns("standard"))
    strict, floor, standard, _ = series
    return Result(series, [within(strict, standard, 1.1), within(strict, floor, 1.2)])
