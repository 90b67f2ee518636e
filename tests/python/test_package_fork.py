"""Forks in the Python package: each copy is an object of its own, and ends as any does."""

import asyncio
import gc
from pathlib import PurePosixPath

import pytest

from harness import wait_until
from sandboxd import AsyncSandbox, Client, Sandbox, errors


def test_each_copy_ends_with_its_own_object(sandbox, tasks):
    sandbox.write_file("file", "forked")
    closed, dropped, kept = sandbox.fork(count=3, labels={"k": "v"})
    ids = [copy.task_id for copy in (closed, dropped, kept)]
    assert isinstance(closed, Sandbox)
    assert (closed.read_file("file"), closed.info.created) == (sandbox.read_file("file"), True)

    closed.close()
    kept.keep()
    assert tasks() & set(ids) == set(ids[1:])
    with pytest.raises(errors.TaskNotFoundError):
        closed.revive()
    del dropped, kept
    gc.collect()

    wait_until(lambda: tasks() & set(ids) == {ids[2]}, "only the kept one is left")
    Client().cleanup(ids[2])


def test_an_async_sandbox_gives_async_copies(sandbox, tasks):
    sandbox.exec("mkdir -p src; touch src/file outside")

    async def grade():
        source = await AsyncSandbox.attach(sandbox.task_id)
        [grader] = await source.fork(task_ids=["grader"], paths=[PurePosixPath("src")])
        async with grader:
            return (await grader.exec("echo * */*")).stdout

    assert asyncio.run(grade()) == "src src/file\n"
    assert "grader" not in tasks()


def test_a_clients_copies_stay_unless_they_are_tied_to_it(sandbox, tasks):
    with Client() as client:
        [lasting] = client.fork(sandbox.task_id).sandboxes
        client.fork(sandbox.task_id, task_ids=["tied"], cleanup_on_disconnect=True)
        with pytest.raises(errors.ConflictError):
            sandbox.fork(task_ids=["tied"])

    wait_until(lambda: "tied" not in tasks(), "the tied copy has ended")
    assert Client().cleanup(lasting.task_id).removed
