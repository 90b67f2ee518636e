"""Every way in which a command ends is one `command` event."""

import json
import shlex

import pytest

from harness import Box, Repository, WebServer, refused, wait_until

ENDING = ("exit_code", "reason", "elapsed", "limits_hit")


class Trail:
    """The commands of a sandbox that end from now on."""

    def __init__(self, box):
        self.box = box
        self.cursor = box.call("events")["cursor"]

    def all(self):
        events = self.box.call("events", cursor=self.cursor)["events"]
        return [event for event in events if event["type"] == "command"]

    def one(self):
        (event,) = wait_until(self.all, "a command has ended")
        return event


@pytest.fixture
def trail(box):
    return Trail(box)


@pytest.mark.parametrize(
    ("command", "params", "reason"),
    [
        ("exit 3", {}, "exited"),
        ("cd /tmp", {"session": "recorded"}, "exited"),
        ("kill -9 $$", {}, "signaled"),
        ("sleep 600", {"timeout": 0.3}, "timeout"),
        (["/missing"], {}, "not_started"),
    ],
)
def test_an_event_says_what_the_result_said(box, trail, command, params, reason):
    result = box.exec(command, **params)
    (event,) = trail.all()
    assert event["reason"] == reason
    assert [event[name] for name in ENDING] == [result[name] for name in ENDING]
    assert event["user"] == box.call("inspect")["settings"]["user"]


def test_argv_is_quoted_as_a_shell_would_need(box, trail):
    argv = ["echo", "", "two words", "it's", "$HOME", "a\nb", "é*", "--plain=1"]
    box.run(argv)
    assert trail.one()["command"] == shlex.join(argv)


@pytest.mark.parametrize("command", [": " + "€" * 3000, [":", "€" * 3000]])
def test_a_long_command_is_cut_between_characters(box, trail, command):
    box.exec(command)
    text = trail.one()["command"]
    assert 4093 < len(text.encode()) <= 4096
    assert text.endswith("€")


def test_no_event_holds_a_variable_or_input_or_output(new_box):
    box = new_box(env={"A": "secret-a"})
    said = box.run('echo "$A $B"; cat', env={"B": "secret-b"}, stdin="secret-c")
    box.call("follow", **box.call("spawn", command="env; cat", env={"B": "secret"}, stdin="secret"))
    box.call("cleanup")
    assert said.count("secret") == 3
    assert len(box.call("events")["events"]) == 4
    assert "secret" not in json.dumps(box.call("events"))


@pytest.mark.parametrize("how", ["cancel", "hang up"])
def test_a_command_that_its_caller_gives_up_is_cancelled(backend_daemon, box, trail, how):
    with backend_daemon.connect() as client:
        running = Box(client, box.task_id).running("sleep 600")
        if how == "cancel":
            running.cancel()
            running.result()
    assert (trail.one()["exit_code"], trail.one()["reason"]) == (130, "cancelled")


def test_a_call_that_fails_in_the_sandbox_names_its_error(box, trail):
    with refused("file_error"):
        box.exec("true", cwd="/missing")
    event = trail.one()
    assert (event["exit_code"], event["reason"], event["error"]) == (None, "error", "file_error")


def test_files_and_looks_are_no_commands(box, trail):
    box.write("file", "text")
    box.call("inspect")
    box.call("list_processes")
    assert trail.all() == []


@pytest.mark.parametrize(
    ("params", "ending"),
    [
        ({"command": "seq 100000; exit 4"}, (4, "exited")),
        ({"command": "sleep 600", "timeout": 0.1}, (124, "timeout")),
        ({"argv": ["/missing"]}, (127, "not_started")),
    ],
)
def test_a_spawned_process_is_an_event_though_nobody_follows_it(box, trail, params, ending):
    process = box.call("spawn", **params)
    assert (trail.one()["exit_code"], trail.one()["reason"]) == ending
    assert box.call("follow", **process)["exit_code"] == ending[0]
    assert len(trail.all()) == 1


def test_a_cleanup_ends_and_counts_what_still_runs(new_box):
    box = new_box()
    box.call("spawn", command="sleep 600")
    box.running("sleep 601")
    usage = box.call("cleanup")["usage"]
    _, *commands, removed = box.call("events")["events"]
    assert [each["reason"] for each in commands] == ["cancelled", "cancelled"]
    assert removed["usage"] == usage
    assert usage["commands"] == 2


def test_each_call_on_a_repository_is_one_command_without_credentials(container, tmp_path):
    Repository(tmp_path / "project.git").commit({"test_it.py": "def test_it():\n    assert 0\n"})
    trail, path = Trail(container), "/tmp/recorded"
    with WebServer(tmp_path) as server:
        container.call("clone_repo", repo=f"http://me:secret@{server.host}/project.git", path=path)
    container.call("run_tests", path=path, tests=["test_it.py"], args=["-k", "it or not it"])
    container.call("diff", path=path)
    assert [(each["command"], each["exit_code"]) for each in trail.all()] == [
        (f"clone_repo {server.url}/project.git HEAD", 0),
        ("pytest -k 'it or not it' test_it.py", 1),
        ("diff", 0),
    ]


@pytest.mark.not_on("gvisor", reason="a stop would lose its files")
def test_a_spawned_process_outlasts_a_pause_and_is_cancelled_by_a_stop(backend_daemon, new_box):
    box = new_box()
    wait, go_on = box.gate()
    box.call("spawn", command=wait)
    box.call("spawn", command="sleep 600")
    trail = Trail(box)
    box.call("pause")
    assert b" paused " in backend_daemon.sandboxctl("stats", box.task_id).stdout
    go_on()
    assert trail.one()["reason"] == "exited"
    box.call("stop")
    assert [each["reason"] for each in trail.all()] == ["exited", "cancelled"]
    box.call("resume")
    assert box.call("cleanup")["usage"]["commands"] == 2
    kinds = [each["type"] for each in box.call("events")["events"] if each["type"] != "command"]
    assert kinds == ["created", "paused", "resumed", "stopped", "resumed", "removed"]
