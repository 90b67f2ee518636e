"""The daemon serves other calls while a file system or a name server does not answer."""

import json
import subprocess
from contextlib import contextmanager
from pathlib import Path

import pytest

from harness import Box, Daemon, refused, wait_until

LOCAL = "[daemon]\nbackend = local\n"


class Hang:
    """Controls hang.c, in a daemon that has `env`."""

    def __init__(self, library, folder):
        self.wanted, self.hung = folder / "hang", folder / "hung"
        self.wanted.touch()
        self.hung.touch()
        self.env = {
            "LD_PRELOAD": str(library),
            "ASAN_OPTIONS": "verify_asan_link_order=0",
            "HANG": str(self.wanted),
            "HUNG": str(self.hung),
        }

    @contextmanager
    def on(self, name):
        self.wanted.write_text(str(name))
        try:
            yield
        finally:
            self.wanted.write_text("")

    def count(self):
        return self.hung.stat().st_size

    def wait(self):
        wait_until(self.count, "a call hangs")


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    path = tmp_path_factory.mktemp("hang") / "hang.so"
    source = Path(__file__).with_name("hang.c")
    subprocess.run(["cc", "-D_GNU_SOURCE", "-shared", "-fPIC", "-o", path, source], check=True)
    return path


@pytest.fixture
def hang(library, tmp_path):
    return Hang(library, tmp_path)


def test_a_local_sandbox_starts_while_a_resolver_thread_holds_a_lock(hang):
    with Daemon(LOCAL, env=hang.env) as daemon, hang.on("slow.test"):
        client = daemon.connect()
        asking = Box(client).create(allow_hosts=["slow.test"])
        asking.call("spawn", argv=["curl", "http://slow.test/"])
        hang.wait()
        assert Box(client).create().call("exec", command="echo up")["stdout"] == "up\n"


@pytest.mark.parametrize(
    ("config", "hangs", "params"),
    [
        (LOCAL, "data", {"mounts": ["{}/data:/data:ro"]}),
        ("", "seccomp.json", {"security_opt": ["seccomp={}/seccomp.json"]}),
        ("[daemon]\npersist_dir = {}/data\n", "data", {"persistent": True}),
    ],
    ids=["local mount", "seccomp profile", "persist_dir"],
)
def test_a_create_whose_files_hang_delays_no_other(hang, tmp_path, config, hangs, params):
    (tmp_path / "data").mkdir(0o755)
    (tmp_path / "seccomp.json").write_text('{"defaultAction": "SCMP_ACT_ALLOW"}')
    params = json.loads(json.dumps(params).replace("{}", str(tmp_path)))
    with Daemon(config.format(tmp_path), env=hang.env) as daemon:
        client = daemon.connect()
        with hang.on(tmp_path / hangs):
            slow = client.start("create", task_id="slow", **params)
            hang.wait()
            assert Box(client).create().run("echo served") == "served\n"
            assert slow.answer is None
        assert slow.result()["created"]
        client.call("cleanup", task_id="slow", purge=True)


def test_a_mount_source_that_hangs_holds_up_only_its_own_connection(hang):
    with Daemon("[policy]\nmounts = /usr/share\n", env=hang.env) as daemon:
        box = Box(daemon.connect(54321))
        with hang.on("/usr/share"):
            slow = box.client.start("create", task_id=box.task_id, mounts=["/usr/share:/d:ro"])
            behind = box.start("test -d /d")
            hang.wait()
            assert Box(daemon.connect()).create().run("echo served") == "served\n"
        assert slow.result()["created"]
        assert behind.result()["exit_code"] == 0


def test_commands_wait_in_order_for_an_env_file_that_hangs_and_others_are_served(hang, tmp_path):
    file = tmp_path / "env"
    file.write_text("KEY=old\n")
    with Daemon(f"{LOCAL}env_file = {file}\n", env=hang.env) as daemon:
        client = daemon.connect()
        box, other = Box(client).create(forward_env=["KEY"]), Box(client).create()
        assert box.run("echo $KEY") == "old\n"
        with hang.on(file):
            first = box.start("echo $KEY; cd /usr", session="one")
            second = box.start("pwd", session="one")
            hang.wait()
            assert other.run("echo served") == "served\n"
            assert first.answer is None
            file.write_text("KEY=new\n")
        assert [first.result()["stdout"], second.result()["stdout"]] == ["new\n", "/usr\n"]


def test_cancelled_reads_leave_a_bounded_number_of_threads(hang, tmp_path):
    file = tmp_path / "env"
    file.write_text("KEY=value\n")
    with Daemon(f"{LOCAL}env_file = {file}\n", env=hang.env) as daemon:
        box = Box(daemon.connect()).create(forward_env=["KEY"])
        with hang.on(file):
            for _ in range(8):
                with refused("deadline_exceeded"):
                    box.exec("true", timeout=0.05)
            wait_until(lambda: hang.count() >= 4, "four reads hang")
            assert len(list(Path(f"/proc/{daemon.process.pid}/task").iterdir())) == 1 + 4
        assert box.run("echo $KEY") == "value\n"
