"""forks, until each copy has run a command, beside `docker commit` and `docker run`"""

import contextlib
import itertools
import json
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from bench.engine_api import EngineApi, body, exec_body
from bench.figures import Result, Series, faster, within
from bench.rig import Rig, time_program
from bench.timing import Stopwatch, interleave, repeat
from harness import Client, Daemon, program, wait_until

COPIES = 8
REPOSITORY_FILES = 2000
WRITE = """
import os, sys
count, size = map(int, sys.argv[1:])
for number in range(count):
    os.makedirs(f"change/{number // 100}", exist_ok=True)
    with open(f"change/{number // 100}/{number}", "wb") as file:
        file.write(os.urandom(size // count))
"""


def time_fork(client: Client, task_id: str, **params: Any) -> float:
    wait_until(lambda: client.call("status")["warm"] >= COPIES, "the pool is full")
    with Stopwatch() as watch:
        copies = client.call("fork", task_id=task_id, **params)["sandboxes"]
        calls = [client.start("exec", task_id=one["task_id"], argv=["true"]) for one in copies]
        codes = {call.result()["exit_code"] for call in calls}
    if codes != {0} or not all(one["warm"] for one in copies):
        raise RuntimeError(f"a copy was not warm, or its command failed: {copies}")
    for call in [client.start("cleanup", task_id=one["task_id"]) for one in copies]:
        call.result()
    wait_until(lambda: client.call("status")["warm"] >= COPIES, "the pool is full again")
    return watch.milliseconds


def time_commit(rig: Rig, twin: str, config: bytes) -> float:
    def run_one(image: str) -> str:
        with contextlib.closing(EngineApi(rig.engine)) as api:
            container = api.run(body(**json.loads(config) | {"Image": image}))
            api.exec(container, exec_body("true"))
            return container

    with ThreadPoolExecutor(COPIES) as pool:
        with Stopwatch() as watch:
            image = rig.engine.post("/commit", {}, container=twin)["Id"]
            containers = list(pool.map(run_one, [image] * COPIES))
        list(pool.map(rig.engine.remove, containers))
    rig.engine.delete(f"/images/{image}", noprune=1)
    return watch.milliseconds


def measure_change(rig: Rig, daemon: Daemon, mebibytes: int, files: int) -> list[Series]:
    client, task = daemon.connect(), f"{mebibytes} MiB"
    write = ["python", "-c", WRITE, str(files), str(mebibytes << 20)]
    client.call("create", task_id=task)
    config = rig.twin_config(daemon, task)
    twin = rig.api.run(config)
    if client.call("exec", task_id=task, argv=write)["exit_code"] != 0:
        raise RuntimeError("the change was not written")
    time_program("docker", "exec", twin, *write)

    turns = {
        f"fork, {task}": repeat(1, lambda: time_fork(client, task, count=COPIES)),
        f"commit and run, {task}": repeat(1, lambda: time_commit(rig, twin, config)),
    }
    series = interleave(rig.few_rounds, turns)
    client.call("cleanup", task_id=task)
    rig.engine.remove(twin)
    return series


def measure_paths(rig: Rig, daemon: Daemon) -> list[Series]:
    client, top = daemon.connect(), Path(rig.enter_context(tempfile.TemporaryDirectory()))
    for number in range(REPOSITORY_FILES):
        (top / str(number // 50)).mkdir(exist_ok=True)
        (top / str(number // 50) / f"{number}.py").write_text("pass\n" * 1000)
    put = [program("sandboxctl"), "--socket", daemon.socket, "put"]
    for task in ("agent", "target"):
        client.call("create", task_id=task)
    time_program(*put, "agent", top, "repository")
    places = map(str, itertools.count())

    turns = {
        "fork with paths": repeat(1, lambda: time_fork(client, "agent", paths=["repository"])),
        "sandboxctl put": repeat(1, lambda: time_program(*put, "target", top, next(places))),
    }
    return interleave(rig.few_rounds, turns)


def measure(rig: Rig) -> Result:
    daemon = rig.daemon(warm=COPIES)
    small = measure_change(rig, daemon, 10, 100)
    large = measure_change(rig, daemon, 500, 20_000)
    paths = measure_paths(rig, daemon)
    targets = [
        faster(small[0], small[1], 3),
        faster(large[0], large[1], 1),
        within(paths[0], paths[1], 2),
    ]
    return Result([*small, *large, *paths], targets)
