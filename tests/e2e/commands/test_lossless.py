"""What lets a client that keeps no state follow a background process: pids, tags and pacing."""

import base64

import pytest

from harness import Client, refused

LINES = 1_000_000


def follow(box, process, client=None, **params):
    return (client or box.client).start(
        "follow", task_id=box.task_id, process=process, stream=True, encoding="raw", **params
    )


def test_a_process_has_its_real_pid_and_its_tag(box):
    spawned = box.call("spawn", command="echo $$", tag="é" * 2048, details=True)
    assert int(box.call("follow", process=spawned["process"])["stdout"]) == spawned["pid"]
    listed = box.call("list_processes", details=True)["processes"][-1]
    assert (listed["pid"], listed["tag"]) == (spawned["pid"], "é" * 2048)
    assert "pid" not in box.call("spawn", argv=["/nowhere"], details=True)
    assert list(box.call("spawn", command="true")) == ["process"]
    with refused("invalid_params", param="tag"):
        box.call("spawn", command="true", tag="x" * 4097)


@pytest.mark.parametrize("terminal", [{}, {"tty": {"rows": 24, "cols": 80}}])
def test_a_lossless_process_waits_for_a_follower_that_comes_late(box, terminal):
    expected = "".join(f"{n}\n" for n in range(1, LINES + 1)).encode()
    command = f"stty -onlcr; seq {LINES}" if terminal else f"seq {LINES} >&2 & seq {LINES}; wait"
    process = box.call("spawn", command=command, lossless=True, **terminal)["process"]
    assert box.call("follow", process=process, timeout=0.2)["running"]
    call = follow(box, process)
    assert call.result()["dropped"] == 0
    assert call.output() == expected
    assert call.output("stderr") == (b"" if terminal else expected)


def test_what_is_still_in_the_pipe_at_the_end_is_kept_too_until_it_is_streamed(box):
    size = (1 << 20) + 30_000
    process = box.call("spawn", command=f"head -c {size} /dev/zero", lossless=True)["process"]
    whole = box.call("follow", process=process, encoding="base64")
    assert (len(base64.b64decode(whole["stdout"])), whole["dropped"]) == (1 << 20, 30_000)
    call = follow(box, process)
    assert (call.result()["dropped"], len(call.output())) == (0, size)
    assert box.call("follow", process=process)["dropped"] == size


def test_a_lossless_process_runs_freely_once_its_follower_has_gone(backend_daemon, box):
    command = "echo ready; head -c 50M /dev/zero"
    process = box.call("spawn", command=command, lossless=True)["process"]
    with Client(backend_daemon.socket) as other:
        follow(box, process, other).wait_for(b"ready")
    assert box.call("follow", process=process, encoding="base64")["exit_code"] == 0


def test_unread_goes_on_where_the_last_stream_stopped(box):
    process = box.call("spawn", command="echo one; read; echo two", stream_input=True)["process"]
    assert follow(box, process).wait_for(b"one\n").cancel()
    box.call("input", process=process, data="\n")
    assert box.call("follow", process=process, unread=True)["stdout"] == "two\n"
    assert box.call("follow", process=process)["stdout"] == "one\ntwo\n"
