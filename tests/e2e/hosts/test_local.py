"""What is particular to `backend = local`. No daemon here can reach an engine."""

import os
import shutil
import signal
from pathlib import Path

import pytest

from harness import Box, Daemon, refused, wait_until

MIB = 1 << 20
CONFIG = "[daemon]\nbackend = local\n"
NO_ENGINE = "unix:///nonexistent"
ORDINARY_UID = 54321
ROOT_S_SANDBOX_UID = 65530

# Runs a copy of the daemon as an ordinary user, who may not be able to reach the build.
AS_ORDINARY_USER = f"""
folder=$(dirname "$3")
cp "$1" "$folder/sandboxd" && chown {ORDINARY_UID} "$folder" && shift
exec setpriv --reuid {ORDINARY_UID} --regid {ORDINARY_UID} --clear-groups "$folder/sandboxd" "$@"
"""


def local_daemon(user, config=""):
    launcher = ["sh", "-c", AS_ORDINARY_USER, "sh"] if user == "ordinary" else []
    return Daemon(CONFIG + config, docker_host=NO_ENGINE, launcher=launcher)


@pytest.fixture(scope="module", params=["root", "ordinary"] if os.geteuid() == 0 else ["self"])
def user(request):
    return request.param


@pytest.fixture(scope="module")
def host_uid(user):
    return {"root": ROOT_S_SANDBOX_UID, "ordinary": ORDINARY_UID, "self": os.geteuid()}[user]


@pytest.fixture(scope="module")
def local(user):
    with local_daemon(user) as daemon:
        yield daemon


@pytest.fixture
def make(local):
    with local.connect() as client:
        yield lambda **params: Box(client).create(cleanup_on_disconnect=True, **params)


@pytest.fixture
def host_folder(local, host_uid):
    """A folder that sandboxes may write to, holding the file `precious`."""
    folder = local.directory / "host"
    folder.mkdir()
    (folder / "precious").write_text("kept")
    os.chown(folder, host_uid, -1)
    yield folder
    shutil.rmtree(folder)


def children(pid):
    return Path(f"/proc/{pid}/task/{pid}/children").read_text().split()


def status_of(text):
    return {name: value.split() for name, value in (n.split(":", 1) for n in text.splitlines())}


def size_of(box, path):
    return int(box.run(f"echo $(($(stat -f -c '%b * %S' {path})))"))


def state_of(box):
    return {s["task_id"]: s["state"] for s in box.client.call("list")["sandboxes"]}[box.task_id]


def kill(daemon, box):
    os.kill(daemon.bubblewrap(box.container_id), signal.SIGKILL)
    wait_until(lambda: state_of(box) == "lost", "the sandbox is lost")


def test_status_names_bubblewrap(local):
    engine = local.connect().call("status")["engine"]
    assert engine["available"]
    assert engine["version"].startswith("bubblewrap ")


def test_a_sandbox_has_no_capability_and_is_never_the_host_s_root(local, make, host_uid):
    box = make()
    status = status_of(box.run("cat /proc/self/status"))
    assert {int(status[f"Cap{kind}"][0], 16) for kind in ("Eff", "Prm", "Bnd", "Amb")} == {0}
    assert (status["NoNewPrivs"], status["Seccomp"]) == (["1"], ["2"])
    (guest,) = children(local.bubblewrap(box.container_id))
    assert status_of(Path(f"/proc/{guest}/status").read_text())["Uid"] == [str(host_uid)] * 4
    assert os.getsid(int(guest)) == int(guest)
    for kind in ("cgroup", "ipc", "mnt", "net", "pid", "user", "uts"):
        path = f"/proc/self/ns/{kind}"
        assert box.run(["readlink", path]).strip() != str(Path(path).readlink())
    assert box.exec("unshare --user true")["exit_code"] == 1


def test_a_sandbox_sees_little_of_the_host_and_cannot_change_it(local, make):
    box = make()
    assert box.run("find /home /run /sys /tmp /root -mindepth 1 2>/dev/null; true") == ""
    assert not any(map(box.exists, ("/etc/shadow", "/etc/machine-id", str(local.socket))))
    assert box.run("cut -d: -f1 /etc/passwd").split() == ["root", "nobody"]
    assert "DOCKER_HOST" not in box.run("env")
    for path in ("/usr/new", "/etc/new", "/dev/new"):
        with refused("file_error", errno="EROFS"):
            box.write(path, "x")


def test_the_only_network_is_loopback_and_the_hostname_resolves(make):
    box = make()
    assert len(box.read("/proc/net/route").splitlines()) <= 1
    script = (
        "from socket import *; server = create_server((gethostname(), 0))\n"
        "print(create_connection(server.getsockname()).getpeername()[0])"
    )
    assert box.run(["python3", "-c", script]) == "127.0.1.1\n"


def test_the_filter_refuses_a_socket_family_that_no_namespace_holds(make):
    result = make().exec(["python3", "-c", "from socket import *; socket(AF_VSOCK)"])
    assert "Address family not supported" in result["stderr"]


def test_what_is_not_held_is_named(make):
    box = make()
    assert sorted(box.created["unenforced"]) == ["cap_add", "cpus", "disk", "memory", "pids"]
    assert not box.call("create", **box.created["settings"])["created"]
    assert make(profile="strict", cpus=0, memory=0, pids=0, disk=0).created["unenforced"] == []


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("image", "debian"),
        ("dockerfile_dir", "/usr"),
        ("run_entrypoint", True),
        ("runtime", "runsc"),
        ("security_opt", ["apparmor=other"]),
        ("network", "bridge"),
        ("mounts", ["/usr:/data:z"]),
        ("user", "postgres"),
    ],
)
def test_a_setting_that_cannot_be_honoured_is_refused_by_name(make, name, value):
    with refused("unsupported", name, param=name):
        make(**{name: value})


def test_the_user_is_the_one_asked_for_and_the_only_one(make):
    box = make(user="12:34", workdir="~/project")
    assert box.run("touch a ~/b; id -u; id -g; pwd") == "12\n34\n/home/sandbox/project\n"
    with refused("unsupported"):
        box.exec("true", user="root")


def test_strict_writes_only_to_memory_of_a_bounded_size(make):
    box = make(profile="strict", memory="256m", tmpfs=["/cache:size=8m,noexec"])
    with refused("file_error", errno="EROFS"):
        box.write("/new", "x")
    runs = {"/workspace": 0, "~": 0, "/tmp": 0, "/var/tmp": 126, "/run": 126, "/cache": 126}
    for folder, exit_code in runs.items():
        box.run(f"cp /bin/true {folder} && test $(stat -f -c %T {folder}) = tmpfs")
        assert box.exec(f"{folder}/true")["exit_code"] == exit_code
    assert (size_of(box, "/cache"), size_of(box, "/dev/shm")) == (8 * MIB, 64 * MIB)
    assert sum(size_of(box, folder) for folder in [*runs, "/dev/shm"]) <= 192 * MIB
    assert "No space left" in box.exec("touch /cache/{1..600}")["stderr"]


def test_the_watch_stops_a_command_that_writes_past_disk(make):
    box = make(disk="16m")
    result = box.exec("head -c 64M /dev/urandom >large; sleep 300", timeout=20)
    assert (result["exit_code"], result["limits_hit"]) == (137, ["disk"])
    box.run("rm large")


def test_mounts_show_the_host_s_folders_files_and_volumes(make, host_folder):
    mounts = [f"{host_folder}:/workspace", f"{host_folder}:/a/b:ro", "shared:/volume"]
    box = make(mounts=[*mounts, f"{host_folder}/precious:/etc/given"])
    box.run("echo new >new; echo shared >/volume/file")
    assert (host_folder / "new").read_text() == box.read("/a/b/new") == "new\n"
    assert box.read("/etc/given") == "kept"
    with refused("file_error", errno="EROFS"):
        box.write("/a/b/other", "x")
    assert make(mounts=["shared:/other"]).read("/other/file") == "shared\n"
    with refused("invalid_params", param="mounts"):
        make(mounts=[f"{host_folder}/missing:/data"])


@pytest.mark.parametrize("in_persist_dir", [False, True])
def test_persistent_files_outlive_cleanup_until_they_are_purged(user, in_persist_dir):
    with local_daemon(user) as daemon:
        if in_persist_dir:
            daemon.configure(f"{CONFIG}persist_dir = {daemon.directory}/kept")
            daemon.restart()
        place = daemon.directory / ("kept" if in_persist_dir else "state")
        box = Box(daemon.connect()).create(persistent=True)
        box.run("echo work >lasting; echo home >~/lasting; touch /tmp/passing")
        box.call("cleanup")
        assert len(list(place.rglob("lasting"))) == 2
        assert box.create(persistent=True).run("cat lasting ~/lasting; ls /tmp") == "work\nhome\n"
        box.call("cleanup", purge=True)
        assert list(place.rglob("lasting")) == []


def test_a_sandbox_is_adopted_after_a_kill_and_a_stray_is_removed(user):
    with local_daemon(user) as daemon:
        box, stray = (Box(daemon.connect()).create(env={"A": "kept"}) for _ in range(2))
        box.run("sleep 350 &")
        (stray_guest,) = children(daemon.bubblewrap(stray.container_id))
        daemon.kill()
        (daemon.state_dir / "sandboxes" / f"{stray.container_id}.json").unlink()
        daemon.start()
        box.client = daemon.connect()
        assert box.run("echo $A") == "kept\n"
        assert "sleep 350" in box.processes()
        wait_until(lambda: daemon.containers() == {box.container_id}, "the stray is gone")
        assert not Path(f"/proc/{stray_guest}").exists()


def test_a_lost_sandbox_is_revived_with_its_files(local, make):
    box = make()
    box.run("mkdir /opt; echo x | tee file ~/file /tmp/file /opt/file")
    call = box.running("sleep 351")
    kill(local, box)
    with refused("sandbox_lost", cause="died"):
        call.result()
    assert box.call("create")["revived"]
    assert box.run("cat file ~/file /tmp/file /opt/file") == "x\n" * 4
    assert "sleep 351" not in box.processes()


def test_a_revival_follows_no_link_that_the_sandbox_left(local, make, host_folder):
    box = make(tmpfs=["/srv/cache"])
    box.run(f"mv /srv /moved && ln -s {host_folder} /srv")
    kill(local, box)
    assert (
        "/srv/cache"
        in box.client.start("create", task_id=box.task_id).outcome()["error"]["message"]
    )
    assert [path.name for path in host_folder.iterdir()] == ["precious"]


def test_cleanup_removes_any_tree_follows_no_link_and_leaves_no_process(local, make, host_folder):
    box = make(mounts=[f"{host_folder}:/workspace/mounted"])
    deep = "import os\nfor _ in range(3000): os.mkdir('deep'); os.chdir('deep')"
    box.run(["python3", "-c", deep])
    box.run(f"mkdir -p a/b; ln -s {host_folder} a/b/link; chmod 0 a/b a /tmp; setsid sleep 352 &")
    box.call("cleanup")
    assert box.container_id not in local.containers()
    assert (host_folder / "precious").read_text() == "kept"
    wait_until(lambda: children(local.process.pid) == [], "every child is reaped")


def assert_unavailable(daemon, *words):
    client = daemon.connect()
    engine = client.call("status")["engine"]
    assert not engine["available"]
    assert all(word in engine["problem"] for word in words)
    with refused("engine_unavailable", *words):
        client.call("create", task_id="t")


def test_a_missing_bubblewrap_is_named_and_found_once_it_is_installed(tmp_path):
    with Daemon(CONFIG, docker_host=NO_ENGINE, env={"PATH": str(tmp_path)}) as daemon:
        assert_unavailable(daemon, "install", "bubblewrap")
        (tmp_path / "bwrap").symlink_to(shutil.which("bwrap"))
        assert Box(daemon.connect()).create().run("echo alive") == "alive\n"


def test_forbidden_user_namespaces_are_named_with_the_remedy():
    forbid = 'echo 0 >/proc/sys/user/max_user_namespaces && exec "$@"'
    launcher = [
        "unshare",
        "--map-user=1000",
        "--map-group=1000",
        "--keep-caps",
        "sh",
        "-c",
        forbid,
        "sh",
    ]
    with Daemon(CONFIG, docker_host=NO_ENGINE, launcher=launcher) as daemon:
        assert_unavailable(daemon, "user.max_user_namespaces")


def test_the_e2b_profile_has_its_user(shared_daemons):
    with shared_daemons("local").connect() as client:
        box = Box(client).create(profile="e2b")
        who = box.run("echo $(id -un) $(id -gn) $HOME $PWD; touch made")
        box.call("cleanup")
    assert who == "user user /home/user /home/user\n"
