"""A private daemon, for a script or a test suite."""

import hashlib
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from sandboxd import errors
from sandboxd._connection_pool import StrPath
from sandboxd.client import Client

_START_SECONDS = 30


class Daemon:
    """
    Starts sandboxd with a socket, state and instance name of its own. It ends, with all its
    sandboxes, at close() or with this program. `config` is more text for its configuration file.
    A `state_dir` outlasts it, so that the next one has its snapshots and its `image_cache`.
    """

    def __init__(
        self, config: str = "", *, program: StrPath = "sandboxd", state_dir: StrPath | None = None
    ) -> None:
        if (path := shutil.which(program)) is None:
            raise errors.DaemonUnavailableError(
                f"cannot find {os.fspath(program)}: install sandboxd, or give its path as `program`"
            )
        # Not in TMPDIR, which may be too long for a socket's path.
        folder = Path(tempfile.mkdtemp(prefix="sandboxd-", dir="/tmp"))
        self.socket = str(folder / "socket")
        state = folder / "state" if state_dir is None else Path(state_dir).resolve()
        # A state directory belongs to one instance.
        self.instance = f"private-{hashlib.sha256(bytes(state)).hexdigest()[:12]}"
        own = f"[daemon]\ninstance = {self.instance}\non_stop = remove\n"
        (folder / "sandboxd.conf").write_text(f"{own}{config}\n")

        flags = ["--config", folder / "sandboxd.conf", "--state-dir", state]
        supervisor = [sys.executable, "-IS", Path(__file__).with_name("_supervisor.py"), folder]
        self._log = (folder / "log").open("a+b")
        # In a session of its own, so that Ctrl-C leaves it to serve this program's cleanup.
        self._supervisor = subprocess.Popen(
            [*map(str, [*supervisor, path, *flags]), "--socket", self.socket],
            stdin=subprocess.PIPE,
            stdout=self._log,
            stderr=self._log,
            start_new_session=True,
        )
        try:
            self._wait_until_it_serves()
        except BaseException:
            self.close()
            raise

    def log(self) -> str:
        """What the daemon has logged so far."""
        self._log.seek(0)
        return self._log.read().decode(errors="replace")

    def close(self) -> None:
        """Returns once the daemon and its sandboxes are gone."""
        if self._supervisor.returncode is None:
            self._supervisor.communicate(b"\n")
        self._log.close()

    def __enter__(self) -> "Daemon":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _wait_until_it_serves(self) -> None:
        deadline = time.monotonic() + _START_SECONDS
        while self._supervisor.poll() is None and time.monotonic() < deadline:
            try:
                with Client(self.socket) as client:
                    client.status()
                return
            except errors.UnauthenticatedError:
                # It serves, and $SANDBOXD_KEY is another daemon's.
                return
            except (errors.DaemonUnavailableError, errors.ConnectionLostError):
                time.sleep(0.01)
        raise errors.DaemonUnavailableError(f"the daemon did not start: {self.log().strip()}")
