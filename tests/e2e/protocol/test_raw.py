"""Raw bytes arrive whole, and are never read as requests."""

import base64
import json
import random

import pytest

from harness import Box, refused

# If any of this is read as lines, it is answered.
BAIT = b'\n{"jsonrpc":"2.0","id":"bait","method":"status"}\nnot JSON\n'
NOISE = random.Random(14).randbytes(3 << 20)
RAW = {"encoding": "raw"}


def request(method="input", **params):
    return {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}


def line(message):
    return json.dumps(message).encode() + b"\n"


def kinds(answers):
    return [answer["error"]["data"]["kind"] for answer in answers]


def start(box, method, **params):
    return box.client.start(method, task_id=box.task_id, **params)


def start_cat(box):
    return box.start(["cat"], stream=True, stream_input=True, **RAW)


def test_status_shows_the_feature(client):
    assert "raw" in client.call("status")["features"]


def test_pieces_of_every_size_pass_through_a_command(box):
    pieces = [b"", b"\n", b"\r", BAIT, *(NOISE[:n] for n in (4095, 4096, 70_000, len(NOISE))), b"x"]
    call = start_cat(box)
    feeds = [call.feed_raw(piece) for piece in pieces] + [call.feed(eof=True)]
    assert call.result()["exit_code"] == 0
    assert call.output() == b"".join(pieces)
    assert [feed.result() for feed in feeds] == [{}] * len(feeds)
    assert max(map(len, call.raw_pieces["stdout"])) <= 256 << 10


def test_a_file_is_written_and_read(box):
    write = start(box, "write_file", path="raw", stream_input=True, **RAW)
    write.feed_raw(NOISE, eof=True)
    assert write.result()["size"] == len(NOISE)
    read = start(box, "read_file", path="raw", stream=True, **RAW)
    read.result()
    assert read.output("content") == NOISE


def test_streams_and_calls_are_kept_apart(box):
    script = "for i in $(seq 200); do printf $0; printf e$0 >&2; done"
    calls = {n: box.start(["sh", "-c", script, n], stream=True, **RAW) for n in "ab"}
    for name, call in calls.items():
        call.result()
        assert call.output() == name.encode() * 200
        assert call.output("stderr") == f"e{name}".encode() * 200


def test_a_background_process_is_fed_and_followed(box):
    process = box.call("spawn", argv=["cat"], stream_input=True)["process"]
    names = {"task_id": box.task_id, "process": process}
    box.client.start("input", b"\xff" + BAIT, size=1 + len(BAIT), eof=True, **names).result()
    follow = start(box, "follow", process=process, stream=True, **RAW)
    follow.result()
    assert follow.output() == b"\xff" + BAIT


def test_bytes_inside_a_line_are_base64(box):
    call = box.start(["cat"], stdin="/wA=", stream=True, **RAW)
    call.result()
    assert call.output() == b"\xff\0"
    call = box.start(["cat"], stream_input=True, **RAW)
    call.feed("a", encoding="utf-8")
    call.feed_raw(b"\xff", eof=True)
    assert base64.b64decode(call.result()["stdout"]) == b"a\xff"


def test_raw_needs_a_stream(box):
    with refused("invalid_params", "stream", param="encoding"):
        box.exec(["true"], **RAW)
    with refused("invalid_params", param="encoding"):
        box.call("diff", **RAW)


@pytest.mark.parametrize(
    ("param", "given"),
    [
        ("data", {"data": "text"}),
        ("size", {"data": "", "size": 0}),
        ("encoding", {"size": 0, "encoding": "base64"}),
    ],
)
def test_an_input_that_mixes_two_forms_is_refused_and_cancels_its_call(box, param, given):
    call = start(box, "write_file", path="mixed", stream_input=True, **RAW)
    with refused("invalid_params", param=param):
        call.feed(**given).result()
    with refused("cancelled"):
        call.result()


@pytest.mark.parametrize("padding", [0, 1 << 20], ids=["short", "long"])
@pytest.mark.parametrize(
    ("change", "params", "expected"),
    [
        ({}, {"request": 5}, ["not_found"]),
        ({}, {}, ["invalid_params"]),
        ({}, {"request": 5, "eof": "yes"}, ["invalid_params"]),
        ({}, {"task_id": "none", "process": "p"}, ["task_not_found"]),
        ({"jsonrpc": "1.0"}, {"request": 5}, ["invalid_request"]),
        ({"id": ...}, {"request": 5}, []),
    ],
)
def test_the_bytes_of_a_refused_input_are_skipped(daemon, change, params, expected, padding):
    behind = bytes(padding) + BAIT
    message = request(size=len(behind), **params) | change
    with daemon.connect() as client:
        client.send({name: value for name, value in message.items() if value is not ...}, behind)
        client.call("status")
        client.half_close()
        assert kinds(client.drain()) == expected


@pytest.mark.parametrize("method", ["write_file", "no_such_method"])
def test_input_behind_a_refused_call_is_skipped(client, method):
    call = client.start(method, stream_input=True, **RAW)
    with refused("not_found"):
        call.feed_raw(BAIT).result()
    client.half_close()
    assert client.drain() == []


def test_bytes_that_are_cut_short_leave_the_old_file(box, backend_daemon):
    box.call("write_file", path="kept", content="old")
    with backend_daemon.connect() as client:
        call = start(Box(client, box.task_id), "write_file", path="kept", stream_input=True, **RAW)
        feed = call.feed_raw(BAIT, size=len(BAIT) + 1, eof=True)
        client.half_close()
        assert client.drain() == []
    assert kinds([feed.outcome(), call.outcome()]) == ["invalid_params", "cancelled"]
    assert box.call("read_file", path="kept")["content"] == "old"


@pytest.mark.parametrize(
    ("text", "kind"),
    [
        *((line(request(size=n)), "invalid_params") for n in (-1, 1.5, "3", True, [], 10**30)),
        (line(request(size=1 << 40)), "too_large"),
        (b'{"jsonrpc":"2.0","method":"input","params":{"size":0,"size":9}}\n', "invalid_params"),
        (line(request() | {"size": 9}), "invalid_params"),
        (line([request("status"), request(size=9)]), "invalid_request"),
        (line(request("inptu", size=9)), "method_not_found"),
        (line(request(None, size=9)), "invalid_request"),
        (line(request(size=9))[:-3] + b"\n", "parse_error"),
    ],
)
def test_an_unknown_count_of_bytes_closes_the_connection(box, text, kind):
    call = start_cat(box)
    call.feed_raw(b"a")
    call.wait_for(b"a")
    box.client.send_raw(text + BAIT)
    assert kinds(box.client.drain()) == [kind]
    assert call.result()["reason"] == "cancelled"


def test_a_refused_call_has_still_asked_for_raw(client):
    client.start("no_such_method", **RAW).outcome()
    client.send_raw(b"{\n" + BAIT)
    assert kinds(client.drain()) == ["parse_error"]
