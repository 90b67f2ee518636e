"""Sessions: what lasts from one command to the next, and what cannot break one."""

import secrets

import pytest

from harness import Box, refused

TTY = {"rows": 24, "cols": 80}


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
        ("A=1; set -e; f() { local A=2; false; }; f", "echo $A", "1\n"),
        ("A=1; trap 'echo bye' EXIT", "echo $A", "1\n"),
        ("exec >/dev/null 2>&1; set -x", "echo visible", "visible\n"),
        ("declare() { :; }; builtin() { :; }; pwd() { :; }; A=1", "echo $A", "1\n"),
        ("A=$(head -c 1M /dev/zero | tr '\\0' x)", "echo ${#A}", "1048576\n"),
        ("alias hi='echo \"it'\\''s\"'", "hi you", "it's you\n"),
        ("alias echo='echo a'; f() { :; }", "unalias echo\necho b", "b\n"),
        ("f() { echo b; }; alias echo='echo a'", "f", "b\n"),
        ("alias builtin=false printf=false; A=1", "echo $A", "1\n"),
        (
            "alias() { :; }; shopt() { :; }; umask() { :; }; builtin umask 7",
            "sh -c umask",
            "0007\n",
        ),
        ("shopt -s nullglob", "echo /nope* end", "end\n"),
        ("shopt -s globstar; IFS=x", "shopt -p globstar", "shopt -s globstar\n"),
        ("shopt -s extglob", "echo /@(usr)", "/usr\n"),
        (":", "shopt -p extglob", "shopt -u extglob\n"),
        ("shopt -u sourcepath", "shopt -p sourcepath", "shopt -u sourcepath\n"),
        ("umask 077", "umask", "0077\n"),
        ("false", "echo $?", "1\n"),
        ("exit 42", "echo $?; echo $?", "42\n0\n"),
        ("kill -9 $$", "echo $?", "137\n"),
        ("if then", "echo $?", "2\n"),
        (["sh", "-c", "exit 5"], "echo $?", "5\n"),
        (["no-such-program"], "echo $?", "127\n"),
    ],
)
def test_state_lasts_but_for_set_options_and_traps(session, first, second, output):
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


@pytest.mark.parametrize("trap", ["", "trap 'echo bye $? $L' EXIT;"])
@pytest.mark.parametrize(
    "ending",
    [
        "exit 3",
        "false; exit",
        "f() { exit; }; f",
        "f() { local A=local L=seen PATH=/nope; local -r B=local; exit 3; }; f",
        "g() { false; exit; }; f() { local A; g; }; f || :",
        "f() { exit 3; } >/dev/null; A=passed f",
        ". <(echo exit 3)",
        "set -euo pipefail; L=; f() { exit 3; }; f",
        "set -e; false; A=late",
        "(A=inner; exit 3); exit",
    ],
)
def test_an_exit_keeps_the_changes_and_ends_as_outside_a_session(box, session, trap, ending):
    command = f"{trap} cd /usr; A=1; B=2; {ending}"

    plain, inside = box.exec(command), session.exec(command)

    for field in ("exit_code", "stdout", "stderr"):
        assert inside[field] == plain[field]
    assert session.run("echo $? $A $B $PWD; ls -d /") == f"{plain['exit_code']} 1 2 /usr\n/\n"


@pytest.mark.parametrize(
    "command",
    [
        "exit 7",
        "echo out; echo err >&2; false",
        "printf no-newline",
        "ls /proc/self/fd",
        "cat",
        "set -e; f() { false; }; f",
        "set -eE; f() { local A; false; }; f",
        "trap 'echo once; true; exit' EXIT; exit 3",
        "trap 'echo once; exit 4' EXIT; f() { exit 3; }; f",
        "trap 'echo once; true; exit' EXIT; set -e; false",
        "false | true; echo ${PIPESTATUS[@]}; true | false; echo $? ${PIPESTATUS[@]}",
        'f() { false; exit; }; bash -c "$(declare -f); f"',
    ],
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


def test_a_start_up_alias_serves_unless_it_would_change_a_command(new_container, images):
    image = images.derived({"root/.profile": "alias rm='rm -i' hi='echo hello'"})

    assert Session(new_container(image=image)).run("hi; touch x; rm x; ls") == "hello\n"


def test_a_variable_that_the_sandbox_loses_leaves_its_sessions(new_container, images):
    image = images.derived({}, ["ENV HTTPS_PROXY=image"])
    box = new_container(image=image, env={"KEPT": "1"}, allow_hosts=["localhost"])
    session = Session(box)
    assert session.run("OWN=1; echo $HTTP_PROXY $HTTPS_PROXY").count("127.0.0.1") == 2

    box.call("update", allow_hosts=[])

    assert session.run("echo ${HTTP_PROXY-unset} $HTTPS_PROXY $KEPT $OWN") == "unset image 1 1\n"


def test_a_terminal_brings_a_term_unless_the_session_has_one(session):
    assert session.run("printenv TERM", tty=TTY) == "xterm\r\n"
    session.run("export TERM=vt100")
    assert session.run("printenv TERM", tty=TTY) == "vt100\r\n"


def test_defaults_do_not_stick(session):
    session.run("A=1", tty=TTY)
    session.run(["true"], tty=TTY)

    assert session.exec("printenv TERM PAGER GIT_PAGER")["stdout"] == ""
    assert session.run("printenv PAGER", tty=TTY) == "cat\r\n"


@pytest.mark.parametrize(
    ("change", "left"),
    [
        ("PAGER=more GOMAXPROCS=9", "more 9"),
        ("export A=1 PAGER=cat GOMAXPROCS=9", "cat 9"),
        ("unset PAGER GOMAXPROCS", "unset unset"),
    ],
)
def test_what_a_session_does_to_a_default_lasts(session, change, left):
    session.run(change, tty=TTY)

    for params in ({}, {"tty": TTY}, {}):
        assert session.run("echo -n ${PAGER-unset} ${GOMAXPROCS-unset}", **params) == left


def test_each_user_has_sessions_of_their_own(container):
    session = Session(container)
    session.run("A=root")

    assert session.run("echo [$A] $(whoami)", user="nobody") == "[] nobody\n"


def test_without_bash_a_session_is_unsupported(new_container, busybox):
    with refused("unsupported", "bash"):
        Session(new_container(image=busybox)).exec("true")


def test_a_session_outlives_the_daemon(new_daemon):
    daemon = new_daemon()
    with daemon.connect() as client:
        box = Box(client).create()
        box.run("A=1", session="s")

    daemon.kill()
    daemon.start()

    with daemon.connect() as client:
        assert Box(client, box.task_id).run("echo $A", session="s") == "1\n"
