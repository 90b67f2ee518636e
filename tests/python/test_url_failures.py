"""What goes wrong between a client and a gateway. sandboxctl and Python must say the same."""

import re
import signal
import socket
import threading

import pytest

from harness import Box, Remote, wait_until
from harness.gateway import write_certificate
from harness.programs import Sandboxctl
from harness.waiting import PATIENCE
from sandboxd import Client, Sandbox, SandboxError, errors

WRONG = f"sbx_{'0123456789' * 4}"


@pytest.fixture(params=["sandboxctl", "python"])
def fail(request, monkeypatch):
    """Makes a call that must fail, and gives the error's kind and sentence."""

    def run(url, key, ca_file=""):
        env = {"SANDBOXD_KEY": key, "SANDBOXD_CA_FILE": str(ca_file)}
        if request.param == "sandboxctl":
            done = Sandboxctl(url, env)("list")
            assert done.returncode == 125
            message, kind = re.fullmatch(
                r"sandboxctl: (.*) \((\w+)\)\n", done.stderr.decode()
            ).groups()
        else:
            for name, value in env.items():
                monkeypatch.setenv(name, value)
            with pytest.raises(SandboxError) as raised:
                Client(url).list()
            message, kind = str(raised.value), raised.value.kind
        assert WRONG[4:] not in message
        assert "hunter2" not in message
        return f"{kind}: {message}"

    return run


@pytest.mark.parametrize(
    ("key", "words"),
    [
        (WRONG, "the key is wrong"),
        ("", "a gateway needs a key"),
        (f"{WRONG}\r\nX: y", "only letters, digits and _"),
    ],
)
def test_a_bad_key_is_named_but_not_shown(fail, gateway, key, words):
    assert re.match(f"unauthenticated: .*{words}", fail(gateway.url, key))


def test_a_wrong_key_fails_on_the_socket_too(fail, daemon):
    assert fail(daemon.socket, WRONG).startswith("unauthenticated: the key is wrong")


def test_sandboxctl_is_the_keys_caller_on_the_socket_and_through_the_gateway(daemon, gateway):
    remote = Remote(daemon, gateway)
    for where in (daemon.socket, gateway.url, f"{gateway.url}/", f"{gateway.url}/rpc"):
        done = Sandboxctl(where, remote.env)("call", "authenticate", f'{{"key": "{WRONG}"}}')
        assert b"has authenticated already" in done.stderr


@pytest.mark.parametrize(
    ("url", "words"),
    [
        ("http://me:hunter2@127.0.0.1:1", "cannot hold a user, a password"),
        ("wss://me:hunter2@127.0.0.1:1", "cannot hold a user, a password"),
        ("http://127.0.0.1:1/?key=hunter2", "put the key in SANDBOXD_KEY"),
        (f"http://127.0.0.1:1/{WRONG}", "put the key in SANDBOXD_KEY"),
        ("ws://127.0.0.1:1", "must look like"),
        ("http://127.0.0.1:hunter2", "must look like"),
        ("http://127.0.0.1:65536", "must look like"),
        ("http://127.0.0.1:1/a\r\nb", "must look like"),
        ("https://", "must look like"),
    ],
)
def test_a_bad_url_is_refused_and_not_shown(fail, url, words):
    assert re.match(f"invalid_use: .*{words}", fail(url, WRONG))


@pytest.mark.parametrize("gateway", ["https"], indirect=True)
def test_a_certificate_must_be_from_the_authority_and_for_the_host(fail, gateway, tmp_path):
    unknown = f"bad_certificate: the certificate of {gateway.url} is from an unknown authority"
    assert fail(gateway.url, WRONG).startswith(unknown)
    write_certificate(tmp_path / "other.pem", tmp_path / "key.pem")
    assert fail(gateway.url, WRONG, tmp_path / "other.pem").startswith("bad_certificate: the cert")
    for unusable in ("key.pem", "missing.pem"):
        assert "must name a file in PEM" in fail(gateway.url, WRONG, tmp_path / unusable)
    # The same address, by a name that the certificate does not list.
    alias = f"https://127.1:{gateway.port}"
    assert "is for another host" in fail(alias, WRONG, gateway.ca_file)
    listed = f"https://localhost:{gateway.port}"
    assert "the key is wrong" in fail(listed, WRONG, gateway.ca_file)


def test_a_refused_connection_names_the_url(fail):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{unused.getsockname()[1]}"
        assert fail(url, WRONG).startswith(f"daemon_unavailable: no gateway listens at {url}:")


def test_a_gateway_without_its_daemon_says_so(fail, new_gateway, tmp_path):
    url = new_gateway(tmp_path / "socket").url
    assert re.match("daemon_unavailable: .* cannot reach its daemon", fail(url, WRONG))


@pytest.mark.parametrize(
    ("scheme", "answer", "words"),
    [
        ("http", b"", "daemon_unavailable: .* hung up without an answer"),
        ("http", b"SSH-2.0-OpenSSH\r\n", "protocol_error: .* does not answer as"),
        ("http", b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\n[]", "protocol_error"),
        ("http", b"HTTP/1.1 502 Bad\r\nContent-Length: 0\r\n\r\n", "cannot reach its daemon"),
        (
            "http",
            b"HTTP/1.1 101 OK\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n"
            b"Sec-WebSocket-Accept: wrong\r\n\r\n",
            "protocol_error",
        ),
        ("https", b"HTTP/1.1 400 Bad\r\n\r\n", "protocol_error: .* serves http or https"),
    ],
)
def test_another_kind_of_server_is_told_apart(fail, scheme, answer, words):
    def serve():
        with server.accept()[0] as peer:
            peer.recv(1 << 16)
            peer.sendall(answer)

    with socket.create_server(("127.0.0.1", 0)) as server:
        threading.Thread(target=serve, daemon=True).start()
        assert re.search(words, fail(f"{scheme}://127.0.0.1:{server.getsockname()[1]}", WRONG))


def test_clients_that_read_nothing_outlast_the_timeout_and_then_notice_a_dead_gateway(
    daemon, new_gateway, monkeypatch
):
    gateway = new_gateway(daemon, "--timeout=2", tls=True)
    remote = Remote(daemon, gateway)
    monkeypatch.setenv("SANDBOXD_CA_FILE", str(gateway.ca_file))
    box = Sandbox(socket=remote.socket, key=remote.key)
    command = "head -c 50000000 /dev/zero; sleep 300"
    with remote.sandboxctl.start("exec", box.task_id, "-c", command) as job:
        try:
            job.stdout.read(1)
            # A client that does not speak shows when the timeout has passed.
            with gateway.websocket(remote.key) as mute:
                witness = Box(mute).create(cleanup_on_disconnect=True).task_id
                wait_until(lambda: witness not in remote.tasks(), "the mute client is dropped")
            assert len(job.stdout.read(49999999)) == 49999999
            assert box.task_id in remote.tasks()

            def freeze(*_):
                gateway.process.send_signal(signal.SIGSTOP)

            with pytest.raises(errors.ConnectionLostError, match="has stopped answering"):
                box.exec("echo; sleep 300", on_output=freeze)
            assert job.wait(PATIENCE) == 125
            assert b"the gateway has stopped answering" in job.stderr.read()
        finally:
            gateway.process.send_signal(signal.SIGCONT)
            job.kill()
            box.close()


def test_a_client_that_leaves_while_the_daemon_reads_no_more_of_it_loses_its_sandbox(
    daemon, new_gateway
):
    remote = Remote(daemon, new_gateway(daemon, "--timeout=2"))
    with remote.gateway.websocket(remote.key) as client:
        call = (
            Box(client).create(cleanup_on_disconnect=True).running("sleep 300", stream_input=True)
        )
        client.socket.settimeout(0.5)
        with pytest.raises(TimeoutError):
            for _ in range(1000):
                client.start("input", request=call.id, data="x" * (1 << 20), timeout=0)
    wait_until(lambda: not remote.tasks(), "the sandbox is gone")


def test_python_waits_for_a_daemon_that_restarts_behind_its_gateway(new_daemon, new_gateway):
    daemon = new_daemon("[daemon]\non_stop = keep")
    gateway = new_gateway(daemon)
    with Sandbox(socket=gateway.url, key=gateway.new_key()) as box:
        with pytest.raises(errors.ConnectionLostError, match="the daemon behind the gateway"):
            box.exec("echo ran >>log; echo; sleep 300", on_output=lambda *_: daemon.kill())
        starter = threading.Thread(target=daemon.start)
        starter.start()
        assert box.read_file("log").content == "ran\n"
        starter.join()
