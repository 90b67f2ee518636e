"""The package as a user installs it, and the examples in its manual."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import sandboxd
from harness import ROOT, Repository
from harness.programs import online, run
from sandboxd._flags import _SETTINGS

UV = Path(sys.executable).with_name("uv")


def examples(page):
    return re.findall(r"^```python\n(.*?)^```", (ROOT / page).read_text(), re.MULTILINE | re.DOTALL)


def succeed(*words, cwd):
    done = subprocess.run(online(*words), cwd=cwd, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.fixture(scope="module", params=["wheel", "git"])
def installed(request, tmp_path_factory):
    """The bin folder of a clean venv that has only the package."""
    folder = tmp_path_factory.mktemp("install")
    source = shutil.copytree(ROOT / "client/python", folder / "checkout/client/python")
    if request.param == "wheel":
        succeed(UV, "build", "--wheel", "--out-dir", "dist", source, cwd=folder)
        [requirement] = folder.glob("dist/*.whl")
    else:
        Repository(folder / "checkout").commit({})
        requirement = f"git+file://{folder}/checkout#subdirectory=client/python"
    succeed(sys.executable, "-m", "venv", "--without-pip", "venv", cwd=folder)
    succeed(
        sys.executable,
        "-m",
        "pip",
        "--python",
        "venv/bin/python",
        "install",
        requirement,
        cwd=folder,
    )
    return folder / "venv/bin"


def test_the_installed_package_is_typed_and_runs_the_first_example(installed, tmp_path):
    succeed(installed / "python", "-c", examples("docs/guides/python.md")[0], cwd=tmp_path)

    assert list(installed.parent.glob("lib/*/site-packages/sandboxd/py.typed"))


@pytest.mark.parametrize(
    ("extra", "words"),
    [
        ("mcp", ["sandboxd-mcp"]),
        ("compose", ["python", "-c", "import sandboxd.compose"]),
        ("eval", ["sandboxd-eval", "--dataset=a", "--predictions=b", "--report=c"]),
        ("remote", ["python", "-c", "import sandboxd as s; s.Client('http://127.0.0.1:1').list()"]),
        *(
            (name, ["python", "-c", f"import sandboxd.integrations.{name}"])
            for name in ("inspect", "minisweagent", "deepagents", "harbor")
        ),
    ],
)
def test_a_missing_extra_names_what_to_install(installed, extra, words):
    done = subprocess.run([installed / words[0], *words[1:]], capture_output=True, check=False)

    assert done.returncode != 0
    assert f"pip install 'sandboxd[{extra}]'" in done.stderr.decode()


PAGES = [
    "README.md",
    "client/python/README.md",
    *(str(page.relative_to(ROOT)) for page in ROOT.glob("docs/**/*.md")),
]


@pytest.mark.parametrize(
    "code",
    [
        pytest.param(code, id=f"{page}-{number}")
        for page in sorted(PAGES)
        for number, code in enumerate(examples(page))
    ],
)
def test_an_example_in_the_manual_runs(code, tmp_path, request):
    if "from e2b" in code:
        request.getfixturevalue("e2b_key")
    succeed(sys.executable, "-c", code, cwd=tmp_path)


def test_the_orchestrator_runs_its_tasks(tmp_path):
    output = succeed(sys.executable, ROOT / "examples/orchestrator.py", cwd=tmp_path)

    assert output == "50 tasks, whose answers add up to 40425\n"


def test_the_rollouts_reward_only_the_true_fix(tmp_path, tasks):
    before = tasks()
    output = succeed(sys.executable, ROOT / "examples/rollouts.py", cwd=tmp_path)

    assert re.findall(r"reward (\d), commands 1,", output) == list("1000" * 4)
    assert tasks() == before


def test_the_version_and_the_flags_are_those_of_sandboxctl():
    flags = set(
        re.findall(r"^ .{5}--([a-z-]+)", run("sandboxctl", "create", "-h").stdout.decode(), re.M)
    )

    assert run("sandboxctl", "--version").stdout.decode().split()[1] == sandboxd.__version__
    assert flags - {name.replace("_", "-") for name in _SETTINGS} == {
        *("help", "version", "json", "socket", "timeout", "if-exists")
    }
