"""A tree with one of everything, for tests of copying."""

import os
import random
import stat
from pathlib import Path
from typing import Any


def plant(root: Path) -> None:
    (root / "deep/er").mkdir(parents=True)
    (root / "empty").mkdir(mode=0o750)
    (root / "locked").mkdir()
    (root / "locked/file").write_text("inside a read-only folder")
    (root / "locked").chmod(0o555)
    (root / "deep/er/large").write_bytes(random.Random(1).randbytes(5 << 20))
    for name in ("nothing", "a b", "new\nline", "€", "-rf", "~"):
        (root / name).touch()
    (root / "tool").write_text("#!/bin/sh\n")
    (root / "tool").chmod(0o751)
    (root / "relative").symlink_to("deep/er")
    (root / "dangling").symlink_to("/nope")
    (root / "loop").symlink_to("loop")


def describe(root: Path) -> dict[str, Any]:
    """Each entry's mode, with a file's content or a link's target."""

    def content(path: Path) -> Any:
        if path.is_symlink():
            return os.readlink(path)
        return path.read_bytes() if path.is_file() else None

    paths = [Path(top, name) for top, folders, files in os.walk(root) for name in folders + files]
    return {
        str(path.relative_to(root)): (stat.filemode(path.lstat().st_mode), content(path))
        for path in paths
    }


def check_exclude(sandboxctl: Any, box: Any, scratch: Path) -> None:
    """`put` and `get` leave out what --exclude matches, and nothing else."""
    source = scratch / "source"
    plant(source)
    (source / "deep/tool").touch()
    (source / "deep/nothing").touch()
    flags = [f"--exclude={pattern}" for pattern in ("e?", "/tool", "noth*", "loop/", "empty/")]
    gone = {"deep/er", "deep/er/large", "tool", "nothing", "deep/nothing", "empty"}
    expected = {name: about for name, about in describe(source).items() if name not in gone}

    for name, on_put, on_get in (("less-put", flags, []), ("less-got", [], flags)):
        put = sandboxctl("put", box.task_id, source, name, *on_put)
        get = sandboxctl("get", box.task_id, name, scratch / name, *on_get)
        assert (put.returncode, get.returncode, put.stderr + get.stderr) == (0, 0, b"")
        assert describe(scratch / name) == expected
