"""Git repositories on the host, for sandboxes to clone."""

import os
import subprocess
from pathlib import Path

VARIABLES = {
    "GIT_CONFIG_GLOBAL": os.devnull,
    "GIT_CONFIG_NOSYSTEM": "1",
    **{f"GIT_{role}_NAME": "test" for role in ("AUTHOR", "COMMITTER")},
    **{f"GIT_{role}_EMAIL": "test@localhost" for role in ("AUTHOR", "COMMITTER")},
}


class Repository:
    def __init__(self, path: Path) -> None:
        self.path = path
        path.mkdir(parents=True, exist_ok=True)
        self.git("init", "--initial-branch=main")

    def git(self, *arguments: str, stdin: str = "") -> str:
        return subprocess.run(
            ["git", "-C", self.path, *arguments],
            input=stdin,
            env={**os.environ, **VARIABLES},
            capture_output=True,
            text=True,
            check=True,
        ).stdout

    def write(self, files: dict[str, str]) -> None:
        for name, content in files.items():
            (self.path / name).parent.mkdir(parents=True, exist_ok=True)
            (self.path / name).write_text(content)

    def commit(self, files: dict[str, str]) -> str:
        self.write(files)
        self.git("add", "--all")
        self.git("commit", "--allow-empty", "--message=change")
        return self.git("rev-parse", "HEAD").strip()

    def patch(self, files: dict[str, str]) -> str:
        """The patch that would write these files. The repository stays as it is."""
        self.write(files)
        self.git("add", "--all")
        patch = self.git("diff", "--cached")
        self.git("reset", "--hard")
        return patch
