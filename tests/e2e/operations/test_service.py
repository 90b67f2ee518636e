"""The daemon as a service: reloads, stops, and what it and a service manager say to each other."""

import os
import signal
import socket
import sys
import threading
import time

import pytest

from harness import Box, Client, Daemon, refused, wait_until

ALICE = 60001

# Does as systemd does: the socket is descriptor 3, and LISTEN_PID names who may take it.
ACTIVATE = """
import os, socket, sys
listener = socket.socket(socket.AF_UNIX)
path = sys.argv[sys.argv.index("--socket") + 1]
listener.bind(path)
if sys.argv[1] == "True":
    listener.listen()
os.dup2(listener.fileno(), 3)
os.set_inheritable(3, True)
os.environ.update(LISTEN_FDS="1", LISTEN_PID=str(os.getpid()))
os.execv(sys.argv[2], sys.argv[2:])
"""


def activator(listens):
    return [sys.executable, "-IS", "-c", ACTIVATE, str(listens)]


def send(daemon, number, words):
    """Sends a signal, and returns what is logged from then until `words` are."""
    start = len(daemon.log())
    daemon.process.send_signal(number)
    wait_until(lambda: words in daemon.log()[start:], f"the log says {words!r}")
    return daemon.log()[start:]


def reload(daemon, config):
    daemon.configure(config)
    return send(daemon, signal.SIGHUP, "reloaded")


def wait_for_exit(daemon):
    """With no further signal, which would hurry it."""
    wait_until(lambda: daemon.process.poll() is not None, "the daemon exits")
    assert daemon.process.returncode == 0, daemon.log()


def test_a_reload_applies_to_new_sandboxes_and_leaves_running_ones(new_daemon, busybox):
    daemon = new_daemon(f"[profile standard]\nimage = {busybox}\npids = 100\nenv = AGE=old")
    alice = daemon.connect(ALICE)
    old = Box(alice).create()
    wait, go_on = old.gate()
    call = old.running(wait)

    reload(daemon, f"[profile new]\nimage = {busybox}\npids = 200\n[policy]\nprofiles = new")
    with refused("forbidden", "`profiles = standard`"):
        Box(alice).create()
    assert Box(alice).create(profile="new").created["settings"]["pids"] == 200
    go_on()
    assert call.result()["exit_code"] == 0
    assert old.call("inspect")["settings"]["pids"] == 100
    assert old.run("echo $AGE") == "old\n"


def test_warm_containers_follow_a_reload(new_daemon, busybox):
    profile = f"[profile standard]\nimage = {busybox}\n"
    daemon = new_daemon(f"{profile}warm = 1")
    client = daemon.connect()
    wait_until(lambda: client.call("status")["warm"] == 1, "one is warm")
    old = daemon.containers()

    reload(daemon, f"{profile}warm = 2\npids = 100")
    wait_until(lambda: client.call("status")["warm"] == 2, "two are warm")
    wait_until(lambda: not old & daemon.containers(), "the old one is gone")
    box = Box(client).create()
    assert (box.created["warm"], box.created["settings"]["pids"]) == (True, 100)

    reload(daemon, profile)
    wait_until(lambda: daemon.containers() == {box.container_id}, "none is warm")


def test_a_reload_ends_each_prewarm_that_it_forbids(new_daemon, busybox):
    def config(policy="profiles = *", daemon="", mine="[profile mine]\npids = 200"):
        image = f"\nimage = {busybox}" if mine else ""
        return f"[daemon]\n{daemon}\n[policy]\n{policy}\n{mine}{image}"

    daemon = new_daemon(config())
    alice = daemon.connect(ALICE)
    for change in [
        {"policy": "profiles = standard"},
        {"policy": "profiles = *\nmax_sandboxes_per_user = 1"},
        {"daemon": "max_sandboxes = 1"},
        {"mine": "[profile mine]\npids = 50"},
        {"mine": ""},
    ]:
        alice.call("prewarm", profile="mine", pids=100, count=2)
        reload(daemon, config(mine="[profile mine]\npids = 150\nidle_timeout = 5"))
        assert alice.call("status")["warm"] == 2
        assert f"a prewarm of uid {ALICE} has ended" in reload(daemon, config(**change)), change
        wait_until(lambda: not daemon.containers(), "none is warm")
        reload(daemon, config())


def test_status_says_when_the_configuration_was_read_and_why_a_reload_failed(new_daemon):
    daemon = new_daemon()
    client = daemon.connect()
    first = client.call("status")["config"]
    assert list(first) == ["loaded_at"]
    reload(daemon, "[profile new]\nnetwrok = none")
    failed = client.call("status")["config"]
    assert (failed["loaded_at"], "`netwrok`" in failed["problem"]) == (first["loaded_at"], True)
    assert "netwrok" not in daemon.connect(ALICE).call("status")["config"]["problem"]
    reload(daemon, "")
    mended = client.call("status")["config"]
    assert (list(mended), mended["loaded_at"] > first["loaded_at"]) == (["loaded_at"], True)


def test_a_higher_bound_admits_a_queued_create(new_daemon, busybox):
    daemon = new_daemon("[daemon]\nmax_sandboxes = 1")
    client = daemon.connect()
    Box(client).create(image=busybox)
    queued = client.start("create", task_id="queued", image=busybox, queue=True)
    wait_until(lambda: len(client.call("list")["sandboxes"]) == 2, "it is queued")
    reload(daemon, "[daemon]\nmax_sandboxes = 2")
    assert queued.result()["created"]


def test_a_bad_file_is_named_and_none_of_it_applies(new_daemon):
    daemon = new_daemon("[daemon]\nmax_sandboxes = 5")
    log = reload(daemon, "[daemon]\nmax_sandboxes = 6\n[profile new]\nnetwrok = none")
    line = daemon.config_file.read_text().splitlines().index("netwrok = none") + 1
    assert f"{daemon.config_file}:{line}: `netwrok`" in log
    assert "the old one stays in force" in log

    daemon.config_file.unlink()
    log = send(daemon, signal.SIGHUP, "the old one stays in force")
    daemon.configure("")
    assert str(daemon.config_file) in log
    assert daemon.connect().call("status")["limits"]["max_sandboxes"] == 5


def test_each_key_that_needs_a_restart_is_warned_of_and_the_rest_apply(new_daemon):
    daemon = new_daemon()
    log = reload(daemon, "[daemon]\ninstance = other\nmax_request_size = 1m\nmax_sandboxes = 6")
    assert [line for line in log.splitlines() if "warning" in line] == [
        f"sandboxd: warning: {key} has changed, which takes a restart"
        for key in ("instance", "max_request_size")
    ]
    limits = daemon.connect().call("status")["limits"]
    assert (limits["max_request_size"], limits["max_sandboxes"]) == (32 << 20, 6)


@pytest.mark.parametrize(("on_stop", "kept"), [("keep", 1), ("remove", 0)])
def test_a_stop_answers_every_call_and_is_no_disconnect(
    new_daemon, busybox, tmp_path, on_stop, kept
):
    daemon = new_daemon(f"[daemon]\non_stop = {on_stop}")
    box = Box(daemon.connect())
    box.create(image=busybox, mounts=[f"{tmp_path}:/gate"], cleanup_on_disconnect=True)
    short = box.running("until [ -e /gate/open ]; do sleep 0.02; done")
    long = box.running("sleep 300")

    send(daemon, signal.SIGTERM, "stopping")
    (tmp_path / "open").touch()
    with refused("capacity", "stopping", retryable=True):
        box.exec("true")
    with pytest.raises(FileNotFoundError):
        Client(daemon.socket)
    assert (short.result()["reason"], short.result()["exit_code"]) == ("exited", 0)
    assert (long.result()["reason"], long.result()["exit_code"]) == ("cancelled", 130)
    wait_for_exit(daemon)
    left = daemon.containers()

    daemon.start()
    assert len(left) == kept
    assert [s["state"] for s in daemon.connect().call("list")["sandboxes"]] == ["ready"] * kept


def test_a_second_signal_ends_the_wait_for_a_hung_engine(proxy, proxied_daemon, busybox):
    daemon = proxied_daemon()
    Box(daemon.connect()).create(image=busybox)
    removing = proxy.hold("DELETE /containers/.*")
    daemon.process.terminate()
    wait_until(removing.is_set, "it asks for the removal")
    daemon.stop()
    assert "some containers are not removed yet" in daemon.log()

    proxy.restore()
    daemon.start()
    wait_until(lambda: not daemon.containers(), "the container is gone")


def test_a_socket_that_is_passed_in_is_served_and_left_in_place(new_daemon):
    daemon = new_daemon(launcher=activator(listens=True))
    assert daemon.connect().call("list") == {"sandboxes": []}
    assert "the socket that was passed in" in daemon.log()
    daemon.stop()
    assert daemon.socket.is_socket()


def test_a_socket_that_does_not_listen_is_refused_with_the_remedy():
    daemon = Daemon(launcher=activator(listens=False))
    with pytest.raises(AssertionError, match=r"exited with 1:\n.*ListenStream="), daemon:
        pass


@pytest.fixture
def manager():
    """The address of a NOTIFY_SOCKET, and the KEY=VALUE lines that it has been sent."""
    name = f"sandboxd-test-{os.urandom(6).hex()}"
    lines = []
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as listener:
        listener.bind(f"\0{name}")

        def listen():
            while message := listener.recv(4096):
                lines.extend(message.decode().splitlines())

        thread = threading.Thread(target=listen)
        thread.start()
        yield f"@{name}", lines
        listener.shutdown(socket.SHUT_RD)
        thread.join()


def test_the_service_manager_hears_of_each_state(manager, new_daemon, busybox):
    address, lines = manager
    daemon = new_daemon(env={"NOTIFY_SOCKET": address, "WATCHDOG_USEC": "400000"})
    Box(daemon.connect()).create(image=busybox)
    wait_until(lambda: "STATUS=Serving; sandboxes: 1, warm: 0" in lines, "the status follows")
    beats = lines.count("WATCHDOG=1")
    wait_until(lambda: lines.count("WATCHDOG=1") > beats + 2, "an idle daemon keeps beating")

    before = time.monotonic_ns() // 1000
    reload(daemon, "")
    reload(daemon, "[nonsense]\na = b")
    daemon.stop()
    wait_until(lambda: any(line.startswith("STATUS=Stopping") for line in lines), "it says so")
    states = [line for line in lines if line.endswith("=1") and line != "WATCHDOG=1"]
    assert states == ["READY=1", *["RELOADING=1", "READY=1"] * 2, "STOPPING=1"]
    key, _, microseconds = lines[lines.index("RELOADING=1") + 1].partition("=")
    assert key == "MONOTONIC_USEC"
    assert before <= int(microseconds) <= time.monotonic_ns() // 1000
