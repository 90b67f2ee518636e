"""What a command leaves running, as with `server &`."""

import pytest

from harness import refused, wait_until

MAX_LEFTOVERS = 128


def listed(box):
    return {entry.pop("process"): entry for entry in box.call("list_processes")["processes"]}


@pytest.mark.parametrize("params", [{}, {"session": "s"}, {"login": True}, {"stream": True}])
def test_it_is_listed_and_its_later_output_and_ending_are_kept(box, params):
    wait, release = box.gate()
    command = f"echo early; ({wait}; echo late; echo error >&2; exit 3) &"
    process = box.exec(command, **params)["process"]
    assert listed(box)[process] == {"command": command, "running": True}

    release()
    answer = box.call("follow", process=process)

    assert (answer["stdout"], answer["stderr"], answer["exit_code"]) == ("late\n", "error\n", 3)
    assert not listed(box)[process]["running"]


def test_later_output_on_a_terminal_is_kept(box):
    wait, release = box.gate()
    result = box.exec(f"trap '' HUP; ({wait}; echo late) &", tty={"rows": 24, "cols": 80})
    release()

    assert box.call("follow", process=result["process"])["stdout"] == "late\r\n"


@pytest.mark.parametrize("params", [{}, {"session": "s"}, {"login": True}])
@pytest.mark.parametrize("command", ["true", "echo a | cat", "sleep 0 & wait"])
def test_a_command_that_leaves_nothing_has_no_process(box, command, params):
    assert "process" not in box.exec(command, **params)


def test_a_command_that_is_killed_leaves_nothing(box):
    assert "process" not in box.exec("sleep 300 & sleep 300", timeout=0.1)


@pytest.mark.parametrize(("signal", "code"), [("TERM", 143), ("KILL", 137)])
def test_a_signal_reaches_all_of_it_and_nothing_else(box, signal, code):
    other = box.exec("sleep 300 &")["process"]
    process = box.exec("sleep 301 & setsid sleep 301 >/dev/null 2>&1 &")["process"]

    box.call("signal", process=process, signal=signal)

    assert box.call("follow", process=process)["exit_code"] == code
    assert listed(box)[other]["running"]
    box.call("signal", process=other)


def test_what_a_spawned_process_leaves_is_a_process_too(box):
    wait, release = box.gate()
    spawned = box.call("spawn", command=f"({wait}; echo late) &")["process"]
    process = box.call("follow", process=spawned)["process"]
    release()

    assert box.call("follow", process=process)["stdout"] == "late\n"


def test_it_is_still_reached_when_its_worker_is_killed_but_its_exit_code_is_unknown(new_container):
    box = new_container()
    result = box.exec("echo $PPID; sleep 302 &")
    worker, process = result["stdout"].strip(), result["process"]
    box.run(f"kill -9 {worker}")
    wait_until(lambda: not box.exists(f"/proc/{worker}"), "the worker is gone")
    assert listed(box)[process]["running"]

    box.call("signal", process=process, signal="KILL")
    answer = box.call("follow", process=process)

    assert not answer["running"]
    assert "exit_code" not in answer
    assert "sleep 302" not in box.processes()


def test_they_have_their_own_bound_and_take_no_room_from_spawn(new_box):
    box = new_box()
    ended = box.call("spawn", command="echo kept")["process"]
    processes = [box.exec("sleep 300 &")["process"] for _ in range(MAX_LEFTOVERS)]
    assert "process" not in box.exec("sleep 300 &")
    for _ in range(255):
        box.call("spawn", argv=["true"])
    assert box.call("follow", process=ended)["stdout"] == "kept\n"

    box.call("signal", process=processes[7])
    box.call("follow", process=processes[7])

    assert "process" in box.exec("sleep 300 &")
    with refused("not_found"):
        box.call("follow", process=processes[7])
