"""run_tests: statuses, ids and grades."""

import itertools
import json
import secrets
import subprocess
import sys
from pathlib import Path

import pytest

from harness import refused
from harness.programs import online
from harness.suites import (
    EVERY_STATUS,
    EXCUSES,
    MISHAP_STATUSES,
    MISHAPS,
    STATUSES,
    STRICT_STATUSES,
)

PASSING = "def test_ok(): pass"
HANGING = "def test_hang(): print('up', flush=True); __import__('time').sleep(300)"


def run_tests(box, files, **params):
    path = f"/tmp/{secrets.token_hex(4)}"
    box.call("make_dir", path=path)
    for name, text in files.items():
        box.write(f"{path}/{name}", text)
    listing = box.call("list_dir", path=path, recursive=True)

    result = box.call("run_tests", path=path, **params)

    assert box.call("list_dir", path=path, recursive=True) == listing
    assert "sandboxd" not in str(box.call("list_dir", path="/tmp"))
    return result


@pytest.fixture(scope="module")
def with_xdist(tmp_path_factory):
    """A folder for PYTHONPATH."""
    root = tmp_path_factory.mktemp("xdist")
    install = [Path(sys.executable).with_name("uv"), "pip", "install", "-q", "--target", root]
    subprocess.run(
        online(*install, "--python", sys.executable, "pytest==9.0.2", "pytest-xdist==3.8.0"),
        check=True,
    )
    return root


@pytest.mark.parametrize("ids", [None, list(STATUSES)], ids=["whole suite", "by id"])
def test_each_test_gets_its_own_status(container, ids):
    result = run_tests(container, {"test_a.py": EVERY_STATUS}, tests=ids)

    assert result["tests"] == STATUSES
    assert (result["all_passed"], result["exit_code"], result["reason"]) == (False, 1, "exited")
    assert "resolved" not in result
    assert "failed" in result["output"]


@pytest.mark.parametrize("args", [[], ["-c", "a/pytest.ini"]])
def test_a_file_outside_the_rootdir_keeps_its_own_id(container, args):
    files = {
        "a/pytest.ini": "",
        "a/test_a.py": "def test_ok(): assert False",
        "b/__init__.py": "",
        "b/test_a.py": PASSING,
        "b/test_bad.py": "import nope",
    }

    result = run_tests(
        container, files, fail_to_pass=["a/test_a.py::test_ok"], tests=["b"], args=args
    )

    assert not result["resolved"]
    assert {test: status for test, status in result["tests"].items() if test != "b"} == {
        "a/test_a.py::test_ok": "failed",
        "b/test_a.py::test_ok": "passed",
        "b/test_bad.py": "error",
    }


def test_an_id_in_a_file_that_skips_itself_is_missing(container):
    files = {"test_a.py": PASSING, "test_b.py": "__import__('pytest').importorskip('nope')"}

    result = run_tests(container, files, pass_to_pass=["test_a.py", "test_b.py::test_nope"])

    assert (result["tests"]["test_b.py::test_nope"], result["resolved"]) == ("missing", False)


def test_workers_and_colour_change_no_status(new_container, with_xdist):
    box = new_container(mounts=[f"{with_xdist}:/new:ro"], env={"PYTHONPATH": "/new"})
    subtests = """
import os, unittest
class Case(unittest.TestCase):
    def test_sub(self):
        for number in range(3):
            with self.subTest(number): self.assertNotEqual(number, 1)
def test_crash(): os._exit(1)
"""
    files = {"test_a.py": EVERY_STATUS, "test_b.py": subtests, "test_bad.py": "import nope"}
    more = {
        "test_b.py::Case::test_sub": "failed",
        "test_b.py::test_crash": "failed",
        "test_bad.py::test_it": "error",
    }

    result = run_tests(box, files, tests=[*STATUSES, *more], args=["-n", "2", "--color=yes"])

    assert result["tests"] == STATUSES | more


def test_with_workers_an_id_has_no_group_and_mishaps_stop_nothing(new_container, with_xdist):
    box = new_container(mounts=[f"{with_xdist}:/new:ro"], env={"PYTHONPATH": "/new"})
    grouped = """
import pytest
@pytest.mark.xdist_group("g")
def test_one(): pass
@pytest.mark.xdist_group("g[1]")
@pytest.mark.parametrize("text", ["a@b", "c]@d"])
def test_p(text): assert text == "a@b"
@pytest.mark.parametrize("text", ["a@g"])
def test_free(text): pass
def test_sub(subtests):
    with subtests.test(): pytest.skip()
"""
    expected = MISHAP_STATUSES | {
        "test_g.py::test_one": "passed",
        "test_g.py::test_p[a@b]": "passed",
        "test_g.py::test_p[c]@d]": "failed",
        "test_g.py::test_free[a@g]": "passed",
        "test_g.py::test_sub": "failed",
    }
    files, args = MISHAPS | {"test_g.py": grouped}, ["-n", "2", "--dist", "loadgroup"]

    result = run_tests(box, files, tests=list(expected), args=args, strict=True)

    assert result["tests"] == expected


def test_strict_takes_no_excuse(container):
    files, ids = {"test_e.py": EXCUSES}, list(STRICT_STATUSES)
    grades = {test: status == "passed" for test, status in STRICT_STATUSES.items()}

    result = run_tests(container, files, fail_to_pass=ids, pass_to_pass=ids, strict=True)

    assert (result["tests"], result["resolved"]) == (STRICT_STATUSES, False)
    assert result["fail_to_pass"] == result["pass_to_pass"] == grades


def test_a_mishap_in_one_place_stops_no_test_elsewhere(container):
    expected = MISHAP_STATUSES | {"[id]/test_f.py::test_ok": "passed"}

    result = run_tests(container, MISHAPS | {"[id]/test_f.py": PASSING}, tests=list(expected))

    assert result["tests"] == expected
    assert "No module named 'nope'" in result["output"]


def test_in_a_whole_suite_the_folder_of_a_broken_conftest_is_an_error(container):
    files = {"tests/conftest.py": "import nope", "test_a.py": PASSING}

    result = run_tests(container, files)

    assert result["tests"] == {"tests": "error", "test_a.py::test_ok": "passed"}


def test_a_broken_conftest_is_blamed_for_the_options_that_it_lacks(container):
    files = {"conftest.py": "import nope", "test_a.py": PASSING}

    result = run_tests(container, files, tests=["test_a.py::test_ok"], args=["--its-option"])

    assert result["tests"] == {"test_a.py::test_ok": "error"}
    assert "No module named 'nope'" in result["output"]


def test_the_work_is_linear_in_the_files_that_fail_to_import(new_container, with_xdist):
    box = new_container(mounts=[f"{with_xdist}:/new:ro"], env={"PYTHONPATH": "/new"})
    counter = """
import atexit, sys
calls = []
def note(frame, event, argument):
    if "sandboxd" in frame.f_code.co_filename: calls.append(1)
def pytest_collect_file(): calls.extend([1] * 100)
sys.setprofile(note)
atexit.register(lambda: print("work", len(calls)))
"""

    def work(count):
        files = {f"test_{number}.py": "import nope" for number in range(count)}
        ids = [f"{name}::test_{number}" for name in files for number in range(10)]
        result = run_tests(box, files | {"conftest.py": counter}, tests=ids, args=["--tb=native"])
        assert result["tests"] == dict.fromkeys(ids, "error")
        return int(result["output"].split()[-1])

    assert work(20) < 5 * work(5)


def test_only_the_named_tests_run_and_a_missing_one_stops_none(container):
    ids = ["test_a.py::test_x", "test_a.py::test_nope", "nope.py::test_x", "--version", "a b (c.D)"]

    result = run_tests(container, {"test_a.py": EVERY_STATUS}, tests=ids)

    assert result["tests"] == dict.fromkeys(ids, "missing") | {ids[0]: "passed"}
    assert not result["all_passed"]


def test_an_id_may_stand_for_many_tests(container):
    grades = {
        "test_a.py::test_p[log(x": True,
        "test_a.py::test_p[bad": False,
        "test_a.py::test_p[none": False,
        "test_a.py::TestGroup": True,
        "./in": True,
    }
    files = {"test_a.py": EVERY_STATUS, "in/test_b.py": PASSING}

    result = run_tests(container, files, fail_to_pass=json.dumps(list(grades)))

    assert (result["fail_to_pass"], result["pass_to_pass"], result["resolved"]) == (
        grades,
        {},
        False,
    )
    assert result["tests"]["test_a.py::test_p[log(x y)]"] == "passed"
    assert result["tests"]["in/test_b.py::test_ok"] == "passed"
    assert "test_a.py::test_p[a::b/c]" not in result["tests"]


def test_ids_are_relative_to_the_path_whatever_pytests_root_is(container):
    files = {"in/pytest.ini": "[pytest]", "in/test_b.py": PASSING}

    result = run_tests(container, files, fail_to_pass=["in/test_b.py::test_ok"])

    assert (result["resolved"], result["all_passed"]) == (True, True)


@pytest.mark.parametrize(
    ("ids", "broken"), [(None, "test_bad.py"), (["test_bad.py::test_it", "test_b.py"], None)]
)
def test_a_file_that_fails_to_import_stops_no_other(container, ids, broken):
    result = run_tests(container, {"test_bad.py": "import nope", "test_b.py": PASSING}, tests=ids)

    assert result["tests"] == {broken or ids[0]: "error", "test_b.py::test_ok": "passed"}


def test_at_a_timeout_finished_tests_keep_their_statuses(container):
    files = {"test_a.py": f"{PASSING}\n{HANGING}\ndef test_z(): pass"}

    # The timeout is doubled until the first test has had time to run.
    runs = (run_tests(container, files, timeout=2**power) for power in range(1, 6))
    result = next(run for run in runs if "passed" in run["tests"].values())

    assert (result["reason"], result["exit_code"], result["all_passed"]) == ("timeout", 124, False)
    assert list(result["tests"].values()) == ["passed", "missing", "missing"]


@pytest.mark.parametrize(
    "files",
    [
        {},
        {"conftest.py": "import nope", "test_a.py": PASSING},
        {"test_a.py": "import os; os._exit(0)"},
    ],
    ids=["no tests", "broken conftest", "early exit"],
)
def test_a_run_in_which_no_test_ran_has_not_passed_or_resolved(container, files):
    result = run_tests(container, files, fail_to_pass=[], pass_to_pass="[]")

    assert (result["all_passed"], result["resolved"]) == (False, False)


def test_grades_agree_with_the_swebench_package_on_every_mix_of_statuses(container):
    from swebench.harness import grading

    names = {"passed": "x", "failed": "x_more", "error": "setup", "missing": "nope"}
    names |= {status: status for status in ("skipped", "xfailed", "xpassed")}
    theirs = {"xfailed": "XFAIL", "xpassed": "XPASS"}
    ids = {status: f"test_a.py::test_{name}" for status, name in names.items()}
    # Their log parsers have no status for an unexpected pass, nor for a test that did not run.
    seen = {test: theirs.get(status, status.upper()) for status, test in ids.items()}
    seen = {test: status for test, status in seen.items() if status not in ("XPASS", "MISSING")}
    container.write("mix/test_a.py", EVERY_STATUS)

    for fixed, kept in itertools.product(ids.values(), repeat=2):
        result = container.call("run_tests", path="mix", fail_to_pass=[fixed], pass_to_pass=[kept])
        report = grading.get_eval_tests_report(
            seen, {"FAIL_TO_PASS": [fixed], "PASS_TO_PASS": [kept]}
        )
        assert result["resolved"] == (grading.get_resolution_status(report) == "RESOLVED_FULL")
        assert result["pass_to_pass"][kept] == bool(report["PASS_TO_PASS"]["success"])


def test_it_works_under_restricted_with_variables(new_container):
    files = {"test_a.py": "import os\ndef test_env(): assert os.environ['A'] == '1'"}

    assert run_tests(new_container(profile="restricted"), files, env={"A": "1"})["all_passed"]


def test_a_session_chooses_the_python_and_one_without_pytest_is_unsupported(container):
    container.run("python -m venv --without-pip /opt/bare; . /opt/bare/bin/activate", session="s")

    with refused("unsupported", "/opt/bare/bin/python has no pytest"):
        run_tests(container, {"test_a.py": PASSING}, session="s")


def test_an_image_without_python_is_unsupported(new_container, busybox):
    with refused("unsupported", "python"):
        new_container(image=busybox).call("run_tests")


def test_output_is_streamed_and_a_cancel_is_an_error(container):
    container.write("hang/test_a.py", HANGING)
    params = {"task_id": container.task_id, "path": "hang", "args": ["-s"], "stream": True}
    call = container.client.start("run_tests", **params)

    call.wait_for(b"up").cancel()

    with refused("cancelled"):
        call.result()


@pytest.mark.parametrize("ids", ["not json", '{"a": 1}', [1], [""]])
def test_a_list_that_is_no_list_of_ids_is_refused(container, ids):
    with refused("invalid_params", param="fail_to_pass"):
        container.call("run_tests", fail_to_pass=ids)


def test_sandboxctl_exits_by_the_verdict(sandboxctl, container):
    container.write("cli/test_a.py", EVERY_STATUS)

    def run(*words):
        return sandboxctl("test", container.task_id, "-C", "cli", *words)

    assert b"1 passed" in run("test_a.py::test_x").stdout
    assert run("--pass-to-pass", "test_a.py::test_skipped", "test_a.py::test_liar").returncode == 0
    assert run("--strict", "test_a.py::test_x", "test_a.py::test_xpassed").returncode == 1
    done = run("--fail-to-pass", "test_a.py::test_nope")
    assert (done.returncode, b"missing: test_a.py::test_nope" in done.stderr) == (1, True)
