"""
A value of a compose file, which knows where it was written: for messages, and for relative paths.
Any scalar may be text whatever it means, since variables are.
"""

import contextlib
import math
import os
import re
import shlex
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

# Compose takes YAML 1.1's words too, where a key wants a boolean.
_BOOLEANS = {"true": True, "yes": True, "y": True, "on": True}
_BOOLEANS |= {"false": False, "no": False, "n": False, "off": False}
_SIZE = re.compile(r"\d+(\.\d+)? ?([kmgt]i?)?b?", re.IGNORECASE)
_SECONDS = {"ns": 1e-9, "us": 1e-6, "µs": 1e-6, "ms": 1e-3, "s": 1, "m": 60, "h": 3600}
_DURATION_PART = re.compile(rf"(\d+(?:\.\d*)?|\.\d+)({'|'.join(_SECONDS)})")


class ComposeError(ValueError):
    """A mistake in a compose file, or something in it that sandboxd cannot honour."""

    def __init__(
        self, message: str, file: str | None = None, service: str | None = None, key: str = ""
    ) -> None:
        super().__init__(message)
        self.file, self.service, self.key = file, service, key


@dataclass(frozen=True)
class Value:
    # A dict or a list of Values, a string, a boolean or None.
    data: Any
    file: str
    folder: Path
    keys: tuple[str | int, ...] = ()
    # "!reset" or "!override".
    tag: str | None = None

    def holding(self, data: Any) -> "Value":
        return replace(self, data=data)

    def child(self, key: str | int, data: Any) -> "Value":
        return Value(data, self.file, self.folder, (*self.keys, key))

    def plain(self) -> Any:
        if isinstance(self.data, dict):
            return {key: item.plain() for key, item in self.data.items()}
        return [item.plain() for item in self.data] if isinstance(self.data, list) else self.data

    def error(self, sentence: str) -> ComposeError:
        """`sentence` goes on from the key's name."""
        service, keys = None, self.keys
        if len(keys) > 2 and keys[0] == "services":
            service, keys = str(keys[1]), keys[2:]
        key = "".join(f"[{each}]" if isinstance(each, int) else f".{each}" for each in keys)[1:]
        place = f"{self.file}, service {service!r}" if service else self.file
        subject = f"`{key}`" if key else "the file"
        return ComposeError(f"{place}: {subject} {sentence}", self.file, service, key)

    def mistake(self, wanted: str) -> ComposeError:
        kinds: dict[type, str] = {dict: "a mapping", list: "a list"}
        found = "empty" if self.data in (None, "") else kinds.get(type(self.data), repr(self.data))
        return self.error(f"is {found}, and must be {wanted}")

    def refusal(self, why: str = "") -> ComposeError:
        reason = f", since {why}" if why else ""
        return self.error(f"cannot be honoured{reason}: remove it, or use another sandbox")

    def mapping(self) -> dict[str, "Value"]:
        if not isinstance(self.data, dict):
            raise self.mistake("a mapping")
        return self.data

    def only(self, *known: str) -> dict[str, "Value"]:
        """A mapping that has no other keys, but for extensions."""
        for key, item in self.mapping().items():
            if key not in known and not key.startswith("x-"):
                raise item.refusal()
        return self.mapping()

    def options(self, *known: str) -> dict[str, "Value"]:
        """As only(), where it may be left empty."""
        return {} if self.data is None else self.only(*known)

    def need(self, key: str) -> "Value":
        if key not in self.mapping():
            raise self.error(f"needs `{key}`")
        return self.mapping()[key]

    def get(self, key: str, default: Any) -> "Value":
        return self.mapping().get(key) or self.child(key, default)

    def items(self) -> list["Value"]:
        if not isinstance(self.data, list):
            raise self.mistake("a list")
        return self.data

    def one_or_more(self) -> list["Value"]:
        return [self] if isinstance(self.data, str) else self.items()

    def pairs(self) -> dict[str, "Value"]:
        """A mapping, or a list of NAME=VALUE and NAME."""
        if isinstance(self.data, dict):
            return self.data
        if not isinstance(self.data, list):
            raise self.mistake("a list or a mapping")
        parts = ((item, *item.text().partition("=")) for item in self.data)
        return {name: item.holding(rest if equals else None) for item, name, equals, rest in parts}

    def text(self) -> str:
        if not isinstance(self.data, str):
            raise self.mistake("text")
        return self.data

    def scalar(self) -> str:
        return str(self.data).lower() if isinstance(self.data, bool) else self.text()

    def texts(self) -> list[str]:
        return list(dict.fromkeys(item.text() for item in self.items()))

    def choice(self, *words: str) -> str:
        if self.data not in words:
            raise self.mistake(f"one of {', '.join(words)}")
        return self.text()

    def words(self) -> list[str]:
        """A command. As text, it is split as a shell would, but no shell runs it."""
        if isinstance(self.data, list):
            return [item.scalar() for item in self.data]
        try:
            return shlex.split(self.scalar())
        except ValueError as error:
            if isinstance(error, ComposeError):
                raise
            raise self.error(f"cannot be split into words: {str(error).lower()}") from None

    def path(self) -> Path:
        return Path(os.path.abspath(self.folder / os.path.expanduser(self.text())))

    def boolean(self) -> bool:
        if (word := str(self.data).lower()) not in _BOOLEANS:
            raise self.mistake("true or false")
        return _BOOLEANS[word]

    def number(self) -> float:
        with contextlib.suppress(ValueError):
            if 0 <= (number := float(str(self.data))) < math.inf:
                return number
        raise self.mistake("a number")

    def count(self) -> int:
        if not re.fullmatch(r"\+?\d{1,18}(_\d{1,18}){0,6}", str(self.data)):
            raise self.mistake("a whole number")
        return int(self.data)

    def limit(self) -> int:
        return 0 if self.data == "-1" else self.count()

    def size(self) -> int | str:
        if re.fullmatch(r"\d+(_\d+)*", text := str(self.data)):
            return self.count()
        if not _SIZE.fullmatch(text):
            raise self.mistake("a size, such as 512m")
        return text.replace(" ", "")

    def seconds(self) -> float:
        text = str(self.data)
        if text != "0" and (not text or _DURATION_PART.sub("", text)):
            raise self.mistake("a duration, such as 1m30s")
        return sum(float(count) * _SECONDS[unit] for count, unit in _DURATION_PART.findall(text))
