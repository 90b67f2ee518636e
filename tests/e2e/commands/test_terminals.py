"""Commands that have a terminal."""

import hashlib

import pytest

from harness import refused

TTY = {"rows": 24, "cols": 80}
MAX_TERMINALS = 64


def interactive(box, command, **params):
    return box.start(command, tty=TTY, stream=True, stream_input=True, **params)


@pytest.mark.parametrize(
    ("command", "params", "output"),
    [
        ("stty size", {}, "24 80\n"),
        ("stty size", {"login": True}, "24 80\n"),
        (["stty", "size"], {}, "24 80\n"),
        ("echo a; echo b >&2; echo c >/dev/tty; echo d >/dev/stderr", {}, "a\nb\nc\nd\n"),
        ("echo $TERM", {}, "xterm\n"),
        ("echo $TERM", {"env": {"TERM": "vt100"}}, "vt100\n"),
        ("ls -1 /proc/self/fd", {}, "0\n1\n2\n3\n"),
        ("cat; cat; echo done", {}, "done\n"),
        ("wc -c", {"stdin": "one\ntwo"}, "one\ntwo7\n"),
    ],
)
def test_a_command_has_a_real_terminal(box, command, params, output):
    result = box.exec(command, tty=TTY, **params)
    assert (result["exit_code"], result["stderr"]) == (0, "")
    assert result["stdout"] == output.replace("\n", "\r\n")


def test_a_terminal_works_in_a_strict_sandbox(new_box):
    box = new_box(profile="strict")
    assert box.run('test -O "$(tty)" && stty size </dev/tty', tty=TTY) == "24 80\r\n"


def test_a_terminal_belongs_to_the_commands_user(container):
    assert container.run('stat -c %U "$(tty)"', tty=TTY, user="nobody") == "nobody\r\n"


def test_no_output_is_lost_at_the_exit(box):
    expected = "".join(f"{n}\r\n" for n in range(1, 5001))
    calls = [box.start(["seq", "5000"], tty=TTY) for _ in range(16)]
    assert all(call.result()["stdout"] == expected for call in calls)


def test_much_input_arrives_whole(box):
    call = interactive(box, "stty -echo; echo ready; wc -c").wait_for(b"ready\r\n")
    call.feed(("x" * 99 + "\n") * 5000, eof=True)
    call.result()
    assert call.output() == b"ready\r\n500000\r\n"


@pytest.mark.parametrize(
    ("setting", "reader"),
    [
        ("-echo", "cat"),
        ("-echo", "while IFS= read -r line; do printf '%s\\n' \"$line\"; done"),
        ("-echo -icanon", "head -n 9"),
    ],
    ids=["blocks", "bytes", "raw"],
)
def test_long_lines_arrive_whole(box, setting, reader):
    lines = ["x" * size for size in (4094, 4095, 4096, 6000, 8190, 100_000)]
    text = "\n".join([*lines, "é" * 5000, "\t" * 5000, "end", ""])
    command = f"stty {setting}; echo ready; {reader} | LC_ALL=C sha256sum"
    call = interactive(box, command, env={"LC_ALL": "C"}).wait_for(b"ready\r\n")
    for start in range(0, len(text), 3000):
        call.feed(text[start : start + 3000])
    call.feed(eof=True)
    call.result()
    assert hashlib.sha256(text.encode()).hexdigest().encode() in call.output()


@pytest.mark.parametrize("end", ["\n", "\r", ""])
def test_a_long_line_of_stdin_arrives_whole(box, end):
    output = box.run("wc -c", tty=TTY, stdin="x" * 6000 + end)
    assert output.endswith(f"{6000 + len(end)}\r\n")


def test_a_long_line_reaches_a_spawned_shell(box):
    process = box.call("spawn", argv=["bash", "--norc"], tty=TTY)
    box.call("input", data=f"A={'x' * 9000}; echo size=${{#A}}; exit\n", **process)
    assert "size=9000\r\n" in box.call("follow", **process)["stdout"]


def test_no_pager_holds_a_terminal_that_has_no_input(box):
    diff = "seq 300 >/tmp/long; git -c core.pager='sleep 300' diff --no-index /dev/null /tmp/long"
    assert "300" in box.exec(diff, tty=TTY, timeout=20)["stdout"]
    assert "waitpid" in box.run("python3 -m pydoc os", tty=TTY, timeout=20)


def test_a_pager_stays_if_it_was_chosen_or_can_be_answered(box):
    show = "echo -n ${PAGER-none} ${GIT_PAGER-none}"
    assert box.run(show, tty=TTY, env={"PAGER": "mine"}) == "mine none"
    assert box.run(show, tty=TTY, stream_input=True) == box.run(show) == "none none"


def test_max_output_applies(box):
    result = box.exec("head -c 300000 /dev/zero; printf end", tty=TTY, max_output=100)
    assert (result["truncated"], result["stdout_bytes"]) == (True, 300003)
    assert result["stdout"].endswith("\0end")


def test_the_python_repl_can_be_talked_to(box):
    call = interactive(box, ["python3", "-q"]).wait_for(b">>> ")
    call.feed("print(6 * 7, end='!'); import sys, time; sys.stdout.flush(); time.sleep(300)\n")
    call.wait_for(b"42!").feed("\x03")
    # Python would end by SIGINT if its last statement was interrupted.
    call.wait_for(b"KeyboardInterrupt").feed("pass\n", eof=True)
    assert call.result()["exit_code"] == 0


def test_a_line_editor_with_no_input_ends(box):
    assert box.exec(["python3", "-q"], tty=TTY, timeout=20)["reason"] == "exited"


def test_ctrl_c_interrupts(box):
    call = interactive(box, "echo ready; exec sleep 300").wait_for(b"ready")
    call.feed("\x03")
    assert (call.result()["exit_code"], call.result()["reason"]) == (130, "signaled")


def test_a_shell_has_job_control(box):
    call = interactive(box, ["bash", "--norc"])
    call.feed("sh -c 'echo $((6 * 7))!; exec sleep 300'\n")
    call.wait_for(b"42!").feed("\x1a")
    call.wait_for(b"Stopped").feed("kill -9 %1; disown -a; exit 7\n")
    call.feed(eof=True)
    assert call.result()["exit_code"] == 7


def test_a_resize_is_signalled(box):
    script = "trap 'stty size; exit' WINCH; echo ready; while :; do sleep 0.02; done"
    call = interactive(box, script).wait_for(b"ready")
    box.client.call("resize", request=call.id, rows=50, cols=132)
    call.result()
    assert call.output() == b"ready\r\n50 132\r\n"


def test_a_timeout_kills_the_whole_tree(box):
    script = "trap '' HUP TERM; setsid sleep 311 & echo hi; sleep 312"
    result = box.exec(script, tty=TTY, timeout=1, kill_grace=0.1)
    assert (result["reason"], result["stdout"]) == ("timeout", "hi\r\n")
    assert not {"sleep 311", "sleep 312"} & set(box.processes())


def test_a_flood_left_behind_does_not_hold_the_call(new_box):
    box = new_box()
    assert box.exec("trap '' HUP; timeout 60 yes & sleep 0.1", tty=TTY)["exit_code"] == 0
    assert "yes" in box.processes()


def test_terminals_are_bounded(box):
    script = f"import os; [os.openpty() for _ in range({MAX_TERMINALS})]; print('full'); input()"
    holder = box.start(["python3", "-uc", script], stream=True, stream_input=True)
    holder.wait_for(b"full")
    with refused("capacity", "terminals"):
        box.exec("true", tty=TTY)
    holder.feed("\n")
    holder.result()
    assert box.run("stty size", tty=TTY) == "24 80\r\n"
