"""The `disk` limit where no quota holds it, and full tmpfs mounts. Every write here is bounded."""

import base64
import io
import json
import tarfile

import pytest

from harness import Box, Reply, refused, wait_until

MIB = 1 << 20
KILLED = (137, ["disk"])
UNHARMED = (0, [])
CREATE = "POST /containers/create"


def write(path, mebibytes):
    return f"head -c {mebibytes}M /dev/zero >>{path}"


def outcome(box, command, **params):
    result = box.exec(command, **{"timeout": 30, **params})
    return result["exit_code"], result["limits_hit"]


def fake_quota(proxy, refuses=False):
    def hook(request):
        body = json.loads(request.body)
        quota = body.get("HostConfig", {}).pop("StorageOpt", None) or body.pop("storage_opts", None)
        if quota and refuses:
            return Reply(500, {"message": "--storage-opt is supported only for overlay over xfs"})
        request.body = json.dumps(body).encode()
        return None

    proxy.on(CREATE, hook)


@pytest.fixture
def watched(proxied_daemon, proxy):
    """Makes sandboxes of 32 MiB that have no quota, whatever the real engine could do."""
    fake_quota(proxy)
    client = proxied_daemon().connect()
    return lambda **settings: Box(client).create(**{"disk": "32m", **settings})


@pytest.mark.parametrize("refuses", [False, True], ids=["ignores", "refuses"])
def test_without_a_quota_the_caller_is_told_and_a_writer_is_stopped(proxied_daemon, proxy, refuses):
    fake_quota(proxy, refuses)
    box = Box(proxied_daemon().connect()).create(disk="32m")
    assert "disk" in box.created["unenforced"]
    box.run("sleep 301 &")
    assert outcome(box, f"for i in $(seq 200); do {write('big', 1)}; sleep 0.02; done") == KILLED
    assert 32 * MIB <= int(box.run("stat -c %s big")) < 200 * MIB
    assert "sleep 301" not in box.processes()


def test_a_sandbox_over_its_limit_runs_what_does_not_grow_it(watched):
    box = watched()
    assert outcome(box, f"{write('big', 48)}; sleep 300") == KILLED
    assert outcome(box, "ls -R /usr/bin; echo note >small") == UNHARMED
    assert outcome(box, f"{write('big', 8)}; sleep 300") == KILLED
    assert outcome(box, "rm big") == UNHARMED
    assert outcome(box, write("again", 24)) == UNHARMED
    assert outcome(box, f"{write('again', 16)}; sleep 300") == KILLED


def test_short_commands_add_up(watched):
    box = watched()
    hits = [outcome(box, write(name, 12))[1] for name in "abc"]
    assert hits == [[], [], ["disk"]]


def test_a_writer_in_the_background_is_stopped(watched):
    box = watched()
    gate, release = box.gate()
    box.run(f"({gate}; {write('big', 48)}; exec sleep 302) & echo $! >/dev/shm/pid")
    release()
    status = f"/proc/{box.read('/dev/shm/pid').strip()}"
    wait_until(lambda: not box.exists(status), "the writer to be killed")


DEEP = 'python -c \'import os\nfor _ in range(600): os.mkdir("d"); os.chdir("d")\n{}\''
HIDING_PLACES = {
    "a deleted file": "exec 3>gone; rm gone; head -c 48M /dev/zero >&3",
    "an unreadable folder": f"mkdir -m 300 locked; {write('locked/big', 48)}",
    "a deep tree": DEEP.format('open("big", "wb").write(bytes(48 << 20))'),
    "a backdated file": f"{write('a', 24)}; touch -d 2001-01-01 a; {write('b', 24)}",
    "a killed worker": f"kill -9 -1; {write('big', 48)}",
}


@pytest.mark.parametrize("settings", [{}, {"cap_drop": ["ALL"]}], ids=["capable", "incapable"])
def test_what_is_out_of_sight_counts_too(watched, settings):
    for place, command in HIDING_PLACES.items():
        box = watched(user="1000:1000", **settings)
        assert outcome(box, f"{command}; sleep 300") == KILLED, place


def test_the_watch_works_at_the_limit_of_processes(watched):
    program = """
import os, time
try:
    for _ in range(64):
        if os.fork() == 0:
            time.sleep(300)
except OSError:
    open("big", "wb").write(bytes(48 << 20))
    time.sleep(300)
"""
    assert outcome(watched(pids=24), ["python", "-c", program]) == (137, ["pids", "disk"])


def test_only_the_sandboxs_own_blocks_count_and_each_once(watched, tmp_path):
    box, neighbour = watched(mounts=[f"{tmp_path}:/data"]), watched(disk="1g")
    gate, release = box.gate()
    links = f"{write('a', 20)}; ln a b; ln a c; ln -s /usr d; truncate -s 1G sparse"
    call = box.running(f"{links}; {write('/data/big', 48)}; {gate}")
    neighbour.run(write("big", 48))
    release()
    result = call.result()
    assert (result["exit_code"], result["limits_hit"]) == UNHARMED
    assert box.write("/data/more", "x" * 14 * MIB)["size"] == 14 * MIB


def test_a_write_past_the_limit_fails_and_leaves_the_old_content(watched):
    box = watched(disk="8m")
    box.write("file", "old")
    with refused("file_error", errno="ENOSPC"):
        box.write("file", "x" * 9 * MIB)
    assert (box.read("file"), box.run("ls -A")) == ("old", "file\n")
    box.write("file", "x" * 6 * MIB)
    box.write("file", "y" * 7 * MIB)
    with refused("file_error", errno="ENOSPC"):
        box.write("other", "x" * 2 * MIB)
    box.run("rm file")
    assert box.write("other", "x" * 2 * MIB)["size"] == 2 * MIB


def test_persistent_files_count_in_the_next_sandbox(watched):
    box = watched(persistent=True, user="1000:1000")
    try:
        box.run(write("kept", 24))
        box.call("cleanup")
        box.create(persistent=True, user="1000:1000", disk="32m")
        assert outcome(box, f"{write('more', 16)}; sleep 300") == KILLED
    finally:
        box.call("cleanup", purge=True)


@pytest.mark.parametrize(
    "fill",
    [
        "head -c 200M /dev/zero >{}/fill",
        pytest.param(
            "for ((i = 0; i < 200000; i++)); do : >{}/fill$i || exit; done",
            marks=pytest.mark.not_on("podman", reason="no limit on files, as `warnings` says"),
        ),
    ],
    ids=["data", "empty files"],
)
def test_a_strict_sandbox_with_every_tmpfs_full_can_be_emptied(new_container, fill):
    box = new_container(profile="strict", memory="128m", shm_size="8m")
    assert "disk" not in box.created["unenforced"]
    folders = ["/workspace", "~", "/tmp", "/var/tmp", "/run", "/dev/shm"]
    for folder in folders:
        assert outcome(box, fill.format(folder))[1] == ["disk"], folder
    assert outcome(box, "ls /") == UNHARMED
    assert outcome(box, f"find {' '.join(folders)} -name 'fill*' -delete") == UNHARMED
    assert outcome(box, "echo again >/tmp/file") == UNHARMED


@pytest.mark.parametrize("size", [20_000, 3 * MIB])
def test_an_archive_may_fill_the_limit_and_no_more(watched, size):
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w") as archive:
        for number in range(9 * MIB // size):
            info = tarfile.TarInfo(f"{number % 3}/{number}")
            info.size = size
            archive.addfile(info, io.BytesIO(bytes(size)))
    box = watched(disk="8m")
    box.running("sleep 302")

    with refused("file_error", errno="ENOSPC"):
        box.call("write_archive", path="in", content=base64.b64encode(packed.getvalue()).decode())

    sizes = box.run("find in -type f -printf '%s\\n'").split()
    assert set(sizes) == {str(size)}
    assert 6 * MIB <= len(sizes) * size <= 8 * MIB
    assert "sleep 302" in box.processes()
