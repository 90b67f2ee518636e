"""The gateway as a service: its flags, its certificate, and either program's death."""

import http.client
import json
import signal
import socket
import ssl
import sys

import pytest

from harness import Gateway, wait_until
from harness.gateway import WebSocketClient, write_certificate
from harness.programs import run
from harness.waiting import PATIENCE

# Does as systemd does: the socket is descriptor 3, and LISTEN_PID names who may take it.
ACTIVATE = """
import os, socket, sys
listener = socket.create_server((sys.argv[1], 0))
os.dup2(listener.fileno(), 3)
os.set_inheritable(3, True)
os.environ.update(LISTEN_FDS="1", LISTEN_PID=str(os.getpid()))
os.execv(sys.argv[2], sys.argv[2:])
"""
# Where listening on every address exposes nothing.
OWN_NETWORK = ["unshare", "--map-root-user", "--net"]


def reload(gateway, words):
    start = len(gateway.log())
    gateway.process.send_signal(signal.SIGHUP)
    wait_until(lambda: words in gateway.log()[start:], f"the log says {words!r}")


def health(gateway):
    with gateway.http() as client:
        return client.request("GET", "/healthz").status


@pytest.mark.parametrize(
    ("flags", "status", "words"),
    [
        ("--listen 0.0.0.0:0", 1, "--insecure"),
        ("--listen [::]:0", 1, "--insecure"),
        ("--listen 8750", 1, "HOST:PORT"),
        ("--listen 127.0.0.1:70000", 1, "HOST:PORT"),
        ("--cert a", 2, "go together"),
        ("--cert /missing --key /missing", 1, "cannot read /missing"),
        ("--cert /etc/passwd --key /etc/passwd", 1, "not a certificate and its key"),
        ("--timeout 0", 2, "--timeout takes"),
        ("--max-connections many", 2, "--max-connections takes"),
        (f"--socket /{'a' * 200}", 2, "107 bytes"),
        ("serve", 2, "--help"),
    ],
    ids=lambda value: str(value)[:40],
)
def test_it_refuses_to_start_and_says_why(tmp_path, flags, status, words):
    own = ["--socket", tmp_path / "none", "--listen", "127.0.0.1:0"]
    done = run("sandboxd-gateway", *own, *flags.split())
    assert (done.returncode, words in done.stderr.decode()) == (status, True), done.stderr


def test_it_says_that_its_port_is_taken(gateway):
    flags = ["--socket", gateway.daemon_socket, "--listen", f"127.0.0.1:{gateway.port}"]
    done = run("sandboxd-gateway", *flags)
    assert (done.returncode, b"already in use" in done.stderr) == (1, True)


@pytest.mark.parametrize(("flags", "tls"), [(["--insecure"], False), ([], True)])
def test_any_address_is_allowed_with_a_certificate_or_insecure(new_gateway, tmp_path, flags, tls):
    everywhere = ["--listen", "0.0.0.0:0", *flags]
    gateway = new_gateway(tmp_path / "none", *everywhere, tls=tls, launcher=OWN_NETWORK)
    assert f"listening on http{'s' * tls}://0.0.0.0:" in gateway.log()


def test_it_takes_systemds_socket_and_says_when_it_is_ready(new_gateway, daemon, tmp_path):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
        manager.bind(str(tmp_path / "notify"))
        manager.settimeout(PATIENCE)
        gateway = new_gateway(
            daemon,
            *("--listen", "unused"),
            launcher=[sys.executable, "-IS", "-c", ACTIVATE, "127.0.0.1"],
            env={"NOTIFY_SOCKET": str(tmp_path / "notify")},
        )
        assert manager.recv(100) == b"READY=1"
        assert health(gateway) == 200


def test_systemds_socket_must_be_loopback_too(tmp_path):
    launcher = [*OWN_NETWORK, sys.executable, "-IS", "-c", ACTIVATE, "0.0.0.0"]
    with (
        pytest.raises(AssertionError, match="not a loopback address"),
        Gateway(tmp_path / "none", launcher=launcher),
    ):
        pass


def test_sighup_replaces_the_certificate_unless_the_new_one_is_bad(new_gateway, daemon, key):
    gateway = new_gateway(daemon, tls=True)
    with gateway.websocket(key) as earlier:
        write_certificate(gateway.ca_file, gateway.private_key_file)
        with pytest.raises(ssl.SSLCertVerificationError):
            health(gateway)
        reload(gateway, "reloaded")
        assert health(gateway) == 200
        assert "sandboxes" in earlier.call("list")

    write_certificate(gateway.directory / "other.pem", gateway.private_key_file)
    reload(gateway, "the old certificate stays in use")
    assert health(gateway) == 200


@pytest.mark.parametrize("gateway", ["https"], indirect=True)
def test_plain_http_gets_nothing_from_a_port_with_tls(gateway):
    plain = http.client.HTTPConnection("127.0.0.1", gateway.port, timeout=PATIENCE)
    with pytest.raises((ConnectionError, http.client.HTTPException)):
        plain.request("GET", "/healthz")
        plain.getresponse()
    plain.close()


@pytest.mark.parametrize("gateway", ["https"], indirect=True)
@pytest.mark.parametrize("version", [ssl.TLSVersion.TLSv1_2, ssl.TLSVersion.TLSv1_3])
def test_both_current_versions_of_tls_carry_a_websocket(gateway, key, version):
    context = ssl.create_default_context(cafile=gateway.ca_file)
    context.minimum_version = context.maximum_version = version
    plain = socket.create_connection(("127.0.0.1", gateway.port), PATIENCE)
    with WebSocketClient(context.wrap_socket(plain, server_hostname="localhost"), key) as websocket:
        assert "sandboxes" in websocket.call("list")


@pytest.mark.parametrize("end", [Gateway.kill, Gateway.stop])
def test_sandboxes_outlive_the_gateway(new_gateway, daemon, key, task, is_running, end):
    gateway = new_gateway(daemon, tls=True)
    with gateway.websocket(key) as websocket, gateway.http(key) as client, gateway.dial():
        flood = {"task_id": task, "argv": ["yes", "outlived"], "stream": True}
        websocket.start("exec", **flood).wait_for(b"outlived")
        client.open("POST", "/rpc", {"jsonrpc": "2.0", "id": 1, "method": "exec", "params": flood})
        end(gateway)
        wait_until(lambda: not is_running("yes outlived"), "the commands have ended")
    gateway.start()
    with gateway.http(key) as client:
        assert client.call("exec", task_id=task, command="echo on")["stdout"] == "on\n"


def test_the_gateway_outlives_the_daemon(new_gateway, new_daemon):
    daemon = new_daemon()
    gateway = new_gateway(daemon)
    key = gateway.new_key()
    wait = {"task_id": "task", "command": "touch up; echo up; sleep 600"}
    call = {"jsonrpc": "2.0", "id": 1, "method": "exec", "params": wait | {"stream": True}}
    with gateway.http(key) as kept, gateway.http(key) as busy, gateway.websocket(key) as websocket:
        kept.call("create", task_id="task")
        streamed = busy.open("POST", "/rpc", call)
        daemon.kill()

        with pytest.raises(http.client.IncompleteRead):
            streamed.read()
        websocket.drain()
        assert websocket.protocol.close_rcvd.code == 1011
        assert health(gateway) == 503
        refusal = kept.request("POST", "/rpc", call)
        assert (refusal.status, refusal.json()["error"]["data"]["retryable"]) == (503, True)

        daemon.start()
        assert health(gateway) == 200
        assert kept.call("exec", task_id="task", command="ls")["stdout"] == "up\n"


def test_a_call_that_the_daemon_dies_under_is_not_called_retryable(new_gateway, new_daemon):
    daemon = new_daemon()
    gateway = new_gateway(daemon)
    key = gateway.new_key()
    params = {"task_id": "task", "command": "touch up; sleep 600"}
    body = b'{"jsonrpc":"2.0","id":1,"method":"exec","params":%b}' % json.dumps(params).encode()
    with gateway.http(key) as watcher, gateway.http(key) as busy:
        watcher.call("create", task_id="task")
        busy.connection.request("POST", "/rpc", body, {"Authorization": f"Bearer {key}"})
        wait_until(lambda: watcher.call("exec", task_id="task", command="ls")["stdout"], "it runs")
        daemon.kill()
        response = busy.connection.getresponse()
        assert (response.status, json.load(response)["error"]["data"]["retryable"]) == (502, False)
