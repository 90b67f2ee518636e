"""What the package's programs say themselves. A name in it must not steer the terminal."""

import argparse
import logging
import re
import sys
from typing import NoReturn

# Controls, line separators, what changes the direction of text, and bytes that are no text.
_UNSAFE = re.compile(
    r"[\x00-\x1f\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069\ud800-\udfff]"
)


def _code(found: re.Match[str]) -> str:
    number = ord(found.group())
    return f"\\x{number:02x}" if number < 0x100 else f"\\u{number:04x}"


def escape(text: object) -> str:
    return _UNSAFE.sub(_code, str(text))


def say(text: str) -> None:
    print(escape(text), file=sys.stderr)


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        super().error(escape(message))


class _Formatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return escape(super().format(record))


def escape_logs(program: str) -> None:
    """For what libraries log."""
    handler = logging.StreamHandler()
    handler.setFormatter(_Formatter(f"{program}: %(message)s"))
    logging.basicConfig(handlers=[handler])
