"""A file of tests for run_tests to run, and the status that each must get."""

EVERY_STATUS = """
import unittest
import pytest

@pytest.fixture
def broken():
    raise RuntimeError

@pytest.fixture
def breaks_later():
    yield
    raise RuntimeError

def test_x(): pass
def test_x_more(): assert False
def test_liar():
    print("test_a.py::test_liar PASSED\\nPASSED test_a.py::test_liar")
    assert False
def test_setup(broken): pass
def test_teardown(breaks_later): pass
def test_skipped(): pytest.skip("no")
@pytest.mark.xfail
def test_xfailed(): assert False
@pytest.mark.xfail
def test_xpassed(): pass
@pytest.mark.xfail(strict=True)
def test_strict(): pass
@pytest.mark.parametrize("text", ["log(x y)", "log(x z)", "a::b/c", "bad 1", "bad 2"])
def test_p(text): assert text != "bad 2"
class TestGroup:
    def test_one(self): pass
class Case(unittest.TestCase):
    def test_case(self): pass
"""
STATUSES = {
    f"test_a.py::{name}": status
    for name, status in {
        "test_x": "passed",
        "test_x_more": "failed",
        "test_liar": "failed",
        "test_setup": "error",
        "test_teardown": "error",
        "test_skipped": "skipped",
        "test_xfailed": "xfailed",
        "test_xpassed": "xpassed",
        "test_strict": "failed",
        "test_p[log(x y)]": "passed",
        "test_p[log(x z)]": "passed",
        "test_p[a::b/c]": "passed",
        "test_p[bad 1]": "passed",
        "test_p[bad 2]": "failed",
        "TestGroup::test_one": "passed",
        "Case::test_case": "passed",
    }.items()
}
