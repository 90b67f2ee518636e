"""What `make install` puts in place. tests/system runs the same units under a real systemd."""

import re
import subprocess

import pytest

from harness import ROOT, program
from harness.programs import environment

UNITS = ["sandboxd.socket", "sandboxd.service"]
BREAKS_THE_DAEMON = ["PrivateUsers", "DynamicUser", "PrivateNetwork", "PrivateTmp", "ProtectHome"]


def output(*argv, env=None):
    done = subprocess.run(argv, capture_output=True, text=True, env=environment(env), check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout + done.stderr


@pytest.fixture(scope="module")
def make(tmp_path_factory):
    """Runs make on the programs under test, so that nothing is compiled."""
    build = tmp_path_factory.mktemp("build")
    (build / "bin").mkdir()
    for name in ("sandboxd", "sandboxd-gateway", "sandboxctl"):
        (build / "bin" / name).symlink_to(program(name))
    keep = [f"--assume-old={path}" for path in (build / "bin").iterdir()]
    return lambda *words: output(
        "make", "-C", ROOT, f"BUILD={build}", *keep, *words, env={"MAKEFLAGS": ""}
    )


@pytest.fixture(scope="module")
def prefix(make, tmp_path_factory):
    prefix = tmp_path_factory.mktemp("prefix")
    make("install", f"PREFIX={prefix}", f"SYSCONFDIR={prefix}/etc", "DESTDIR=")
    return prefix


def files_in(folder):
    return {str(path.relative_to(folder)) for path in folder.rglob("*") if path.is_file()}


def test_uninstall_removes_what_install_put_in_destdir(make, tmp_path):
    make("install", f"DESTDIR={tmp_path}", "PREFIX=/opt")
    assert files_in(tmp_path) >= {
        "etc/sandboxd/sandboxd.conf",
        "opt/bin/sandboxd-gateway",
        "opt/bin/sandboxd-image",
        "opt/lib/sysusers.d/sandboxd.conf",
        "opt/share/man/man5/sandboxd.conf.5",
        "opt/share/sandboxd/image/packages",
    }
    service = (tmp_path / "opt/lib/systemd/system/sandboxd.service").read_text()
    assert "ExecStart=/opt/bin/sandboxd --config /etc/sandboxd/sandboxd.conf" in service

    make("uninstall", f"DESTDIR={tmp_path}", "PREFIX=/opt")
    assert files_in(tmp_path) == set()


def test_an_edited_configuration_outlives_install_and_uninstall(make, tmp_path):
    config = tmp_path / "etc/sandboxd/sandboxd.conf"
    config.parent.mkdir(parents=True)
    config.write_text("; mine\n")
    for target in ("install", "uninstall"):
        make(target, f"DESTDIR={tmp_path}")
        assert config.read_text() == "; mine\n"


@pytest.mark.parametrize("manager", ["system", "user"])
def test_systemd_finds_no_fault_in_the_units(prefix, manager, tmp_path):
    units = [prefix / "lib/systemd" / manager / name for name in UNITS]
    verify = ["systemd-analyze", f"--{manager}", "--man=no", "verify"]
    assert "sandboxd" not in output(*verify, *units, env={"XDG_RUNTIME_DIR": str(tmp_path)})


def test_the_service_is_confined_without_the_options_that_break_it(prefix):
    service = prefix / "lib/systemd/system/sandboxd.service"
    report = output("systemd-analyze", "security", "--offline=true", service)
    assert float(re.search(r"exposure level for \S+ ([\d.]+)", report)[1]) <= 3.0
    assert not set(re.findall(r"^(\w+)=", service.read_text(), re.M)) & set(BREAKS_THE_DAEMON)


def test_the_gateways_unit_is_sound_and_gives_up_nearly_everything(prefix):
    service = prefix / "lib/systemd/system/sandboxd-gateway.service"
    assert "sandboxd" not in output("systemd-analyze", "--man=no", "verify", service)
    report = output("systemd-analyze", "security", "--offline=true", service)
    assert float(re.search(r"exposure level for \S+ ([\d.]+)", report)[1]) <= 1.5


def manual(prefix, page):
    """The page as a reader sees it, on lines so long that no word is broken."""
    path = prefix / "share/man" / f"man{page[-1]}" / page
    text = output("mandoc", "-Tascii", "-Owidth=1000", "-Wwarning", path)
    return re.sub(".\b", "", text)


def flags(text):
    return set(re.findall(r"(?<![\w-])--[a-z][a-z-]*", text))


def flags_in_help(*argv):
    return flags("\n".join(re.findall(r"^ +(?:-\w, )?--.*", output(*argv, "--help"), re.M)))


@pytest.mark.parametrize("page", ["sandboxd.8", "sandboxd-gateway.8", "sandboxd-image.1"])
def test_a_manual_page_names_the_flags_of_its_program(prefix, page):
    wanted = flags_in_help(prefix / "bin" / page[:-2])
    assert "--help" in wanted
    assert wanted - flags(manual(prefix, page)) == set()


def test_the_manual_of_sandboxctl_names_every_command_and_flag(prefix):
    sandboxctl, text = prefix / "bin/sandboxctl", manual(prefix, "sandboxctl.1")
    commands = re.findall(r"^  ([a-z][a-z-]*)  ", output(sandboxctl, "--help"), re.M)
    assert "exec" in commands
    for command in commands:
        assert re.search(rf"^ +{command}\b", text, re.M), command
        assert flags_in_help(sandboxctl, command) - flags(text) == set()


def test_the_manual_of_the_configuration_names_every_key(prefix):
    tables = ROOT / "daemon"
    keys = set(re.findall(r'\{"(\w+)", &', (tables / "config/keys.c").read_text()))
    keys |= set(re.findall(r"\{(?:NO_)?FIELD\((\w+),", (tables / "settings/table.c").read_text()))
    source = (prefix / "share/man/man5/sandboxd.conf.5").read_text()
    entries = " ".join(re.findall(r"^\.It Cm (.*)", source, re.M))
    assert set(re.findall(r"\w+", entries)) == keys
    assert "[policy]" in manual(prefix, "sandboxd.conf.5")


@pytest.mark.parametrize("link", ["-lsandboxd", "-l:libsandboxd.a"])
def test_the_c_example_builds_against_the_installed_library(
    prefix, daemon, gateway, tmp_path, link
):
    query = ["pkg-config", "--cflags", "--libs", "sandboxd"]
    words = output(*query, env={"PKG_CONFIG_PATH": f"{prefix}/lib/pkgconfig"})
    words = words.replace("-lsandboxd", link).split()
    output("cc", ROOT / "examples/hello.c", *words, "-o", tmp_path / "hello")

    env = {"SANDBOXD_SOCKET": str(daemon.socket), "LD_LIBRARY_PATH": f"{prefix}/lib"}
    assert output(tmp_path / "hello", env=env) == "hello from sandbox\n"
    env |= {"SANDBOXD_SOCKET": gateway.url, "SANDBOXD_KEY": gateway.new_key()}
    assert output(tmp_path / "hello", env=env) == "hello from sandbox\n"
    assert "gnutls" not in output("ldd", tmp_path / "hello", prefix / "bin/sandboxctl", env=env)


def test_a_wholly_static_program_uses_the_socket_and_refuses_a_url(prefix, daemon, tmp_path):
    query = ["pkg-config", "--static", "--cflags", "--libs", "sandboxd"]
    words = output(*query, env={"PKG_CONFIG_PATH": f"{prefix}/lib/pkgconfig"}).split()
    hello = tmp_path / "hello"
    build = ["cc", "-static", ROOT / "examples/hello.c", *words, "-o", hello]
    subprocess.run(build, check=True, capture_output=True)

    assert output(hello, env={"SANDBOXD_SOCKET": str(daemon.socket)}) == "hello from sandbox\n"
    env = {"SANDBOXD_SOCKET": "http://127.0.0.1:1"}
    refused = subprocess.run([hello], env=env, capture_output=True, check=False)
    assert b"linked with -static cannot use a URL" in refused.stderr


@pytest.mark.parametrize("library", ["libsandboxd.so", "libsandboxd.a"])
def test_the_library_defines_only_the_names_in_its_header(prefix, library):
    listing = output("nm", "--extern-only", "--defined-only", prefix / "lib" / library)
    declared = re.findall(r"\b(sandboxd_\w+)\(", (prefix / "include/sandboxd.h").read_text())

    assert set(re.findall(r" [A-Z] (\w+)", listing)) == {
        name for name in declared if not name.endswith("_callback")
    }


@pytest.mark.parametrize(
    ("typed", "offered"),
    [
        (["cl"], ["cleanup", "clone"]),
        (["create", "t", "--idle"], ["--idle-timeout"]),
        (["exec", "-u", "root", "odd"], [r"odd\ \$\(task\)"]),
        (["exec", "--timeout", "=", "3", "odd"], [r"odd\ \$\(task\)"]),
        (["exec", "task", "odd"], []),
    ],
)
def test_bash_completes_commands_options_and_tasks(prefix, daemon, new_container, typed, offered):
    new_container("odd $(task)")
    script = """
        source "$0"; COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1))
        _sandboxctl "$1" "${@: -1}"; IFS=$'\\n'; echo -n "${COMPREPLY[*]}"
    """
    completion = prefix / "share/bash-completion/completions/sandboxctl"
    line = [prefix / "bin/sandboxctl", "--socket", daemon.socket, *typed]

    assert sorted(output("bash", "-c", script, completion, *line).splitlines()) == offered
