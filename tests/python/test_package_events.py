"""Events, usage, and a pool that ends with its client."""

import asyncio

from harness import wait_until
from sandboxd import AsyncClient, Client, Sandbox


def test_a_sandbox_and_a_client_read_events_as_objects():
    async def wait_for_next(task_id, cursor):
        async with AsyncClient() as client:
            return await client.events(task_id=task_id, cursor=cursor, wait=True)

    with Sandbox() as box:
        box.exec("exit 3")
        page = box.events()
        assert [(each.type, each.exit_code) for each in page.events] == [
            ("created", None),
            ("command", 3),
        ]
    (removed,) = asyncio.run(wait_for_next(box.task_id, page.cursor)).events
    assert (removed.cause, removed.usage.commands) == ("cleanup", 1)


def test_a_tied_prewarm_lasts_until_its_client_is_closed(new_daemon):
    daemon = new_daemon("[daemon]\nbackend = local")
    with Client(daemon.socket) as client:
        client.prewarm(1, cleanup_on_disconnect=True)
        assert client.prewarm(2, cleanup_on_disconnect=True).ready == 2
        assert client.status().warm == 2
    wait_until(lambda: not daemon.containers(), "the pool has ended")
