"""The daemon uses the engine that `docker` does, unless its sandboxes are on another."""

import subprocess

import pytest

from harness import Box, Daemon, program
from harness.marks import has_an_earlier_sandbox
from harness.programs import environment, run
from harness.releases import RELEASES, in_history, release_tree


@pytest.fixture
def env(tmp_path):
    return {"DOCKER_CONFIG": str(tmp_path / "docker"), "DOCKER_HOST": "", "DOCKER_CONTEXT": ""}


@pytest.fixture
def context(env):
    """Makes a context with the docker command, and uses it."""

    def use(name, endpoint):
        for words in (["create", name, "--docker", f"host={endpoint}"], ["use", name]):
            command = ["docker", "context", *words]
            subprocess.run(command, env=environment(env), check=True, capture_output=True)

    return use


def launcher(usual):
    """Gives the daemon a /run of its own, in which the usual socket leads to `usual`."""
    script = 'mount -t tmpfs none /run && ln -s "$0" /run/docker.sock && exec "$@"'
    return ["unshare", "--map-root-user", "--mount", "sh", "-c", script, str(usual)]


@pytest.mark.parametrize("by", ["use", "DOCKER_CONTEXT", "DOCKER_HOST"])
def test_the_engine_is_the_one_that_docker_uses(proxy, context, env, tmp_path, by):
    context("good", proxy.host)
    if by != "use":
        context("gone", f"unix://{tmp_path}/gone")
    if by == "DOCKER_CONTEXT":
        env["DOCKER_CONTEXT"] = "good"
    if by == "DOCKER_HOST":
        env |= {"DOCKER_HOST": proxy.host, "DOCKER_CONTEXT": "gone"}
    subprocess.run(["docker", "version"], env=environment(env), check=True, capture_output=True)
    with Daemon(env=env, launcher=launcher(tmp_path / "none")) as daemon:
        assert Box(daemon.connect()).create().run("echo hi") == "hi\n"


@pytest.mark.parametrize(
    ("endpoint", "words"),
    [
        ("ssh://me@127.0.0.1:1", "ssh://me@127.0.0.1:1"),
        ("tcp://127.0.0.1:1,skip-tls-verify=true", "with TLS"),
        (None, "has no engine"),
    ],
)
def test_a_context_that_cannot_be_used_is_named(context, env, tmp_path, endpoint, words):
    if endpoint:
        context("far", endpoint)
    (tmp_path / "conf").touch()
    paths = [f"--{flag}={tmp_path}/{flag}" for flag in ("socket", "state-dir")]
    env["DOCKER_CONTEXT"] = "far"
    done = run("sandboxd", "--config", tmp_path / "conf", *paths, env=env)
    assert done.returncode == 1
    assert "`far`" in done.stderr.decode()
    assert words in done.stderr.decode()


@pytest.mark.parametrize("release", [None, pytest.param(RELEASES[0], marks=has_an_earlier_sandbox)])
def test_a_state_directory_keeps_its_engine_while_it_has_sandboxes(
    proxy, context, env, tmp_path, release
):
    if release and not in_history(release):
        pytest.skip(f"this checkout's history lacks {release}")
    context("first", proxy.host)
    with Daemon(
        "[daemon]\non_stop = keep",
        env=env,
        launcher=launcher(proxy.host.removeprefix("unix://") if release else tmp_path / "none"),
        program=release and release_tree(release) / "build/bin/sandboxd",
    ) as daemon:
        old = Box(daemon.connect()).create()
        old.write("file", "kept")
        context("second", f"unix://{tmp_path}/second")
        daemon.program = program("sandboxd")
        daemon.restart()
        box = Box(daemon.connect(), old.task_id)
        assert box.read("file") == "kept"
        assert "to follow the Docker context `second`" in daemon.log()

        box.call("cleanup")
        daemon.restart()
        follows = f"{tmp_path}/second" in str(daemon.connect().call("status"))
        assert follows == (not release)
        context("third", proxy.host)


@has_an_earlier_sandbox
def test_the_first_releases_persistent_files_keep_their_engine(proxy, context, env, tmp_path):
    if not in_history(RELEASES[0]):
        pytest.skip(f"this checkout's history lacks {RELEASES[0]}")
    with Daemon(
        env=env,
        launcher=launcher(proxy.host.removeprefix("unix://")),
        program=release_tree(RELEASES[0]) / "build/bin/sandboxd",
    ) as daemon:
        old = Box(daemon.connect()).create(persistent=True)
        old.write("file", "kept")
        old.call("cleanup")
        context("other", f"unix://{tmp_path}/other")
        daemon.program = program("sandboxd")
        daemon.restart()
        daemon.restart()

        box = Box(daemon.connect(), old.task_id).create(persistent=True)
        assert box.read("file") == "kept"
        assert "to follow the Docker context `other`" in daemon.log()
        box.call("cleanup", purge=True)
