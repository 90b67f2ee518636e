"""Pulls, from registries on loopback. A test that names another one answers the pull itself."""

import base64
import json
import os
import shutil
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

import pytest

from harness import BASE_IMAGE, Box, Daemon, EngineProxy, Reply, refused, wait_until
from harness.registry import Registry

PULL = "POST /images/create"
# In base64, these need both of the characters that differ in URLs.
PASSWORD = "s3cret:???>>>~~~"
HUB = "https://index.docker.io/v1/"


@pytest.fixture(scope="module")
def registry(engine):
    with Registry(engine) as registry:
        yield registry


@pytest.fixture(scope="module")
def private(engine):
    with Registry(engine, f"ann:{PASSWORD}") as registry:
        yield registry


class Rig:
    """A daemon behind a proxy, with a folder of its own for config.json and the helpers."""

    def __init__(self, daemon, proxy, folder):
        self.daemon, self.proxy, self.folder = daemon, proxy, folder
        self.client = daemon.connect()

    def start(self, task_id, **params):
        return self.client.start("create", task_id=task_id, stream=True, **params)

    def mark(self, image, **params):
        return Box(self.client).create(image=image, **params).read("/mark")

    def configure(self, config):
        text = config if isinstance(config, str) else json.dumps(config)
        (self.folder / "config.json").write_text(text)

    def helper(self, script):
        path = self.folder / "docker-credential-test"
        path.write_text(f"#!/bin/sh\n{script}\n")
        path.chmod(0o755)

    def answer_pulls(self, *lines):
        reply = Reply(200, "".join(f"{json.dumps(line)}\r\n" for line in lines).encode())
        self.proxy.on(PULL, lambda request: reply if "fromImage" in request.target else None)

    def pulls(self):
        return pulls(self.proxy)


def pulls(proxy):
    return [request for request in proxy.requests if "fromImage" in request.target]


@pytest.fixture(scope="module")
def shared_rig(engine, registry, private, tmp_path_factory):
    folder = tmp_path_factory.mktemp("docker")
    env = {"DOCKER_CONFIG": str(folder), "PATH": f"{folder}:{os.environ['PATH']}"}
    with EngineProxy(engine) as proxy, Daemon(docker_host=proxy.host, env=env) as daemon:
        yield Rig(daemon, proxy, folder)


@pytest.fixture
def rig(shared_rig):
    shared_rig.configure({})
    shared_rig.proxy.requests.clear()
    yield shared_rig
    shared_rig.proxy.restore()
    assert "s3cret" not in shared_rig.daemon.log()


@pytest.fixture
def name(registry):
    name = registry.new_name()
    registry.publish(name, "first")
    return name


def test_pull_says_whether_the_registry_is_asked(rig, registry, name):
    with refused("image_not_found", name, "never"):
        rig.mark(name, pull="never")
    assert rig.mark(name) == "first"
    registry.publish(name, "second")
    assert rig.mark(name) == "first"
    assert len(rig.pulls()) == 1
    assert rig.mark(name, pull="always") == "second"
    assert rig.mark(name, pull="never") == "second"


def test_only_the_tag_or_digest_that_is_named_is_pulled(rig, registry, name):
    digests = [registry.publish(name, tag, tag) for tag in ("a", "b", "c")]
    assert rig.mark(name) == "first"
    with refused("image_not_found"):
        rig.mark(f"{name}:a", pull="never")
    assert rig.mark(f"{name}:a") == "a"
    assert rig.mark(f"{name}@{digests[1]}") == "b"
    assert rig.mark(f"{name}:a@{digests[2]}") == "c"


@pytest.fixture
def pulled(engine):
    """Words from the end of a pull. The containerd store may skip a quick layer's last line."""
    if engine.kinds["podman"]:
        return b": Download complete\n"
    return b"Status: Downloaded" if engine.kinds["containerd"] else b": Pull complete\n"


def test_an_image_that_the_registry_lacks_is_not_found(rig, registry, engine):
    name = registry.new_name()
    cause = "latest: not found" if engine.kinds["containerd"] else "manifest unknown"
    with refused("image_not_found", name, cause):
        rig.mark(name)


@pytest.mark.parametrize(
    "image", [f"{BASE_IMAGE}:absent", "0123456789abcdef", "sandboxd-snapshot/absent:1"]
)
def test_ids_and_the_daemon_s_own_names_are_never_pulled(rig, image):
    rig.answer_pulls()
    with refused("image_not_found", "never pulled"):
        rig.mark(image, pull="always")
    assert not rig.pulls()


def test_the_default_image_is_used_as_it_is(rig):
    rig.answer_pulls()
    assert Box(rig.client).create(pull="always").run("echo here") == "here\n"
    assert not rig.pulls()


def test_an_error_inside_a_successful_reply_is_reported(rig, registry):
    rig.answer_pulls({"status": "Pulling fs layer", "id": "a1"}, {"error": "no space left"})
    with refused("image_not_found", "no space left"):
        rig.mark(registry.new_name())


def test_sandboxctl_shows_the_progress(rig, name, pulled):
    done = rig.daemon.sandboxctl("create", "shown", "--image", name)
    assert done.returncode == 0
    assert pulled in done.stderr
    assert b"Pull" not in done.stdout


def test_calls_share_a_pull_which_outlives_the_one_that_began_it(rig, name, pulled):
    arrived = rig.proxy.hold(PULL)
    first = rig.start("first", image=name)
    wait_until(arrived.is_set, "the pull begins")
    others = [rig.start(f"other-{i}", image=f"{name}:latest", pull="always") for i in range(3)]
    # This takes many turns of the daemon's loop, in which the others join.
    Box(rig.client).create()
    assert first.cancel()
    rig.proxy.restore()
    for call in others:
        assert call.result()["created"]
        assert pulled in call.output("progress")
    assert len(rig.pulls()) == 1


def test_pulls_that_hang_hold_up_no_other_create(rig, registry):
    rig.proxy.hold(PULL)
    calls = [rig.start(f"hung-{i}", image=registry.new_name()) for i in range(10)]
    wait_until(lambda: len(rig.pulls()) >= 8, "the pulls begin")
    assert Box(rig.client).create().run("echo served") == "served\n"
    assert all(call.cancel() for call in calls)


@pytest.mark.parametrize("way", ["auth", "password", "url", "credsStore", "credHelpers"])
def test_a_private_image_is_pulled_with_docker_s_credentials(rig, private, way):
    name, host = private.new_name(), private.host
    private.publish(name, way)
    login = json.dumps({"Username": "ann", "Secret": PASSWORD})
    rig.helper(f"""[ "$1 $(cat)" = "get {host}" ] && echo '{login}'""")
    configs = {
        "auth": {"auths": {host: {"auth": private.auth}}},
        "password": {"auths": {host: {"username": "ann", "password": PASSWORD}}},
        "url": {"auths": {f"https://{host}/v2/": {"auth": private.auth}}},
        "credsStore": {"auths": {host: {}}, "credsStore": "test"},
        "credHelpers": {"credHelpers": {host: "test"}, "credsStore": "absent"},
    }
    rig.configure(configs[way])
    assert rig.mark(name) == way


@pytest.mark.not_on("buildkit", reason="the engine's proxy does not carry its session")
def test_a_build_has_the_credentials_for_its_base(rig, private, tmp_path):
    name = private.new_name()
    private.publish(name, "base")
    (tmp_path / "Dockerfile").write_text(f"FROM {name}\n")
    with refused("image_not_found", "auth"):
        rig.mark(None, dockerfile_dir=str(tmp_path))
    answers = {"list": {private.host: "ann"}, "get": {"Username": "ann", "Secret": PASSWORD}}
    rig.helper("\n".join(f"[ $1 != {k} ] || echo '{json.dumps(v)}'" for k, v in answers.items()))
    rig.configure({"credsStore": "test"})
    assert rig.mark(None, dockerfile_dir=str(tmp_path)) == "base"


@pytest.mark.parametrize(
    ("image", "config", "sent"),
    [
        ("absent", {"auths": {HUB: {"identitytoken": "t"}}}, {"identitytoken": "t"}),
        ("docker.io/an/absent", {"credsStore": "test"}, {"identitytoken": HUB}),
        ("127.0.0.1:1/absent", {"auths": {HUB: {"identitytoken": "t"}}}, {}),
    ],
)
def test_the_hub_s_credentials_are_sent_for_its_images_alone(rig, image, config, sent):
    rig.answer_pulls({"error": "answered by the test"})
    rig.helper("""printf '{"Username": "<token>", "Secret": "%s"}' "$(cat)" """)
    rig.configure(config)
    with refused("image_not_found", "answered by the test"):
        rig.mark(image)
    (pull,) = rig.pulls()
    login = json.loads(base64.urlsafe_b64decode(pull.headers["X-Registry-Auth"]))
    assert login == (sent and {**sent, "serveraddress": HUB})
    assert parse_qs(urlsplit(pull.target).query) == {"fromImage": [image], "tag": ["latest"]}


@pytest.mark.parametrize(
    ("config", "words"),
    [
        ('{"auths": {"HOST": {"username": "ann", "password": "s3cret"}}}', "could not be pulled"),
        ('{"auths": {"HOST": {"auth": "s3cret"}}}', "base64"),
        ('{"auths":\n s3cret}', "config.json is not valid JSON at line 2"),
        ('{"credsStore": "absent"}', "docker-credential-absent cannot be run"),
        ('{"credsStore": "test"}', "`docker-credential-test get` failed"),
    ],
)
def test_bad_credentials_are_explained_and_not_shown(rig, private, config, words):
    name = private.new_name()
    private.publish(name, "kept")
    rig.helper("echo s3cret; echo s3cret >&2; exit 1")
    rig.configure(config.replace("HOST", private.host))
    call = rig.start("refused", image=name)
    with refused("image_not_found", words):
        call.result()
    assert "s3cret" not in f"{call.answer} {call.output('progress')}"


def test_a_public_image_needs_no_working_helper(rig, name):
    rig.configure({"credsStore": "absent"})
    call = rig.start("public", image=name)
    assert call.result()["created"]
    assert b"docker-credential-absent" in call.output("progress")


def test_a_helper_that_hangs_blocks_nothing_and_ends_with_the_call(rig, name, tmp_path):
    record = tmp_path / "pid"
    record.touch()
    rig.helper(f"echo $$ >{record}; exec {shutil.which('sleep')} 60")
    rig.configure({"credsStore": "test"})
    call = rig.start("waiting", image=name)
    program = Path("/proc", wait_until(record.read_text, "the helper runs").strip(), "exe")
    assert rig.client.call("status")["engine"]["available"]
    assert program.exists()
    assert call.cancel()
    wait_until(lambda: not program.exists(), "the helper has ended")


def test_the_warm_pool_pulls_once(proxy, proxied_daemon, images, busybox, name):
    daemon = proxied_daemon(f"[profile standard]\nimage = {name}\npull = always\nwarm = 1")
    client = daemon.connect()
    wait_until(lambda: client.call("status")["warm"] == 1, "a container is warm")
    before = len(proxy.requests)
    images.retag(busybox, images.new_tag())
    wait_until(
        lambda: any(request.path.endswith("/json") for request in proxy.requests[before:]),
        "the pool has looked again",
    )
    assert len(pulls(proxy)) == 1
