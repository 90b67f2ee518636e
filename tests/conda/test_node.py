"""A current Node, which Debian does not have, behind `allow_hosts`."""

import subprocess

import pytest

from harness import Box, WebServer

FETCH = "fetch(process.argv[1]).then(answer => answer.text()).then(console.log)"


@pytest.fixture(scope="module")
def node(tmp_path_factory):
    prefix = tmp_path_factory.mktemp("conda") / "node"
    create = "micromamba create --quiet --yes --override-channels --channel conda-forge --prefix"
    subprocess.run([*create.split(), prefix, "nodejs=24"], check=True)
    return prefix


@pytest.mark.parametrize("tls", [False, True])
def test_fetch_reaches_an_allowed_host(new_daemon, node, tmp_path, tls):
    (tmp_path / "page").write_text("hello")
    daemon = new_daemon("[daemon]\nallow_private = 127.0.0.1")
    with WebServer(tmp_path, tls=tls) as server, daemon.connect() as client:
        box = Box(client).create(allow_hosts=[server.host], mounts=[f"{node}:{node}:ro"])
        box.write("/tmp/trusted.pem", server.certificate.read_text() if tls else "")
        fetch = [f"{node}/bin/node", "-e", FETCH, f"{server.url}/page"]

        assert box.run(fetch, env={"NODE_EXTRA_CA_CERTS": "/tmp/trusted.pem"}) == "hello\n"
