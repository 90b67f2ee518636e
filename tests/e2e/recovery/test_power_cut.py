"""What reaches the disk, and in which order. disk.c watches the syncs, and stalls them."""

import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from harness import Box, refused, wait_until


class Disk:
    def __init__(self, library, folder):
        self.log, self.stall, self.fail = folder / "log", folder / "stall", folder / "fail"
        self.log.touch()
        self.env = {
            "LD_PRELOAD": str(library),
            "ASAN_OPTIONS": "verify_asan_link_order=0",
            "DISK_LOG": str(self.log),
            "DISK_STALL": str(self.stall),
            "DISK_FAIL": str(self.fail),
        }

    def events(self):
        lines = (line.split(" ", 1) for line in self.log.read_text().splitlines())
        return [(what, Path(path)) for what, path in lines]

    def saw(self, *wanted):
        """Whether these came in this order."""
        events = iter(self.events())
        return all(event in events for event in wanted)

    def forget(self):
        self.log.write_text("")


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    path = tmp_path_factory.mktemp("disk") / "disk.so"
    source = Path(__file__).with_name("disk.c")
    subprocess.run(["cc", "-D_GNU_SOURCE", "-shared", "-fPIC", "-o", path, source], check=True)
    return path


@pytest.fixture
def disk(library, tmp_path):
    return Disk(library, tmp_path)


@pytest.fixture
def daemon(new_daemon, disk, busybox):
    config = f"[daemon]\non_stop = keep\n[profile standard]\nimage = {busybox}"
    yield new_daemon(config, env=disk.env)
    disk.stall.unlink(missing_ok=True)


def only(daemon, pattern):
    (path,) = daemon.state_dir.glob(pattern)
    return path


def wait_for_sync(disk, path):
    events = ("named", path), ("synced", path), ("synced", path.parent)
    wait_until(lambda: disk.saw(*events), f"{path} is synced")


def test_the_id_and_its_directory_are_on_the_disk_before_any_call(daemon, disk):
    state = daemon.state_dir
    assert disk.saw(
        ("synced", state.parent),
        ("synced", state / "draft"),
        ("named", state / "id"),
        ("synced", state),
    )


def test_records_are_synced_in_groups_and_no_call_waits_for_that(daemon, disk):
    client, folder = daemon.connect(), daemon.state_dir / "sandboxes"
    disk.stall.touch()
    boxes = [Box(client).create() for _ in range(4)]
    assert boxes[0].run("echo on") == "on\n"
    disk.stall.unlink()
    for record in folder.iterdir():
        wait_for_sync(disk, record)
    assert disk.events().count(("synced", folder)) in (1, 2)

    disk.forget()
    boxes[0].call("cleanup")
    wait_until(lambda: disk.saw(("synced", folder)), "the removal is synced")


def test_a_cut_that_empties_an_updated_record_loses_only_the_update(daemon, disk):
    box = Box(daemon.connect()).create(labels={"k": "old"})
    box.write("file", "kept")
    record = only(daemon, "sandboxes/*")
    wait_for_sync(disk, record)
    disk.stall.touch()
    for value in ("new", "newer"):
        box.call("update", labels={"k": value})
    daemon.kill()
    record.write_text("")
    disk.stall.unlink()
    daemon.start()

    box.client = daemon.connect()
    assert (box.read("file"), box.call("inspect")["settings"]["labels"]) == ("kept", {"k": "old"})
    box.call("update", labels={"k": "last"})
    wait_until(lambda: list(record.parent.iterdir()) == [record], "the earlier record is dropped")


def test_a_snapshot_is_on_the_disk_before_its_answer_and_before_the_old_one_goes(daemon, disk):
    box = Box(daemon.connect()).create()
    box.call("snapshot", name="s")
    old = only(daemon, "snapshots/*")
    box.call("snapshot", name="s")
    new = only(daemon, "snapshots/*.json")
    assert disk.saw(
        ("synced", new.with_suffix(".unwanted")),
        ("named", new),
        ("synced", new.parent),
        ("named", old.with_suffix(".unwanted")),
    )
    box.client.call("delete_snapshot", name="s")
    assert disk.saw(("named", new.with_suffix(".unwanted")), ("synced", new.parent))


def test_a_snapshot_s_archive_is_on_the_disk_before_its_record(daemon, disk):
    Box(daemon.connect()).create(profile="strict").call("snapshot", name="s")
    record = only(daemon, "snapshots/*.json")
    [partial] = {path for _, path in disk.events() if path.suffix == ".partial"}
    assert disk.saw(
        ("synced", partial),
        ("named", record.with_suffix(".tar")),
        ("synced", record.parent),
        ("named", record),
    )


@pytest.mark.parametrize("backend", ["docker", "local"])
def test_an_archive_that_is_cut_short_leaves_nothing_and_its_source_running(
    new_daemon, disk, backend
):
    def stored():
        return list((daemon.state_dir / "snapshots").iterdir())

    def begin():
        call = box.client.start("snapshot", task_id=box.task_id, name="s")
        wait_until(lambda: any(path.stat().st_size for path in stored()), "the archive flows")
        return call

    def assert_is_as_before():
        assert (stored(), box.client.call("list_snapshots")["snapshots"]) == ([], [])
        ticks = box.read("/dev/shm/ticks")
        wait_until(lambda: box.read("/dev/shm/ticks") != ticks, "its processes run")

    daemon = new_daemon(f"[daemon]\nbackend = {backend}", env=disk.env)
    box = Box(daemon.connect()).create(profile="strict")
    box.call("spawn", command="while :; do echo >> /dev/shm/ticks; sleep 0.02; done")
    box.run("yes | head -c 96M > big")
    # However fast the archive flows, it cannot be finished.
    disk.stall.touch()
    try:
        call = begin()
        call.cancel()
        with refused("cancelled"):
            call.result()
        assert_is_as_before()
        begin()
        daemon.kill()
    finally:
        disk.stall.unlink()
    (daemon.state_dir / "snapshots" / "of-a-lost-record.tar").touch()
    daemon.start()
    box = Box(daemon.connect(), box.task_id)
    assert_is_as_before()


@pytest.mark.parametrize("ending", ["failure", "cleanup"])
def test_a_snapshot_that_does_not_reach_the_disk_leaves_the_old_one(daemon, disk, ending):
    def is_drafted():
        return any(path.stat().st_size > 2 for path in daemon.state_dir.glob("*/*.unwanted"))

    box = Box(daemon.connect()).create()
    box.call("snapshot", name="s")
    old = only(daemon, "snapshots/*")
    disk.stall.touch()
    with ThreadPoolExecutor() as pool:
        taking = pool.submit(Box(daemon.connect(), box.task_id).call, "snapshot", name="s")
        try:
            wait_until(is_drafted, "the snapshot waits for the disk")
            if ending == "failure":
                disk.fail.touch()
            else:
                box.call("cleanup")
        finally:
            disk.stall.unlink()
        with refused("internal", "cannot sync") if ending == "failure" else refused("cancelled"):
            taking.result()
    disk.fail.unlink(missing_ok=True)
    wait_until(lambda: list(old.parent.iterdir()) == [old], "the new image is removed")
