"""The lint for the layers, on small trees."""

import subprocess
import sys

import pytest

from harness import ROOT


def lint(root, includes):
    for file, header in includes.items():
        (root / file).parent.mkdir(parents=True, exist_ok=True)
        (root / file).write_text(f'#include <stdio.h>\n#include "{header}"\n')
    command = [sys.executable, ROOT / "scripts/check_layers.py", root]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    return done.returncode, done.stderr


def test_includes_that_follow_the_layers_pass(tmp_path):
    includes = {
        "daemon/main.c": "daemon/backend/docker/docker.h",
        "daemon/backend/docker/docker.c": "daemon/backend/docker/api/engine.h",
        "daemon/backend/docker/api/engine.c": "daemon/backend/backend.h",
        "daemon/guest/io/pipe.c": "protocol/frame.h",
    }
    assert lint(tmp_path, includes) == (0, "")


@pytest.mark.parametrize(
    ("file", "header", "words"),
    [
        ("daemon/net/http.c", "daemon/backend/backend.h", "daemon/net may not"),
        ("daemon/check/host.c", "daemon/daemon.h", "daemon/check may not"),
        ("daemon/guest/main.c", "daemon/base/log.h", "daemon/guest may not"),
        ("daemon/methods/exec.c", "daemon/guest/io/pipe.h", "daemon/methods may not"),
        ("daemon/sandbox/pool.c", "daemon/backend/docker/docker.h", "only daemon/main.c"),
        ("daemon/backend/local/a.c", "daemon/backend/docker/docker.h", "only daemon/main.c"),
        ("daemon/net/http.c", "daemon/net/../rpc/call.h", "not a path from the top"),
        ("daemon/misc/a.c", "protocol/frame.h", "in no layer"),
    ],
)
def test_an_include_that_points_back_fails_with_its_line(tmp_path, file, header, words):
    status, output = lint(tmp_path, {file: header})
    assert status == 1
    assert output.startswith(f"{file}:2: ")
    assert words in output


def test_a_circle_between_folders_fails_with_each_step(tmp_path):
    includes = {
        "daemon/rpc/a.c": "daemon/rpc/b/b.h",
        "daemon/rpc/b/b.c": "daemon/rpc/c/c.h",
        "daemon/rpc/c/c.c": "daemon/rpc/a.h",
    }
    status, output = lint(tmp_path, includes)
    assert status == 1
    assert all(f"{file}:2 includes {header}" in output for file, header in includes.items())
