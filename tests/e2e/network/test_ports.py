"""Ports of a sandbox, reached from the host's loopback."""

import contextlib
import hashlib
import random
import socket
import struct
import threading
import urllib.request

import pytest

from harness import Box, refused, wait_until
from harness.marks import attaches_again
from harness.waiting import PATIENCE

PORT = 7000
PORTS_PER_SANDBOX = 32
CONNECTIONS_PER_SANDBOX = 256

# A connection's first byte chooses what the server does with it.
SERVER = """
import hashlib, os, socket, struct, sys, threading

def serve(peer):
    try:
        kind = peer.recv(1)
        if kind == b"e":
            while data := peer.recv(65536):
                peer.sendall(data)
        elif kind == b"h":
            peer.sendall(hashlib.sha256(peer.makefile("rb").read()).digest())
        elif kind == b"f":
            while True:
                peer.sendall(bytes(65536))
        elif kind == b"r":
            peer.sendall(b"part")
            peer.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        elif kind == b"s":
            peer.shutdown(socket.SHUT_WR)
            data = peer.makefile("rb").read()
            open("/tmp/late", "wb").write(data)
    except ConnectionResetError:
        open("/tmp/reset", "w")
    finally:
        peer.close()

host, port = sys.argv[1], int(sys.argv[2])
family = socket.AF_INET6 if ":" in host else socket.AF_INET
server = socket.create_server((host, port), family=family, backlog=512)
threading.stack_size(1 << 17)
if not os.fork():
    while True:
        threading.Thread(target=serve, args=[server.accept()[0]]).start()
"""


def serve(box, host="127.0.0.1", port=PORT):
    """Starts the server, and returns the address that open_port gives for it."""
    box.run(["python3", "-c", SERVER, host, str(port)])
    return box.call("open_port", port=port)


def connect(address, first=b""):
    peer = socket.create_connection((address["host"], address["port"]), PATIENCE)
    peer.sendall(first)
    return peer


def echoing(address):
    peer = connect(address, b"e!")
    assert peer.recv(1) == b"!"
    return peer


def answers(address):
    with contextlib.suppress(ConnectionError), connect(address, b"e!") as peer:
        return peer.recv(1) == b"!"
    return False


def is_closed(address):
    try:
        connect(address).close()
    except ConnectionError as error:
        return isinstance(error, ConnectionRefusedError)
    return False


def assert_reset(peer):
    with peer, pytest.raises(ConnectionResetError):
        while peer.recv(1 << 20):
            pass


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


@pytest.fixture(scope="module")
def address(backend_daemon, shared_task):
    with backend_daemon.connect() as client:
        return serve(Box(client, shared_task))


def test_a_page_is_fetched_from_a_strict_sandbox_with_no_network(new_box):
    box = new_box(profile="strict")
    box.run("head -c 20M /dev/urandom >big; python3 -m http.server 8000 &")
    wait_until(lambda: box.exec("</dev/tcp/127.0.0.1/8000")["exit_code"] == 0, "it listens")
    url = "http://{host}:{port}/big".format(**box.call("open_port", port=8000))
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with opener.open(url, timeout=PATIENCE) as page:
        assert hashlib.sha256(page.read()).hexdigest() == box.run("sha256sum big").split()[0]


def test_bytes_flow_both_ways_at_once(address):
    data = random.Random(1).randbytes(16 << 20)
    with connect(address, b"e") as peer, peer.makefile("rb") as reader:
        writer = threading.Thread(target=peer.sendall, args=[data])
        writer.start()
        assert reader.read(len(data)) == data
        writer.join()


def test_the_answer_to_a_half_closed_connection_arrives(address):
    data = random.Random(2).randbytes(3 << 20)
    with connect(address, b"h" + data) as peer, peer.makefile("rb") as reader:
        peer.shutdown(socket.SHUT_WR)
        assert reader.read() == hashlib.sha256(data).digest()


def test_a_server_that_has_half_closed_still_receives(box, address):
    with connect(address, b"s") as peer:
        assert peer.recv(1) == b""
        peer.sendall(b"late")
    wait_until(lambda: box.exec("cat /tmp/late")["stdout"] == "late", "the server has it")


def test_a_server_s_reset_follows_its_last_bytes(address):
    peer = connect(address, b"r")
    assert peer.recv(4) == b"part"
    assert_reset(peer)


def test_a_client_s_reset_reaches_the_server(box, address):
    box.run("rm -f /tmp/reset")
    with echoing(address) as peer:
        peer.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    wait_until(lambda: box.exists("/tmp/reset"), "the server sees a reset")


def test_a_stalled_reader_holds_up_only_itself(box, address):
    with connect(address, b"f") as stalled, stalled.makefile("rb") as reader:
        assert reader.read(1) == b"\0"
        assert box.run("head -c 8M /dev/zero | wc -c") == f"{8 << 20}\n"
        assert answers(address)
        assert reader.read(32 << 20) == bytes(32 << 20)


def test_a_connection_is_reset_until_something_listens(box):
    address = box.call("open_port", port=PORT + 1)
    with pytest.raises(ConnectionResetError), connect(address) as peer:
        peer.recv(1)
    assert serve(box, port=PORT + 1) == address
    assert answers(address)


def test_a_server_on_the_ipv6_loopback_is_reached(new_box):
    box = new_box()
    if "0" * 31 + "1" not in box.exec("cat /proc/net/if_inet6")["stdout"]:
        # This sandbox has no ::1, which must pass for a refusal.
        assert not answers(box.call("open_port", port=PORT))
    else:
        assert answers(serve(box, "::1"))


@pytest.mark.parametrize("port", [PORT, f"{PORT}", f"{PORT}/tcp"])
def test_opening_again_gives_the_same_address(box, address, port):
    assert box.call("open_port", port=port) == address


def test_a_port_is_on_one_loopback_address_alone(address):
    assert address["host"] == "127.0.0.1"
    assert is_closed({**address, "host": "127.0.0.2"})


def test_close_port_resets_its_connections(box):
    address = serve(box, port=PORT + 2)
    peer = echoing(address)
    assert box.call("close_port", port=PORT + 2) == address
    assert_reset(peer)
    assert is_closed(address)
    with refused("not_found", f"{PORT + 2}"):
        box.call("close_port", port=PORT + 2)


def test_a_host_port_is_refused_while_taken_and_served_once_free(box, address):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        with refused("conflict", f"{port}", param="host_port"):
            box.call("open_port", port=PORT, host_port=port)
    chosen = box.call("open_port", port=PORT, host_port=port)
    assert chosen["port"] == port
    assert answers(chosen)
    assert box.call("close_port", port=PORT, host_port=port) == chosen
    assert is_closed(chosen)
    assert answers(address)


@pytest.mark.parametrize("method", ["open_port", "close_port"])
@pytest.mark.parametrize(
    ("params", "kind", "param"),
    [
        ({"port": 0}, "invalid_params", "port"),
        ({"port": 65536}, "invalid_params", "port"),
        ({"port": -1}, "invalid_params", "port"),
        ({"port": True}, "invalid_params", "port"),
        ({"port": "9000:80"}, "invalid_params", "port"),
        ({"port": "80/sctp"}, "invalid_params", "port"),
        ({"port": 80, "host_port": 65536}, "invalid_params", "host_port"),
        ({"port": "80/udp"}, "unsupported", "port"),
    ],
)
def test_a_bad_port_is_refused(box, method, params, kind, param):
    with refused(kind, param=param):
        box.call(method, **params)


def test_an_untrusted_caller_may_not_choose_the_host_port(daemon):
    with daemon.connect(uid=60001) as client:
        box = Box(client).create(cleanup_on_disconnect=True)
        with refused("forbidden", param="host_port"):
            box.call("open_port", port=PORT, host_port=free_port())
        assert answers(serve(box))
        box.call("cleanup")


def test_ports_and_connections_are_bounded(new_container, daemon):
    box = new_container()
    address = serve(box)
    for port in range(1, PORTS_PER_SANDBOX):
        box.call("open_port", port=port)
    with refused("capacity", "close_port"):
        box.call("open_port", port=100)
    box.call("close_port", port=1)
    box.call("open_port", port=100)

    with contextlib.ExitStack() as stack:
        peers = [stack.enter_context(echoing(address)) for _ in range(CONNECTIONS_PER_SANDBOX)]
        assert not answers(address)
        assert "refusing connections" in daemon.log()
        peers[0].close()
        wait_until(lambda: answers(address), "there is room again")


@pytest.mark.parametrize("how", ["cleanup", "replace", "loss"])
def test_ports_end_with_their_sandbox(new_container, engine, how):
    box = new_container()
    address = serve(box)
    peer = connect(address, b"f")
    assert peer.recv(1)
    if how == "cleanup":
        box.call("cleanup")
    elif how == "replace":
        box.create(if_exists="replace")
    else:
        engine.kill(box.container_id)
    assert_reset(peer)
    wait_until(lambda: is_closed(address), "the port is closed")
    with refused("not_found"):
        box.create().call("close_port", port=PORT)


def test_a_connection_is_use_and_a_listener_is_not(new_container):
    box, witness = new_container(), new_container()
    address = serve(box)
    with echoing(address):
        box.call("update", idle_timeout=0.2)
        witness.call("update", idle_timeout=0.6)
        wait_until(
            lambda: all(
                s["task_id"] != witness.task_id for s in box.client.call("list")["sandboxes"]
            ),
            "an idle sandbox has expired",
        )
        assert box.call("inspect")["state"] == "ready"
    wait_until(
        lambda: all(s["task_id"] != box.task_id for s in box.client.call("list")["sandboxes"]),
        "the sandbox has expired",
    )
    wait_until(lambda: is_closed(address), "the port is closed")


@attaches_again
def test_a_port_outlives_the_attach_stream_and_the_engine_s_absence(proxied_daemon, proxy):
    box = Box(proxied_daemon().connect()).create()
    address = serve(box)
    peer = echoing(address)
    proxy.cut()
    assert_reset(peer)
    wait_until(lambda: answers(address), "the port answers again")

    peer = echoing(address)
    proxy.go_away()
    assert_reset(peer)
    assert not answers(address)
    proxy.listen()
    wait_until(lambda: answers(address), "the port answers again")
    box.call("cleanup")
    assert is_closed(address)


@pytest.mark.parametrize("how", ["stop", "kill"])
def test_ports_end_with_the_daemon_and_can_be_opened_again(new_daemon, how):
    daemon = new_daemon("[daemon]\non_stop = keep")
    box = Box(daemon.connect()).create()
    address = serve(box)
    peer = echoing(address)
    getattr(daemon, how)()
    assert_reset(peer)
    assert is_closed(address)
    daemon.start()
    box = Box(daemon.connect(), box.task_id)
    assert box.call("open_port", port=PORT, host_port=address["port"]) == address
    assert answers(address)


def test_a_published_port_gives_the_engine_s_mapping(new_container, engine):
    box = new_container(network="bridge", ports=[f"{PORT}", f"{PORT}/udp"])
    mappings = engine.inspect(box.container_id)["NetworkSettings"]["Ports"]
    for port, [mapping] in mappings.items():
        address = {"host": mapping["HostIp"], "port": int(mapping["HostPort"])}
        assert box.call("open_port", port=port) == address
        with refused("unsupported", "ports", param="port"):
            box.call("close_port", port=port)
        with refused("conflict", param="host_port"):
            box.call("open_port", port=port, host_port=address["port"] - 1)
    assert len(mappings) == 2
    assert answers(serve(box, "0.0.0.0"))
