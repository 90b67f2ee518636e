"""`upstream_proxy`: what `allow_hosts` and routes send goes through the host's own proxy."""

import hashlib

import pytest

from harness import Box, Daemon
from harness.api import ApiServer, UpstreamProxy

PASSWORD = "pass%40word"
EMPTY = hashlib.sha256().hexdigest()
RAW_CLIENT = """
import os, socket, sys
proxy = socket.create_connection(("127.0.0.1", int(os.environ["HTTP_PROXY"].split(":")[2])))
proxy.sendall(sys.stdin.buffer.read())
print(proxy.makefile().read())
"""


@pytest.fixture(scope="module")
def servers(tmp_path_factory):
    root = tmp_path_factory.mktemp("servers")
    with (
        UpstreamProxy(root, "me:pass@word") as upstream,
        ApiServer(root, tls=True) as api,
        ApiServer(root) as near,
    ):
        yield upstream, api, near


@pytest.fixture
def upstream(servers):
    for server in servers:
        server.requests.clear()
    return servers[0]


def start(servers, lines, password=PASSWORD, launcher=(), **env):
    upstream, api, near = servers
    config = f"""
        [daemon]
        backend = local
        upstream_proxy = http://me:{password}@{upstream.host}
        {lines}
        [route far]
        url = {api.url}
        variable = FAR
        [route near]
        url = http://127.0.0.1:{near.server_port}
        variable = NEAR
    """
    env = {"SSL_CERT_FILE": str(api.certificate), "no_proxy": "", "NO_PROXY": "", **env}
    return Daemon(config, env=env, launcher=launcher)


def create(daemon, servers):
    hosts = [servers[1].host, servers[2].host, "localhost:1"]
    return Box(daemon.connect()).create(routes=["far", "near"], allow_hosts=hosts)


@pytest.fixture(scope="module")
def inside(servers, images):
    exceptions = f"127.0.0.0/8, {servers[2].host}"
    with start(servers, "allow_private = 127.0.0.1, ::1", no_proxy=exceptions) as daemon:
        yield create(daemon, servers)
        assert "pass" not in daemon.log()


def lines(server):
    return [line.rpartition(" ")[0] for line, _ in server.requests]


def test_a_route_and_an_allowed_host_are_reached_through_it(inside, upstream, servers):
    api = servers[1]
    digest = inside.run("head -c 2000000 /dev/urandom | tee /tmp/body | sha256sum")[:64]

    assert inside.run(f"curl -sfk --data-binary @/tmp/body $FAR {api.url}") == digest * 2
    assert lines(upstream) == [f"CONNECT {api.host}"] * 2
    assert [headers["Proxy-Authorization"] for _, headers in api.requests] == [None, None]


def test_the_hosts_of_no_proxy_are_reached_directly(inside, upstream, servers):
    assert inside.run(f"curl -sf $NEAR {servers[2].url}") == EMPTY * 2
    assert upstream.requests == []


def test_it_gets_only_the_plain_request_that_was_judged(inside, upstream):
    text = "GET http://localhost:1/a HTTP/1.1\r\n\r\nGET http://localhost:2/b HTTP/1.1\r\n\r\n"

    assert inside.run(["python3", "-c", RAW_CLIENT], stdin=text).count(EMPTY) == 1
    assert "405" in inside.run("curl -si -X TRACE http://localhost:1/")
    assert "allow_hosts" in inside.run("curl -s http://localhost:2/")
    assert lines(upstream) == ["GET http://localhost:1/a"]


def test_private_addresses_are_still_refused(servers, upstream, images):
    with start(servers, "no_proxy = .example.com, 127.0.0.1", no_proxy="*") as daemon:
        box = create(daemon, servers)

        assert "private address" in box.run(f"curl -s {servers[2].url}")
        assert "private address" in box.exec(f"curl -si {servers[1].url}")["stdout"]
        assert box.run("curl -sf $NEAR $FAR") == EMPTY * 2
        assert lines(upstream) == [f"CONNECT {servers[1].host}"]


def test_a_name_is_passed_on_unless_the_daemon_finds_it_private(
    servers, upstream, images, tmp_path
):
    (tmp_path / "nsswitch.conf").write_text("passwd: files\ngroup: files\nhosts: files\n")
    (tmp_path / "hosts").write_text("127.0.0.1 localhost mixed.test\n127.0.0.2 mixed.test\n")
    (tmp_path / "host.conf").write_text("multi on\n")
    mounts = [f"mount --bind {path} /etc/{path.name}" for path in tmp_path.iterdir()]
    launcher = ["unshare", "--mount", "sh", "-ec", f'{";".join(mounts)}; exec "$@"', "sh"]
    far = f"unknown.test:{servers[1].server_port}"
    with start(servers, "allow_private = 127.0.0.1", launcher=launcher) as daemon:
        box = Box(daemon.connect()).create(allow_hosts=[far, "mixed.test"])

        assert box.run(f"curl -sfk https://{far}") == EMPTY
        assert "private address" in box.run("curl -s http://mixed.test")
        assert lines(upstream) == [f"CONNECT {far}"]


def test_wrong_credentials_are_a_502_that_does_not_show_them(servers, images):
    with start(servers, "allow_private = 127.0.0.1, ::1", "mistaken") as daemon:
        box = create(daemon, servers)

        for url in ("$FAR", "$NEAR", servers[1].url, servers[2].url):
            reply = box.exec(f"curl -si {url}")["stdout"]
            assert reply.startswith("HTTP/1.1 502 ")
            assert "the upstream proxy wants other credentials" in reply
            assert "mistaken" not in reply + daemon.log()
