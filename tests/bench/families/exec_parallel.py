"""the time for each `true`, with 16 sandboxes all busy"""

import selectors
from concurrent.futures import ThreadPoolExecutor

from bench.families.exec import BASH_TRUE
from bench.figures import Result, faster
from bench.rig import Rig
from bench.timing import Stopwatch, interleave, repeat
from bench.wire import expect, request

SANDBOXES = 16
EACH = 40


def measure(rig: Rig) -> Result:
    daemon = rig.daemon()
    selector = rig.enter_context(selectors.DefaultSelector())
    pool = rig.enter_context(ThreadPoolExecutor(SANDBOXES))
    lines, floors = {}, []
    for task_id in map(str, range(SANDBOXES)):
        daemon.connect().call("create", task_id=task_id)
        wire = rig.wire(daemon)
        selector.register(wire, selectors.EVENT_READ)
        lines[wire] = request("exec", task_id=task_id, command="true")
        floors.append(rig.floor(rig.api.run(rig.twin_config(daemon, task_id)), EACH, *BASH_TRUE))

    def through_sandboxd() -> float:
        left = dict.fromkeys(lines, EACH)
        answers = []
        with Stopwatch() as watch:
            for wire, line in lines.items():
                wire.send(line)
            while len(answers) < SANDBOXES * EACH:
                for key, _ in selector.select():
                    answers.append(key.fileobj.receive())
                    left[key.fileobj] -= 1
                    if left[key.fileobj]:
                        key.fileobj.send(lines[key.fileobj])
        for answer in answers:
            expect(answer, exit_code=0)
        return watch.milliseconds / len(answers)

    def at_the_floor() -> float:
        with Stopwatch() as watch:
            runs = sum(map(len, pool.map(lambda floor: floor(), floors)))
        return watch.milliseconds / runs

    turns = {"sandboxd": repeat(1, through_sandboxd), "floor": repeat(1, at_the_floor)}
    ours, floor = series = interleave(2 * rig.few_rounds, turns)
    return Result(series, [faster(ours, floor, 0.95)])
