"""Who gets through the gateway. It runs as the daemon's own user here, whom the daemon trusts."""

import json
import socket
import threading

import pytest
from websockets.exceptions import InvalidStatus

from harness import ROOT, refused, wait_until

METHODS = [
    one["name"] for one in json.loads((ROOT / "protocol/openrpc.json").read_text())["methods"]
]
HANDSHAKE = {
    "Upgrade": "websocket",
    "Connection": "Upgrade",
    "Sec-WebSocket-Key": "AAAAAAAAAAAAAAAAAAAAAA==",
    "Sec-WebSocket-Version": "13",
}
BAD_KEYS = ["none", "empty", "wrong", "long", "escaping", "expired", "deleted"]


def request(method, **params):
    return {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}


def knocks():
    """Every request that needs a key."""
    yield from (("POST", "/rpc", request(method)) for method in METHODS)
    yield "POST", "/rpc", [request("list")]
    yield "POST", "/rpc", {"jsonrpc": "2.0", "method": "list"}
    yield "POST", "/rpc", b"{"
    yield "GET", "/rpc", None, HANDSHAKE
    yield "GET", "/rpc"
    yield "GET", "/metrics"


def bad_key(kind, client, http):
    """One that has ended is first used on `http`, which keeps its connection to the daemon."""
    if kind not in ("expired", "deleted"):
        return {
            "none": None,
            "empty": "",
            "wrong": "sbx_" + "0" * 64,
            "long": "sbx_" + "0" * 4000,
            "escaping": 'sbx_0"}} {"jsonrpc":"2.0","id":0,"method":"list',
        }[kind]
    made = client.call("create_key", caller="short-lived", trusted=True, expires_in=1)
    http.key = made["key"]
    http.request("POST", "/rpc", request("list"))
    if kind == "deleted":
        client.call("delete_key", id=made["id"])
    else:
        wait_until(lambda: http.request("GET", "/metrics").status != 200, "the key has expired")
    return made["key"]


@pytest.mark.parametrize("kind", BAD_KEYS)
def test_no_path_or_method_is_reached_without_a_good_key(gateway, daemon, client, kind):
    with gateway.http() as http:
        http.key = bad_key(kind, client, http)
        for knock in knocks():
            response = http.request(*knock)
            assert (response.status, response.headers["WWW-Authenticate"]) == (401, "Bearer"), knock
            assert response.json()["error"]["data"]["kind"] == "unauthenticated"
            assert not http.key or http.key.encode() not in response.body
        assert http.request("GET", "/healthz").status == 200
    assert not http.key or http.key not in gateway.log() + daemon.log()


def test_a_key_counts_only_in_its_header(gateway, key):
    with gateway.http() as http:
        batch = [request("authenticate", key=key), request("list")]
        assert http.request("POST", "/rpc", batch).status == 401
        for headers in ({"Cookie": f"key={key}"}, {"Authorization": f"Basic {key}"}):
            response = http.request("POST", f"/rpc?key={key}", request("list"), headers)
            assert response.status == 401
            assert key.encode() not in response.body
    assert key not in gateway.log()


@pytest.mark.parametrize("second", ["wrong", "trusted"])
def test_a_message_cannot_undo_the_key(gateway, http, websocket, second):
    other = gateway.new_key("admin", trusted=True) if second == "trusted" else "sbx_" + "0" * 64
    for connection in (http, websocket):
        with refused("forbidden"):
            connection.call("authenticate", key=other)
        with refused("forbidden"):
            connection.call("create_key", caller="mine", trusted=True)


def test_nothing_is_passed_to_a_daemon_that_has_not_accepted_the_key(new_gateway, tmp_path):
    """As the released daemon would answer, which has no keys."""
    error = {"code": -32601, "message": "no such method", "data": {"kind": "method_not_found"}}
    heard = []

    def serve():
        with listener.accept()[0] as connection, connection.makefile("rb") as lines:
            for line in lines:
                heard.append(json.loads(line)["method"])
                connection.sendall(json.dumps({"id": 0, "error": error}).encode() + b"\n")

    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(str(tmp_path / "socket"))
        listener.listen()
        thread = threading.Thread(target=serve, daemon=True)
        thread.start()
        gateway = new_gateway(tmp_path / "socket")
        with gateway.http("sbx_" + "0" * 64) as http:
            assert http.request("POST", "/rpc", request("list")).status == 503
        thread.join()
    assert heard == ["authenticate"]
    assert "no such method" in gateway.log()


def test_a_deleted_key_ends_its_websockets_calls(gateway, client, remote_caller, task):
    made = client.call("create_key", caller=remote_caller[0]["caller"])
    with gateway.websocket(made["key"]) as websocket:
        call = websocket.start("exec", task_id=task, command="echo up; sleep 600", stream=True)
        call.wait_for(b"up")
        client.call("delete_key", id=made["id"])
        with refused("unauthenticated"):
            call.result()
    with pytest.raises(InvalidStatus, match="401"):
        gateway.websocket(made["key"])


def test_a_caller_sees_neither_anothers_sandboxes_nor_the_gateways_users(gateway, task, container):
    other = gateway.new_key("neighbour")
    with gateway.http(other) as http, gateway.websocket(other) as websocket:
        for connection in (http, websocket):
            assert connection.call("list")["sandboxes"] == []
            for task_id in (task, container.task_id):
                with refused("task_not_found"):
                    connection.call("exec", task_id=task_id, command="true")


def test_a_tasks_key_reaches_that_task_alone(gateway, direct, task):
    narrow = direct.call("create_key", task_id=task)["key"]
    with gateway.http(narrow) as http, gateway.websocket(narrow) as websocket:
        for connection in (http, websocket):
            assert connection.call("exec", task_id=task, command="echo in")["stdout"] == "in\n"
            for method, params in [
                ("list", {}),
                ("cleanup", {"task_id": task}),
                ("create", {"task_id": "more"}),
                ("create_key", {"task_id": task}),
                ("exec", {"task_id": "other", "command": "true"}),
            ]:
                with refused("forbidden"):
                    connection.call(method, **params)
        assert http.request("GET", "/metrics").status == 403


def test_metrics_are_for_a_trusted_key(gateway, http):
    assert http.request("GET", "/metrics").status == 403
    http.key = gateway.new_key("prometheus", trusted=True)
    response = http.request("GET", "/metrics")
    assert response.status == 200
    assert response.headers["Content-Type"].startswith("text/plain; version=0.0.4")
    assert b"\n# TYPE sandboxd_" in response.body


@pytest.mark.parametrize(
    "headers",
    [
        {"Origin": "https://page.example"},
        {"Origin": "null"},
        {"Origin": "http://127.0.0.1:3000"},
        {"Origin": "http://rebound.example:8750", "Host": "rebound.example:8750"},
        {"Sec-Fetch-Site": "same-origin"},
    ],
    ids=str,
)
def test_a_web_page_is_refused_even_with_a_key(http, headers):
    for method, path, body, more in [
        ("POST", "/rpc", request("list"), {}),
        ("OPTIONS", "/rpc", None, {"Access-Control-Request-Method": "POST"}),
        ("GET", "/rpc", None, HANDSHAKE),
        ("GET", "/healthz", None, {}),
    ]:
        response = http.request(method, path, body, headers | more)
        assert response.status == 403
        assert not [name for name in response.headers if name.startswith("Access-Control")]


def test_a_library_may_name_the_gateway_as_its_origin(gateway, http):
    assert http.request("GET", "/rpc", None, HANDSHAKE | {"Origin": gateway.url}).status == 101


def test_another_method_is_told_which_there_are(http):
    response = http.request("DELETE", "/rpc")
    assert (response.status, response.headers["Allow"]) == (405, "GET, POST")
    assert http.request("HEAD", "/healthz").status == 200
    assert http.request("POST", "/rpc%00more", request("list")).status >= 400
