"""A sandbox outlives its image's tag. In the containerd store, that takes a second tag."""

import json
import secrets

import pytest

from harness import Box, wait_until
from harness.images import archive


def second_tags(engine, image):
    listed = [i for i in engine.get("/images/json") if i["Id"] == image]
    return [tag for i in listed for tag in i["RepoTags"] or [] if "sandboxd-keep/" in tag]


@pytest.fixture
def rebuild(engine, busybox):
    """Has BuildKit, where the engine has it, give the tag a new image."""

    def build(tag):
        context = archive({"Dockerfile": f"FROM {busybox}\nCOPY n /", "n": secrets.token_hex()})
        log = engine.request("POST", "/build", context, t=tag, version=2)
        assert not any("error" in json.loads(line) for line in log.splitlines()), log

    return build


def test_a_snapshot_is_taken_after_its_tag_was_rebuilt(new_daemon, engine, images, rebuild):
    client, tag = new_daemon().connect(), images.new_tag()
    rebuild(tag)
    box = Box(client).create(image=tag)
    image, mark = engine.inspect(box.container_id)["Image"], box.read("/n")
    rebuild(tag)
    box.call("snapshot", name="s")
    assert len(second_tags(engine, image)) == engine.kinds["containerd"]
    box.call("cleanup")
    wait_until(lambda: not second_tags(engine, image), "the second tag is gone")
    assert Box(client).create(snapshot="s").read("/n") == mark


def test_a_stop_leaves_the_image_as_it_was(new_daemon, engine, images):
    daemon, tag = new_daemon(), images.busybox()
    before = engine.get(f"/images/{tag}/json")["RepoTags"]
    Box(daemon.connect()).create(image=tag)
    daemon.stop()
    assert engine.get(f"/images/{tag}/json")["RepoTags"] == before
