"""A Debian system with systemd as PID 1, in namespaces and with no network but loopback."""

import contextlib
import subprocess
from pathlib import Path

from harness import wait_until
from harness.waiting import PATIENCE

PATH = "PATH=/usr/sbin:/usr/bin:/sbin:/bin"

# systemd-nspawn needs this folder on a tmpfs, and /run is not one everywhere.
ON_TMPFS = 'mkdir -p /run/systemd/nspawn && mount -t tmpfs tmpfs /run/systemd/nspawn && exec "$@"'
NSPAWN = ["systemd-nspawn", "--register=no", "--keep-unit", "--private-network", "--boot"]


class Machine:
    def __init__(self, init):
        self.init = init

    def attempt(self, script, user="root", stdin=""):
        """Runs a shell script to its end. Any exit code is a result."""
        enter = ["nsenter", "--all", f"--target={self.init}", "env", "-i", PATH]
        return subprocess.run(
            [*enter, "runuser", "-u", user, "--", "sh", "-ec", script],
            input=stdin,
            capture_output=True,
            text=True,
            timeout=2 * PATIENCE,
            check=False,
        )

    def run(self, script, user="root", stdin=""):
        """The output of a script that must succeed."""
        done = self.attempt(script, user, stdin)
        assert done.returncode == 0, f"{script}\n{done.stdout}{done.stderr}"
        return done.stdout.strip()

    def write(self, path, text, user="root"):
        self.run(f"mkdir -p {Path(path).parent} && cat >{path}", user, text)


def find_init(nspawn, log):
    assert nspawn.poll() is None, log.read_text()
    for child in Path(f"/proc/{nspawn.pid}/task/{nspawn.pid}/children").read_text().split():
        with contextlib.suppress(OSError):
            if Path(f"/proc/{child}/root/run/systemd/private").exists():
                return child if Path(f"/proc/{child}/comm").read_text() == "systemd\n" else None
    return None


@contextlib.contextmanager
def booted(root, options, log):
    argv = ["unshare", "--mount", "sh", "-c", ON_TMPFS, "sh", *NSPAWN, f"--directory={root}"]
    with (
        log.open("w") as console,
        subprocess.Popen(
            [*argv, "--console=read-only", *options],
            stdin=subprocess.DEVNULL,
            stdout=console,
            stderr=console,
        ) as nspawn,
    ):
        try:
            machine = Machine(wait_until(lambda: find_init(nspawn, log), "systemd starts"))
            machine.attempt("systemctl is-system-running --wait")
            yield machine
        finally:
            nspawn.terminate()  # an orderly shutdown
