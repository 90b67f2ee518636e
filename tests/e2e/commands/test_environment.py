"""`forward_env` and `env_file`."""

import json
import os
import secrets
import subprocess

import pytest

from harness import Box, refused


@pytest.fixture
def env_file(tmp_path):
    path = tmp_path / ".env"
    path.touch()
    return path


@pytest.fixture
def forwarding(new_daemon, env_file):
    """Makes a daemon with these variables of its own, and a sandbox that forwards `names`."""

    def make(names, variables=None, **params):
        daemon = new_daemon(f"[daemon]\nenv_file = {env_file}", env=variables)
        return daemon, Box(daemon.connect()).create(forward_env=names, **params)

    return make


def variables_of(box, **params):
    return dict(item.split("=", 1) for item in box.run(["env", "-0"], **params).split("\0")[:-1])


def test_named_variables_come_from_the_daemon_and_else_from_its_file(forwarding, env_file):
    lines = ["\ufeffexport FILED='a # b' # why", "BOTH=file", 'KEY="one', 'two"', "UNNAMED=file"]
    env_file.write_bytes("\r\n".join(lines).encode())
    _, box = forwarding(["FILED", "BOTH", "KEY", "NEITHER"], {"BOTH": "daemon", "OTHER": "daemon"})
    seen = variables_of(box)
    assert (seen["FILED"], seen["BOTH"], seen["KEY"]) == ("a # b", "daemon", "one\ntwo")
    assert not seen.keys() & {"NEITHER", "UNNAMED", "OTHER"}
    assert variables_of(box, env={"BOTH": "call"})["BOTH"] == "call"


def test_each_command_gets_the_value_that_the_file_has_then(forwarding, env_file):
    _, box = forwarding(["TOKEN"])
    for text, value in (("TOKEN=first", "first"), ("TOKEN=second", "second"), ("", None)):
        env_file.write_text(text)
        assert variables_of(box).get("TOKEN") == value


@pytest.mark.parametrize(("env", "left"), [({}, "unset"), ({"TOKEN": "set"}, "set")])
def test_a_name_that_leaves_the_file_leaves_the_sessions(forwarding, env_file, env, left):
    env_file.write_text("TOKEN=secret")
    _, box = forwarding(["TOKEN"], env=env)
    show = "echo -n ${TOKEN-unset}"
    assert box.run(show, session="s") == "secret"

    env_file.write_text("")

    assert box.call("follow", **box.call("spawn", command=show, session="s"))["stdout"] == left
    assert box.exec("kill -9 $$", session="s")["reason"] == "signaled"
    assert box.run(f"{show}; TOKEN=own", session="s") == left
    assert box.run(show, session="s") == "own"


def test_a_bad_file_stops_the_command_and_a_mended_one_works(forwarding, env_file):
    daemon, box = forwarding(["TOKEN"])
    env_file.write_text("# keys\nTOKEN='hunter2\n")
    with refused("invalid_params", f"{env_file}:2: ", param="forward_env"):
        box.exec("touch ran")
    env_file.unlink()
    os.mkfifo(env_file)
    with refused("invalid_params", "not a regular file"):
        box.exec("touch ran")
    env_file.unlink()
    env_file.write_text("TOKEN=mended")
    assert box.run("ls; echo $TOKEN") == "mended\n"
    assert "hunter2" not in daemon.log()


@pytest.mark.parametrize("profile", ["standard", "strict"])
def test_no_value_is_shown_or_stored_outside_a_command(forwarding, env_file, engine, profile):
    secret = secrets.token_hex(12)
    env_file.write_text(f"FILED={secret}")
    daemon, box = forwarding(
        ["OWN", "FILED"], {"OWN": secret}, env={"SET": secret}, profile=profile
    )
    assert box.run("echo $OWN $FILED $SET").split() == [secret] * 3
    call = box.running("sleep 300; true")
    places = {
        "answers": json.dumps([box.created, box.call("inspect"), box.client.call("list")]),
        "the engine": json.dumps(engine.inspect(box.container_id)),
        "ps": subprocess.check_output(["ps", "-e", "-ww", "-o", "args="], errors="replace"),
        "ps inside": "".join(box.processes()),
        "the log": daemon.log(),
        "the state": "".join(
            p.read_text("latin-1") for p in daemon.state_dir.rglob("*") if p.is_file()
        ),
    }
    call.cancel()
    assert "FILED" in places["the state"]
    assert [name for name, text in places.items() if secret in text] == []


def test_forwarding_goes_on_after_a_restart_with_the_new_daemon_s_values(new_daemon):
    daemon = new_daemon("[daemon]\non_stop = keep", env={"TOKEN": "old"})
    box = Box(daemon.connect()).create(forward_env=["TOKEN"], env={"SET": "kept"})
    daemon.env["TOKEN"] = "new"
    daemon.restart()
    box.client = daemon.connect()
    assert box.run("echo $TOKEN $SET") == "new kept\n"
