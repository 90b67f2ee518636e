"""run_tests with each test named, beside a plain pytest run of the same files"""

from bench.figures import Result, within
from bench.rig import Rig
from bench.timing import Turn, interleave, repeat
from bench.wire import request
from harness import Box


def measure(rig: Rig) -> Result:
    daemon = rig.daemon()
    box = Box(daemon.connect()).create()
    wire = rig.wire(daemon)

    def turns(files: int, each: int) -> dict[str, Turn]:
        path = str(files * each)
        for file in range(files):
            box.write(
                f"{path}/test_{file}.py", "".join(f"def test_{n}(): pass\n" for n in range(each))
            )
        ids = [f"test_{file}.py::test_{n}" for file in range(files) for n in range(each)]
        ours = request("run_tests", task_id=box.task_id, path=path, pass_to_pass=ids)
        plain = request("exec", task_id=box.task_id, cwd=path, argv=["python", "-m", "pytest"])
        return {
            f"run_tests {path}": repeat(1, lambda: wire.time(ours, resolved=True)),
            f"pytest {path}": repeat(1, lambda: wire.time(plain, exit_code=0)),
        }

    few = interleave(rig.rounds, turns(1, 5))
    many = interleave(rig.few_rounds, turns(50, 100))
    return Result(few + many, [within(*few, 1.15), within(*many, 1.15)])
