"""The Python package uses raw bytes and archives by itself, and only where they exist."""

import random

import pytest

from harness import program
from harness.releases import RELEASES, in_history, release_tree
from harness.trees import describe, plant
from sandboxd import Client, _connection, errors

# It has lines that look like requests.
DATA = b'\n{"jsonrpc":"2.0","id":1,"method":"list"}\n'.join(
    random.Random(seed).randbytes(300_000) for seed in range(4)
)


@pytest.fixture
def sent(monkeypatch):
    """The method and parameters of each call."""
    calls = []

    def encode(method, params, real=_connection.encode):
        calls.append((method, params))
        return real(method, params)

    monkeypatch.setattr(_connection, "encode", encode)
    return calls


def move_bytes(client, task):
    pieces = []
    client.write_file(task, "data", DATA)
    assert client.read_file(task, "data", encoding="base64").content == DATA
    client.exec(
        task, "cat", stdin=DATA, encoding="base64", on_output=lambda _, data: pieces.append(data)
    )
    assert b"".join(pieces) == DATA
    process = client.spawn(task, "cmp - data", stream_input=True)
    client.input(task, process, DATA, eof=True)
    assert client.follow(task, process).exit_code == 0


def test_large_and_streamed_bytes_travel_raw(sandbox, sent):
    with Client() as client:
        move_bytes(client, sandbox.task_id)

    assert sum(params.get("size", 0) for _, params in sent) == 3 * len(DATA)
    assert [method for method, params in sent if params.get("encoding") == "raw"] == [
        "read_file",
        "exec",
    ]
    assert [method for method, _ in sent].count("status") == 1


def test_raw_pieces_fit_the_daemons_limit(new_daemon):
    with Client(new_daemon("[daemon]\nmax_request_size = 100k").socket) as client:
        client.create("task")
        move_bytes(client, "task")


def test_a_bare_call_cannot_announce_bytes_that_never_come(sandbox):
    with Client() as client, pytest.raises(ValueError, match="`size`"):
        client.call("input", task_id=sandbox.task_id, process="1", size=3)


def test_a_small_call_asks_nothing_first(sandbox, sent):
    with Client() as client:
        client.write_file(sandbox.task_id, "small", b"x")
        assert client.exec(sandbox.task_id, "cat - small", stdin=b"y").stdout == "yx"

    assert {method for method, _ in sent} == {"write_file", "exec", "input"}


def test_streamed_text_is_what_the_daemon_would_have_made_of_it(sandbox, sent):
    command = r"yes € | head -c 400000; printf 'a\377\0\342\202b\355\240\200\342\202'; echo é >&2"
    streams = {"stdout": "", "stderr": ""}

    with sandbox.exec_stream(command) as output:
        for stream, data in output:
            streams[stream] += data

    assert sent[-1][1]["encoding"] == "raw"
    whole = sandbox.exec(command)
    assert streams == {"stdout": whole.stdout, "stderr": whole.stderr}
    assert output.result.stdout == ""


@pytest.mark.not_on("podman", reason="no release could create on it")
@pytest.mark.parametrize("release", RELEASES[:1])
def test_one_client_works_with_an_older_daemon_and_guest(new_daemon, tmp_path, sent, release):
    if not in_history(release):
        pytest.skip(f"this checkout's history lacks {release}")
    old = release_tree(release) / "build/bin/sandboxd"
    daemon = new_daemon("[daemon]\non_stop = keep", program=old)
    plant(tmp_path / "in")

    with Client(daemon.socket) as client:
        client.create("task")
        for turn, successor in enumerate([program("sandboxd"), old, None]):
            sent.clear()
            move_bytes(client, "task")
            client.put("task", tmp_path / "in", f"tree-{turn}")
            client.get("task", f"tree-{turn}", tmp_path / f"out-{turn}")
            with pytest.raises(errors.UnsupportedError):
                client.read_archive("task")

            assert describe(tmp_path / f"out-{turn}") == describe(tmp_path / "in")
            assert any("size" in params for _, params in sent) == (daemon.program != old)
            if turn == 1:
                # The older daemon is not given today's records.
                client.cleanup("task")
            if successor:
                daemon.stop()
                daemon.program = successor
                daemon.start()
                client.create("task")
