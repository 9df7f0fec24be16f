"""What a sandbox sees of its own files is the same after they were saved and laid out again."""

import json
import os
import stat

import pytest

from fleet import checkpoint
from harness import expect
from templating import build
from workspaces import RANDOM_TREE, fork

SEEDS = range(int(os.environ.get("PADDOCK_TEST_SEEDS", "1")))
# The last two have files and folders of the image.
FOLDERS = ["/workspace", "/tmp", "/etc/apt", "/var/lib/apt"]


def stir(scope, seed, steps):
    scope.sh(["python3", "-", "stir", str(seed), str(steps), *FOLDERS], stdin=RANDOM_TREE, user="root")


def inspect(scope):
    return json.loads(scope.sh(["python3", "-", "inspect", *FOLDERS], stdin=RANDOM_TREE, user="root"))


def put_back(scope, taken):
    expect(scope.post("/restore", json={"checkpoint_id": taken["id"]}), 200)


def assert_same(found, wanted):
    """A file may have gained holes, where it had zeros."""
    assert found.keys() == wanted.keys()
    for path, about in found.items():
        room = wanted[path].get("megabytes_on_disk", 0)
        assert about.get("megabytes_on_disk", 0) <= room, path
        assert about | {"megabytes_on_disk": room} == wanted[path] | {"megabytes_on_disk": room}, path


@pytest.mark.parametrize("seed", SEEDS)
def test_random_disks_come_back_whole(tenant, debian, seed):
    scope = tenant.scope(image=debian)
    for number in range(2):  # a plain workspace, and then one that lies over a snapshot
        moments = []
        for steps in 60, 25:  # the second checkpoint has only changes
            stir(scope, 1000 * seed + 100 * number + steps, steps)
            moments.append((inspect(scope), checkpoint(scope)))
        put_back(scope, moments[0][1])
        assert_same(inspect(scope), moments[0][0])
        stir(scope, seed, 25)  # changes to a disk that was laid out
        moments[0] = inspect(scope), checkpoint(scope)
        for seen, taken in moments:
            put_back(scope, taken)
            assert_same(inspect(scope), seen)
        scope = fork(scope)


@pytest.mark.parametrize("seed", SEEDS)
def test_random_disks_come_back_whole_through_templates(tenant, debian, seed):
    """A device that a sandbox made is left out, since it would count as a deletion. The two folders are new."""

    def shared(seen):
        return {
            path: about
            for path, about in seen.items()
            if path not in FOLDERS[:2] and not stat.S_ISCHR(about["mode"])
        }

    scope = tenant.scope(image=debian)
    for number in range(3):  # each lies over the one before
        stir(scope, 1000 * seed + number, 40)
        seen = inspect(scope)
        scope = tenant.scope(template=build(scope, f"layer{number}")["name"])
        assert_same(shared(inspect(scope)), shared(seen))


def test_files_with_no_room_for_another_attribute_come_back(tenant, debian):
    scope = tenant.scope(image=debian)
    scope.sh(["python3", "-", "crowd", "1", "25", *FOLDERS], stdin=RANDOM_TREE, user="root")
    seen = inspect(scope)
    put_back(scope, checkpoint(scope))
    assert_same(inspect(scope), seen)
    made = inspect(tenant.scope(template=build(scope, "crowded")["name"]))
    assert [path for path in seen if "crowded" in path and made[path] != seen[path]] == []


def test_folders_of_the_image_with_no_room_for_another_attribute_can_be_opened_again(tenant, debian):
    """The overlay keeps a mark among each one's attributes, and a second among a parent's. A few large attributes
    can leave the room for those in pieces that are too small."""
    fill = """if True:
        import contextlib, os, sys
        for number, path in enumerate(sys.argv[1:]):
            os.setxattr(path, "user.a", bytes(4))
            os.setxattr(path, "user.b", bytes(8 + number % 6 * 4))
            for size in range(4040, 3900, -4):
                with contextlib.suppress(OSError):
                    os.setxattr(path, "user.c", bytes(size), os.XATTR_CREATE)"""
    count = "import os, sys; print(*(len(os.listxattr(path)) for path in sys.argv[1:]))"
    scope = tenant.scope(image=debian)
    children = scope.sh("ls -d /usr/lib/python3.*/*/__pycache__ | head -12").split()
    folders = children + [os.path.dirname(child) for child in children]
    scope.sh(["python3", "-c", fill, *folders], user="root")
    put_back(scope, checkpoint(scope))
    assert scope.sh(["python3", "-c", count, *folders]).split() == ["3"] * 24


def test_extreme_files_come_back(tenant, debian):
    scope = tenant.scope(image=debian)
    deep = "for n in $(seq 40); do mkdir -p $name; cd -P $name; done".replace("$name", "d" * 255)
    scope.sh(
        [
            "bash",
            "-ec",
            f"truncate -s 1T holes; echo end >> holes; touch -d 2400-01-01 late; {deep}; echo deep > f; ln f g",
        ]
    )
    put_back(scope, checkpoint(scope))
    seen = scope.sh(
        ["bash", "-ec", f"tail -c 4 holes; du -k holes; date -r late +%Y; {deep}; cat f; stat -c %h g"]
    )
    assert seen.split() == ["end", "4", "holes", "2262", "deep", "2"]


def test_a_checkpoint_of_a_busy_sandbox_is_one_moment(scope):
    """The writer keeps the files in step but for one change, through names that come and go."""
    scope.sh("mkdir a z; for n in $(seq 300); do mkdir m$n; echo $n > m$n/f; done; echo 0 | tee a/n z/n")
    writer = """n=$(cat z/n); while :; do n=$((n + 1))
        echo $n > a/new; mv a/new a/n; mkdir gone; echo $n > gone/n; mv gone/n z/n; rmdir gone; done"""
    scope.sh(f"({writer}) >/dev/null 2>&1 & until [ $(cat z/n) != 0 ]; do :; done")
    for taken in [checkpoint(scope) for _ in range(3)]:
        put_back(scope, taken)
        first, last = map(int, scope.sh("cat a/n z/n").split())
        assert last > 0 and first - last in (0, 1)


@pytest.mark.parametrize("sizes", [[32], [16, 128]])
def test_a_full_disk_comes_back_whole(tenant, sizes):
    """A disk that has grown has a little more room than a new one of its size."""
    scope = tenant.scope(limits={"disk_mb": sizes[0]})
    scope.sh("true")
    expect(scope.patch(json={"limits": {"disk_mb": sizes[-1]}}), 200)
    scope.sh(
        "yes > large; for n in $(seq 2000); do yes | head -c 4096 > $n || break; done; true", user="root"
    )
    listing = "stat -c '%n %s' *; md5sum large"
    before = scope.sh(listing, user="root")
    put_back(scope, checkpoint(scope))
    assert scope.sh(listing, user="root") == before


def test_a_file_that_is_itself_compressed_comes_back_as_it_was(scope):
    """One zstd frame, which says to repeat a byte 128 Ki times."""
    frame = bytes.fromhex("28b52ffd0038") + (3 + (128 * 1024 << 3)).to_bytes(3, "little") + b"x"
    expect(scope.put("/files", params={"path": "/workspace/x.zst"}, content=frame))
    put_back(scope, checkpoint(scope))
    assert scope.get("/files", params={"path": "/workspace/x.zst"}).content == frame
