"""Clients that are slow, endless, deaf or many."""

import contextlib
import json
import select
import socket
import ssl
import subprocess

import pytest
from websockets.frames import Opcode

from harness import Gateway, wait_until

MIB = 1 << 20
BOTH = pytest.mark.parametrize("gateway", ["http", "https"], indirect=True)
# ASan would otherwise hold on to what is freed.
LEAN = {"ASAN_OPTIONS": "quarantine_size_mb=1"}


@pytest.fixture(scope="module")
def impatient(daemon):
    with Gateway(daemon, "--timeout", "1", env=LEAN) as gateway:
        yield gateway


def head(key, *more, line="POST /rpc"):
    lines = [f"{line} HTTP/1.1", "Host: x", f"Authorization: Bearer {key}", *more, "", ""]
    return "\r\n".join(lines).encode()


def post(key, method, **params):
    body = json.dumps({"jsonrpc": "2.0", "id": 1, "method": method, "params": params})
    return head(key, f"Content-Length: {len(body)}") + body.encode()


def rest(connection):
    """All that comes until the gateway closes the connection."""
    received = b""
    with contextlib.suppress(ConnectionError, ssl.SSLEOFError):
        while piece := connection.recv(MIB):
            received += piece
    return received


def is_readable(connection):
    poller = select.poll()
    poller.register(connection, select.POLLIN)
    return bool(poller.poll(0))


def send_until_stalled(connection, piece, most):
    """How much was taken before the connection stalled or was closed."""
    sent = 0
    connection.settimeout(0.5)
    with contextlib.suppress(TimeoutError, ConnectionError):
        while sent < most:
            connection.sendall(piece)
            sent += len(piece)
    return sent


def test_clients_that_stop_halfway_are_dropped_and_delay_nobody(impatient, key):
    beginnings = [
        b"",
        b"POST /rpc HTTP/1.1\r\nHost",
        head("sbx_0", "Content-Length: 10") + b"{",
        head(key, "Content-Length: 10") + b"{",
        head(key, "Transfer-Encoding: chunked") + b"5\r\n{",
    ]
    with contextlib.ExitStack() as stack:
        connections = [stack.enter_context(impatient.dial()) for _ in beginnings]
        for connection, beginning in zip(connections, beginnings, strict=True):
            connection.sendall(beginning)
        assert "sandboxes" in stack.enter_context(impatient.http(key)).call("list")
        assert [rest(connection) for connection in connections] == [b""] * len(beginnings)


def test_a_head_that_trickles_is_dropped_all_the_same(impatient):
    with impatient.dial() as connection:
        connection.sendall(b"GET /healthz HTTP/1.1\r\nX: ")

        def is_dropped():
            with contextlib.suppress(ConnectionError):
                connection.sendall(b"a")
            return is_readable(connection)

        wait_until(is_dropped, "the gateway has had enough")
        assert rest(connection) == b""


@pytest.mark.parametrize(
    ("text", "status"),
    [
        (b"GET /healthz HTTP/1.1\r\nHost: x\r\nX: " + b"a" * 40_000, 431),
        (b"GET /healthz HTTP/1.1\r\n\r\n", 400),
        (head("k", "Content-Length: x"), 400),
        (head("k", "Content-Length: " + "9" * 30), 413),
        (head("k", "Content-Length: 1", "Content-Length: 2"), 400),
        (head("k", "Content-Length: 1", "Transfer-Encoding: chunked"), 400),
        (head("k", "Transfer-Encoding: gzip"), 400),
        (head("k", "Content-Length: 1000000000000"), 401),
        (head("k", "Content-Length: 5", "Expect: 100-continue"), 401),
    ],
    ids=lambda value: str(value)[-50:],
)
def test_a_bad_head_is_answered_without_waiting_for_a_body(gateway, text, status):
    with gateway.dial() as connection:
        connection.sendall(text)
        assert rest(connection).startswith(f"HTTP/1.1 {status} ".encode())


def test_a_bad_chunk_is_refused(gateway, key):
    with gateway.dial() as connection:
        connection.sendall(head(key, "Transfer-Encoding: chunked") + b"1\r\n{\r\nno size\r\n")
        assert rest(connection).startswith(b"HTTP/1.1 400 ")


def test_a_good_key_is_asked_for_its_body(gateway, key):
    with gateway.dial() as connection:
        connection.sendall(head(key, "Content-Length: 2", "Expect: 100-continue"))
        assert connection.recv(100).startswith(b"HTTP/1.1 100 ")


@BOTH
def test_a_client_that_sends_all_of_a_refused_body_gets_its_answer(gateway):
    with gateway.http("sbx_0") as http:
        assert http.request("POST", "/rpc", b" " * 8 * MIB).status == 401


def test_an_endless_body_is_refused_and_not_held(impatient, key):
    before = impatient.memory("VmHWM")
    with impatient.dial() as connection:
        connection.sendall(head(key, "Transfer-Encoding: chunked"))
        for _ in range(256):
            if is_readable(connection):
                break
            connection.sendall(b"100000\r\n" + b" " * MIB + b"\r\n")
        status, _, body = rest(connection).partition(b"\r\n\r\n")
    assert status.startswith(b"HTTP/1.1 413 ")
    assert json.loads(body)["error"]["data"]["limit"] == 32 * MIB
    assert impatient.memory("VmHWM") - before < 24 * MIB


def test_clients_that_never_read_hold_little_and_are_dropped(impatient, key, task, is_running):
    before = impatient.memory("VmHWM")
    flood = {"task_id": task, "argv": ["yes", "deaf"], "stream": True}
    with impatient.dial() as connection, impatient.websocket(key) as websocket:
        connection.sendall(post(key, "exec", **flood))
        websocket.start("exec", **flood).wait_for(b"deaf")
        wait_until(lambda: is_readable(connection), "both commands run")
        wait_until(lambda: not is_running("yes deaf"), "both commands have ended")
    assert impatient.memory("VmHWM") - before < 24 * MIB


def test_input_that_a_command_does_not_take_is_held_back(gateway, key, task):
    with gateway.websocket(key) as websocket:
        options = {"stream_input": True, "encoding": "raw", "timeout": 20}
        call = websocket.start("exec", task_id=task, argv=["sleep", "20"], **options)
        params = {"request": call.id, "size": MIB}
        line = json.dumps({"jsonrpc": "2.0", "method": "input", "params": params})
        websocket.protocol.send_text(line.encode())
        websocket.protocol.send_binary(bytes(MIB))
        piece = b"".join(websocket.protocol.data_to_send())
        assert send_until_stalled(websocket.socket, piece, 256 * MIB) < 128 * MIB
        # Its end would wait behind the input.
        websocket.socket.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, b"\1\0\0\0\0\0\0\0")


def test_pings_whose_pongs_are_never_read_are_bounded(impatient, key):
    before = impatient.memory("VmHWM")
    with impatient.websocket(key) as websocket:
        send_until_stalled(websocket.socket, (b"\x89\xfd" + bytes(129)) * 1000, 64 * MIB)
    assert impatient.memory("VmHWM") - before < 24 * MIB


def test_a_websocket_lives_while_it_answers_pings_and_no_longer(impatient, key, task, is_running):
    with impatient.websocket(key) as websocket:
        assert websocket.call("exec", task_id=task, argv=["sleep", "1.6"])["exit_code"] == 0
        assert (Opcode.PING, 0) in websocket.frames
        command = "echo up; sleep 773"
        websocket.start("exec", task_id=task, command=command, stream=True).wait_for(b"up")
        wait_until(lambda: not is_running("sleep 773"), "the silent client's command has ended")


def test_a_client_that_does_not_read_stays_by_sending_pongs(impatient, key, direct, task):
    with impatient.websocket(key) as websocket:
        argv = ["head", "-c", "32M", "/dev/zero"]
        call = websocket.start("exec", task_id=task, argv=argv, stream=True, encoding="raw")
        clock = direct.start("exec", task_id=task, argv=["sleep", "1.8"])

        def is_past_the_timeout():
            websocket.protocol.send_pong(b"")
            websocket.flush()
            return is_readable(direct.socket)

        wait_until(is_past_the_timeout, "the timeout has passed")
        assert (clock.result()["exit_code"], call.result()["exit_code"]) == (0, 0)
        assert len(call.output()) == 32 * MIB


def test_few_descriptors_lower_the_bound_on_connections(new_gateway, daemon, key):
    gateway = new_gateway(daemon, launcher=["prlimit", "--nofile=256"])
    assert "allows only 64 connections" in gateway.log()
    with contextlib.ExitStack() as stack:
        for _ in range(300):
            stack.enter_context(gateway.dial())
        websockets = [stack.enter_context(gateway.websocket(key)) for _ in range(64)]
        assert all("sandboxes" in websocket.call("list") for websocket in websockets)


def test_a_post_may_wait_for_its_answer_longer_than_the_timeout(impatient, key, task):
    with impatient.http(key) as http:
        assert http.call("exec", task_id=task, argv=["sleep", "1.3"])["exit_code"] == 0


def test_connections_without_a_key_give_way_to_those_with_one(new_gateway, daemon, key):
    gateway = new_gateway(daemon, "--max-connections", "4", tls=True)
    with contextlib.ExitStack() as stack:
        known = [stack.enter_context(gateway.websocket(key)) for _ in range(2)]
        address = ("127.0.0.1", gateway.port)
        for _ in range(50):
            stack.enter_context(socket.create_connection(address))
        known += [stack.enter_context(gateway.websocket(key)) for _ in range(2)]
        with pytest.raises((ConnectionError, ssl.SSLError)):
            gateway.websocket(key)
        assert all("sandboxes" in websocket.call("list") for websocket in known)
    assert gateway.log().count("connections are in use") == 1


def test_a_flood_of_wrong_keys_keeps_no_good_one_out(new_gateway, daemon, key):
    gateway = new_gateway(daemon)
    with contextlib.ExitStack() as stack:
        flood = [stack.enter_context(gateway.dial()) for _ in range(400)]
        for number, connection in enumerate(flood):
            connection.sendall(post(f"sbx_{number:064x}", "list"))
        assert "sandboxes" in stack.enter_context(gateway.http(key)).call("list")
        assert {connection.recv(12) for connection in flood} == {b"HTTP/1.1 401"}
    assert len(gateway.log().splitlines()) < 3


def test_a_post_whose_machine_goes_silent_is_cancelled(new_gateway, daemon, key, task, is_running):
    own_network = ["unshare", "-rn", "sh", "-c", 'busybox ip link set lo up && exec "$@"', "sh"]
    gateway = new_gateway(daemon, "--timeout", "1", launcher=own_network)
    inside = ["nsenter", f"--target={gateway.process.pid}", "-U", "-n", "--preserve-credentials"]
    connect = [*inside, "socat", "-", f"TCP:127.0.0.1:{gateway.port}"]
    with subprocess.Popen(connect, stdin=subprocess.PIPE, bufsize=0) as client:
        try:
            client.stdin.write(post(key, "exec", task_id=task, argv=["sleep", "774"]))
            wait_until(lambda: is_running("sleep 774"), "the command runs")
            subprocess.run([*inside, "busybox", "ip", "link", "set", "lo", "down"], check=True)
            wait_until(lambda: not is_running("sleep 774"), "the command has ended")
        finally:
            client.kill()
