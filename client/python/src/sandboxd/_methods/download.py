"""
Copying a file or a folder out of a sandbox. Every answer may be a lie, so folders are listed one at
a time, an entry is a single name, and no link below the target is ever followed.
"""

import contextlib
import os
import posixpath
import secrets
import warnings
from collections.abc import Iterator

from sandboxd import errors
from sandboxd._connection import Plan
from sandboxd._connection_pool import Link, StrPath
from sandboxd._methods import files, plain
from sandboxd.results import Entry, Stat

_MAX_LINKS = 40
_MAX_ENTRIES = 10_000_000
_FOLDER_FLAGS = os.O_RDONLY | os.O_DIRECTORY


def _mode(status: Stat) -> int:
    return int(status.mode, 8) & 0o777


@contextlib.contextmanager
def _folder(top: str, names: tuple[str, ...] = ()) -> Iterator[int]:
    fd = os.open(top, _FOLDER_FLAGS)
    try:
        for name in names:
            outer, fd = fd, os.open(name, _FOLDER_FLAGS | os.O_NOFOLLOW, dir_fd=fd)
            os.close(outer)
        yield fd
    finally:
        os.close(fd)


@contextlib.contextmanager
def _replacing(folder: int, name: str) -> Iterator[str]:
    """Gives a temporary name, which takes the place of `name` if all goes well."""
    temporary = f".sandboxd-{secrets.token_hex(8)}"
    try:
        yield temporary
        os.rename(temporary, name, src_dir_fd=folder, dst_dir_fd=folder)
    except BaseException:
        with contextlib.suppress(FileNotFoundError):
            os.unlink(temporary, dir_fd=folder)
        raise


class _Download:
    def __init__(self, link: Link, task_id: str, user: str | None) -> None:
        self._link = link
        self._task_id = task_id
        self._user = user
        self._entries = 0

    def describe(self, remote: str) -> Plan[Stat]:
        """What `remote` leads to."""
        path = remote
        for _ in range(_MAX_LINKS):
            status = yield from plain.stat(self._link, self._task_id, path, user=self._user)
            if status.target is None:
                return status
            path = posixpath.join(posixpath.dirname(path) or ".", status.target)
        raise errors.FileError(f"cannot read {remote}: too many links", errno="ELOOP", path=remote)

    def pour(self, remote: str, fd: int) -> Plan[None]:
        with open(fd, "wb") as file:
            yield from files.read_file(
                self._link,
                self._task_id,
                remote,
                encoding="base64",
                user=self._user,
                timeout=0,
                on_output=lambda _, data: file.write(data),
            )

    def receive_file(self, remote: str, folder: int, name: str, mode: int) -> Plan[None]:
        with _replacing(folder, name) as temporary:
            fd = os.open(temporary, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600, dir_fd=folder)
            os.fchmod(fd, mode)
            yield from self.pour(remote, fd)

    def receive_folder(self, remote_top: str, top: str, first: Entry | None) -> Plan[None]:
        """With `first`, the content goes into a folder of that name in `top`."""
        pending: list[tuple[str, tuple[str, ...]]] = [(remote_top, (first.name,) if first else ())]
        modes = [(pending[0][1], _mode(first))] if first else []
        while pending:
            remote, names = pending.pop()
            if names:
                with _folder(top, names[:-1]) as parent, contextlib.suppress(FileExistsError):
                    os.mkdir(names[-1], 0o700, dir_fd=parent)
            with _folder(top, names) as folder:
                for entry in (yield from self._list(remote)):
                    path = f"{remote}/{entry.name}"
                    if entry.type == "dir":
                        pending.append((path, (*names, entry.name)))
                        modes.append((pending[-1][1], _mode(entry)))
                    else:
                        yield from self._receive_leaf(path, folder, entry)
        for names, mode in reversed(modes):
            with _folder(top, names) as folder:
                os.fchmod(folder, mode)

    def _receive_leaf(self, remote: str, folder: int, entry: Entry) -> Plan[None]:
        if entry.type == "file":
            yield from self.receive_file(remote, folder, entry.name, _mode(entry))
        elif entry.target is not None:
            with _replacing(folder, entry.name) as temporary:
                os.symlink(entry.target, temporary, dir_fd=folder)
        else:
            warnings.warn(f"{remote!r} is a special file, and is left out", stacklevel=1)

    def _list(self, remote: str) -> Plan[list[Entry]]:
        entries: list[Entry] = []
        cursor = None
        while True:
            page = yield from files.list_dir(
                self._link, self._task_id, remote, cursor=cursor, user=self._user
            )
            for entry in page.entries:
                _check(entry, remote)
            entries += page.entries
            self._entries += len(page.entries) + 1
            if self._entries > _MAX_ENTRIES:
                raise errors.TooLargeError(f"{remote} has too many entries", limit=_MAX_ENTRIES)
            if not (cursor := page.cursor):
                return entries


def _check(entry: Entry, folder: str) -> None:
    if entry.name in ("", ".", "..") or "/" in entry.name or "\0" in entry.name:
        raise errors.ProtocolError(f"the sandbox lists an impossible name, {entry.name!r}")
    if entry.inexact:
        path = f"{folder}/{entry.name}"
        message = f"cannot copy {path!r}: its name or its target is not UTF-8"
        raise errors.FileError(message, errno="EILSEQ", path=path)


def get(
    link: Link, task_id: str, remote: StrPath, local: StrPath, *, user: str | None = None
) -> Plan[None]:
    """Copies a file or a folder out, with modes and links, and writes nothing outside `local`."""
    source, target = os.fspath(remote), os.fspath(local)
    download = _Download(link, task_id, user)
    status = yield from download.describe(source)
    name = posixpath.basename(source.rstrip("/"))
    goes_inside = target.endswith("/") and name not in ("", ".", "..", "~")

    if status.type == "dir":
        is_new = not os.path.isdir(target)
        os.makedirs(target, exist_ok=True)
        first = Entry(**vars(status), name=name) if goes_inside else None
        yield from download.receive_folder(source, target, first)
        if is_new and not goes_inside:
            os.chmod(target, _mode(status))
    elif os.path.exists(target) and not os.path.isdir(target) and not os.path.isfile(target):
        yield from download.pour(source, os.open(target, os.O_WRONLY))
    else:
        if not goes_inside and not os.path.isdir(target):
            target, name = os.path.split(os.path.realpath(target))
        os.makedirs(target, exist_ok=True)
        with _folder(target) as folder:
            yield from download.receive_file(source, folder, name, _mode(status))
