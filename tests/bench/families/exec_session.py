"""`true` in a session, and outside one"""

from bench.figures import Result, within
from bench.rig import Rig
from bench.timing import Turn, interleave, repeat
from bench.wire import request


def measure(rig: Rig) -> Result:
    daemon = rig.daemon()
    daemon.connect().call("create", task_id="task")
    wire = rig.wire(daemon)

    def turn(session: str | None) -> Turn:
        line = request("exec", task_id="task", command="true", session=session)
        return repeat(50, lambda: wire.time(line, exit_code=0))

    session, plain = series = interleave(rig.rounds, {"session": turn("s"), "plain": turn(None)})
    return Result(series, [within(session, plain, 1.5)])
