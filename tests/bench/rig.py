"""What one family measures with. All of it is removed when the family ends."""

import contextlib
import secrets
from pathlib import Path

from bench.engine_api import EngineApi, body, exec_body
from bench.timing import Turn
from bench.wire import Wire
from harness import Daemon, Engine
from harness.images import archive

PEER_LABEL = "sandboxd.bench"


class Rig(contextlib.ExitStack):
    def __init__(self, rounds: int, floor_program: Path) -> None:
        super().__init__()
        self.rounds = rounds
        self.engine = Engine()
        self.api = self.enter_context(contextlib.closing(EngineApi(self.engine)))
        self._floor_program = floor_program
        self._name = secrets.token_hex(6)
        self.callback(self.engine.remove_labelled, f"{PEER_LABEL}={self._name}")

    def daemon(self, warm: int = 0) -> Daemon:
        return self.enter_context(Daemon(f"[profile standard]\nwarm = {warm}", check=False))

    def wire(self, daemon: Daemon) -> Wire:
        return self.enter_context(contextlib.closing(Wire(daemon.socket)))

    def twin_config(self, daemon: Daemon, task_id: str) -> bytes:
        """A container with the task's image, hardening, limits and variables, but no guest."""
        with daemon.connect() as client:
            sandbox = client.call("inspect", task_id=task_id)
            variables = client.call("exec", task_id=task_id, argv=["env", "-0"])["stdout"]
        container = self.engine.inspect(sandbox["container_id"])
        return body(
            Image=container["Image"],
            Cmd=["sleep", "infinity"],
            Env=variables.split("\0")[:-1],
            WorkingDir=sandbox["settings"]["workdir"],
            Labels={PEER_LABEL: self._name},
            HostConfig={**container["HostConfig"], "Binds": None, "Mounts": None},
        )

    def floor(self, container: str, count: int, *argv: str) -> Turn:
        """A turn of `count` runs that floor.c times inside the container."""
        self.api.upload(container, "/", archive({"floor": self._floor_program.read_bytes()}))
        config = exec_body("/floor", str(count), *argv, AttachStdin=True)
        _, stream = self.api.start_exec(container, config)
        self.callback(stream.close)

        def turn() -> list[float]:
            stream.socket.sendall(b"\n")
            line = b""
            while not line.endswith(b"\n"):
                if not (piece := stream.read_output()):
                    raise RuntimeError("the floor's program ended")
                line += piece
            return [int(nanoseconds) / 1e6 for nanoseconds in line.split()]

        return turn
