"""The calls that stream without being told to, and `run_code`."""

import asyncio

from sandboxd import AsyncClient, AsyncSandbox, Change

REVERSE = """
import os, socket
server = socket.create_server(("127.0.0.1", 7200))
if os.fork():
    os._exit(0)
while True:
    peer = server.accept()[0]
    peer.sendall(peer.makefile("rb").read()[::-1])
    peer.close()
"""


def test_connect_returns_the_bytes_of_the_server(sandbox):
    sandbox.exec(["python3", "-c", REVERSE])
    data = bytes(range(256)) * 4096
    assert sandbox.connect(7200, data) == data[::-1]

    async def main():
        async with AsyncSandbox.attach(sandbox.task_id) as box:
            return [output.data async for output in box.connect_stream(7200, [b"a", b"b"])]

    assert asyncio.run(main()) == [b"ba", b""]


def test_a_watch_is_ready_in_its_block(sandbox):
    sandbox.make_dir("watched")
    with sandbox.watch("watched") as changes:
        sandbox.make_dir("watched/a")
        assert next(changes) == Change("create", "a")

    async def main():
        async with AsyncClient() as client, client.watch(sandbox.task_id, "watched") as changes:
            await client.remove(sandbox.task_id, "watched", recursive=True)
            return [change async for change in changes]

    assert asyncio.run(main()) == [Change("remove", "a"), Change("remove", ".")]


def test_run_code_returns_results_or_streams_them(sandbox):
    result = sandbox.run_code("x = 2; print(x); x")
    assert (result.stdout, result.results, result.error) == ("2\n", [{"text/plain": "2"}], None)
    assert sandbox.run_code("1 / 0").error.name == "ZeroDivisionError"
    assert [each.context for each in sandbox.list_contexts().contexts] == ["default"]

    async def main():
        async with AsyncSandbox.attach(sandbox.task_id) as box:
            return [output async for output in box.run_code_stream("x", stream_results=True)]

    [(stream, shown)] = asyncio.run(main())
    assert (stream, shown["data"], shown["main"]) == ("result", {"text/plain": "2"}, True)
