"""Runs in a sandbox, as root: changes the working directory at random, or describes it."""

import hashlib
import json
import os
import random
import shutil
import stat
import sys

NAMES = [
    b"a",
    b"b",
    b"a.b",
    b"a b",
    b"a-",
    b"-x",
    b"new\nline",
    b'q"\\',
    b"\xff\xfe",
    "é".encode(),
    b"...",
    b"L" * 255,
]
MIB = 1 << 20


def walk():
    for folder, folders, files in os.walk(b"."):
        for name in folders + files:
            yield os.path.join(folder, name)


def is_kind(path, test):
    return test(os.lstat(path).st_mode)


def remove(path):
    if os.path.lexists(path):
        (shutil.rmtree if is_kind(path, stat.S_ISDIR) else os.unlink)(path)


def write(rng, path):
    with open(path, "wb") as file:
        kind = rng.choices(["text", "bytes", "empty", "sparse", "chunks"], [20, 10, 3, 2, 1])[0]
        if kind == "text":
            file.write(
                b"".join(b"line %d\n" % rng.randrange(9) for _ in range(rng.randrange(1, 30)))
                + b"end"[: rng.randrange(2)]
            )
        elif kind == "bytes":
            file.write(rng.randbytes(rng.randrange(9000)))
        elif kind == "sparse":
            file.seek(rng.choice([5000, 4 * MIB, 9 * MIB + 1]))
            file.write(b"x")
            file.truncate(file.tell() + rng.choice([0, 5 * MIB]))
        elif kind == "chunks":
            file.write(rng.randbytes(1024) * 4096 + b"y" * rng.randrange(2))


def step(rng):
    paths = sorted(walk())
    folders = [b"."] + [path for path in paths if is_kind(path, stat.S_ISDIR) and path.count(b"/") < 6]
    path = os.path.join(rng.choice(folders), rng.choice(NAMES))
    action = rng.choices(
        ["file", "folder", "symlink", "link", "remove", "mode", "owner", "move"], [9, 5, 2, 3, 1, 3, 1, 1]
    )[0]
    other = rng.choice(paths) if paths else None
    if action in ("mode", "owner"):
        if other and action == "owner":
            os.lchown(other, rng.choice([0, 1000, 77]), rng.choice([0, 1000, 78]))
        elif other and not os.path.islink(other):
            os.chmod(other, rng.choice([0o555, 0o700, 0o444, 0, 0o4755, 0o2775, 0o1777]))
        return
    remove(path)
    if action == "file":
        write(rng, path)
    elif action == "folder":
        os.mkdir(path)
    elif action == "symlink":
        os.symlink(rng.choice([b"/etc", b"..", b"../../nowhere", b"\xff", *NAMES]), path)
    elif other and os.path.lexists(other) and action == "link" and is_kind(other, stat.S_ISREG):
        os.link(other, path)
    elif other and os.path.lexists(other) and action == "move" and not path.startswith(other + b"/"):
        os.rename(other, path)


def describe():
    found, first_names = {}, {}
    for path in sorted(walk()):
        status = os.lstat(path)
        about = found[path.hex()] = {"mode": status.st_mode, "owner": [status.st_uid, status.st_gid]}
        if stat.S_ISLNK(status.st_mode):
            about["target"] = os.readlink(path).hex()
        elif stat.S_ISREG(status.st_mode):
            with open(path, "rb") as file:
                about["digest"] = hashlib.sha256(file.read()).hexdigest()
            about["modified"] = status.st_mtime_ns
            about["megabytes_on_disk"] = status.st_blocks * 512 // MIB
            about["same_as"] = first_names.setdefault((status.st_dev, status.st_ino), path.hex())
    return found


if sys.argv[1] == "grow":
    seeded = random.Random(int(sys.argv[2]))
    for _ in range(int(sys.argv[3])):
        step(seeded)
else:
    print(json.dumps(describe()))
