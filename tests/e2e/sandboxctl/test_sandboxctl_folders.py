"""sandboxctl put and get, for folders."""

import json
import os
import random
import stat
import time

import pytest

from harness.trees import check_exclude, describe, plant


def test_a_tree_comes_back_as_it_went_in(sandboxctl, container, tmp_path):
    plant(tmp_path / "in")

    assert sandboxctl("put", container.task_id, tmp_path / "in", "tree").stderr == b""
    assert sandboxctl("get", container.task_id, "tree", tmp_path / "out").stderr == b""

    assert describe(tmp_path / "out") == describe(tmp_path / "in")


def test_a_tree_larger_than_one_listing_is_whole(sandboxctl, container, tmp_path):
    container.run("mkdir many; cd many; seq 10500 | xargs touch")

    assert sandboxctl("get", container.task_id, "many", tmp_path / "out").returncode == 0

    assert len(os.listdir(tmp_path / "out")) == 10500


def test_get_keeps_no_setuid_bit(sandboxctl, container, tmp_path):
    container.run("mkdir -m 2755 bits; install -m 6755 /bin/true bits/program")

    assert sandboxctl("get", container.task_id, "bits", tmp_path / "out").returncode == 0

    for path in (tmp_path / "out", tmp_path / "out/program"):
        assert stat.S_IMODE(path.stat().st_mode) == 0o755


@pytest.mark.parametrize("second", ["mkdir way; echo x >way/planted", "echo x >way"])
def test_a_link_from_an_earlier_get_leads_no_later_one_outside(
    sandboxctl, container, tmp_path, second
):
    outside, target = tmp_path / "outside", tmp_path / "target"
    outside.mkdir()
    (outside / "file").write_text("untouched")
    before = describe(outside)
    way = outside if second.startswith("mkdir") else outside / "file"
    name = f"trap{random.getrandbits(32)}"
    container.run(f"mkdir {name}; ln -s {way} {name}/way")
    assert sandboxctl("get", container.task_id, f"{name}/.", target).returncode == 0
    assert (target / "way").is_symlink()

    container.run(f"cd {name}; rm way; {second}")
    sandboxctl("get", container.task_id, f"{name}/.", target)

    assert describe(outside) == before


def test_what_cannot_be_copied_is_named_and_the_rest_arrives(sandboxctl, container, tmp_path):
    container.run("mkdir odd; mkfifo odd/fifo; echo x >odd/file")

    done = sandboxctl("get", container.task_id, "odd", tmp_path / "out")

    assert b"fifo" in done.stderr
    assert os.listdir(tmp_path / "out") == ["file"]


def test_a_refused_put_names_the_cause(sandboxctl, container, tmp_path):
    plant(tmp_path / "in")

    done = sandboxctl("put", container.task_id, tmp_path / "in", "/etc/tree", "--user", "nobody")

    assert done.returncode == 125
    assert b"Permission denied" in done.stderr


def test_a_copy_has_new_times_and_no_hard_links(sandboxctl, container, tmp_path):
    (tmp_path / "in").mkdir()
    (tmp_path / "in/a").write_text("same")
    (tmp_path / "in/b").hardlink_to(tmp_path / "in/a")
    for name in ("a", ""):
        os.utime(tmp_path / "in" / name, (1, 1))
    recently = time.time() - 60

    assert sandboxctl("put", container.task_id, tmp_path / "in", "dated").returncode == 0
    assert min(map(int, container.run("stat -c %Y dated dated/*").split())) > recently
    assert container.run("cd dated; stat -c %h a b; ln a c; touch -d @1 a b .") == "1\n1\n"
    done = sandboxctl("get", container.task_id, "dated", tmp_path / "out", "--json")

    counts = {"files": 3, "folders": 1, "links": 0, "bytes": 12, "skipped": 0}
    assert json.loads(done.stdout) == counts
    for name in "abc":
        path = tmp_path / "out" / name
        assert (path.read_text(), path.stat().st_nlink) == ("same", 1)
        assert path.stat().st_mtime > recently


def test_a_folder_that_was_there_keeps_its_mode(sandboxctl, container, tmp_path):
    for name, mode in (("in", 0o710), ("out", 0o751)):
        (tmp_path / name).mkdir(mode=mode)
    container.run("mkdir -m 1777 there")

    for remote in ("there", "not-there"):
        sandboxctl("put", container.task_id, tmp_path / "in", remote)
    sandboxctl("get", container.task_id, "there", tmp_path / "out")

    assert container.run("stat -c %a there not-there") == "1777\n710\n"
    assert stat.S_IMODE((tmp_path / "out").stat().st_mode) == 0o751


def test_each_failure_is_named_once_and_the_rest_arrives(sandboxctl, container, tmp_path):
    source, target = tmp_path / "in", tmp_path / "out"
    source.mkdir()
    for name in ("blocked1", "blocked2", "fine", "\udcff"):
        (source / name).write_text("x")
    os.mkfifo(source / "pipe")
    container.run("mkdir -p clash/blocked{1,2}/full")

    put = sandboxctl("put", container.task_id, source, "clash")
    assert container.read("clash/fine") == "x"
    container.run("cd clash; rm -r blocked*; touch blocked{1,2} $'\\xff'; mkfifo pipe")
    for name in ("blocked1", "blocked2"):
        (target / name).mkdir(parents=True)
    get = sandboxctl("get", container.task_id, "clash", target)

    assert sorted(os.listdir(target)) == ["blocked1", "blocked2", "fine"]
    for done in (put, get):
        assert (done.returncode, done.stderr.count(b"\n")) == (125, 4), done.stderr
        for words in (b"/blocked1", b"/blocked2", b"/pipe", b"not valid UTF-8"):
            assert words in done.stderr


def test_exclude_leaves_out_what_matches(sandboxctl, container, tmp_path):
    check_exclude(sandboxctl, container, tmp_path)
