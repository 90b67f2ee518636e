"""Imports that an extra provides."""

import contextlib
from collections.abc import Iterator


class MissingExtraError(ImportError):
    pass


@contextlib.contextmanager
def needs(extra: str) -> Iterator[None]:
    try:
        yield
    except ModuleNotFoundError as error:
        raise MissingExtraError(
            f"{error.name} is not installed: pip install 'sandboxd[{extra}]'", name=error.name
        ) from error
