"""Sessions: what lasts from one command to the next, and what cannot break one."""

import secrets

import pytest

from harness import Box, refused
from harness.marks import attaches_again


class Session:
    def __init__(self, box):
        self.box = box
        self.name = secrets.token_hex(4)

    def exec(self, command, **params):
        return self.box.exec(command, session=self.name, **params)

    def run(self, command, **params):
        return self.box.run(command, session=self.name, **params)


@pytest.fixture
def session(box):
    return Session(box)


@pytest.mark.parametrize(
    ("first", "second", "output"),
    [
        ("cd /usr/bin", "pwd", "/usr/bin\n"),
        ("cd /usr; cd /tmp", "cd -", "/usr\n"),
        ("cd /usr; pushd /tmp; pushd /", "popd; popd", "/tmp /usr\n/usr\n"),
        ("export A=1", "sh -c 'echo $A'", "1\n"),
        ("A=1", "echo $A; sh -c 'echo [$A]'", "1\n[]\n"),
        ("A=$'x\\n\\'\"$y\\xff'", 'printf %s "$A" | od -An -tx1', " 78 0a 27 22 24 79 ff\n"),
        ("A=(a 'b c'); declare -A B=([k]=v)", 'echo "${A[1]}" ${B[k]}', "b c v\n"),
        ("unset HOME", 'echo "${HOME-unset}"', "unset\n"),
        ("greet() { echo hi $1; }", "greet you", "hi you\n"),
        ("f() { echo child; }; export -f f", "bash -c f", "child\n"),
        ("f() { :; }; unset -f f", "type -t f || echo gone", "gone\n"),
        ("A=1; exit 3", "echo $A", "1\n"),
        ("A=1; set -e; false; A=2", "false; echo $A", "1\n"),
        ("A=1; trap 'echo bye' EXIT", "echo $A", "1\n"),
        ("exec >/dev/null 2>&1; set -x", "echo visible", "visible\n"),
        ("declare() { :; }; builtin() { :; }; pwd() { :; }; A=1", "echo $A", "1\n"),
        ("A=$(head -c 1M /dev/zero | tr '\\0' x)", "echo ${#A}", "1048576\n"),
    ],
)
def test_state_lasts_and_options_do_not(session, first, second, output):
    session.exec(first)

    result = session.exec(second)

    assert (result["stdout"], result["stderr"]) == (output, "")


@pytest.mark.parametrize(
    ("command", "params"),
    [
        ("if then", {}),
        ("echo 'unclosed", {}),
        ("exec true", {}),
        ("die() { local A=2 PATH=/nope; local -r B=1; exit 1; }; die", {}),
        ("inner() { exit; }; outer() { local A; inner; }; outer", {}),
        ("trap : EXIT; A=2; exit", {}),
        ("A=2; kill -9 $$", {}),
        ("A=2; sleep 300", {"timeout": 0.2}),
        ("echo rubbish >&42", {}),
        ("ulimit -f 0; A=2", {}),
        ("set -u; echo $NOPE", {}),
    ],
)
def test_nothing_loses_the_earlier_state(session, command, params):
    session.run("cd /usr; A=1")

    session.exec(command, **params)

    assert session.run("echo $A $PWD") == "1 /usr\n"


@pytest.mark.parametrize(
    "command",
    ["exit 7", "echo out; echo err >&2; false", "printf no-newline", "ls /proc/self/fd", "cat"],
)
def test_a_command_answers_as_it_does_outside_a_session(box, session, command):
    plain, inside = box.exec(command), session.exec(command)

    for field in ("exit_code", "reason", "stdout", "stderr"):
        assert inside[field] == plain[field]


def test_cwd_and_env_last_and_serve_argv_too(session):
    assert (
        session.run(["sh", "-c", "echo $A; pwd"], cwd="/usr", env={"A": "it's"}) == "it's\n/usr\n"
    )
    assert session.run("echo $A $PWD") == "it's /usr\n"
    assert session.exec(["no-such-program"])["reason"] == "not_started"


def test_sessions_are_apart_from_each_other_and_from_plain_commands(box, session):
    session.run("export A=1")

    assert Session(box).run("echo [$A]") == box.run("echo [$A]") == "[]\n"


def test_calls_run_in_order(box, session):
    calls = [box.start(f"A+={digit}; echo $A", session=session.name) for digit in range(10)]

    assert [call.result()["stdout"] for call in calls][-1] == "0123456789\n"


def test_a_call_that_times_out_in_line_never_runs(box, session):
    wait, release = box.gate()
    first = box.running(wait, session=session.name)

    with refused("deadline_exceeded"):
        session.exec("A=ran", timeout=0.1)

    release()
    first.result()
    assert session.run("echo [$A]") == "[]\n"


def test_a_removed_folder_is_left_with_cd_and_no_other_takes_its_place(session):
    session.run("mkdir -p /tmp/doomed; cd /tmp/doomed; rmdir /tmp/doomed")

    assert session.exec("touch here")["exit_code"] == 1
    session.run("cd ..")
    assert session.run("pwd") == "/tmp\n"


def test_a_spawned_process_starts_from_the_state_and_does_not_hold_the_session(box, session):
    session.run("cd /usr; A=1")
    spawned = box.call(
        "spawn", command="echo $A $PWD; A=2; cat", session=session.name, stream_input=True
    )

    assert session.run("echo $A") == "1\n"
    box.call("input", eof=True, **spawned)
    assert box.call("follow", **spawned)["stdout"] == "1 /usr\n"
    assert session.run("echo $A") == "1\n"


def test_a_state_that_is_too_large_is_refused_and_the_old_one_kept(session):
    session.run("A=1")

    with refused("too_large", "the command ran"):
        session.exec("A=$(head -c 5M /dev/zero | tr '\\0' x)")

    assert session.run("echo $A") == "1\n"


def test_sessions_are_bounded(new_box):
    box = new_box()
    for number in range(256):
        box.run(":", session=str(number))

    with refused("capacity", "256 sessions"):
        box.exec(":", session="one more")


def test_a_venv_is_activated_and_deactivated(container):
    session = Session(container)
    session.run("python -m venv --without-pip /tmp/venv && source /tmp/venv/bin/activate")

    assert session.run(["python", "-c", "import sys; print(sys.prefix)"]) == "/tmp/venv\n"
    session.run("deactivate")
    assert session.run("command -v python") == "/usr/bin/python\n"


def test_a_session_starts_from_the_login_shell_and_the_sandbox_env(new_container, images):
    image = images.derived({"root/.profile": "echo noise; tool() { echo $QUIET $A; }; QUIET=q"})

    assert Session(new_container(image=image, env={"A": "1"})).run("tool") == "q 1\n"


def test_a_variable_that_the_sandbox_loses_leaves_its_sessions(new_container, images):
    image = images.derived({}, ["ENV HTTPS_PROXY=image"])
    box = new_container(image=image, env={"KEPT": "1"}, allow_hosts=["localhost"])
    session = Session(box)
    assert session.run("OWN=1; echo $HTTP_PROXY $HTTPS_PROXY").count("127.0.0.1") == 2

    box.call("update", allow_hosts=[])

    assert session.run("echo ${HTTP_PROXY-unset} $HTTPS_PROXY $KEPT $OWN") == "unset image 1 1\n"


def test_a_terminal_brings_a_term_unless_the_session_has_one(session):
    tty = {"rows": 24, "cols": 80}

    assert session.run("printenv TERM", tty=tty) == "xterm\r\n"
    session.run("export TERM=vt100")
    assert session.run("printenv TERM", tty=tty) == "vt100\r\n"


def test_each_user_has_sessions_of_their_own(container):
    session = Session(container)
    session.run("A=root")

    assert session.run("echo [$A] $(whoami)", user="nobody") == "[] nobody\n"


def test_without_bash_a_session_is_unsupported(new_container, busybox):
    with refused("unsupported", "bash"):
        Session(new_container(image=busybox)).exec("true")


@attaches_again
def test_a_session_outlives_the_daemon(new_daemon):
    daemon = new_daemon()
    with daemon.connect() as client:
        box = Box(client).create()
        box.run("A=1", session="s")

    daemon.kill()
    daemon.start()

    with daemon.connect() as client:
        assert Box(client, box.task_id).run("echo $A", session="s") == "1\n"
