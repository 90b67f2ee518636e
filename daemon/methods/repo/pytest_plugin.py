"""
Runs the tests that the file `ids` names, and writes what pytest reports of them to `records`. For
pytest 3 and Python 3.6 up. PYTEST_DONT_REWRITE

A record is a kind and a text, each ending with NUL. The kind is a test's status, which a later
record overrides; or `group`, for an id that stands for each `member` after it.
"""

import os
import re
from os import getpid, write  # A test may replace what is in `os`.
from typing import Any, Dict, Generator, Iterable, Iterator, List, Optional, Set, Tuple

import pytest

HERE = os.path.dirname(os.path.abspath(__file__))
START = os.getcwd()
BOUNDARY = re.compile("::|/")


def split(test: str) -> Tuple[str, str]:
    path, separator, rest = test.partition("::")
    return path, separator + rest


def containers(test: str) -> Iterator[str]:
    """The function without its parameters, and each class, file and folder around it."""
    path, rest = split(test)
    function = path + rest.partition("[")[0]
    if function != test:
        yield function
    for boundary in BOUNDARY.finditer(function):
        yield function[: boundary.start()]
    yield "."


class Names:
    """Makes ids comparable: their paths become relative to the folder that pytest started in."""

    def __init__(self, base: str) -> None:
        self.base = base
        self.paths: Dict[str, str] = {}

    def __call__(self, test: str) -> str:
        path, rest = split(test)
        if path not in self.paths:
            self.paths[path] = os.path.relpath(os.path.join(self.base, path), START)
        # pytest 3 has a node for a class's instance.
        return self.paths[path] + rest.replace("::()::", "::", 1)


class Selection:
    def __init__(self, ids: Iterable[str]) -> None:
        name = Names(START)
        # Each comparable id, to the ways that the caller spelt it.
        self.ids: Dict[str, Set[str]] = {}
        # Those that are cut off inside their brackets, by their function.
        self.cut: Dict[str, List[str]] = {}
        for given in ids:
            self.ids.setdefault(name(given), set()).add(given)
        for test in self.ids:
            if test.count("[") > test.count("]"):
                self.cut.setdefault(test.partition("[")[0], []).append(test)

    def paths(self) -> List[str]:
        """pytest gets only these: it is slow with many ids, and stops at one that is missing."""
        paths = {split(test)[0] for test in self.ids}
        return [os.path.join(".", path) for path in sorted(paths) if os.path.exists(path)]

    def groups(self, test: str) -> List[str]:
        """The other ids that stand for this test."""
        cut = self.cut.get(test.partition("[")[0], [])
        return [outer for outer in containers(test) if outer in self.ids] + [
            start for start in cut if test.startswith(start) and test != start
        ]

    def within(self, collector: str) -> List[str]:
        return [test for test in self.ids if test == collector or collector in containers(test)]


def read_selection() -> Selection:
    with open(os.path.join(HERE, "ids"), "rb") as file:
        return Selection(file.read().decode().split("\0")[:-1])


SELECTION = read_selection()


def status_of(report: Any) -> Optional[str]:
    expected_to_fail = hasattr(report, "wasxfail")
    if report.failed:
        return "error" if report.when in ("setup", "teardown") else "failed"
    if report.skipped:
        return "xfailed" if expected_to_fail else "skipped"
    if report.when == "call" and report.passed:
        return "xpassed" if expected_to_fail else "passed"
    return None


class Locator:
    """
    For a file outside the rootdir, pytest's id is relative to some argument, and may equal another
    test's. This makes it relative to the rootdir, as the others are.
    """

    def __init__(self, root: str) -> None:
        self.root = root

    def id_of(self, node: Any) -> str:
        path = str(getattr(node, "path", None) or node.fspath)
        if os.path.join(path, "").startswith(os.path.join(self.root, "")):
            return str(node.nodeid)
        return os.path.relpath(path, self.root) + split(node.nodeid)[1]

    def pytest_itemcollected(self, item: Any) -> None:
        item._nodeid = self.id_of(item)

    @pytest.hookimpl(hookwrapper=True)
    def pytest_make_collect_report(self, collector: Any) -> Generator[None, Any, None]:
        report = (yield).get_result()
        if not report.passed:
            report.nodeid = self.id_of(collector)


class Selector:
    def __init__(self, name: Names) -> None:
        self.name = name

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection_modifyitems(self, config: Any, items: List[Any]) -> None:
        kept: List[Any] = []
        dropped: List[Any] = []
        for item in items:
            test = self.name(item.nodeid)
            (kept if test in SELECTION.ids or SELECTION.groups(test) else dropped).append(item)
        if dropped:
            items[:] = kept
            config.hook.pytest_deselected(items=dropped)


class Recorder:
    """With xdist it is only in the controller, which gets every worker's reports."""

    def __init__(self, name: Names) -> None:
        self.name = name
        self.pid = getpid()
        self.fd = os.open(os.path.join(HERE, "records"), os.O_WRONLY | os.O_CREAT | os.O_APPEND)
        self.announced: Set[str] = set()
        self.running: Dict[str, str] = {}

    def record(self, records: Iterable[Tuple[str, str]]) -> None:
        data = "".join(f"{kind}\0{text}\0" for kind, text in records).encode("utf-8", "replace")
        while data and getpid() == self.pid:
            data = data[write(self.fd, data) :]

    def statuses(self, status: str, test: str) -> List[Tuple[str, str]]:
        return [(status, spelling) for spelling in SELECTION.ids.get(test, [test])]

    def memberships(self, test: str) -> Iterator[Tuple[str, str]]:
        for group in SELECTION.groups(test):
            for spelling in SELECTION.ids[group]:
                yield "group", spelling
                yield "member", min(SELECTION.ids.get(test, [test]))

    def announce(self, nodes: Iterable[str]) -> None:
        records: List[Tuple[str, str]] = []
        for test in map(self.name, nodes):
            if test not in self.announced:
                self.announced.add(test)
                records += self.statuses("missing", test)
                records += self.memberships(test)
        self.record(records)

    def pytest_collection_finish(self, session: Any) -> None:
        self.announce(item.nodeid for item in session.items)

    @pytest.hookimpl(optionalhook=True)
    def pytest_xdist_node_collection_finished(self, ids: List[str]) -> None:
        self.announce(ids)

    def pytest_collectreport(self, report: Any) -> None:
        if report.passed:
            return
        collector = self.name(report.nodeid)
        # Nothing shows that an id in a skipped file exists, and `skipped` would count as a pass.
        tests = [test for test in SELECTION.within(collector) if report.failed or test == collector]
        memberships = list(self.memberships(collector))
        if memberships or not SELECTION.ids:
            tests.append(collector)
        status = "error" if report.failed else "skipped"
        self.record([each for test in tests for each in self.statuses(status, test)] + memberships)

    def pytest_runtest_logreport(self, report: Any) -> None:
        node, status = report.nodeid, status_of(report)
        if report.outcome == "rerun":
            self.running.pop(node, None)
        elif status and self.running.get(node) not in ("failed", "error"):
            # A failed subtest is followed by a pass for the test around it.
            self.running[node] = status
        # A worker that crashed sends one report, of no phase.
        if report.when not in ("setup", "call") and node in self.running:
            self.record(self.statuses(self.running.pop(node), self.name(node)))


def pytest_configure(config: Any) -> None:
    name = Names(str(getattr(config, "rootpath", None) or config.rootdir))
    config.pluginmanager.register(Locator(name.base))
    if SELECTION.ids:
        config.pluginmanager.register(Selector(name))
    if not hasattr(config, "workerinput") and not hasattr(config, "slaveinput"):
        config.pluginmanager.register(Recorder(name))
