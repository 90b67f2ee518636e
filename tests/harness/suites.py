"""Files of tests for run_tests to run, and the status that each must get."""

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

EXCUSES = """
import unittest
import pytest

def test_ok(): pass
def test_xfail(): pytest.xfail("no")
def test_skip(): pytest.skip("no")
def test_raise(): raise unittest.SkipTest("no")
@pytest.mark.xfail
def test_marked(): assert False
@pytest.mark.skip
def test_declared(): pass
class Case(unittest.TestCase):
    @unittest.skip("no")
    def test_declared(self): pass
    @unittest.expectedFailure
    def test_expected(self): assert False
"""
STRICT_STATUSES = {
    f"test_e.py::{name}": status
    for status, names in {
        "passed": ["test_ok"],
        "failed": ["test_xfail", "test_skip", "test_raise", "test_marked", "Case::test_expected"],
        "skipped": ["test_declared", "Case::test_declared"],
    }.items()
    for name in names
}

# Each but the last would end a plain run of pytest.
MISHAPS = {
    "broken/conftest.py": "import nope",
    "broken/deep/test_b.py": "def test_ok(): pass",
    "exits/conftest.py": "raise SystemExit(0)",
    "exits/__init__.py": "",
    "exits/test_c.py": "def test_ok(): pass",
    "skips/conftest.py": "__import__('pytest').importorskip('nope')",
    "skips/test_d.py": "def test_ok(): pass",
    "test_exit.py": "raise SystemExit(0)",
    "README.md": "Words.",
    "well/test_w.py": "def test_ok(): pass",
}
MISHAP_STATUSES = {
    "broken/deep/test_b.py::test_ok": "error",
    "exits/test_c.py::test_ok": "error",
    "skips/test_d.py::test_ok": "missing",
    "test_exit.py::test_ok": "error",
    "README.md::test_ok": "missing",
    "well/test_w.py::test_ok": "passed",
}
