"""An `input` that fails never leaves a hole that those behind it close over."""

import json

import pytest

from harness import Box, refused


def line(target, **params):
    request = {"jsonrpc": "2.0", "id": 1, "method": "input", "params": target | params}
    return json.dumps(request).encode() + b"\n"


FAULTS = {
    "bad base64": lambda target: line(target, data="!", encoding="base64"),
    "half a surrogate pair": lambda target: line(target, data="\ud800"),
    "a wrong type": lambda target: line({"data": 7} | target),
    "an unknown parameter": lambda target: line({"dta": "x"} | target),
    "no target": lambda target: line({}, data="x"),
    "a notification": lambda target: line(target, data=7).replace(b'"id": 1, ', b""),
    "not UTF-8": lambda target: line(target, data="?").replace(b"?", b"\xff"),
    "not a request": lambda target: line(target, data="x").replace(b"2.0", b"1.0"),
}
every_fault = pytest.mark.parametrize("fault", FAULTS.values(), ids=FAULTS)


def feed_around(box, fault, **target):
    box.client.call("input", data="head", **target)
    box.client.send_raw(fault(target))
    return [box.client.start("input", **target, **p) for p in ({"data": "tail"}, {"eof": True})]


@every_fault
@pytest.mark.parametrize("append", [False, True])
def test_a_write_fails_and_the_old_content_stays(box, fault, append):
    box.write("file", "old")
    params = {"task_id": box.task_id, "path": "file", "append": append, "stream_input": True}
    write = box.client.start("write_file", **params)

    feed_around(box, fault, request=write.id)

    with refused("cancelled", "input was refused"):
        write.result()
    assert box.read("file") == "old"


@every_fault
def test_a_command_is_cancelled_and_sees_no_end_of_its_input(box, fault):
    command = "trap '' TERM; echo up; cat; echo the end"
    call = box.start(command, stream=True, stream_input=True, kill_grace=0.1).wait_for(b"up\n")

    feed_around(box, fault, request=call.id)

    assert call.result()["reason"] == "cancelled"
    assert b"up\nhead".startswith(call.output())


@every_fault
def test_a_process_takes_no_more_from_that_connection(box, backend_daemon, fault):
    process = box.call("spawn", command="cat", stream_input=True)["process"]

    for call in feed_around(box, fault, task_id=box.task_id, process=process):
        with refused("invalid_params", "hole"):
            call.result()

    with backend_daemon.connect() as other:
        Box(other, box.task_id).call("input", process=process, data=" and the rest", eof=True)
    assert box.call("follow", process=process)["stdout"] == "head and the rest"


def test_input_behind_one_that_times_out_does_not_reach_the_process(box):
    wait, release = box.gate()
    process = box.call("spawn", command=f"{wait}; tr -d x", stream_input=True)["process"]
    target = {"task_id": box.task_id, "process": process}

    first = box.client.start("input", data="x" * (1 << 20), timeout=0.5, **target)
    second = box.client.start("input", data="tail", eof=True, **target)
    with refused("deadline_exceeded"):
        first.result()
    release()

    with refused("cancelled"):
        second.result()
    assert box.call("follow", process=process, wait=False)["running"]
    box.call("signal", process=process)


def test_a_client_that_waited_for_the_timeout_may_go_on(box):
    wait, release = box.gate()
    process = box.call("spawn", command=f"{wait}; tr -d x", stream_input=True)["process"]
    with refused("deadline_exceeded"):
        box.call("input", process=process, data="x" * (1 << 20), timeout=0.2)
    release()

    box.call("input", process=process, data="tail", eof=True)

    assert box.call("follow", process=process)["stdout"] == "tail"
