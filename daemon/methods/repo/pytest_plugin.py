"""
Runs the tests that the file `ids` names, and writes what pytest reports of them to `records`. For
pytest 3 and Python 3.6 up. If there is a file `strict`, so is the run. PYTEST_DONT_REWRITE

A record is a kind and a text, each ending with NUL. The kind is a test's status, which a later
record overrides; or `group`, for an id that stands for each `member` after it.
"""

import functools
import json
import os
import re
import traceback
import types
from os import getpid, write  # A test may replace what is in `os`.
from typing import Any, Dict, Generator, Iterable, Iterator, List, Optional, Set, Tuple

import pytest
from _pytest import runner

HERE = os.path.dirname(os.path.abspath(__file__))
START = os.getcwd()
GROUPED = os.path.join(HERE, "grouped")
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
        # The lengths of those that are cut off inside their brackets, by their function.
        self.cut: Dict[str, Set[int]] = {}
        # Those in each folder, file, class and function.
        self.inside: Dict[str, List[str]] = {}
        for given in ids:
            self.ids.setdefault(name(given), set()).add(given)
        for test in self.ids:
            if test.count("[") > test.count("]"):
                self.cut.setdefault(test.partition("[")[0], set()).add(len(test))
            for outer in {test, *containers(test)}:
                self.inside.setdefault(outer, []).append(test)

    def paths(self) -> List[str]:
        """pytest gets only these: it is slow with many ids, and stops at one that is missing."""
        paths = {split(test)[0] for test in self.ids}
        # It also stops at a path with a bracket, but finds that in the folder above.
        usable = {
            os.path.dirname(path.partition("[")[0]) if "[" in path else path
            for path in paths
            if os.path.exists(path)
        }
        return [os.path.join(".", path) for path in sorted(usable)]

    def groups(self, test: str) -> List[str]:
        """The other ids that stand for this test."""
        lengths = self.cut.get(test.partition("[")[0], ())
        starts = [test[:length] for length in lengths if length < len(test)]
        return [outer for outer in (*containers(test), *starts) if outer in self.ids]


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


def is_in(path: str, folder: str) -> bool:
    return os.path.join(path, "").startswith(os.path.join(folder, ""))


def path_of(node: Any) -> str:
    return str(getattr(node, "path", None) or node.fspath)


def ungrouped(item: Any) -> str:
    """Its id without the `@group` that xdist adds for `--dist loadgroup`."""
    collected = getattr(item, "sandboxd_id", item.nodeid)
    return str(collected if item.nodeid.startswith(collected + "@") else item.nodeid)


class Isolation:
    """Keeps what goes wrong in one file or folder from ending the whole run."""

    def __init__(self) -> None:
        # For each folder whose conftest.py could not be imported, an outcome and its reason.
        self.broken: Dict[str, Tuple[str, Any]] = {}
        self.has_reported = False

    def guard_conftests(self, manager: Any) -> None:
        load = manager._importconftest

        def load_or_note(path: Any, *arguments: Any, **keywords: Any) -> Any:
            folder = os.path.dirname(str(path))
            try:
                if not self.is_broken(folder):
                    return load(path, *arguments, **keywords)
            except pytest.skip.Exception as skip:
                self.broken[folder] = "skipped", (str(path), 0, str(skip))
            except (Exception, SystemExit, pytest.fail.Exception):
                self.broken[folder] = "failed", f"{path} failed:\n{traceback.format_exc()}"
            stand_in = types.ModuleType("conftest")
            stand_in.__file__ = str(path)
            return stand_in

        manager._importconftest = load_or_note

    def is_broken(self, path: str) -> bool:
        while path not in self.broken and path != os.path.dirname(path):
            path = os.path.dirname(path)
        return path in self.broken

    def collect_file(self, path: str, collect: Any) -> List[Any]:
        try:
            # Without its conftest.py a test might pass that should not.
            return [] if self.is_broken(path) else list(collect() or [])
        except SystemExit as error:
            raise ImportError(f"{path} exits when it is imported") from error

    def pytest_collectstart(self, collector: Any) -> None:
        if "collect" in vars(collector):
            return
        kind, collect = type(collector), collector.collect
        if issubclass(kind, pytest.File):
            collector.collect = lambda: self.collect_file(path_of(collector), collect)
        elif SELECTION.ids and issubclass(kind, getattr(pytest, "Directory", ())):
            # pytest 8 goes through the whole folder again for each file that it is given.
            collector.collect = functools.lru_cache(None)(lambda: list(collect()))

    @pytest.hookimpl(hookwrapper=True)
    def pytest_make_collect_report(self, collector: Any) -> Generator[None, Any, None]:
        yield
        if SELECTION.ids and collector is collector.session:
            # Such as a README. Its ids are left missing.
            del collector._notfound[:]

    def reports(self, root: str) -> List[Any]:
        self.has_reported = True
        make = vars(runner)["CollectReport"]
        return [
            make(os.path.relpath(folder, root), outcome, reason, [])
            for folder, (outcome, reason) in self.broken.items()
        ]

    def pytest_collection_modifyitems(self, config: Any) -> None:
        for report in self.reports(root_of(config)):
            config.hook.pytest_collectreport(report=report)

    @pytest.hookimpl(optionalhook=True)
    def pytest_xdist_node_collection_finished(self) -> None:
        self.has_reported = True

    def report_late(self) -> None:
        """For a run that ended before it collected, as it does without a conftest.py's options."""
        for report in [] if self.has_reported else self.reports(START):
            print(report.longrepr)
            Recorder(Names(START)).pytest_collectreport(report)


ISOLATION = Isolation()


class Strictness:
    """An xfail is a failure, and so is a skip by a test that has begun to run."""

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_makereport(self, item: Any) -> Generator[None, Any, None]:
        report = (yield).get_result()
        if not report.skipped:
            return
        # unittest's decorators take effect in the call.
        owners = getattr(item, "cls", None), getattr(item, "function", None)
        is_declared = any(getattr(owner, "__unittest_skip__", False) for owner in owners)
        if hasattr(report, "wasxfail") or (report.when == "call" and not is_declared):
            vars(report).pop("wasxfail", None)
            report.outcome = "failed"
            report.longrepr = f"A strict run allows no skip or xfail here.\n{report.longrepr}"


class Locator:
    """
    For a file outside the rootdir, pytest's id is relative to some argument, and may equal another
    test's. This makes it relative to the rootdir, as the others are.
    """

    def __init__(self, root: str) -> None:
        self.root = root

    def id_of(self, node: Any) -> str:
        path = path_of(node)
        if is_in(path, self.root):
            return str(node.nodeid)
        return os.path.relpath(path, self.root) + split(node.nodeid)[1]

    def pytest_itemcollected(self, item: Any) -> None:
        item._nodeid = item.sandboxd_id = self.id_of(item)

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
            test = self.name(ungrouped(item))
            (kept if test in SELECTION.ids or SELECTION.groups(test) else dropped).append(item)
        if dropped:
            items[:] = kept
            config.hook.pytest_deselected(items=dropped)


class Worker:
    """Tells xdist's controller which ids have a group, since a test's own id may have an `@`."""

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection_finish(self, session: Any) -> None:
        grouped = {
            item.nodeid: ungrouped(item) for item in session.items if ungrouped(item) != item.nodeid
        }
        if grouped:
            with open(f"{GROUPED}.{getpid()}", "w") as file:
                json.dump(grouped, file)
            os.replace(file.name, GROUPED)


class Recorder:
    """With xdist it is only in the controller, which gets every worker's reports."""

    def __init__(self, name: Names) -> None:
        self.names = name
        self.grouped: Dict[str, str] = {}
        self.pid = getpid()
        self.fd = os.open(os.path.join(HERE, "records"), os.O_WRONLY | os.O_CREAT | os.O_APPEND)
        self.announced: Set[str] = set()
        self.running: Dict[str, str] = {}

    def name(self, node: str) -> str:
        return self.names(self.grouped.get(node, node))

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
        if not self.grouped and os.path.exists(GROUPED):
            with open(GROUPED) as file:
                self.grouped = json.load(file)
        self.announce(ids)

    def pytest_collectreport(self, report: Any) -> None:
        if report.passed:
            return
        collector = self.name(report.nodeid)
        # Nothing shows that an id in a skipped file exists, and `skipped` would count as a pass.
        inside = SELECTION.inside.get(collector, [])
        tests = [test for test in inside if report.failed or test == collector]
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


def root_of(config: Any) -> str:
    return str(getattr(config, "rootpath", None) or config.rootdir)


@pytest.hookimpl(tryfirst=True)
def pytest_load_initial_conftests(early_config: Any) -> None:
    ISOLATION.guard_conftests(early_config.pluginmanager)


def pytest_configure(config: Any) -> None:
    name = Names(root_of(config))
    config.pluginmanager.register(ISOLATION)
    config.pluginmanager.register(Locator(name.base))
    if SELECTION.ids:
        config.pluginmanager.register(Selector(name))
    if os.path.exists(os.path.join(HERE, "strict")):
        config.pluginmanager.register(Strictness())
    if hasattr(config, "workerinput") or hasattr(config, "slaveinput"):
        config.pluginmanager.register(Worker())
    else:
        config.pluginmanager.register(Recorder(name))
