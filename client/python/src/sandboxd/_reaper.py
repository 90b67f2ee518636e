"""
Removes the sandboxes of a program that has died since its daemon or gateway restarted. Each line of
input is a JSON array of `hold`, `forget` or `end`, and the fields of an Identity. What is still
held ends with the input.
"""

import contextlib
import http.client
import json
import socket
import ssl
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from typing import Any

PATIENCE = 60
RETRY_INTERVAL = 0.2


def encode(method: str, params: dict[str, Any]) -> bytes:
    request = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
    return f"{json.dumps(request)}\n".encode()


def ask_socket(path: str, key: str | None, request: bytes) -> Any:
    first = [] if key is None else [encode("authenticate", {"key": key})]
    with socket.socket(socket.AF_UNIX) as connection:
        connection.settimeout(PATIENCE)
        connection.connect(path)
        with connection.makefile("rb") as lines:
            for line in [*first, request]:
                connection.sendall(line)
                result = json.loads(lines.readline())["result"]
            return result


def ask_gateway(url: list[Any], key: str | None, request: bytes) -> Any:
    """By POST, which needs no package."""
    _, is_secure, host, port, path, ca_file = url
    connection = http.client.HTTPConnection(host, port, timeout=PATIENCE)
    if is_secure:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        if ca_file:
            context.load_verify_locations(ca_file)
        else:
            context.load_default_certs()
        connection = http.client.HTTPSConnection(host, port, timeout=PATIENCE, context=context)
    with contextlib.closing(connection):
        connection.request("POST", path, request, {"Authorization": f"Bearer {key}"})
        return json.load(connection.getresponse())["result"]


def remove(identity: list[Any], deadline: float) -> None:
    path, task_id, created_at, key, url = identity

    def call(method: str, **params: str) -> Any:
        request = encode(method, params)
        return ask_gateway(url, key, request) if url else ask_socket(path, key, request)

    while True:
        try:
            for each in call("list")["sandboxes"]:
                if (each["task_id"], each["created_at"]) == (task_id, created_at):
                    call("cleanup", task_id=task_id)
            return
        except (OSError, ValueError, KeyError, http.client.HTTPException):
            if time.monotonic() > deadline:
                return
            time.sleep(RETRY_INTERVAL)


def main() -> None:
    held: dict[str, list[Any]] = {}
    with ThreadPoolExecutor(8) as pool:
        for verb, *identity in map(json.loads, sys.stdin):
            if verb == "hold":
                held[repr(identity)] = identity
            else:
                held.pop(repr(identity), None)
            if verb == "end":
                pool.submit(remove, identity, time.monotonic() + PATIENCE)
        for identity in held.values():
            pool.submit(remove, identity, time.monotonic() + PATIENCE)


if __name__ == "__main__":
    main()
