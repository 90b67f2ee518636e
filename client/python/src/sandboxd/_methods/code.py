from sandboxd import results
from sandboxd._calls import OnOutput, call, given
from sandboxd._connection import Plan
from sandboxd._connection_pool import Link, StrPath
from sandboxd.results import load


def run_code(
    link: Link,
    task_id: str,
    code: str,
    *,
    context: str | None = None,
    cwd: StrPath | None = None,
    env: dict[str, str] | None = None,
    user: str | None = None,
    max_output: int | str | None = None,
    stream_results: bool | None = None,
    as_json: bool | None = None,
    timeout: float | None = None,
    on_output: OnOutput | None = None,
) -> Plan[results.CodeResult]:
    """
    Runs Python as a notebook's cell. An exception or a timeout is a result with `error`. With
    `stream_results`, the output also has the stream "result", whose dicts have `data` and `main`.
    """
    result = yield from call(link, "run_code", given(locals()), on_output)
    return load(results.CodeResult, {"stdout": "", "stderr": "", **result})
