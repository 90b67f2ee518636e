"""One instance in its sandbox: what both ways to grade it share."""

import asyncio
import re
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from sandboxd import AsyncSandbox
from sandboxd.eval.dataset import Row
from sandboxd.results import ExecResult, TestRun

MAX_OUTPUT = 256 << 20
# What a shell, Python and pytest say when the runner itself cannot start.
_NO_RUNNER = re.compile(
    r"^.*(: No module named '?(pytest|tox)'?|\b(pytest|python3?|tox): command not found"
    r"|: error: unrecognized arguments: .*)$"
)


class UngradedError(Exception):
    """The instance is neither resolved nor unresolved."""


@dataclass
class Trial:
    box: AsyncSandbox
    row: Row
    patch: str
    timeout: float
    log: IO[str]
    output: IO[str]  # of the tests
    output_path: Path
    strict: bool = False
    _output_size: int = 0

    def keep_output(self, _stream: str, data: str) -> None:
        self._output_size += len(data)
        if self._output_size > MAX_OUTPUT:
            raise UngradedError("the tests printed more than 256 MiB")
        self.output.write(data)

    async def git(self, *words: str, stdin: str | None = None) -> ExecResult:
        options = ["-c", "safe.directory=*", "--literal-pathspecs"]
        return await self.box.exec(["git", *options, *words], stdin=stdin, timeout=self.timeout)

    async def apply(self, patch: str, what: str) -> bool:
        result = await self.box.apply_patch(patch, fuzzy=True, timeout=self.timeout)
        verdict = f"applied by {result.method}" if result.applied else "does not apply"
        self.log.write(f"{what}: {verdict}\n{result.output}")
        return result.applied

    def check_ending(self, run: ExecResult | TestRun) -> None:
        self.output.flush()
        self.log.write(f"the tests: {run.reason} with {run.exit_code} in {run.elapsed:.1f} s\n")
        if run.limits_hit:
            raise UngradedError(f"the sandbox ran into its limit: {', '.join(run.limits_hit)}")
        if run.reason == "timeout":
            raise UngradedError(f"the tests timed out after {self.timeout:g} s")
        if run.reason == "not_started":
            raise UngradedError("the image has no /bin/bash")

    async def check_runner(self) -> None:
        """For a run with no results. A patch that breaks an import gives none either."""
        with self.output_path.open(errors="replace") as output:
            found = await asyncio.to_thread(next, filter(None, map(_NO_RUNNER.match, output)), None)
        if found:
            raise UngradedError(f"the tests could not run: {found.group()[:500]}")
