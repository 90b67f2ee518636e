"""`audit_log`, on disks that work and on those that do not."""

import json
import os
import signal
import stat
from pathlib import Path

import pytest

from harness import Box, wait_until

HOSTILE = ': \'\n{"type":"forged"}\r\x1b[2J\x7f\x9b\u2028\u202e\''
LONG = ": " + "x" * 4000


@pytest.fixture
def audited(new_daemon):
    """Gives a daemon with that log, and a sandbox. The back end makes no difference to the log."""

    def start(path, **options):
        daemon = new_daemon(f"[daemon]\nbackend = local\naudit_log = {path}", **options)
        return daemon, Box(daemon.connect()).create()

    return start


def lines_of(path):
    text = path.read_text() if path.exists() else ""
    return [json.loads(line) for line in text[: text.rfind("\n") + 1].splitlines()]


def wait_for_lines(path, count):
    wait_until(lambda: len(lines_of(path)) >= count, f"the log has {count} lines")
    return lines_of(path)


def wait_for_log(daemon, words):
    wait_until(lambda: words in daemon.log(), f"the daemon says {words}")


def test_every_event_is_appended_as_a_line_of_plain_text(audited, tmp_path):
    path = tmp_path / "audit"
    path.write_text('{"type": "earlier"}\n')
    path.chmod(0o644)
    daemon, box = audited(path)
    box.run(HOSTILE)
    events = box.call("events")["events"]
    daemon.stop()
    earlier, *logged, last = lines_of(path)
    assert (earlier["type"], logged, last["type"]) == ("earlier", events, "removed")
    assert logged[1]["command"] == HOSTILE
    assert set(path.read_bytes()) <= {ord("\n"), *range(0x20, 0x7F)}
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    assert "audit" not in daemon.log()


def test_sighup_reopens_the_file_even_if_the_configuration_is_bad(audited, tmp_path):
    path = tmp_path / "audit"
    daemon, box = audited(path)
    wait_for_lines(path, 1)
    rotated = path.rename(tmp_path / "audit.1")
    box.run(": before")
    wait_for_lines(rotated, 2)
    daemon.config_file.write_text(daemon.config_file.read_text() + "nonsense\n")
    daemon.process.send_signal(signal.SIGHUP)
    wait_until(path.exists, "the log is reopened")
    box.run(": after")
    assert [each["command"] for each in wait_for_lines(path, 1)] == [": after"]
    assert stat.S_IMODE(path.stat().st_mode) == 0o600


def test_a_reload_switches_the_log_off_and_on(audited, tmp_path):
    daemon, box = audited(tmp_path / "first")
    wait_for_lines(tmp_path / "first", 1)
    for reloads, key in enumerate(["", f"audit_log = {tmp_path}/second"], 1):
        daemon.configure(f"[daemon]\nbackend = local\n{key}")
        daemon.process.send_signal(signal.SIGHUP)
        wait_until(lambda n=reloads: daemon.log().count("was reloaded") == n, "it has reloaded")
        box.run(f": {reloads}")
    assert [each["command"] for each in wait_for_lines(tmp_path / "second", 1)] == [": 2"]
    assert len(lines_of(tmp_path / "first")) == 1


def test_a_log_that_cannot_be_opened_stops_the_start(audited, tmp_path):
    with pytest.raises(AssertionError, match=r"cannot open the `audit_log` .*No such file"):
        audited(tmp_path / "missing/audit")


def test_a_device_that_is_full_stalls_nothing_and_the_loss_is_counted(audited):
    mode = os.stat("/dev/full").st_mode
    daemon, box = audited("/dev/full")
    wait_for_log(daemon, "No space left")
    box.run("true")
    daemon.stop()
    assert "the audit log /dev/full lost 3 events" in daemon.log()
    assert os.stat("/dev/full").st_mode == mode


def test_a_pipe_that_is_not_read_stalls_nothing_and_catches_up(audited, tmp_path):
    os.mkfifo(path := tmp_path / "audit")
    daemon, box = audited(path)
    with open(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb", buffering=0) as pipe:
        received = bytearray()

        def count_lines():
            received.extend(pipe.read() or b"")
            return received.count(b"\n")

        for _ in range(30):
            box.run(LONG)
        wait_until(lambda: count_lines() == 31, "the log has caught up")
        for _ in range(30):
            box.run(LONG)
        daemon.stop()
        whole = count_lines()
    assert all(json.loads(line) for line in received.splitlines()[:whole])
    assert f"lost {62 - whole} events" in daemon.log()


def test_a_disk_that_fills_up_keeps_whole_lines_and_loses_none(audited, tmp_path):
    script = 'mount -t tmpfs -o size=32k none "$0" && head -c 24k /dev/zero >"$0/hog" && exec "$@"'
    unshare = ["unshare", "--mount", *(["--map-root-user"] if os.geteuid() else [])]
    daemon, box = audited(tmp_path / "audit", launcher=[*unshare, "sh", "-c", script, tmp_path])
    disk = Path(f"/proc/{daemon.process.pid}/root{tmp_path}")
    for _ in range(4):
        box.run(LONG)
    wait_for_log(daemon, "No space left")
    wait_until(lambda: (disk / "audit").read_text().endswith("\n"), "no line is broken")
    (disk / "hog").unlink()
    assert wait_for_lines(disk / "audit", 5) == box.call("events")["events"]
    wait_for_log(daemon, "is written again")
