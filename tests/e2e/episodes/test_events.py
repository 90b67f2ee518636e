"""`events`: a sandbox's life, and how a caller reads it."""

import json
import os
import subprocess

import pytest

from harness import BASE_IMAGE, Box, WebServer, refused, wait_until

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


def test_events_come_in_pages_and_are_chosen_by_label(new_box):
    box, other = new_box(labels={"paged": "yes", "more": "1"}), new_box(labels={"paged": "no"})
    for number in range(4):
        box.run(f": {number}")
        other.run("true")
    pages, cursor = [], None
    for _ in range(4):
        page = box.client.call("events", labels={"paged": "yes"}, limit=2, cursor=cursor)
        pages.append([each.get("command") for each in page["events"]])
        cursor = page["cursor"]
        assert page["dropped"] == 0
    assert pages == [[None, ": 0"], [": 1", ": 2"], [": 3"], []]


def test_an_answer_has_a_bounded_size_however_large_the_labels(new_box):
    box = new_box(labels={f"label{number}": "x" * 8000 for number in range(30)})
    for _ in range(24):
        box.run(["true"])
    first = box.call("events")
    rest = box.call("events", cursor=first["cursor"])
    assert len(json.dumps(first)) < 5 << 20
    assert len(first["events"]) + len(rest["events"]) == 25


def test_a_cursor_and_a_spawned_process_outlast_a_restart(new_daemon):
    daemon = new_daemon("[daemon]\non_stop = keep")
    box = Box(daemon.connect()).create()
    box.call("follow", **box.call("spawn", command="echo told already"))
    box.call("spawn", argv=["sh", "-c", "until [ -e go ]; do sleep 0.02; done; exit 3"], user="0")
    cursor = box.call("events")["cursor"]
    daemon.restart()
    box.client = daemon.connect()
    box.write("go", "")
    page = box.call("events", cursor=cursor, wait=True)
    assert page["dropped"] == 1
    assert [(each["command"], each["user"], each["exit_code"]) for each in page["events"]] == [
        ("sh -c 'until [ -e go ]; do sleep 0.02; done; exit 3'", "0", 3)
    ]
    assert box.call("events", cursor=page["cursor"])["dropped"] == 0
    assert box.call("cleanup")["usage"]["commands"] is None


def test_a_lost_sandbox_takes_its_commands_with_it_and_can_come_back(new_container):
    box = new_container()
    box.call("spawn", command="sleep 600")
    running = box.running("sleep 601")
    subprocess.run(["docker", "kill", box.container_id], check=True, capture_output=True)
    with refused("sandbox_lost"):
        running.result()
    box.create()
    assert [(each["type"], each.get("cause") or each.get("error")) for each in events_of(box)] == [
        ("created", None),
        ("lost", "died"),
        ("command", "sandbox_lost"),
        ("command", "sandbox_lost"),
        ("resumed", None),
    ]


def test_each_request_to_the_proxy_is_an_event_without_its_path(new_daemon, tmp_path):
    daemon = new_daemon("[daemon]\nallow_private = 127.0.0.1")
    with WebServer(tmp_path) as server, WebServer(tmp_path) as other:
        box = Box(daemon.connect()).create(allow_hosts=[server.host])
        for url in (server.url, other.url):
            box.run('curl -s --noproxy "" "$URL"', env={"URL": f"{url}/?token=secret"})
    assert [(each["host"], each["port"], each["allowed"]) for each in events_of(box, "egress")] == [
        ("localhost", server.server_port, True),
        ("localhost", other.server_port, False),
    ]
    assert "secret" not in json.dumps(events_of(box))


def test_a_flood_of_refusals_does_not_push_other_events_out(new_container):
    box = new_container(allow_hosts=["localhost:1"])
    box.run("curl -s --noproxy '' 'http://localhost:2/[1-1010]' >/dev/null")
    page = box.call("events", limit=2000)
    assert [each["type"] for each in page["events"]].count("egress") == 1000
