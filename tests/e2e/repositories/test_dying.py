"""What is left when the container dies in the middle of a call."""

import socket

from harness import refused, wait_until
from harness.project import Project

OWN_FILES = "find /tmp /workspace -name '.sandboxd-????????????????'"


def test_a_revival_names_what_is_half_done_and_leaves_no_file_of_ours(new_container, engine):
    box = new_container()
    project = Project(box, "/workspace/project")
    patch = project.patch_of("echo x | tee -a a >>b")
    # Git has written `a` when it comes to this.
    project.run(
        "echo 'b filter=slow' >.git/info/attributes; git config filter.slow.smudge 'sleep 371'"
    )
    with socket.create_server(("127.0.0.1", 0)) as silent:
        url = f"http://localhost:{silent.getsockname()[1]}/a.git"
        calls = [
            box.client.start(method, task_id=box.task_id, **params)
            for method, params in {
                "write_file": {"path": "project/upload", "stream_input": True},
                "clone_repo": {"repo": url, "path": "clone"},
            }.items()
        ]
        with silent.accept()[0]:
            assert project.diff() == ""
            calls.append(
                box.client.start("apply_patch", task_id=box.task_id, patch=patch, path="project")
            )
            wait_until(lambda: "sleep 371" in box.processes(), "git is writing")
            engine.kill(box.container_id)
            for call in calls:
                with refused("sandbox_lost"):
                    call.result()

    warnings = [text.split() for text in box.call("create")["warnings"] if "cut short" in text]

    assert sorted((words[0], words[-1]) for words in warnings) == [
        ("apply_patch", "/workspace/project"),
        ("clone_repo", "/workspace/clone"),
    ]
    assert box.run(OWN_FILES) == ""
