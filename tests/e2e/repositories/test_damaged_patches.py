"""Patches as models write them and editors save them. No line is dropped in silence."""

import base64

import pytest

from harness.project import COMMIT, STATE, Project

NEW = "--- /dev/null\n+++ b/new\n@@ -0,0 +1,{} @@\n+1\n+2\n+3\n+4\n"
EDIT = "--- a/a\n+++ b/a\n@@ -2,{} +2,{} @@\n 2\n-3\n+x\n 4\n-5\n+y\n 6\n"
LATER = "@@ -14,{} +14,{} @@\n 14\n-15\n+z\n 16\n"
EMPTY = "diff --git a/empty b/empty\nnew file mode 100644\nindex 0000000..e69de29\n"
BINARY = (
    "diff --git a/image b/image\nnew file mode 100644\nindex 0000000..1234567\n"
    "Binary files /dev/null and b/image differ\n"
)
RIGHT = EDIT.format(5, 5) + LATER.format(3, 3) + NEW.format(4)
RESULT = "1 2 x 4 y 6 7 8 9 10 11 12 13 14 z 16 17 18 19 20 1 2 3 4"


def result_of(project):
    return " ".join(project.run("cat a new").split())


@pytest.mark.parametrize(
    "counts",
    [
        (5, 5, 3, 3, 2),
        (5, 5, 3, 3, 9),
        (5, 5, 3, 3, 0),
        (3, 3, 3, 3, 4),
        (4, 4, 3, 3, 4),
        (9, 2, 3, 3, 4),
        (5, 5, 1, 1, 4),
        (5, 5, 4, 4, 4),
    ],
)
def test_a_miscounted_hunk_is_refused_and_fuzzy_takes_all_of_it(project, counts):
    patch = (EDIT + LATER + NEW).format(*counts) + "\nThat is all.\n"

    exact = project.apply(patch)

    assert (exact["applied"], "miscounted" in exact["output"]) == (False, True)
    assert project.apply(patch, fuzzy=True)["applied"]
    assert result_of(project) == RESULT


def test_a_recounted_file_may_lack_its_last_newline(project):
    patch = NEW.format(2) + "\\ No newline at end of file"

    assert project.apply(patch, fuzzy=True)["applied"]
    assert project.run("cat new") == "1\n2\n3\n4"


@pytest.mark.parametrize(
    "patch",
    [
        f"Here:\n- a fix\n```diff\n{RIGHT}```\nIt does:\n- this\n---\n",
        f"{RIGHT}\n- Fixes this\n- `that` too\n",
        f"{RIGHT}-- \n2.39.5\n\nFrom 0 Mon Sep 17 00:00:00 2001\n\n+1 for this\n",
        RIGHT.replace("@@ -14", "\n@@ -14"),
        "".join(f"  {line}\n" for line in RIGHT.splitlines()),
    ],
    ids=["fenced", "list", "mail", "spaced", "indented"],
)
def test_prose_around_a_patch_is_no_part_of_it(project, patch):
    assert project.apply(patch)["applied"]
    assert result_of(project) == RESULT


@pytest.mark.parametrize("fuzzy", [False, True])
@pytest.mark.parametrize(
    ("patch", "cause"),
    [
        (NEW.format(4) + "5\n+6\n", "line 9"),
        (NEW.format(4) + "\n+6\n", "does not start with +"),
        (EDIT.format(5, 5) + "@@ ... @@\n 14\n-15\n+z\n", "in no hunk"),
        ("--- a/b\n+++ b/b\n@@\n-101\n+x\n" + RIGHT, "in no hunk"),
        (EMPTY.replace("file", "fiel") + RIGHT, "damaged"),
        (BINARY, "binary"),
        ("\033[1m--- a/b\033[m\n" + RIGHT, "colour codes"),
    ],
)
def test_a_change_that_would_be_skipped_refuses_the_patch(project, fuzzy, patch, cause):
    before = project.run(STATE)

    result = project.apply(patch, fuzzy=fuzzy)

    assert not result["applied"]
    assert cause in result["output"]
    assert project.run(STATE) == before


def test_changed_lines_that_look_like_a_header_are_changes(project):
    project.run("printf -- '-- old\\n2\\n3\\n' >sql")
    patch = "--- a/sql\n+++ b/sql\n@@ -1 +1 @@\n--- old\n+++ new\n@@ -3 +3 @@\n-3\n+x\n"

    assert project.apply(patch, fuzzy=True)["applied"]
    assert project.run("cat sql") == "++ new\n2\nx\n"


def test_a_byte_order_mark_hides_no_file(project):
    patch = f"\ufeff{EMPTY}\ufeff{EMPTY.replace('empty', 'joined')}"

    assert project.apply(patch)["files"] == ["empty", "joined"]


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "utf-16-be"])
def test_utf_16_is_named(project, encoding):
    result = project.apply(base64.b64encode(RIGHT.encode(encoding)).decode(), encoding="base64")

    assert (result["applied"], "UTF-16" in result["output"]) == (False, True)


def test_crlf_is_named_and_fuzzy_takes_it(project):
    patch = RIGHT.replace("\n", "\r\n")

    exact = project.apply(patch)

    assert (exact["applied"], "CRLF" in exact["output"]) == (False, True)
    assert project.apply(patch, fuzzy=True)["applied"]
    assert project.run("sed -n 3p a; cat new") == "x\n1\n2\n3\n4\n"


@pytest.mark.parametrize(
    "line", ["new file mode 644", "new file mode", "new file mode 10064x", "new file 100644"]
)
def test_a_damaged_mode_is_a_result_and_fuzzy_gets_past_it(project, line):
    patch = f"diff --git a/new b/new\n{line}\nindex 0000000..94ebaf9\n{NEW.format(4)}"

    if not project.apply(patch)["applied"]:
        assert project.apply(patch, fuzzy=True)["applied"]

    assert project.run("cat new; git status --short") == "1\n2\n3\n4\n?? new\n"


@pytest.mark.parametrize("entry", [BINARY, "Binary files a/image and b/image differ\n"])
def test_fuzzy_leaves_out_a_binary_file_without_content_and_says_so(project, entry):
    assert not project.apply(entry + RIGHT)["applied"]

    result = project.apply(entry + RIGHT, fuzzy=True)

    assert (result["applied"], sorted(result["files"])) == (True, ["a", "new"])
    assert "image differ" in result["output"]
    assert project.run("ls") == "a\nb\nin\nnew\n"


@pytest.mark.parametrize("method", ["git", "patch"])
def test_patched_files_keep_their_owners_and_permissions(project, method):
    patch = project.run(
        "sed -i s/^10$/x/ a; chmod +x b; git mv in/c in/€; git diff HEAD -M; git reset -q --hard"
    )
    if method == "patch":
        patch = patch.replace(" 7\n", " wrong\n").replace("\nindex ", "\nindex 1")
    project.run("chmod 600 a; chmod 660 b; chown 12:34 a b; chown -R 56:78 in")

    assert project.apply(patch, fuzzy=True)["method"] == method
    assert project.run("stat -c '%u:%g %a' a b in in/€").splitlines() == [
        "12:34 600",
        "12:34 770",
        "56:78 755",
        "56:78 644",
    ]


def test_an_owner_that_cannot_be_kept_is_told(new_container):
    project = Project(new_container(user="nobody"), user="root")
    project.run("chmod -R a+w .")

    result = project.apply(EDIT.format(5, 5))

    assert (result["applied"], "could not keep its owner" in result["output"]) == (True, True)


def test_fuzzy_patches_a_file_that_is_ignored(project):
    project.run(f"git rm -q --cached a; echo a >.gitignore; {COMMIT}; sed -i s/^2$/ours/ a")

    assert project.apply(EDIT.format(5, 5), fuzzy=True)["files"] == ["a"]
    assert project.run("sed -n 2,3p a") == "ours\nx\n"
