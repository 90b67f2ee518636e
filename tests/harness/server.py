"""What a daemon and a gateway of a test's own have in common: a process and its log."""

import signal
import subprocess
from collections.abc import Sequence
from pathlib import Path

from harness.programs import check_sanitizers, environment
from harness.waiting import PATIENCE


class Server:
    """`title` names it in failures. Its log, in `directory`, lasts through restarts."""

    def __init__(self, title: str, directory: Path) -> None:
        self._title = title
        self._log_file = directory / "log"
        self._log_file.touch()
        self._process: subprocess.Popen[bytes] | None = None

    @property
    def process(self) -> subprocess.Popen[bytes]:
        if self._process is None:
            raise AssertionError(f"{self._title} is not running")
        return self._process

    def _launch(self, words: Sequence[str | Path], env: dict[str, str] | None) -> None:
        with self._log_file.open("ab") as log:
            self._process = subprocess.Popen(
                words, stdin=subprocess.DEVNULL, stdout=log, stderr=log, env=environment(env)
            )

    def stop(self, how: signal.Signals = signal.SIGTERM) -> None:
        self.check_health()
        self.process.send_signal(how)
        status = self.process.wait(PATIENCE)
        self._process = None
        check_sanitizers(self.log())
        if status != 0:
            raise AssertionError(f"{self._title} stopped with {status}:\n{self.log()[-4000:]}")

    def kill(self) -> None:
        self.check_health()
        self.process.kill()
        self.process.wait()
        self._process = None

    def check_health(self) -> None:
        if (status := self.process.poll()) is not None:
            check_sanitizers(self.log())
            raise AssertionError(f"{self._title} exited with {status}:\n{self.log()[-4000:]}")

    def log(self) -> str:
        return self._log_file.read_text(errors="replace")

    def memory(self, field: str = "VmRSS") -> int:
        """A size from the process's status, in bytes."""
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(status.split(f"{field}:")[1].split()[0]) * 1024
