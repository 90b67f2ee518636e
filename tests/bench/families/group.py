"""two services up and down, beside Compose"""

import json
import secrets
import shutil
import subprocess
import tempfile
from pathlib import Path

from bench.figures import Result, faster
from bench.rig import Rig, time_program
from bench.timing import Stopwatch, interleave, repeat
from harness.images import BASE_IMAGE

SERVICES = ("db", "app")
COMMAND = ["sleep", "infinity"]


def compose_program() -> list[str]:
    plugin = subprocess.run(["docker", "compose", "version"], capture_output=True, check=False)
    if plugin.returncode == 0:
        return ["docker", "compose"]
    return [shutil.which("docker-compose") or "docker-compose"]


def measure(rig: Rig) -> Result:
    client = rig.daemon().connect()
    file = Path(rig.enter_context(tempfile.TemporaryDirectory())) / "compose.yaml"
    labels = [rig.label]
    service = {"image": BASE_IMAGE, "command": COMMAND, "labels": labels}
    # As closed as a group is.
    network = {"internal": True, "labels": labels}
    project = {"services": dict.fromkeys(SERVICES, service), "networks": {"default": network}}
    file.write_text(json.dumps(project))
    compose = [*compose_program(), "-f", str(file), "-p", f"bench{secrets.token_hex(4)}"]

    def ours() -> float:
        with Stopwatch() as watch:
            creates = [
                client.start("create", task_id=name, group="g", hostname=name, entrypoint=COMMAND)
                for name in SERVICES
            ]
            for call in creates:
                call.result()
            for call in [client.start("cleanup", task_id=name) for name in SERVICES]:
                call.result()
        return watch.milliseconds

    def theirs() -> float:
        return time_program(*compose, "up", "-d") + time_program(*compose, "down", "-t", "0")

    turns = {"group": repeat(1, ours), "compose": repeat(1, theirs)}
    group, composed = series = interleave(rig.few_rounds, turns)
    return Result(series, [faster(group, composed, 1.5)])
