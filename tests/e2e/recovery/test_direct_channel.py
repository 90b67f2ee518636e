"""The direct channel: when it is used, and that code in the sandbox gains nothing by it."""

import pytest

from harness import Box, Reply, refused, wait_until
from harness.marks import attaches_again
from harness.programs import run

pytestmark = pytest.mark.not_on("gvisor", reason="it hides the host's sockets, as --check says")

KEEP = "[daemon]\non_stop = keep"
SOCKET = "/.sandboxd/channel/socket"

# Connects as soon as the socket is there, again and again, and keeps what it is told.
INTRUDER = """
import socket, sys, time
held, end = [], time.time() + 60
while time.time() < end:
    with open("/tmp/tried", "w"), socket.socket(socket.AF_UNIX) as s:
        s.settimeout(0.05)
        try:
            s.connect(sys.argv[1])
            open("/tmp/connected", "w").close()
            if sys.argv[2] == "silent":
                held = [*held[-200:], s.dup()]
            else:
                s.sendall(b"x" * int(sys.argv[2]))
                open("/tmp/heard", "ab", 0).write(s.recv(4096))
        except OSError:
            time.sleep(0.001)
"""


def check(daemon):
    return run("sandboxd", "--check", *daemon.flags, env=daemon.env).stdout.decode()


@pytest.mark.parametrize("profile", ["standard", "strict"])
def test_a_sandbox_has_it_and_sees_no_socket(new_container, profile):
    box = new_container(profile=profile)
    assert box.created["channel"] == "direct"
    assert not box.exists(SOCKET)
    assert box.exec(f"touch {SOCKET}")["exit_code"] != 0
    assert "socket:" not in box.run("ls -l /proc/self/fd/")


def test_commands_and_files_need_no_engine(proxied_daemon, proxy):
    box = Box(proxied_daemon("[daemon]\nchannel = auto").connect()).create()
    proxy.go_away()
    box.write("file", "x" * 3_000_000)
    assert box.run("wc -c <file") == "3000000\n"
    proxy.listen()


def test_attach_can_be_asked_for(new_daemon, engine):
    box = Box(new_daemon("[daemon]\nchannel = attach").connect()).create()
    assert (box.created["channel"], box.run("echo hi")) == ("attach", "hi\n")
    assert "bind" not in [mount["Type"] for mount in engine.inspect(box.container_id)["Mounts"]]


@pytest.mark.parametrize(
    ("first", "then"), [("auto", "attach"), pytest.param("attach", "auto", marks=attaches_again)]
)
def test_a_sandbox_keeps_its_channel_and_its_processes_when_the_daemon_is_killed(
    new_daemon, first, then
):
    daemon = new_daemon(f"{KEEP}\nchannel = {first}")
    old = Box(daemon.connect()).create(env={"A": "kept"})
    process = old.call("spawn", command="cat", stream_input=True)["process"]
    old.running("yes | head -c 100M; sleep 60")
    daemon.kill()
    daemon.configure(f"{KEEP}\nchannel = {then}")
    daemon.start()

    box = Box(daemon.connect(), old.task_id)
    assert box.run("echo $A") == "kept\n"
    assert box.call("inspect")["channel"] == old.created["channel"]
    box.call("input", process=process, data="fed", eof=True)
    assert box.call("follow", process=process)["stdout"] == "fed"


@pytest.mark.parametrize("says", ["silent", "1", "32", "100000"])
def test_a_command_that_connects_first_after_a_restart_hears_nothing(new_daemon, says):
    daemon = new_daemon(KEEP)
    client = daemon.connect()
    hostile, neighbour = Box(client).create(env={"A": "secret"}), Box(client).create()
    hostile.call("spawn", argv=["python3", "-c", INTRUDER, SOCKET, says])
    wait_until(lambda: hostile.exists("/tmp/tried"), "the intruder runs")

    def got_in_first():
        daemon.restart()
        client = daemon.connect()
        assert Box(client, neighbour.task_id).run("echo on") == "on\n"
        box = Box(client, hostile.task_id)
        assert box.run("echo $A; cat /tmp/heard 2>/dev/null || true") == "secret\n"
        assert box.call("inspect")["channel"] == "direct"
        return box.exists("/tmp/connected")

    wait_until(got_in_first, "the intruder has connected")


def test_a_revived_sandbox_has_it_again(new_container, engine):
    box = new_container()
    box.write("file", "kept")
    engine.kill(box.container_id)
    with refused("sandbox_lost"):
        box.exec("sleep 60")
    box.create()
    assert (box.created["channel"], box.read("file")) == ("direct", "kept")


def test_a_container_that_was_restarted_by_hand_is_still_reached(new_daemon, engine):
    daemon = new_daemon(KEEP)
    old = Box(daemon.connect()).create()
    daemon.stop()
    engine.post(f"/containers/{old.container_id}/restart", t=0)
    daemon.start()
    client = daemon.connect()
    assert Box(client, old.task_id).run("echo back") == "back\n"
    assert Box(client).create().created["channel"] == "direct"


def hide_the_socket(proxy, tmp_path):
    """The engine mounts another folder, as one that has its own files would."""

    def hook(request):
        start = request.body.find(b"/channels/")
        if start >= 0:
            start, end = request.body.rfind(b'"', 0, start) + 1, request.body.find(b'"', start)
            request.body = request.body[:start] + bytes(tmp_path) + request.body[end:]

    proxy.on("POST /containers/create", hook)


def refuse_the_mount(proxy, _):
    def hook(request):
        if b"/channels/" in request.body:
            return Reply(400, {"message": f"bind source path does not exist: {request.body}"})

    proxy.on("POST /containers/create", hook)


def fail_the_start(proxy, _):
    """The engine takes the mount, and the runtime then cannot make it."""

    def hook(request):
        with_socket = [one for one in proxy.requests if b"/channels/" in one.body]
        if any(request.path.split("/")[2].encode() in one.body for one in with_socket):
            words = 'error mounting "/state" to rootfs at "/.sandboxd/channel": permission denied'
            return Reply(500, {"message": words})

    proxy.on("POST /containers/.*/start", hook)


def move_to_another_kernel(proxy, _):
    proxy.on("GET /info", lambda _: Reply(200, {"KernelVersion": "1.0-linuxkit"}))


@attaches_again
@pytest.mark.parametrize(
    ("obstacle", "why"),
    [
        (hide_the_socket, "cannot connect to the daemon's socket (No such file"),
        (refuse_the_mount, "cannot mount the state directory"),
        (fail_the_start, "cannot mount the state directory"),
        (move_to_another_kernel, "runs on another kernel"),
    ],
)
def test_where_it_cannot_work_attach_is_used_and_the_check_says_why(
    proxied_daemon, proxy, engine, tmp_path, obstacle, why
):
    obstacle(proxy, tmp_path)
    daemon = proxied_daemon(f"{KEEP}\nchannel = auto")
    client = daemon.connect()
    boxes = [Box(client).create(), Box(client).create()]
    assert [box.created["channel"] for box in boxes] == ["attach", "attach"]
    assert "bind" not in [m["Type"] for m in engine.inspect(boxes[1].container_id)["Mounts"]]
    daemon.restart()
    for box in boxes:
        assert Box(daemon.connect(), box.task_id).run("echo hi") == "hi\n"
    assert why in check(daemon)


def test_a_prewarm_also_gets_past_a_mount_that_fails_the_start(proxied_daemon, proxy):
    fail_the_start(proxy, None)
    client = proxied_daemon("[daemon]\nchannel = auto").connect()
    assert client.call("prewarm", count=1) == {"ready": 1}
    created = Box(client).create().created
    assert (created["warm"], created["channel"]) == (True, "attach")


def test_a_long_state_directory_works_and_nothing_is_left_in_it(new_daemon):
    daemon = new_daemon()
    daemon.stop()
    daemon.state_dir = daemon.directory / ("long" * 50)
    stale = daemon.state_dir / "channels/sandboxd-00-11/mount"
    stale.mkdir(parents=True)
    daemon.state_dir.chmod(0o700)
    daemon.start()
    box = Box(daemon.connect()).create()
    assert box.created["channel"] == "direct"
    box.call("cleanup")
    wait_until(lambda: not any(stale.parents[1].iterdir()), "the folders are gone")
