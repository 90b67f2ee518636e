"""A small Git repository in a sandbox."""

import secrets
from typing import Any

from harness.box import Box

COMMIT = "git add --all && git -c user.name=t -c user.email=t@localhost commit -qm change"
# Every name, mode and byte, those of the repository included.
STATE = "find . -printf '%p %m %l\\n' -type f -exec md5sum {} + | sort"


class Project:
    def __init__(self, box: Box, path: str | None = None, **params: Any) -> None:
        self.box, self.params = box, params
        self.path = path or f"/tmp/{secrets.token_hex(4)}"
        box.call("make_dir", path=self.path, **params)
        self.run(f"git init -q; seq 20 >a; seq 101 120 >b; mkdir in; seq 5 >in/c; {COMMIT}")

    def run(self, command: str) -> str:
        return self.box.run(command, cwd=self.path, **self.params)

    def diff(self, **params: Any) -> Any:
        return self.box.call("diff", path=self.path, **params)["patch"]

    def apply(self, patch: str, **params: Any) -> Any:
        return self.box.call("apply_patch", path=self.path, patch=patch, **params)

    def patch_of(self, command: str, **params: Any) -> Any:
        """The patch for what `command` does, which is then undone."""
        self.run(command)
        patch = self.diff(**params)
        self.run("git checkout -q .; git clean -qfd")
        return patch
