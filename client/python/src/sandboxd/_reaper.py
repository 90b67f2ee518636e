"""
Removes the sandboxes of a program that has died since its daemon restarted. Each line of input is
a JSON array of `hold`, `forget` or `end`, a socket, a task id, its `created_at`, and a key or null.
What is still held ends with the input.
"""

import json
import socket
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from typing import Any

PATIENCE = 60
RETRY_INTERVAL = 0.2


def call(path: str, key: str | None, method: str, **params: str) -> Any:
    first = [] if key is None else [("authenticate", {"key": key})]
    with socket.socket(socket.AF_UNIX) as connection:
        connection.settimeout(PATIENCE)
        connection.connect(path)
        with connection.makefile("rb") as lines:
            for name, values in [*first, (method, params)]:
                request = {"jsonrpc": "2.0", "id": 1, "method": name, "params": values}
                connection.sendall(f"{json.dumps(request)}\n".encode())
                result = json.loads(lines.readline())["result"]
            return result


def remove(path: str, task_id: str, created_at: str, key: str | None, deadline: float) -> None:
    while True:
        try:
            for each in call(path, key, "list")["sandboxes"]:
                if (each["task_id"], each["created_at"]) == (task_id, created_at):
                    call(path, key, "cleanup", task_id=task_id)
            return
        except (OSError, ValueError, KeyError):
            if time.monotonic() > deadline:
                return
            time.sleep(RETRY_INTERVAL)


def main() -> None:
    held: set[tuple[str, str, str, str | None]] = set()
    with ThreadPoolExecutor(8) as pool:
        for verb, path, task_id, created_at, key in map(json.loads, sys.stdin):
            sandbox = path, task_id, created_at, key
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
