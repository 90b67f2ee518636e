"""Imports that an extra provides."""

import contextlib
import sys
from collections.abc import Iterator

_OLDEST_PYTHON = {"inspect": (3, 11), "deepagents": (3, 11), "harbor": (3, 12)}


class MissingExtraError(ImportError):
    pass


@contextlib.contextmanager
def needs(extra: str) -> Iterator[None]:
    try:
        yield
    except ModuleNotFoundError as error:
        remedy = f"pip install 'sandboxd[{extra}]'"
        if (oldest := _OLDEST_PYTHON.get(extra)) and sys.version_info < oldest:
            remedy += f", which needs Python {oldest[0]}.{oldest[1]} or later"
        raise MissingExtraError(
            f"{error.name} is not installed: {remedy}", name=error.name
        ) from error
