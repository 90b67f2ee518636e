"""A name cannot steer the terminal through what sandboxd-eval and sandboxd-mcp say."""

import json
import subprocess

import pytest

NAME = "a\n\x1b[2J\x9b\u202e\u2066é"
ESCAPED = r"a\x0a\x1b[2J\x9b\u202e\u2066é"
ROW = {"instance_id": NAME, "repo": "a/b", "base_commit": "c", "patch": "x"}
EVAL = ["sandboxd-eval", "--predictions", "gold", "--report", "report.json", "--dataset"]


@pytest.mark.parametrize(
    "words",
    [
        [*EVAL, "rows.json", "--logs", f"{NAME}-logs"],
        [*EVAL, NAME],
        [*EVAL, "rows.json", NAME],
        ["sandboxd-mcp", "--socket", NAME],
        ["sandboxd-mcp", "--label", NAME],
    ],
)
def test_a_name_is_escaped(tmp_path, words):
    (tmp_path / "rows.json").write_text(json.dumps(ROW | {"FAIL_TO_PASS": [], "PASS_TO_PASS": []}))
    (tmp_path / NAME).write_text("{")

    done = subprocess.run(words, cwd=tmp_path, capture_output=True, text=True, check=False)

    assert ESCAPED in done.stderr
    assert (done.stdout + done.stderr).replace("\n", "").isprintable()
