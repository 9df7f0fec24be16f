"""Forks, restore, changes and merge."""

import contextlib
import json
import os
import signal
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from harness import eventually, expect, problem
from workspaces import GIT, changes, describe, fingerprint, fork, grow, merge, patch, restore, snap


@pytest.mark.parametrize("seed", [1, 2])
def test_random_trees_come_back_whole(tenant, debian, seed):
    scope = tenant.scope(image=debian)
    grow(scope, seed, 150)
    first, first_tree = snap(scope), describe(scope)
    child = fork(scope, first)
    assert describe(child) == first_tree
    grow(child, seed + 100, 60)
    second, second_tree = snap(child), describe(child)
    for each, snapshot, tree in [(scope, second, second_tree), (child, first, first_tree)]:
        expect(restore(each, snapshot), 200)
        assert describe(each) == tree
        assert snap(each)["revision"] == snapshot["revision"]
    expect(restore(scope, first), 200)
    grow(child, seed + 200, 60)
    expect(merge(scope, child), 200)
    assert snap(scope)["revision"] == snap(child)["revision"]


def test_a_virtualenv_and_a_cloned_repository_work_in_a_fork(tenant, debian):
    scope = tenant.scope(image=debian)
    scope.sh(
        f"{GIT}; echo 1 > f; git add f; git commit -qm one; git clone -q . vendor/copy;"
        "python3 -m venv --without-pip v;"
        "mkdir -p node_modules/.bin node_modules/p; echo 'echo tool' > node_modules/p/t; chmod +x node_modules/p/t;"
        "ln -s ../p/t node_modules/.bin/t"
    )
    child = fork(scope)
    assert child.record["image"] == scope.record["image"]
    check = "v/bin/python -c 'import sys; print(sys.prefix)'; node_modules/.bin/t; git -C vendor/copy log --format=%s"
    assert child.sh(check) == "/workspace/v\ntool\none\n"
    child.sh("echo 2 > f; git commit -qam two; git gc -q; git fsck; mv vendor moved")
    assert changes(child) == {"f": "modified", "vendor/copy/f": "deleted", "moved/copy/f": "added"}
    expect(merge(scope, child), 200)
    assert (
        scope.sh("git log --format=%s; cat f; ls -A vendor/copy moved/copy")
        == "one\n2\nmoved/copy:\nf\n\nvendor/copy:\n.git\n"
    )


def test_forks_share_one_base_and_outlive_their_parent(stack, tenant, scope, debian):
    scope.sh("head -c 30000000 /dev/urandom > big; echo base > f")
    snapshot = snap(scope)
    one, two = fork(scope, snapshot, limits={"disk_mb": 16}), fork(scope, snapshot)
    expect(scope.delete(), 204)
    with ThreadPoolExecutor() as pool:
        assert list(pool.map(lambda each: each.sh("wc -c < big"), [one, two])) == ["30000000\n"] * 2
    one.sh("echo one > f; rm big")
    expect(one.post("/stop"))
    assert (one.sh("ls; cat f"), two.sh("ls; cat f")) == ("f\none\n", "big\nf\nbase\n")
    tree = str(stack.sql("select base_tree from paddock.scopes where id = %s", one.id)[0]["base_tree"])
    assert len(list(stack.dir.glob(f"worker/bases/{tree}*"))) == 1
    two.sh("touch its-own")
    other_image = fork(scope, snapshot, image=debian, profile="strict")
    other_image.sh("echo mine >> f")

    path = f"/v1/snapshots/{snapshot['id']}"
    problem(
        tenant.post(
            "/v1/scopes", json={"thread_id": one.record["thread_id"], "from_snapshot": snap(two)["id"]}
        ),
        409,
        "conflict",
    )
    for each in one, two, other_image:
        problem(tenant.delete(path), 409, "conflict")
        expect(each.delete(), 204)
    expect(tenant.delete(path), 204)
    eventually(lambda: not list(stack.dir.glob(f"worker/bases/{tree}*")))


def test_a_folder_is_forked_restored_and_merged_in_its_place(scope):
    scope.sh("mkdir -p app/src; echo 1 > app/src/f; echo 1 > outside")
    snapshot = snap(scope, path="/workspace/app/src")
    child = fork(scope, snapshot)
    assert child.sh("echo 2 > app/src/f; touch app/other; ls") == "app\n"
    assert changes(child) == {"f": "modified"}
    expect(merge(scope, child), 200)
    assert scope.sh("cat app/src/f; ls app; rm -r app; echo 2 > outside") == "2\nsrc\n"
    expect(restore(scope, snapshot), 200)
    assert scope.sh("cat app/src/f outside; rm -r app; ln -s /tmp app") == "1\n2\n"
    problem(restore(scope, snapshot), 409, "not_a_directory")


def test_the_patch_applies_with_git(tenant, debian):
    scope = tenant.scope(image=debian)
    scope.sh(
        r"mkdir gone tofile; seq 50 > text; printf 'a\r\nb' > crlf; head -c 3000 /dev/urandom | tee bin > oldbin;"
        "for f in gone/f tofile/f tofolder tolink mode both 'a b'; do echo $f > \"$f\"; done;"
        "ln -s text link; touch emptied"
    )
    snapshot = snap(scope)
    child = fork(scope, snapshot)
    child.sh(
        r"""sed -i 's/^7$/seven/;/^40$/d' text; printf 'a\r\nc' > crlf; printf '\0more' >> bin
        rm -r gone tofile tofolder oldbin emptied
        echo x > tofile; mkdir tofolder hollow; echo x > tofolder/f
        ln -sf text tolink; ln -sf crlf link; chmod +x mode both
        echo 2 >> both; echo 2 >> 'a b'; touch empty; printf '\0\1' > newbin; echo odd > "$(printf 'q"\t\377')" """
    )
    assert changes(child, path="./tofolder/") == {"tofolder": "deleted", "tofolder/f": "added"}
    assert changes(child)["hollow"] == "added"
    assert changes(scope, against=snapshot["id"]) == {} and patch(scope, against=snapshot["id"]) == b""
    problem(scope.get("/changes"), 400, "invalid_request")
    expect(scope.put("/files", params={"path": "/tmp/patch"}, content=patch(child)))
    scope.sh("git apply /tmp/patch; mkdir hollow")
    assert fingerprint(scope) == fingerprint(child)


def test_edits_to_different_lines_merge_and_merge_again(scope):
    scope.sh("seq 20 > f; mkdir d; touch d/old; echo 1 > g; echo 1 > h; mkfifo pipe")
    child = fork(scope)
    scope.sh("sed -i 's/^2$/ours/' f; touch d/new; echo 2 > g; chmod +x h; echo same > both")
    child.sh("sed -i 's/^18$/theirs/' f; rm -r d; chmod +x g; echo 2 > h; echo same > both; mkdir empty")
    before = fingerprint(scope)
    plan = expect(merge(scope, child, dry_run=True), 200)
    assert fingerprint(scope) == before
    assert expect(merge(scope, child), 200)["items"] == plan["items"]
    assert {item["path"] for item in plan["items"]} == {"f", "d/old", "g", "h", "empty"}
    assert (
        scope.sh("grep '[a-z]' f; ls d; cat g h; test -x g -a -x h -a -p pipe -a -d empty")
        == "ours\ntheirs\nnew\n2\n2\n"
    )
    child.sh("sed -i 's/theirs/again/' f")
    expect(merge(scope, child), 200)
    assert scope.sh("grep '[a-z]' f") == "ours\nagain\n"
    assert expect(merge(scope, child), 200)["items"] == []


def test_a_conflict_changes_nothing(scope):
    scope.sh(
        r"for f in line edited deleted fine; do echo 1 > $f; done; printf '\0\n1\n2\n3\n4\n' > binary; mkdir folder"
    )
    child = fork(scope)
    scope.sh(
        r"echo 2 | tee line edited added kind; rm deleted; printf '\0\nx\n2\n3\n4\n' > binary;"
        "rmdir folder; touch folder"
    )
    child.sh(
        r"echo 3 | tee line deleted added fine; rm edited; printf '\0\n1\n2\n3\ny\n' > binary;"
        "mkdir kind; touch kind/f folder/f"
    )
    before = fingerprint(scope)
    for dry_run in True, False:
        paths = problem(merge(scope, child, dry_run=dry_run), 409, "merge_conflict")["paths"]
        assert sorted(paths) == ["added", "binary", "deleted", "edited", "folder", "kind", "line"]
    assert fingerprint(scope) == before


def test_a_link_never_redirects_a_write(scope, tmp_path):
    (tmp_path / "f").write_text("host")
    scope.sh("mkdir d; echo 1 > d/f; echo 1 > f")
    snapshot = snap(scope)
    child = fork(scope, snapshot)
    child.sh("echo 2 > d/f; echo 2 > d/g; echo 2 > f")
    scope.sh(f"rm -r d f; ln -s {tmp_path} d; ln -s {tmp_path}/f f")
    problem(merge(scope, child), 409, "merge_conflict")
    linked = snap(scope)
    for each, wanted in [(scope, snapshot), (child, linked), (child, snapshot)]:
        expect(restore(each, wanted), 200)
    assert scope.sh("cat d/f f") == child.sh("cat d/f f") == "1\n1\n"
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("f", "host")]


def test_merge_and_restore_wait_for_no_command_and_obey_only_the_primary(tenant, scope):
    snapshot = snap(scope)
    child = fork(scope, snapshot)
    command = scope.run("sleep 600", background=True)
    problem(merge(scope, child), 409, "conflict")
    problem(restore(scope, snapshot), 409, "conflict")
    expect(merge(scope, child, dry_run=True), 200)
    expect(tenant.post(f"/v1/commands/{command['id']}/cancel"))
    scope.wait(command)
    problem(merge(child, scope), 400, "invalid_request")
    owner = expect(scope.post("/owners", json={"thread_id": "sub", "kind": "subagent"}))
    headers = {"Paddock-Owner": owner["id"], "Paddock-Thread": "sub"}
    problem(scope.post("/restore", json={"snapshot_id": snapshot["id"]}, headers=headers), 403, "forbidden")


def test_a_restore_that_does_not_fit_leaves_the_old_tree(tenant, scope):
    scope.sh("head -c 20000000 /dev/urandom > big")
    small = tenant.scope(limits={"disk_mb": 16})
    small.sh("echo old > f")
    problem(restore(small, snap(scope)), 507, "disk_full")
    assert small.sh("ls; head -c 4000000 /dev/zero > room") == "f\n"


def drafting_job(stack):
    """The pid of the worker's job that has begun a new tree."""
    worker = stack.pid("worker")
    for pid in Path(f"/proc/{worker}/task/{worker}/children").read_text().split():
        if os.path.exists(f"/proc/{pid}/root/run/paddock/view/disk/workspace-draft/new/1"):
            return int(pid)
    return None


@pytest.mark.parametrize("operation", ["restore", "merge"])
def test_one_that_is_killed_leaves_the_old_tree_or_the_new(stack, scope, operation):
    scope.sh("echo old > f")
    old, child = fingerprint(scope), fork(scope)
    child.sh("echo new > f; mkdir new; cd new; seq 2000 | xargs touch; head -c 9000000 /dev/urandom > z")
    new, snapshot = fingerprint(child), snap(child)

    def act():
        return restore(scope, snapshot) if operation == "restore" else merge(scope, child)

    with ThreadPoolExecutor() as pool:
        answer = pool.submit(act)
        while not answer.done():
            if pid := drafting_job(stack):
                with contextlib.suppress(ProcessLookupError):  # it has just finished
                    os.kill(pid, signal.SIGKILL)
                break
    assert fingerprint(scope) in ((new,) if answer.result().is_success else (old, new))
    expect(act(), 200)
    assert fingerprint(scope) == new


def test_the_cli_does_the_whole_round(stack, tenant):
    def paddock(*args):
        return stack.cli(*args, key=tenant.key, check=False)

    main = tenant.scope(thread_id="main")
    main.sh("echo one > f")
    snapshot = json.loads(paddock("snapshot", "create", "main", "--json").stdout)["id"]
    assert snapshot in paddock("snapshot").stdout
    assert "regular" in paddock("snapshot", "entries", snapshot).stdout
    assert snapshot in paddock("fork", snapshot, "task").stdout
    tenant.scope(thread_id="task").sh("echo two > f")
    assert paddock("diff", "task").stdout.endswith("-one\n+two\n")
    assert "modified" in paddock("diff", "task", "--names").stdout
    main.sh("echo three > f")
    refused = paddock("merge", "main", "task")
    assert refused.returncode and "conflict  f" in refused.stderr
    assert paddock("restore", "main", snapshot).returncode == 0
    assert "modified" in paddock("merge", "main", "task").stdout
    assert main.sh("cat f") == "two\n"


def test_a_fork_with_a_full_disk_starts_again(scope):
    scope.sh("echo base > f")
    child = fork(scope, limits={"disk_mb": 16})
    assert "No space" in child.run("cat /dev/zero > full")["stderr"]
    assert changes(child) == {"full": "added"}
    expect(child.post("/stop"))
    assert child.sh("rm full; echo more >> f; cat f") == "base\nmore\n"
