"""diff leaves no change out in silence."""

import random
import re

import pytest

from harness.project import COMMIT, STATE, Project

SUBMODULE = f"git init -q sub; (cd sub; echo 1 >f; {COMMIT}); {COMMIT} 2>/dev/null"
LONG_AGO = "export GIT_COMMITTER_DATE='2001-01-01 00:00 +0000'"


def changes(project, **params):
    return project.box.call("diff", path=project.path, **params)


def names_in(patch):
    return re.findall(r"^diff --git a/(\S+)", patch, re.MULTILINE)


@pytest.mark.parametrize(
    ("change", "name"),
    [
        (f"{SUBMODULE}; echo 2 >sub/f", "sub"),
        (f"{SUBMODULE}; touch sub/new; git config diff.ignoreSubmodules all", "sub"),
        (f"{SUBMODULE}; (cd sub; echo 2 >f; {COMMIT})", "sub"),
        (f"{SUBMODULE}; rm -rf sub/.git", "sub"),
        ("git init -q new/nested; touch new/nested/f", "new/nested"),
        (f"git init -q 'n*'; (cd 'n*'; touch f; {COMMIT})", "n*"),
        ("mkdir -p new/hollow; touch new/f", "new/hollow"),
        ("echo '* text=auto' >.gitattributes; sed -i 's/$/\\r/' b", "b"),
        ("git config core.autocrlf input; printf 'x\\r\\n' >dos", "dos"),
        ("git config filter.x.clean 'head -20'; echo 'b filter=x' >.gitattributes; echo >>b", "b"),
    ],
)
def test_a_change_that_a_patch_cannot_hold_is_named(project, change, name):
    before = project.run(f"{change}; echo x >>a; {STATE}")

    result = changes(project, base="HEAD")

    assert "a" in names_in(result["patch"])
    [warning] = result["warnings"]
    assert warning.startswith(f"{name}: ") or f"'{name}'" in warning
    assert project.run(STATE) == before


@pytest.mark.parametrize(
    ("change", "names"),
    [
        (SUBMODULE, []),
        (f"{SUBMODULE}; rm -rf sub; mkdir sub", []),
        ("rm in/c", ["in/c"]),
        ("git update-index --assume-unchanged a b; echo x >>a; rm b", ["a", "b"]),
        ("git update-index --skip-worktree a b; echo x >>a; rm b", ["a", "b"]),
        ("git sparse-checkout set --sparse-index other; echo x >>a", ["a"]),
        ("git sparse-checkout set other; mkdir in; echo x | tee in/c >in/d", ["in/c", "in/d"]),
        ("touch in/.sandboxd-0123456789abcdef .sandboxd-notes; git add in", [".sandboxd-notes"]),
    ],
)
def test_the_patch_holds_just_what_changed(project, change, names):
    project.run(change)

    result = changes(project, base="HEAD")

    assert (names_in(result["patch"]), result["warnings"]) == (names, [])
    assert result["base"] == project.run("git rev-parse HEAD").strip()


def test_a_folder_that_cannot_be_read_is_named(new_container):
    project = Project(new_container(user="nobody"))
    project.run("mkdir locked; touch locked/f; chmod 0 locked")

    assert "locked" in "".join(changes(project)["warnings"])


@pytest.mark.parametrize(
    "work",
    [
        f"echo x >>a; {COMMIT}; echo y >>a; {COMMIT}",
        f"rm -r .git/logs; git config core.logAllRefUpdates false; echo x >>a; {COMMIT}",
        f"git checkout -qb fix; echo x >>a; {COMMIT} --amend",
    ],
)
def test_commits_in_a_repository_that_was_not_cloned_are_told_with_their_base(project, work):
    project.run(f"rm -rf .git; git init -q; {LONG_AGO}; {COMMIT}; echo old >>b; {COMMIT}")
    start = changes(project)
    assert start["warnings"] == []
    project.run(work)

    result = changes(project)

    [warning] = result["warnings"]
    assert (result["patch"], warning.split()[-1]) == ("", start["base"])
    assert names_in(changes(project, base=start["base"])["patch"]) == ["a"]


def test_sandboxctl_shows_the_warnings(sandboxctl, container):
    project = Project(container)
    project.run("git init -q nested")

    result = sandboxctl("diff", container.task_id, "-C", project.path)

    assert (result.stdout, b"warning: nested: " in result.stderr) == (b"", True)


EDITS = [
    "mkdir -p $(dirname {new}); seq {number} >{new}",
    "mkdir -p $(dirname {new}); mv {old} {new}",
    "mkdir -p $(dirname {new}); ln -s {old} {new}",
    "mkdir -p $(dirname {new}); printf '\\0\\377{number}' >{new}",
    "mkdir -p $(dirname {new}); touch {new}",
    "mkdir -p {new}",
    "git init -q {new} && echo {number} >{new}/f",
    f"git init -q {{new}} && (cd {{new}}; touch f; {COMMIT})",
    "rm -r {old}",
    "rm -r {old}; mkdir {old}; echo {number} >{old}/f",
    "chmod +x {old}",
    "sed -i 's/$/\\r/' {old}",
    "sed -i '{number}d; 2s/^/-- /; 3s/^/++ /; 5s/.*//' {old}",
    "printf 'no newline' >>{old}",
    "head -c {number}00 /bin/true >>{old}",
    "git update-index --assume-unchanged {old}; echo {number} >>{old}",
    "git add --all",
    "echo {number} >>sub/f",
]
# A line for each file, link and empty folder: its name, a tab, and all that git keeps of it.
TREE = r"""find * -name .git -prune -o -type l -printf '%p\t%l\n' \
    -o -type d -empty -printf '%p\t\n' -o -type f -printf '%p\t%m ' -exec md5sum {} ';'"""


@pytest.mark.parametrize("seed", range(8))
def test_random_edits_reach_a_clean_sandbox_or_a_warning_names_them(project, container, seed):
    choose = random.Random(seed)
    clean = Project(container)
    for each in (project, clean):
        each.run(f"{LONG_AGO}; rm -rf .git; git init -q; {SUBMODULE}")
    names, script = ["a", "b", "in/c"], []
    for number in range(1, 16):
        new = choose.choice(["", "in/", "x/y/"]) + choose.choice(["n", "é", "'s p'"]) + str(number)
        edit = choose.choice(EDITS)
        script.append(edit.format(old=choose.choice(names), new=new, number=number))
        names += [new] * ("{new}" in edit)
    wanted = project.run("\n".join([*script, TREE]))

    result = changes(project, encoding="base64")
    applied = clean.apply(result["patch"], encoding="base64")

    assert applied["applied"], applied["output"]
    named = [warning.split(": ")[0] for warning in result["warnings"]]
    for line in set(wanted.splitlines()) ^ set(clean.run(TREE).splitlines()):
        name = line.split("\t")[0]
        is_named = any(f"{name}/".startswith(f"{folder}/") for folder in named)
        # A folder that deletions have emptied is not made, or goes with them.
        was_emptied = line.endswith("\t") and name == "in"
        assert is_named or was_emptied, script


def test_an_image_without_find_or_stat_is_told_what_it_misses(new_container):
    project = Project(new_container())
    project.run("rm /usr/bin/find /usr/bin/stat; mkdir new")

    applied = project.apply("--- a/a\n+++ b/a\n@@ -1,2 +1,2 @@\n-1\n+x\n 2\n")

    assert (applied["applied"], "cannot run stat" in applied["output"]) == (True, True)
    assert "cannot run find" in changes(project)["warnings"][0]
