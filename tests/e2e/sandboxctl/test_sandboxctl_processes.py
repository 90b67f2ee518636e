"""`spawn`, `logs`, `ps`, `kill` and `port`."""

import json
import signal
import socket
import urllib.request

import pytest

from harness.waiting import PATIENCE


@pytest.fixture
def ctl(sandboxctl, container):
    """Runs a command of sandboxctl on the shared sandbox, and gives its status and output."""

    def run(command, *words):
        done = sandboxctl(command, container.task_id, *words)
        return done.returncode, done.stdout, done.stderr

    return run


@pytest.fixture
def spawn(ctl):
    def start(*words):
        status, process, complaint = ctl("spawn", *words)
        assert (status, complaint) == (0, b"")
        return process.decode().removesuffix("\n")

    return start


def test_logs_gives_exact_bytes_and_when_it_follows_the_exit_code(ctl, spawn):
    process = spawn("-e", "A=1", "-w", "/tmp", "-c", r"printf '\xff'$A$PWD; echo e >&2; exit 3")
    assert ctl("logs", process, "-f") == (3, b"\xff1/tmp", b"e\n")
    assert ctl("logs", process) == (0, b"\xff1/tmp", b"e\n")
    cursor = json.loads(ctl("logs", process, "--json")[1])["cursor"]
    assert ctl("logs", process, "--cursor", cursor) == (0, b"", b"")


def test_a_process_outlives_its_followers_until_it_is_killed(ctl, spawn, sandboxctl, container):
    process = spawn("-c", "echo up; sleep 313")

    def row():
        lines = ctl("ps")[1].decode().splitlines()
        return next(line.split(None, 2)[1:] for line in lines if line.startswith(process))

    with sandboxctl.start("logs", container.task_id, process, "-f") as follower:
        assert follower.stdout.readline() == b"up\n"
        follower.send_signal(signal.SIGINT)
        assert follower.wait(PATIENCE) == 130
    assert ctl("logs", process, "-f", "--timeout", "0.2")[0] == 124
    assert row() == ["running", "echo up; sleep 313"]

    assert ctl("kill", process, "-s", "9") == (0, b"", b"")
    assert ctl("logs", process, "-f")[0] == 137
    assert row()[0] == "ended"


@pytest.mark.parametrize(
    ("words", "status", "complaint"),
    [
        ("no-such-program", 127, b"could not start"),
        ("--timeout 0.1 sleep 300", 124, b"timed out, and was killed"),
    ],
)
def test_logs_says_why_a_process_did_not_run_to_its_end(ctl, spawn, words, status, complaint):
    code, _, stderr = ctl("logs", spawn(*words.split()), "-f")
    assert code == status
    assert complaint in stderr


def test_logs_says_how_much_was_no_longer_kept(ctl, spawn):
    process = spawn("head", "-c", str((1 << 20) + 5), "/dev/zero")
    ctl("logs", process, "-f")
    assert b" 5 bytes of output were no longer kept" in ctl("logs", process)[2]


@pytest.mark.parametrize("words", ["logs absent", "kill absent", "port 81 --close"])
def test_an_unknown_process_or_port_is_a_failure(ctl, words):
    status, stdout, stderr = ctl(*words.split())
    assert (status, stdout, stderr.split()[-1]) == (125, b"", b"(not_found)")


def test_port_reaches_a_server_until_it_is_closed(ctl, spawn, sandboxctl, container):
    container.write("/tmp/site/page", "hello")
    server = spawn("-w", "/tmp/site", "python", "-u", "-m", "http.server", "8000")
    with sandboxctl.start("logs", container.task_id, server, "-f") as follower:
        assert follower.stdout.readline().startswith(b"Serving")
        follower.terminate()

    address = ctl("port", "8000")[1].decode().strip()
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with direct.open(f"http://{address}/page", timeout=PATIENCE) as page:
        assert page.read() == b"hello"

    assert ctl("port", "8000", "--close") == (0, f"{address}\n".encode(), b"")
    host, port = address.split(":")
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection((host, int(port)))


def test_logs_can_wait_for_the_first_output_of_what_a_command_left_running(ctl, container):
    wait, release = container.gate()
    result = json.loads(ctl("exec", "--json", "-c", f"({wait}; echo up; sleep 300) &")[1])
    release()

    assert ctl("logs", result["process"], "--until", "output") == (0, b"up\n", b"")
    assert ctl("kill", result["process"])[0] == 0
    assert ctl("logs", result["process"], "--until", "exit")[0] == 143
