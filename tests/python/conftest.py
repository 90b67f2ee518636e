import os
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
