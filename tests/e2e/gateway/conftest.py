import secrets

import pytest

from harness import Box


@pytest.fixture(scope="session")
def remote_caller(daemon):
    """The key of a caller of these tests' own, and the id of a sandbox that it has."""
    with daemon.connect() as admin, daemon.connect() as client:
        made = admin.call("create_key", caller=f"remote-{secrets.token_hex(4)}")
        client.call("authenticate", key=made["key"])
        box = Box(client).create()
        yield made, box.task_id
        client.call("cleanup", task_id=box.task_id)
        admin.call("delete_key", id=made["id"])


@pytest.fixture
def key(remote_caller):
    return remote_caller[0]["key"]


@pytest.fixture
def task(remote_caller):
    return remote_caller[1]


@pytest.fixture
def http(gateway, key):
    with gateway.http(key) as http:
        yield http


@pytest.fixture
def websocket(gateway, key):
    with gateway.websocket(key) as websocket:
        yield websocket


@pytest.fixture
def direct(daemon, key):
    """The same caller, on the daemon's socket."""
    with daemon.connect() as client:
        client.call("authenticate", key=key)
        yield client


@pytest.fixture
def is_running(direct, task):
    """Whether a process of the caller's sandbox has that text in its command line."""
    script = "cat /proc/[0-9]*/cmdline 2>/dev/null | tr '\\0' ' '"
    return lambda text: text in direct.call("exec", task_id=task, command=script)["stdout"]
