"""A small file system on a loop device, which can be filled without harm to the machine."""

import contextlib
import errno
import os

from .network import shell


class Disk:
    """Mounted for the length of a `with` block."""

    def __init__(self, path, megabytes):
        self.path, self.megabytes = path, megabytes

    def __enter__(self):
        image = self.path.with_suffix(".disk")
        self.path.mkdir()
        shell("mkfs.ext4", "-q", "-m0", "-b4096", "-Elazy_journal_init", image, f"{self.megabytes}M")
        shell("mount", "-o", "loop,noinit_itable", image, self.path)
        return self

    def __exit__(self, *_):
        shell("umount", self.path)
        # Any mount namespace that was made meanwhile has a copy of the mount. Removing the folder ends those too.
        self.path.rmdir()

    @contextlib.contextmanager
    def full(self):
        assert self.path.is_mount()
        ballast = self.path / "ballast"
        try:
            with ballast.open("wb") as file:
                try:
                    os.posix_fallocate(file.fileno(), 0, self.megabytes << 20)  # ext4 keeps what did fit
                except OSError as error:
                    assert error.errno == errno.ENOSPC, error
            yield
        finally:
            ballast.unlink(missing_ok=True)
