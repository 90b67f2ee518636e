"""Substitution of variables, and the files that define them."""

import io
import re
from collections.abc import Mapping
from pathlib import Path

from sandboxd._extras import needs
from sandboxd.compose._value import ComposeError, Value

with needs("compose"):
    from dotenv.parser import parse_stream

_NAME = "[_a-zA-Z][_a-zA-Z0-9]*"
_START = re.compile(rf"\$(?:(\$)|({_NAME})|\{{(?:({_NAME})(\}}|:?[-+?]))?)")
_MAX_NESTING = 32
# Each line of a file of variables can double the one before.
_MAX_TEXT = 1 << 20


def _closing_brace(text: str, start: int) -> int | None:
    depth = 1
    for index in range(start, len(text)):
        depth += {"{": 1, "}": -1}.get(text[index], 0)
        if depth == 0:
            return index
    return None


def _read_text(path: Path) -> str:
    try:
        return path.read_text("utf-8-sig")
    except UnicodeDecodeError:
        raise ComposeError(f"{path} is not UTF-8: save it as that", str(path)) from None


class Variables:
    def __init__(self, values: Mapping[str, str], warnings: list[str]) -> None:
        self.values = values
        self.warnings = warnings

    def interpolate(self, value: Value) -> str:
        return self._expand(value.text(), value, 0)

    def _expand(self, text: str, where: Value, nesting: int) -> str:
        pieces, position, added = [], 0, 0
        while found := _START.search(text, position):
            pieces.append(text[position : found.start()])
            dollar, bare, braced, operator = found.groups()
            position = found.end()
            if dollar:
                pieces.append("$")
            elif bare or operator == "}":
                pieces.append(self._look_up(bare or braced))
            elif braced and nesting < _MAX_NESTING and (end := _closing_brace(text, position)):
                pieces.append(self._choose(braced, operator, text[position:end], where, nesting))
                position = end + 1
            else:
                raise where.error("has a `${` that is no substitution: write `$$` for a dollar")
            if (added := added + len(pieces[-1])) > _MAX_TEXT:
                raise where.error("is longer than 1 MiB with its variables")
        return "".join(pieces) + text[position:]

    def _look_up(self, name: str) -> str:
        if name not in self.values:
            self.warnings.append(f"the variable {name} is not set, and stands for nothing")
        return self.values.get(name, "")

    def _choose(self, name: str, operator: str, word: str, where: Value, nesting: int) -> str:
        is_set = bool(self.values.get(name)) if operator[0] == ":" else name in self.values
        if operator[-1] == "+":
            return self._expand(word, where, nesting + 1) if is_set else ""
        if is_set:
            return self.values[name]
        word = self._expand(word, where, nesting + 1)
        if operator[-1] == "?":
            raise where.error(f"needs the variable {name}{': ' if word else ''}{word}")
        return word

    def read_file(self, path: Path, earlier: Mapping[str, str]) -> dict[str, str]:
        """What a file of variables defines. dotenv's substitution is not Compose's."""
        found = dict(earlier)
        for key, value, (text, line), is_bad in parse_stream(io.StringIO(_read_text(path))):
            if key and value is None and key in self.values:
                found[key] = self.values[key]
            elif key and value is not None:
                if not text.partition("=")[2].lstrip().startswith("'"):
                    known = Variables({**found, **self.values}, self.warnings)
                    try:
                        value = known.interpolate(Value(value.replace("\\$", "$$"), "", path))
                    except ComposeError:
                        is_bad = True
                found[key] = value
            if is_bad:
                # The line may hold a secret. Its text starts with the blank lines before it.
                line += text.count("\n", 0, len(text) - len(text.lstrip()))
                message = f"cannot read line {line} of {path}: remove it, or use another form"
                raise ComposeError(f"{message}, such as NAME='value'", str(path))
        return found

    def read_raw_file(self, path: Path) -> dict[str, str]:
        """As `docker run --env-file` reads it: quotes and dollars are only text."""
        lines = (line.lstrip().partition("=") for line in _read_text(path).split("\n"))
        return {
            name: value if equals else self.values[name]
            for name, equals, value in lines
            if name and not name.startswith("#") and (equals or name in self.values)
        }

    def with_files(self, paths: list[Path]) -> "Variables":
        """The files fill in what is unset."""
        found: dict[str, str] = {}
        for path in paths:
            found = self.read_file(path, found)
        return Variables({**found, **self.values}, self.warnings)

    def with_dotenv(self, folder: Path) -> "Variables":
        return self.with_files([folder / ".env"] if (folder / ".env").is_file() else [])
