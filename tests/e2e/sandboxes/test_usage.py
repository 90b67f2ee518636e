"""The peak of a sandbox's memory, and its use of the disk."""

from harness import wait_until

MIB = 1 << 20


def usage(box):
    return box.call("inspect")["usage"]


def disk(box):
    """On a busy machine, measuring can outlast one `inspect`."""
    return wait_until(lambda: {usage(box)["disk"]} - {None}, "the disk is measured").pop()


def test_peak_memory_outlasts_the_process_that_used_it(new_container):
    box = new_container()
    assert usage(box)["peak_memory"] < 100 * MIB

    box.run(["python3", "-c", f"b'x' * {100 * MIB}"])

    assert usage(box)["memory"] < 100 * MIB <= usage(box)["peak_memory"]


def test_disk_follows_what_is_written_and_removed(new_container):
    box = new_container()
    assert disk(box) < 5 * MIB

    box.run("head -c 10M /dev/urandom >a; head -c 10M /dev/urandom >/opt/b")
    assert 20 * MIB <= disk(box) < 25 * MIB

    box.call("remove", path="a")
    assert 10 * MIB <= disk(box) < 15 * MIB


def test_disk_is_not_known_without_a_limit(new_container):
    assert usage(new_container(disk=0))["disk"] is None
