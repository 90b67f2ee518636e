"""A private daemon, for a script or a test suite."""

import hashlib
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from sandboxd import errors
from sandboxd._connection_pool import StrPath
from sandboxd.client import Client

_START_SECONDS = 30
_CALLER = "private"


def _find(program: StrPath, remedy: str) -> str:
    if (path := shutil.which(program)) is None:
        raise errors.DaemonUnavailableError(f"cannot find {os.fspath(program)}: {remedy}")
    return path


def _new_folder() -> Path:
    # Not in TMPDIR, which may be too long for a socket's path.
    return Path(tempfile.mkdtemp(prefix="sandboxd-", dir="/tmp"))


class Daemon:
    """
    Starts sandboxd with a socket, state and instance name of its own. It ends, with all its
    sandboxes, at close() or with this program. `config` is more text for its configuration file.
    A `state_dir` outlasts it, so that the next one has its snapshots and its `image_cache`.

    With `gateway`, it also has one on a free port of loopback: see `url`, and the trusted `key`.
    """

    url: str | None = None
    key: str | None = None

    def __init__(
        self,
        config: str = "",
        *,
        program: StrPath = "sandboxd",
        state_dir: StrPath | None = None,
        gateway: bool = False,
    ) -> None:
        path = _find(program, "install sandboxd, or give its path as `program`")
        folder = _new_folder()
        self.socket = str(folder / "socket")
        state = folder / "state" if state_dir is None else Path(state_dir).resolve()
        # A state directory belongs to one instance.
        self.instance = f"private-{hashlib.sha256(bytes(state)).hexdigest()[:12]}"
        own = f"[daemon]\ninstance = {self.instance}\non_stop = remove\n"
        (folder / "sandboxd.conf").write_text(f"{own}{config}\n")

        self._log = (folder / "log").open("a+b")
        self._supervisors: list[subprocess.Popen[bytes]] = []
        try:
            self._start(folder, path, "--config", folder / "sandboxd.conf", "--state-dir", state)
            self._wait_for("daemon", self._serves)
            if gateway:
                self._start_gateway(Path(path).with_name("sandboxd-gateway"))
        except BaseException:
            self.close()
            raise

    def log(self) -> str:
        """What the daemon and its gateway have logged so far."""
        self._log.seek(0)
        return self._log.read().decode(errors="replace")

    def close(self) -> None:
        """Returns once the daemon and its sandboxes are gone."""
        for supervisor in reversed(self._supervisors):
            if supervisor.returncode is None:
                supervisor.communicate(b"\n")
        self._log.close()

    def __enter__(self) -> "Daemon":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _start(self, folder: Path, *words: StrPath) -> None:
        supervisor = [sys.executable, "-IS", Path(__file__).with_name("_supervisor.py"), folder]
        # In a session of its own, so that Ctrl-C leaves it to serve this program's cleanup.
        started = subprocess.Popen(
            [*map(str, [*supervisor, *words]), "--socket", self.socket],
            stdin=subprocess.PIPE,
            stdout=self._log,
            stderr=self._log,
            start_new_session=True,
        )
        self._supervisors.append(started)

    def _wait_for(self, name: str, is_ready: Callable[[], bool]) -> None:
        deadline = time.monotonic() + _START_SECONDS
        while self._supervisors[-1].poll() is None and time.monotonic() < deadline:
            if is_ready():
                return
            time.sleep(0.01)
        raise errors.DaemonUnavailableError(f"the {name} did not start: {self.log().strip()}")

    def _client(self) -> Client:
        client = Client(self.socket)
        # $SANDBOXD_KEY is another daemon's.
        client._link.key = None
        return client

    def _serves(self) -> bool:
        try:
            with self._client() as client:
                client.status()
        except (errors.DaemonUnavailableError, errors.ConnectionLostError):
            return False
        return True

    def _start_gateway(self, program: Path) -> None:
        path = _find(program, "install it beside sandboxd")
        self._start(_new_folder(), path, "--listen", "127.0.0.1:0")
        self._wait_for("gateway", self._find_url)
        with self._client() as client:
            # An earlier one's, from `state_dir`.
            for old in client.list_keys().keys:
                if old.caller == _CALLER:
                    client.delete_key(old.id)
            self.key = client.create_key(caller=_CALLER, trusted=True).key

    def _find_url(self) -> bool:
        found = re.search(r"listening on (http://[\d.:]+)\n", self.log())
        self.url = found[1] if found else None
        return found is not None
