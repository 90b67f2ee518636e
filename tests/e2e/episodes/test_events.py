"""`events`: a sandbox's life, and how a caller reads it."""

import os

import pytest

from harness import BASE_IMAGE, Box, refused, wait_until

ALICE, BOB = 61001, 61002


def events_of(box, kind=None):
    events = box.call("events")["events"]
    return [event for event in events if kind in (None, event["type"])]


def wait_for(box, kind):
    return wait_until(lambda: events_of(box, kind), f"it is {kind}")[0]


def end_of(client, **params):
    page = client.call("events", **params)
    while page["events"]:
        page = client.call("events", cursor=page["cursor"], **params)
    return page["cursor"]


def test_a_sandbox_is_created_replaced_and_cleaned_up(new_box):
    box = new_box(labels={"run": "1"})
    assert "events" in box.client.call("status")["features"]
    box.create(if_exists="replace")
    box.call("update", labels={"run": "2"})
    box.call("cleanup")
    events = events_of(box)
    assert [(each["type"], each.get("cause"), each["labels"]) for each in events] == [
        ("created", None, {"run": "1"}),
        ("removed", "replaced", {"run": "1"}),
        ("created", None, {}),
        ("removed", "cleanup", {"run": "2"}),
    ]
    assert {(each["task_id"], each["owner"]) for each in events} == {(box.task_id, os.getuid())}
    assert (events[0]["image"], events[0]["warm"]) == (BASE_IMAGE, False)
    assert "parent" not in events[0]
    assert [each["time"] for each in events] == sorted(each["time"] for each in events)


@pytest.mark.parametrize(
    ("setting", "cause"), [("idle_timeout", "idle"), ("max_lifetime", "lifetime")]
)
def test_a_sandbox_that_expires_says_which_time_ran_out(new_box, setting, cause):
    removed = wait_for(new_box(**{setting: 0.2}), "removed")
    assert removed["cause"] == cause
    assert removed["usage"]["lifetime"] >= 0.2


def test_a_sandbox_that_ends_with_its_connection_says_so(daemon, client):
    with daemon.connect() as owner:
        task_id = Box(owner).create(cleanup_on_disconnect=True).task_id
    assert wait_for(Box(client, task_id), "removed")["cause"] == "disconnect"


def test_a_create_that_fails_leaves_no_event(client):
    box = Box(client)
    with refused("image_not_found"):
        box.create(image="sandboxd-test/missing", pull="never")
    assert events_of(box) == []


def test_a_wait_ends_with_the_next_wanted_event_or_its_timeout_or_a_cancel(box):
    client = box.client
    cursor = end_of(client)
    wanted = {"task_id": "awaited", "cursor": cursor, "wait": True}
    assert client.call("events", **wanted, timeout=0.05)["events"] == []
    cancelled, waiting = client.start("events", **wanted), client.start("events", **wanted)
    assert cancelled.cancel()
    with refused("cancelled"):
        cancelled.result()
    box.call("exec", command="true")
    Box(client, "awaited").create().call("cleanup")
    assert waiting.result()["events"][0]["type"] == "created"


@pytest.mark.parametrize(
    "params", [{"cursor": ""}, {"cursor": "0" * 47}, {"cursor": "x" * 48}, {"limit": 0}]
)
def test_a_bad_cursor_or_limit_is_refused(client, params):
    with refused("invalid_params", param=next(iter(params))):
        client.call("events", **params)


def test_a_caller_sees_only_its_own_events(new_daemon):
    daemon = new_daemon()
    root, alice, bob = daemon.connect(), daemon.connect(ALICE), daemon.connect(BOB)
    waiting = bob.start("events", wait=True)
    Box(alice, "same").create()
    assert root.call("events")["events"] == bob.call("events", task_id="same")["events"] == []
    Box(bob, "same").create()
    assert [each["owner"] for each in waiting.result()["events"]] == [BOB]
    assert [each["owner"] for each in root.call("events", all=True)["events"]] == [ALICE, BOB]
    with refused("forbidden", param="all"):
        alice.call("events", all=True)
