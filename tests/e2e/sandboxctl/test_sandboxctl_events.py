"""`events` and `stats`."""

import json
import os
import pty

from harness import wait_until


def test_events_prints_a_line_for_each_and_keeps_text_as_text(sandboxctl, new_container):
    box = new_container(labels={"run": "7"})
    box.exec(": '\n\x1b[2J\u202e'; exit 3")
    created, command = sandboxctl("events", box.task_id).stdout.decode().splitlines()
    assert created.split()[1:4] == [box.task_id, "created", 'labels={"run":"7"}']
    assert r"""command=": '\n\u001B[2J\u202e'; exit 3" user=""" in command
    assert "caller=" not in command
    assert " caller=uid:" in sandboxctl("events", box.task_id, "--all").stdout.decode()
    assert " exit_code=3 reason=exited " in command
    lines = sandboxctl("events", box.task_id, "--json").stdout.splitlines()
    assert list(map(json.loads, lines)) == box.call("events")["events"]


def test_events_follows_until_it_is_ended(sandboxctl, new_container):
    box = new_container(labels={"followed": "yes"})
    with sandboxctl.start("events", "-f", "-l", "followed=yes") as following:
        try:
            assert b" created " in following.stdout.readline()
            box.run("true")
            assert b" command=true " in following.stdout.readline()
        finally:
            following.terminate()


def test_stats_prints_once_for_a_script_and_is_no_use_of_the_sandbox(sandboxctl, new_container):
    box = new_container(memory="256m")
    used = box.call("inspect")["last_used_at"]
    header, row = sandboxctl("stats", box.task_id).stdout.decode().splitlines()
    assert header.split()[:3] == ["TASK", "STATE", "CPU"]
    assert row.split()[:2] == [box.task_id, "ready"]
    assert "MiB / 256.0 MiB" in row or "KiB / 256.0 MiB" in row
    assert box.call("inspect")["last_used_at"] == used

    box.call("spawn", command="while :; do :; done", timeout=60)
    line = json.loads(sandboxctl("stats", box.task_id, "--json").stdout)
    assert line["usage"]["cpu"] is None or line["cpu_percent"] > 0
    assert sandboxctl("stats", "missing").returncode == 125


def test_stats_redraws_on_a_terminal(sandboxctl, container):
    ours, theirs = pty.openpty()
    screen = bytearray()

    def count_tables():
        screen.extend(os.read(ours, 4096))
        return screen.count(b"\x1b[H\x1b[JTASK")

    with sandboxctl.start("stats", container.task_id, stdout=theirs) as live:
        os.close(theirs)
        try:
            wait_until(lambda: count_tables() >= 2, "it has drawn twice")
        finally:
            live.terminate()
            os.close(ours)
    assert container.task_id.encode() in screen


def test_cleanup_takes_a_condition(sandboxctl, new_container):
    box = new_container()
    assert b"with that container" in sandboxctl("cleanup", box.task_id, "--container-id=x").stderr
    done = sandboxctl("cleanup", box.task_id, "--container-id", box.container_id, "--json")
    assert json.loads(done.stdout)["usage"]["commands"] == 0
