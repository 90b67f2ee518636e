"""With a key, every connection that the package opens is that key's caller."""

import asyncio
import subprocess
import sys

import pytest

from harness import wait_until
from sandboxd import AsyncClient, Client, Sandbox, errors


@pytest.fixture
def key():
    with Client() as root:
        key = root.create_key(caller="package")
        yield key
        root.delete_key(key.id)


def test_a_sandbox_and_its_copies_belong_to_the_keys_caller(key, tasks):
    with Sandbox(key=key.key) as box, box.fork()[0] as copy:
        assert box.info.caller == copy.inspect().caller == "package"
        assert not {box.task_id, copy.task_id} & tasks()


def test_the_key_comes_from_the_environment_unless_one_is_given(key, monkeypatch):
    monkeypatch.setenv("SANDBOXD_KEY", key.key)
    with Client() as client, pytest.raises(errors.ForbiddenError):
        client.list(all=True)
    for wrong in ("", "sbx_0"):
        with Client(key=wrong) as client, pytest.raises(errors.UnauthenticatedError):
            client.list()


def test_authenticate_holds_for_every_later_call_even_if_it_fails(key):
    with Client() as client:
        client.list(all=True)
        assert client.authenticate(key.key).caller == "package"
        with pytest.raises(errors.ForbiddenError):
            client.list(all=True)
        for call in (lambda: client.authenticate("wrong"), client.list):
            with pytest.raises(errors.UnauthenticatedError):
                call()


def test_a_tasks_key_lets_another_program_into_one_sandbox(sandbox, tmp_path):
    (tmp_path / "file").write_text("sent")
    with Sandbox.attach(sandbox.task_id, key=sandbox.create_key(expires_in=60).key) as guest:
        guest.put(tmp_path, "/tmp/folder")
        assert guest.exec("cat /tmp/folder/file").stdout == "sent"
        with pytest.raises(errors.ForbiddenError):
            guest.cleanup()


def test_calls_share_a_connection_until_their_key_is_deleted(key):
    async def main():
        async with AsyncClient(key=key.key) as client, AsyncClient() as root:
            cursor = (await client.events()).cursor
            client.close()
            waits = [
                asyncio.create_task(client.events(cursor=cursor, wait=True)) for _ in range(20)
            ]
            await client.status()
            assert key.id in [each.id for each in (await root.list_keys()).keys]
            metrics = dict(line.split(" ", 1) for line in (await root.metrics()).text.splitlines())
            assert int(metrics["sandboxd_connections"]) < 20
            assert (await root.delete_key(key.id)).removed
            outcomes = await asyncio.gather(*waits, return_exceptions=True)
            assert {type(each) for each in outcomes} == {errors.UnauthenticatedError}
            client.close()
            with pytest.raises(errors.UnauthenticatedError):
                await client.list()

    asyncio.run(main())


def test_a_named_callers_sandbox_ends_with_its_program_after_a_restart(new_daemon):
    daemon = new_daemon("[daemon]\non_stop = keep")
    key = daemon.connect().call("create_key", caller="package")["key"]
    program = f"""
import sandboxd, time
box = sandboxd.Sandbox(socket={str(daemon.socket)!r}, key=input())
print(flush=True)
while not sandboxd._restarts._watcher._untied:
    time.sleep(0.01)
print(flush=True)
input()
"""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", program], bufsize=0, **pipes) as child:
        try:
            child.stdin.write(f"{key}\n".encode())
            assert child.stdout.readline()
            daemon.restart()
            assert child.stdout.readline()
        finally:
            child.kill()
    wait_until(lambda: not daemon.containers(), "the sandbox is removed")
