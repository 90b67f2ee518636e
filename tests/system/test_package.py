"""The Debian package under a real systemd, on the host's engine. `make test-system` runs this."""

import json
import os
import re
import shutil
import subprocess
import uuid

import pytest

from harness import BASE_IMAGE, Engine, wait_until
from system.machine import booted

INSTANCE = f"test-system-{uuid.uuid4().hex[:8]}"
CONFIG = "/etc/sandboxd/sandboxd.conf"
DROP_INS = "/etc/systemd/system/sandboxd.service.d"
SOCKET = "/run/sandboxd/sandboxd.sock"
INSTALL = "dpkg --force-confold --install /mnt/sandboxd.deb"

pytestmark = pytest.mark.timeout(300)


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    """A folder that the machine and the engine know by the same path."""
    return tmp_path_factory.mktemp("shared")


@pytest.fixture(scope="module")
def installed(tmp_path_factory, shared):
    assert os.geteuid() == 0, "systemd-nspawn needs root"
    engine, folder = Engine(), tmp_path_factory.mktemp("machine")
    root = folder / "root"
    root.mkdir()
    subprocess.run(["tar", "-C", root, "-xf", os.environ["SANDBOXD_SYSTEM_ROOT"]], check=True)
    options = [
        f"--machine={INSTANCE}",
        f"--bind={engine.socket}:/run/docker.sock",
        f"--bind={shared}",
        f"--bind-ro={shutil.which('docker')}:/usr/bin/docker",
        f"--bind-ro={os.environ['SANDBOXD_DEB']}:/mnt/sandboxd.deb",
    ]
    try:
        with booted(root, options, folder / "console") as machine:
            machine.run(f"groupadd --non-unique --gid {engine.socket.stat().st_gid} docker")
            # Before the package starts the daemon, so that it never runs as instance `default`.
            machine.write(CONFIG, configuration())
            machine.run(INSTALL)
            machine.run("useradd -m -G sandboxd-users alice && useradd -m bob")
            yield machine
    finally:
        engine.remove_labelled(f"sandboxd.instance={INSTANCE}")
        shutil.rmtree(root)


@pytest.fixture
def machine(installed):
    """With the service running as the package left it."""
    installed.write(CONFIG, configuration())
    installed.run(f"rm -rf {DROP_INS}")
    restart(installed)
    yield installed
    print(installed.run("journalctl --lines=20 --unit=sandboxd"))


def configuration(daemon="", profile=""):
    return f"[daemon]\ninstance = {INSTANCE}\n{daemon}\n[profile standard]\nwarm = 0\n{profile}\n"


def restart(machine):
    machine.run("systemctl daemon-reload; systemctl reset-failed; systemctl restart sandboxd")


def service(machine, name):
    return machine.run(f"systemctl show --value --property={name} sandboxd.service")


def journal(machine, match):
    lines = machine.run(f"journalctl --output=json {match}").splitlines()
    return [json.loads(line) for line in lines]


def test_lintian_finds_no_fault_but_the_missing_licence():
    argv = ["lintian", "--fail-on=error,warning", "--suppress-tags=no-copyright-file"]
    subprocess.run([*argv, os.environ["SANDBOXD_DEB"]], check=True)


def test_the_package_enables_the_system_units_alone(installed):
    for unit in ("sandboxd.socket", "sandboxd.service"):
        assert installed.run(f"systemctl is-enabled {unit}") == "enabled"
        assert installed.run(f"systemctl is-active {unit}") == "active"
        assert installed.attempt(f"systemctl --global is-enabled {unit}").stdout == "disabled\n"


def test_a_user_who_cannot_reach_the_engine_activates_the_daemon(machine):
    machine.run("systemctl stop sandboxd.service")
    assert "permission denied" in machine.attempt("docker version", "alice").stderr

    assert machine.run("sandboxctl run -- python -c 'print(6 * 7)'", "alice") == "42"
    assert machine.run(f"ps -o user= {service(machine, 'MainPID')}") == "sandboxd"
    assert service(machine, "StatusText").startswith("Serving")


def test_the_gateway_is_off_until_enabled_and_then_serves_tls_as_its_own_user(machine):
    state = "systemctl show --value --property=UnitFileState,ActiveState sandboxd-gateway"
    assert sorted(machine.run(state).split()) == ["disabled", "inactive"]

    files = "/etc/sandboxd/gateway"
    machine.write(f"{files}.env", f"OPTIONS=--cert {files}.crt --key {files}.key\n")
    key = machine.run("sandboxctl key create remote")
    body = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "list"})
    curl = f"curl -sS --cacert {files}.crt -H 'Authorization: Bearer {key}' -d '{body}'"
    for verb, words in (("enable --now", "listening on"), ("reload", "reloaded")):
        machine.run(
            "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=localhost "
            f"-out {files}.crt -keyout {files}.key\n"
            f"chgrp sandboxd-gateway {files}.key; chmod 640 {files}.key\n"
            f"systemctl {verb} sandboxd-gateway"
        )
        log = f"journalctl --identifier=sandboxd-gateway --grep='{words}'"
        wait_until(lambda log=log: machine.attempt(log).returncode == 0, f"the log says {words}")
        assert (
            "sandboxes" in json.loads(machine.run(f"{curl} https://localhost:8750/rpc"))["result"]
        )
    assert machine.run("id -Gn sandboxd-gateway") == "sandboxd-gateway sandboxd-users"
    machine.run("pgrep -u sandboxd-gateway; systemctl disable --now sandboxd-gateway")


def test_a_user_outside_the_group_cannot_connect(machine):
    done = machine.attempt("sandboxctl status", "bob")
    assert done.returncode == 125
    assert SOCKET in done.stderr


def test_the_journal_has_fields_for_task_uid_and_method(machine):
    machine.run("sandboxctl create logged && sandboxctl cleanup logged", "alice")
    match = f"SANDBOXD_TASK=logged SANDBOXD_UID={machine.run('id -u alice')} SANDBOXD_METHOD="
    for method in ("create", "cleanup"):
        entries = wait_until(lambda m=method: journal(machine, match + m), f"{method} is logged")
        assert entries[0]["_SYSTEMD_UNIT"] == "sandboxd.service"


def test_a_reload_changes_profiles_and_a_bad_file_does_not(machine):
    pid = service(machine, "MainPID")
    for profile, logged in [("env = COLOUR=blue", "was.reloaded"), ("netwrok = none", "netwrok")]:
        machine.write(CONFIG, configuration(profile=profile))
        machine.run("systemctl reload sandboxd")
        search = f"journalctl --grep={logged} _PID={pid}"
        wait_until(lambda s=search: machine.attempt(s).returncode == 0, "the reload is logged")
        assert machine.run("sandboxctl run -- printenv COLOUR", "alice") == "blue"
    assert service(machine, "MainPID") == pid


@pytest.mark.parametrize(
    "event",
    ["systemctl restart sandboxd", "systemctl kill --signal=KILL sandboxd.service", INSTALL],
    ids=["restart", "crash", "upgrade"],
)
def test_a_task_and_the_socket_outlive_the_daemon(machine, event):
    machine.run("sandboxctl create kept && sandboxctl exec kept -c 'echo yes >file'", "alice")
    opened = "systemctl show --property=InvocationID sandboxd.socket"
    pid, socket = service(machine, "MainPID"), machine.run(opened)

    machine.run(event)
    assert machine.run("sandboxctl exec kept -- cat file", "alice") == "yes"
    assert service(machine, "MainPID") != pid
    assert machine.run(opened) == socket
    machine.run("sandboxctl cleanup kept", "alice")


def test_the_watchdog_replaces_a_daemon_only_once_it_hangs(machine):
    machine.write(f"{DROP_INS}/test.conf", "[Service]\nWatchdogSec=3\n")
    restart(machine)
    pid = service(machine, "MainPID")
    machine.run("sandboxctl run -- sleep 4", "alice")
    assert service(machine, "MainPID") == pid

    machine.run(f"kill -STOP {pid}")
    wait_until(lambda: service(machine, "MainPID") not in (pid, "0"), "the daemon is replaced")
    assert journal(machine, "UNIT=sandboxd.service UNIT_RESULT=watchdog")
    machine.run("sandboxctl status", "alice")


def test_the_running_service_is_rated_3_or_lower(machine):
    report = machine.run("systemd-analyze security sandboxd.service")
    assert float(re.search(r"exposure level for \S+ ([\d.]+)", report)[1]) <= 3.0
    status = machine.run(f"cat /proc/{service(machine, 'MainPID')}/status")
    assert {"Seccomp:\t2", "NoNewPrivs:\t1", f"CapBnd:\t{0:016}"} <= set(status.splitlines())


def test_a_build_reads_a_home_folder_and_runs_the_credential_helper(machine):
    machine.write("/home/shared/Dockerfile", f"FROM {BASE_IMAGE}\nCOPY note /{INSTANCE}\n")
    machine.write("/home/shared/note", "built")
    helper = "/usr/local/bin/docker-credential-test"
    machine.write(helper, "#!/bin/sh\ntouch ~/asked && echo '{}'\n")
    machine.run(f"chmod +x {helper}")
    machine.write("/var/lib/sandboxd/.docker/config.json", '{"credsStore": "test"}', "sandboxd")

    command = f"sandboxctl run --dockerfile-dir /home/shared -- cat /{INSTANCE}"
    assert machine.run(command) == "built"
    machine.run("rm -r /var/lib/sandboxd/asked /var/lib/sandboxd/.docker")


def test_a_mount_source_may_be_under_tmp(machine, shared):
    (shared / "data").mkdir()
    (shared / "data/note").write_text("mounted")
    assert machine.run(f"sandboxctl run -v {shared}/data:/data:ro -- cat /data/note") == "mounted"


def test_persist_dir_works_with_the_documented_drop_in(machine, shared):
    folder = shared / "persistent"
    machine.run(f"chmod 755 {shared} && install -d -o sandboxd -m 700 {folder}")
    machine.write(CONFIG, configuration(daemon=f"persist_dir = {folder}"))
    machine.write(f"{DROP_INS}/test.conf", f"[Service]\nReadWritePaths={folder}\n")
    restart(machine)

    for command in ("echo yes >file", "grep yes file"):
        machine.run("sandboxctl create saved --persistent", "alice")
        machine.run(f"sandboxctl exec saved -c '{command}' && sandboxctl cleanup saved", "alice")
    assert list(folder.rglob("file"))
    machine.run("sandboxctl cleanup saved --purge", "alice")
    assert not list(folder.iterdir())


def test_the_documented_check_passes_beside_the_service(machine):
    paths = f"--config {CONFIG} --socket /run/sandboxd/sandboxd.sock --state-dir /var/lib/sandboxd"
    machine.run(f"sandboxd --check {paths}", "sandboxd")


def test_sandboxd_image_finds_its_recipe_and_the_image_with_no_checkout(installed):
    assert installed.run("sandboxd-image") == ""


def test_the_user_units_keep_a_local_sandbox_running_through_a_restart(installed):
    uid = installed.run("id -u bob")
    config = f"[daemon]\ninstance = {INSTANCE}\nbackend = local\n"
    installed.write("/home/bob/.config/sandboxd/sandboxd.conf", config, "bob")
    # The kernel gives a user namespace a /proc of its own only if one is wholly visible, and
    # systemd-nspawn covers parts of the machine's.
    installed.run("mkdir /run/proc && mount -t proc proc /run/proc")
    installed.run(f"loginctl enable-linger bob && systemctl start user@{uid}.service")

    def bob(script):
        return installed.run(f"export XDG_RUNTIME_DIR=/run/user/{uid}; {script}", "bob")

    bob("systemctl --user enable --now sandboxd.socket")
    bob("sandboxctl create mine && sandboxctl exec mine -c 'sleep 300 & echo $! >pid'")
    bob("systemctl --user reload sandboxd && systemctl --user restart sandboxd")
    assert bob("sandboxctl exec mine -c 'cat /proc/$(cat pid)/comm'") == "sleep"
    bob("sandboxctl cleanup mine")


def test_removing_the_package_stops_the_units_and_keeps_the_state(machine):
    machine.run("dpkg --remove sandboxd")
    assert machine.attempt("pgrep -u sandboxd").returncode == 1
    machine.run(f"test ! -e {SOCKET}; test -f /var/lib/sandboxd/id; test -f {CONFIG}")
    machine.run(INSTALL)
    machine.run("sandboxctl status", "alice")
