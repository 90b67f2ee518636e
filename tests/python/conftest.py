import os
import re
import secrets
import sys
from pathlib import Path

import pytest

from harness import program
from sandboxd import Sandbox

os.environ["MSWEA_SILENT_STARTUP"] = "1"


@pytest.fixture(scope="module", autouse=True)
def surroundings(daemon, tmp_path_factory):
    """Programs find the shared daemon and the built programs, and write to no real home."""
    home = tmp_path_factory.mktemp("home")
    folders = [Path(sys.executable).parent, program("sandboxd").parent, os.environ["PATH"]]
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SANDBOXD_SOCKET", str(daemon.socket))
        patch.setenv("PATH", ":".join(map(str, folders)))
        for name in ("XDG_DATA_HOME", "XDG_CONFIG_HOME"):
            patch.setenv(name, str(home))
        patch.setenv("INSPECT_DISPLAY", "none")
        yield
    daemon.check_health()


@pytest.fixture(scope="module")
def sandbox(surroundings):
    with Sandbox() as sandbox:
        yield sandbox


@pytest.fixture
def tasks(client):
    """Gives the ids of the shared daemon's tasks."""
    return lambda: {each["task_id"] for each in client.call("list")["sandboxes"]}


@pytest.fixture(scope="module")
def e2b_key(daemon, shared_gateways):
    """Points E2B's SDKs at the shared gateway, with the key of a new caller, which it gives."""
    url = shared_gateways(False).url
    with daemon.connect() as admin, pytest.MonkeyPatch.context() as patch:
        made = admin.call("create_key", caller=f"e2b-{secrets.token_hex(4)}")
        for name in [name for name in os.environ if re.match(r"(?i)e2b_|\w+_proxy$", name)]:
            patch.delenv(name)
        patch.setenv("E2B_API_URL", url)
        patch.setenv("E2B_SANDBOX_URL", url)
        patch.setenv("E2B_API_KEY", made["key"])
        # So that no mistake can lead to E2B's own servers.
        patch.setenv("E2B_DOMAIN", "localhost")
        yield made["key"]
        with daemon.connect() as client:
            client.call("authenticate", key=made["key"])
            for sandbox in client.call("list")["sandboxes"]:
                client.call("cleanup", task_id=sandbox["task_id"])
            for snapshot in client.call("list_snapshots")["snapshots"]:
                client.call("delete_snapshot", name=snapshot["name"])
        admin.call("delete_key", id=made["id"])
    shared_gateways(False).check_health()


@pytest.fixture
def e2b_client(daemon, e2b_key):
    """That caller, on the daemon's socket."""
    with daemon.connect() as client:
        client.call("authenticate", key=e2b_key)
        yield client
