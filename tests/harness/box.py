"""One task's sandbox, as seen through one connection."""

import secrets
from collections.abc import Callable
from typing import Any

from harness.client import Call, Client


class Box:
    def __init__(self, client: Client, task_id: str | None = None) -> None:
        self.client = client
        self.task_id = task_id or f"task-{secrets.token_hex(6)}"
        # The answer to the last create().
        self.created: Any = None

    def create(self, **params: Any) -> "Box":
        self.created = self.call("create", **params)
        return self

    @property
    def container_id(self) -> str:
        return str(self.created["container_id"])

    def call(self, method: str, /, **params: Any) -> Any:
        return self.client.call(method, task_id=self.task_id, **params)

    def start(self, command: str | list[str], **params: Any) -> Call:
        """Sends an `exec`: a string is its `command`, and a list its `argv`."""
        params["command" if isinstance(command, str) else "argv"] = command
        return self.client.start("exec", task_id=self.task_id, **params)

    def running(self, command: str, **params: Any) -> Call:
        """Streams a command, and returns once its shell has started."""
        return self.start(f"echo running; {command}", stream=True, **params).wait_for(b"running\n")

    def exec(self, command: str | list[str], **params: Any) -> Any:
        return self.start(command, **params).result()

    def run(self, command: str | list[str], **params: Any) -> str:
        """The output of a command that must succeed."""
        result = self.exec(command, **params)
        if result["exit_code"] != 0:
            raise AssertionError(f"{command!r:.200} failed: {result!r:.2000}")
        return str(result["stdout"])

    def write(self, path: str, content: str, **params: Any) -> Any:
        return self.call("write_file", path=path, content=content, **params)

    def read(self, path: str, **params: Any) -> str:
        return str(self.call("read_file", path=path, **params)["content"])

    def exists(self, path: str) -> bool:
        return bool(self.exec(["test", "-e", path])["exit_code"] == 0)

    def processes(self) -> list[str]:
        """The command line of each process in the sandbox."""
        return self.run(["ps", "-e", "-ww", "-o", "args="]).splitlines()

    def gate(self) -> tuple[str, Callable[[], object]]:
        """Shell text that waits, and a function that lets it go on."""
        path = f"/tmp/gate-{secrets.token_hex(6)}"
        return f"until [ -e {path} ]; do sleep 0.02; done", lambda: self.write(path, "")
