"""Who owns the workdir and the home, on the caller's mounts and on the sandbox's own."""

from pathlib import Path

import pytest

from harness import refused

USER = "4321:4321"


@pytest.mark.parametrize("workdir", ["/data/new", "/link/new"])
def test_no_workdir_is_made_in_a_mount_that_the_user_cannot_write(
    new_container, images, tmp_path, workdir
):
    tmp_path.chmod(0o755)
    image = images.busybox({"/link": Path("/data")})
    with refused("file_error", errno="EACCES"):
        new_container(image=image, user=USER, workdir=workdir, mounts=[f"{tmp_path}:/data"])
    assert list(tmp_path.iterdir()) == []


def test_a_mount_at_the_workdir_or_at_tmp_keeps_its_owner_and_mode(new_container, tmp_path):
    tmp_path.chmod(0o755)
    before = tmp_path.stat()
    new_container(user=USER, mounts=[f"{tmp_path}:/workspace", f"{tmp_path}:/tmp"])
    after = tmp_path.stat()
    assert (after.st_uid, after.st_mode) == (before.st_uid, before.st_mode)


def test_the_sandboxs_own_volumes_are_its_users(new_container):
    box = new_container(user=USER, read_only=True)
    assert box.run("stat -c %u:%g . ~; stat -c %a /tmp").split() == [USER, USER, "1777"]
