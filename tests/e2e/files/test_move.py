"""Moving and renaming."""

import secrets

import pytest

from harness import refused


@pytest.fixture
def top(box):
    path = secrets.token_hex(4)
    box.run(f"mkdir -p {path}/full/sub {path}/empty && cd {path} && echo a >a && echo b >b")
    return path


def test_a_file_replaces_another(box, top):
    assert box.call("move", path=f"{top}/a", to=f"{top}/b") == {}
    assert box.read(f"{top}/b") == "a\n"
    assert not box.exists(f"{top}/a")


@pytest.mark.parametrize("to", ["empty", "new/parents/name", "new/slash/"])
def test_a_folder_takes_the_new_name_itself(box, top, to):
    box.call("move", path=f"{top}/full", to=f"{top}/{to}")
    assert box.run(["ls", f"{top}/{to}"]) == "sub\n"


def test_a_link_is_moved_and_not_followed(box, top):
    box.call("make_link", path=f"{top}/link", target="nowhere")
    box.call("move", path=f"{top}/link", to=f"{top}/other")
    assert box.call("stat", path=f"{top}/other")["target"] == "nowhere"


@pytest.mark.parametrize(
    ("path", "to", "errno"),
    [
        ("missing", "new/name", "ENOENT"),
        ("a", "full", "EISDIR"),
        ("full", "a", "ENOTDIR"),
        ("empty", "full", "ENOTEMPTY"),
        ("full", "full/sub/inside", "EINVAL"),
    ],
)
def test_a_move_that_fails_changes_nothing(box, top, path, to, errno):
    before = box.run(["find", top])
    with refused("file_error", errno=errno):
        box.call("move", path=f"{top}/{path}", to=f"{top}/{to}")
    assert box.run(["find", top]) == before


def test_a_tree_moves_to_another_file_system(box, top):
    box.run(f"chmod 750 {top}/a")
    box.call("move", path=top, to=f"/dev/shm/{top}/-x")
    assert box.call("stat", path=f"/dev/shm/{top}/-x/a")["mode"] == "750"
    assert not box.exists(top)
    with refused("file_error", "another file system", errno="EXDEV"):
        box.call("move", path=f"/dev/shm/{top}", to="/proc/name")


def test_allow_commands_rules_out_a_copy(new_box):
    box = new_box(allow_commands=["true"])
    box.write("a", "a")
    with refused("file_error", errno="EXDEV"):
        box.call("move", path="a", to="/dev/shm/a")


def test_a_move_has_the_rights_of_its_user(container):
    container.write("/tmp/mine", "")
    with refused("file_error", errno="EPERM"):
        container.call("move", path="/tmp/mine", to="/tmp/theirs", user="12345")


def test_sandboxctl_moves(box, top, backend_daemon):
    assert backend_daemon.sandboxctl("move", box.task_id, f"{top}/a", f"{top}/c").returncode == 0
    assert box.read(f"{top}/c") == "a\n"
