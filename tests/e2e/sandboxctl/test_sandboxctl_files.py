import json
import os
import random
import signal
import stat

import pytest

from harness.waiting import PATIENCE


@pytest.fixture
def put(backend_daemon, box):
    return lambda *words, **options: backend_daemon.sandboxctl(
        "put", box.task_id, *words, **options
    )


@pytest.fixture
def get(backend_daemon, box):
    return lambda *words: backend_daemon.sandboxctl("get", box.task_id, *words)


@pytest.mark.parametrize("size", [0, 1, 50 << 20])
def test_a_file_comes_back_as_it_went_in(put, get, tmp_path, size):
    data = random.Random(size).randbytes(size)
    (tmp_path / "in").write_bytes(data)
    assert json.loads(put(tmp_path / "in", "data", "--json").stdout)["size"] == size
    assert get("data", tmp_path / "out").returncode == 0
    assert (tmp_path / "out").read_bytes() == data


def test_a_dash_is_a_standard_stream(put, get):
    assert put("-", "piped", stdin=b"\xff\0").returncode == 0
    assert put("-", "piped", "--append", stdin=b"more").returncode == 0
    assert get("piped", "-").stdout == b"\xff\0more"


@pytest.mark.parametrize("folder", ["bin/", ".", "~"])
def test_put_into_a_folder_keeps_the_name_and_the_mode(put, box, tmp_path, folder):
    (tmp_path / "tool").write_text("#!/bin/sh\n")
    (tmp_path / "tool").chmod(0o751)
    assert put(tmp_path / "tool", folder).returncode == 0
    assert box.run(f"stat -c %a {folder}/tool") == "751\n"


def test_an_interrupted_put_leaves_the_old_content(backend_daemon, box):
    box.write("kept", "old")
    with backend_daemon.sandboxctl.start("put", box.task_id, "-", "kept") as job:
        job.stdin.write(b"x" * (2 << 20))
        job.stdin.flush()
        job.send_signal(signal.SIGINT)
        assert job.wait(PATIENCE) == 130
    assert box.read("kept") == "old"


def test_a_refused_put_reports_the_cause_and_not_its_input(put):
    done = put("-", "/etc/new", "--user", "nobody", stdin=b"x" * (4 << 20))
    assert (done.returncode, done.stderr.split()[-1]) == (125, b"(file_error)")


def test_put_onto_a_folder_names_the_remedy(put):
    done = put("-", "/tmp")
    assert done.returncode == 125
    assert b"end REMOTE with /" in done.stderr


@pytest.mark.parametrize(("remote", "complaint"), [("nope", b"nope"), ("/etc", b"Not a directory")])
def test_a_failed_get_changes_nothing(get, tmp_path, remote, complaint):
    (tmp_path / "a").write_text("old")
    done = get(remote, tmp_path / "a")
    assert done.returncode == 125
    assert complaint in done.stderr
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"a": "old"}


def test_get_writes_through_a_link_that_is_named_and_brings_the_mode(get, box, tmp_path):
    box.write("note", "new", mode="640")
    (tmp_path / "real").touch(0o600)
    (tmp_path / "link").symlink_to("real")
    assert get("note", tmp_path / "link").returncode == 0
    assert (tmp_path / "real").read_text() == "new"
    assert stat.S_IMODE((tmp_path / "real").stat().st_mode) == 0o640


def test_get_into_a_folder_follows_no_link_out_of_it(get, box, tmp_path):
    box.write("note", "new")
    (tmp_path / "outside").write_text("old")
    (tmp_path / "folder").mkdir()
    (tmp_path / "folder/note").symlink_to("../outside")
    assert get("note", tmp_path / "folder").returncode == 0
    assert (tmp_path / "folder/note").read_text() == "new"
    assert (tmp_path / "outside").read_text() == "old"


def test_get_writes_to_a_fifo_without_replacing_it(get, box, tmp_path):
    box.write("note", "new")
    os.mkfifo(tmp_path / "fifo")
    with open(os.open(tmp_path / "fifo", os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        assert get("note", tmp_path / "fifo").returncode == 0
        assert reader.read() == b"new"


def test_get_to_dev_stdout_adds_to_a_log(backend_daemon, box, tmp_path):
    box.write("note", "new")
    (tmp_path / "log").write_text("old ")
    words = ("get", box.task_id, "note", "/dev/stdout")
    with (
        (tmp_path / "log").open("ab") as log,
        backend_daemon.sandboxctl.start(*words, stdout=log) as job,
    ):
        assert job.wait(PATIENCE) == 0
    assert (tmp_path / "log").read_text() == "old new"
