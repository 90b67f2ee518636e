"""sandboxctl through a gateway: some tests of the other files once more, and `port`."""

# ruff: noqa: F401, F811
import contextlib
import random
import socket

import pytest
from test_sandboxctl import (
    ctl,
    test_a_signal_ends_the_command_before_exec_exits,
    test_ctrl_c_works_while_nobody_reads_the_output,
    test_exec_passes_on_exact_bytes_and_the_exit_code,
    test_exec_streams_in_and_out_at_once_past_every_buffer,
)
from test_sandboxctl_events import test_events_follows_until_it_is_ended
from test_sandboxctl_files import get, put, test_a_dash_is_a_standard_stream
from test_sandboxctl_terminal import (
    shell,
    terminal,
    test_a_shell_has_the_users_window_and_type_and_gives_its_exit_code,
)

from harness import Gateway, Remote, wait_until
from harness.waiting import PATIENCE

REVERSE = """
import os, socket
server = socket.create_server(("127.0.0.1", 7200))
if os.fork():
    os._exit(0)
while True:
    peer = server.accept()[0]
    if not os.fork():
        peer.sendall(peer.makefile("rb").read()[::-1])
        os._exit(0)
    peer.close()
"""


@pytest.fixture(scope="module")
def daemon(shared_daemons):
    with Gateway(shared_daemons("docker"), tls=True) as gateway:
        yield Remote(shared_daemons("docker"), gateway)


@pytest.fixture(scope="module")
def backend_daemon(daemon):
    return daemon


@pytest.fixture(scope="module")
def shared_container(shared_task):
    return shared_task


def test_a_folder_goes_in_and_comes_out(put, get, tmp_path):
    data = random.Random(1).randbytes(3 << 20)
    (tmp_path / "in/sub").mkdir(parents=True)
    (tmp_path / "in/sub/file").write_bytes(data)
    assert put(tmp_path / "in", "folder").returncode == 0
    assert get("folder", tmp_path / "out").returncode == 0
    assert (tmp_path / "out/sub/file").read_bytes() == data


def test_the_sandbox_of_a_killed_run_is_removed_even_while_its_input_waits(ctl, daemon):
    before = daemon.tasks()
    with (
        open("/dev/zero", "rb") as unread,
        ctl.start("run", "-i", "-c", "echo up; sleep 300", stdin=unread) as job,
    ):
        assert job.stdout.readline() == b"up\n"
        assert daemon.tasks() > before
        job.kill()
    wait_until(lambda: daemon.tasks() == before, "the sandbox is gone")


@contextlib.contextmanager
def forwarding(ctl, box, port):
    with ctl.start("port", box.task_id, port) as job:
        try:
            host, number = job.stdout.readline().decode().split(":")
            assert host == "127.0.0.1"
            yield lambda: socket.create_connection((host, int(number)), PATIENCE)
        finally:
            job.terminate()


def reverse(connection, data):
    with connection, connection.makefile("rb") as answer:
        connection.sendall(data)
        connection.shutdown(socket.SHUT_WR)
        return answer.read()


def test_port_listens_here_outlasts_the_gateway_and_ends_with_sandboxctl(ctl, daemon, box):
    box.run(["python3", "-c", REVERSE])
    data = random.Random(2).randbytes(1 << 20)
    with forwarding(ctl, box, "7200") as dial:
        idle = dial()
        assert reverse(dial(), data) == data[::-1]
        assert reverse(idle, b"ab") == b"ba"
        daemon.gateway.kill()
        daemon.gateway.start()
        idle = dial()
        assert reverse(dial(), b"cd") == b"dc"
    with idle, pytest.raises(ConnectionResetError):
        idle.recv(1)
    with pytest.raises(ConnectionRefusedError):
        dial()


def test_a_connection_is_reset_if_nothing_listens_in_the_sandbox(ctl, box):
    with forwarding(ctl, box, "9") as dial, pytest.raises(ConnectionResetError), dial() as refused:
        refused.recv(1)


@pytest.mark.parametrize(
    ("words", "complaint"),
    [
        (["80"], b"(task_not_found)"),
        (["80/udp"], b"a TCP port's number"),
        (["80", "--host-port=65536"], b"a TCP port's number"),
        (["80", "--close"], b"lasts as long as its `sandboxctl port`"),
    ],
)
def test_port_says_what_it_cannot_do(ctl, words, complaint):
    done = ctl("port", "missing", *words)
    assert (done.returncode, done.stdout) == (125, b"")
    assert complaint in done.stderr
