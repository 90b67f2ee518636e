"""sandboxctl put and get, for folders."""

import os
import random
import stat

import pytest

from harness.trees import describe, plant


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
