"""
Limits and usage, which differ with the host's cgroups and file system. `make test ENGINE=vm` runs
this file under emulation, so it keeps to BusyBox, small sizes and few sandboxes.
"""

import pytest

from harness import Box, refused, wait_until

pytestmark = pytest.mark.not_on("gvisor", reason="its own kernel holds and counts the limits")

MIB = 1 << 20
LIMITS = {"memory": "64m", "pids": 32, "disk": "16m"}
SPIN = "end=$(($(date +%s) + 4)); while [ $(date +%s) -lt $end ]; do :; done"


def allocate(mebibytes):
    return f"dd if=/dev/zero bs={mebibytes}M count=1"


def write(path, mebibytes):
    return f"dd if=/dev/zero of={path} bs=1M count={mebibytes}"


def outcome(box, command):
    result = box.exec(command)
    return result["exit_code"], result["limits_hit"]


def usage(box):
    return box.call("inspect")["usage"]


@pytest.fixture(scope="module")
def in_vm(engine):
    """The one host whose quota and AppArmor are known without the daemon's word for them."""
    return "sandboxd.host=vm" in (engine.get("/info")["Labels"] or [])


@pytest.fixture(scope="module")
def small(daemon, busybox):
    with daemon.connect() as client:
        box = Box(client).create(image=busybox, **LIMITS)
        yield box
        box.call("cleanup")


@pytest.fixture
def with_quota(small, in_vm):
    if not in_vm and "disk" in small.created["unenforced"]:
        pytest.skip("this engine has no disk quota")
    yield small
    small.run("rm -f big")


def test_the_vm_holds_every_limit_with_cgroup_v2_systemd_and_apparmor(small, engine, in_vm):
    if not in_vm:
        pytest.skip("only with ENGINE=vm")
    assert (small.created["unenforced"], small.created["warnings"]) == ([], [])
    assert engine.get("/info")["CgroupDriver"] == "systemd"
    assert small.run("stat -f -c %t /sys/fs/cgroup") == "63677270\n"  # CGROUP2_SUPER_MAGIC
    assert small.run("cat /proc/self/attr/current") == "docker-default (enforce)\n"


def test_a_command_over_the_memory_is_killed_and_the_sandbox_lives(small):
    assert outcome(small, f"{allocate(128)} >/dev/null") == (137, ["memory"])
    assert outcome(small, f"{allocate(16)} >/dev/null") == (0, [])
    assert small.call("inspect")["container_id"] == small.container_id


def test_forks_fail_at_the_limit_of_pids(small):
    forks = "(for n in $(seq 64); do sleep 600 & echo $! >>/dev/shm/pids; done)"
    result = small.exec(f"{forks}; while read pid; do kill $pid; echo $pid; done </dev/shm/pids")
    assert result["limits_hit"] == ["pids"]
    assert 16 < len(result["stdout"].split()) < 32
    wait_until(lambda: usage(small)["pids"] < 8, "the processes are gone")
    assert outcome(small, "true") == (0, [])


def test_a_spinner_is_held_to_its_cpus_and_both_usages_count_it(new_container, busybox):
    box = new_container(image=busybox, cpus=0.2)
    before = usage(box)["cpu"]
    result = box.exec(SPIN)
    spent = result["usage"]["cpu"]
    assert 0 < spent < 0.3 * result["elapsed"]
    assert 0.8 * spent <= usage(box)["cpu"] - before < spent + 5


def test_a_quota_fails_the_write_and_kills_nothing(with_quota):
    box = with_quota
    result = box.exec(f"{write('big', 32)}; echo $?")
    assert (result["stdout"], result["limits_hit"]) == ("1\n", ["disk"])
    assert "No space left on device" in result["stderr"]
    assert 14 * MIB <= int(box.run("stat -c %s big")) <= 16 * MIB
    assert outcome(box, "rm big") == (0, [])
    assert outcome(box, write("big", 8)) == (0, [])


def test_a_quota_refuses_write_file_and_keeps_the_old_content(with_quota):
    box = with_quota
    box.write("kept", "old")
    box.run(write("big", 15))
    with refused("file_error", errno="ENOSPC"):
        box.write("kept", "x" * 2 * MIB)
    assert box.read("kept") == "old"


def test_a_volume_is_outside_any_quota_so_its_writer_is_killed(new_container, images):
    box = new_container(image=images.busybox(changes=["VOLUME /data"]), disk="16m")
    assert "disk" in box.created["unenforced"]
    assert outcome(box, f"{write('/data/big', 24)}; sleep 600") == (137, ["disk"])


def test_a_command_s_usage_has_its_own_memory(small):
    assert 24 * MIB <= small.exec(f"{allocate(24)} >/dev/null")["usage"]["max_rss"] < 32 * MIB
    assert small.exec("true")["usage"]["max_rss"] < 8 * MIB


def test_the_sandbox_s_usage_follows_its_processes(small):
    before = usage(small)
    # dd keeps its buffer while the pipe is full.
    call = small.start(f"{allocate(24)} | (head -c 1; echo held; sleep 600)", stream=True)
    call.wait_for(b"held")
    during = usage(small)
    call.cancel()
    call.outcome()
    assert before["memory"] < 24 * MIB <= during["memory"] <= 64 * MIB
    assert 1 <= before["pids"] < during["pids"]
    wait_until(lambda: usage(small)["memory"] < 24 * MIB, "the memory is free")


def test_the_peak_of_memory_outlasts_the_command(new_container, busybox):
    box = new_container(image=busybox)
    assert usage(box)["peak_memory"] < 48 * MIB
    box.run(f"{allocate(48)} >/dev/null")
    after = usage(box)
    assert after["memory"] < 48 * MIB <= after["peak_memory"] < 96 * MIB


def test_the_use_of_the_disk_follows_what_is_written_and_removed(small):
    small.run(write("some", 6))
    assert 6 * MIB <= usage(small)["disk"] < 8 * MIB
    small.run("rm some")
    wait_until(lambda: usage(small)["disk"] < MIB, "the space is free")
