"""Finds what a stack has left on the host."""

import os
from pathlib import Path


def _read(path):
    try:
        return Path(path).read_text(errors="replace")
    except OSError:  # it has just gone
        return ""


def _stat(pid):
    return _read(f"/proc/{pid}/stat").rpartition(") ")[2].split()


def alive(pid):
    return _stat(pid)[:1] not in ([], ["Z"])


def descendants(ancestor):
    children = {}
    for pid in filter(str.isdigit, os.listdir("/proc")):
        if stat := _stat(pid):
            children.setdefault(int(stat[1]), []).append(int(pid))
    found = [ancestor]
    for pid in found:
        found += children.get(pid, [])
    return found[1:]


def _cgroups(pid):
    return {line.split(":", 2)[2] for line in _read(f"/proc/{pid}/cgroup").splitlines()}


class Footprint:
    """The processes and cgroups that a stack was seen to have, and the mounts and loop devices in its folder."""

    def __init__(self, folder):
        self.folder, self.processes, self.cgroups = f"{folder}/", {}, set()
        self.given = set()  # the folders of cgroups that a test made for it, and will remove

    def note(self, supervisor):
        """The supervisor is a subreaper, so every process of the stack descends from it."""
        for pid in descendants(supervisor):
            self.processes[pid] = _stat(pid)[19:20]  # its start time, since pids are used again
            self.cgroups |= _cgroups(pid) - _cgroups("self")

    def left(self):
        found = [
            f"process {pid} {_read(f'/proc/{pid}/comm').strip()}"
            for pid, started in self.processes.items()
            if alive(pid) and _stat(pid)[19:20] == started
        ]
        found += [f"mount {line}" for line in _read("/proc/self/mounts").splitlines() if self.folder in line]
        loops = Path("/sys/block").glob("loop*/loop/backing_file")
        found += [f"loop device {path.parts[3]}" for path in loops if self.folder in _read(path)]
        trees = [Path("/sys/fs/cgroup"), *Path("/sys/fs/cgroup").iterdir()]
        folders = (tree / name.lstrip("/") for tree in trees for name in self.cgroups - {"/"})
        return found + [
            f"cgroup {folder}" for folder in folders if folder.is_dir() and folder not in self.given
        ]
