"""A sandbox's life, through E2B's own SDK."""

import os
import secrets
import subprocess
import sys
from datetime import datetime, timedelta, timezone

import pytest
from e2b import (
    ALL_TRAFFIC,
    AsyncSandbox,
    AuthenticationException,
    RateLimitException,
    Sandbox,
    SandboxException,
    SandboxNotFoundException,
    SandboxQuery,
    SandboxState,
)

from harness import ROOT, Gateway, wait_until

pytestmark = pytest.mark.usefixtures("e2b_key")

ODD_METADATA = {"a b+c": "x=1&y=%41+ /é☃", "%2F": "", "line": "one\ntwo"}


@pytest.fixture(scope="module")
def shared(e2b_key):
    with Sandbox.create(metadata=ODD_METADATA, envs={"GREETING": "hello"}) as sandbox:
        yield sandbox


@pytest.fixture
def inside(e2b_client):
    """Runs a command in a sandbox by the daemon's own protocol, and gives its output."""
    return lambda sandbox, command: e2b_client.call(
        "exec", task_id=sandbox.sandbox_id, command=command
    )["stdout"].strip()


def seconds_left(sandbox):
    return (sandbox.get_info().end_at - datetime.now(timezone.utc)).total_seconds()


def listed(**query):
    return [each.sandbox_id for each in Sandbox.list(SandboxQuery(**query)).next_items()]


def status_of(action):
    with pytest.raises(SandboxException) as caught:
        action()
    return caught.value.status_code


def test_a_sandbox_is_a_task_of_the_profile_e2b(shared, e2b_client, inside):
    task = e2b_client.call("inspect", task_id=shared.sandbox_id)
    assert (task["profile"], task["settings"]["labels"]) == ("e2b", ODD_METADATA)
    assert inside(shared, "echo $GREETING $(id -un) $PWD") == "hello user /home/user"

    info = shared.get_info()
    assert (info.template_id, info.name, info.state) == ("e2b", "base", SandboxState.RUNNING)
    assert (info.metadata, info.memory_mb) == (ODD_METADATA, 2048)
    assert (info.end_at - info.started_at).total_seconds() == pytest.approx(300, abs=0.01)
    assert info.allow_internet_access is False
    assert info.lifecycle["on_timeout"] == "kill"


def test_a_port_is_named_by_the_gateways_host_and_never_by_e2bs(shared, gateway):
    assert shared.get_host(80) == f"80-{shared.sandbox_id}.localhost:{gateway.port}"


def test_a_killed_sandbox_is_not_found():
    sandbox = Sandbox.create("strict", cpu_count=1, memory_mb=256)
    info = sandbox.get_info()
    assert (info.template_id, info.cpu_count, info.memory_mb) == ("strict", 1, 256)
    assert sandbox.kill() is True
    assert sandbox.kill() is False
    assert sandbox.is_running() is False
    for action in ("get_info", "connect", "pause", "get_metrics", "create_snapshot", "fork"):
        with pytest.raises(SandboxNotFoundException):
            getattr(sandbox, action)()
    with pytest.raises(SandboxNotFoundException):
        sandbox.set_timeout(10)


def test_the_timeout_is_a_deadline_that_moves_and_connect_only_prolongs_it():
    sandbox = Sandbox.create(timeout=100)
    sandbox.set_timeout(1000)
    Sandbox.connect(sandbox.sandbox_id, timeout=10)
    assert 900 < seconds_left(sandbox) <= 1000
    sandbox.set_timeout(200)
    assert 100 < seconds_left(sandbox) <= 200
    sandbox.connect(timeout=2000)
    assert 1900 < seconds_left(sandbox) <= 2000
    sandbox.set_timeout(0)
    wait_until(lambda: sandbox.sandbox_id not in listed(), "it has ended")


def test_a_long_timeout_is_not_cut_short_by_idling(shared, e2b_client, gateway, daemon):
    settings = e2b_client.call("inspect", task_id=shared.sandbox_id)["settings"]
    assert settings["idle_timeout"] == 24 * 3600

    key = gateway.new_key("e2b-operator", trusted=True)
    with Sandbox.create("strict", api_key=key) as sandbox, daemon.connect() as client:
        client.call("authenticate", key=key)
        assert client.call("inspect", task_id=sandbox.sandbox_id)["settings"]["idle_timeout"] == 0


def test_a_pause_keeps_processes_or_only_files(e2b_client, inside):
    with Sandbox.create(lifecycle={"on_timeout": "pause"}) as sandbox:
        inside(sandbox, "touch kept; sleep 600 >/dev/null 2>&1 & echo $! >pid")
        alive = "ls kept; cat /proc/$(cat pid)/comm | grep sleep"
        assert sandbox.pause() is True
        assert sandbox.pause() is False
        assert listed(state=[SandboxState.PAUSED]) == [sandbox.sandbox_id]
        assert sandbox.sandbox_id not in listed(state=[SandboxState.RUNNING])
        assert sandbox.get_metrics() == []
        assert Sandbox.connect(sandbox.sandbox_id, timeout=70).get_info().state == "running"
        assert 0 < seconds_left(sandbox) <= 70
        assert inside(sandbox, alive) == "kept\nsleep"

        sandbox.set_timeout(0)
        wait_until(lambda: sandbox.get_info().state == "paused", "it has paused by itself")
        sandbox.connect(on_resume="reboot")
        assert inside(sandbox, alive) == "kept"

        sandbox.pause(mode="filesystem")
        assert e2b_client.call("inspect", task_id=sandbox.sandbox_id)["state"] == "stopped"


def test_metadata_of_any_characters_can_be_searched_for(shared):
    for name, value in ODD_METADATA.items():
        assert listed(metadata={name: value}) == [shared.sandbox_id]
    assert listed(metadata=ODD_METADATA) == [shared.sandbox_id]
    assert listed(metadata=ODD_METADATA | {"line": "one"}) == []


def test_forks_have_the_files_and_are_listed_in_pages(inside):
    with Sandbox.create(metadata={"family": "forks"}, envs={"FILE": "forked"}) as source:
        inside(source, "echo original >forked")
        forks = source.fork(timeout=100, count=2)
        assert [inside(fork, "cat $FILE") for fork in forks] == ["original"] * 2
        assert 0 < seconds_left(forks[0]) <= 100

        query = SandboxQuery(metadata={"family": "forks"})
        oldest_first = [each.sandbox_id for each in Sandbox.list(query, order="asc").next_items()]
        assert oldest_first[0] == source.sandbox_id
        started = source.get_info().started_at.astimezone(timezone(timedelta(hours=-5)))
        assert listed(started_after=started) == oldest_first[::-1]
        assert listed(started_after=started, template="base") == oldest_first[::-1]
        assert listed(template="strict") == []

        pages = Sandbox.list(query, limit=2)
        first = [each.sandbox_id for each in pages.next_items()]
        for fork in forks:
            fork.kill()
        assert first + [each.sandbox_id for each in pages.next_items()] == oldest_first[::-1]
        assert not pages.has_next


def test_a_snapshot_is_a_template(shared, inside):
    inside(shared, "echo saved >snapped")
    name = shared.create_snapshot("team/ready").snapshot_id
    with Sandbox.create(f"{name}:default") as copy:
        assert inside(copy, "cat snapped; echo $GREETING") == "saved"
        assert copy.get_info().metadata == ODD_METADATA
        assert copy.get_info().template_id == name
        unnamed = copy.create_snapshot().snapshot_id
        assert [each.snapshot_id for each in copy.list_snapshots().next_items()] == [unnamed]
    assert [each.names for each in Sandbox.list_snapshots(name=name).next_items()] == [[name]]
    assert [Sandbox.delete_snapshot(each) for each in (name, unnamed, name)] == [True, True, False]
    assert status_of(lambda: Sandbox.create(name)) == 404


def test_metrics_are_one_sample_from_now(shared):
    (sample,) = shared.get_metrics(start=shared.get_info().started_at)
    assert 0 < sample.mem_used < sample.mem_total == 2048 << 20
    assert 0 <= sample.cpu_used_pct <= 100
    assert sample.disk_used < sample.disk_total
    assert shared.get_metrics(end=sample.timestamp - timedelta(seconds=5)) == []


def test_a_create_that_is_sent_again_makes_no_second_sandbox():
    key = secrets.token_hex(8)
    with Sandbox.create(idempotency_key=key) as first:
        assert Sandbox.create(idempotency_key=key).sandbox_id == first.sandbox_id
        assert status_of(lambda: Sandbox.create(idempotency_key=key, timeout=7)) == 409


@pytest.mark.asyncio
async def test_the_asynchronous_sdk_has_the_same_life():
    async with await AsyncSandbox.create(metadata={"kind": "async"}) as sandbox:
        (info,) = await AsyncSandbox.list(SandboxQuery(metadata={"kind": "async"})).next_items()
        assert await sandbox.pause()
        again = await AsyncSandbox.connect(info.sandbox_id)
        await again.set_timeout(50)
        assert (await again.get_info()).state == "running"
    assert await sandbox.is_running() is False


@pytest.mark.parametrize(
    ("options", "status"),
    [
        ({"template": "no-such-template"}, 404),
        ({"memory_mb": 1 << 20}, 403),
        ({"timeout": -1}, 400),
        ({"envs": {"1": "x"}}, 400),
        ({"metadata": {"a": "\0"}}, 400),
        ({"network": {"allow_out": ["sandboxd.invalid"], "deny_out": [ALL_TRAFFIC]}}, 403),
        ({"network": {"allow_out": ["192.0.2.0/24"]}}, 501),
        ({"network": {"mask_request_host": "localhost"}}, 501),
        ({"volume_mounts": {"/data": "data"}}, 501),
        ({"lifecycle": {"paused_retention": 3600}}, 501),
    ],
    ids=str,
)
def test_a_create_that_cannot_be_honoured_is_refused(options, status):
    before = listed()
    assert status_of(lambda: Sandbox.create(**options)) == status
    assert listed() == before


@pytest.mark.parametrize(
    ("method", "path", "body", "status"),
    [
        ("POST", "/v3/templates", {}, 501),
        ("GET", "/volumes", None, 501),
        ("GET", "/sandboxes/any/logs", None, 501),
        ("GET", "/files?path=a&signature=b", None, 501),
        ("GET", "/elsewhere", None, 404),
        ("POST", "/sandboxes", b"{", 400),
        ("POST", "/sandboxes", [], 400),
        ("POST", "/sandboxes", {}, 400),
        ("POST", "/sandboxes", {"templateID": "base", "network": {"denyOut": "all"}}, 400),
        ("POST", "/sandboxes/any/fork", {"count": 0}, 400),
        ("POST", "/sandboxes/any/timeout", {"timeout": None}, 400),
        ("GET", "/sandboxes/%ff", None, 400),
        ("GET", "/v2/sandboxes?limit=x", None, 400),
        ("GET", "/v2/sandboxes?state=asleep", None, 400),
        ("GET", "/v2/sandboxes?nextToken=x", None, 400),
        ("GET", "/v2/sandboxes?startedAfter=2026-01-01", None, 400),
        ("GET", "/v2/sandboxes?metadata=a%3D%25ff", None, 400),
    ],
    ids=str,
)
def test_a_bad_or_unserved_request_gets_a_sentence_but_only_with_a_key(
    gateway, e2b_key, method, path, body, status
):
    with gateway.http() as http:
        assert http.request(method, path, body).status == 401
        response = http.request(method, path, body, {"X-API-KEY": e2b_key})
    assert response.status == response.json()["code"] == status
    assert " " in response.json()["message"]


def test_only_its_own_caller_sees_a_sandbox(shared, gateway):
    other = {"api_key": gateway.new_key(f"other-{secrets.token_hex(4)}").replace("sbx_", "e2b_")}
    assert Sandbox.list(**other).next_items() == []
    assert Sandbox.kill(shared.sandbox_id, **other) is False
    for action in (Sandbox.get_info, Sandbox.connect, Sandbox.pause, Sandbox.fork):
        with pytest.raises(SandboxNotFoundException):
            action(shared.sandbox_id, **other)
    for key in ("e2b_" + "0" * 48, shared.traffic_access_token):
        with pytest.raises(AuthenticationException):
            Sandbox.get_info(shared.sandbox_id, api_key=key)
    assert status_of(lambda: shared.get_info(headers={"Origin": "http://page.invalid"})) == 403


def test_the_profile_decides_about_the_network_and_less_is_honoured(new_daemon, new_gateway):
    daemon = new_daemon(
        "[daemon]\nmax_sandboxes = 2\n[profile e2b]\nnetwork = bridge\n"
        "[policy]\nprofiles = e2b\nallow_hosts = *"
    )
    gateway = new_gateway(daemon)
    key = gateway.new_key()
    there = {"api_url": gateway.url, "sandbox_url": gateway.url, "api_key": key, "retries": 0}

    def network_of(sandbox):
        settings = client.call("inspect", task_id=sandbox.sandbox_id)["settings"]
        return settings["network"], settings["allow_hosts"] or []

    with daemon.connect() as client:
        client.call("authenticate", key=key)
        one_denied = {"deny_out": ["192.0.2.1"]}
        assert status_of(lambda: Sandbox.create(network=one_denied, **there)) == 501
        assert client.call("list")["sandboxes"] == []

        whole = Sandbox.create(**there)
        assert network_of(whole) == ("bridge", [])
        assert status_of(lambda: whole.update_network({"allow_internet_access": False})) == 501

        less = Sandbox.create(allow_internet_access=False, **there)
        assert network_of(less) == ("none", [])
        less.update_network({"allow_out": ["a.invalid", "192.0.2.1/32"], "deny_out": [ALL_TRAFFIC]})
        assert sorted(less.get_info().network["allow_out"]) == ["192.0.2.1", "a.invalid"]
        less.update_network({"deny_out": [ALL_TRAFFIC]})
        assert network_of(less) == ("none", [])
        assert status_of(lambda: less.update_network({})) == 501

        with pytest.raises(RateLimitException):
            Sandbox.create(**there)


def test_the_guides_example_runs_over_tls(daemon):
    gateway = Gateway(daemon, tls=True)
    # The SDKs refuse a server's certificate that is also an authority's.
    request = "openssl req -x509 -nodes -subj /CN=gateway -addext subjectAltName=IP:127.0.0.1"
    leaf = ["-addext", "basicConstraints=critical,CA:FALSE", "-key", gateway.private_key_file]
    subprocess.run([*request.split(), *leaf, "-out", gateway.ca_file], check=True)
    example = (ROOT / "docs/guides/e2b.md").read_text().split("```python")[1].split("```")[0]
    with gateway:
        urls = dict.fromkeys(["E2B_API_URL", "E2B_SANDBOX_URL"], gateway.url)
        env = os.environ | urls | {"SSL_CERT_FILE": str(gateway.ca_file)}
        assert subprocess.check_output([sys.executable, "-c", example], env=env) == b"42\n"
