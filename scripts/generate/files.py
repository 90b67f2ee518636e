"""The files as they should be. Paths are relative to the top of the checkout."""

import os
import re
import subprocess
import sys
from collections.abc import Iterable
from pathlib import Path

CLANG_FORMAT = [os.environ.get("CLANG_FORMAT", "clang-format"), "--assume-filename"]
RUFF = [sys.executable, "-m", "ruff"]
DROP_IMPORTS = [*RUFF, "check", "--quiet", "--select=F401", "--fix-only", "--stdin-filename"]
RUFF_FORMAT = [*RUFF, "format", "--quiet", "--stdin-filename"]
FORMATTERS = {".c": [CLANG_FORMAT], ".h": [CLANG_FORMAT], ".py": [DROP_IMPORTS, RUFF_FORMAT]}


class GenerateError(Exception):
    pass


class Files:
    def __init__(self) -> None:
        self._texts: dict[str, str] = {}

    def read(self, path: str) -> str:
        return self._texts.get(path) or Path(path).read_text(encoding="utf-8")

    def write(self, path: str, text: str) -> None:
        self._texts[path] = text

    def fill(self, path: str, name: str, lines: Iterable[str]) -> None:
        """Replaces what is between the comments `make generate: NAME` and `end of NAME`."""
        pattern = (
            rf"(make generate: {re.escape(name)}\b.*\n)(?:.*\n)*?(.*end of {re.escape(name)}\b)"
        )
        body = "".join(f"{line}\n" for line in lines)
        text, count = re.subn(pattern, lambda found: found[1] + body + found[2], self.read(path))
        if count != 1:
            raise GenerateError(f"{path} needs one `make generate: {name}` and `end of {name}`")
        self.write(path, text)

    def changed(self) -> dict[Path, str]:
        texts = {Path(path): _formatted(Path(path), text) for path, text in self._texts.items()}
        return {p: text for p, text in texts.items() if text != p.read_text(encoding="utf-8")}


def _formatted(path: Path, text: str) -> str:
    for command in FORMATTERS.get(path.suffix, []):
        done = subprocess.run(
            [*command, str(path)], input=text, stdout=subprocess.PIPE, encoding="utf-8"
        )
        if done.returncode:
            raise GenerateError(f"what was made for {path} cannot be formatted")
        text = done.stdout
    return text
