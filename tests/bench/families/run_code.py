"""`1` in a started context of `run_code`, and in a Jupyter kernel on the host"""

import os
import tempfile
from collections.abc import Callable

from bench.figures import Result, faster
from bench.rig import Rig
from bench.timing import Stopwatch, interleave, repeat
from bench.wire import request


def jupyter(rig: Rig) -> Callable[[], float]:
    """At its quickest: in no container, behind no server, and with no history to store."""
    from jupyter_client.manager import KernelManager

    folder = rig.enter_context(tempfile.TemporaryDirectory())
    manager = KernelManager(transport="ipc", ip=f"{folder}/kernel")
    manager.start_kernel(env=os.environ | {"IPYTHONDIR": folder})
    rig.callback(manager.shutdown_kernel, now=True)
    client = manager.client()
    client.start_channels()
    rig.callback(client.stop_channels)
    client.wait_for_ready(timeout=60)

    def round_trip() -> float:
        messages: list[dict[str, object]] = []
        with Stopwatch() as watch:
            client.execute_interactive("1", store_history=False, output_hook=messages.append)
        if not any(message["msg_type"] == "execute_result" for message in messages):
            raise RuntimeError(f"the kernel gave no value: {messages}")
        return watch.milliseconds

    return round_trip


def measure(rig: Rig) -> Result:
    daemon = rig.daemon()
    client = daemon.connect()
    client.call("create", task_id="task")
    client.call("run_code", task_id="task", code="")
    wire = rig.wire(daemon)
    line = request("run_code", task_id="task", code="1")
    turns = {
        "run_code": repeat(50, lambda: wire.time(line, results=[{"text/plain": "1"}])),
        "Jupyter": repeat(50, jupyter(rig)),
    }
    ours, theirs = series = interleave(rig.rounds, turns)
    return Result(series, [faster(ours, theirs, 1)])
