"""The guest's half of a fork: a copy's tree equals its source's, and the source goes on."""

import contextlib
import json
import os
import shlex
from pathlib import Path

import pytest

from harness import Box, refused, wait_until

TOOL = Path(__file__).with_name("tree_tool.py").read_text()
SEEDS = range(int(os.environ.get("SANDBOXD_TEST_SEEDS", "1")))
SCRATCH = '"$PWD" ~ /tmp'
# Folders of the image that no test needs, and one that is new.
ROOT = "/etc/apt /etc/security /usr/share/perl5/Debconf /var/lib/dpkg/triggers /opt/new"
USER = {"user": "1000:1000", "cap_drop": ["ALL"]}


@pytest.fixture
def fork():
    """Gives one copy of a Box, and cleans it up."""
    with contextlib.ExitStack() as stack:

        def run(source, **params):
            result = source.call("fork", **params)
            copy = Box(source.client, result["sandboxes"][0]["task_id"])
            stack.callback(copy.call, "cleanup")
            copy.created, copy.size = result["sandboxes"][0], result["size"]
            return copy

        yield run


def tool(box, arguments):
    return box.run(f"python3 -BIc {shlex.quote(TOOL)} {arguments}", max_output=8 << 20)


def tree(box, tops):
    return json.loads(tool(box, f"describe {tops}"))


def warned(copy, *words):
    return any(all(word in text for word in words) for text in copy.created["warnings"])


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize(
    ("backend", "settings", "tops"),
    [
        pytest.param("docker", {}, f"{SCRATCH} {ROOT}", id="standard"),
        pytest.param("docker", {"profile": "strict"}, SCRATCH, id="strict"),
        pytest.param("docker", USER, SCRATCH, id="no rights"),
        pytest.param("docker", {"read_only": True}, SCRATCH, id="volumes"),
        pytest.param("local", {}, f"{SCRATCH} /var/tmp /opt/new", id="local"),
    ],
)
def test_a_fork_and_its_fork_equal_their_sources_after_random_changes(
    shared_daemons, backend, settings, tops, seed
):
    with shared_daemons(backend).connect() as client, contextlib.ExitStack() as stack:
        source = Box(client).create(**settings)
        stack.callback(source.call, "cleanup")
        source.run(f"mkdir -p {tops}")
        for generation in range(2):
            before = tree(source, tops)
            tool(source, f"shuffle {seed}.{generation} 400 {tops}")

            (created,) = source.call("fork")["sandboxes"]

            copy = Box(client, created["task_id"])
            stack.callback(copy.call, "cleanup")
            copied, original = tree(copy, tops), tree(source, tops)
            if settings == USER:  # only root may set the time of root's folder
                del copied["/tmp"][-1], original["/tmp"][-1]
            assert copied == original != before
            assert not [text for text in created["warnings"] if "copied" in text or "right" in text]
            source = copy


@pytest.mark.parametrize("seed", SEEDS)
def test_paths_equal_their_source_after_random_changes(new_container, fork, seed):
    source = new_container()
    paths = ["/etc/apt", "/usr/share/perl5/Debconf"]
    outside = tree(source, "/etc/security")
    tool(source, f"shuffle {seed} 300 {' '.join(paths)}")
    tool(source, f"shuffle {seed} 50 /etc/security")

    copy = fork(source, paths=paths)

    assert tree(copy, " ".join(paths)) == tree(source, " ".join(paths))
    assert tree(copy, "/etc/security") == outside != tree(source, "/etc/security")


def test_only_what_changed_is_sent_and_the_rest_of_the_root_is_as_it_was(new_container, fork):
    source = new_container()
    source.run("echo 1234 > /usr/lib/new; rm /usr/bin/yes; mkdir /top; rmdir /mnt")
    listing = (
        "find / -regex '/proc\\|/sys\\|/dev\\|/.sandboxd' -prune -o -type d -print"
        " -o ! -path '/etc/*' ! -name '.*env' -printf '%p %m %s %T@\\n'"
    )

    copy = fork(source)
    second = fork(copy)

    assert copy.size == second.size == 5
    files = [set(box.run(listing, max_output=8 << 20).splitlines()) for box in (source, second)]
    assert files[0] == files[1]
    assert "/top" in files[1]


@pytest.mark.parametrize("profile", ["standard", "strict"])
def test_holes_stay_holes(new_container, fork, engine, profile):
    source = new_container(profile=profile)
    source.run("truncate -s 64M holes; echo a | dd of=holes bs=1M seek=5 conv=notrunc status=none")

    copy = fork(source)

    assert copy.size < 1 << 20
    size, blocks = copy.run("stat -c '%s %b' holes").split()
    assert int(size) == 64 << 20
    assert int(blocks) < 2048 or engine.kinds["gvisor"]  # which counts holes too
    assert copy.run("dd if=holes bs=1 skip=5M count=3 status=none") == "a\n\0"


def test_a_tree_deeper_than_any_path_is_copied(new_container, fork):
    source = new_container(profile="strict")
    descend = (
        "import os\nfor _ in range(300): os.makedirs('d' * 20, exist_ok=True); os.chdir('d' * 20)\n"
    )
    source.run(["python3", "-c", descend + "open('file', 'w').write('deep')"])

    assert fork(source).run(["python3", "-c", descend + "print(open('file').read())"]) == "deep\n"


@pytest.mark.not_on("gvisor", reason="its overlay loses the files of a container that stops")
def test_a_revived_source_has_the_changes_of_both_its_lives(new_daemon, engine, busybox):
    daemon = new_daemon()
    with daemon.connect() as client:
        source = Box(client).create(image=busybox)
        source.run("echo first > /etc/first; rm /bin/yes")
    daemon.kill()
    engine.kill(source.container_id)
    daemon.start()
    with daemon.connect() as client:
        source.client = client
        wait_until(lambda: source.call("inspect")["state"] == "lost", "the loss is seen")
        source.create(image=busybox).run("echo second > /etc/second")

        result = source.call("fork")

        copy = Box(client, result["sandboxes"][0]["task_id"])
        assert copy.run("cat /etc/first /etc/second") == "first\nsecond\n"
        assert (result["size"], copy.exists("/bin/yes")) == (13, False)


def test_what_cannot_be_kept_is_named(new_container, fork):
    source = new_container()
    script = "import os, socket; socket.socket(socket.AF_UNIX).bind('socket')"
    source.run(["python3", "-c", f"{script}; open('f', 'w'); os.setxattr('f', 'user.a', b'b')"])

    copy = fork(source)

    assert copy.run("ls") == "f\n"
    assert warned(copy, "sockets", "/socket")
    assert warned(copy, "extended attributes", "/f")


def test_paths_say_what_they_could_not_find_or_follow(new_container, fork, tmp_path):
    source = new_container(mounts=[f"{tmp_path}:/data"])
    source.run("ln -s /etc link")

    copy = fork(source, paths=["link", "typo"])

    assert warned(copy, "symbolic link", "/link")
    assert warned(copy, "does not exist", "/typo")
    with refused("file_error", "`mounts`", errno="EXDEV"):
        source.call("fork", paths=["/data/file"])


def test_what_root_set_up_becomes_the_strict_users(new_container, fork):
    source = new_container()
    source.run("echo 1 > a; ln a ~/b; chmod 600 a; echo 2 > /tmp/c; x=1", session="s")

    copy = fork(source, profile="strict")

    assert copy.run("cat a ~/b /tmp/c; stat -c %u a ~/b /tmp/c | uniq") == "1\n1\n2\n1000\n"
    assert copy.run("echo $x; cat ~/b", session="s") == "1\n1\n"
    assert warned(copy, "hard links became separate files")


def test_the_files_are_those_of_one_moment(new_container, fork):
    source = new_container(profile="strict")
    source.run("head -c 20M /dev/zero > m")
    count = "for ((i = 1; ; i++)); do echo $i >> a; echo $i >> z; done"
    source.call("spawn", argv=["bash", "-c", count])
    wait_until(lambda: source.exists("z"), "it counts")

    first, last = map(int, fork(source).run("wc -l < a; wc -l < z").split())

    assert first - last in (0, 1)
    wait_until(lambda: int(source.run("wc -l < z")) > first, "it counts on")


def test_job_control_does_not_notice_a_fork(new_container, fork):
    source = new_container(profile="strict")
    jobs = "set -m; sleep 901 & echo $! > job; sh -c 'sleep 902; :'; touch interrupted; sleep 903"
    source.call("spawn", argv=["bash", "-c", jobs], tty={"rows": 24, "cols": 80})

    def states():
        return source.run("ps -e -o state=,args= | grep -E '^. sleep 90.$' | sort").splitlines()

    wait_until(lambda: states() == ["S sleep 901", "S sleep 902"], "the jobs have started")
    source.run("kill -STOP $(cat job)")
    wait_until(lambda: states() == ["S sleep 902", "T sleep 901"], "one has stopped")

    fork(source)

    wait_until(lambda: states() == ["S sleep 902", "T sleep 901"], "the jobs are as they were")
    assert not source.exists("interrupted")
