"""1 GiB of a command's output, streamed"""

from bench.engine_api import exec_body
from bench.figures import Result, beside, faster
from bench.rig import Rig, time_program
from bench.timing import Stopwatch, Turn, interleave, repeat
from bench.wire import expect, request
from harness import program

SIZE = 1 << 30
# Lines as a test run prints them.
FILL = "yes 'tests/test_module.py::test_a_case_with_a_name[first] PASSED   [ 42%]' | head -c 64M"
POUR = ["cat", *["/dev/shm/text"] * 16]


def prepare(rig: Rig, config: str = "", **settings: object) -> tuple:
    """A pair of containers in which POUR prints SIZE bytes."""
    daemon, twin = rig.pair(config, **settings)
    daemon.connect().call("exec", task_id="task", command=f"{FILL} >/dev/shm/text")
    rig.api.exec(twin, exec_body("bash", "-c", f"{FILL} >/dev/shm/text"))
    return daemon, twin


def measure(rig: Rig) -> Result:
    daemon, twin = prepare(rig)
    wire = rig.wire(daemon)
    sandboxctl = [program("sandboxctl"), "--socket", daemon.socket, "exec", "task", "--"]

    def turn(encoding: str) -> Turn:
        line = request("exec", task_id="task", argv=POUR, stream=True, encoding=encoding)

        def run() -> float:
            with Stopwatch() as watch:
                answer = wire.drain(line)
            expect(answer, stdout_bytes=SIZE, truncated=False)
            return watch.milliseconds

        return repeat(1, run)

    turns = {
        "text": turn("utf-8"),
        "base64": turn("base64"),
        "sandboxctl exec": repeat(1, lambda: time_program(*sandboxctl, *POUR)),
        "docker exec": repeat(1, lambda: time_program("docker", "exec", twin, *POUR)),
    }
    text, base64, raw, cli = series = interleave(rig.few_rounds, turns)
    return Result(series, [faster(raw, cli, 2), faster(text, cli, 1), beside(base64, cli)])
