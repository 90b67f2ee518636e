"""The daemon's command line, configuration file, socket and state directory."""

import stat

import pytest

from harness import Box, refused
from harness.programs import run

MIB = 1 << 20


@pytest.fixture
def fail_to_start(tmp_path):
    """Runs a daemon that must exit at once, and returns the one line that it prints."""

    def attempt(config="", **paths):
        (tmp_path / "conf").write_text(config)
        paths = {"socket": tmp_path / "socket", "state_dir": tmp_path / "state"} | paths
        done = run(
            "sandboxd",
            *("--config", paths.get("file", tmp_path / "conf")),
            *("--socket", paths["socket"], "--state-dir", paths["state_dir"]),
            env={"DOCKER_HOST": f"unix://{tmp_path}/no-engine"},
        )
        assert (done.returncode, done.stdout) == (1, b"")
        (line,) = done.stderr.decode().splitlines()
        return line

    return attempt


def test_help_lists_the_flags():
    done = run("sandboxd", "--help")
    assert (done.returncode, done.stderr) == (0, b"")
    for flag in (b"--config", b"--socket", b"--state-dir", b"--version"):
        assert flag in done.stdout


def test_version_is_the_one_in_status(client):
    done = run("sandboxd", "--version")
    assert done.returncode == 0
    assert done.stdout.decode().split() == ["sandboxd", client.call("status")["version"]]


@pytest.mark.parametrize("argument", ["--nope", "stray", "--socket"])
def test_a_wrong_argument_is_named(tmp_path, argument):
    done = run("sandboxd", "--config", tmp_path / "absent", argument)
    assert done.returncode != 0
    assert argument.lstrip("-").encode() in done.stderr


@pytest.mark.parametrize(
    ("config", "line", "key"),
    [
        ("[daemon]\nmax_sandbox = 1\n", 2, "max_sandbox"),
        ("[daemon]\n\n; a comment\nmax_sandboxes = many\n", 4, "max_sandboxes"),
        ("[daemon]\non_stop = explode\n", 2, "on_stop"),
        ("[daemon]\ndefault_profile = nope\n", 2, "default_profile"),
        ("[profile standard]\nmemory = 2048\n", 2, "memory"),
        ("[profile strict]\nnetwrok = none\n", 2, "netwrok"),
        ("[profile ci]\ninherit = nope\n", 2, "inherit"),
        ("[profile ci]\ninherit = ci\n", 2, "inherit"),
        ("[policy]\nimage = a\n", 2, "image"),
        ("[daemon]\nno equals sign\n", 2, ""),
        ("memory = 1g\n", 1, "memory"),
    ],
)
def test_a_mistake_names_file_line_and_key(fail_to_start, tmp_path, config, line, key):
    _, place, rest = fail_to_start(config).partition(f"{tmp_path}/conf:{line}:")
    assert place
    assert key in rest
    assert not (tmp_path / "socket").exists()


def test_a_named_configuration_must_exist(fail_to_start, tmp_path):
    assert str(tmp_path / "absent") in fail_to_start(file=tmp_path / "absent")


def test_a_socket_in_use_is_left_to_its_daemon(fail_to_start, daemon):
    assert str(daemon.socket) in fail_to_start(socket=daemon.socket)
    with daemon.connect() as client:
        assert client.call("status")["version"]


def test_a_state_directory_serves_one_daemon(fail_to_start, daemon):
    assert str(daemon.state_dir) in fail_to_start(state_dir=daemon.state_dir)


def test_a_file_in_the_socket_s_place_is_not_removed(fail_to_start, tmp_path):
    (tmp_path / "socket").write_text("precious")
    assert str(tmp_path / "socket") in fail_to_start()
    assert (tmp_path / "socket").read_text() == "precious"


def test_a_socket_path_that_is_too_long_is_refused_rather_than_cut(fail_to_start, tmp_path):
    assert "107 bytes" in fail_to_start(socket=tmp_path / ("x" * 120))


def test_socket_and_state_are_closed_to_others(daemon):
    assert stat.S_IMODE(daemon.socket.stat().st_mode) == 0o660
    assert stat.S_IMODE(daemon.state_dir.stat().st_mode) == 0o700


def test_the_socket_comes_from_the_flag_then_the_variable_then_the_file(new_daemon):
    daemon = new_daemon()
    unused = daemon.directory / "unused"
    sources = [
        (["--socket", daemon.socket], {"SANDBOXD_SOCKET": str(unused)}, unused),
        ([], {"SANDBOXD_SOCKET": str(daemon.socket)}, unused),
        ([], {}, daemon.socket),
    ]
    for flag, variable, in_file in sources:
        daemon.stop()
        daemon.configure(f"[daemon]\nsocket = {in_file}\nstate_dir = {daemon.state_dir}")
        daemon.env = {"DOCKER_HOST": daemon.engine.host, **variable}
        daemon.start(["--config", daemon.config_file, *flag])
        assert not unused.exists()


def test_profiles_stack_and_a_call_overrides_them(new_daemon, busybox):
    long = "x" * 1000
    client = new_daemon(f"""
        [daemon]
        default_profile = ci
        [profile standard]
        image = {busybox}
        pull = never
        env = A=standard, B=standard
        labels = team=a
        [profile strict]
        memory = 1g
        [profile restricted]
        pids = 64
        [profile ci]
        warm = 0
        memory = 256m
        workdir = /ci
        env = B=ci, LIST=1,2
        env = C=ci, LONG={long}
    """).connect()
    box = Box(client).create(env={"C": "call"}, labels={"job": "7"}, pids=99)
    settings = box.created["settings"]
    assert box.created["profile"] == "ci"
    assert (settings["image"], settings["memory"], settings["pids"]) == (busybox, 256 * MIB, 99)
    assert settings["labels"] == {"team": "a", "job": "7"}
    assert box.run("echo $PWD $A $B $C $LIST $LONG") == f"/ci standard ci call 1,2 {long}\n"
    assert Box(client).create(profile="standard").run("echo $PWD $B") == "/workspace standard\n"
    with refused("invalid_params", param="profile"):
        Box(client).create(profile="CI")
