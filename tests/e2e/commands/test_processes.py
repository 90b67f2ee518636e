"""Background processes: spawn, follow, input, signal and list_processes."""

import base64
import hashlib
import random

import pytest

from harness import Box, refused, wait_until

KEPT = 1 << 20
MAX_PROCESSES = 256


def spawn(box, command, **params):
    params["command" if isinstance(command, str) else "argv"] = command
    return box.call("spawn", **params)["process"]


def follow(box, process, **params):
    return box.call("follow", process=process, **params)


def follow_until(box, process, text):
    """What the process has written, once that holds `text`."""
    return wait_until(
        lambda: text in (answer := follow(box, process, wait=False))["stdout"] and answer, text
    )


def test_follow_gives_the_output_and_the_ending(box):
    answer = follow(box, spawn(box, "echo out; echo err >&2; exit 3"))

    assert (answer["stdout"], answer["stderr"], answer["dropped"]) == ("out\n", "err\n", 0)
    assert (answer["running"], answer["exit_code"], answer["reason"]) == (False, 3, "exited")


def test_a_cursor_gives_each_byte_once(box):
    wait, release = box.gate()
    process = spawn(box, f"echo one; {wait}; echo two")
    first = follow_until(box, process, "one")
    assert first["running"]
    assert "exit_code" not in first

    release()
    second = follow(box, process, cursor=first["cursor"])

    assert second["stdout"] == "two\n"
    assert follow(box, process, cursor=second["cursor"])["stdout"] == ""
    assert follow(box, process)["stdout"] == "one\ntwo\n"


def test_the_timeout_of_follow_ends_only_the_wait(box):
    process = spawn(box, "echo up; sleep 300")
    follow_until(box, process, "up")

    answer = follow(box, process, timeout=0.1)

    assert (answer["running"], answer["stdout"]) == (True, "up\n")
    box.call("signal", process=process)
    assert follow(box, process)["exit_code"] == 143


def test_a_streamed_follow_gets_output_as_it_appears_and_a_cancel_spares_the_process(box):
    wait, release = box.gate()
    process = spawn(box, f"echo one; {wait}; echo two")
    call = box.client.start("follow", task_id=box.task_id, process=process, stream=True)

    call.wait_for(b"one\n").cancel()
    with refused("cancelled"):
        call.result()

    release()
    assert follow(box, process)["stdout"] == "one\ntwo\n"


def test_only_the_last_mebibyte_is_kept_and_the_rest_is_counted(box):
    answer = follow(box, spawn(box, "head -c 5M /dev/zero; echo end; echo err >&2"))

    assert len(answer["stdout"]) == KEPT
    assert answer["stdout"].endswith("end\n")
    assert (answer["dropped"], answer["stderr"]) == (4 * KEPT + 4, "err\n")


def test_a_follower_of_a_flood_accounts_for_every_byte(box):
    process = spawn(box, "head -c 200M /dev/zero")
    seen, answer = 0, {"running": True, "cursor": None}

    while answer["running"]:
        answer = follow(box, process, cursor=answer["cursor"], wait=False)
        seen += len(answer["stdout"]) + answer["dropped"]

    assert seen == 200 << 20


def test_no_character_is_split_between_answers(box):
    wait, release = box.gate()
    process = spawn(box, rf"printf 'a\xe2\x82'; {wait}; printf '\xac'")
    first = follow_until(box, process, "a")

    release()

    assert (first["stdout"], follow(box, process, cursor=first["cursor"])["stdout"]) == ("a", "€")


def test_what_is_kept_starts_at_a_whole_character(box):
    answer = follow(box, spawn(box, "yes € | tr -d '\\n' | head -c 3000000"))

    assert set(answer["stdout"]) == {"€"}
    assert 3 * len(answer["stdout"]) + answer["dropped"] == 3000000


def test_stdin_of_any_size_is_kept_until_the_process_reads_it(box):
    data = random.Random(1).randbytes(3 << 20)
    wait, release = box.gate()
    stdin = base64.b64encode(data).decode()
    process = spawn(box, f"{wait}; sha256sum", stdin=stdin, encoding="base64")

    release()

    assert follow(box, process)["stdout"].split()[0] == hashlib.sha256(data).hexdigest()


def test_input_arrives_in_order_and_eof_ends_it(box):
    process = spawn(box, ["sha256sum"], stream_input=True)
    pieces = [str(number) * 400_000 for number in range(8)]
    target = {"task_id": box.task_id, "process": process}

    calls = [box.client.start("input", data=piece, **target) for piece in pieces]
    calls.append(box.client.start("input", eof=True, **target))

    assert [call.result() for call in calls] == [{}] * 9
    expected = hashlib.sha256("".join(pieces).encode()).hexdigest()
    assert follow(box, process)["stdout"].split()[0] == expected


@pytest.mark.parametrize(
    ("command", "params"),
    [("sleep 300", {}), ("exec <&-; echo up; sleep 300", {"stream_input": True})],
    ids=["never open", "closed by the process"],
)
def test_input_that_nobody_can_read_is_refused(box, command, params):
    process = spawn(box, command, **params)
    if params:
        follow_until(box, process, "up")

    with refused("not_found", "no more input"):
        box.call("input", process=process, data="x")
    box.call("signal", process=process)


def test_input_that_the_process_does_not_read_ends_at_its_deadline(box):
    process = spawn(box, "sleep 300", stream_input=True)

    with refused("deadline_exceeded"):
        box.call("input", process=process, data="x" * KEPT, timeout=0.2)
    box.call("signal", process=process)


def test_the_python_repl_works_on_a_terminal_that_can_be_resized(box):
    process = spawn(box, ["python3", "-q"], tty={"rows": 24, "cols": 80})
    follow_until(box, process, ">>> ")

    box.call("resize", process=process, rows=30, cols=111)
    box.call("input", process=process, data="import os; os.get_terminal_size().columns * 3\n")
    follow_until(box, process, "333")
    box.call("input", process=process, eof=True)

    assert follow(box, process)["exit_code"] == 0


def test_a_process_without_a_terminal_cannot_be_resized(box):
    with refused("not_found", "terminal"):
        box.call("resize", process=spawn(box, "true"), rows=1, cols=1)


@pytest.mark.parametrize(("signal", "code"), [(None, 143), ("KILL", 137), ("sighup", 129)])
def test_a_signal_reaches_the_whole_tree_and_no_other(box, signal, code):
    bystander = spawn(box, "sleep 399")
    process = spawn(box, "setsid sleep 401 & (sleep 402 &); sleep 403; :")
    sleeps = {"sleep 401", "sleep 402", "sleep 403"}
    wait_until(lambda: sleeps <= set(box.processes()), "the tree")

    box.call("signal", process=process, signal=signal)

    answer = follow(box, process)
    assert (answer["exit_code"], answer["reason"]) == (code, "signaled")
    wait_until(lambda: not sleeps & set(box.processes()), "its end")
    assert follow(box, bystander, wait=False)["running"]
    box.call("signal", process=bystander)


def test_the_timeout_of_spawn_ends_the_whole_tree(box):
    process = spawn(box, "trap '' TERM; setsid sleep 411 & sleep 412", timeout=0.3, kill_grace=0.1)

    answer = follow(box, process)

    assert (answer["exit_code"], answer["reason"]) == (124, "timeout")
    assert not {"sleep 411", "sleep 412"} & set(box.processes())


def test_a_missing_program_is_a_process_that_never_started(box):
    answer = follow(box, spawn(box, ["no-such-program"]))

    assert (answer["exit_code"], answer["reason"], answer["errno"]) == (
        127,
        "not_started",
        "ENOENT",
    )


def test_a_refused_spawn_leaves_no_process(box):
    before = box.call("list_processes")["processes"]

    with refused("file_error", errno="ENOENT"):
        spawn(box, "true", cwd="/nope")

    assert len(box.call("list_processes")["processes"]) == len(before)


@pytest.mark.parametrize(
    ("method", "params"),
    [("follow", {}), ("signal", {}), ("input", {"data": "x"}), ("resize", {"rows": 1, "cols": 1})],
)
def test_an_unknown_process_is_not_found(box, method, params):
    with refused("not_found", "list_processes"):
        box.call(method, process="nope", **params)


@pytest.mark.parametrize(
    ("method", "param"), [("follow", {"cursor": "7"}), ("signal", {"signal": "NOPE"})]
)
def test_a_parameter_that_makes_no_sense_is_named(box, method, param):
    with refused("invalid_params", param=next(iter(param))):
        box.call(method, process="any", **param)


def test_processes_are_listed_oldest_first(new_box):
    box = new_box()
    ended, running = spawn(box, "exit 1"), spawn(box, ["sleep", "300"])
    follow(box, ended)

    assert box.call("list_processes")["processes"] == [
        {"process": ended, "command": "exit 1", "running": False},
        {"process": running, "command": "sleep 300", "running": True},
    ]


def test_past_the_bound_an_ended_process_is_forgotten_and_a_running_one_never(new_box):
    box = new_box()
    processes = [spawn(box, ["sleep", "300"]) for _ in range(MAX_PROCESSES)]
    with refused("capacity", "256"):
        spawn(box, "true")

    box.call("signal", process=processes[7])
    follow(box, processes[7])
    spawn(box, "true")

    with refused("not_found"):
        follow(box, processes[7])
    assert follow(box, processes[0], wait=False)["running"]


def test_a_process_outlives_the_connection_and_the_daemon(new_daemon):
    daemon = new_daemon()
    with daemon.connect() as client:
        box = Box(client).create()
        process = spawn(box, "echo before; read word; echo $word", stream_input=True)
        cursor = follow_until(box, process, "before")["cursor"]

    daemon.kill()
    daemon.start()

    with daemon.connect() as client:
        box = Box(client, box.task_id)
        box.call("input", process=process, data="after\n")
        assert follow(box, process, cursor=cursor)["stdout"] == "after\n"


def test_only_a_process_with_a_timeout_keeps_its_sandbox_from_idling(new_container, client):
    def is_listed(box):
        return box.task_id in [each["task_id"] for each in client.call("list")["sandboxes"]]

    timed, untimed = new_container(), new_container()
    process = spawn(timed, "sleep 300", timeout=300)
    spawn(untimed, "sleep 300")
    timed.call("update", idle_timeout=0.2)
    untimed.call("update", idle_timeout=1)

    wait_until(lambda: not is_listed(untimed), "the idle sandbox's end")
    timed.call("signal", process=process)
    wait_until(lambda: not is_listed(timed), "the other's end")


def test_the_entrypoint_is_a_process_like_any_other(new_container, images):
    image = images.derived({}, ['CMD ["sh", "-c", "echo serving; sleep 300"]'])
    box = new_container(image=image, run_entrypoint=True)

    assert follow_until(box, "entrypoint", "serving")["running"]


@pytest.mark.parametrize("stream", ["stdout", "stderr"])
def test_follow_until_output_answers_as_soon_as_there_is_any(box, stream):
    process = spawn(box, "cat" if stream == "stdout" else "cat >&2", stream_input=True)
    cursor = None
    for word in ("one", "two"):
        params = {"process": process, "cursor": cursor, "until": "output", "timeout": 0}
        call = box.client.start("follow", task_id=box.task_id, **params)
        box.call("input", process=process, data=word)
        assert (call.result()["running"], call.result()[stream]) == (True, word)
        cursor = call.result()["cursor"]

    box.call("input", process=process, eof=True)
    answer = follow(box, process, cursor=cursor, until="output")
    assert (answer["running"], answer[stream]) == (False, "")


def test_follow_until_output_waits_for_a_whole_character(box):
    process = spawn(box, "cat", stream_input=True)
    call = box.client.start("follow", task_id=box.task_id, process=process, until="output")
    box.call("input", process=process, data="ww==", encoding="base64")
    wait_until(lambda: follow(box, process, wait=False, encoding="base64")["stdout"], "it echoes")
    box.call("input", process=process, data="qQ==", encoding="base64", eof=True)

    assert call.result()["stdout"] == "é"
