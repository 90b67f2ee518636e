"""a Harbor trial with the oracle agent and a built image, beside Harbor's Docker environment"""

import secrets
import tempfile
from datetime import datetime
from pathlib import Path

from bench.figures import Result, Series, beside, faster
from bench.rig import Rig
from harness.harbor import ENVIRONMENT, Harbor, trials, write_task


def milliseconds(start: str, end: str) -> float:
    times = [datetime.fromisoformat(each.replace("Z", "+00:00")) for each in (start, end)]
    return (times[1] - times[0]).total_seconds() * 1000


def measure(rig: Rig) -> Result:
    """The times are Harbor's own, and so without the seconds that it takes to load."""
    harbor, daemon = Harbor(rig.swerex.with_name("harbor")), rig.daemon()
    folder = Path(rig.enter_context(tempfile.TemporaryDirectory()))
    image = rig.images.derived({"/app": None}, ["WORKDIR /app", "USER root"])
    config = f'[environment]\ndocker_image = "{image}"\ncpus = 1\nmemory_mb = 512'
    task = write_task(folder / "task", config, "echo 42 >answer", "grep 42 answer")

    kinds = {"sandboxd": ENVIRONMENT, "Docker": "docker"}
    whole = {name: Series(name, "ms", []) for name in kinds}
    # Docker then waits 10 s for a container that ignores SIGTERM, which flatters the first figure.
    graded = {name: Series(f"{name}, to the reward", "ms", []) for name in kinds}
    for number in range(rig.few_rounds):
        for name in reversed(kinds) if number % 2 else kinds:
            job = folder / secrets.token_hex(4)
            harbor.start(daemon, task, job, "--env", kinds[name]).wait()
            trial = trials(job)["task"]
            if trial["reward"] != 1:
                raise RuntimeError(f"{name} gave no reward: {trial['exception_info']}")
            start = trial["started_at"]
            whole[name].samples.append(milliseconds(start, trial["finished_at"]))
            graded[name].samples.append(milliseconds(start, trial["verifier"]["finished_at"]))
    targets = [faster(*whole.values(), 2), beside(*graded.values())]
    return Result([*whole.values(), *graded.values()], targets)
