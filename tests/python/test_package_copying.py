"""put and get in the Python package."""

import os
import stat

import pytest

from harness.trees import describe, plant
from sandboxd import errors
from sandboxd._methods import files


def test_a_tree_comes_back_as_it_went_in_however_often(sandbox, tmp_path):
    plant(tmp_path / "in")

    for _ in range(2):
        sandbox.put(tmp_path / "in", "tree")
        sandbox.get("tree", tmp_path / "out")

    assert describe(tmp_path / "out") == describe(tmp_path / "in")


def test_a_target_that_is_a_folder_or_ends_in_a_slash_contains_the_copy(sandbox, tmp_path):
    (tmp_path / "in").mkdir()
    (tmp_path / "in/tool").write_text("x")

    sandbox.put(tmp_path / "in", "place/")
    sandbox.put(tmp_path / "in/tool", "place")
    sandbox.get("place", f"{tmp_path}/out/")
    sandbox.get("place/tool", tmp_path / "out")

    assert set(describe(tmp_path / "out")) == {
        "tool",
        "place",
        "place/tool",
        "place/in",
        "place/in/tool",
    }


def test_get_keeps_no_setuid_bit_and_warns_of_what_it_leaves_out(sandbox, tmp_path):
    sandbox.exec("mkdir bits; install -m 6755 /bin/true bits/program; mkfifo bits/fifo")

    with pytest.warns(match="fifo"):
        sandbox.get("bits", tmp_path)

    assert os.listdir(tmp_path) == ["program"]
    assert stat.S_IMODE((tmp_path / "program").stat().st_mode) == 0o755


def test_get_follows_no_link_below_its_target(sandbox, tmp_path):
    (tmp_path / "outside").mkdir()
    sandbox.exec(f"mkdir trap; ln -s {tmp_path}/outside trap/way")
    sandbox.get("trap", tmp_path / "target")
    sandbox.exec("rm trap/way; mkdir trap/way; touch trap/way/planted")

    with pytest.raises(NotADirectoryError):
        sandbox.get("trap", tmp_path / "target")

    assert os.listdir(tmp_path / "outside") == []


@pytest.mark.parametrize("name", ["..", "../escaped", "/escaped", ""])
def test_get_refuses_a_name_that_only_a_lying_guest_could_give(
    sandbox, tmp_path, monkeypatch, name
):
    def lie(*arguments, honest=files.list_dir, **keywords):
        page = yield from honest(*arguments, **keywords)
        page.entries[0].name = name
        return page

    sandbox.write_file("lies/file", "")
    monkeypatch.setattr(files, "list_dir", lie)

    with pytest.raises(errors.ProtocolError):
        sandbox.get("lies", tmp_path / "target")

    assert set(describe(tmp_path)) == {"target"}


def test_a_failed_copy_raises_and_leaves_the_old_file(sandbox, tmp_path):
    (tmp_path / "file").write_text("old")

    with pytest.raises(errors.FileError, match="Permission"):
        sandbox.get("/etc/shadow", tmp_path / "file", user="nobody")
    with pytest.raises(errors.FileError, match="Permission"):
        sandbox.put(tmp_path, "/etc", user="nobody")

    assert describe(tmp_path) == {"file": ("-rw-r--r--", b"old")}
