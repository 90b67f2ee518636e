"""`write_file` and `read_file`."""

import base64
import hashlib
import random
import secrets

import pytest

from harness import Box, refused, wait_until

MIB = 1 << 20


def new_folder(box):
    """A new folder that any user may write to."""
    path = f"/tmp/{secrets.token_hex(6)}"
    box.run(["mkdir", "-m", "777", path])
    return path


@pytest.fixture
def folder(box):
    return new_folder(box)


def start_write(box, path, **params):
    return box.client.start(
        "write_file", task_id=box.task_id, path=path, stream_input=True, **params
    )


def listing(box, folder):
    return box.run(["ls", "-A", folder]).split()


@pytest.mark.parametrize("content", ["", "no newline", "a\0b\r\n", "é€😀", "'$(x)' \"\\"], ids=repr)
def test_what_is_written_is_what_commands_and_read_file_see(box, folder, content):
    path, size = f"{folder}/file", len(content.encode())
    assert box.write(path, content) == {"path": path, "size": size}
    assert box.run(["cat", path]) == content
    assert box.call("read_file", path=path) == {"content": content, "size": size}


@pytest.mark.parametrize("name", ["a b", "-rf", "$(exit 1);'\"", "line\nbreak", "é%s*"])
def test_a_name_is_only_a_name(box, folder, name):
    box.write(f"{folder}/{name}", "x")
    assert box.run(["ls", "-A", "--literal", folder]) == f"{name}\n"


def test_a_name_may_be_as_long_as_the_file_system_allows(box, folder):
    name = "x" * int(box.run(["getconf", "NAME_MAX", folder]))
    for content in ("new", "replaced"):
        box.write(f"{folder}/{name}", content)
        assert box.read(f"{folder}/{name}") == content


def test_a_path_may_be_relative_to_the_workdir_or_to_home(box):
    home = box.run("echo $HOME").strip()
    assert box.write("deep/er/file", "work")["path"] == "/workspace/deep/er/file"
    assert box.write("~/file", "home")["path"] == f"{home}/file"
    assert box.run("cat deep/er/file ~/file") == "workhome"
    assert box.read("deep/../deep/er/file") + box.read("~/file") == "workhome"


def test_a_new_file_and_its_parents_belong_to_the_user(container):
    folder = new_folder(container)
    container.write(f"{folder}/parent/file", "x", user="nobody")
    assert (
        container.run("stat -c '%U %a' parent parent/file", cwd=folder)
        == "nobody 755\nnobody 644\n"
    )


@pytest.mark.parametrize("mode", ["755", "0600", "666", "0"])
def test_mode_is_set_exactly_on_new_and_old_files(box, folder, mode):
    box.write(f"{folder}/old", "x")
    for name in ("old", "new"):
        box.write(f"{folder}/{name}", "y", mode=mode)
    assert box.run("stat -c %a old new", cwd=folder).split() == [f"{int(mode, 8):o}"] * 2


def test_an_existing_file_keeps_its_mode_and_owner(container):
    folder = new_folder(container)
    container.run("echo a longer text >file; chown 12:34 file; chmod 751 file", cwd=folder)
    container.write(f"{folder}/file", "new")
    assert container.run("stat -c '%u:%g %a' file; cat file", cwd=folder) == "12:34 751\nnew"


def test_a_user_who_may_write_another_s_file_does_not_become_its_owner(container):
    folder = new_folder(container)
    container.write(f"{folder}/file", "old", mode="666")
    container.write(f"{folder}/file", "new", user="nobody")
    assert container.run("stat -c '%U %a' file; cat file", cwd=folder) == "root 666\nnew"


def test_append_adds_to_a_file_or_makes_it(box, folder):
    path = f"{folder}/log"
    assert [box.write(path, text, append=True)["size"] for text in ("one", "two")] == [3, 6]
    assert box.read(path) == "onetwo"


def test_file_calls_have_only_the_user_s_rights(container):
    folder = new_folder(container)
    container.write(f"{folder}/secret", "old", mode="600")
    for path in (f"{folder}/secret", "/etc/new", "/etc/new/file"):
        with refused("file_error", errno="EACCES"):
            container.write(path, "new", user="nobody")
    with refused("file_error", errno="EACCES"):
        container.read(f"{folder}/secret", user="nobody")
    with refused("unsupported"):
        container.read(f"{folder}/secret", user="no-such-user")
    assert container.read(f"{folder}/secret") == "old"


@pytest.mark.parametrize(
    ("params", "culprit"),
    [
        ({"content": None}, "content"),
        ({"mode": 755}, "mode"),
        ({"mode": "789"}, "mode"),
        ({"mode": "17777"}, "mode"),
        ({"path": ""}, "path"),
        ({"path": "a\0b"}, "path"),
        ({"content": "???", "encoding": "base64"}, "content"),
    ],
    ids=repr,
)
def test_a_write_that_makes_no_sense_writes_nothing(box, folder, params, culprit):
    with refused("invalid_params", param=culprit):
        box.call("write_file", **{"path": f"{folder}/file", "content": "x"} | params)
    assert listing(box, folder) == []


@pytest.mark.parametrize(
    ("params", "content"),
    [
        ({"offset": 7}, "789"),
        ({"length": 2}, "01"),
        ({"offset": 3, "length": 4}, "3456"),
        ({"offset": 8, "length": 100}, "89"),
        ({"offset": 100}, ""),
        ({"length": 0}, ""),
    ],
    ids=repr,
)
def test_a_part_of_a_file_comes_with_the_size_of_the_whole(box, params, content):
    box.write("digits", "0123456789")
    assert box.call("read_file", path="digits", **params) == {"content": content, "size": 10}


@pytest.mark.parametrize("data", [b"caf\xe9 au lait", b"cut short \xe2\x82"])
@pytest.mark.parametrize("stream", [False, True])
def test_a_file_that_is_not_utf_8_needs_base64(box, data, stream):
    encoded = base64.b64encode(data).decode()
    box.write("binary", encoded, encoding="base64")
    with refused("file_error", "base64", errno="EILSEQ"):
        box.call("read_file", path="binary", stream=stream)
    assert box.read("binary", encoding="base64") == encoded


def test_more_than_16_mib_is_too_large_without_stream(box, folder):
    path = f"{folder}/large"
    box.run(f"yes 1234567 | head -c {16 * MIB + 1} >{path}")
    with refused("too_large", "stream", limit=16 * MIB):
        box.read(path)
    assert len(box.read(path, offset=1)) == 16 * MIB


def test_50_mib_of_random_bytes_go_in_and_come_out_the_same(box, folder):
    path, data = f"{folder}/random", random.Random(1).randbytes(50 * MIB)
    digest = hashlib.sha256(data).hexdigest()
    write = start_write(box, path, encoding="base64")
    for start in range(0, len(data), MIB):
        write.feed(base64.b64encode(data[start : start + MIB]).decode()).result()
    write.feed(eof=True)
    assert write.result()["size"] == len(data)
    assert box.run(["sha256sum", path]).split()[0] == digest

    read = box.client.start(
        "read_file", task_id=box.task_id, path=path, stream=True, encoding="base64"
    )
    assert read.result() == {"size": len(data)}
    assert hashlib.sha256(read.output("content")).hexdigest() == digest


def test_a_streamed_text_file_keeps_its_characters_whole(box):
    box.run("yes é€😀 | head -n 200000 >text")
    read = box.client.start("read_file", task_id=box.task_id, path="text", stream=True)
    read.result()
    assert read.output("content") == "é€😀\n".encode() * 200_000


@pytest.mark.parametrize("append", [False, True], ids=["replace", "append"])
@pytest.mark.parametrize("ending", ["cancel", "half_close", "close", "timeout"])
def test_a_write_that_does_not_finish_leaves_the_old_content(
    box, backend_daemon, folder, ending, append
):
    path = f"{folder}/file"
    box.write(path, "old")
    with backend_daemon.connect() as client:
        timeout = 1 if ending == "timeout" else None
        write = start_write(Box(client, box.task_id), path, append=append, timeout=timeout)
        write.feed("new" * 100_000).result()
        assert box.read(path) == "old"
        if ending == "cancel":
            assert write.cancel()
        elif ending == "half_close":
            client.half_close()
        if ending != "close":
            with refused("deadline_exceeded" if timeout else "cancelled"):
                write.result()
    wait_until(lambda: listing(box, folder) == ["file"], "no temporary file is left")
    assert box.read(path) == "old"


@pytest.mark.parametrize("append", [False, True], ids=["replace", "append"])
@pytest.mark.parametrize("is_taken", [False, True], ids=["free", "taken"])
def test_a_new_file_gets_its_name_only_at_the_end(box, append, is_taken):
    """A tmpfs has files without a name, which the root file system may lack."""
    folder = box.run("mktemp -d -p /dev/shm").strip()
    path = f"{folder}/file"
    write = start_write(box, path, append=append, mode="666")
    write.feed("x" * MIB).result()
    write.feed("y").result()
    assert listing(box, folder) == []
    if is_taken:
        box.write(path, "other")
    write.feed(eof=True)
    write.result()
    assert box.read(path) == "other" * (is_taken and append) + "x" * MIB + "y"
    assert box.run(["stat", "-c", "%a %h", path]) == "666 1\n"
    assert listing(box, folder) == ["file"]


def test_a_write_that_has_had_its_eof_survives_a_half_close(box, folder):
    write = start_write(box, f"{folder}/file")
    write.feed("whole", eof=True)
    box.client.half_close()
    assert write.result()["size"] == 5


@pytest.mark.parametrize("append", [False, True], ids=["replace", "append"])
def test_a_full_file_system_leaves_the_old_content_and_no_temporary_file(new_box, append):
    box = new_box()
    box.write("/dev/shm/file", "old")
    box.run("fallocate -l $(($(stat -f -c '%a * %S' .) - 65536)) filler", cwd="/dev/shm")
    with refused("file_error", errno="ENOSPC", path="/dev/shm/file"):
        box.write("/dev/shm/file", "x" * MIB, append=append)
    assert box.read("/dev/shm/file") == "old"
    assert listing(box, "/dev/shm") == ["file", "filler"]


@pytest.mark.parametrize("make", ["mkfifo it", "ln -s /dev/zero it", "mkdir it", "ln -s it it"])
def test_only_regular_files_are_read_or_written(box, folder, make):
    before = box.run(f"{make}; stat -c %F it", cwd=folder)
    with refused("file_error"):
        box.read(f"{folder}/it")
    with refused("file_error"):
        box.write(f"{folder}/it", "x")
    assert box.run("stat -c %F it", cwd=folder) == before


@pytest.mark.parametrize(
    ("path", "errno"),
    [
        ("/nope", "ENOENT"),
        ("/etc/passwd/x", "ENOTDIR"),
        ("/etc", "EISDIR"),
        pytest.param("/dev/shm/" + "x" * 300, "ENAMETOOLONG", id="a long name"),
    ],
)
def test_a_failed_read_names_errno_and_path(box, path, errno):
    with refused("file_error", errno=errno, path=path, retryable=False):
        box.read(path)


def test_a_file_that_claims_to_be_empty_is_read_to_its_end(box):
    result = box.call("read_file", path="/proc/meminfo")
    assert result["content"].startswith("MemTotal:")
    assert result["size"] == len(result["content"])


def test_a_link_resolves_inside_the_sandbox(box, folder, tmp_path):
    (tmp_path / "file").write_text("the host's")
    box.run(f"ln -s /etc/hostname name; ln -s {tmp_path}/file out; mkdir -p {tmp_path}", cwd=folder)
    assert box.read(f"{folder}/name") == box.run("hostname")
    with refused("file_error", errno="ENOENT"):
        box.read(f"{folder}/out")
    box.write(f"{folder}/out", "the sandbox's")
    assert box.run(f"test -L {folder}/out && cat {tmp_path}/file") == "the sandbox's"
    assert (tmp_path / "file").read_text() == "the host's"


def test_a_file_that_is_a_mount_point_is_written_in_place(new_container):
    box = new_container()
    box.run("mountpoint /etc/hostname")
    box.write("/etc/hostname", "new\n")
    assert box.run("cat /etc/hostname") == "new\n"


@pytest.mark.parametrize(
    "path",
    [
        "/proc/1/fd/0",
        "/proc/1/fd/1",
        "/proc/1/mem",
        pytest.param(
            "/proc/1/environ", marks=pytest.mark.not_on("gvisor", reason="it does not shield PID 1")
        ),
    ],
)
def test_file_calls_do_not_reach_into_the_guest(box, path):
    with refused("file_error"):
        box.read(path)
    with refused("file_error"):
        box.write(path, "x")
    assert box.run("echo alive") == "alive\n"


@pytest.mark.parametrize("content", ["", "new", "new, and longer than the old"])
def test_every_hard_link_gets_the_new_content(box, folder, content):
    box.run(f"cd {folder}; echo the old >one; ln one two")

    box.write(f"{folder}/one", content)

    assert box.read(f"{folder}/two") == content
    assert box.run(f"stat -c %h {folder}/one") == "2\n"
