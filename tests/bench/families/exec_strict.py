"""`true` in bash, under the strict profile and the standard one"""

from bench.figures import Result, within
from bench.rig import Rig
from bench.timing import Turn, interleave, repeat
from bench.wire import request


def measure(rig: Rig) -> Result:
    daemon = rig.daemon()
    wire = rig.wire(daemon)

    def turn(profile: str) -> Turn:
        daemon.connect().call("create", task_id=profile, profile=profile)
        line = request("exec", task_id=profile, command="true")
        return repeat(50, lambda: wire.time(line, exit_code=0))

    turns = {profile: turn(profile) for profile in ("strict", "standard")}
    strict, standard = series = interleave(rig.rounds, turns)
    return Result(series, [within(strict, standard, 1.1)])
