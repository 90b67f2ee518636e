"""
What is particular to gVisor: make test ENGINE=gvisor. That engine has runsc under the names
`direct` (--overlay2=none), `overlaid` (gVisor's default) and `all-overlaid`.
"""

import contextlib

import pytest

from harness import Box, Daemon, refused, wait_until
from harness.images import busybox_program
from harness.programs import run

REMEDY = "--overlay2=none"
MIB = 1 << 20


@pytest.fixture(scope="module", autouse=True)
def _needs_gvisor(engine):
    if not {"direct", "overlaid", "all-overlaid"} <= engine.get("/info")["Runtimes"].keys():
        pytest.skip("only with ENGINE=gvisor")


@pytest.fixture
def make(new_container, busybox):
    return lambda runtime, **params: new_container(runtime=runtime, **{"image": busybox, **params})


def warned(box, *words):
    return any(all(word in warning for word in words) for warning in box.created["warnings"])


def lose(engine, box):
    engine.kill(box.container_id)
    wait_until(lambda: box.call("inspect")["state"] == "lost", "the sandbox is lost")


@pytest.mark.parametrize("runtime", ["overlaid", "all-overlaid"])
def test_a_snapshot_has_the_files_in_the_overlay(make, new_container, engine, runtime):
    box = make(runtime)
    box.run("echo a > here; echo b > /tmp/there; echo c > /etc/also; rm /bin/yes")
    assert box.call("snapshot", name=box.task_id)["excluded"] == []
    copy = new_container(snapshot=box.task_id)
    with refused("unsupported", "read_only"):
        new_container(snapshot=box.task_id, profile="strict")
    box.client.call("delete_snapshot", name=box.task_id)
    for _ in range(2):
        assert copy.run("cat here /tmp/there /etc/also; test ! -e /bin/yes") == "a\nb\nc\n"
        lose(engine, copy)
        assert copy.create().created["created"]


def test_a_sandbox_whose_files_ended_with_it_is_made_anew_by_the_next_daemon_too(
    new_daemon, engine, busybox
):
    daemon = new_daemon()
    with daemon.connect() as client:
        box = Box(client).create(runtime="overlaid", image=busybox)
        lose(engine, box)
    daemon.kill()
    daemon.start()
    with daemon.connect() as client:
        again = Box(client, box.task_id).create()
        assert (again.created["created"], again.created["revived"]) == (True, False)
        assert again.created["settings"]["runtime"] == "overlaid"
        assert again.run("echo alive") == "alive\n"


def test_without_the_overlay_a_revival_and_a_snapshot_have_every_file(make, new_container, engine):
    box = make("direct")
    box.run("echo a > here; echo b > /tmp/there")
    assert not warned(box, REMEDY)
    assert not warned(box, "/tmp")
    lose(engine, box)
    assert box.create().created["revived"]
    assert box.run("cat here /tmp/there") == "a\nb\n"
    assert box.call("snapshot", name=box.task_id)["excluded"] == []
    assert new_container(snapshot=box.task_id).run("cat here /tmp/there") == "a\nb\n"
    box.client.call("delete_snapshot", name=box.task_id)


def test_a_tmp_that_gvisor_puts_in_memory_is_named_and_saved(make, new_container, images):
    no_tmp = images.scratch({"/bin": None, "/bin/sh": busybox_program().read_bytes()})
    box = make("direct", image=no_tmp)
    assert warned(box, "/tmp in memory")
    box.write("/tmp/there", "kept")
    assert box.call("snapshot", name=box.task_id)["excluded"] == []
    assert new_container(snapshot=box.task_id).read("/tmp/there") == "kept"
    box.client.call("delete_snapshot", name=box.task_id)


def test_an_overlay_on_volumes_is_told_to_defeat_persistent(make):
    box = make("all-overlaid", persistent=True)
    box.call("cleanup", purge=True)
    assert "persistent" in box.created["unenforced"]
    assert warned(box, "`persistent`", REMEDY)


@pytest.mark.parametrize("runtime", ["overlaid", "direct"])
def test_disk_stops_a_writer_and_admits_what_fits(make, runtime):
    box = make(runtime, disk="8m")
    box.write("fits", "x" * 6 * MIB)
    assert box.exec("rm fits")["limits_hit"] == []
    result = box.exec("dd if=/dev/zero of=/tmp/big bs=1M count=32 && sleep 20")
    assert (result["limits_hit"], result["exit_code"]) == (["disk"], 137)
    assert box.exec("rm /tmp/big")["exit_code"] == 0


def test_limits_that_end_the_sandbox_are_unenforced_and_cpu_time_is_null(make):
    box = make("direct")
    assert {"memory", "pids"} <= set(box.created["unenforced"])
    assert warned(box, "`memory`", "whole sandbox")
    assert box.exec("true")["usage"]["cpu"] is None
    assert box.call("inspect")["usage"]["cpu"] is None


def test_signals_to_pid_1_and_writes_to_its_streams_do_no_harm(make):
    box = make("direct")
    box.run("for name in TERM INT HUP QUIT USR1 PIPE SEGV TSTP; do kill -$name 1; done")
    box.run("for fd in 0 1 2; do echo a line for the log > /proc/1/fd/$fd; done")
    assert box.exec("kill $$; sleep 20")["exit_code"] == 143
    assert warned(box, "kill -9 1")


def test_the_check_names_the_remedy(busybox):
    profile = f"image = {busybox}\nruntime = overlaid\n"
    config = f"[profile standard]\n{profile}[profile strict]\n{profile}"
    with contextlib.closing(Daemon(config)) as daemon:
        variables = {**daemon.env, "TMPDIR": str(daemon.directory)}
        done = run("sandboxd", "--check", *daemon.flags, env=variables)
    assert done.returncode == 0, done
    assert REMEDY in done.stdout.decode()
    assert "cgroup controller" not in done.stdout.decode()
