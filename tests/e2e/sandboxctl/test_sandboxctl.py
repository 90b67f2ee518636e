import json
import random
import signal
from unittest.mock import ANY

import pytest

from harness import Daemon, wait_until
from harness.programs import run
from harness.waiting import PATIENCE


@pytest.fixture
def ctl(backend_daemon):
    """sandboxctl, aimed at the daemon of `box`."""
    return backend_daemon.sandboxctl


@pytest.fixture(scope="module")
def own_daemon(images):
    """A daemon whose every container is this file's."""
    with Daemon("[daemon]\nmax_request_size = 1m") as daemon:
        yield daemon


def outcome(done):
    return done.returncode, done.stdout, done.stderr


def test_exec_passes_on_exact_bytes_and_the_exit_code(ctl, box):
    done = ctl("exec", box.task_id, "-c", r"printf 'a\xff\0b'; printf '\xfe' >&2; exit 3")
    assert outcome(done) == (3, b"a\xff\0b", b"\xfe")


def test_exec_takes_env_user_and_cwd_for_one_call(ctl, box):
    flags = ["-e", "A=1", "-e", "MINE", "-u", "nobody", "-w", "/tmp"]
    command = "echo $A $MINE $(id -un) $PWD"
    done = ctl("exec", *flags, box.task_id, "-c", command, env={"MINE": "2"})
    assert outcome(done) == (0, b"1 2 nobody /tmp\n", b"")


def test_exec_with_json_prints_the_result(ctl, box):
    done = ctl("exec", box.task_id, "--json", "-i", "-c", "cat; exit 2", stdin=b"hi")
    assert (done.returncode, json.loads(done.stdout)["stdout"]) == (2, "hi")


@pytest.mark.parametrize(
    ("words", "code", "complaint"),
    [
        ("--timeout 0.2 sleep 300", 124, "timed out"),
        ("no-such-program", 127, "could not start `no-such-program`"),
        ("/etc/passwd", 126, "could not start `/etc/passwd`"),
        ("-w /nope true", 125, "(file_error)"),
        ("--timeout soon true", 125, "(invalid_params)"),
    ],
)
def test_exec_says_why_a_command_did_not_run_to_its_end(ctl, box, words, code, complaint):
    done = ctl("exec", box.task_id, *words.split())
    assert (done.returncode, done.stdout) == (code, b"")
    assert complaint in done.stderr.decode()


def test_exec_reads_its_input_only_when_asked(ctl, box):
    assert outcome(ctl("exec", box.task_id, "cat", stdin=b"unread")) == (0, b"", b"")


def test_exec_streams_in_and_out_at_once_past_every_buffer(ctl, box):
    data = random.Random(1).randbytes(20 << 20)
    done = ctl("exec", box.task_id, "-i", "cat", stdin=data)
    assert (done.returncode, done.stderr, done.stdout == data) == (0, b"", True)


@pytest.mark.parametrize("command", ["head -c 3", "head -c 3; exec <&-; sleep 0.2"])
def test_a_command_may_leave_its_input_unread(ctl, box, command):
    done = ctl("exec", box.task_id, "-i", "-c", command, stdin=b"x" * (8 << 20))
    assert outcome(done) == (0, b"xxx", b"")


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_ends_the_command_before_exec_exits(ctl, box, how):
    command = "trap '' TERM; echo up; sleep 311"
    with (
        open("/dev/zero", "rb") as unread,
        ctl.start("exec", box.task_id, "-i", "--kill-grace=.3", "-c", command, stdin=unread) as job,
    ):
        assert job.stdout.readline() == b"up\n"
        job.send_signal(how)
        assert job.wait(PATIENCE) == 130
    assert not [line for line in box.processes() if "sleep 311" in line]


def test_ctrl_c_works_while_nobody_reads_the_output(ctl, box):
    with ctl.start("exec", box.task_id, "yes", "unread") as job:
        assert job.stdout.readline() == b"unread\n"
        job.send_signal(signal.SIGINT)
        assert job.wait(PATIENCE) == 130
    assert "yes unread" not in box.processes()


def test_a_closed_pipe_ends_the_command_and_exec_dies_quietly(ctl, box):
    with ctl.start("exec", box.task_id, "yes", "piped") as job:
        assert job.stdout.readline() == b"piped\n"
        job.stdout.close()
        assert (job.wait(PATIENCE), job.stderr.read()) == (-signal.SIGPIPE, b"")
    assert "yes piped" not in box.processes()


@pytest.mark.parametrize("flags", [[], ["--json"]])
def test_output_that_cannot_be_written_is_a_failure(ctl, box, flags):
    with (
        open("/dev/full", "wb") as full,
        ctl.start("exec", box.task_id, *flags, "echo", stdout=full) as job,
    ):
        assert job.wait(PATIENCE) == 125
        assert b"No space left" in job.stderr.read()


def test_run_leaves_no_sandbox(own_daemon):
    done = own_daemon.sandboxctl("run", "-e", "A=1", "-i", "-c", "cat; exit $A", stdin=b"hi")
    assert (done.returncode, done.stdout) == (1, b"hi")
    # Which limits get a warning depends on the host.
    assert all(line.startswith(b"sandboxctl: warning: ") for line in done.stderr.splitlines())
    assert not own_daemon.containers()


def test_run_leaves_no_sandbox_when_it_is_interrupted(own_daemon):
    with own_daemon.sandboxctl.start("run", "-c", "echo up; sleep 300") as job:
        assert job.stdout.readline() == b"up\n"
        job.send_signal(signal.SIGINT)
        assert job.wait(PATIENCE) == 130
    assert not own_daemon.containers()


def test_the_sandbox_of_a_killed_run_is_removed(own_daemon):
    with own_daemon.sandboxctl.start("run", "-c", "echo up; sleep 300") as job:
        assert job.stdout.readline() == b"up\n"
        job.kill()
    wait_until(lambda: not own_daemon.containers(), "the sandbox is gone")


@pytest.mark.parametrize(
    ("words", "code", "complaint"),
    [
        ("--memory 32m python -c b'x'*(64<<20)", 137, "hit its memory limit"),
        ("--exec-timeout 0.2 sleep 300", 124, "timed out"),
        ("--memory 2048 true", 125, "2048m"),
    ],
)
def test_run_applies_its_settings(own_daemon, words, code, complaint):
    done = own_daemon.sandboxctl("run", *words.split())
    assert done.returncode == code
    assert complaint in done.stderr.decode()


def test_sandboxes_are_made_listed_and_removed_by_label(own_daemon):
    ctl = own_daemon.sandboxctl
    assert ctl("create", "a", "--label", "run=1").stdout == b"a\n"
    assert json.loads(ctl("--json", "create", "b\x1b", "--label", "run=2").stdout)["created"]
    assert b"(conflict)" in ctl("create", "a", "--if-exists", "error").stderr

    header, row = ctl("list", "--label", "run=2").stdout.decode().splitlines()
    assert row.split()[:4] == [r"b\x1b", "ready", "standard", "sandboxd/base"]
    assert row.index("run=2") == header.index("LABELS")
    assert ctl("list", "--all").stdout.split()[:2] == [b"TASK", b"OWNER"]
    assert json.loads(ctl("inspect", "a").stdout)["settings"]["labels"] == {"run": "1"}

    assert outcome(ctl("cleanup", "--label", "run=2")) == (0, b"b\\x1b\n", b"")
    done = ctl("cleanup", "--json", "a", "c")
    assert [json.loads(line) for line in done.stdout.splitlines()] == [
        {"task_id": "a", "removed": True, "usage": ANY},
        {"task_id": "c", "removed": False},
    ]
    assert not own_daemon.containers()


def test_a_request_over_the_limit_is_reported(own_daemon):
    params = json.dumps({"task_id": "t", "command": "x" * (2 << 20)})
    done = own_daemon.sandboxctl("call", "exec", "-", stdin=params.encode())
    assert (done.returncode, done.stderr.split()[-1]) == (125, b"(too_large)")


def test_call_prints_streamed_output_and_then_the_result(ctl, box):
    params = {"task_id": box.task_id, "argv": ["cat"], "stream": True, "stream_input": True}
    done = ctl("call", "exec", json.dumps(params), stdin="é\n".encode())
    output, result = done.stdout.decode().split("\n", 1)
    assert (output, json.loads(result)["stdout_bytes"]) == ("é", 3)


def test_status_and_version_agree(sandboxctl):
    rows = dict(line.split(None, 1) for line in sandboxctl("status").stdout.decode().splitlines())
    assert rows["engine.available"] == "true"
    assert sandboxctl("--version").stdout.decode() == f"sandboxctl {rows['version']}\n"


def test_the_socket_is_the_flag_else_the_variable_else_the_users(daemon, tmp_path):
    (tmp_path / "sandboxd.sock").symlink_to(daemon.socket)
    users = {"XDG_RUNTIME_DIR": str(tmp_path)}
    absent = {**users, "SANDBOXD_SOCKET": str(tmp_path / "absent")}
    assert run("sandboxctl", "status", env=users).returncode == 0
    assert run("sandboxctl", "status", env=absent).returncode == 125
    assert run("sandboxctl", "status", "--socket", daemon.socket, env=absent).returncode == 0
