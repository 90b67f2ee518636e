"""
Runs inside a sandbox: `shuffle SEED COUNT FOLDER...` changes the folders at random, and
`describe FOLDER...` prints all that a fork must keep of them.
"""

import contextlib
import hashlib
import json
import os
import random
import shutil
import stat
import sys

NAMES = [b"a", b"b", b"c", b"d e", b"new\nline", b"\xff\xfe", b"-" * 255, b".hidden"]
MODES = [0o644, 0o755, 0o755, 0o700, 0o555, 0o300, 0o600, 0o000, 0o4755, 0o2755, 0o1777]
TIMES = [0, 1, 981173106_123456789, -86400_000000001, 2**33 * 10**9 + 1]


def names_in(folder):
    """Less the file that the daemon itself puts in /tmp under gVisor."""
    return sorted(set(os.listdir(folder)) - {b".sandboxd-keep"})


class Shuffler:
    def __init__(self, seed, tops):
        self.random = random.Random(seed)
        self.tops = tops

    def old(self):
        """Something below one of the tops."""
        path = self.random.choice(self.tops)
        while os.path.isdir(path) and not os.path.islink(path) and names_in(path):
            path = os.path.join(path, self.random.choice(names_in(path)))
            if self.random.random() < 0.4:
                break
        if path in self.tops:
            raise FileNotFoundError
        return path

    def new(self):
        folder = self.old() if self.random.random() < 0.8 else self.random.choice(self.tops)
        if os.path.islink(folder) or not os.path.isdir(folder):
            folder = os.path.dirname(folder)
        return os.path.join(folder, self.random.choice(NAMES))

    def no_link(self):
        if os.path.islink(path := self.old()):
            raise FileNotFoundError
        return path

    def write(self, path, offset, size):
        file = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_NOFOLLOW | os.O_NONBLOCK, 0o644)
        os.pwrite(file, self.random.randbytes(size), offset)
        os.close(file)

    def forge(self):
        """New content, with the size and time of the old."""
        before = os.lstat(path := self.no_link())
        self.write(path, 0, min(before.st_size, 8))
        os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))

    def remove(self, path):
        is_folder = os.path.isdir(path) and not os.path.islink(path)
        (shutil.rmtree if is_folder else os.unlink)(path)
        return path

    def move(self):
        """Also where only a copy would do, as `mv` does."""
        source, target = self.old(), self.new()
        if not os.path.lexists(target):
            shutil.move(os.fsdecode(source), os.fsdecode(target))

    def step(self):
        pick = self.random.choice
        pick(
            [
                lambda: self.write(self.new(), 0, pick([0, 1, 511, 512, 5000, 300000])),
                lambda: self.write(self.new(), 0, 10),
                lambda: self.write(self.old(), pick([0, 100, 3 << 20]), 10),
                lambda: os.truncate(self.no_link(), pick([0, 7, 2 << 20])),
                self.forge,
                lambda: os.mkdir(self.new()),
                lambda: os.mkdir(self.new()),
                lambda: os.mkfifo(self.new()),
                lambda: self.remove(self.old()),
                lambda: os.mkdir(self.remove(self.old())),
                lambda: self.write(self.remove(self.old()), 0, 10),
                lambda: os.rename(self.old(), self.new()),
                lambda: os.rename(self.old(), self.old()),
                self.move,
                lambda: os.link(self.old(), self.new(), follow_symlinks=False),
                lambda: os.link(self.old(), self.new(), follow_symlinks=False),
                lambda: os.symlink(pick([self.old(), b"..", b"\xff" * 200]), self.new()),
                lambda: os.chmod(self.no_link(), pick(MODES)),
                lambda: os.chmod(self.no_link(), pick(MODES)),
                lambda: os.lchown(self.old(), pick([0, 7, 60000]), pick([0, 8])),
                lambda: os.utime(self.old(), ns=(0, pick(TIMES)), follow_symlinks=False),
                lambda: os.utime(os.path.dirname(self.old()), ns=(0, pick(TIMES))),
            ]
        )()


@contextlib.contextmanager
def unlocked(path, mode):
    is_locked = not os.access(path, os.R_OK | (os.X_OK if stat.S_ISDIR(mode) else 0))
    if is_locked:
        os.chmod(path, 0o700)
    yield
    if is_locked:
        os.chmod(path, stat.S_IMODE(mode))


def describe(path, found, first_names):
    status = os.lstat(path)
    mode = status.st_mode
    about = [stat.filemode(mode), status.st_uid, status.st_gid, status.st_mtime_ns]
    found[os.fsdecode(path)] = about
    if stat.S_ISDIR(mode):
        with unlocked(path, mode):
            for name in names_in(path):
                describe(os.path.join(path, name), found, first_names)
        return
    about.append(first_names.setdefault((status.st_dev, status.st_ino), os.fsdecode(path)))
    if stat.S_ISLNK(mode):
        about.append(os.fsdecode(os.readlink(path)))
    elif stat.S_ISREG(mode):
        with unlocked(path, mode), open(path, "rb") as file:
            about.append(hashlib.sha256(file.read()).hexdigest())


def main(command, *arguments):
    if command == "shuffle":
        shuffler = Shuffler(arguments[0], [os.fsencode(top) for top in arguments[2:]])
        for _ in range(int(arguments[1])):
            with contextlib.suppress(OSError):
                shuffler.step()
        return
    found, first_names = {}, {}
    for top in arguments:
        describe(os.fsencode(top), found, first_names)
    print(json.dumps(found))


if __name__ == "__main__":
    main(*sys.argv[1:])
