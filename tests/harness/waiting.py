"""Waiting for a condition."""

import os
import time
from collections.abc import Callable
from typing import TypeVar

# How long anything may take before it counts as stuck. It is no measure of speed.
PATIENCE = float(os.environ.get("SANDBOXD_TEST_PATIENCE", "60"))

T = TypeVar("T")


def wait_until(condition: Callable[[], T], what: str, timeout: float = PATIENCE) -> T:
    """Returns the first true value of `condition`. `what` ends the sentence "waited until"."""
    deadline = time.monotonic() + timeout
    pause = 0.005
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {timeout:g} s in vain until {what}")
        time.sleep(pause)
        pause = min(pause * 2, 0.1)
    return value
