"""
Removes the sandboxes of a program that has died since its daemon restarted. Each line of input is
a JSON array of `hold`, `forget` or `end`, a socket, a task id and its `created_at`. What is still
held ends with the input.
"""

import json
import socket
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from typing import Any

PATIENCE = 60
RETRY_INTERVAL = 0.2


def call(path: str, method: str, **params: str) -> Any:
    request = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
    with socket.socket(socket.AF_UNIX) as connection:
        connection.settimeout(PATIENCE)
        connection.connect(path)
        connection.sendall(f"{json.dumps(request)}\n".encode())
        with connection.makefile("rb") as lines:
            return json.loads(lines.readline())["result"]


def remove(path: str, task_id: str, created_at: str, deadline: float) -> None:
    while True:
        try:
            for each in call(path, "list")["sandboxes"]:
                if (each["task_id"], each["created_at"]) == (task_id, created_at):
                    call(path, "cleanup", task_id=task_id)
            return
        except (OSError, ValueError, KeyError):
            if time.monotonic() > deadline:
                return
            time.sleep(RETRY_INTERVAL)


def main() -> None:
    held: set[tuple[str, str, str]] = set()
    with ThreadPoolExecutor(8) as pool:
        for verb, path, task_id, created_at in map(json.loads, sys.stdin):
            sandbox = path, task_id, created_at
            if verb == "hold":
                held.add(sandbox)
            else:
                held.discard(sandbox)
            if verb == "end":
                pool.submit(remove, *sandbox, time.monotonic() + PATIENCE)
        for sandbox in held:
            pool.submit(remove, *sandbox, time.monotonic() + PATIENCE)


if __name__ == "__main__":
    main()
