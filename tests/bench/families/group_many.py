"""100 groups of two at once, or 3 for each round if that is fewer"""

import json

from bench.figures import Result, Series, under
from bench.rig import Rig
from bench.timing import Stopwatch

SERVE = "mkdir /www; echo $0 >/www/index.html; httpd -f -h /www"


def measure(rig: Rig) -> Result:
    groups = [str(i) for i in range(min(100, 3 * rig.rounds))]
    daemon = rig.daemon(config="[daemon]\nmax_sandboxes = 256")
    client = daemon.connect()
    image = rig.images.busybox()
    tasks = [(group, name) for group in groups for name in ("db", "app")]

    with Stopwatch() as up:
        creates = [
            client.start(
                "create",
                task_id=f"{name}{group}",
                image=image,
                group=group,
                hostname=name,
                entrypoint=["sh", "-c", SERVE, group],
                ready_command="wget -qO- http://127.0.0.1/",
            )
            for group, name in tasks
        ]
        for call in creates:
            call.result()
    wrong = sum(
        client.call("exec", task_id=f"app{group}", command="wget -qO- http://db/")["stdout"]
        != f"{group}\n"
        for group in groups
    )
    with Stopwatch() as down:
        for call in [client.start("cleanup", task_id=f"{name}{group}") for group, name in tasks]:
            call.result()
    left = rig.engine.get("/networks", filters=json.dumps({"label": [daemon.label]}))

    faults = [Series("wrong answers", "", [wrong]), Series("networks left", "", [len(left)])]
    times = [Series("up", "ms", [up.milliseconds]), Series("down", "ms", [down.milliseconds])]
    return Result([*times, *faults], [under(series, 1) for series in faults])
