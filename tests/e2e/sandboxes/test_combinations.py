"""Settings taken together, and what becomes of them when the engine lets a sandbox down."""

import secrets

import pytest

from harness import Box, Reply, refused, wait_until

START = "POST /containers/.*/start"
RUNC = "OCI runtime create failed: runc create failed: unable to start container process: "
NO_CPU_MAX = (
    "error setting cgroup config for procHooks process: "
    "openat2 /sys/fs/cgroup/user.slice/docker-1.scope/cpu.max: no such file or directory"
)

removes_a_used_network = pytest.mark.not_on(
    "podman", reason="it keeps a network for as long as a stopped container is on it"
)


def stop(engine, box):
    engine.kill(box.container_id)
    wait_until(lambda: box.call("inspect")["state"] == "lost", "the loss is noticed")
    wait_until(lambda: not engine.inspect(box.container_id)["State"]["Running"], "it has stopped")


def remove_network(engine, box):
    (name,) = engine.inspect(box.container_id)["NetworkSettings"]["Networks"]
    engine.delete(f"/networks/{name}")


def assert_revived(box):
    assert (box.create().created["revived"], box.read("note")) == (True, "kept")


@removes_a_used_network
def test_a_sandbox_whose_bridge_was_pruned_is_revived_and_still_kept_apart(
    new_daemon, engine, busybox
):
    client = new_daemon().connect()
    box = Box(client).create(image=busybox, network="bridge")
    box.write("note", "kept")
    for _ in range(2):
        stop(engine, box)
        remove_network(engine, box)
        assert_revived(box)
    neighbour = Box(client).create(image=busybox, network="bridge")
    assert box.run("ip route | grep default") == neighbour.run("ip route | grep default")
    box.run("httpd -p 8080")
    knock = ["nc", "-w", "1", box.run("ip route | grep src").split()[-1], "8080"]
    assert (box.exec(knock)["exit_code"], neighbour.exec(knock)["exit_code"]) == (0, 1)


@removes_a_used_network
def test_a_sandbox_keeps_its_files_until_its_named_network_is_back(new_daemon, engine, busybox):
    daemon = new_daemon()
    name = f"sandboxd-test-{secrets.token_hex(6)}"
    network = {"Name": name, "Labels": dict([daemon.label.split("=")])}
    engine.post("/networks/create", network)
    box = Box(daemon.connect()).create(image=busybox, network=name)
    box.write("note", "kept")
    stop(engine, box)
    remove_network(engine, box)
    with refused("invalid_params", f"docker network create {name}", param="network"):
        box.create()
    engine.post("/networks/create", network)
    assert_revived(box)
    assert "default" in box.run("ip route")


def test_ports_on_an_internal_network_are_said_to_be_unenforced(new_daemon, engine, busybox):
    daemon = new_daemon()
    name = f"sandboxd-test-{secrets.token_hex(6)}"
    labels = dict([daemon.label.split("=")])
    engine.post("/networks/create", {"Name": name, "Labels": labels, "Internal": True})
    box = Box(daemon.connect()).create(image=busybox, network=name, ports=["8080"])
    # Podman lists a mapping whatever the network.
    mapped = engine.inspect(box.container_id)["NetworkSettings"]["Ports"].get("8080/tcp")
    assert not mapped or engine.kinds["podman"]
    assert "ports" in box.created["unenforced"]


def test_a_start_that_misses_something_else_does_not_cost_a_sandbox_its_files(
    proxied_daemon, proxy, engine, busybox
):
    box = Box(proxied_daemon().connect()).create(image=busybox)
    box.write("note", "kept")
    stop(engine, box)
    proxy.on(START, lambda _: Reply(404, {"message": "get cache: no such volume"}))
    with refused("engine_error", "no such volume"):
        box.create()
    proxy.restore()
    assert_revived(box)


@pytest.mark.parametrize(
    ("setting", "words"),
    [
        ("cpus", RUNC + NO_CPU_MAX),
        ("memory", "crun: open `memory.max` for writing: No such file or directory"),
        ("pids", "crun: the requested cgroup controller `pids` is not available"),
    ],
    ids=["cpus", "memory", "pids"],
)
def test_a_limit_that_fails_the_start_is_unenforced(proxied_daemon, proxy, setting, words):
    def refuse_limit(_):
        created = [r for r in proxy.requests if r.path == "/containers/create"][-1]
        return Reply(400, {"message": words}) if created.asks_to_limit(setting) else None

    proxy.on(START, refuse_limit)
    daemon = proxied_daemon()
    box = Box(daemon.connect())
    assert set(box.create().created["unenforced"]) - {"disk"} == {setting}
    wait_until(lambda: daemon.containers() == {box.container_id}, "the first try is gone")
    assert box.run("echo hi") == "hi\n"


def test_a_path_that_reads_like_a_missing_cgroup_lifts_no_limit(proxied_daemon, proxy):
    words = f'{RUNC}error mounting "tmpfs" to rootfs at "/{NO_CPU_MAX}": not a directory'
    proxy.on(START, lambda _: Reply(400, {"message": words}))
    box = Box(proxied_daemon().connect())
    with refused("engine_error", "not a directory", retryable=False):
        box.create()
    proxy.restore()
    assert "cpus" not in box.create().created["unenforced"]
