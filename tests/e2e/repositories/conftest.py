import pytest

from harness.project import Project


@pytest.fixture
def project(box):
    yield Project(box)
    assert box.run("ls -A /tmp | grep -c sandboxd; true") == "0\n"
