"""Marks that tests in many files share."""

import pytest

attaches_again = pytest.mark.not_on(
    "podman", reason="it ends a container's input with its attach, as `warnings` says"
)
