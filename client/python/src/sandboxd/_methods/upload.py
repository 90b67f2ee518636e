"""Copying a file or a folder into a sandbox."""

import os
import posixpath
import stat
import warnings

from sandboxd import errors
from sandboxd._calls import exchange, given, result_of, to_base64
from sandboxd._connection import Connection, Message, Plan
from sandboxd._connection_pool import Link, StrPath

_CALLS_IN_FLIGHT = 16
_LARGEST_INLINE = 64 << 10


def _mode(bits: int) -> str:
    return f"{stat.S_IMODE(bits):03o}"


def _text(name: str, local: str) -> str:
    try:
        name.encode()
    except UnicodeEncodeError:
        raise ValueError(f"cannot copy {local!r}: its name or its target is not UTF-8") from None
    return name


class _Upload:
    """Small files go side by side. Any other call waits for them, and is waited for."""

    def __init__(self, connection: Connection, params: Message) -> None:
        self._connection = connection
        self._params = params
        self._unanswered = 0

    def drain(self, to: int = 0) -> Plan[None]:
        while self._unanswered > to:
            self._unanswered -= 1
            result_of((yield from self._connection.receive()))

    def ask(self, method: str, path: str, **params: object) -> Plan[Message]:
        yield from self.drain()
        answer = yield from exchange(
            self._connection, method, {**self._params, "path": path, **params}
        )
        return result_of(answer)

    def is_folder(self, path: str) -> Plan[bool]:
        try:
            yield from self.ask("list_dir", path, limit=1)
        except errors.FileError as error:
            return error.errno == "EACCES"
        return True

    def send_file(self, local: str, remote: str) -> Plan[None]:
        with open(local, "rb") as file:
            status = os.fstat(file.fileno())
            params = {**self._params, "path": remote, "mode": _mode(status.st_mode)}
            if stat.S_ISREG(status.st_mode) and status.st_size <= _LARGEST_INLINE:
                params.update(content=to_base64(file.read()), encoding="base64")
                self._connection.send("write_file", params)
                self._unanswered += 1
                yield from self.drain(to=_CALLS_IN_FLIGHT)
            else:
                yield from self.drain()
                result_of((yield from exchange(self._connection, "write_file", params, None, file)))

    def send_link(self, local: str, remote: str) -> Plan[None]:
        target = _text(os.readlink(local), local)
        yield from self.drain()
        try:
            yield from self.ask("make_link", remote, target=target)
        except errors.FileError as error:
            if error.errno != "EEXIST":
                raise
            yield from self.ask("remove", remote)
            yield from self.ask("make_link", remote, target=target)

    def send_folder(self, top: str, remote_top: str) -> Plan[None]:
        # A target that exists keeps its mode: it may be /tmp, or the workdir.
        pending = [(top, remote_top, not (yield from self.is_folder(remote_top)))]
        locked = []
        while pending:
            local, remote, takes_mode = pending.pop()
            mode = os.stat(local).st_mode
            if takes_mode:
                yield from self.ask("make_dir", remote, mode=_mode(mode | stat.S_IRWXU))
            if takes_mode and ~mode & stat.S_IRWXU:
                locked.append((remote, mode))
            for entry in list(os.scandir(local)):
                path = f"{remote}/{_text(entry.name, entry.path)}"
                if entry.is_symlink():
                    yield from self.send_link(entry.path, path)
                elif entry.is_dir():
                    pending.append((entry.path, path, True))
                elif entry.is_file():
                    yield from self.send_file(entry.path, path)
                else:
                    warnings.warn(f"{entry.path} is a special file, and is left out", stacklevel=1)
        for remote, mode in reversed(locked):
            yield from self.ask("make_dir", remote, mode=_mode(mode))


def put(
    link: Link, task_id: str, local: StrPath, remote: StrPath, *, user: str | None = None
) -> Plan[None]:
    """Copies a file or a folder in, with modes and links. A `remote` that ends in / contains it."""
    source, target = os.fspath(local), os.fspath(remote)
    is_folder = stat.S_ISDIR(os.stat(source).st_mode)
    name = os.path.basename(source.rstrip("/"))
    with link.using((yield from link.acquire())) as connection:
        upload = _Upload(connection, given({"task_id": task_id, "user": user, "timeout": 0}))
        goes_inside = target.endswith("/") or (
            not is_folder and (yield from upload.is_folder(target))
        )
        if goes_inside and name != "..":
            target = posixpath.join(target, _text(name, source))
        yield from (upload.send_folder if is_folder else upload.send_file)(source, target)
        yield from upload.drain()
