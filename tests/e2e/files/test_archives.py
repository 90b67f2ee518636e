"""`write_archive` and `read_archive`."""

import base64
import gzip
import io
import os
import secrets
import subprocess
import tarfile

import pytest

from harness import refused, wait_until
from harness.trees import describe, plant

LONG = "/".join(["n" * 90] * 4)
LARGE = 1 << 20


def entry(name, content=b"", kind=tarfile.REGTYPE, **fields):
    info = tarfile.TarInfo(name)
    info.type, info.size = kind, len(content)
    for field, value in fields.items():
        setattr(info, field, value)
    return info, io.BytesIO(content)


def directory(name, mode=0o755, **fields):
    return entry(name, kind=tarfile.DIRTYPE, mode=mode, **fields)


def symlink(name, target):
    return entry(name, kind=tarfile.SYMTYPE, linkname=target)


def hard_link(name, target):
    return entry(name, kind=tarfile.LNKTYPE, linkname=target)


def tar(*entries, **options):
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w", **options) as archive:
        for info, content in entries:
            content.seek(0)
            archive.addfile(info, content)
    return packed.getvalue()


def encoded(data):
    return base64.b64encode(data).decode()


def unpack(box, path, archive, **params):
    return box.call("write_archive", path=path, content=encoded(archive), **params)


def pack(box, path, **params):
    return base64.b64decode(box.call("read_archive", path=path, **params)["content"])


def members(archive):
    with tarfile.open(fileobj=io.BytesIO(archive)) as opened:
        return {member.name: member for member in opened}


@pytest.fixture
def folder(box):
    path = f"/tmp/{secrets.token_hex(6)}"
    box.run(["mkdir", "-m", "777", path])
    return path


def test_status_tells_of_archives(client):
    assert "archive" in client.call("status")["features"]


@pytest.mark.parametrize("kind", ["gnu", "posix"])
def test_a_tree_from_gnu_tar_comes_back_the_same(box, folder, tmp_path, kind):
    source, back = tmp_path / "in", tmp_path / "back"
    plant(source)
    (source / LONG).mkdir(parents=True)
    (source / "far").symlink_to(LONG)
    (source / os.fsdecode(b"\xff")).write_text("not UTF-8")
    os.link(source / "tool", source / LONG / "twin")
    times = {"tool": 10**18 + 7, "deep": 10**17 + 5, "nothing": -(10**17) - 3, "loop": 10**18}
    times = {
        name: time if kind == "posix" else time // 10**9 * 10**9 for name, time in times.items()
    }
    for name, time in times.items():
        os.utime(source / name, ns=(time, time), follow_symlinks=False)
    archive = subprocess.check_output(["tar", "-c", f"--format={kind}", "-C", source, "."])

    result = unpack(box, f"{folder}/new/tree", archive)
    back.mkdir()
    subprocess.run(["tar", "-xp", "-C", back], input=pack(box, f"{folder}/new/tree"), check=True)

    assert result["entries"] == len(describe(source)) + 1
    assert describe(back) == describe(source)
    assert (back / "tool").samefile(back / LONG / "twin")
    assert {name: (back / name).lstat().st_mtime_ns for name in times} == times


@pytest.mark.parametrize("kind", [tarfile.USTAR_FORMAT, tarfile.GNU_FORMAT, tarfile.PAX_FORMAT])
def test_files_belong_to_the_user_and_keep_their_modes(container, kind):
    path, name = f"/tmp/{secrets.token_hex(6)}", f"{'d' * 120}/€"
    archive = tar(
        directory("shut", 0o500),
        entry(name, b"12345", mode=0o4766, uid=4321, mtime=99),
        entry("shut/late"),
        entry("null", kind=tarfile.CHRTYPE),
        format=kind,
    )

    result = unpack(container, path, archive, user="nobody")

    assert result == {"entries": 3, "size": 5, "skipped": 1}
    assert container.run(["stat", "-c", "%U %a %Y", name, "shut"], cwd=path).splitlines() == [
        "nobody 4766 99",
        "nobody 500 0",
    ]
    assert not container.exists(f"{path}/null")


def test_a_name_that_is_taken_is_treated_as_the_other_methods_treat_it(box, folder):
    box.run("mkdir real empty; ln -s real way; echo old >file; ln file twin; : >gone", cwd=folder)
    archive = tar(
        entry("file", b"new"),
        directory("way"),
        entry("way/inside"),
        symlink("empty", "file"),
        hard_link("gone", "file"),
        hard_link("gone", "file"),
    )

    unpack(box, folder, archive)

    assert box.run("cat file empty gone twin; ls real", cwd=folder) == "newnewnewold\ninside\n"
    assert box.run("ls -A | xargs", cwd=folder) == "empty file gone real twin way\n"


@pytest.mark.parametrize(
    "entries",
    [
        lambda out: [entry("../out/victim")],
        lambda out: [entry("a/../../out/victim")],
        lambda out: [entry(f"{out}/victim")],
        lambda out: [symlink("l", out), entry("l/victim")],
        lambda out: [symlink("l", "../out"), entry("l/new/file")],
        lambda out: [symlink("l", "../out/victim"), entry("l")],
        lambda out: [symlink("l", "../out/new"), entry("l", bytes(LARGE))],
        lambda out: [symlink("l", out), directory("l", 0o700)],
        lambda out: [directory("l", 0o500), symlink("l", out)],
        lambda out: [symlink("l", "."), symlink("m", "l/.."), entry("m/out/victim")],
        lambda out: [symlink("later", out), entry("old/victim")],
        lambda out: [symlink("l", out), hard_link("m", "l"), entry("m/victim")],
        lambda out: [hard_link("h", "../out/victim")],
        lambda out: [hard_link("h", f"{out}/victim")],
        lambda out: [symlink("l", out), hard_link("h", "l/victim")],
    ],
)
def test_an_archive_cannot_climb_out_of_its_folder(box, folder, entries):
    look = "find out -printf '%p %m %n %s %T@\\n'"
    before = box.run(f"mkdir in out; ln -s later in/old; echo x >out/victim; {look}", cwd=folder)

    with refused("file_error", "outside", errno="EPERM"):
        unpack(box, f"{folder}/in", tar(entry("first"), *entries(f"{folder}/out")))

    assert box.run(f"test -f in/first && {look}", cwd=folder) == before


def test_a_link_that_the_archive_made_may_lead_within_the_folder(box, folder):
    unpack(box, folder, tar(directory("a/b"), symlink("l", "a/../a/b"), entry("l/file", b"x")))
    assert box.read(f"{folder}/a/b/file") == "x"


TWO = tar(entry("first", b"1"), entry("old", bytes(LARGE)))


@pytest.mark.parametrize(
    ("archive", "words", "left"),
    [
        (b"", "cut short", "old"),
        (TWO[:1024], "cut short", "first old"),
        (TWO[:LARGE], "cut short", "first old"),
        (tar(entry("new", bytes(999)))[:1024], "cut short", "old"),
        (TWO[:1024] + b"X" + TWO[1025:], "checksum", "first old"),
        (gzip.compress(TWO, mtime=0), "gzip", "old"),
        (tar(entry("first")) * 2, "follows its end", "first old"),
        (tar(entry("holes", kind=tarfile.GNUTYPE_SPARSE)), "holes is stored as a sparse", "old"),
        (tar(entry("x", pax_headers={"GNU.sparse.name": "holes"})), "holes is stored", "old"),
        (tar(entry("x" * (LARGE + 1))), "larger than", "old"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_damaged_archive_is_refused_and_leaves_whole_files(box, folder, archive, words, left):
    box.write(f"{folder}/old", "kept")

    with refused("invalid_params", words):
        unpack(box, folder, archive)

    assert box.run("ls -A | xargs; cat old", cwd=folder) == f"{left}\nkept"


@pytest.mark.parametrize("how", ["cancelled", "internal"])
def test_a_cancel_or_a_kill_leaves_no_file_half_written(new_container, how):
    box = new_container()
    box.write("d/old", "kept")
    call = box.client.start("write_archive", task_id=box.task_id, path="d", stream_input=True)
    call.feed(encoded(TWO[: LARGE // 2])).result()
    wait_until(lambda: box.exists("d/first"), "the first entry")

    call.cancel() if how == "cancelled" else box.exec("kill -9 -1")

    with refused(how):
        call.result()
    assert box.run("ls -A d | xargs; cat d/old") == "first old\nkept"


def test_an_endless_archive_is_refused_in_bounded_memory(new_container):
    container = new_container(memory="48m")
    block = entry("null", kind=tarfile.CHRTYPE)[0].tobuf()
    call = container.client.start(
        "write_archive", task_id=container.task_id, path="/tmp", stream_input=True, encoding="raw"
    )
    piece = block * 10_000
    for _ in range(50):
        call.feed_raw(piece).result()
    call.feed_raw(block)

    with refused("too_large", limit=500_000):
        call.result()

    # A folder is remembered until the end, for its time.
    folder = directory("/".join(["n" * 250] * 8))[0].tobuf()
    call = container.client.start(
        "write_archive", task_id=container.task_id, path="/tmp", stream_input=True, encoding="raw"
    )
    for _ in range(9):
        call.feed_raw(folder * 1000)

    with refused("too_large", "folders", limit=16 << 20):
        call.result()


@pytest.mark.parametrize(
    ("exclude", "names"),
    [
        (["*.o"], "a a/build a/build/x build"),
        (["build"], "a a/m.o m.o"),
        (["build/"], "a a/m.o build m.o"),
        (["a/*.o", "./build"], "a a/build a/build/x m.o"),
    ],
)
def test_exclude_leaves_out_what_matches(box, folder, exclude, names):
    box.run("mkdir -p a/build; touch a/build/x a/m.o build m.o", cwd=folder)
    assert list(members(pack(box, folder, exclude=exclude))) == names.split()


def test_a_large_folder_needs_a_stream_and_special_files_are_counted(box, folder):
    box.run("truncate -s 17M big; mkfifo fifo", cwd=folder)
    with refused("too_large", "stream", limit=16 << 20):
        pack(box, folder)

    call = box.client.start(
        "read_archive", task_id=box.task_id, path=folder, stream=True, encoding="raw"
    )

    assert call.result() == {"entries": 1, "size": 17 << 20, "skipped": 1}
    assert members(call.output("content"))["big"].size == 17 << 20


def test_what_cannot_be_read_or_written_is_named(container):
    path = f"/tmp/{secrets.token_hex(6)}"
    container.run(f"mkdir -m 777 {path}; cd {path}; mkdir -m 700 shut")

    with refused("file_error", errno="EACCES", path=f"{path}/shut"):
        pack(container, path, user="nobody")
    with refused("file_error", errno="EACCES", path=f"{path}/shut/b", entries=1):
        unpack(container, path, tar(entry("a"), entry("shut/b")), user="nobody")
    with refused("file_error", errno="ENOTDIR"):
        pack(container, f"{path}/a")


def test_files_that_do_not_tell_their_size_are_packed_whole(container):
    with tarfile.open(fileobj=io.BytesIO(pack(container, "/proc/sys/fs/mqueue"))) as archive:
        packed = archive.extractfile("msgsize_max").read().decode()

    assert packed == container.run("cat /proc/sys/fs/mqueue/msgsize_max")
