"""`shell`, `exec -it` and `run -it`, on a terminal that the test holds."""

import contextlib
import os
import re
import resource
import select
import shlex
import signal
import subprocess
import termios

import pytest

from harness import Box, wait_until
from harness.programs import check_sanitizers, environment, program
from harness.waiting import PATIENCE

PROMPT = r"[#$] $"


class Terminal:
    def __init__(self, stack):
        self.stack = stack
        self.master, self.slave = os.openpty()
        stack.callback(os.close, self.master)
        stack.callback(os.close, self.slave)
        self.resize(30, 100)
        # Not the defaults, so that a reset does not pass for a restore.
        settings = self.settings()
        settings[-1][termios.VERASE] = b"\b"
        termios.tcsetattr(self.slave, termios.TCSANOW, settings)
        self.before = self.settings()
        self.unread = ""

    def launch(self, *argv, **options):
        streams = dict.fromkeys(("stdin", "stdout", "stderr"), self.slave)
        options = {"env": environment({"TERM": "vt100"}), **streams, **options}
        self.process = self.stack.enter_context(subprocess.Popen(argv, **options))
        self.stack.callback(self.process.kill)

    def start(self, daemon, *words, **options):
        """Starts sandboxctl with this as its controlling terminal."""
        options.setdefault("env", environment({"TERM": "vt100", **daemon.sandboxctl.env}))
        self.launch("setsid", "--ctty", *sandboxctl_argv(daemon, *words), **options)

    def settings(self):
        return termios.tcgetattr(self.slave)

    def is_raw(self):
        return not self.settings()[3] & (termios.ICANON | termios.ECHO | termios.ISIG)

    def is_restored(self):
        return self.settings() == self.before

    def resize(self, rows, cols):
        termios.tcsetwinsize(self.master, (rows, cols))

    def type(self, keys):
        os.write(self.master, keys.encode())

    def read(self):
        while select.select([self.master], [], [], 0)[0]:
            self.unread += os.read(self.master, 65536).decode(errors="replace")
        return self.unread

    def expect(self, pattern):
        """Waits for `pattern`, and forgets the output up to its end."""
        try:
            found = wait_until(lambda: re.search(pattern, self.read()), f"{pattern!r} shows")
        except TimeoutError as error:
            error.add_note(f"the terminal shows {self.unread!r}")
            raise
        self.unread = self.unread[found.end() :]

    def ask(self, command, answer):
        self.type(command + "\r")
        self.expect(answer)
        self.expect(PROMPT)

    def finish(self):
        """The exit status, with the terminal as it was at first."""
        status = self.process.wait(PATIENCE)
        assert self.is_restored()
        return status


def sandboxctl_argv(daemon, *words):
    return [str(word) for word in (program("sandboxctl"), "--socket", daemon.socket, *words)]


@pytest.fixture
def terminal():
    with contextlib.ExitStack() as stack:
        terminal = Terminal(stack)
        yield terminal
        check_sanitizers(terminal.read())


@pytest.fixture
def shell(terminal, daemon, container):
    """The terminal, at the first prompt of `sandboxctl shell`."""
    terminal.start(daemon, "shell", container.task_id)
    terminal.expect(PROMPT)
    assert terminal.is_raw()
    return terminal


def test_a_shell_has_the_users_window_and_type_and_gives_its_exit_code(shell):
    shell.ask("echo $0 $TERM $(stty size)", "bash vt100 30 100\r\n")
    shell.resize(41, 133)
    shell.ask("stty size", "41 133\r\n")
    shell.type("exit 7\r")
    assert shell.finish() == 7


def test_ctrl_c_and_ctrl_z_go_to_the_job_control_of_the_sandbox(shell):
    job = 'trap "echo back$((1 + 2))" CONT; echo up$((1 + 1)); while :; do read -t 0.02; done'
    shell.type(f"bash -c '{job}'\r")
    shell.expect("up2")
    shell.type("\x1a")
    shell.expect("Stopped")
    shell.expect(PROMPT)
    shell.type("fg\r")
    shell.expect("back3")
    shell.type("\x03")
    shell.expect(PROMPT)
    shell.ask("echo jobs=$(jobs -p | wc -l)", "jobs=0\r\n")
    shell.type("exit 0\r")
    assert shell.finish() == 0


def test_a_shell_keeps_the_sandboxs_variables_and_takes_its_flags(terminal, daemon, new_container):
    box = new_container(env={"PATH": "/opt/mine:/usr/bin:/bin", "A": "1"})
    flags = ["-u", "nobody", "-w", "/tmp", "-e", "B=2", "-e", "TERM=dumb"]
    terminal.start(daemon, "shell", box.task_id, *flags)
    terminal.expect(PROMPT)
    terminal.ask("echo $A $B $TERM $(id -un) $PWD $PATH", "1 2 dumb nobody /tmp /opt/mine:/usr/bin")
    terminal.type("\x04")
    assert terminal.finish() == 0


def test_a_shell_starts_from_its_session(terminal, daemon, container):
    container.run("mkdir -p /tmp/a/b; cd /tmp/a; export KEPT=yes", session="work")
    terminal.start(daemon, "shell", container.task_id, "--session", "work")
    terminal.expect(PROMPT)
    terminal.ask("echo $KEPT $PWD", "yes /tmp/a\r\n")


def test_an_image_without_bash_gets_sh(terminal, daemon, new_container, busybox):
    terminal.start(daemon, "shell", new_container(image=busybox).task_id)
    terminal.expect("# ")
    terminal.type('echo "<$0>"; exit 4\r')
    terminal.expect("<sh>")
    assert terminal.finish() == 4


def test_a_shell_runs_piped_input_as_a_script(sandboxctl, container):
    done = sandboxctl("shell", container.task_id, stdin=b"tty\necho $0 >&2\nexit 3\n")
    assert (done.returncode, done.stdout, done.stderr) == (3, b"not a tty\n", b"bash\n")


def test_run_is_interactive_too(terminal, daemon):
    terminal.start(daemon, "run", "-it", "python", "-q")
    terminal.expect(">>> ")
    terminal.type("import os; print(6 * 7, os.environ['TERM'], *os.get_terminal_size())\r")
    terminal.expect("42 vt100 100 30\r\n")
    terminal.type("exit(5)\r")
    assert terminal.finish() == 5


def test_without_a_local_terminal_the_size_is_the_default(sandboxctl, container):
    done = sandboxctl("exec", container.task_id, "-t", "stty", "size")
    assert (done.returncode, done.stdout) == (0, b"24 80\r\n")


def test_without_input_the_terminal_is_left_alone_and_ctrl_c_cancels(terminal, daemon, container):
    command = "trap 'stty size' WINCH; stty size; while :; do sleep 0.05; done"
    terminal.start(daemon, "exec", container.task_id, "-t", "-c", command)
    terminal.expect("30 100")
    assert terminal.is_restored()
    terminal.resize(31, 101)
    terminal.expect("31 101")
    terminal.type("\x03")
    assert terminal.finish() == 130


@pytest.mark.parametrize(
    ("name", "status"),
    [
        *((name, 130) for name in ("SIGTERM", "SIGHUP", "SIGINT")),
        *((name, -signal.Signals[name]) for name in ("SIGQUIT", "SIGABRT", "SIGILL", "SIGUSR1")),
    ],
)
def test_a_signal_restores_the_terminal_and_has_its_usual_effect(shell, name, status):
    resource.prlimit(shell.process.pid, resource.RLIMIT_CORE, (0, 0))
    shell.process.send_signal(signal.Signals[name])
    assert shell.finish() == status


def test_a_crash_restores_the_terminal(terminal, daemon, container):
    unsanitized = environment({"ASAN_OPTIONS": "handle_segv=0"})
    terminal.start(daemon, "exec", container.task_id, "-it", "cat", env=unsanitized)
    wait_until(terminal.is_raw, "the terminal is raw")
    resource.prlimit(terminal.process.pid, resource.RLIMIT_CORE, (0, 0))
    terminal.process.send_signal(signal.SIGSEGV)
    assert terminal.finish() == -signal.SIGSEGV


# A line that ends in CR LF was written with the terminal restored: a raw one adds no CR.
@pytest.mark.parametrize(
    ("words", "status", "complaint"),
    [
        ("-w /nope true", 125, r"\(file_error\)\r\n"),
        ("--timeout 0.2 cat", 124, "timed out, and was killed\r\n"),
        ("no-such-program", 127, r"\(ENOENT\)\r\n"),
    ],
)
def test_a_failure_is_told_on_a_restored_terminal(
    terminal, daemon, container, words, status, complaint
):
    terminal.start(daemon, "exec", container.task_id, "-it", *words.split())
    terminal.expect(complaint)
    assert terminal.finish() == status


def test_output_that_cannot_be_written_is_told_on_a_restored_terminal(terminal, daemon, container):
    with open("/dev/full", "wb") as full:
        terminal.start(daemon, "shell", container.task_id, stdout=full)
    terminal.expect("No space left on device\r\n")
    assert terminal.finish() == 125


def test_a_lost_daemon_is_told_on_a_restored_terminal(terminal, new_daemon):
    daemon = new_daemon()
    with daemon.connect() as client:
        terminal.start(daemon, "shell", Box(client).create().task_id)
    terminal.expect(PROMPT)
    daemon.kill()
    terminal.expect(r"\(connection_lost\)\r\n")
    assert terminal.finish() == 125


def test_a_stopped_job_gives_the_terminal_back_until_it_is_in_the_foreground(
    terminal, daemon, container
):
    # Unlike bash, dash does not mend the terminal after a job.
    terminal.launch("setsid", "--ctty", "dash", "-i", env=environment({"PS1": "local> "}))
    terminal.expect("local> ")
    terminal.type(shlex.join(sandboxctl_argv(daemon, "shell", container.task_id)) + "\r")
    terminal.expect(PROMPT)
    job = os.tcgetpgrp(terminal.master)

    for size in (35, 36):
        os.killpg(job, signal.SIGTSTP)
        terminal.expect("local> ")
        assert terminal.is_restored()
        terminal.resize(size, 90)
        terminal.type("bg; wait; jobs\r")
        terminal.expect(r"(?s)Stopped \(tty output\).*local> ")
        assert terminal.is_restored()
        terminal.type("fg\r")
        wait_until(terminal.is_raw, "the terminal is raw again")
        terminal.ask("stty size", f"{size} 90\r\n")

    terminal.type("exit 6\r")
    terminal.expect("local> ")
    terminal.type("exit\r")
    assert terminal.finish() == 6


def test_the_copy_of_a_folder_shows_its_progress(terminal, daemon, container, tmp_path):
    (tmp_path / "file").write_bytes(bytes(2 << 20))
    (tmp_path / "excluded").write_bytes(bytes(1 << 20))

    terminal.start(daemon, "put", container.task_id, tmp_path, "shown", "--exclude", "excluded")
    terminal.expect(r"\[=* *\] +\d+%  [\d.]+ of 2\.0 MiB")
    assert terminal.finish() == 0
    assert terminal.read().endswith("\r\x1b[K")
    terminal.unread = ""

    terminal.start(daemon, "get", container.task_id, "shown", tmp_path / "back")
    terminal.expect(r"[\d.]+ MiB")
    assert terminal.finish() == 0
