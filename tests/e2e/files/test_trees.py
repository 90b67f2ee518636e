"""`stat`, `list_dir`, `make_dir`, `make_link` and `remove`, and bursts of file calls."""

import base64
import secrets

import pytest

from harness import refused

NEST = """
import os, sys
for _ in range(int(sys.argv[1])):
    open("z", "w").close()
    os.mkdir(sys.argv[2])
    os.chdir(sys.argv[2])
"""


def new_folder(box):
    """In memory, where any depth and any time can be had."""
    path = f"/dev/shm/{secrets.token_hex(6)}"
    box.run(["mkdir", "-m", "777", path])
    return path


@pytest.fixture
def folder(box):
    return new_folder(box)


def pages(box, path, **params):
    page = {"cursor": None}
    while "cursor" in page:
        page = box.call("list_dir", path=path, cursor=page["cursor"], **params)
        yield page["entries"]


def names(box, path, **params):
    return [entry["name"] for page in pages(box, path, **params) for entry in page]


def test_stat_describes_a_file(box, folder):
    box.run("printf abc >f; chmod 4750 f; touch -d '2001-02-03 04:05:06.7899Z' f", cwd=folder)
    assert box.call("stat", path=f"{folder}/f") == {
        "type": "file",
        "size": 3,
        "mode": "4750",
        "modified_at": "2001-02-03T04:05:06.789Z",
        "target": None,
    }


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("mkdir -m 007 x", {"type": "dir", "mode": "007"}),
        ("mkfifo x", {"type": "other", "target": None}),
        ("ln -s x x", {"type": "symlink", "target": "x"}),
        (r"ln -s $'a\xff' x", {"target": "a\ufffd", "inexact": True}),
        ("touch -d @99999999999999999 x", {"modified_at": "9999-12-31T23:59:59.000Z"}),
        ("touch -d @-99999999999999999 x", {"modified_at": "1970-01-01T00:00:00.000Z"}),
    ],
)
def test_stat_and_list_dir_agree_on_odd_files(box, folder, command, expected):
    box.run(command, cwd=folder)
    status = box.call("stat", path=f"{folder}/x")
    assert expected.items() <= status.items()
    assert box.call("list_dir", path=folder) == {"entries": [{"name": "x", **status}]}


@pytest.mark.parametrize("limit", [1, 2, 3, 9, 10])
def test_pages_are_full_and_a_folder_comes_just_before_its_content(box, folder, limit):
    box.run("mkdir -p a/b a/e; touch B a/b/c a/b.c a-b a.b é; ln -s a link", cwd=folder)
    expected = ["B", "a", "a/b", "a/b/c", "a/b.c", "a/e", "a-b", "a.b", "link", "é"]
    found = [[e["name"] for e in page] for page in pages(box, folder, recursive=True, limit=limit)]
    assert found == [expected[i : i + limit] for i in range(0, len(expected), limit)]
    assert names(box, folder, limit=limit) == [name for name in expected if "/" not in name]
    assert names(box, f"{folder}/link", limit=limit) == ["b", "b.c", "e"]


def test_paging_goes_past_names_that_are_not_utf8(box, folder):
    box.run(r"mkdir $'\xfe'; touch $'\xfe/a' $'\xff' z", cwd=folder)
    found = [page[0] for page in pages(box, folder, recursive=True, limit=1)]
    assert [(entry["name"], entry.get("inexact")) for entry in found] == [
        ("z", None),
        ("\ufffd", True),
        ("\ufffd/a", True),
        ("\ufffd", True),
    ]


@pytest.mark.parametrize("change", ["rm -r a", "mv a 0; ln -s 0 a"])
def test_paging_goes_on_when_the_last_entry_is_gone(box, folder, change):
    box.run("mkdir a; touch a/1 a/2 b", cwd=folder)
    cursor = box.call("list_dir", path=folder, recursive=True, limit=2)["cursor"]
    box.run(change, cwd=folder)
    page = box.call("list_dir", path=folder, recursive=True, cursor=cursor)
    assert [entry["name"] for entry in page["entries"]] == ["b"]


def test_a_page_of_long_names_ends_early(box, folder):
    name = "d" * 250
    box.run(["python3", "-c", NEST, "100", name], cwd=folder)
    found = list(pages(box, folder, recursive=True))
    folders = ["/".join([name] * depth) for depth in range(1, 101)]
    files = [f"{name}/" * depth + "z" for depth in reversed(range(100))]
    assert len(found) > 1
    assert [entry["name"] for page in found for entry in page] == folders + files


@pytest.mark.parametrize(
    ("param", "value"),
    [("limit", 0), ("cursor", "?"), ("cursor", ""), ("cursor", base64.b64encode(b"a/..").decode())],
)
def test_list_dir_refuses_a_bad_limit_or_cursor(box, param, value):
    with refused("invalid_params", param=param):
        box.call("list_dir", path=".", **{param: value})


def test_make_dir_makes_parents_and_applies_its_mode_exactly(box, folder):
    box.call("make_dir", path=f"{folder}/a/b/", mode="2777")
    box.call("make_dir", path=f"{folder}/a/b")
    box.call("make_dir", path=f"{folder}/c")
    assert box.run("stat -c %a a a/b c", cwd=folder).split() == ["755", "2777", "755"]
    box.call("make_dir", path=f"{folder}/a/b", mode="500")
    assert box.run("stat -c %a a/b", cwd=folder) == "500\n"


def test_make_link_makes_parents_and_keeps_its_target_as_given(box, folder):
    box.call("make_link", path=f"{folder}/a/b/link", target="~/..//$x")
    assert box.run("readlink a/b/link", cwd=folder) == "~/..//$x\n"


@pytest.mark.parametrize(
    ("method", "path", "errno"),
    [
        ("stat", "missing", "ENOENT"),
        ("stat", "loop/x", "ELOOP"),
        ("list_dir", "missing", "ENOENT"),
        ("list_dir", "fifo", "ENOTDIR"),
        ("list_dir", "loop", "ELOOP"),
        ("make_dir", "full/file", "EEXIST"),
        ("make_dir", "dangling", "EEXIST"),
        ("make_dir", "full/file/x", "ENOTDIR"),
        ("make_dir", "loop", "ELOOP"),
        ("make_link", "full", "EEXIST"),
        ("make_link", "dangling", "EEXIST"),
        ("make_link", "loop/x", "ELOOP"),
        ("remove", "missing", "ENOENT"),
        ("remove", "full", "ENOTEMPTY"),
        ("remove", "full/file/", "ENOTDIR"),
        ("remove", "full/.", "EINVAL"),
        ("remove", "full/../", "EINVAL"),
        ("remove", "loop/x", "ELOOP"),
    ],
)
def test_a_path_that_will_not_do_is_a_file_error(box, folder, method, path, errno):
    box.run("mkdir full; touch full/file; mkfifo fifo; ln -s loop; ln -s no dangling", cwd=folder)
    target = {"target": "x"} if method == "make_link" else {}
    with refused("file_error", folder, errno=errno):
        box.call(method, path=f"{folder}/{path}", **target)


@pytest.mark.parametrize("path", ["/", "//", "/tmp/.."])
def test_remove_refuses_the_root(container, path):
    with refused("file_error", "root", errno="EINVAL", path="/"):
        container.call("remove", path=path, recursive=True)


def test_remove_leaves_the_content_of_a_mount_point(container):
    folder = new_folder(container)
    with refused("file_error", "mount point", errno="EBUSY"):
        container.call("remove", path="/dev/shm", recursive=True)
    assert container.exists(folder)


@pytest.mark.parametrize("path", ["tree", "tree/link", "tree/link/"])
def test_remove_never_follows_a_link(box, folder, path):
    box.run("mkdir -p kept tree/a; touch kept/file tree/a/f; ln -s ../kept tree/link", cwd=folder)
    box.call("remove", path=f"{folder}/{path}", recursive=True)
    left = ["kept", "kept/file"] + ([] if path == "tree" else ["tree", "tree/a", "tree/a/f"])
    assert names(box, folder, recursive=True) == left


def test_remove_takes_a_very_deep_or_wide_tree(container):
    box, folder = container, new_folder(container)
    box.run(["python3", "-c", NEST, "5000", "d"], cwd=folder)
    box.run("seq 34000 | xargs touch", cwd=folder)
    box.call("remove", path=folder, recursive=True)
    assert not box.exists(folder)


def test_remove_takes_a_tree_of_the_image(new_container):
    box = new_container()
    box.call("remove", path="/usr/share/perl5", recursive=True)
    assert not box.exists("/usr/share/perl5")


def test_remove_takes_the_users_own_locked_folders(container):
    folder = new_folder(container)
    command = "mkdir -p t/a/b; touch t/a/b/f; chmod 0 t/a/b; chmod 500 t/a t"
    container.run(command, cwd=folder, user="nobody")
    container.call("remove", path=f"{folder}/t", recursive=True, user="nobody")
    assert names(container, folder) == []


def test_tree_calls_have_the_users_rights(container):
    folder = new_folder(container)
    container.run("mkdir -m 777 t; mkdir -m 700 t/secret; touch t/secret/f", cwd=folder)
    secret = f"{folder}/t/secret"
    for method, params, culprit in [
        ("stat", {"path": f"{secret}/f"}, f"{secret}/f"),
        ("list_dir", {"path": folder, "recursive": True}, secret),
        ("make_dir", {"path": f"{secret}/d"}, f"{secret}/d"),
        ("make_link", {"path": f"{secret}/l", "target": "x"}, f"{secret}/l"),
        ("remove", {"path": f"{folder}/t", "recursive": True}, secret),
    ]:
        with refused("file_error", errno="EACCES", path=culprit):
            container.call(method, user="nobody", **params)
    container.call("make_link", path=f"{folder}/new/link", target="x", user="nobody")
    assert container.run("stat -c %U new new/link", cwd=folder).split() == ["nobody"] * 2
