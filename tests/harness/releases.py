"""The earlier releases, which `make releases` builds from git history."""

import re
import subprocess
from pathlib import Path

from harness.programs import ROOT

RELEASES = re.findall(r"RELEASES := (.*)", (ROOT / "mk/releases.mk").read_text())[0].split()


def in_history(commit: str) -> bool:
    return subprocess.run(["git", "cat-file", "-e", commit], cwd=ROOT, check=False).returncode == 0


def release_tree(commit: str) -> Path:
    tree = ROOT / "build/releases" / commit
    if not (tree / "built").exists():
        raise FileNotFoundError(f"{tree} is not built: run `make releases`")
    return tree
