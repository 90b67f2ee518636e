"""Keys make a connection a named caller, or let it into one sandbox, and nothing else does."""

import contextlib
import json
import re
import resource
import secrets

import pytest

from harness import Box, Daemon, refused, wait_until
from harness.schema import METHODS, parameters

NO_UID = 4294967295
GATEWAY = 60001
WRONG = "sbx_" + "0" * 48

# Whoever opens a method to tasks' keys says so here too.
FOR_TASKS = {
    *("exec", "spawn", "follow", "signal", "resize", "list_processes", "input", "cancel"),
    *("read_file", "write_file", "read_archive", "write_archive", "stat", "list_dir"),
    *("make_dir", "make_link", "remove", "apply_patch", "diff", "run_tests"),
    *(
        "connect",
        "move",
        "watch",
        "run_code",
        "list_contexts",
        "restart_context",
        "remove_context",
        "inspect",
        "status",
        "rpc.discover",
    ),
    *("open_watch", "read_watch", "close_watch"),
}
WITH_TASK = [name for name, method in METHODS.items() if "task_id" in parameters(method)]
VALUES = {"count": 0, "port": 80, "rows": 1, "cols": 1, "signal": "TERM", "repo": "/nowhere"}


def least(method, task_id):
    """Parameters with which `method` gets as far as looking for its task."""
    declared = parameters(METHODS[method])
    params = {n: VALUES.get(n, "name") for n, p in declared.items() if p.get("required")}
    extra = {"task_id": task_id, "command": "true", "process": "name", "content": ""}
    return params | {name: value for name, value in extra.items() if name in declared}


def new_key(daemon, caller=None, **params):
    with daemon.connect() as root:
        return root.call("create_key", caller=caller or f"c-{secrets.token_hex(4)}", **params)


def holder(daemon, key, uid=None):
    client = daemon.connect(uid)
    client.call("authenticate", key=key["key"])
    return client


def is_refused(daemon, key):
    with daemon.connect() as client:
        error = client.start("authenticate", key=key["key"]).outcome().get("error")
    assert not error or error["data"]["kind"] == "unauthenticated"
    return bool(error)


def busy(client, task_id):
    command = "echo started; sleep 600"
    return client.start("exec", task_id=task_id, command=command, stream=True).wait_for(b"started")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("host")


@pytest.fixture(scope="module")
def keyed(folder, images):
    config = f"""
        [profile private]
        memory = 1g
        [profile writing]
        mounts = {folder}:/data
        [policy]
        profiles = standard, writing
        mounts = {folder}
        max_sandboxes_per_user = 2
    """
    with Daemon(config) as daemon:
        yield daemon


@pytest.fixture(scope="module")
def alice(keyed):
    """A named caller's key. She has the task `work`, whose label is `hers`."""
    key = new_key(keyed, "alice")
    with holder(keyed, key) as client:
        Box(client, "work").create(labels={"mark": "hers"})
    return key


def task_key(daemon, key, task_id="work", **params):
    with holder(daemon, key) as client:
        return client.call("create_key", task_id=task_id, **params)


def test_a_key_makes_a_connection_its_caller(keyed, alice):
    assert re.fullmatch("sbx_[0-9a-f]{40,}", alice["key"])
    assert (alice["caller"], alice["expires_at"]) == ("alice", None)
    for secret in (alice["key"], "e2b_" + alice["key"][4:], new_key(keyed, "alice")["key"]):
        client = keyed.connect()
        assert "keys" in client.call("status")["features"]
        client.call("rpc.discover")
        identity, listing = client.start("authenticate", key=secret), client.start("list")
        assert identity.result() == {"caller": "alice", "trusted": False}
        (sandbox,) = listing.result()["sandboxes"]
        assert (sandbox["task_id"], sandbox["caller"]) == ("work", "alice")
        assert sandbox["owner"] == NO_UID
    assert {event["caller"] for event in client.call("events")["events"]} == {"alice"}
    usage = keyed.connect().call("disk_usage", all=True)["sandboxes"]
    assert ("work", "alice") in {(entry["name"], entry["caller"]) for entry in usage}


def failed(**params):
    def lose(daemon, _):
        client = daemon.connect()
        assert "error" in client.start("authenticate", **params).outcome()
        return client

    return lose


def malformed(daemon, key):
    client = daemon.connect()
    client.send({"id": 1, "method": "authenticate", "params": {"key": key["key"]}})
    assert client.receive()["error"]["data"]["kind"] == "invalid_request"
    return client


def unanswered(daemon, _):
    client = daemon.connect()
    client.send({"jsonrpc": "2.0", "method": "authenticate", "params": {"key": WRONG}})
    return client


def late(daemon, key):
    client = daemon.connect()
    client.call("list")
    with refused("unauthenticated", "before any call"):
        client.call("authenticate", key=key["key"])
    return client


def expired(daemon, _):
    key = new_key(daemon, "alice", trusted=True, expires_in=0.5)
    client = daemon.connect()
    client.start("authenticate", key=key["key"]).outcome()
    wait_until(lambda: is_refused(daemon, key), "the key expires")
    return client


def deleted(daemon, _):
    key = new_key(daemon, "alice", trusted=True)
    client = holder(daemon, key)
    assert daemon.connect().call("delete_key", id=key["id"]) == {"removed": True}
    assert is_refused(daemon, key)
    return client


LOSSES = {
    "wrong": failed(key=WRONG),
    "empty": failed(key=""),
    "missing": failed(),
    "mistyped": failed(key=7),
    **{each.__name__: each for each in (malformed, unanswered, late, expired, deleted)},
}


@pytest.mark.parametrize("lose", LOSSES.values(), ids=LOSSES)
def test_a_trusted_user_without_a_good_key_reaches_no_method(keyed, alice, lose):
    client = lose(keyed, alice)
    for method in METHODS:
        params = {"key": alice["key"]} if method == "authenticate" else least(method, "work")
        with refused("unauthenticated"):
            client.call(method, **params)


def test_a_key_that_is_nearly_right_is_wrong(keyed, alice):
    secret = alice["key"]
    flipped = secret[:-1] + ("0" if secret[-1] != "0" else "1")
    for near in (flipped, secret[:-1], secret + "0", secret[4:], "abc_" + secret[4:], alice["id"]):
        assert is_refused(keyed, {"key": near})


def test_calls_in_a_batch_behind_a_wrong_key_are_refused(keyed):
    client = keyed.connect()
    calls = [("authenticate", {"key": WRONG}), ("create_key", {"caller": "x", "trusted": True})]
    client.send(
        [{"jsonrpc": "2.0", "id": i, "method": m, "params": p} for i, (m, p) in enumerate(calls)]
    )
    assert [each["error"]["data"]["kind"] for each in client.receive()] == ["unauthenticated"] * 2


def test_a_connection_stays_the_caller_that_it_became(keyed, alice):
    client = holder(keyed, alice)
    with refused("forbidden", "already"):
        client.call("authenticate", key=new_key(keyed, trusted=True)["key"])
    assert client.call("inspect", task_id="work")["caller"] == "alice"


def test_another_caller_finds_nothing_of_hers_by_any_method(keyed, alice):
    hers = task_key(keyed, alice)
    client = holder(keyed, new_key(keyed))
    for method in METHODS.keys() - {"create", "rpc.discover"}:
        answer = client.start(method, **least(method, "work")).outcome()
        assert not re.search("alice|hers\\b", json.dumps(answer)), method
        if method in WITH_TASK and method not in ("cleanup", "events"):
            assert answer["error"]["data"]["kind"] == "task_not_found", (method, answer)
        if "all" in parameters(METHODS[method]):
            with refused("forbidden"):
                client.call(method, all=True)
    for key in (alice, hers):
        assert client.call("delete_key", id=key["id"]) == {"removed": False}
    assert holder(keyed, hers).call("inspect", task_id="work")["state"] == "ready"


def test_a_tasks_key_reaches_only_its_methods_in_its_sandbox(keyed, alice):
    key = task_key(keyed, new_key(keyed, "alice", trusted=True))
    client = keyed.connect()
    identity = client.call("authenticate", key=key["key"])
    assert identity == {"caller": "alice", "trusted": False, "task_id": "work"}
    for method in METHODS:
        error = client.start(method, timeout=1, **least(method, "work")).outcome().get("error")
        assert (not error or error["data"]["kind"] != "forbidden") == (method in FOR_TASKS), method
    for method in WITH_TASK:
        with refused("forbidden"):
            client.call(method, **least(method, "other"))
    assert client.call("exec", task_id="work", command="echo hi")["stdout"] == "hi\n"


def test_a_tasks_key_ends_with_its_sandbox_and_no_sooner(keyed):
    root = keyed.connect()
    box = Box(root).create()
    first = box.call("create_key")
    assert re.fullmatch(r"uid:\d+", first["caller"]) and not first["trusted"]
    assert box.call("inspect")["caller"] == first["caller"]
    with refused("image_not_found"):
        box.call("create", if_exists="replace", image="images.invalid/none:1", pull="never")
    running = busy(holder(keyed, first), box.task_id)
    box.call("create", if_exists="replace")
    with refused("unauthenticated"):
        running.result()
    second = box.call("create_key")
    assert is_refused(keyed, first) and not is_refused(keyed, second)
    box.call("cleanup")
    assert is_refused(keyed, second)
    assert not list(keyed.state_dir.glob(f"keys/{second['id']}*"))


def test_deleting_a_key_ends_its_calls_and_those_of_the_keys_that_it_made(keyed, alice):
    key = new_key(keyed, "alice", expires_in=600)
    made = task_key(keyed, key, expires_in=6000)
    assert made["expires_at"] == key["expires_at"]
    client = holder(keyed, key)
    reading = client.start("exec", task_id="work", command="sleep 600", stream_input=True)
    calls = [reading, reading.feed("x" * (4 << 20)), busy(client, "work")]
    calls.append(busy(holder(keyed, made), "work"))
    keyed.connect().call("delete_key", id=key["id"])
    for call in calls:
        with refused("unauthenticated"):
            call.result()
    box = Box(holder(keyed, alice), "work")
    command = "cat /proc/[0-9]*/comm"
    wait_until(
        lambda: "sleep" not in box.call("exec", command=command)["stdout"], "they are killed"
    )


def test_expiry_ends_a_call_in_flight(keyed):
    client = holder(keyed, new_key(keyed, expires_in=2))
    with refused("unauthenticated", "expired"):
        client.call("events", wait=True, timeout=0)


@pytest.mark.parametrize(
    ("params", "param"),
    [
        ({}, "caller"),
        ({"caller": "uid:0"}, "caller"),
        ({"caller": "two\nlines"}, "caller"),
        ({"caller": ""}, "caller"),
        ({"caller": "a", "task_id": "b"}, "caller"),
        ({"task_id": "b", "trusted": True}, "trusted"),
        ({"caller": "a", "expires_in": -1}, "expires_in"),
    ],
)
def test_a_key_that_makes_no_sense_is_refused(keyed, params, param):
    with refused("invalid_params", param=param):
        keyed.connect().call("create_key", **params)


def test_an_untrusted_caller_manages_only_the_keys_that_it_made(keyed, alice):
    client, made = holder(keyed, alice), task_key(keyed, alice)
    for params in ({"caller": "alice"}, {"task_id": "work", "trusted": True}):
        with refused("forbidden"):
            client.call("create_key", **params)
    listed = client.call("list_keys")["keys"]
    assert {k: v for k, v in made.items() if k != "key"} in listed
    assert {key["task_id"] for key in listed} == {"work"}
    assert client.call("delete_key", id=alice["id"]) == {"removed": False}
    assert client.call("delete_key", id=made["id"]) == {"removed": True}
    everyones = holder(keyed, new_key(keyed, trusted=True)).call("list_keys")["keys"]
    assert {key["id"] for key in everyones} & {alice["id"], made["id"]} == {alice["id"]}


def test_a_sandbox_with_too_many_keys_loses_the_one_that_it_needs_least(keyed, alice):
    client = holder(keyed, alice)
    connected, used, unused = (client.call("create_key", task_id="work") for _ in range(3))
    holding = holder(keyed, connected)
    for count in (100, 27):
        holder(keyed, used).close()
        for call in [client.start("create_key", task_id="work") for _ in range(count)]:
            call.result()
    assert is_refused(keyed, unused) and not is_refused(keyed, used)
    for call in [client.start("create_key", task_id="work") for _ in range(128)]:
        newest = call.result()
    assert len(client.call("list_keys")["keys"]) == 128
    assert holding.call("inspect", task_id="work") and not is_refused(keyed, newest)


def test_the_policy_binds_a_named_caller_on_a_trusted_users_connection(keyed, alice, folder):
    client = holder(keyed, alice)
    for params in (
        {"profile": "private"},
        {"network": "host"},
        {"mounts": ["/etc:/data:ro"]},
        {"mounts": [f"{folder}:/data"], "user": "1000:1000", "cap_drop": ["ALL"]},
        {"profile": "writing"},
    ):
        with refused("forbidden"):
            client.call("create", task_id="more", **params)
    with refused("forbidden", param="host_port"):
        client.call("open_port", task_id="work", port=80, host_port=18080)


def test_trust_belongs_to_a_key_and_not_to_its_name(keyed):
    trusted, plain = (holder(keyed, new_key(keyed, "mixed", trusted=t)) for t in (True, False))
    trusted.call("create", task_id="a", profile="private")
    trusted.call("create", task_id="b")
    with refused("capacity"):
        plain.call("create", task_id="c")
    with refused("capacity"):
        plain.call("fork", task_id="b")
    assert plain.call("cleanup", task_id="a")["removed"]
    assert plain.call("cleanup", task_id="b")["removed"]


def test_keys_and_what_their_callers_own_survive_a_crash(new_daemon, tmp_path):
    daemon = new_daemon(f"[daemon]\naudit_log = {tmp_path}/audit")
    key, trusted, gone = new_key(daemon, "ci"), new_key(daemon, trusted=True), new_key(daemon, "ci")
    box = Box(holder(daemon, key), "t").create(persistent=True)
    box.call("exec", command="echo kept > file")
    box.call("snapshot", name="saved")
    made, orphan = task_key(daemon, key, "t"), task_key(daemon, gone, "t")
    daemon.kill()
    (daemon.state_dir / f"keys/{gone['id']}.json").write_text("{")
    daemon.start()

    assert is_refused(daemon, gone) and is_refused(daemon, orphan)
    assert daemon.connect().call("authenticate", key=trusted["key"])["trusted"]
    assert holder(daemon, made).call("exec", task_id="t", command="cat file")["stdout"] == "kept\n"
    client = holder(daemon, key)
    assert [each["name"] for each in client.call("list_snapshots")["snapshots"]] == ["saved"]
    assert [each["caller"] for each in client.call("list_persistent")["tasks"]] == ["ci"]
    other = holder(daemon, trusted)
    assert other.call("list_snapshots")["snapshots"] == other.call("list_persistent")["tasks"] == []

    files = [p for p in [*daemon.state_dir.rglob("*"), tmp_path / "audit"] if p.is_file()]
    written = b"".join(path.read_bytes() for path in files).decode(errors="replace")
    written += daemon.log() + other.call("metrics")["text"] + str(other.call("list_keys"))
    assert not [each for each in (key, trusted, gone, made) if each["key"][4:20] in written]

    client.call("cleanup", task_id="t", purge=True)
    client.call("delete_snapshot", name="saved")
    other.call("delete_key", id=key["id"])
    daemon.kill()
    daemon.start()
    assert is_refused(daemon, key) and is_refused(daemon, made)


def test_the_keys_of_callers_are_bounded(new_daemon):
    daemon = new_daemon()
    record = {"version": 1, "owner": NO_UID, "caller": "c", "created_at": 0, "expires_at": 0}
    last = new_key(daemon)
    daemon.stop()
    for digest in (secrets.token_hex(32) for _ in range(4095)):
        path = daemon.state_dir / f"keys/{digest[:16]}.json"
        path.write_text(json.dumps(record | {"sha256": digest}))
    daemon.start()
    with refused("capacity", limit=4096):
        new_key(daemon)
    daemon.connect().call("delete_key", id=last["id"])
    new_key(daemon)


def test_one_users_connections_count_for_their_callers_and_wrong_keys_for_nobody(new_daemon):
    _, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))
    daemon = new_daemon(check=False)
    full, other = new_key(daemon), new_key(daemon)
    limits = daemon.connect().call("status")["limits"]
    share = limits["max_connections_per_user"]
    assert share >= 2000
    with contextlib.ExitStack() as stack:
        held = [stack.enter_context(holder(daemon, full)) for _ in range(share)]
        surplus = daemon.connect()
        with refused("capacity", limit=share):
            surplus.call("authenticate", key=full["key"])
        with refused("unauthenticated"):
            surplus.call("list")
        log = daemon.log()
        wrong = [stack.enter_context(LOSSES["wrong"](daemon, None)) for _ in range(share + 1)]
        assert holder(daemon, other).call("list") == held[0].call("list") == {"sandboxes": []}
        assert daemon.connect().call("list_keys")["keys"]
        assert wrong[-limits["max_connections_without_rights"] - 1].drain() == []
        with refused("unauthenticated"):
            wrong[-1].call("list")
        assert daemon.log() == log


def test_a_key_lifts_an_untrusted_user_to_its_caller(keyed):
    with refused("forbidden"):
        keyed.connect(GATEWAY).call("create_key", caller="mine")
    assert holder(keyed, new_key(keyed, trusted=True), GATEWAY).call("list", all=True)


def test_sandboxctl_makes_lists_and_deletes_keys(keyed):
    ctl = keyed.sandboxctl
    printed = ctl("key", "create", "from-ctl", "--trusted", "--expires-in", "600").stdout
    assert re.fullmatch(b"sbx_[0-9a-f]+\n", printed)
    key = {"key": printed.decode().strip()}
    assert holder(keyed, key).call("list", all=True)
    (row,) = (
        line.split() for line in ctl("key", "list").stdout.splitlines() if b"from-ctl" in line
    )
    assert row[1:3] == [b"from-ctl", b"yes"]
    mistake = ctl("key", "delete", key["key"])
    assert mistake.returncode == 125 and printed.strip() not in mistake.stderr
    assert ctl("key", "delete", row[0].decode()).returncode == 0
    assert is_refused(keyed, key)
    assert b"no task" in ctl("key", "create", "--task", "none").stderr
    for words in (["create"], ["list", "x"], ["delete"], ["make", "x"]):
        assert ctl("key", *words).returncode == 125
