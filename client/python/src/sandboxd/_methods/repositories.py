from sandboxd import results
from sandboxd._calls import OnOutput, call, decode, given, to_base64
from sandboxd._connection import Plan
from sandboxd._connection_pool import Link, StrPath
from sandboxd._methods.commands import Encoding
from sandboxd.results import load


def clone_repo(
    link: Link,
    task_id: str,
    repo: str,
    commit: str | None = None,
    *,
    path: StrPath | None = None,
    timeout: float | None = None,
) -> Plan[results.Cloned]:
    """Checks out a commit of `owner/name`, a URL or a path in the sandbox, and no later one."""
    return load(results.Cloned, (yield from call(link, "clone_repo", given(locals()))))


def apply_patch(
    link: Link,
    task_id: str,
    patch: str | bytes,
    *,
    path: StrPath | None = None,
    fuzzy: bool | None = None,
    timeout: float | None = None,
) -> Plan[results.PatchResult]:
    """Applies all of a patch, or none. One that does not apply is a result."""
    params = given(locals())
    if isinstance(patch, bytes):
        params.update(patch=to_base64(patch), encoding="base64")
    return load(results.PatchResult, (yield from call(link, "apply_patch", params)))


def diff(
    link: Link,
    task_id: str,
    *,
    path: StrPath | None = None,
    base: str | None = None,
    encoding: Encoding | None = None,
    timeout: float | None = None,
) -> Plan[results.Diff]:
    """Every change since `base`, new and binary files included."""
    params = given(locals())
    result = yield from call(link, "diff", params)
    return load(results.Diff, {**result, "patch": decode(params, result["patch"])})


def run_tests(
    link: Link,
    task_id: str,
    tests: list[str] | None = None,
    *,
    path: StrPath | None = None,
    args: list[str] | None = None,
    fail_to_pass: list[str] | str | None = None,
    pass_to_pass: list[str] | str | None = None,
    strict: bool | None = None,
    env: dict[str, str] | None = None,
    user: str | None = None,
    session: str | None = None,
    timeout: float | None = None,
    on_output: OnOutput | None = None,
) -> Plan[results.TestRun]:
    """Runs pytest, and gives each test's status from pytest's own reports."""
    result = yield from call(link, "run_tests", given(locals()), on_output)
    return load(results.TestRun, {"output": "", **result})
