"""The variables that a command gets where neither image nor caller sets them."""

import json

import pytest

from harness import wait_until

NAMES = ["OMP_NUM_THREADS", "PYTHON_CPU_COUNT", "GOMAXPROCS", "PYTEST_XDIST_AUTO_NUM_WORKERS"]
SHOW = "echo -n " + " ".join(f"${{{name}-unset}}" for name in NAMES)
PRINTS_AND_SLEEPS = ["python3", "-c", "import time; print('line'); time.sleep(300)"]


@pytest.mark.parametrize("cpus", [0.25, 1, 1.5, 4096])
def test_programs_learn_the_cpus_but_never_more_than_the_host_has(new_box, cpus):
    box = new_box(cpus=cpus)
    host = int(box.run("env -u OMP_NUM_THREADS nproc"))
    count = str(min(host, {0.25: 1, 1.5: 2}.get(cpus, cpus)))

    for params in ({}, {"login": True}, {"session": "s"}, {"session": "s"}):
        assert box.run(f"nproc; {SHOW}", **params).split() == [count] * 5
    assert box.run(["nproc"]).strip() == count


def test_without_a_limit_nothing_is_said_of_cpus(new_box):
    assert new_box(cpus=0).run(SHOW) == "unset unset unset unset"


def test_the_image_and_the_caller_come_first(new_container, images):
    profile = "export PYTHON_CPU_COUNT=login MAKEFLAGS=-j$(nproc)"
    image = images.derived({"root/.profile": profile}, ["ENV GOMAXPROCS=image"])
    box = new_container(image=image, cpus=1, env={NAMES[3]: "sandbox"})

    for params in ({}, {"session": "s"}):
        assert box.run(f"{SHOW} $MAKEFLAGS", **params) == "1 login image sandbox -j1"
        assert box.run(SHOW, env={NAMES[0]: ""}, **params) == "login image sandbox"


def test_no_default_is_stored(new_container, daemon, client, engine):
    box = new_container(cpus=1)
    assert box.run("nproc") == "1\n"
    name = box.task_id
    box.call("snapshot", name=name)
    copy = new_container(snapshot=name, cpus=0)
    shown = copy.run(SHOW)
    copy.call("cleanup")
    box_facts = json.dumps([box.call("inspect"), engine.inspect(box.container_id)])
    records = [path.read_text() for path in daemon.state_dir.rglob(f"*{name}*") if path.is_file()]
    client.call("delete_snapshot", name=name)

    assert shown == "unset unset unset unset"
    assert "GOMAXPROCS" not in box_facts + "".join(records)


def test_node_is_led_to_the_proxy_while_there_is_one(new_box):
    box = new_box(allow_hosts=["localhost"])
    show = "echo -n ${NODE_USE_ENV_PROXY-unset}"
    assert box.run(show) == box.run(show, session="s") == "1"

    box.call("update", allow_hosts=[])

    assert box.run(show) == box.run(show, session="s") == "unset"


@pytest.mark.parametrize("derived", [False, True])
def test_follow_has_what_python_has_printed(new_container, images, derived):
    box = new_container(**({"image": images.derived({})} if derived else {}))
    process = box.call("spawn", argv=PRINTS_AND_SLEEPS)

    wait_until(lambda: box.call("follow", wait=False, **process)["stdout"] == "line\n", "the line")


def test_what_python_has_printed_outlives_it_in_the_default_image(container):
    result = container.exec(["python3", "-c", "import os; print('line'); os.kill(os.getpid(), 9)"])

    assert result["stdout"] == "line\n"
