"""An upload or an edit keeps the file's inode, and never at the cost of its contents."""

import os
import random

import pytest

from harness import eventually, expect
from workspaces import fork

MIB = 1 << 20


def put(scope, name, content, **params):
    return expect(scope.put("/files", params={"path": f"/workspace/{name}", **params}, content=content))


def get(scope, name):
    return scope.get("/files", params={"path": f"/workspace/{name}"}).raise_for_status().content


def check_links_stay(scope):
    put(scope, "file", b"first")
    inode = scope.sh("ln file twin; stat -c %i file")
    for size in 9000, 3, 0, 2 * MIB, MIB + 1, 10:
        content = random.Random(size).randbytes(size)
        put(scope, "file", content)
        assert get(scope, "twin") == get(scope, "file") == content
    put(scope, "file", b"one two\n", mode="750")
    expect(scope.post("/files/edit", json={"path": "/workspace/file", "old": "one ", "new": ""}))
    assert scope.sh("cat twin; stat -c %a twin; stat -c %i file; ls -A") == f"two\n750\n{inode}file\ntwin\n"


def test_hard_links_stay_together(scope):
    check_links_stay(scope)


def test_a_watch_on_the_file_hears_each_change(tenant, debian):
    scope = tenant.scope(image=debian)
    script = """
import ctypes, os, struct, sys
libc = ctypes.CDLL(None)
watch = libc.inotify_init1(os.O_NONBLOCK)
libc.inotify_add_watch(watch, b"file", 0x2 | 0x400 | 0x800)  # modify, delete_self, move_self
print("ready", flush=True)
for line in sys.stdin:
    print({mask for _, mask, _, _ in struct.iter_unpack("iIII", os.read(watch, 4096))}, flush=True)
"""
    put(scope, "file", b"0")
    command = scope.run(["python3", "-c", script], open_stdin=True, background=True)
    path = f"/v1/commands/{command['id']}"
    for count in range(3):
        eventually(lambda: expect(tenant.get(path))["stdout"] == "ready\n" + "{2}\n" * count)  # noqa: B023
        edit = {"path": "/workspace/file", "old": str(count), "new": str(count + 1)}
        expect(scope.post("/files/edit", json=edit))
        expect(tenant.post(f"{path}/stdin", content=b"\n", params={"close": count == 2}))
    assert scope.wait(command)["stdout"] == "ready\n" + "{2}\n" * 3


def test_the_owner_stays(scope):
    scope.sh("echo old >file; chmod 666 file", user="root")
    assert put(scope, "file", b"new")["owner"] == "root"


def test_a_running_program_is_replaced(scope):
    scope.sh("cp /bin/busybox sleep")
    scope.run(["./sleep", "600"], background=True)
    eventually(lambda: "./sleep" in scope.sh(["ps"]))
    put(scope, "sleep", b"new")
    assert get(scope, "sleep") == b"new" and "./sleep" in scope.sh(["ps"])


def test_a_download_under_way_keeps_the_old_contents(tenant, scope):
    size = 48 * MIB  # more than the sockets on its way can hold
    scope.sh(f"head -c {size} /dev/zero >file")
    with tenant.stream("GET", f"{scope.path}/files", params={"path": "/workspace/file"}) as download:
        put(scope, "file", b"new")
        assert download.read() == bytes(size)
    assert get(scope, "file") == b"new"


def test_a_fork_s_file_stays_itself(scope):
    put(scope, "file", b"old")
    forked = fork(scope)
    inode = forked.sh("stat -c %i file")
    for content in b"new", bytes(2 * MIB):
        put(forked, "file", content)
        assert (get(forked, "file"), forked.sh("stat -c %i file")) == (content, inode)
    assert get(scope, "file") == b"old"


@pytest.mark.parametrize("size", [MIB, 8 * MIB])
def test_a_write_that_is_killed_leaves_something_whole(scope, size):
    """The kill comes as soon as the write has begun, unless the write is quicker."""
    old, new = b"o" * size, b"n" * (size - 5)
    put(scope, "file", old)
    scope.run("touch /tmp/up; until [ -e .*paddock* ]; do :; done; kill -9 -1", background=True)
    eventually(lambda: scope.run("test -e /tmp/up")["exit_code"] == 0)
    scope.put("/files", params={"path": "/workspace/file"}, content=new)
    expect(scope.post("/stop"))
    if get(scope, "file") not in (old, new):
        assert size == MIB and get(scope, ".file.paddock-old") == old


def test_a_backup_left_by_a_crash_is_kept(scope):
    inode = scope.sh("echo torn >file; echo whole >.file.paddock-old; stat -c %i file")
    put(scope, "file", b"new\n")
    assert scope.sh("cat file .file.paddock-old; stat -c %i file") == f"new\nwhole\n{inode}"


@pytest.mark.parametrize("size", [MIB, 6 * MIB])
def test_with_room_for_one_copy_both_contents_stay_whole(tenant, size):
    scope = tenant.scope(limits={"disk_mb": 32})
    scope.sh(
        f"echo old >file; ln file twin; head -c {size * 3 // 2} /dev/zero >room; cat /dev/zero >full; rm room; sync"
    )
    content = os.urandom(size)
    put(scope, "file", content)
    assert (get(scope, "file"), get(scope, "twin")) == (content, b"old\n")
    assert scope.sh("ls -A") == "file\nfull\ntwin\n"


def test_a_file_with_holes_is_written_whole_on_a_full_disk(tenant):
    scope = tenant.scope(limits={"disk_mb": 32})
    scope.sh("truncate -s 300K file; head -c 1500000 /dev/zero >room; cat /dev/zero >full; rm room; sync")
    content = os.urandom(MIB)
    put(scope, "file", content)
    assert get(scope, "file") == content and scope.sh("ls -A") == "file\nfull\n"
