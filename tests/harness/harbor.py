"""Harbor, in a Python of its own from conda-forge, and small tasks for it."""

import json
import os
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from harness.daemon import Daemon
from harness.programs import ROOT, online

ENVIRONMENT = "sandboxd.integrations.harbor:SandboxdEnvironment"
_RELEASE = "harbor==0.26.0"


def write_task(
    folder: Path, config: str, solve: str, test: str, files: Mapping[str, str] | None = None
) -> Path:
    """Its reward is 1 if every line of `test` succeeds. `files` go in its environment folder."""
    grade = "(\nset -ex\n" + test + "\n)\necho $(($? == 0)) >/logs/verifier/reward.txt\n"
    whole = {
        "task.toml": config,
        "instruction.md": "Do it.\n",
        "solution/solve.sh": f"#!/bin/bash\nset -e\n{solve}\n",
        "tests/test.sh": f"#!/bin/bash\n{grade}",
        **{f"environment/{name}": text for name, text in (files or {}).items()},
    }
    (folder / "environment").mkdir(parents=True)
    for name, text in whole.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return folder


class Harbor:
    """Installs it in `prefix`, with Docker's Compose, unless it is there."""

    def __init__(self, prefix: Path) -> None:
        self.prefix = prefix = prefix.absolute()
        self.python = prefix / "bin/python"
        plugin = prefix / "home/.docker/cli-plugins/docker-compose"
        if plugin.exists():
            return
        create = "micromamba create --quiet --yes --override-channels --channel conda-forge"
        packages = ["python=3.12", "docker-compose"]
        subprocess.run(online(*create.split(), "--prefix", prefix, *packages), check=True)
        install = [Path(sys.executable).with_name("uv"), "pip", "install", "--quiet", "--python"]
        ours = ["--editable", f"{ROOT}/client/python[harbor]"]
        subprocess.run(online(*install, self.python, _RELEASE, *ours), check=True)
        plugin.parent.mkdir(parents=True)
        plugin.symlink_to(prefix / "bin/docker-compose")

    def env(self, daemon: Daemon) -> dict[str, str]:
        return os.environ | {
            # So that it calls nobody.
            "HARBOR_TELEMETRY": "0",
            "LITELLM_LOCAL_MODEL_COST_MAP": "True",
            "HOME": str(self.prefix / "home"),
            "PATH": f"{self.prefix}/bin:{os.environ['PATH']}",
            "DOCKER_CONFIG": str(self.prefix / "home/.docker"),
            "DOCKER_HOST": daemon.engine.host,
            # Compose would need buildx.
            "DOCKER_BUILDKIT": "0",
            "SANDBOXD_SOCKET": str(daemon.socket),
        }

    def start(self, daemon: Daemon, tasks: Path, job: Path, *flags: str) -> subprocess.Popen[bytes]:
        """Runs a task, or a folder of them, with the oracle agent."""
        argv = ["harbor", "run", "--path", tasks, "--agent", "oracle", "--yes", "--quiet", *flags]
        argv += ["--jobs-dir", job.parent, "--job-name", job.name]
        return subprocess.Popen(argv, env=self.env(daemon), stdout=subprocess.DEVNULL)


def trials(job: Path) -> dict[str, dict[str, Any]]:
    """Each task's result, with its `folder` and its `reward`."""
    found = {}
    for file in job.glob("*/result.json"):
        result = json.loads(file.read_text())
        reward = (result["verifier_result"] or {}).get("rewards", {}).get("reward")
        found[result["task_name"]] = result | {"folder": file.parent, "reward": reward}
    return found
