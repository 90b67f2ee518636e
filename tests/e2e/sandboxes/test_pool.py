"""Warm containers, capacity and the queue."""

import signal

from harness import Box, refused, wait_until


def wait_for_warm(client, count):
    wait_until(lambda: client.call("status")["warm"] == count, f"{count} containers are warm")


def test_a_warm_container_serves_one_task_and_is_replaced(new_daemon):
    daemon = new_daemon("[profile standard]\nwarm = 1")
    client = daemon.connect()
    wait_for_warm(client, 1)
    waiting = daemon.containers()
    assert (client.call("status")["sandboxes"], client.call("list")["sandboxes"]) == (0, [])

    first = Box(client).create()
    assert (first.created["warm"], first.created["created"]) == (True, True)
    assert {first.container_id} == waiting
    first.write("/tmp/used", "x")
    first.call("cleanup")

    wait_for_warm(client, 1)
    second = Box(client).create()
    assert second.created["warm"]
    assert second.container_id != first.container_id
    assert not second.exists("/tmp/used")


def test_a_warm_container_serves_only_settings_that_it_can_hold(new_daemon):
    client = new_daemon("[profile standard]\nwarm = 1").connect()
    wait_for_warm(client, 1)
    assert not Box(client).create(memory="256m").created["warm"]
    box = Box(client).create(env={"A": "1"}, labels={"k": "v"}, exec_timeout=0.3)
    assert box.created["warm"]
    assert box.run("echo $A", timeout=30) == "1\n"
    assert box.exec("sleep 300")["reason"] == "timeout"


def test_warm_containers_follow_their_image_s_tag(new_daemon, images):
    tag, newer = (images.busybox({"/version": version}) for version in ("old", "new"))
    daemon = new_daemon(f"[profile standard]\nwarm = 2\nimage = {tag}")
    client = daemon.connect()
    wait_for_warm(client, 2)
    stale = daemon.containers()
    images.retag(newer, tag)
    wait_until(lambda: stale.isdisjoint(daemon.containers()), "the stale containers are gone")
    wait_for_warm(client, 2)
    box = Box(client).create()
    assert (box.created["warm"], box.read("/version")) == (True, "new")


def test_a_tag_that_moved_while_the_engine_was_out_of_reach_is_noticed(
    proxied_daemon, proxy, images
):
    tag, newer = (images.busybox({"/version": version}) for version in ("old", "new"))
    client = proxied_daemon(f"[profile standard]\nwarm = 1\nimage = {tag}").connect()
    wait_for_warm(client, 1)
    proxy.go_away()
    images.retag(newer, tag)
    wait_until(lambda: not client.call("status")["engine"]["available"], "the engine is missed")
    proxy.listen()
    wait_until(lambda: client.call("status")["engine"]["available"], "the engine is back")
    assert Box(client).create().read("/version") == "new"


def test_a_warm_container_that_dies_is_replaced(new_daemon, engine):
    daemon = new_daemon("[profile standard]\nwarm = 1")
    client = daemon.connect()
    wait_for_warm(client, 1)
    (dead,) = daemon.containers()
    engine.kill(dead)
    wait_until(lambda: dead not in daemon.containers(), "the dead container is removed")
    wait_for_warm(client, 1)
    assert Box(client).create().run("echo alive") == "alive\n"


def test_at_capacity_a_new_task_is_refused_and_warm_containers_do_not_count(new_daemon):
    client = new_daemon("[daemon]\nmax_sandboxes = 2\n[profile standard]\nwarm = 1").connect()
    wait_for_warm(client, 1)
    first, second = Box(client).create(memory="256m"), Box(client).create(memory="256m")
    with refused("capacity", "max_sandboxes", retryable=True):
        Box(client).create()
    assert not first.create().created["created"]
    assert first.create(if_exists="replace").created["created"]
    second.call("cleanup")
    assert Box(client).create().created["created"]


def test_queued_creates_take_their_turns_in_order(new_daemon):
    client = new_daemon("[daemon]\nmax_sandboxes = 1").connect()
    client.call("create", task_id="holder")
    first, second = (client.start("create", task_id=t, queue=True) for t in ("first", "second"))
    command = Box(client, "first").start("echo my turn")
    client.call("cleanup", task_id="holder")
    assert first.result()["created"]
    assert command.result()["stdout"] == "my turn\n"
    assert second.answer is None
    client.call("cleanup", task_id="first")
    assert second.result()["created"]


def test_a_create_that_leaves_the_queue_gives_up_its_turn(new_daemon):
    daemon = new_daemon("[daemon]\nmax_sandboxes = 1")
    client = daemon.connect()
    client.call("create", task_id="holder")
    with daemon.connect() as gone:
        gone.start("create", task_id="gone", queue=True)
        gone.call("status")
    cancelled = client.start("create", task_id="cancelled", queue=True)
    cleaned = client.start("create", task_id="cleaned", queue=True)
    with refused("deadline_exceeded"):
        client.call("create", task_id="late", queue=True, timeout=0.2)
    last = client.start("create", task_id="last", queue=True)
    assert cancelled.cancel()
    client.call("cleanup", task_id="cleaned")
    for call in (cancelled, cleaned):
        with refused("cancelled"):
            call.result()
    client.call("cleanup", task_id="holder")
    assert last.result()["created"]
    assert [sandbox["task_id"] for sandbox in client.call("list")["sandboxes"]] == ["last"]


def test_prewarm_keeps_containers_ready_until_it_is_ended(new_daemon, busybox):
    daemon = new_daemon()
    client = daemon.connect()
    assert client.call("prewarm", image=busybox, memory="64m", count=2) == {"ready": 2}
    assert client.call("status")["warm"] == 2

    box = Box(client).create(image=busybox, memory="64m", allow_commands=["true"], idle_timeout=99)
    assert box.created["warm"]
    wait_for_warm(client, 2)

    assert client.call("prewarm", image=busybox, memory="64m", count=0) == {"ready": 0}
    wait_until(lambda: daemon.containers() == {box.container_id}, "the warm ones are gone")


def test_prewarm_sets_the_count_of_a_profile_s_own_containers(new_daemon):
    client = new_daemon("[profile standard]\nwarm = 1").connect()
    assert client.call("prewarm", count=2) == {"ready": 2}
    assert client.call("prewarm", count=0) == {"ready": 0}
    assert client.call("status")["warm"] == 0


def test_a_prewarm_that_cannot_be_served_says_why_and_takes_no_room(new_daemon, busybox):
    daemon = new_daemon("[daemon]\nmax_sandboxes = 2")
    client = daemon.connect()
    with refused("image_not_found"):
        client.call("prewarm", image="sandboxd-test/absent", pull="never", count=2)
    with refused("unsupported", "stranger"):
        client.call("prewarm", image=busybox, user="stranger")
    with refused("invalid_params", param="persistent"):
        client.call("prewarm", persistent=True)
    with refused("capacity"):
        client.call("prewarm", count=3)
    assert client.call("prewarm", image=busybox, count=2) == {"ready": 2}


def test_deleting_a_snapshot_ends_its_prewarm(new_daemon, busybox):
    daemon = new_daemon()
    client = daemon.connect()
    box = Box(client).create(image=busybox)
    box.call("snapshot", name="saved")
    assert client.call("prewarm", snapshot="saved") == {"ready": 1}
    client.call("delete_snapshot", name="saved")
    wait_until(lambda: daemon.containers() == {box.container_id}, "the warm one is gone")


def test_the_second_burst_is_warm_until_a_reload_turns_that_off(new_daemon):
    daemon = new_daemon("[profile standard]\nwarm = 0", follows_demand=True)
    client = daemon.connect()

    def burst(name):
        calls = [client.start("create", task_id=f"{name}{n}", profile="strict") for n in range(2)]
        return [call.result()["warm"] for call in calls]

    assert burst("first") == [False, False]
    wait_for_warm(client, 2)
    assert burst("second") == [True, True]
    daemon.configure("[daemon]\nmax_warm = 0\n[profile standard]\nwarm = 0")
    wait_for_warm(client, 2)
    daemon.process.send_signal(signal.SIGHUP)
    wait_until(lambda: len(daemon.containers()) == 4, "only the tasks' containers are left")
    assert client.call("status")["warm"] == 0
