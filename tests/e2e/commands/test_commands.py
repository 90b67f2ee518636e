"""`exec`: how a command starts, what it gets, and what the answer says."""

import base64
import collections

import pytest

from harness import refused, wait_until

MIB = 1 << 20


def ending(result):
    return result["exit_code"], result["reason"]


def test_the_answer_has_both_streams_and_their_sizes(box):
    result = box.exec("echo é; echo error >&2; exit 7")
    del result["elapsed"], result["usage"]
    assert result == {
        "exit_code": 7,
        "reason": "exited",
        "stdout": "é\n",
        "stderr": "error\n",
        "stdout_bytes": 3,
        "stderr_bytes": 6,
        "truncated": False,
        "limits_hit": [],
    }


def test_the_answer_says_what_the_command_used(box, engine, backend_daemon):
    program = "import time\nheld = b'x' * (64 << 20)\nwhile time.process_time() < 0.2: pass"
    result = box.exec(["python3", "-c", program])
    if engine.kinds["gvisor"] and not backend_daemon.is_local:
        assert result["usage"]["cpu"] is None
    else:
        assert 0.15 <= result["usage"]["cpu"] <= result["elapsed"] + 0.05
    assert 64 * MIB <= result["usage"]["max_rss"] < 128 * MIB
    assert box.exec(["true"])["usage"]["max_rss"] < 16 * MIB


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("", (0, "exited")),
        ("exit 124", (124, "exited")),
        ("exit 137", (137, "exited")),
        ("exit 255", (255, "exited")),
        ("kill -9 $$", (137, "signaled")),
        ("kill $$", (143, "signaled")),
        ("no-such-program", (127, "exited")),
        ("-x", (127, "exited")),
        ("if then", (2, "exited")),
    ],
)
def test_exit_code_and_reason_tell_how_a_command_ended(box, command, expected):
    assert ending(box.exec(command)) == expected


def test_a_thousand_commands_sixteen_at_once_each_get_their_own_answer(box):
    in_flight = collections.deque()
    for number in range(1000 + 16):
        if number >= 16:
            result = in_flight.popleft().result()
            assert (result["exit_code"], result["stdout"]) == (3, f"{number - 16}\n")
        if number < 1000:
            in_flight.append(box.start(f"echo {number}; exit 3"))


def test_a_command_runs_in_bash(box):
    assert box.run("words=(a b); [[ $BASH_VERSION ]] && echo ${words[1]}") == "b\n"


def test_a_command_of_a_mebibyte_runs_and_keeps_its_input(box):
    command = f"text={'x' * MIB}; echo ${{#text}}; cat; ls /proc/self/fd"
    assert box.run(command, stdin="in\n").split() == [str(MIB), "in", "0", "1", "2", "3"]


def test_argv_passes_through_no_shell(box):
    words = ["$HOME", "*", "a b", "", "; exit 1", "é\n"]
    assert box.run(["printf", "[%s]", *words]) == "".join(f"[{word}]" for word in words)


@pytest.mark.parametrize(
    ("program", "exit_code", "errno"),
    [
        ("no-such-program", 127, "ENOENT"),
        ("/no/such/program", 127, "ENOENT"),
        ("/etc/passwd", 126, "EACCES"),
        ("/tmp", 126, "EACCES"),
    ],
)
def test_a_program_that_cannot_start_is_not_started(box, program, exit_code, errno):
    result = box.exec([program])
    assert (*ending(result), result["errno"]) == (exit_code, "not_started", errno)


def test_argv_is_looked_up_on_the_path_that_the_call_gives(box):
    box.write("/tmp/tools/greet", "#!/bin/sh\necho hello\n", mode="755")
    assert box.run(["greet"], env={"PATH": "/tmp/tools"}) == "hello\n"


@pytest.mark.parametrize(
    ("params", "culprits"),
    [
        ({}, "command argv"),
        ({"command": "true", "argv": ["true"]}, "command argv"),
        ({"command": "true", "stdin": "x", "stream_input": True}, "stdin stream_input"),
        ({"argv": []}, "argv"),
        ({"argv": ["a\0b"]}, "argv"),
        ({"command": "a\0b"}, "command"),
        ({"command": "true", "env": {"A=B": "c"}}, "env"),
        ({"command": "true", "env": {"A": "b\0"}}, "env"),
        ({"command": "true", "encoding": "latin-1"}, "encoding"),
        ({"command": "true", "encoding": "base64", "stdin": "not base64!"}, "stdin"),
        ({"command": "true", "max_output": 16 * MIB + 1}, "max_output"),
        ({"command": "true", "kill_grace": -1}, "kill_grace"),
    ],
    ids=repr,
)
def test_parameters_that_make_no_sense_are_named(box, params, culprits):
    error = box.client.start("exec", task_id=box.task_id, **params).outcome()["error"]["data"]
    assert error["kind"] == "invalid_params"
    assert error["param"] in culprits.split()


def test_cwd_may_be_absolute_relative_or_below_home(box):
    home = box.run("mkdir -p ~/src src; echo $HOME").strip()
    places = {None: "/workspace", "~": home, "~/src": f"{home}/src", "src": "/workspace/src"}
    for cwd, expected in (places | {"/usr": "/usr"}).items():
        assert box.run("pwd", cwd=cwd) == box.run(["pwd"], cwd=cwd) == f"{expected}\n"


@pytest.mark.parametrize(("cwd", "errno"), [("/nope", "ENOENT"), ("/etc/passwd", "ENOTDIR")])
def test_a_cwd_that_is_no_folder_is_a_file_error(box, cwd, errno):
    with refused("file_error", errno=errno, path=cwd):
        box.exec("true", cwd=cwd)


def test_nothing_of_one_command_s_shell_reaches_the_next(box):
    value = "a 'b' \"c\" $d\n=é"
    assert box.run('cd /; export SET=1; printf %s "$GIVEN"', env={"GIVEN": value}) == value
    assert box.run('echo "$PWD[$SET$GIVEN]"') == "/workspace[]\n"


def test_a_command_can_run_as_another_user(container):
    assert container.run("id -un; id -G", user="nobody") == "nobody\n65534\n"
    assert container.run("id -u; id -G", user="1234:5678") == "1234\n5678\n"
    assert container.exec("cat /etc/shadow", user="nobody")["exit_code"] == 1
    assert container.run("id -u") == "0\n"


def test_an_unknown_user_is_unsupported(box):
    with refused("unsupported", "no-such-user"):
        box.exec("true", user="no-such-user")


@pytest.mark.not_on("gvisor", reason="only a pipe's owner may open it by name")
def test_a_user_who_is_not_root_can_open_the_standard_streams_by_name(container):
    command = "echo x >/dev/stderr; echo y >/dev/stdout; cat /dev/stdin"
    result = container.exec(command, user="nobody", stdin="z\n")
    assert (result["stdout"], result["stderr"]) == ("y\nz\n", "x\n")


def test_only_login_reads_the_start_up_files_again(new_box):
    box = new_box()
    box.write("~/.profile", "export ADDED=later\n", append=True)
    command = "shopt -q login_shell && echo login; echo [$ADDED]; pwd"
    assert box.run(command) == "[]\n/workspace\n"
    assert box.run(command, login=True) == "login\n[later]\n/workspace\n"


def test_input_is_empty_unless_given(box):
    assert box.run("cat") == ""
    assert box.run("cat", stdin="a\0é\n") == "a\0é\n"


def test_input_larger_than_a_pipe_may_be_read_or_left(box):
    text = "0123456789abcdef" * (MIB // 4)
    assert box.run("cat", stdin=text, max_output="16m") == text
    assert box.run("head -c 3", stdin=text) == "012"


def test_merged_streams_keep_the_order_of_writing(box):
    result = box.exec("for n in {1..200}; do echo o$n; echo e$n >&2; done", merge_stderr=True)
    assert result["stdout"] == "".join(f"o{n}\ne{n}\n" for n in range(1, 201))
    assert (result["stderr"], result["stderr_bytes"]) == ("", 0)


def test_invalid_utf_8_is_replaced_and_nul_is_kept(box):
    result = box.exec(r"printf 'a\xff\x00b'; printf 'c\xe2\x82' >&2")
    assert (result["stdout"], result["stdout_bytes"]) == ("a\ufffd\0b", 4)
    assert result["stderr"].rstrip("\ufffd") == "c" != result["stderr"]


def test_base64_is_exact_in_both_directions(box):
    assert base64.b64decode(box.run(r"printf 'a\xff\x00b'", encoding="base64")) == b"a\xff\0b"
    data = base64.b64encode(bytes(range(256))).decode()
    result = box.exec("tee /dev/stderr", stdin=data, encoding="base64")
    assert (result["stdout"], result["stderr"]) == (data, data)


@pytest.mark.not_on("gvisor", reason="its /proc shows no signal masks")
def test_commands_start_with_default_signal_handling(box):
    result = box.exec("yes | head -1")
    assert (result["stdout"], result["stderr"]) == ("y\n", "")
    masks = box.run(["grep", "-E", "^Sig(Blk|Ign)", "/proc/self/status"]).split()[1::2]
    assert masks == ["0" * 16] * 2


def test_no_descriptor_of_the_guest_or_another_command_leaks(box):
    other = box.running("sleep 300", stream_input=True)
    assert box.run("ls /proc/self/fd").split() == ["0", "1", "2", "3"]
    assert other.cancel()


def test_a_command_ends_without_its_background_processes(box):
    result = box.exec("sleep 320 & echo started")
    assert (*ending(result), result["stdout"]) == (0, "exited", "started\n")
    wait_until(lambda: "sleep 320" in box.processes(), "the sleep runs")


def test_a_background_writer_meets_neither_a_closed_nor_a_full_pipe(box):
    wait, go_on = box.gate()
    flood = "head -c 1M /dev/zero"
    assert box.run(f"({wait}; {flood} && {flood} >&2 && echo x && touch survived) &") == ""
    go_on()
    wait_until(lambda: box.exists("survived"), "the writer is done")
    assert box.run("echo clean") == "clean\n"


def test_a_command_ends_even_while_a_background_process_floods_its_output(box):
    result = box.exec("timeout 20 yes & echo $! >&2")
    assert ending(result) == (0, "exited")
    box.run(f"kill {result['stderr']}")


def test_orphans_are_reaped(box):
    orphans = box.run("for n in {1..20}; do (sleep 0.05 & echo $!); done").split()
    assert len(orphans) == 20
    for pid in orphans:
        wait_until(lambda pid=pid: not box.exists(f"/proc/{pid}"), f"{pid} is reaped")


def test_output_of_exactly_max_output_is_whole(box):
    result = box.exec("printf 0123456789", max_output=10)
    assert (result["stdout"], result["truncated"]) == ("0123456789", False)


def test_past_max_output_the_halves_are_kept_around_a_line_that_counts_the_rest(box):
    result = box.exec("printf 'first%01000dfinal' 0 >&2; printf short", max_output=10)
    first, between, last = result["stderr"].split("\n")
    assert (first, last) == ("first", "final")
    assert "1000" in between
    assert (result["stdout"], result["stderr_bytes"], result["truncated"]) == ("short", 1010, True)


def test_in_base64_nothing_stands_between_the_halves(box):
    result = box.exec("printf 'first%01000dfinal' 0", max_output=10, encoding="base64")
    assert (base64.b64decode(result["stdout"]), result["truncated"]) == (b"firstfinal", True)


def test_a_flood_is_counted_and_cut_and_costs_the_daemon_no_memory(box, backend_daemon):
    before = backend_daemon.memory("VmHWM")
    result = box.exec("head -c 1G /dev/zero; echo end")
    assert (result["truncated"], result["stdout_bytes"]) == (True, (1 << 30) + 4)
    assert result["stdout"].endswith("\0end\n")
    assert result["stdout"].count("\0") == MIB - 4
    # The margin is for AddressSanitizer, which holds on to what was freed.
    assert backend_daemon.memory("VmHWM") - before < 64 * MIB


def test_the_default_image_has_its_tools(container):
    container.run(
        "git --version && patch --version && curl --version && pip --version && pytest --version"
    )
    assert container.run("python -c 'import ensurepip, venv; print(6 * 7)'") == "42\n"
