"""File calls in a burst take turns, and leave the sandbox's pids to its commands."""

import pytest

from harness import Box, refused

# Leaves room for a quarter of the pids of `strict`.
FORKS = "for i in $(seq 64); do sleep 0.05 & done; wait"


@pytest.fixture
def strict(new_container):
    box = new_container(profile="strict")
    box.write("file", "content")
    return box


def start(box, method, **params):
    return box.client.start(method, task_id=box.task_id, **params)


@pytest.mark.parametrize(
    ("method", "params"),
    [
        ("read_file", {"path": "file"}),
        ("read_file", {"path": "file", "stream": True}),
        ("write_file", {"path": "file", "content": "x" * 20_000}),
        ("list_dir", {"path": "."}),
    ],
    ids=["read", "streamed read", "write", "list"],
)
def test_a_thousand_at_once_all_succeed_beside_a_command_that_forks(strict, method, params):
    command = strict.running(f"until [ -e done ]; do {FORKS}; done", timeout=0)

    for call in [start(strict, method, **params) for _ in range(1000)]:
        call.result()

    strict.write("done", "")
    assert (command.result()["exit_code"], command.result()["limits_hit"]) == (0, [])


def test_stalled_uploads_hold_up_neither_other_calls_nor_commands(strict):
    uploads = [start(strict, "write_file", path=f"{n}", stream_input=True) for n in range(300)]
    uploads[127].feed("x").result()

    assert strict.read("file") == "content"
    assert strict.exec(FORKS)["limits_hit"] == []
    with refused("deadline_exceeded", retryable=True):
        strict.read("file", stream=True, timeout=0.1)

    for upload in uploads:
        upload.feed("x", eof=True)
    assert sum(upload.result()["size"] for upload in uploads) == 301


def test_a_cleanup_ends_the_calls_that_wait(new_container, client):
    box = new_container(pids=16)
    uploads = [start(box, "write_file", path="file", stream_input=True) for _ in range(20)]
    uploads[0].feed("x").result()

    Box(client, box.task_id).call("cleanup")

    for upload in uploads:
        with refused("cancelled", cause="cleanup"):
            upload.result()
