"""Harbor's own program, with the oracle agent. It is slow to load, so most trials share one job."""

import functools
import http.server
import json
import re
import signal
import subprocess
import threading
from pathlib import Path

import pytest

from harness import ROOT, Daemon, wait_until
from harness.harbor import ENVIRONMENT, Harbor, trials, write_task

pytestmark = pytest.mark.timeout(600)

MANUAL = (ROOT / "docs/guides/terminal-bench.md").read_text()
# An allowed host is open on port 80, so this one has a loopback address to itself.
HOST = "127.0.83.66"
FETCH = "python3 -c 'import sys, urllib.request as r; r.urlopen(sys.argv[1], timeout=20)'"
# Harbor's Docker environment runs only these, as it would pull an image for a network rule.
REWARDS = {"dockerfile": 1, "wrong": 0, "services": 1}
REWARDS_OF_OURS = {"prebuilt": 1, "logs": 1, "closed": 1, "allowlist": 1, "separate": 1}

SERVICES = """
services:
  main:
    depends_on: {web: {condition: service_healthy}}
    environment: [FROM_TASK=$GREETING]
    deploy: {resources: {limits: {cpus: "${CPUS}", memory: "${MEMORY}"}}}
  web:
    image: IMAGE
    init: true
    command: python3 -m http.server 8000
    healthcheck: {test: [CMD, bash, -c, "echo >/dev/tcp/127.0.0.1/8000"], interval: 1s, retries: 30}
"""
SHARED_LOGS = """
services:
  main:
    image: ${MAIN_IMAGE_NAME}
    build: {context: "${CONTEXT_DIR}"}
    depends_on: {writer: {condition: service_completed_successfully}}
  writer:
    build: .
    command: sh -c 'echo shared >/out/note'
    volumes: ["${HOST_AGENT_LOGS_PATH}:/out"]
"""


def write_tasks(folder, image, small):
    """Builds start from `small`, since some engines take long over each step of a large image."""
    base = {"Dockerfile": f"FROM {small}\n"}
    prebuilt = f'[environment]\ndocker_image = "{image}"\n'
    limits = '[environment]\ncpus = 0.5\nmemory_mb = 300\nenv = {GREETING = "hi"}\n'
    services = SERVICES.replace("IMAGE", image)
    both = f'{limits}docker_image = "{image}"\n'
    collect = """
        artifacts = [{source = "/tmp/dump", service = "web"}]
        [[verifier.collect]]
        service = "web"
        command = "echo dumped >/tmp/dump"
    """
    cgroup = "(cd /sys/fs/cgroup; cat %s) | grep -w %d"
    tasks = {
        "dockerfile": (
            f'[agent]\nuser = "nobody"\n{limits}',
            "whoami >/tmp/who; echo solved; echo kept >/logs/artifacts/note",
            f"""grep nobody /tmp/who; test "$(whoami) $PWD $GREETING" = "root /app hi"
            grep copied file; grep started /tmp/entry
            {cgroup % ("memory.max memory/memory.limit_in_bytes", 300 << 20)}
            {cgroup % ("cpu.max cpu/cpu.cfs_quota_us", 50_000)}""",
            {
                "Dockerfile": f'FROM {small}\nCOPY file entry ./\nENTRYPOINT ["sh", "entry"]',
                "entry": 'echo started >/tmp/entry; exec "$@"',
                "file": "copied",
            },
        ),
        "wrong": (prebuilt, "echo 41 >answer", "grep 42 answer"),
        "services": (
            collect + both,
            f"{FETCH} http://web:8000; >ok",
            "ls ok; test $FROM_TASK = hi",
            {"docker-compose.yaml": services},
        ),
        "prebuilt": (
            f'{prebuilt}allow_internet = false\nworkdir = "/new"\nenv = {{PRICE = "a $b"}}',
            "ln -s /etc/hostname /logs/agent/out; ln -s oracle.txt /logs/agent/in",
            "test $(ls -d /sys/class/net/eth* | wc -l) = 0\n"
            "grep loose /new/file; test \"$PWD $PRICE\" = '/new a $b'",
            {"file": "loose"},
        ),
        "logs": (
            "",
            "",
            "grep shared /logs/agent/note",
            base | {"docker-compose.yaml": SHARED_LOGS},
        ),
        "closed": (
            f'{both}network_mode = "no-network"',
            f"{FETCH} http://web:8000; >ok",
            'ls ok; test -z "$HTTP_PROXY"',
            {"docker-compose.yaml": services + "    ports: [8000]"},
        ),
        "allowlist": (
            f"""{both}network_mode = "no-network"
            [agent]
            network_mode = "allowlist"
            allowed_hosts = ["{HOST}", "*.example.invalid", "fd00::1"]""",
            f"{FETCH} http://{HOST}; {FETCH} http://{HOST}:81 2>&1 | grep 403\n"
            f"{FETCH} http://web:8000; >ok",
            f"ls ok; if {FETCH} http://{HOST}; then false; fi",
            {"docker-compose.yaml": services},
        ),
        "separate": (
            f'artifacts = ["/app/answer"]\n{prebuilt}[verifier]\nenvironment_mode = "separate"',
            "echo 42 >answer; >stray",
            "grep 42 /app/answer; test ! -e /app/stray",
        ),
        "unbuildable": ("", "", "", {"Dockerfile": f"FROM {small}\nRUN echo no such luck; false"}),
        "privileged": (
            "",
            "",
            "",
            base | {"docker-compose.yaml": "services: {main: {privileged: true}}"},
        ),
        "unhealthy": (
            both,
            "",
            "",
            {"docker-compose.yaml": services.replace("http.server", "nope")},
        ),
        "slow": (f"{prebuilt}[agent]\ntimeout_sec = 1", "sleep 300", "false"),
    }
    for name, task in tasks.items():
        write_task(folder / name, *task)
    (folder / "separate/tests/Dockerfile").write_text(f"FROM {small}\nCOPY . /tests\n")


@pytest.fixture(scope="module")
def harbor(tmp_path_factory):
    return Harbor(tmp_path_factory.mktemp("conda") / "harbor")


@pytest.fixture(scope="module")
def image(images):
    return images.derived({"/app": None}, ["WORKDIR /app", "USER root"])


@pytest.fixture(scope="module")
def own_daemon(images):
    with Daemon(f"[daemon]\nallow_private = {HOST}") as daemon:
        yield daemon


@pytest.fixture(scope="module")
def jobs(harbor, own_daemon, images, image, tmp_path_factory):
    """The trials of both environments, which run side by side."""
    folder = tmp_path_factory.mktemp("jobs")
    bash = {"/bin/bash": '#!/bin/sh\nexec sh "$@"', "/app": None}
    write_tasks(folder / "tasks", image, images.busybox(bash, ["WORKDIR /app"]))
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=folder)
    start = functools.partial(harbor.start, own_daemon, folder / "tasks")
    with http.server.HTTPServer((HOST, 80), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        shared = [f"--include-task-name={name}" for name in REWARDS]
        flags = re.search(r"--env \S+", MANUAL)[0].split()
        with start(folder / "ours", *flags), start(folder / "docker", *shared):
            pass
        server.shutdown()
    return {name: trials(folder / name) for name in ("ours", "docker")}


def story(trial):
    logs = [*trial["folder"].glob("*/*.txt"), *trial["folder"].glob("*.txt")]
    return "\n".join(f"{each.name}: {each.read_text()}" for each in logs)


def leftovers(daemon):
    engine, having = daemon.engine, json.dumps({"label": [daemon.label]})
    groups = [each for each in engine.get("/networks", filters=having) if each["Internal"]]
    return [*daemon.containers(), *groups]


@pytest.mark.parametrize("name", REWARDS)
def test_the_reward_is_that_of_the_docker_environment(jobs, name):
    for job in jobs.values():
        assert job[name]["reward"] == REWARDS[name], story(job[name])


@pytest.mark.parametrize("name", REWARDS_OF_OURS)
def test_a_task_gets_its_files_its_network_rule_and_its_verifier(jobs, name):
    trial = jobs["ours"][name]
    assert trial["reward"] == REWARDS_OF_OURS[name], story(trial)


@pytest.mark.parametrize(
    ("name", "path", "text"),
    [
        ("dockerfile", "agent/oracle.txt", "solved"),
        ("dockerfile", "verifier/test-stdout.txt", "copied"),
        ("dockerfile", "artifacts/logs/artifacts/note", "kept"),
        ("services", "artifacts/tmp/dump", "dumped"),
        ("logs", "agent/note", "shared"),
    ],
)
def test_logs_and_artifacts_reach_the_trial_s_folder(jobs, name, path, text):
    assert text in (jobs["ours"][name]["folder"] / path).read_text()


def test_a_link_out_of_the_logs_is_left_out(jobs):
    logs = jobs["ours"]["prebuilt"]["folder"] / "agent"
    assert [each.name for each in logs.iterdir() if each.is_symlink()] == ["in"]


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("unbuildable", "no such luck"),
        ("privileged", "privileged"),
        ("unhealthy", "No module named nope"),
        ("slow", "timed out"),
    ],
)
def test_a_trial_that_fails_says_why_and_leaves_nothing(jobs, own_daemon, name, words):
    assert words in jobs["ours"][name]["exception_info"]["exception_message"]
    wait_until(lambda: not leftovers(own_daemon), "all to be removed")


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL])
def test_every_service_has_the_settings_and_goes_when_the_job_is_killed(
    harbor, own_daemon, image, tmp_path, how
):
    compose = {"docker-compose.yaml": f"services: {{db: {{image: {image}, command: sleep 300}}}}"}
    config = f'[environment]\ndocker_image = "{image}"\nstorage_mb = 100\nallow_internet = false'
    task = write_task(tmp_path / "task", config, "sleep 300", "", compose)
    flags = ["--env", ENVIRONMENT, "--ek", 'settings={"pids": 77}']

    with (
        own_daemon.connect() as client,
        harbor.start(own_daemon, task, tmp_path / "job", *flags) as job,
    ):

        def running():
            ready = [each for each in client.call("list")["sandboxes"] if each["state"] == "ready"]
            return len(ready) == 2 and {
                each["task_id"].split("-")[-1]: each["settings"] for each in ready
            }

        try:
            found = wait_until(running, "both services", timeout=120)
        finally:
            job.send_signal(how)

    assert found["main"]["disk"] == 100 << 20
    assert [(each["network"], each["pids"]) for each in found.values()] == [("none", 77)] * 2
    wait_until(lambda: not leftovers(own_daemon), "all to be removed")


def test_commands_and_files_work_through_a_gateway(
    harbor, own_daemon, new_gateway, image, tmp_path
):
    with own_daemon.connect() as client:
        key = client.call("create_key", caller="harbor", trusted=True)["key"]
    env = harbor.env(own_daemon) | {"SANDBOXD_KEY": key, "SANDBOXD_SOCKET": f"{tmp_path}/none"}
    script = Path(__file__).with_name("harbor_calls.py")

    argv = [harbor.python, script, new_gateway(own_daemon).url, image, tmp_path]
    subprocess.run(argv, env=env, check=True)
