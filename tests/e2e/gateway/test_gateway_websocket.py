"""The whole protocol on a WebSocket."""

import base64
import hashlib
import json
import random

import pytest
from websockets.frames import Opcode

from harness import wait_until

BOTH = pytest.mark.parametrize("gateway", ["http", "https"], indirect=True)
LIST = {"jsonrpc": "2.0", "id": 1, "method": "list"}


def close_code(websocket):
    websocket.drain()
    return websocket.protocol.close_rcvd.code


@BOTH
def test_calls_overlap_and_can_be_cancelled(websocket, task):
    slow = websocket.start("exec", task_id=task, command="echo up; sleep 600", stream=True)
    slow.wait_for(b"up")
    assert websocket.call("exec", task_id=task, command="echo hi")["stdout"] == "hi\n"
    assert slow.cancel()
    assert slow.result()["reason"] == "cancelled"


@BOTH
def test_raw_bytes_are_binary_messages_in_both_directions(websocket, task):
    chance = random.Random(2)
    pieces = [chance.randbytes(size) for size in (1, 125, 126, 16384, 65536, 700_000, 3 << 20)]
    options = {"task_id": task, "encoding": "raw"}
    write = websocket.start("write_file", path="raw", stream_input=True, **options)
    for piece in pieces:
        write.feed_raw(piece)
    write.feed_raw(b"", eof=True)
    write.result()
    read = websocket.start("exec", argv=["cat", "raw"], stream=True, **options)
    read.result()
    assert hashlib.sha256(read.output()).digest() == hashlib.sha256(b"".join(pieces)).digest()
    binary = [size for opcode, size in websocket.frames if opcode is Opcode.BINARY]
    assert binary == [len(piece) for piece in read.raw_pieces["stdout"]]


def test_a_long_answer_is_one_message(websocket, task):
    text = "é€" * 600_000
    file = {"task_id": task, "path": "text"}
    content = base64.b64encode(text.encode()).decode()
    websocket.call("write_file", content=content, encoding="base64", **file)
    assert (websocket.call("read_file", **file)["content"] == text) is True


def test_a_message_may_have_many_lines_and_fragments_with_pings_between(websocket):
    text = json.dumps(LIST, indent=2).encode()
    websocket.expect(LIST)
    websocket.protocol.send_text(text[:9], fin=False)
    websocket.protocol.send_ping(b"there?")
    websocket.protocol.send_continuation(text[9:], fin=True)
    websocket.flush()
    assert "sandboxes" in websocket.receive()["result"]
    assert (Opcode.PONG, 6) in websocket.frames


def test_a_bad_message_gets_an_error_and_the_connection_goes_on(websocket):
    websocket.protocol.send_text(f"{json.dumps(LIST)}\n{json.dumps(LIST)}".encode())
    websocket.flush()
    assert websocket.receive()["error"]["data"]["kind"] == "parse_error"
    websocket.send([LIST])
    assert [answer["id"] for answer in websocket.receive()] == [1]


@pytest.mark.parametrize("size", [None, 3], ids=["without an input", "past its size"])
def test_bytes_are_never_read_as_a_request(websocket, direct, task, size):
    smuggled = {**LIST, "method": "cleanup", "params": {"task_id": task}}
    if size:
        websocket.start("input", request=5, size=size)
    websocket.protocol.send_binary(b"abc\n" + json.dumps(smuggled).encode() + b"\n")
    websocket.flush()
    assert close_code(websocket) == 1008
    assert direct.call("inspect", task_id=task)["task_id"] == task


def test_a_request_is_never_read_as_bytes(websocket):
    websocket.start("input", request=5, size=3)
    websocket.send(LIST)
    assert close_code(websocket) == 1008


@pytest.mark.parametrize(
    ("frame", "code"),
    [
        (b"\x81\x02{}", 1002),
        (b"\x83\x80\0\0\0\0", 1002),
        (b"\x80\x80\0\0\0\0", 1002),
        (b"\x81\x81\0\0\0\0\xff", 1007),
        (b"\x81\xff\x7f" + b"\xff" * 7 + b"\0\0\0\0{", 1009),
    ],
    ids=["unmasked", "unknown opcode", "stray continuation", "not UTF-8", "endless"],
)
def test_a_bad_frame_closes_the_connection_with_its_code(websocket, frame, code):
    websocket.socket.sendall(frame)
    assert close_code(websocket) == code


@BOTH
@pytest.mark.parametrize("is_polite", [True, False])
def test_a_close_cancels_calls(websocket, task, is_running, is_polite):
    websocket.start("exec", task_id=task, command="echo up; sleep 772", stream=True).wait_for(b"up")
    if is_polite:
        websocket.protocol.send_close(1000)
        websocket.flush()
        assert close_code(websocket) == 1000
    else:
        websocket.close()
    wait_until(lambda: not is_running("sleep 772"), "the command has ended")


def test_a_message_right_before_the_close_still_arrives(websocket, direct, task):
    last = {"jsonrpc": "2.0", "method": "cleanup", "params": {"task_id": task}}
    websocket.protocol.send_text(json.dumps(last).encode())
    websocket.protocol.send_close(1000)
    websocket.flush()
    wait_until(
        lambda: task not in [each["task_id"] for each in direct.call("list")["sandboxes"]],
        "the sandbox is gone",
    )


def test_a_get_that_is_no_handshake_is_explained(http):
    response = http.request("GET", "/rpc")
    assert response.status == 400
    assert "WebSocket" in response.json()["error"]["message"]
