"""Runs in a sandbox, as root: changes the working directory at random, or describes it.

`grow` and `describe` keep to what a snapshot holds. `stir`, `crowd` and `inspect` add what only a checkpoint does, in
each folder that they are given."""

import contextlib
import hashlib
import json
import os
import random
import shutil
import stat
import struct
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


def acl(rng):
    """In the kernel's form: the owner, one more user, the group, the mask and the others."""
    named = {2: rng.choice([5, 1000])}
    return struct.pack("<I", 2) + b"".join(
        struct.pack("<HHi", tag, rng.randrange(8), named.get(tag, -1)) for tag in (1, 2, 4, 16, 32)
    )


def edit(rng, path):
    """In place, and with the time put back, as rsync and tar do."""
    before = os.stat(path)
    with open(path, "r+b") as file:
        file.seek(rng.randrange(before.st_size + 1))
        if rng.randrange(3):
            file.write(rng.randbytes(3))
        else:
            file.truncate()
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def odd_step(rng):
    other = rng.choice([b".", *sorted(walk())])
    folder = other if is_kind(other, stat.S_ISDIR) else os.path.dirname(other)
    path = os.path.join(folder, rng.choice(NAMES))
    match rng.choice(["attribute", "acl", "node", "time", "edit", "link", "remove", "renew", "move"]):
        case "attribute":
            name = rng.choice(["user.a", "user.\udcff", "user.overlay.opaque", "trusted.overlay.opaque"])
            os.setxattr(other, name, rng.choice([b"", b"y", rng.randbytes(900)]), follow_symlinks=False)
        case "acl":
            name = f"system.posix_acl_{rng.choice(['access', 'default'])}"
            os.setxattr(other, name, acl(rng), follow_symlinks=False)
        case "node":  # the device 0, 0 is what an overlay takes for a deletion
            os.mknod(path, 0o640 | rng.choice([stat.S_IFIFO, stat.S_IFSOCK, stat.S_IFCHR]))
        case "time":
            os.utime(other, ns=(0, rng.randrange(-(10**18), 4 * 10**18)), follow_symlinks=False)
        case "edit" if is_kind(other, stat.S_ISREG):
            edit(rng, other)
        case "link":
            os.link(other, os.path.join(b".", rng.choice(NAMES)), follow_symlinks=False)
        case "remove" if other != b".":
            remove(other)
        case "renew" if folder != b".":
            remove(folder)
            os.mkdir(folder)
        case "move":
            os.rename(folder, os.path.join(b".", rng.choice(NAMES)))


def stir(rng, steps):
    for _ in range(steps):
        step(rng)
        with contextlib.suppress(OSError):  # many do not apply to the file that was drawn, or are forbidden
            odd_step(rng)


def crowd(rng, path):
    """Gives it attributes until no more fit."""
    refusals = 0
    while refusals < 40:
        name = "user." + "".join(rng.choices("az", k=rng.randrange(1, 12)))
        value = bytes(rng.randrange(rng.choice([1, 60, 60, 2000])))
        if not rng.randrange(8):
            name, value = f"system.posix_acl_{rng.choice(['access', 'default'])}", acl(rng)
        try:
            os.setxattr(path, name, value, os.XATTR_CREATE)
        except OSError:
            refusals += 1


def inspect():
    found, first_names = {b".".hex(): {}} | describe(), {}
    for name, about in found.items():
        path = bytes.fromhex(name)
        status = os.lstat(path)
        names = os.listxattr(path, follow_symlinks=False)
        about |= {
            "mode": status.st_mode,
            "owner": [status.st_uid, status.st_gid],
            "modified": status.st_mtime_ns,
            "attributes": {each: os.getxattr(path, each, follow_symlinks=False).hex() for each in names},
            "same_as": first_names.setdefault((status.st_dev, status.st_ino), name),
        }
    return {os.path.abspath(os.fsdecode(bytes.fromhex(name))): about for name, about in found.items()}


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


def each_of(folders):
    for folder in folders:
        os.chdir(folder)
        yield


match sys.argv[1:]:
    case ["grow", seed, steps]:
        seeded = random.Random(int(seed))
        for _ in range(int(steps)):
            step(seeded)
    case ["stir", seed, steps, *folders]:
        seeded = random.Random(int(seed))
        for _ in each_of(folders):
            stir(seeded, int(steps))
    case ["crowd", seed, count, *folders]:
        seeded = random.Random(int(seed))
        for _ in each_of(folders):
            for number in range(int(count)):
                seeded.choice([os.mkdir, os.mknod])(f"crowded{number}")
                crowd(seeded, f"crowded{number}")
    case ["inspect", *folders]:
        print(json.dumps({path: about for _ in each_of(folders) for path, about in inspect().items()}))
    case _:
        print(json.dumps(describe()))
