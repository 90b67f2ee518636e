"""run_tests beside pytest's own JUnit report, on the suites of real projects."""

import subprocess
import sys
from xml.etree import ElementTree

import pytest

from harness.programs import online

PROJECTS = {"inflection": "0.5.1", "six": "1.17.0", "toolz": "1.0.0"}


def junit_status(case):
    kinds = {child.tag: child for child in case}
    if "skipped" in kinds:
        return "xfailed" if kinds["skipped"].get("type") == "pytest.xfail" else "skipped"
    return "failed" if "failure" in kinds else "error" if "error" in kinds else "passed"


def junit_name(test):
    function, bracket, parameters = test.partition("[")
    return (
        function.replace(".py::", ".").replace("::", ".").replace("/", ".") + bracket + parameters
    )


@pytest.mark.parametrize("project", PROJECTS)
def test_each_status_agrees_with_junit(container, sandboxctl, tmp_path, project):
    download = [sys.executable, "-m", "pip", "download", "--quiet", "--no-deps", "--dest", tmp_path]
    subprocess.run(
        online(*download, "--no-binary", project, f"{project}=={PROJECTS[project]}"), check=True
    )
    [source] = tmp_path.iterdir()
    path = f"{project}-{PROJECTS[project]}"
    assert sandboxctl("put", container.task_id, source, ".").returncode == 0
    container.run(["tar", "--no-same-owner", "-xf", source.name])
    container.run("pip install --quiet --no-index --no-build-isolation . && rm -rf build", cwd=path)
    container.exec("python -m pytest --junitxml=/tmp/junit.xml", cwd=path)
    expected = {
        f"{case.get('classname')}.{case.get('name')}": junit_status(case)
        for case in ElementTree.fromstring(container.read("/tmp/junit.xml")).iter("testcase")
    }

    whole = container.call("run_tests", path=path)["tests"]

    assert len(expected) > 150
    assert {junit_name(test): status for test, status in whole.items()} == expected
    assert container.call("run_tests", path=path, tests=list(whole))["tests"] == whole
