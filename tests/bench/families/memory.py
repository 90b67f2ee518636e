"""resident size when idle, with 10 sandboxes that have each run a command"""

from bench.figures import Result, Series, under
from bench.rig import Rig
from harness import Engine, wait_until

SANDBOXES = 10
WARM = 2


def resident_mib(engine: Engine, container: str) -> float:
    """Of every process in the container, so that one which the guest keeps would count too."""
    top = engine.get(f"/containers/{container}/top", ps_args="-e -o pid,rss")
    return sum(int(kib) for _, kib in top["Processes"]) / 2**10


def measure(rig: Rig) -> Result:
    daemon = rig.daemon(warm=WARM)
    client = daemon.connect()
    containers = []
    for task_id in map(str, range(SANDBOXES)):
        containers.append(client.call("create", task_id=task_id)["container_id"])
        client.call("exec", task_id=task_id, command="true")
    wait_until(lambda: client.call("status")["warm"] == WARM, "the pool is full")

    host = Series("daemon", "MiB", [daemon.memory() / 2**20])
    guests = Series("guest", "MiB", [resident_mib(rig.engine, one) for one in containers])
    return Result([host, guests], [under(host, 20), under(guests, 2)])
