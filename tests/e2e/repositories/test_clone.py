"""clone_repo, from git's own HTTP server on loopback."""

import secrets
import socket
import struct
import types

import pytest

from harness import Box, Repository, WebServer, refused, wait_until
from harness.marks import attaches_again

DEPTH = 500


@pytest.fixture(scope="module")
def origin(tmp_path_factory):
    root = tmp_path_factory.mktemp("origin")
    repository = Repository(root / "project.git")
    first = repository.commit({"file": "first"})
    repository.git("tag", "--annotate", "--message=1", "v1")
    repository.git("checkout", "-b", "side")
    side = repository.commit({"file": "side"})
    repository.git("checkout", "main")
    empty = "commit refs/heads/main\ncommitter t <t@localhost> 0 +0000\ndata 0\n"
    repository.git("fast-import", stdin=f"{empty}from {first}\n\n" + f"{empty}\n" * (DEPTH - 2))
    last = repository.commit({"file": "last"})
    repository.git("tag", "v2")
    with WebServer(root) as new, WebServer(root, git_v2=False) as old:
        yield types.SimpleNamespace(**locals())


@pytest.fixture
def path():
    return f"/tmp/{secrets.token_hex(4)}/clone"


@pytest.mark.parametrize("server", ["new", "old"])
@pytest.mark.parametrize(
    ("commit", "content"),
    [
        (None, "last"),
        ("", "last"),
        ("HEAD", "last"),
        ("{first}", "first"),
        ("{first:.8}", "first"),
        (f"main~{DEPTH}", "first"),
        ("v1", "first"),
        ("side", "side"),
        ("{side}", "side"),
    ],
)
def test_any_commit_is_checked_out_with_no_later_one(box, origin, path, server, commit, content):
    url = f"{getattr(origin, server).url}/project.git"

    result = box.call(
        "clone_repo", repo=url, commit=commit and commit.format(**vars(origin)), path=path
    )

    assert result == {"commit": getattr(origin, content)}
    assert box.read(f"{path}/file") == content
    objects = box.run("git cat-file --batch-all-objects --batch-check", cwd=path)
    assert (origin.last in objects) == (content == "last")
    assert box.run("git tag; git rev-parse --is-shallow-repository", cwd=path) == (
        "v1\nv2\nfalse\n" if content == "last" else "v1\nfalse\n"
    )
    assert box.run("ls -A /tmp | grep -c sandboxd; true") == "0\n"


def test_a_path_in_the_sandbox_is_cloned(box, origin, path):
    box.call("clone_repo", repo=f"{origin.new.url}/project.git", path="local/source")

    assert box.call("clone_repo", repo="./local/source", commit="v1", path=path) == {
        "commit": origin.first
    }


@pytest.mark.parametrize("commit", ["HEAD", "HEAD^0"], ids=["by name", "from a whole copy"])
def test_another_users_repository_is_cloned(new_container, commit):
    box = new_container(user="nobody")
    made = "git init -q /tmp/r; cd /tmp/r; git -c user.name=t -c user.email=t@localhost commit"
    head = box.run(f"{made} -qm one --allow-empty; git rev-parse HEAD", user="root")

    assert (
        box.call("clone_repo", repo="/tmp/r", commit=commit, path="/tmp/copy")["commit"]
        == head.strip()
    )


def test_it_works_under_restricted_and_leaves_the_host_unreachable(new_container, origin):
    box = new_container(profile="restricted")
    url = f"{origin.new.url}/project.git"

    assert box.call("clone_repo", repo=url)["commit"] == origin.last

    again = box.exec(["git", "-c", "http.proxy=127.0.0.1:23128", "ls-remote", url])
    assert "403" in again["stderr"]


@pytest.mark.parametrize("exists", [False, True])
@pytest.mark.parametrize(
    ("name", "commit"), [("project", "nope"), ("project", "a:b"), ("nope", "")]
)
def test_a_failed_clone_says_why_and_leaves_the_path_as_it_was(
    box, origin, path, name, commit, exists
):
    if exists:
        box.call("make_dir", path=path)

    with refused("git_error"):
        box.call("clone_repo", repo=f"{origin.new.url}/{name}.git", commit=commit, path=path)

    assert box.exec(["ls", "-A", path])["stdout"] == ""
    assert box.exists(path) == exists


def test_a_path_that_is_not_empty_is_left_alone(box, origin, path):
    box.write(f"{path}/.kept", "")

    with refused("git_error", "not empty"):
        box.call("clone_repo", repo=f"{origin.new.url}/project.git", path=path)

    assert box.run(["ls", "-A", path]) == ".kept\n"


@pytest.mark.parametrize(
    "params",
    [
        {"repo": "--upload-pack=touch x"},
        {"repo": "ext::sh -c id"},
        {"repo": "git@localhost:a/b"},
        {"repo": "http://localhost\\@localhost:1/"},
        {"repo": "a/b/c"},
        {"repo": "/tmp", "commit": "--orphan"},
    ],
)
def test_a_name_that_git_could_misread_is_refused(box, params):
    with refused("invalid_params", param=list(params)[-1]):
        box.call("clone_repo", **params)


def test_one_deadline_ends_a_clone_that_hangs_and_so_does_a_lost_client(backend_daemon, box, path):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        params = {"repo": f"http://localhost:{silent.getsockname()[1]}/a.git", "path": path}
        with backend_daemon.connect() as leaving:
            leaving.start("clone_repo", task_id=box.task_id, **params)
            held = silent.accept()[0]
        with held:
            wait_until(lambda: not box.exists(path), "it is undone")

        with refused("deadline_exceeded"):
            box.call("clone_repo", timeout=0.5, **params)

    assert not box.exists(path)


def test_an_image_without_git_is_unsupported(new_container, busybox):
    with refused("unsupported", "git"):
        new_container(image=busybox).call("clone_repo", repo="/tmp")


def test_an_untrusted_caller_needs_a_listed_host_at_an_allowed_address(new_daemon, origin):
    daemon = new_daemon(f"[policy]\nclone_hosts = {origin.new.host}")
    box = Box(daemon.connect(uid=54321)).create()

    with refused("forbidden", f"clone_hosts = {origin.old.host}", param="repo"):
        box.call("clone_repo", repo=f"{origin.old.url}/project.git")
    with refused("git_error", "403"):
        box.call("clone_repo", repo=f"{origin.new.url}/project.git")


@pytest.mark.parametrize("ending", ["cancel", "disconnect"])
@attaches_again
def test_a_clone_may_end_while_the_stream_to_its_guest_is_down(
    proxied_daemon, proxy, origin, path, ending
):
    daemon = proxied_daemon()
    box = Box(daemon.connect()).create()
    tunnel = proxy.attach(box.container_id)
    attaching = proxy.hold("POST /containers/.*/attach")

    def cut_when_asked_to_listen(data):
        # FIELD_OPERATION and OPERATION_LISTEN, as in protocol/guest.h.
        if struct.pack("<HIQ", 3, 8, 21) not in data:
            return data
        tunnel.cut()
        return b""

    tunnel.to_engine = cut_when_asked_to_listen
    with daemon.connect() as client:
        repo = f"{origin.new.url}/project.git"
        clone = client.start("clone_repo", task_id=box.task_id, repo=repo, path=path)
        wait_until(attaching.is_set, "the daemon attaches again")
        if ending == "cancel":
            assert clone.cancel()
        else:
            client.close()
        box.client.call("status")
        proxy.restore()
        if ending == "cancel":
            with refused("engine_unavailable", "some of its work", retryable=False):
                clone.result()

    assert box.run("echo alive") == "alive\n"
