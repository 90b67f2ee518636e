"""The repository methods in an image like SWE-bench's: a conda environment with Python 3.6."""

import subprocess

import pytest

from harness.suites import (
    EVERY_STATUS,
    EXCUSES,
    MISHAP_STATUSES,
    MISHAPS,
    STATUSES,
    STRICT_STATUSES,
)

RELEASES = ["3.0.7", "3.10.1", "4.6.11", "6.2.5", "7.0.1"]


@pytest.fixture(scope="module")
def environment(tmp_path_factory):
    prefix = tmp_path_factory.mktemp("conda") / "testbed"
    create = "micromamba create --quiet --yes --override-channels --channel conda-forge --prefix"
    subprocess.run([*create.split(), prefix, "python=3.6", "pip"], check=True)
    for release in RELEASES:
        install = [prefix / "bin/python", "-m", "pip", "install", "--quiet", "--target"]
        subprocess.run([*install, prefix / release, f"pytest=={release}"], check=True)
    return prefix


@pytest.mark.parametrize("release", RELEASES)
def test_the_environment_that_the_login_shell_activates_runs_the_tests(
    new_container, images, environment, release
):
    files = {
        "/root/.profile": f"export PATH={environment}/bin:$PATH PYTHONPATH={environment}/{release}",
        "/testbed/test_a.py": EVERY_STATUS,
        "/testbed/test_bad.py": "import nope",
    }
    image = images.derived(files, ["WORKDIR /testbed"])
    box = new_container(image=image, mounts=[f"{environment}:{environment}:ro"])
    expected = STATUSES | {"test_bad.py::test_it": "error", "test_a.py::test_nope": "missing"}

    result = box.call("run_tests", tests=list(expected))

    assert "Python 3.6" in result["output"]
    assert f"pytest-{release}" in result["output"]
    assert result["tests"] == expected
    assert box.run(["ls", "-A"]) == "test_a.py\ntest_bad.py\n"

    box.write("/testbed/ci/pytest.ini", "[pytest]")
    elsewhere = box.call("run_tests", tests=list(expected), args=["-c", "ci/pytest.ini"])
    assert elsewhere["tests"] == expected

    for name, text in (MISHAPS | {"test_e.py": EXCUSES}).items():
        box.write(f"/testbed/{name}", text)
    expected = MISHAP_STATUSES | STRICT_STATUSES
    if release == "3.0.7":
        # It takes a skip in a conftest.py for a failure.
        expected["skips/test_d.py::test_ok"] = "error"
    assert box.call("run_tests", tests=list(expected), strict=True)["tests"] == expected
