"""One TCP connection into a sandbox, carried by a call."""

import hashlib
import random

import pytest

from harness import Box, refused, wait_until

PORT = 7100

# A connection's first byte chooses what the server does with it.
SERVER = """
import hashlib, os, socket, struct, sys, threading

def serve(peer):
    with peer:
        kind = peer.recv(1)
        if kind == b"c":
            peer.sendall(b"bye")
        elif kind == b"h":
            peer.sendall(hashlib.sha256(peer.makefile("rb").read()).digest())
        elif kind == b"r":
            peer.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        elif kind == b"s":
            peer.shutdown(socket.SHUT_WR)
            data = peer.recv(100)
            open("/tmp/late", "wb").write(data)
        elif kind == b"f":
            peer.settimeout(0.5)
            try:
                for _ in range(4096):
                    peer.sendall(bytes(65536))
            except socket.timeout:
                open("/tmp/held", "w")
        elif kind == b"w":
            peer.sendall(b"waiting")
            try:
                peer.recv(1)
            except ConnectionResetError:
                open("/tmp/reset", "w")

server = socket.create_server(("127.0.0.1", int(sys.argv[1])))
if not os.fork():
    while True:
        threading.Thread(target=serve, args=[server.accept()[0]]).start()
"""


@pytest.fixture(scope="module", autouse=True)
def server(backend_daemon, shared_task):
    with backend_daemon.connect() as client:
        Box(client, shared_task).run(["python3", "-c", SERVER, str(PORT)])


def connect(box, **params):
    return box.client.start("connect", task_id=box.task_id, port=PORT, **params)


def has_eof(call):
    return [note["eof"] for note in call.notes] == [True]


def test_the_call_ends_when_the_server_closes(box):
    assert "connect" in box.client.call("status")["features"]
    call = connect(box)
    call.feed("c")
    assert call.result() == {}
    assert call.output("socket") == b"bye"
    assert has_eof(call)


def test_the_server_answers_after_the_end_of_raw_input(box):
    data = random.Random(1).randbytes(3 << 20)
    call = connect(box, encoding="raw")
    call.feed_raw(b"h")
    for start in range(0, len(data), 1 << 18):
        call.feed_raw(data[start : start + (1 << 18)]).result()
    call.feed_raw(b"", eof=True)
    assert call.result() == {}
    assert call.output("socket") == hashlib.sha256(data).digest()
    assert has_eof(call)


@pytest.mark.not_on("gvisor", reason="it does not tell a half-close from a close")
def test_input_goes_on_after_the_server_has_half_closed(box):
    call = connect(box)
    call.feed("s")
    box.client.wait(lambda: has_eof(call))
    call.feed("late").result()
    assert call.result() == {}
    assert box.read("/tmp/late") == "late"


def test_a_reset_ends_the_call_without_eof(box):
    call = connect(box)
    call.feed("r")
    assert call.result() == {}
    assert not call.notes


def test_a_cancel_is_a_reset_to_the_server(box):
    call = connect(box)
    call.feed("w")
    assert call.wait_for(b"waiting", "socket").cancel()
    with refused("cancelled"):
        call.result()
    wait_until(lambda: box.exists("/tmp/reset"), "the server has seen a reset")


def test_a_client_that_does_not_read_holds_the_server_back(box, backend_daemon):
    with backend_daemon.connect() as stalled:
        connect(Box(stalled, box.task_id), encoding="raw").feed_raw(b"f")
        wait_until(lambda: box.exists("/tmp/held"), "the server cannot send")


def test_a_timeout_ends_a_connection(box):
    with refused("deadline_exceeded"):
        connect(box, timeout=0.05).result()


def test_a_port_where_nothing_listens_is_not_found(box):
    with refused("not_found", "7999"):
        box.call("connect", port=7999)


@pytest.mark.parametrize("port", [0, 65536, "80"])
def test_a_port_is_a_number_in_range(box, port):
    with refused("invalid_params", param="port"):
        box.call("connect", port=port)


def test_sandboxctl_joins_its_streams_to_the_port(box, backend_daemon):
    done = backend_daemon.sandboxctl("connect", box.task_id, str(PORT), stdin=b"c")
    assert (done.returncode, done.stdout) == (0, b"bye")
