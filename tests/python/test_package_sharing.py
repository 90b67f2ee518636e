"""The Python package's calls share a connection, and lose nothing by it."""

import asyncio
import functools
import gc
import json
import os
import signal
import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import wait_until
from harness.waiting import PATIENCE
from sandboxd import AsyncClient, Client, errors

LOCAL = "[daemon]\nbackend = local\non_stop = keep\nmax_request_size = 1k"


def descriptors():
    return len(os.listdir("/proc/self/fd"))


def is_running(sandbox, command):
    return sandbox.exec(["pgrep", "-fx", command]).exit_code == 0


async def until(*arguments):
    await asyncio.to_thread(wait_until, *arguments)


@pytest.fixture
def gate(sandbox):
    """A process to follow, which says "open" and ends once it is given `eof`."""
    return sandbox.spawn("cat; echo open", stream_input=True)


def in_flight(client):
    return sum(len(shared._owed) for shared in list(client._link.shared.values()))


def test_200_threads_use_one_descriptor(sandbox, gate):
    gc.collect()
    before = descriptors()
    with Client() as client, ThreadPoolExecutor(200) as pool:
        calls = [pool.submit(client.follow, sandbox.task_id, gate) for _ in range(200)]
        wait_until(lambda: in_flight(client) == 200, "all are sent")
        assert descriptors() == before + 1
        sandbox.input(gate, eof=True)

        assert {call.result().stdout for call in calls} == {"open\n"}


@pytest.mark.asyncio
async def test_more_tasks_than_the_socket_holds_use_one_descriptor(sandbox, gate):
    gc.collect()
    before = descriptors()
    async with AsyncClient() as client:
        calls = asyncio.gather(*(client.follow(sandbox.task_id, gate) for _ in range(200)))
        missing = [client.inspect(f"{number:0250}") for number in range(1500)]
        refusals = await asyncio.gather(*missing, return_exceptions=True)
        assert descriptors() == before + 1
        sandbox.input(gate, eof=True)

        assert all(f"{number:0250}" in str(error) for number, error in enumerate(refusals))
        assert {result.stdout for result in await calls} == {"open\n"}
    assert descriptors() == before


@pytest.mark.asyncio
async def test_a_cancel_kills_its_own_command_with_or_without_company(sandbox):
    client = AsyncClient()
    commands = ["sleep 331", "sleep 332"]
    calls = [asyncio.create_task(client.exec(sandbox.task_id, each.split())) for each in commands]
    await until(lambda: all(is_running(sandbox, each) for each in commands), "both run")

    for call, command in zip(calls, commands, strict=True):
        assert is_running(sandbox, command)
        call.cancel()
        with pytest.raises(asyncio.CancelledError):
            await call
        # The loop does not run meanwhile.
        wait_until(lambda command=command: not is_running(sandbox, command), "it is killed")


def test_a_signal_handler_can_call_and_wait_for_other_threads(sandbox, gate):
    def handle(*_):
        assert sandbox.exec("exit 1").exit_code == 1
        assert pool.submit(sandbox.exec, "exit 2").result(PATIENCE).exit_code == 2
        raise KeyboardInterrupt

    def interrupt():
        wait_until(lambda: is_running(sandbox, "sleep 333"), "it runs")
        signal.pthread_kill(threading.main_thread().ident, signal.SIGUSR1)
        return sandbox.follow(gate)

    previous = signal.signal(signal.SIGUSR1, handle)
    with ThreadPoolExecutor(2) as pool:
        other = pool.submit(interrupt)
        with pytest.raises(KeyboardInterrupt):
            sandbox.exec(["sleep", "333"])
        signal.signal(signal.SIGUSR1, previous)
        wait_until(lambda: not is_running(sandbox, "sleep 333"), "it is killed")
        sandbox.input(gate, eof=True)

        assert other.result().stdout == "open\n"


@pytest.mark.asyncio
async def test_an_unread_stream_and_unread_input_hold_up_no_other_call(sandbox):
    client = AsyncClient()
    run = functools.partial(client.exec, sandbox.task_id)
    # Together they are more than a connection may have pending.
    options = {"stdin": "x" * 384_000, "session": "stuck"}
    stuck = asyncio.gather(*(run("sleep 334", **options) for _ in range(100)))
    await asyncio.sleep(0)
    async with client.exec_stream(sandbox.task_id, ["yes"]) as flood:
        await anext(flood)

        assert (await run("exit 3")).exit_code == 3

    stuck.cancel()
    with pytest.raises(asyncio.CancelledError):
        await stuck


def test_a_loop_that_stands_still_holds_up_no_other_and_its_calls_end_with_it(sandbox):
    client, loop = AsyncClient(), asyncio.new_event_loop()
    loop.set_exception_handler(lambda *_: None)
    for _ in range(2):
        loop.create_task(client.exec(sandbox.task_id, ["sleep", "335"]))
    loop.run_until_complete(asyncio.sleep(0))
    wait_until(lambda: is_running(sandbox, "sleep 335"), "it runs")

    assert asyncio.run(client.exec(sandbox.task_id, "exit 3")).exit_code == 3

    loop.close()
    gc.collect()
    wait_until(lambda: not is_running(sandbox, "sleep 335"), "they are killed")


def test_a_forked_child_leaves_its_parents_calls_alone_and_they_end_with_the_parent(sandbox):
    script = f"""
import asyncio, os, sandboxd

async def main():
    box = await sandboxd.AsyncSandbox.attach({sandbox.task_id!r})
    calls = [box.exec(["sleep", str(number)]) for number in (336, 337)]
    tasks = [asyncio.create_task(call) for call in calls]
    await asyncio.sleep(0)
    if not os.fork():
        calls[0].close()
        os._exit(asyncio.run(box.exec("exit 3")).exit_code)
    print(os.waitstatus_to_exitcode(os.wait()[1]), (await box.exec("exit 4")).exit_code, flush=True)
    await asyncio.wait(tasks)

asyncio.run(main())
"""
    with subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE) as program:
        try:
            assert program.stdout.readline() == b"3 4\n"
            wait_until(lambda: is_running(sandbox, "sleep 336"), "it runs")
        finally:
            program.kill()

    wait_until(lambda: not is_running(sandbox, "sleep 33[67]"), "they are killed")


@pytest.mark.asyncio
async def test_a_bad_line_fails_its_own_call_and_a_restart_only_those_in_flight(new_daemon):
    daemon = new_daemon(LOCAL)
    client = AsyncClient(daemon.socket)
    await client.create("task")
    process = await client.spawn("task", "cat", stream_input=True)
    calls = [asyncio.create_task(client.follow("task", process)) for _ in range(2)]
    await asyncio.sleep(0)
    deep = functools.reduce(lambda inner, _: [inner], range(70), [])

    with pytest.raises(errors.TooLargeError):
        await client.exec("task", "#" * 1024)
    for command in (deep, "\ud800"):
        with pytest.raises(errors.SandboxError):
            await client.call("exec", task_id="task", command=command)
    await client.list()
    assert not any(call.done() for call in calls)

    # The loop does not run meanwhile, so the next call finds the old connection.
    daemon.kill()
    daemon.start()
    assert (await client.cleanup("task")).removed
    for call in calls:
        with pytest.raises(errors.ConnectionLostError):
            await call


@pytest.mark.asyncio
async def test_a_cancel_after_a_hang_up_costs_no_other_call_its_answer(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind("socket")
        listener.listen()
        client = AsyncClient("/proc/self/cwd/socket")
        given_up, kept = (asyncio.create_task(client.call("list")) for _ in range(2))
        await asyncio.sleep(0)
        with listener.accept()[0] as peer, peer.makefile("rb") as lines:
            requests = [json.loads(lines.readline())["id"] for _ in range(2)]
            # Both run in the loop's next turn, before it reads the answers.
            late = asyncio.create_task(client.call("list"))
            given_up.cancel()
            for request in requests:
                peer.sendall(b'{"id":%d,"result":{"is":"whole"}}\n' % request)

        assert await kept == {"is": "whole"}
        late.cancel()
        await asyncio.wait([given_up, late])
