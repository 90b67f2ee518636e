"""The Python package through a gateway: some tests of the other files once more, and its own."""

# ruff: noqa: F401
import asyncio
import logging
import os
import socket

import pytest
from test_mcp import (
    test_the_manuals_server_runs_commands_in_one_session_and_ends_with_its_client as mcp_server,
)
from test_package_calls import (
    test_a_stream_holds_little_and_to_leave_it_kills_the_command,
    test_an_error_has_its_kind_and_fields,
    test_large_text_keeps_its_characters,
    test_streams_go_both_ways_at_once_on_a_loop,
    test_tasks_share_a_sandbox_and_a_cancel_kills_only_its_own_command,
    test_threads_share_a_sandbox,
)
from test_package_copying import test_archives_keep_times_and_folders_can_be_awaited
from test_package_fork import test_each_copy_ends_with_its_own_object
from test_package_lifetime import (
    COLD,
    start,
    test_a_forked_child_has_connections_of_its_own,
    test_the_programs_death_cleans_up,
)
from test_package_raw import sent, test_large_and_streamed_bytes_travel_raw
from test_package_sharing import gate, test_more_tasks_than_the_socket_holds_use_one_descriptor
from test_package_streams import REVERSE

from harness import Gateway, Remote, wait_until
from harness.waiting import PATIENCE
from sandboxd import Client, Daemon, Sandbox, errors


@pytest.fixture(scope="module")
def daemon(shared_daemons):
    with (
        Gateway(shared_daemons("docker"), tls=True) as gateway,
        pytest.MonkeyPatch.context() as patch,
    ):
        remote = Remote(shared_daemons("docker"), gateway)
        for name, value in remote.env.items():
            patch.setenv(name, value)
        yield remote


def test_the_mcp_server_works(tasks):
    asyncio.run(mcp_server(tasks))


def test_a_port_is_opened_on_this_machine(sandbox):
    sandbox.exec(["python3", "-c", REVERSE])
    data = bytes(range(256)) * 4096
    address = sandbox.open_port(7200)
    assert sandbox.open_port("7200/tcp") == address

    def dial(address=address):
        return socket.create_connection((address.host, address.port), PATIENCE)

    with dial() as connection, connection.makefile("rb") as answer:
        connection.sendall(data)
        connection.shutdown(socket.SHUT_WR)
        assert answer.read() == data[::-1]
    with pytest.raises(ConnectionResetError), dial(sandbox.open_port(9)) as refused:
        refused.recv(1)
    with pytest.raises(errors.ConflictError):
        sandbox.open_port(7201, host_port=address.port)
    with dial() as idle:
        assert sandbox.close_port(7200) == address
        with pytest.raises(ConnectionResetError):
            idle.recv(1)
    with pytest.raises(ConnectionRefusedError):
        dial()
    with pytest.raises(errors.NotFoundError):
        sandbox.close_port(7200)


@pytest.mark.parametrize("stop", [Gateway.kill, Gateway.stop])
def test_a_restart_of_the_gateway_repeats_nothing_and_the_sandbox_is_tied_again(daemon, stop):
    box = Sandbox()
    with pytest.raises(errors.ConnectionLostError, match="the gateway closed the connection"):
        box.exec("echo ran >>log; echo; sleep 300", on_output=lambda *_: stop(daemon.gateway))

    async def call_while_it_starts():
        reading = asyncio.ensure_future(asyncio.to_thread(box.read_file, "log"))
        await asyncio.to_thread(daemon.gateway.start)
        return await reading

    assert asyncio.run(call_while_it_starts()).content == "ran\n"
    task_id = box.task_id
    box._tie.close()
    wait_until(lambda: task_id not in daemon.tasks(), "it ends with its new connection")


def test_a_program_that_is_killed_after_a_restart_of_the_gateway_leaves_nothing(daemon):
    script = """
box = sandboxd.Sandbox()
print(box.task_id)
while not sandboxd._restarts._watcher._untied:
    __import__("time").sleep(0.01)
print(); input()
"""
    with start(script) as program:
        task_id = program.stdout.readline().strip()
        daemon.gateway.kill()
        program.stdout.readline()
        assert task_id in daemon.tasks()
        program.kill()
    daemon.gateway.start()
    wait_until(lambda: task_id not in daemon.tasks(), "it is gone")


def test_a_client_can_take_another_key(sandbox):
    with Client() as client:
        client.list()
        assert client.authenticate(sandbox.create_key().key).task_id == sandbox.task_id
        with pytest.raises(errors.ForbiddenError):
            client.list()


def test_no_log_shows_the_key(daemon, caplog):
    with caplog.at_level(logging.DEBUG), Client() as client:
        client.list()
    assert daemon.key not in caplog.text


def test_a_private_daemon_can_have_a_gateway():
    with Daemon(COLD, gateway=True) as private:
        with Sandbox(socket=private.url, key=private.key) as box:
            assert (box.socket, box.exec("echo hi").stdout) == (private.url, "hi\n")
        assert private.key not in private.log()
    with pytest.raises(errors.DaemonUnavailableError, match="no gateway listens"):
        Client(private.url, key=private.key).status()
