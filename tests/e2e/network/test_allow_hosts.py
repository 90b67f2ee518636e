"""The proxy behind `allow_hosts`, with real clients and servers on loopback."""

import hashlib
import random
import urllib.request
import zipfile

import pytest

from harness import Box, Daemon, Repository, WebServer, wait_until

BLOB = random.Random(1).randbytes(8 << 20)
# Sends its input to the proxy, and prints the answer's first line.
RAW_CLIENT = """
import os, socket, sys
proxy = socket.create_connection(("127.0.0.1", int(os.environ["HTTP_PROXY"].split(":")[2])))
proxy.sendall(sys.stdin.buffer.read())
print(proxy.makefile().readline().split()[1])
"""


def write_index(root):
    folder = root / "simple/greeting"
    folder.mkdir(parents=True)
    with zipfile.ZipFile(folder / "greeting-1-py3-none-any.whl", "w") as wheel:
        wheel.writestr("greeting.py", "TEXT = 'hello from the index'")
        info = "greeting-1.dist-info"
        wheel.writestr(f"{info}/METADATA", "Metadata-Version: 2.1\nName: greeting\nVersion: 1\n")
        wheel.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
        wheel.writestr(f"{info}/RECORD", "")


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    root = tmp_path_factory.mktemp("web")
    (root / "page").write_text("hello")
    (root / "blob").write_bytes(BLOB)
    Repository(root / "project.git").commit({"file": "content"})
    write_index(root)
    return root


@pytest.fixture(scope="module")
def plain(root):
    with WebServer(root) as server:
        yield server


@pytest.fixture(scope="module")
def secure(root):
    with WebServer(root, tls=True) as server:
        yield server


@pytest.fixture
def other(root):
    with WebServer(root) as server:
        yield server


@pytest.fixture(scope="module", params=["docker", "local"])
def lenient(request, images):
    config = f"[daemon]\nbackend = {request.param}\nallow_private = 127.0.0.1"
    with Daemon(config) as daemon:
        yield daemon


@pytest.fixture(scope="module")
def fenced(lenient, plain, secure):
    trust = dict.fromkeys(["CURL_CA_BUNDLE", "GIT_SSL_CAINFO", "PIP_CERT"], "/tmp/trusted.pem")
    box = Box(lenient.connect())
    box.create(profile="strict", allow_hosts=[plain.host, secure.host], env=trust)
    box.write("/tmp/trusted.pem", secure.certificate.read_text())
    return box


def status(box, url):
    return box.run(["curl", "-s", "-o", "/dev/null", "-w", "%{http_code}", url])


@pytest.mark.parametrize("server", ["plain", "secure"])
def test_curl_and_git_reach_an_allowed_host(fenced, server, request):
    url = request.getfixturevalue(server).url

    assert fenced.run(f"curl -sf {url}/blob | sha256sum")[:64] == hashlib.sha256(BLOB).hexdigest()
    assert fenced.run(f"git clone -q {url}/project.git {server}; cat {server}/file") == "content"


def test_many_clients_are_served_at_once(fenced, plain):
    output = fenced.run(["curl", "-sfZ", "--parallel-immediate", f"{plain.url}/page?[1-200]"])

    assert output == "hello" * 200


@pytest.mark.parametrize("flags", [[], ["--proxytunnel"]], ids=["plain", "connect"])
def test_any_other_host_gets_a_403_that_is_logged(lenient, fenced, other, flags):
    result = fenced.exec(["curl", "-si", *flags, f"{other.url}/page"])

    assert result["stdout"].startswith("HTTP/1.1 403")
    if not flags:
        assert f"{other.host} is not in this sandbox's allow_hosts" in result["stdout"]
    assert other.host in lenient.log()
    assert other.seen == []


def test_there_is_no_way_around_the_proxy(fenced, plain):
    assert fenced.exec(["curl", "--noproxy", "*", plain.url])["exit_code"] == 7


def test_the_server_is_told_the_host_that_was_judged(fenced, plain):
    fenced.run(["curl", "-sf", "-H", "Host: elsewhere", "-U", "a:b", f"{plain.url}/page?judged"])

    line, headers = plain.seen[-1]
    assert (line, headers["Host"]) == ("GET /page?judged HTTP/1.1", plain.host)
    assert "Proxy-Authorization" not in headers


@pytest.mark.parametrize(
    ("head", "code"),
    [
        ("GET /page HTTP/1.1\r\n\r\n", "400"),
        ("GET http://{host}@localhost:1/ HTTP/1.1\r\n\r\n", "400"),
        ("CONNECT {host} HTTP/1.1\n\n", "400"),
        ("GET http://{host}/ HTTP/1.1\r\nA: " + "x" * 40_000, "431"),
    ],
    ids=["no URL", "user", "bare line feeds", "endless"],
)
def test_a_bad_request_gets_its_status(fenced, plain, head, code):
    assert (
        fenced.run(["python3", "-c", RAW_CLIENT], stdin=head.format(host=plain.host)) == f"{code}\n"
    )


def test_a_private_address_is_refused_unless_the_operator_lists_it(new_container, other):
    output = new_container(allow_hosts=[other.host]).run(["curl", "-si", other.url])

    assert output.startswith("HTTP/1.1 403")
    assert "allow_private" in output
    assert other.seen == []


def test_the_variables_spare_loopback_unless_the_list_names_it(new_container):
    box = new_container(allow_hosts=["example.org"])

    proxies = box.run("echo $HTTP_PROXY $HTTPS_PROXY $http_proxy $https_proxy").split()

    assert len(proxies) == 4
    assert len(set(proxies)) == 1
    assert {"localhost", "127.0.0.1"} <= set(box.run("printf %s $NO_PROXY").split(","))


def test_update_opens_and_closes_hosts(lenient, plain, other):
    box = Box(lenient.connect()).create()

    box.call("update", allow_hosts=[plain.host])
    assert (status(box, plain.url), status(box, other.url)) == ("200", "403")
    box.call("update", allow_hosts=[other.host])
    assert (status(box, plain.url), status(box, other.url)) == ("403", "200")


def test_the_proxy_serves_again_after_a_restart(new_daemon, plain):
    daemon = new_daemon("[daemon]\nallow_private = 127.0.0.1")
    task_id = Box(daemon.connect()).create(allow_hosts=[plain.host]).task_id

    daemon.kill()
    daemon.start()

    assert status(Box(daemon.connect(), task_id), plain.url) == "200"


@pytest.mark.parametrize("lenient", ["docker"], indirect=True)
def test_an_agent_installs_a_package_and_serves_a_page_with_no_network(fenced, secure, other):
    install = "pip install --quiet --retries 0 --index-url {}/simple greeting"
    fenced.run("python -m venv env && source env/bin/activate", session="work")

    assert fenced.exec(install.format(other.url), session="work")["exit_code"] != 0
    assert other.seen == []
    fenced.run(install.format(secure.url), session="work")
    fenced.run("python -c 'import greeting; print(greeting.TEXT)' >index.html", session="work")

    server = fenced.call("spawn", command="python -um http.server 8000", session="work")
    wait_until(
        lambda: "Serving" in fenced.call("follow", wait=False, **server)["stdout"], "it serves"
    )
    address = fenced.call("open_port", port=8000)
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with opener.open("http://{host}:{port}/".format(**address)) as page:
        assert page.read() == b"hello from the index\n"
