"""two services, up and down, beside docker compose"""

import json
import subprocess
import tempfile
from pathlib import Path

from bench.figures import Result, faster
from bench.rig import Rig
from bench.timing import Stopwatch, interleave, repeat
from harness import BASE_IMAGE
from sandboxd.compose import Compose


def measure(rig: Rig) -> Result:
    daemon = rig.daemon()
    service = {"image": BASE_IMAGE, "command": "sleep infinity", "labels": [rig.label]}
    file = Path(rig.enter_context(tempfile.TemporaryDirectory())) / "compose.yaml"
    file.write_text(json.dumps({"services": {"app": service, "db": service}}))

    # Where mk/bench.mk installs it.
    installed = rig.swerex.with_name("compose") / "bin/docker-compose"
    program = [str(installed)] if installed.exists() else ["docker", "compose"]
    name = rig.label.partition("=")[2]

    def docker_compose(*words: str) -> None:
        argv = [*program, "--progress=quiet", f"--file={file}", f"--project-name={name}", *words]
        subprocess.run(argv, check=True)

    def through_sandboxd() -> float:
        with Stopwatch() as watch, Compose(file, socket=daemon.socket):
            pass
        return watch.milliseconds

    def through_docker() -> float:
        with Stopwatch() as watch:
            try:
                # Not --wait, which would add its half second of polling.
                docker_compose("up", "--detach")
            finally:
                docker_compose("down", "--volumes", "--timeout=0")
        return watch.milliseconds

    turns = {"sandboxd": repeat(1, through_sandboxd), "docker compose": repeat(1, through_docker)}
    ours, theirs = series = interleave(rig.few_rounds, turns)
    return Result(series, [faster(ours, theirs, 1.5)])
