"""JSON-RPC lines: framing, ids, batches, bad input, and the ends of a connection."""

import json
import re

import pytest

from harness import Box, refused, wait_until


def request(id_, method="status", **params):
    return {"jsonrpc": "2.0", "id": id_, "method": method, "params": params}


def notification(method, **params):
    return {"jsonrpc": "2.0", "method": method, "params": params}


def line(message):
    return json.dumps(message).encode()


def kind(answer):
    return answer["error"]["data"]["kind"]


@pytest.mark.parametrize(
    "id_",
    ["0", "-7", "9007199254740993", "123456789012345678901234567890", "1.0", "0.1", "1e2", "null"],
)
def test_an_id_that_is_no_string_comes_back_as_it_was_written(client, id_):
    client.send_raw(f'{{"jsonrpc":"2.0","id":{id_},"method":"status"}}\n'.encode())
    assert "result" in client.receive()
    assert re.search(r'"id":\s*([^,}\s]+)', client.last_line.decode())[1] == id_


@pytest.mark.parametrize("id_", ["", "7", 'a"\\\n', "é😀", "a\0b", "x" * 1000], ids=len)
def test_a_string_id_comes_back_as_it_was_sent(client, id_):
    client.send(request(id_))
    answer = client.receive()
    assert "result" in answer
    assert answer["id"] == id_


def test_blank_lines_and_crlf_are_accepted(client):
    client.send_raw(b"\n\r\n  \t\n" + line(request(1)) + b"\r\n\n")
    client.half_close()
    assert [(answer["id"], "result" in answer) for answer in client.drain()] == [(1, True)]


def test_a_request_may_arrive_in_pieces_that_split_a_character(client, daemon):
    message = request("é")
    client.expect(message)
    with daemon.connect() as other:
        for byte in json.dumps(message, ensure_ascii=False).encode() + b"\n":
            client.send_raw(bytes([byte]))
            other.call("list")
    assert client.receive()["result"]["version"]


def test_many_requests_may_arrive_in_one_piece(client):
    client.send_raw(b"".join(line(request(n, "list")) + b"\n" for n in range(500)))
    answers = [client.receive() for _ in range(500)]
    assert sorted(answer["id"] for answer in answers if "result" in answer) == list(range(500))


NOT_JSON = {
    "words": b"hello",
    "cut short": b'{"jsonrpc":"2.0","id":1,"method":"sta',
    "trailing comma": b'{"jsonrpc":"2.0","id":1,"method":"status",}',
    "two texts": line(request(1)) + line(request(2)),
    "invalid UTF-8": b'{"jsonrpc":"2.0","id":1,"method":"inspect","params":{"task_id":"\xff"}}',
    "overlong UTF-8": b'{"jsonrpc":"2.0","id":"\xc0\xaf","method":"status"}',
    "invalid UTF-8 in bytes": line(
        request(1, "exec", task_id="t", command="cat", stdin="@")
    ).replace(b"@", b"\xff"),
    "a raw NUL": b'{"jsonrpc":"2.0","id":1,"method":"status"}\0',
    "deep arrays": b"[" * 100_000 + b"]" * 100_000,
    "deep objects": b'{"a":' * 100_000 + b"1" + b"}" * 100_000,
}


@pytest.mark.parametrize("case", NOT_JSON)
def test_a_line_that_is_not_json_is_a_parse_error_and_the_connection_goes_on(client, case):
    client.send_raw(NOT_JSON[case] + b"\n")
    answer = client.receive()
    assert (answer["id"], kind(answer)) == (None, "parse_error")
    assert client.call("status")["version"]


@pytest.mark.parametrize(
    "message",
    [
        7,
        "status",
        None,
        {},
        [],
        {"id": 1, "method": "status"},
        {"jsonrpc": "1.0", "id": 1, "method": "status"},
        {"jsonrpc": 2.0, "id": 1, "method": "status"},
        {"jsonrpc": "2.0", "id": 1},
        {"jsonrpc": "2.0", "id": 1, "method": 7},
        {"jsonrpc": "2.0", "method": 7},
        {"jsonrpc": "2.0", "id": [1], "method": "status"},
        {"jsonrpc": "2.0", "id": True, "method": "status"},
        {"jsonrpc": "2.0", "id": 1, "method": "status", "params": "all"},
    ],
    ids=json.dumps,
)
def test_json_that_is_no_request_is_invalid_and_the_connection_goes_on(client, message):
    client.send(message)
    assert kind(client.receive()) == "invalid_request"
    assert client.call("status")["version"]


@pytest.mark.parametrize("method", ["nope", "Status", "", "status\0", "output", "%s%n\n"], ids=repr)
def test_an_unknown_method_is_not_found(client, method):
    with refused("method_not_found", retryable=False):
        client.call(method)


def test_parameters_by_position_are_refused(client):
    client.send({"jsonrpc": "2.0", "id": 1, "method": "inspect", "params": ["task"]})
    assert kind(client.receive()) == "invalid_params"


def test_a_null_parameter_is_absent(box):
    assert box.run("echo hi", argv=None, cwd=None, timeout=None, encoding=None, tty=None) == "hi\n"
    with refused("invalid_params", param="task_id"):
        box.client.call("inspect", task_id=None)


def test_a_line_over_the_limit_is_too_large_and_the_connection_goes_on(new_daemon):
    limit = 64 << 10
    client = new_daemon("[daemon]\nmax_request_size = 64k").connect()
    client.send_raw(line(request(1)).ljust(limit - 1) + b"\n")
    assert "result" in client.receive()
    for size in (limit + 1, 50 * limit):
        client.send_raw(line(request(2)).ljust(size) + b"\n" + line(request(3)) + b"\n")
        answer = client.receive()
        assert (answer["id"], kind(answer)) == (None, "too_large")
        assert answer["error"]["data"]["limit"] == limit
        assert client.receive()["id"] == 3


def test_a_batch_gets_one_array_with_an_answer_for_each_request(box):
    box.client.send(
        [
            request(1, "exec", task_id=box.task_id, command="echo hi"),
            notification("status"),
            request(2, "nope"),
            "rubbish",
            request(3),
        ]
    )
    batch = box.client.receive()
    answers = {answer["id"]: answer for answer in batch}
    assert len(batch) == 4
    assert answers[1]["result"]["stdout"] == "hi\n"
    assert kind(answers[2]) == "method_not_found"
    assert kind(answers[None]) == "invalid_request"
    assert "result" in answers[3]


def test_the_calls_of_a_batch_run_side_by_side(box):
    box.run("mkfifo /tmp/batch")
    commands = ["cat /tmp/batch", "echo met >/tmp/batch"]
    box.client.send([request(c, "exec", task_id=box.task_id, command=c) for c in commands])
    assert sorted(answer["result"]["stdout"] for answer in box.client.receive()) == ["", "met\n"]


def test_notifications_are_never_answered(client):
    client.send(notification("status"))
    client.send(notification("nope"))
    client.send(notification("inspect", wrong=1))
    client.send([notification("status"), notification("nope")])
    client.half_close()
    assert client.drain() == []


def test_a_notification_does_its_work(box):
    box.client.send(notification("write_file", task_id=box.task_id, path="told", content="x"))
    wait_until(lambda: box.exists("told"), "the file is written")
    assert box.read("told") == "x"


def test_answers_come_as_their_calls_finish(box):
    wait, go_on = box.gate()
    slow = box.start(f"{wait}; echo slow")
    assert box.run("echo quick") == "quick\n"
    assert slow.answer is None
    go_on()
    assert slow.result()["stdout"] == "slow\n"


def test_a_client_that_closes_its_writing_side_still_gets_its_answers(box, backend_daemon):
    wait, go_on = box.gate()
    with backend_daemon.connect() as client:
        call = Box(client, box.task_id).start(f"{wait}; echo late")
        client.half_close()
        box.run("true")
        go_on()
        assert call.result()["stdout"] == "late\n"
        assert client.drain() == []


def test_a_last_request_needs_no_newline(client):
    client.send_raw(line(request(1)))
    client.half_close()
    assert ["result" in answer for answer in client.drain()] == [True]


@pytest.mark.parametrize("half_closes_first", [False, True])
def test_a_client_that_goes_away_has_its_commands_killed(box, backend_daemon, half_closes_first):
    with backend_daemon.connect() as client:
        Box(client, box.task_id).start("setsid sleep 310 & sleep 311", timeout=0)
        if half_closes_first:
            client.half_close()
        sleeps = {"sleep 310", "sleep 311"}
        wait_until(lambda: sleeps <= set(box.processes()), "both sleeps run")
    wait_until(lambda: sleeps.isdisjoint(box.processes()), "both sleeps are gone")


@pytest.mark.parametrize("task_id", ["", "a\0b", "x" * 257, "é" * 129], ids=len)
def test_a_task_id_is_1_to_256_bytes_without_nul(client, task_id):
    with refused("invalid_params", param="task_id"):
        client.call("create", task_id=task_id)


@pytest.mark.parametrize("timeout", [-1, 1e300, True, "soon"])
def test_a_timeout_is_a_number_of_seconds(client, timeout):
    with refused("invalid_params", param="timeout"):
        client.call("status", timeout=timeout)


@pytest.mark.parametrize("timeout", [0, 30.5, 10**9])
def test_a_timeout_may_be_never_fractional_or_huge(box, timeout):
    assert box.exec("sleep 0.05", timeout=timeout)["reason"] == "exited"
