"""`network` and `ports`. All traffic stays on loopback, or between the tests' own containers."""

import secrets
import socket

import pytest

from harness import Box, refused, wait_until

PORT = 8080

# Answers each connection and each datagram with a word, once its parent has exited.
SERVE = f"""
import os, select, socket
tcp = socket.create_server(("", {PORT}))
udp = socket.socket(type=socket.SOCK_DGRAM)
udp.bind(("", {PORT}))
if os.fork():
    os._exit(0)
while True:
    if tcp in select.select([tcp, udp], [], [])[0]:
        with tcp.accept()[0] as peer:
            peer.sendall(b"hello")
    else:
        udp.sendto(b"hello", udp.recvfrom(16)[1])
"""

FETCH = f"""
import socket, sys
try:
    print(socket.create_connection((sys.argv[1], {PORT}), float(sys.argv[2])).recv(16).decode())
except OSError:
    print("unreachable")
"""


@pytest.fixture
def named_network(new_daemon, engine):
    """A daemon, and a network of the operator's that is removed with it."""
    daemon = new_daemon()
    name = f"sandboxd-test-{secrets.token_hex(6)}"
    engine.post("/networks/create", {"Name": name, "Labels": dict([daemon.label.split("=")])})
    return daemon, name


def serving(box):
    box.run(["python3", "-c", SERVE])
    return box


def address(box):
    return box.run("hostname -I").split()[0]


def fetch(box, host, seconds=30):
    return box.run(["python3", "-c", FETCH, host, str(seconds)]).strip()


def has_route(box):
    return len(box.read("/proc/net/route").splitlines()) > 1


def greeting(port, kind=socket.SOCK_STREAM, host="127.0.0.1"):
    with socket.socket(type=kind) as peer:
        peer.settimeout(2)
        try:
            peer.connect((host, port))
            if kind == socket.SOCK_DGRAM:
                peer.send(b"?")
            return peer.recv(16)
        except OSError:
            return None


def published(engine, box, port):
    (binding,) = engine.inspect(box.container_id)["NetworkSettings"]["Ports"][port]
    return int(binding["HostPort"])


def test_sandboxes_reach_each_other_on_a_named_network_and_not_from_outside_it(named_network):
    daemon, name = named_network
    client = daemon.connect()
    server = serving(Box(client).create(network=name))
    assert fetch(Box(client).create(network=name), address(server)) == "hello"
    assert fetch(Box(client).create(), address(server), 1) == "unreachable"


def test_an_untrusted_caller_takes_no_name_on_a_network_that_others_share(named_network):
    daemon, name = named_network
    daemon.configure(f"[policy]\nnetworks = {name}")
    daemon.restart()
    stranger = daemon.connect(40001)
    with refused("forbidden", param="hostname"):
        Box(stranger).create(network=name, hostname="registry.test")
    Box(stranger).create(hostname="registry.test")
    # The reason: a trusted caller's name is everyone's.
    named = Box(daemon.connect()).create(network=name, hostname="registry.test")
    found = Box(stranger).create(network=name).run("getent ahostsv4 registry.test")
    assert found.split()[0] == address(named)


def test_sandboxes_on_the_bridge_cannot_reach_each_other(new_container, engine):
    server = serving(new_container(network="bridge"))
    neighbour = new_container(network="bridge")
    assert fetch(server, address(server)) == "hello"
    assert ("network" in neighbour.created["unenforced"]) == engine.kinds["podman"]
    if not engine.kinds["podman"]:
        assert fetch(neighbour, address(server), 1) == "unreachable"


def test_sandboxes_on_the_host_s_network_share_it(new_container, busybox):
    boxes = [new_container(image=busybox, network="host") for _ in range(2)]
    assert len({box.run("readlink /proc/self/ns/net") for box in boxes}) == 1


def test_sandboxes_made_at_once_on_the_bridge_share_one_network(new_daemon, busybox):
    client = new_daemon().connect()
    boxes = [Box(client) for _ in range(6)]
    params = {"image": busybox, "network": "bridge"}
    for call in [client.start("create", task_id=box.task_id, **params) for box in boxes]:
        call.result()
    assert len({box.run("ip route | grep default") for box in boxes}) == 1
    assert len({box.run("ip route | grep src") for box in boxes}) == len(boxes)


@pytest.mark.parametrize("connected", [True, False])
def test_a_flag_means_bridge_or_none_and_the_hostname_resolves_under_strict(
    new_container, connected
):
    box = serving(new_container(profile="strict", network=connected))
    assert has_route(box) == connected
    assert fetch(box, box.run("hostname").strip()) == "hello"


def test_a_missing_network_is_named_and_leaves_no_container(new_daemon):
    daemon = new_daemon()
    with refused("invalid_params", "no-such-network", param="network"):
        Box(daemon.connect()).create(network="no-such-network")
    assert not daemon.containers()


def test_ports_are_published_on_loopback_alone(new_container, engine):
    box = serving(new_container(network="bridge", ports=[f"{PORT}", f"{PORT}/udp"]))
    tcp, udp = (published(engine, box, f"{PORT}/{kind}") for kind in ("tcp", "udp"))
    assert greeting(tcp) == b"hello"
    assert wait_until(lambda: greeting(udp, socket.SOCK_DGRAM), "a datagram returns") == b"hello"
    # A port that was published on every address would answer on this one too.
    assert greeting(tcp, host="127.0.0.2") is None


def test_a_fixed_host_port_is_refused_while_taken_and_served_once_free(new_daemon):
    daemon = new_daemon()
    box = Box(daemon.connect())
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        settings = {"network": "bridge", "ports": [f"{port}:{PORT}"]}
        with refused("engine_error", str(port)):
            box.create(**settings)
    assert not daemon.containers()
    serving(box.create(**settings))
    assert greeting(port) == b"hello"


def test_ports_need_a_network(new_container):
    with refused("invalid_params", "open_port", param="ports"):
        new_container(ports=[f"{PORT}"])
