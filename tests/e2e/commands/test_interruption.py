"""Timeouts and `cancel`, and commands that resist them."""

import pytest

from harness import Box, refused, wait_until

# Long enough for a command to reach its first wait on a busy machine.
TIMEOUT = 2


def ending(result):
    return result["exit_code"], result["reason"]


def test_a_timeout_kills_all_that_the_command_started_and_nothing_else(box):
    box.run("sleep 299 &")
    neighbour = box.running("cat", stream_input=True)
    result = box.exec(
        "setsid sleep 300 & (nohup sleep 301 &); trap '' TERM; echo hi; sleep 302", timeout=TIMEOUT
    )
    assert (*ending(result), result["stdout"]) == (124, "timeout", "hi\n")
    assert [p for p in box.processes() if p.startswith("sleep")] == ["sleep 299"]
    neighbour.feed(eof=True)
    assert ending(neighbour.result()) == (0, "exited")


def test_cancel_kills_a_tree_however_it_detached_itself(box):
    call = box.running(
        "(setsid env -i sh -c 'trap \"\" TERM; sleep 330 &' <&- >&- 2>&- &); sleep 331"
    )
    sleeps = {"sleep 330", "sleep 331"}
    wait_until(lambda: sleeps <= set(box.processes()), "both sleeps run")
    assert call.cancel()
    assert ending(call.result()) == (130, "cancelled")
    assert sleeps.isdisjoint(box.processes())


def test_a_cancelled_command_answers_with_its_output_so_far(box):
    call = box.start("echo out; echo error >&2; sleep 332")
    wait_until(lambda: "sleep 332" in box.processes(), "the sleep runs")
    assert call.cancel()
    result = call.result()
    assert (*ending(result), result["stdout"]) == (130, "cancelled", "out\n")
    assert result["stderr"].startswith("error\n")


def test_every_process_gets_sigterm_and_its_grace_to_clean_up(box):
    script = 'trap "sleep $2; echo $1 tidied; exit" TERM; echo $1 ready; while :; do sleep .1; done'
    box.write("polite", script)
    command = "setsid sh polite child 1.5 & exec sh polite parent 0"
    call = box.start(command, stream=True, kill_grace=300)
    call.wait_for(b"child ready").wait_for(b"parent ready").cancel()
    assert ending(call.result()) == (130, "cancelled")
    assert b"parent tidied" in call.output()
    assert b"child tidied" in call.output()


def test_a_command_that_ignores_sigterm_lasts_for_its_grace(box):
    call = box.start("trap '' TERM; echo deaf; sleep 300", stream=True, kill_grace=1.5)
    call.wait_for(b"deaf").cancel()
    assert call.result()["elapsed"] >= 1.5


def test_cancel_of_a_call_that_has_ended_is_false(box):
    call = box.start("true")
    call.result()
    assert not call.cancel()
    assert box.client.call("cancel", request="never made") == {"cancelled": False}


def test_exec_timeout_is_the_default_and_a_call_overrides_it(new_box):
    box = new_box(exec_timeout=0.5)
    assert ending(box.exec("sleep 300")) == (124, "timeout")
    calls = [box.start("sleep 0.8", timeout=timeout) for timeout in (0, 30)]
    assert [ending(call.result()) for call in calls] == [(0, "exited")] * 2


def test_a_timeout_kills_a_command_whose_caller_does_not_read(box, backend_daemon):
    with backend_daemon.connect() as client:
        call = Box(client, box.task_id).running("yes stalled", timeout=TIMEOUT)
        wait_until(lambda: "yes stalled" in box.processes(), "the flood runs")
        wait_until(lambda: "yes stalled" not in box.processes(), "the flood is killed")
        result = call.result()
    assert ending(result) == (124, "timeout")
    assert len(call.output()) == result["stdout_bytes"]


@pytest.mark.parametrize(
    "command", ["kill -9 -1", "kill -9 $PPID", "kill -STOP $PPID", "kill 1", "kill -STOP 1 $$"]
)
def test_a_command_that_signals_what_runs_it_leaves_the_sandbox_usable(new_box, command):
    box = new_box()
    box.start(command, timeout=TIMEOUT).outcome()
    assert box.run("echo alive") == "alive\n"


@pytest.mark.parametrize("cause", ["cancel", "cleanup", "lifetime"])
def test_a_cancelled_command_or_call_says_what_caused_that(new_box, cause):
    box = new_box()
    process = box.call("spawn", command="echo up; sleep 300")["process"]
    follow = box.client.start("follow", task_id=box.task_id, process=process, stream=True)
    follow.wait_for(b"up\n")
    command = box.running("sleep 300")

    if cause == "cancel":
        command.cancel()
        follow.cancel()
    elif cause == "cleanup":
        box.call("cleanup")
    else:
        box.client.start("update", task_id=box.task_id, max_lifetime=0.001)

    assert (command.result()["reason"], command.result()["cause"]) == ("cancelled", cause)
    with refused("cancelled", cause=cause):
        follow.result()
