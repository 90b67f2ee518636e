"""A sandbox's ports, through the gateway."""

import hashlib
import http.client
import secrets

import pytest
from e2b import Sandbox

from harness import wait_until

PORT = 8000
SERVER = """
import hashlib, http.server, json, os, threading

released = threading.Event()

class Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def body(self):
        if "Transfer-Encoding" not in self.headers:
            return self.rfile.read(int(self.headers.get("Content-Length", 0)))
        chunks = []
        while not chunks or chunks[-1]:
            chunks.append(self.rfile.read(int(self.rfile.readline(), 16) + 2)[:-2])
        return b"".join(chunks)

    def do_GET(self):
        if self.path == "/early":
            self.wfile.write(b"HTTP/1.0 200 OK\\r\\n\\r\\n" + bytes(10_000_000))
        body, send = self.body(), self.wfile.write
        self.close_connection = self.path != "/stay"
        if self.path == "/say":
            send(body)
        elif self.path == "/slow":
            send(b"HTTP/1.1 200 OK\\r\\nTransfer-Encoding: chunked\\r\\n\\r\\n5\\r\\nfirst\\r\\n")
            released.wait()
            send(b"4\\r\\nlast\\r\\n0\\r\\n\\r\\n")
        elif self.path == "/large":
            send(b"HTTP/1.0 200 OK\\r\\n\\r\\n" + bytes(range(256)) * 40_000)
        elif self.headers["Upgrade"]:
            send(b"HTTP/1.1 101 Go\\r\\nUpgrade: websocket\\r\\n")
            send(b"Connection: Upgrade\\r\\n\\r\\nhello")
            while (data := self.rfile.read1(65536)) and data != b"bye":
                send(data)
        else:
            if self.path == "/release":
                released.set()
            seen = [self.command, self.path, dict(self.headers), hashlib.md5(body).hexdigest()]
            text = json.dumps(seen).encode()
            send(b"HTTP/1.1 207 X\\r\\nSet-Cookie: a=1\\r\\nSet-Cookie: b=2\\r\\n")
            send(b"Content-Length: %d\\r\\n\\r\\n" % len(text) + text * (self.command != "HEAD"))

    do_POST = do_PUT = do_HEAD = do_GET

http.server.ThreadingHTTPServer(("127.0.0.1", 8000), Handler).serve_forever()
"""


@pytest.fixture(scope="module")
def served(daemon, shared_gateways, e2b_key):
    with Sandbox.create() as sandbox, daemon.connect() as client:
        client.call("authenticate", key=e2b_key)
        client.call("spawn", task_id=sandbox.sandbox_id, argv=["python3", "-c", SERVER])
        with shared_gateways(False).http() as http:
            wait_until(
                lambda: http.request("GET", "/", None, by_host(sandbox)).status == 207, "it listens"
            )
        yield sandbox


@pytest.fixture
def web(gateway):
    with gateway.http() as web:
        yield web


def by_host(sandbox, port=PORT):
    return {
        "Host": sandbox.get_host(port),
        "E2B-Traffic-Access-Token": sandbox.traffic_access_token,
    }


def by_headers(sandbox):
    return {"E2b-Sandbox-Id": sandbox.sandbox_id, "E2b-Sandbox-Port": str(PORT)}


@pytest.mark.parametrize("path", ["/a%20b?c=d&e", "/rpc", "/healthz", "/sandboxes", "/stay"])
def test_a_request_reaches_the_port_as_it_was_sent(web, served, path):
    own = {"Authorization": "Bearer the-apps-own", "X-API-KEY": "its-own-too"}
    response = web.request("PUT", path, b"body", by_host(served) | own)
    method, seen_path, headers, digest = response.json()
    assert (response.status, method, seen_path) == (207, "PUT", path)
    assert digest == hashlib.md5(b"body").hexdigest()
    assert headers.items() >= own.items()
    assert response.headers.get_all("Set-Cookie") == ["a=1", "b=2"]


@pytest.mark.parametrize(
    "header", ["X-API-KEY", "X-Access-Token", "E2B-Traffic-Access-Token", "Authorization"]
)
def test_the_token_or_the_callers_key_opens_it_and_stays_outside(web, served, e2b_key, header):
    for key in (e2b_key, served.traffic_access_token):
        offer = {header: f"Bearer {key}" if header == "Authorization" else key}
        response = web.request("GET", "/", None, by_headers(served) | offer)
        assert response.status == 207
        assert key[4:].encode() not in response.body


def test_no_other_key_opens_it(web, served, gateway):
    def status(key):
        offer = {} if key is None else {"X-Access-Token": key}
        return web.request("GET", "/", None, by_headers(served) | offer).status

    token = served.traffic_access_token
    altered = token[:10] + "01"[token[10] == "0"] + token[11:]
    with Sandbox.create() as other:
        assert {status(key) for key in (None, "wrong", altered, other.traffic_access_token)} == {
            401
        }
    assert status(gateway.new_key(f"other-{secrets.token_hex(4)}")) == 404
    gone = web.request("GET", "/", None, by_host(other))
    assert (gone.status, "was not found" in gone.json()["message"]) == (502, True)


def test_a_page_reaches_its_own_port_and_nothing_else(web, served, e2b_key):
    def status(headers):
        return web.request("GET", "/sandboxes", None, headers | page).status

    page = {"Origin": f"http://{served.get_host(PORT)}", "X-API-KEY": e2b_key}
    assert status(by_host(served)) == 207
    assert status(by_host(served) | {"E2b-Sandbox-Id": "x", "E2b-Sandbox-Port": "49983"}) == 207
    others = [{}, by_headers(served), by_host(served, 8001), by_host(served, 49983)]
    assert {status(headers) for headers in others} == {403}

    on_the_apis_origin = web.request("GET", "/", None, by_headers(served) | {"X-API-KEY": e2b_key})
    assert on_the_apis_origin.headers["Content-Security-Policy"].startswith("sandbox")


def test_bodies_stream_both_ways(gateway, web, served):
    large = bytes(range(256)) * 40_000
    for body in (large, iter([large[:7], large[7:]])):
        seen = web.request("POST", "/", body, by_host(served)).json()
        assert seen[3] == hashlib.md5(large).hexdigest()
    assert web.request("GET", "/large", None, by_host(served)).body == large

    slow = web.open("GET", "/slow", None, by_host(served))
    assert slow.read(5) == b"first"
    with gateway.http() as other:
        head = other.request("HEAD", "/release", None, by_host(served))
    assert int(head.headers["Content-Length"]) > 0
    assert slow.read() == b"last"


@pytest.mark.parametrize("gateway", ["http", "https"], indirect=True)
def test_an_upgrade_carries_bytes_until_the_server_closes(gateway, served):
    headers = by_host(served) | {"Connection": "keep-alive, Upgrade", "Upgrade": "websocket"}
    lines = ["GET / HTTP/1.1", *(f"{name}: {value}" for name, value in headers.items()), "", ""]
    with gateway.dial() as connection, connection.makefile("rb") as reader:
        connection.sendall("\r\n".join(lines).encode())
        assert reader.readline().split()[1] == b"101"
        assert http.client.parse_headers(reader)["Upgrade"] == "websocket"
        assert reader.read(5) == b"hello"
        for _ in range(40):
            data = secrets.token_bytes(50_000)
            connection.sendall(data)
            assert reader.read(len(data)) == data
        connection.sendall(b"bye")
        assert reader.read() == b""


@pytest.mark.parametrize(
    ("said", "status", "body"),
    [
        (b"HTTP/1.1 100 Go\r\n\r\nHTTP/1.1 200 OK\r\nContent-Length: 1\r\n\r\nab", 200, b"a"),
        (b"HTTP/1.1 204 None\r\nEmpty:\r\n\r\n", 204, b""),
        (b"HTTP/1.1 304 Same\r\nContent-Length: 9\r\n\r\n", 304, b""),
        (b"", 502, None),
        (b"SSH-2.0-hello\r\n", 502, None),
        (b"HTTP/1.1 101 Unasked\r\nUpgrade: x\r\nConnection: upgrade\r\n\r\n", 502, None),
        (b"HTTP/1.1 200 OK\r\nContent-Length: 1\r\nTransfer-Encoding: chunked\r\n\r\n", 502, None),
        (b"HTTP/1.1 200 OK\r\nLong: " + b"x" * 20_000 + b"\r\n\r\n", 502, None),
    ],
    ids=lambda value: repr(value)[:30],
)
def test_a_response_is_framed_anew_or_refused(web, served, said, status, body):
    response = web.request("POST", "/say", said, by_host(served))
    assert response.status == status
    assert body in (None, response.body)
    assert web.request("GET", "/", None, by_host(served)).status == 207


def test_a_response_that_is_cut_short_is_not_taken_for_whole(web, served):
    cut = b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n1\r\na\r\n"
    with pytest.raises((http.client.IncompleteRead, ConnectionError)):
        web.request("POST", "/say", cut, by_host(served))


def test_a_long_response_to_an_unfinished_request_is_broken_off(web, served):
    with pytest.raises((http.client.HTTPException, ConnectionError)):
        web.request("POST", "/early", bytes(50_000_000), by_host(served))


def test_a_port_that_is_closed_or_no_port_is_refused(web, served):
    closed = web.request("GET", "/", None, by_host(served, 8001))
    assert (closed.status, "port is not open" in closed.json()["message"]) == (502, True)
    assert {web.request("GET", "/", None, by_host(served, n)).status for n in (0, 65536)} == {400}
