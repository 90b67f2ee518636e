"""What Harbor's agents ask of an environment. test_harbor.py runs this in Harbor's Python."""

import asyncio
import sys
from pathlib import Path

from harbor.models.task.config import EnvironmentConfig, NetworkPolicy
from harbor.models.trial.paths import TrialPaths

from sandboxd import Client
from sandboxd.integrations.harbor import SandboxdEnvironment


async def failure(work):
    [result] = await asyncio.gather(work, return_exceptions=True)
    assert isinstance(result, Exception), result
    return str(result)


async def commands(environment):
    result = await environment.exec("echo $A $B $PWD; id -u >&2; exit 3", "/tmp", {"B": "$b"}, 9, 7)
    assert (result.stdout, result.return_code) == ("a $b /tmp\n7\n", 3), result
    with environment.with_default_user("nobody"):
        assert (await environment.exec("whoami")).stdout == "nobody\n"
    assert (await environment.exec("true", cwd="/missing")).return_code == 126
    assert "timed out" in await failure(environment.exec("sleep 300", timeout_sec=1))
    assert "no service 'db'" in await failure(environment.service_exec("true", service="db"))

    flood = await environment.exec("yes | head -c $((64 * 1024 * 1024 + 5))")
    assert flood.stdout.endswith("y\n\n[5 more characters are left out]\n")

    async def answer(text, stream):
        if text == "asking\n":
            await environment.exec("touch /tmp/answer")

    with environment.scoped_output_callback(answer):
        wait = "echo asking; until [ -e /tmp/answer ]; do sleep 0.01; done"
        assert (await environment.exec(wait, timeout_sec=60)).stdout == "asking\n"


async def files(environment, folder):
    source = folder / "a $b"
    (source / "empty").mkdir(parents=True)
    (source / "data").write_bytes(b"\xff\0")
    await environment.upload_dir(source, "/new/one/")
    await environment.upload_dir(source, "/new/two")
    await environment.upload_file(source / "data", "/new/one/empty")
    await environment.upload_file(source / "data", "/new/three/renamed")
    await environment.download_dir("/new/", folder / "back")
    found = sorted(str(each.relative_to(folder / "back")) for each in folder.glob("back/*/**/*"))
    expected = "one/data one/empty one/empty/data three/renamed two/data two/empty"
    assert found == expected.split(), found
    await environment.download_file("/new/two/data", folder / "deep/er/data")
    assert (folder / "deep/er/data").read_bytes() == b"\xff\0"
    assert "/missing" in await failure(environment.download_file("/missing", folder / "missing"))

    (folder / "outside").mkdir()
    await environment.exec(f"ln -s {folder}/outside /new/link")
    await environment.download_dir("/new", folder / "trial/new")
    through = environment.download_file("/new/two/data", folder / "trial/new/link/data")
    assert "symlinks" in await failure(through)
    assert not any((folder / "outside").iterdir())


async def refusals(make):
    async def construct(keywords):
        make(**keywords)

    closed = NetworkPolicy(network_mode="no-network")
    ranges = NetworkPolicy(network_mode="allowlist", allowed_hosts=["127.0.0.0/8"])
    for keywords, words in [
        ({"phase_network_policies": [closed]}, "cannot change network policy"),
        ({"network_policy": ranges}, "CIDR"),
        ({"settings": {"network": "bridge"}}, "network rule"),
        ({"sockets": "typo"}, "sockets"),
    ]:
        assert words in await failure(construct(keywords)), keywords


async def keeping(environment):
    await environment.start(force_build=True)
    await environment.stop(delete=True)
    with Client(environment.options.socket) as client:
        [kept] = client.list(labels={"harbor.session": "session"}).sandboxes
        client.cleanup(kept.task_id)
    assert (kept.settings["cpus"], kept.settings["memory"]) == (0, 0)


async def main(socket, image, folder):
    def make(**keywords):
        config = EnvironmentConfig(docker_image=image, env={"A": "a"}, cpus=1)
        keywords["socket"] = socket
        paths = TrialPaths(folder / "trial")
        return SandboxdEnvironment(folder / "none", "task", "session", paths, config, **keywords)

    SandboxdEnvironment.preflight({"socket": socket})
    try:
        SandboxdEnvironment.preflight()
        raise AssertionError("a missing daemon went unnoticed")
    except SystemExit as error:
        assert f"{folder}/none" in str(error)
    await refusals(make)
    unlimited = dict.fromkeys(["cpu_enforcement_policy", "memory_enforcement_policy"], "ignore")
    await keeping(make(keep_containers=True, **unlimited))
    environment = make()
    await environment.start(force_build=False)
    await commands(environment)
    await files(environment, folder)
    await environment.stop(delete=False)
    assert "not running" in await failure(environment.exec("true"))


if __name__ == "__main__":
    asyncio.run(main(sys.argv[1], sys.argv[2], Path(sys.argv[3])))
