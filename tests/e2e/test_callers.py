"""Each user has tasks of their own. The users here need no account."""

import pytest

from harness import Box, refused

ALICE = 60001
BOB = 60002


def test_two_users_may_have_the_same_task_id(new_daemon):
    daemon = new_daemon()
    alice, bob = (Box(daemon.connect(uid), "default").create() for uid in (ALICE, BOB))
    assert (alice.created["owner"], bob.created["owner"]) == (ALICE, BOB)
    alice.write("file", "Alice's")
    assert not bob.exists("file")

    daemon.kill()
    daemon.start()
    alice.client, bob.client, trusted = (daemon.connect(uid) for uid in (ALICE, BOB, None))
    assert [sandbox["owner"] for sandbox in bob.client.call("list")["sandboxes"]] == [BOB]
    assert trusted.call("list")["sandboxes"] == []
    assert {s["owner"] for s in trusted.call("list", all=True)["sandboxes"]} == {ALICE, BOB}

    assert bob.call("cleanup") == {"removed": True}
    assert bob.call("cleanup") == {"removed": False}
    with refused("task_not_found"):
        bob.read("file")
    assert alice.read("file") == "Alice's"


def test_only_a_trusted_caller_may_list_every_user_s_sandboxes(daemon):
    with daemon.connect(ALICE) as alice, refused("forbidden", param="all"):
        alice.call("list", all=True)


@pytest.mark.parametrize(
    ("name", "value"),
    [("image", "sandboxd-test/unlisted"), ("memory", "64g"), ("pids", 0), ("cap_add", ["MKNOD"])],
)
def test_an_untrusted_caller_cannot_loosen_a_profile(daemon, name, value):
    with daemon.connect(ALICE) as alice, refused("forbidden", param=name):
        alice.call("create", task_id="loose", pull="never", **{name: value})


def test_a_user_s_share_binds_that_user_alone(new_daemon):
    daemon = new_daemon("[policy]\nmax_sandboxes_per_user = 1")
    alice, bob = daemon.connect(ALICE), daemon.connect(BOB)
    alice.call("create", task_id="first")
    with refused("capacity", retryable=True):
        alice.call("create", task_id="second")
    queued = alice.start("create", task_id="second", queue=True)
    assert bob.call("create", task_id="first", queue=True)["created"]
    alice.call("cleanup", task_id="first")
    assert queued.result()["created"]
