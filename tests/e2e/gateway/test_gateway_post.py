"""Calls by POST /rpc."""

import base64
import hashlib
import json
import random

import pytest

from harness import refused, wait_until

BOTH = pytest.mark.parametrize("gateway", ["http", "https"], indirect=True)


def request(method, id=1, **params):
    return {"jsonrpc": "2.0", "method": method, "params": params} | ({"id": id} if id else {})


@BOTH
def test_a_call_is_answered_in_json(http, task):
    response = http.request("POST", "/rpc", request("exec", "a", task_id=task, command="echo hi"))
    assert (response.status, response.headers["Content-Type"]) == (200, "application/json")
    assert (response.json()["id"], response.json()["result"]["stdout"]) == ("a", "hi\n")


@pytest.mark.parametrize(
    ("body", "kind"),
    [
        (json.dumps(request("inspect", task_id="none")).encode(), "task_not_found"),
        (json.dumps(request("nothing")).encode(), "method_not_found"),
        (b"", "parse_error"),
        (b"{", "parse_error"),
        (b'{"jsonrpc":"2.0","id":1,"method":"list"}\n' * 2, "parse_error"),
        (b'{"jsonrpc":"2.0","id":"a\nb","method":"list"}', "parse_error"),
        (b'{"jsonrpc":"2.0","id":"a\nb","method":"list"}' + b" " * (2 << 20), "parse_error"),
        (b"[]", "invalid_request"),
        (b"7", "invalid_request"),
    ],
    ids=lambda value: value if isinstance(value, str) else len(value),
)
def test_a_calls_error_has_status_200_and_the_connection_goes_on(http, body, kind):
    response = http.request("POST", "/rpc", body)
    assert (response.status, response.json()["error"]["data"]["kind"]) == (200, kind)
    assert "sandboxes" in http.call("list")


def test_a_body_may_have_many_lines_and_come_in_chunks(http, task):
    text = json.dumps(request("inspect", task_id=task), indent=2).replace("\n", "\r\n").encode()
    chunks = (text[start : start + 7] for start in range(0, len(text), 7))
    assert http.request("POST", "/rpc", chunks).json()["result"]["task_id"] == task


def test_a_batch_is_answered_but_for_its_notifications(http, task):
    batch = [request("inspect", 1, task_id=task), request("list", None), request("nothing", 2)]
    answers = http.request("POST", "/rpc", batch).json()
    assert {one["id"]: "result" in one for one in answers} == {1: True, 2: False}


def test_a_notification_runs_to_its_end_and_gets_status_204(http, task):
    notification = request("exec", None, task_id=task, command="sleep 0.1; echo ran >notified")
    response = http.request("POST", "/rpc", notification)
    assert (response.status, response.body) == (204, b"")
    assert http.call("read_file", task_id=task, path="notified")["content"] == "ran\n"


@BOTH
def test_a_stream_comes_in_lines_as_they_happen(http, direct, task, gateway):
    command = f"echo first; until [ -e go{gateway.port} ]; do sleep 0.01; done; echo second"
    call = request("exec", task_id=task, command=command, stream=True)
    response = http.open("POST", "/rpc", call)
    assert response.headers["Content-Type"] == "application/x-ndjson"
    assert json.loads(response.readline())["params"]["data"] == "first\n"
    direct.call("write_file", task_id=task, path=f"go{gateway.port}", content="")
    second, answer = map(json.loads, response.read().splitlines())
    assert (second["params"]["data"], answer["result"]["exit_code"]) == ("second\n", 0)


def test_raw_bytes_follow_their_line_as_on_the_socket(http, task):
    command = r"printf 'a\n\377' >three; cat three"
    call = request("exec", task_id=task, command=command, stream=True, encoding="raw")
    line, _, rest = http.request("POST", "/rpc", call).body.partition(b"\n")
    assert (json.loads(line)["params"]["size"], rest[:3]) == (3, b"a\n\xff")
    assert json.loads(rest[3:])["result"]["exit_code"] == 0


def test_a_command_that_waits_for_streamed_input_gets_its_end(http, task):
    assert http.call("exec", task_id=task, argv=["cat"], stream_input=True)["exit_code"] == 0


@BOTH
def test_long_bodies_pass_whole_in_both_directions(http, task):
    data = random.Random(1).randbytes(3 << 20)
    file = {"task_id": task, "path": "long", "encoding": "base64"}
    http.call("write_file", content=base64.b64encode(data).decode(), **file)
    back = base64.b64decode(http.call("read_file", **file)["content"])
    assert hashlib.sha256(back).digest() == hashlib.sha256(data).digest()


def test_a_kept_connection_keeps_its_connection_to_the_daemon(gateway, key, direct):
    with gateway.http(key) as http:
        http.call("create", task_id="tied", cleanup_on_disconnect=True)
        assert http.call("exec", task_id="tied", command="echo on")["stdout"] == "on\n"
    listed = lambda: [one["task_id"] for one in direct.call("list")["sandboxes"]]  # noqa: E731
    wait_until(lambda: "tied" not in listed(), "the sandbox has gone with the connection")


def test_each_request_of_a_connection_is_its_own_keys(gateway, http, task):
    assert http.call("inspect", task_id=task)["task_id"] == task
    http.key = gateway.new_key("somebody-else")
    with refused("task_not_found"):
        http.call("inspect", task_id=task)
    http.key = None
    assert http.request("POST", "/rpc", request("inspect", task_id=task)).status == 401


@BOTH
@pytest.mark.parametrize("stream", [False, True])
def test_a_client_that_leaves_cancels_its_call(gateway, key, task, is_running, stream):
    call = request("exec", task_id=task, command="echo; sleep 771", stream=stream)
    with gateway.http(key) as http:
        bearer = {"Authorization": f"Bearer {key}"}
        http.connection.request("POST", "/rpc", json.dumps(call), bearer)
        wait_until(lambda: is_running("sleep 771"), "the command runs")
    wait_until(lambda: not is_running("sleep 771"), "the command has ended")


def test_pipelined_requests_are_answered_in_order(gateway, key):
    def post(id, last=""):
        body = json.dumps(request("list", id))
        head = f"Host: x\r\nAuthorization: Bearer {key}\r\nContent-Length: {len(body)}\r\n{last}"
        return f"POST /rpc HTTP/1.1\r\n{head}\r\n{body}".encode()

    with gateway.dial() as connection, connection.makefile("rb") as reader:
        connection.sendall(post(1) + post(2) + post(3, "Connection: close\r\n"))
        assert [json.loads(line)["id"] for line in reader if line.startswith(b"{")] == [1, 2, 3]
