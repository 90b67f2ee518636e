"""Builds from `dockerfile_dir`. Each starts from an image that the engine has."""

import io
import json
import os
import re
import secrets
import tarfile
from pathlib import Path

import pytest

from harness import Box, Reply, refused, wait_until

reads_the_request = pytest.mark.not_on("buildkit", reason="it is not asked by `POST /build`")


@pytest.fixture
def folder(tmp_path, busybox):
    """Writes a Dockerfile and other files, and gives their folder."""

    def write(*steps, files=None):
        for name, content in (files or {}).items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(content)
        (tmp_path / "Dockerfile").write_text("\n".join([f"FROM {busybox}", *steps]))
        return str(tmp_path)

    return write


def builds(proxy):
    return [request for request in proxy.requests if request.path == "/build"]


def containers_running(engine, word):
    return [c for c in engine.get("/containers/json", all=1) if word in c["Command"]]


def test_a_folder_alone_is_built_at_each_create(new_container, folder, engine, daemon):
    path = folder("COPY mark /", files={"mark": "first"})
    first, again = (new_container(dockerfile_dir=path) for _ in range(2))
    (image,) = {engine.inspect(box.container_id)["Image"] for box in (first, again)}
    assert first.read("/mark") == "first"
    labels = engine.get(f"/images/{image}/json")["Config"]["Labels"]
    assert labels["sandboxd.instance"] == daemon.instance
    Path(path, "mark").write_text("second")
    assert new_container(dockerfile_dir=path).read("/mark") == "second"


def test_a_named_image_is_built_only_if_it_is_missing(new_container, folder, images):
    path, tag = folder("COPY mark /", files={"mark": "first"}), images.new_tag()
    assert new_container(dockerfile_dir=path, image=tag).read("/mark") == "first"
    Path(path, "mark").write_text("second")
    assert new_container(dockerfile_dir=path, image=tag).read("/mark") == "first"
    assert new_container(image=tag, pull="never").read("/mark") == "first"


def test_modes_links_and_odd_names_are_kept(new_container, folder):
    odd = f"{'long' * 40}/ü ✓"
    path = Path(folder("COPY . /app", files={"run": "#!/bin/sh\necho ran", odd: "odd"}))
    (path / "run").chmod(0o751)
    (path / "empty").mkdir(0o700)
    (path / "link").symlink_to("/etc/hostname")
    os.mkfifo(path / "fifo")
    box = new_container(dockerfile_dir=str(path))
    found = box.run("cd /app; ./run; stat -c '%a %u' run empty; readlink link")
    assert found == "ran\n751 0\n700 0\n/etc/hostname\n"
    assert box.read(f"/app/{odd}") == "odd"


@reads_the_request
def test_what_dockerignore_excludes_never_reaches_the_engine(proxy, proxied_daemon, folder):
    kept = ["a.py", "sub/.env", "vendor/deep/keep"]
    files = dict.fromkeys([*kept, ".env", "sub/x/a.log", "vendor/deep/drop", ".git/HEAD"], "")
    rules = "/.env\n**/*.log\nvendor\n!vendor/deep/keep\n.git/\nDockerfile\n.dockerignore"
    path = folder("COPY . /app", files={**files, ".dockerignore": rules})
    box = Box(proxied_daemon().connect()).create(dockerfile_dir=path)
    assert sorted(box.run("find /app -type f").split()) == [f"/app/{name}" for name in kept]
    with tarfile.open(fileobj=io.BytesIO(builds(proxy)[0].body)) as sent:
        names = {entry.name for entry in sent if entry.isfile()}
    assert names == {*kept, "Dockerfile", ".dockerignore"}


def test_a_large_folder_is_not_held_in_memory(new_daemon, folder):
    path = Path(folder("COPY mark /", files={"mark": "here", "large": ""}))
    os.truncate(path / "large", 128 << 20)
    daemon = new_daemon()
    before = daemon.memory("VmHWM")
    assert Box(daemon.connect()).create(dockerfile_dir=str(path)).read("/mark") == "here"
    assert daemon.memory("VmHWM") - before < 64 << 20


def test_a_folder_past_the_bound_is_refused(new_container, folder):
    path = folder(files={"huge": ""})
    os.truncate(Path(path, "huge"), 9 << 30)
    with refused("too_large", ".dockerignore", limit=8 << 30):
        new_container(dockerfile_dir=path)


@pytest.mark.parametrize(
    ("below", "words"),
    [
        ("absent", "No such file"),
        ("sub", "no file named"),
        ("Dockerfile", "a file"),
        ("", "line 2"),
    ],
)
def test_a_folder_that_cannot_be_built_is_invalid(new_container, folder, below, words):
    path = Path(folder(files={"sub/file": "", ".dockerignore": "a\r\n[b\r\n"}), below)
    with refused("invalid_params", str(path), words, param="dockerfile_dir"):
        new_container(dockerfile_dir=str(path))


def test_a_build_cannot_be_given_a_digest(new_container, folder, images):
    with refused("invalid_params", param="image"):
        new_container(dockerfile_dir=folder(), image=f"{images.new_tag()}@sha256:{'0' * 64}")


def test_a_failed_build_gives_the_end_of_its_log(client, folder, engine):
    word = secrets.token_hex(6)
    path = folder(f"RUN seq 5000; echo no $((6 * 7)); exit 3 # {word}")
    call = client.start("create", task_id="broken", dockerfile_dir=path)
    status = "exit status 3" if engine.kinds["podman"] else "non-zero code: 3"
    words = ["exit code: 3"] if engine.kinds["buildkit"] else [status, "no 42"]
    with refused("image_not_found", *words):
        call.result()
    output = call.answer["error"]["data"]["output"]
    assert "\n5000\nno 42\n" in re.sub(r"(?m)^(#\d+ )?\d+\.\d+ ", "", output)
    assert len(output) <= 8192
    assert not containers_running(engine, word)


def test_a_dockerfile_that_does_not_parse_is_reported(new_container, folder):
    with refused("image_not_found", "FORM"):
        new_container(dockerfile_dir=folder("FORM nothing"))


@pytest.mark.not_on("podman", "buildkit", reason="it lists no container for a build's step")
def test_a_build_is_shared_and_ends_when_nobody_waits(client, folder, engine):
    word = secrets.token_hex(6)
    path = folder(f"RUN echo step $((6 * 7)); sleep 100 # {word}")
    calls = []
    for task_id in ("early", "late"):
        calls.append(client.start("create", task_id=task_id, dockerfile_dir=path, stream=True))
        calls[-1].wait_for(b"step 42", "progress")
    assert calls[0].output("progress") == calls[1].output("progress")
    assert calls[0].cancel()
    assert len(containers_running(engine, word)) == 1
    assert calls[1].cancel()
    wait_until(lambda: not containers_running(engine, word), "the step's container is gone")


@reads_the_request
def test_the_warm_pool_does_not_build_what_was_built(proxy, proxied_daemon, folder):
    path = folder("COPY mark /", files={"mark": "warm"})
    client = proxied_daemon(f"[profile standard]\ndockerfile_dir = {path}\nwarm = 1").connect()
    wait_until(lambda: client.call("status")["warm"] == 1, "a container is warm")
    box = Box(client).create()
    assert box.created["warm"]
    assert box.read("/mark") == "warm"
    wait_until(lambda: client.call("status")["warm"] == 1, "the pool is full again")
    assert len(builds(proxy)) == 2


@reads_the_request
def test_events_that_a_failing_build_causes_do_not_repeat_it(
    proxy, proxied_daemon, folder, images, busybox
):
    proxy.on("POST /build", lambda _: Reply(200, json.dumps({"error": "it broke"}).encode()))
    daemon = proxied_daemon(f"[profile standard]\ndockerfile_dir = {folder()}\nwarm = 1")
    wait_until(lambda: "it broke" in daemon.log(), "the build has failed")

    def looks():
        return sum("sandboxd-build" in request.path for request in proxy.requests)

    def look_again():
        before = looks()
        images.retag(busybox, images.new_tag())
        wait_until(lambda: looks() > before, "the pool has looked again")

    for _ in range(5):
        look_again()
    assert len(builds(proxy)) < 4
