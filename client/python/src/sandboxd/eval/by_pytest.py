"""Grading with run_tests, for a row that has no evaluation script."""

import contextlib
from typing import Any

from sandboxd import errors
from sandboxd.eval.trial import Trial, UngradedError


async def _git(trial: Trial, *words: str, stdin: str | None = None) -> list[str]:
    result = await trial.git(*words, stdin=stdin)
    if result.exit_code != 0 or result.truncated:
        raise UngradedError(
            f"cannot reset the test files: {result.stderr.strip() or result.reason}"
        )
    return list(filter(None, result.stdout.split("\0")))


async def _provide_repository(trial: Trial) -> str:
    """Returns the commit that has the test files as they were."""
    row = trial.row
    if row["image"] and (await trial.git("--git-dir=.git", "rev-parse")).exit_code == 0:
        base: str = row.get("base_commit") or "HEAD"
        known = await trial.git("cat-file", "-e", "--", f"{base}^{{commit}}")
        return base if known.exit_code == 0 else "HEAD"
    if not row.get("repo") or not row.get("base_commit"):
        raise UngradedError("the image's workdir has no repository, and the row names none")
    return (await trial.box.clone_repo(row["repo"], row["base_commit"])).commit


async def _reset_test_files(trial: Trial, base: str, test_patch: str) -> None:
    touched = {
        line.split("\t", 2)[2]
        for direction in ([], ["--reverse"])
        for line in await _git(
            trial, "apply", "--numstat", "-z", *direction, stdin=test_patch + "\n"
        )
    }
    old = await _git(trial, "ls-tree", "-r", "-z", "--name-only", base, "--", *touched)
    for name in touched.difference(old):
        with contextlib.suppress(errors.FileError):
            await trial.box.remove(f"./{name}", recursive=True)
    if old:
        await _git(trial, "checkout", base, "--", *old)


async def grade(trial: Trial) -> dict[str, Any]:
    row = trial.row
    if not row["FAIL_TO_PASS"] and not row["PASS_TO_PASS"]:
        raise UngradedError("the row names no tests")
    base = await _provide_repository(trial)
    if not await trial.apply(trial.patch, "the patch"):
        raise UngradedError("the patch does not apply")
    if test_patch := row.get("test_patch"):
        await _reset_test_files(trial, base, test_patch)
        if not await trial.apply(test_patch, "the test patch"):
            raise UngradedError("the test patch does not apply")

    run = await trial.box.run_tests(
        fail_to_pass=row["FAIL_TO_PASS"],
        pass_to_pass=row["PASS_TO_PASS"],
        strict=trial.strict or None,
        timeout=trial.timeout,
        on_output=trial.keep_output,
    )
    trial.check_ending(run)
    if set(run.tests.values()) <= {"missing"}:
        await trial.check_runner()
    return {"resolved": run.resolved, "tests": run.tests}
