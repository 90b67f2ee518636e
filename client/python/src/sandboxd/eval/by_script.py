"""Grading as the official harness does: the row's script, and the swebench package's verdict."""

import asyncio
from typing import Any

from sandboxd._extras import needs
from sandboxd.eval.trial import Trial, UngradedError

with needs("eval"):
    from swebench.harness.grading import get_eval_report, get_logs_eval
    from swebench.harness.utils import make_test_spec

_SCRIPT = "/tmp/eval.sh"


def _has_passed(test: str, statuses: dict[str, str]) -> bool:
    if test in statuses or test.count("[") <= test.count("]"):
        return statuses.get(test) == "PASSED"
    # It was cut off inside its brackets.
    return {status for name, status in statuses.items() if name.startswith(test)} == {"PASSED"}


async def grade(trial: Trial) -> dict[str, Any]:
    spec = make_test_spec({"repo": "", "version": "", "eval_type": "pass_and_fail", **trial.row})
    if any(spec.image_assets.get(key) for key in ("patch", "test_patch")):
        raise UngradedError("the row's image_assets would have to be downloaded")
    if not await trial.apply(trial.patch, "the patch"):
        # The official harness accepts a patch that the work tree already has.
        reverse = await trial.git("apply", "--check", "--reverse", stdin=trial.patch)
        if reverse.exit_code != 0:
            raise UngradedError("the patch does not apply")

    await trial.box.write_file(_SCRIPT, spec.eval_script)
    run = await trial.box.exec(
        ["/bin/bash", _SCRIPT],
        merge_stderr=True,
        timeout=trial.timeout,
        on_output=trial.keep_output,
    )
    trial.check_ending(run)
    if run.reason != "exited":
        raise UngradedError("the script was killed")

    prediction = {"instance_id": spec.instance_id, "model_patch": trial.patch}
    reports = await asyncio.to_thread(get_eval_report, spec, prediction, trial.output_path, True)
    report = reports[spec.instance_id]
    if report.get("infra_failure"):
        raise UngradedError(f"the tests could not run: {report.get('infra_failure_reason')}")
    if "tests_status" not in report:
        await trial.check_runner()
    outcome = {"resolved": report["resolved"], "tests_status": report.get("tests_status")}
    if trial.strict and report["resolved"]:
        statuses, _ = await asyncio.to_thread(get_logs_eval, spec, trial.output_path)
        tests = trial.row["FAIL_TO_PASS"] + trial.row["PASS_TO_PASS"]
        not_passed = [test for test in tests if not _has_passed(test, statuses)]
        outcome |= {"resolved": not not_passed, "not_passed": not_passed}
    return outcome
