"""apply_patch and diff."""

import base64
import json

import pytest

from harness import refused
from harness.project import COMMIT, STATE, Project


@pytest.mark.parametrize(
    ("change", "files"),
    [
        ("echo x >>a", ["a"]),
        ("rm -r in", ["in/c"]),
        ("mkdir -p new/deep; echo x >'new/deep/€ -x\\y'", ["new/deep/€ -x\\y"]),
        ("touch empty; chmod +x a", ["a", "empty"]),
        ("head -c 3000 /bin/true >binary", ["binary"]),
        ("rm a; ln -s b a", ["a"]),
        ("rm -r in; echo x >in", ["in", "in/c"]),
        ("printf 'caf\\xe9\\r\\ntrailing ' >a", ["a"]),
    ],
)
def test_a_diff_applies_to_give_the_same_bytes(project, change, files):
    tree = STATE.replace("find .", "find . -name .git -prune -o")
    wanted = project.run(f"{change}; {tree}")
    patch = project.patch_of(":", encoding="base64")

    result = project.apply(patch, encoding="base64")

    assert (result["applied"], result["method"], sorted(result["files"])) == (True, "git", files)
    assert project.run(tree) == wanted


def test_diff_only_reads_the_repository_and_heeds_no_display_setting(project):
    project.run("git config diff.noprefix true; git config color.ui always; echo 'x*' >.gitignore")
    project.run("echo staged >>a; git add a; echo new >new; touch x-ignored")
    before = project.run(STATE)

    patch = project.diff()

    assert project.run(STATE) == before
    assert [line for line in patch.splitlines() if line.startswith("+++")] == [
        f"+++ b/{name}" for name in (".gitignore", "a", "new")
    ]


def test_diff_is_since_the_clone_even_after_commits(box, project):
    clone = f"{project.path}-clone"
    box.call("clone_repo", repo=project.path, path=clone)
    box.run(f"echo committed >>a; {COMMIT}", cwd=clone)

    assert "+committed" in box.call("diff", path=clone)["patch"]
    assert box.call("diff", path=clone, base="HEAD")["patch"] == ""


def test_a_diff_is_never_altered_or_cut(project):
    project.run("printf 'caf\\xe9\\n' >a")
    with refused("file_error", "base64", errno="EILSEQ"):
        project.diff()

    project.run("seq 2500000 >a")
    with refused("too_large", limit=16 << 20):
        project.diff()


def test_diff_names_what_is_wrong(box, project):
    with refused("git_error", "not a git repository"):
        box.call("diff", path=f"{project.path}/in")
    with refused("git_error", "nope"):
        project.diff(base="nope")
    with refused("invalid_params", param="base"):
        project.diff(base="--output=x")


def test_a_patch_without_its_final_newline_applies(project):
    assert project.apply(project.patch_of("echo x >>a").rstrip("\n"))["applied"]
    assert project.run("tail -1 a") == "x\n"


def test_a_rename_names_both_files(project):
    patch = project.run("git mv a moved; git diff --cached -M; git reset -q --hard")

    assert sorted(project.apply(patch)["files"]) == ["a", "moved"]


@pytest.mark.parametrize("patch", ["", " \n"])
def test_an_empty_patch_is_invalid(project, patch):
    with refused("invalid_params", param="patch"):
        project.apply(patch)


@pytest.mark.parametrize("fuzzy", [False, True])
@pytest.mark.parametrize("kind", ["second file", "prose", "outside"])
def test_a_patch_that_does_not_apply_changes_nothing(project, fuzzy, kind):
    patch = {
        "second file": project.patch_of("echo x >>a; sed -i s/110/theirs/ b"),
        "prose": "Here is the fix that you asked for.",
        "outside": "--- /dev/null\n+++ b/../escaped\n@@ -0,0 +1 @@\n+x\n",
    }[kind]
    project.run("sed -i s/110/ours/ b; echo staged >>in/c; git add in; touch untracked")
    before = project.run(STATE)

    result = project.apply(patch, fuzzy=fuzzy)

    assert (result["applied"], result["method"], result["files"]) == (False, None, [])
    assert result["output"]
    assert project.run(STATE) == before
    assert not project.box.exists("/tmp/escaped")


@pytest.mark.parametrize("method", ["git", "patch"])
def test_fuzzy_applies_where_the_context_has_changed(project, method):
    patch = project.patch_of("sed -i s/^10$/theirs/ a")
    if method == "patch":
        patch = patch[patch.index("--- ") :]
    project.run("sed -i s/^8$/ours/ a; touch untracked")
    index = project.run("md5sum .git/index")
    assert not project.apply(patch)["applied"]

    result = project.apply(patch, fuzzy=True)

    assert (result["applied"], result["method"], result["files"]) == (True, method, ["a"])
    assert project.run("sed -n 8,10p a; ls; md5sum .git/index") == (
        f"ours\n9\ntheirs\na\nb\nin\nuntracked\n{index}"
    )


def fuzzy_part(old, new):
    return f"--- a/a\n+++ b/a\n@@ -3,5 +3,5 @@\n wrong\n 4\n-{old}\n+{new}\n 6\n 7\n"


def test_fuzzy_applies_a_part_that_builds_on_an_earlier_one(project):
    result = project.apply(fuzzy_part(5, "x") + fuzzy_part("x", "y"), fuzzy=True)

    assert (result["applied"], result["method"]) == (True, "patch")
    assert project.run("sed -n 5p a") == "y\n"


@pytest.mark.parametrize("fuzzy", [False, True])
def test_a_failed_patch_gives_folders_back(project, fuzzy):
    patch = project.patch_of("rm -r in")
    if fuzzy:
        patch += fuzzy_part(5, "x") + fuzzy_part("nowhere", "y")
    else:
        for name in ("empty", "b/below"):
            header = f"diff --git a/{name} b/{name}\nnew file mode 100644\n"
            patch += f"{header}--- /dev/null\n+++ b/{name}\n@@ -0,0 +1 @@\n+x\n"
    before = project.run(f"mkdir empty; chmod 700 in; {STATE}")

    assert not project.apply(patch, fuzzy=fuzzy)["applied"]
    assert project.run(STATE) == before


def test_a_patch_is_relative_to_its_path_even_inside_a_repository(box, project):
    patch = "diff --git a/c b/c\n--- a/c\n+++ b/c\n@@ -4,2 +4,2 @@\n 4\n-5\n+five\n"

    assert box.call("apply_patch", path=f"{project.path}/in", patch=patch)["applied"]
    assert project.run("tail -1 in/c") == "five\n"


@pytest.mark.parametrize("obstacle", ["full disk", "locked folder"])
def test_a_patch_that_fails_halfway_is_undone(new_container, obstacle):
    box = new_container(profile="strict", tmpfs=["/small:size=1m"])
    project = Project(box, "/small/project")
    patch = project.patch_of(
        "echo x >>a; rm b; mkdir -p added/deep; touch added/deep/f; echo x >>in/c"
    )
    if obstacle == "full disk":
        patch += "--- /dev/null\n+++ b/large\n@@ -0,0 +1 @@\n+" + "x" * (2 << 20) + "\n"
    else:
        project.run("chmod 555 in")
    before = project.run(STATE)

    assert not project.apply(patch)["applied"]
    assert project.run(STATE) == before


def test_sandboxctl_clones_patches_and_diffs(sandboxctl, container, tmp_path):
    source = Project(container)
    patch = base64.b64decode(source.patch_of("printf '\\xe9\\n' >>a", encoding="base64"))
    (tmp_path / "patch").write_bytes(patch)

    def run(command, *words, **options):
        return sandboxctl(command, container.task_id, *words, "-C", "by-cli", **options)

    assert run("clone", source.path).stdout.decode() == source.run("git rev-parse HEAD")
    assert run("apply", "-", stdin=patch).stdout == b"a\n"
    assert run("diff").stdout == patch
    again = run("apply", tmp_path / "patch", "--json")
    assert (again.returncode, json.loads(again.stdout)["applied"]) == (1, False)
