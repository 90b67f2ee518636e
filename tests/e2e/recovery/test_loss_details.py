"""A sandbox's `address`, and when it is lost, `lost_at` and `exit_code`."""

from datetime import UTC, datetime

from harness import Box, refused, wait_until


def address_of(engine, box):
    (network,) = engine.inspect(box.container_id)["NetworkSettings"]["Networks"].values()
    return network["IPAddress"]


def test_a_sandbox_has_an_address_or_says_when_and_how_it_was_lost(new_daemon, engine, busybox):
    def kill():
        engine.post(f"/containers/{box.container_id}/kill")
        wait_until(lambda: not engine.inspect(box.container_id)["State"]["Running"], "it stops")

    daemon = new_daemon(f"[daemon]\non_stop = keep\n[profile standard]\nimage = {busybox}")
    client = daemon.connect()
    assert not {"address", "lost_at", "exit_code"} & Box(client).create().created.keys()
    client.call("prewarm", network="bridge")
    box = Box(client).create(network="bridge")
    assert (box.created["warm"], box.created["address"]) == (True, address_of(engine, box))

    before = datetime.now(UTC)
    kill()
    with refused("sandbox_lost"):
        box.exec("true")
    lost = box.call("inspect")
    assert (lost["exit_code"], "address" in lost) == (137, False)
    assert before <= datetime.fromisoformat(lost["lost_at"]) <= datetime.now(UTC)
    daemon.restart()
    box.client = daemon.connect()
    again = box.call("inspect")
    assert (again["lost_at"], again["exit_code"]) == (lost["lost_at"], 137)

    revived = box.call("create")
    assert (revived["address"], "lost_at" in revived) == (address_of(engine, box), False)
    kill()
    wait_until(lambda: box.call("inspect").get("lost_at", "") > lost["lost_at"], "it is lost again")
