"""Imports that an extra provides."""

import contextlib
import sys
from collections.abc import Iterator

_NEED_PYTHON_3_11 = {"inspect", "deepagents"}


class MissingExtraError(ImportError):
    pass


@contextlib.contextmanager
def needs(extra: str) -> Iterator[None]:
    try:
        yield
    except ModuleNotFoundError as error:
        remedy = f"pip install 'sandboxd[{extra}]'"
        if extra in _NEED_PYTHON_3_11 and sys.version_info < (3, 11):
            remedy += ", which needs Python 3.11 or later"
        raise MissingExtraError(
            f"{error.name} is not installed: {remedy}", name=error.name
        ) from error
