"""Guests that send garbage or fall silent, and streams that break, played by the proxy."""

import struct

import pytest

from harness import Box, Daemon, EngineProxy, refused, wait_until
from harness.images import archive
from harness.marks import attaches_again

ATTACH = "POST /containers/.*/attach"
# As in protocol/frame.h.
WELCOME, ACK, PART, REQUEST, RESULT, DATA, CREDIT, STOPPED = 2, 3, 4, 5, 6, 7, 10, 12
FULL = bytes(32 << 10)


def frame(marker, stream, kind, payload=b""):
    return struct.pack("<8sII", marker, stream, len(payload) | kind << 24) + payload + marker


def as_stdout(data):
    """As the engine wraps a container's output."""
    return struct.pack(">BxxxI", 1, len(data)) + data


def version_field(version):
    return struct.pack("<HIQ", 2, 8, version)


def answer_next_request(tunnel, forge):
    """Takes the guest's place. `forge` makes bytes from the request's marker and stream."""

    def answer(data):
        tunnel.stall()
        tunnel.send(as_stdout(forge(*struct.unpack_from("<8sI", data))))
        return b""

    tunnel.to_engine = answer


def wait_for_loss(box):
    """Unlike `inspect`, `list` sends the guest no request."""

    def states():
        return {s["task_id"]: s["state"] for s in box.client.call("list")["sandboxes"]}

    wait_until(lambda: states()[box.task_id] == "lost", "the sandbox is lost")


@pytest.fixture(scope="module")
def rig(engine, busybox):
    config = f"[profile standard]\nimage = {busybox}"
    with EngineProxy(engine) as proxy, Daemon(config, docker_host=proxy.host) as daemon:
        client = daemon.connect()
        victim, neighbour = Box(client).create(), Box(client).create()
        victim.write("file", "kept")
        yield proxy, daemon, victim, neighbour


@pytest.fixture
def victim(rig):
    """A sandbox that must be lost by the test's end, at no cost to its files or its neighbour."""
    proxy, _, victim, neighbour = rig
    victim.create()
    bystander = neighbour.running("cat", stream_input=True)
    yield victim
    proxy.restore()
    bystander.feed("unharmed", eof=True)
    assert bystander.result()["exit_code"] == 0
    assert bystander.output() == b"running\nunharmed"
    assert victim.call("inspect")["cause"] == "unresponsive"
    assert victim.create().created["revived"]
    assert victim.read("file") == "kept"


@pytest.fixture
def tunnel(rig, victim):
    return rig[0].attach(victim.container_id)


GARBAGE = {
    "bad marker": lambda _, stream: frame(b"12345678", stream, DATA, b"x"),
    "bad trailer": lambda marker, stream: frame(marker, stream, DATA)[:-8] + bytes(8),
    "unknown stream": lambda marker, stream: frame(marker, stream + 1, DATA, b"x"),
    "unknown type": lambda marker, stream: frame(marker, stream, 99),
    "the daemon's type": lambda marker, stream: frame(marker, stream, REQUEST),
    "long frame": lambda marker, stream: frame(marker, stream, DATA, FULL + b"x"),
    "huge result": lambda marker, stream: frame(marker, stream, PART, FULL) * 65,
    "unearned credit": lambda marker, stream: frame(marker, stream, CREDIT, b"\xff" * 4),
    "unearned acknowledgement": lambda marker, _: frame(marker, 0, ACK, b"\xff" * 4),
    "unasked stop": lambda marker, stream: frame(marker, stream, STOPPED),
    "another version": lambda marker, _: frame(marker, 0, WELCOME, version_field(1 << 40)),
}


@pytest.mark.parametrize("forge", GARBAGE.values(), ids=GARBAGE)
def test_garbage_loses_only_its_own_sandbox(victim, tunnel, forge):
    answer_next_request(tunnel, forge)
    with refused("sandbox_lost", "make no sense", cause="unresponsive"):
        victim.exec("true")


@pytest.mark.parametrize("paths", [None, ["src"]])
def test_a_forged_archive_fails_the_fork_and_leaves_no_copy(rig, paths):
    proxy, daemon, _, neighbour = rig
    source = Box(daemon.connect()).create()
    forged = archive({"/bin/sh": "forged", "../escaped": ""})
    answer_next_request(
        proxy.attach(source.container_id),
        lambda marker, stream: frame(marker, stream, DATA, forged) + frame(marker, stream, RESULT),
    )
    with refused("internal", "refused its files"):
        source.call("fork", task_ids=["copy"], paths=paths)
    proxy.restore()
    source.call("cleanup")
    with refused("task_not_found"):
        source.client.call("inspect", task_id="copy")
    assert neighbour.run("echo unharmed") == "unharmed\n"


def test_output_past_its_credit_loses_the_sandbox(rig, victim, tunnel):
    answer_next_request(tunnel, lambda marker, stream: frame(marker, stream, DATA, FULL) * 512)
    with rig[1].connect() as deaf:
        call = Box(deaf, victim.task_id).start("true", stream=True, encoding="base64")
        wait_for_loss(victim)
        with refused("sandbox_lost", "make no sense", cause="unresponsive"):
            call.result()


def test_a_silent_guest_loses_only_its_own_sandbox(victim, tunnel):
    tunnel.stall()
    with refused("sandbox_lost", cause="unresponsive"):
        victim.exec("true", timeout=0.1, kill_grace=0)


@pytest.mark.parametrize("message", [version_field(0), version_field(1)[:-1]], ids=["0", "cut"])
@attaches_again
def test_a_greeting_without_a_version_is_refused(rig, victim, tunnel, message):
    def welcome(tunnel):
        def answer(data):
            # A resumed attach pads its greeting. The first field of that is the marker.
            _, found, rest = data.partition(struct.pack("<HI", 1, 8))
            if found:
                tunnel.send(as_stdout(frame(rest[:8], 0, WELCOME, message)))
            return b""

        tunnel.to_engine = answer

    rig[0].tap(ATTACH, welcome)
    tunnel.cut()
    wait_for_loss(victim)
    with refused("sandbox_lost", "no valid version", cause="unresponsive"):
        victim.exec("true")


@pytest.mark.parametrize("direction", ["to_engine", "to_daemon"])
@attaches_again
def test_an_attach_that_is_cut_in_mid_frame_is_made_anew(rig, direction):
    proxy, _, _, box = rig
    box.run("echo old >text; head -c 1000000 /dev/zero >zeros")
    pid = box.run("sleep 300 & echo $!").strip()
    tunnel = proxy.attach(box.container_id)

    def cut_in_a_payload(data):
        place = data.find(bytes(1000))
        if place < 0:
            return data
        tunnel.stall()
        if direction == "to_daemon":
            tunnel.send(data[: place + 500])
        tunnel.cut()
        return data[: place + 500]

    setattr(tunnel, direction, cut_in_a_payload)
    with refused("engine_unavailable", retryable=False):
        box.write("text", "\0" * 1000000) if direction == "to_engine" else box.read("zeros")
    assert box.run(f"kill {pid} && cat text") == "old\n"
    assert box.read("zeros") == "\0" * 1000000
