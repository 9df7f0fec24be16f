"""Snapshots: their revision, their Git state, their limits, and who may see them."""

import contextlib
import hashlib
import os
import signal
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import sandboxes
from harness import events, eventually, expect, problem
from workspaces import GIT, entries, exact, fork, merge, restore, revision, snap


def sha(data):
    return "sha256:" + hashlib.sha256(data).hexdigest()


def test_the_revision_follows_from_the_listed_entries(tenant, scope):
    scope.sh(
        "mkdir -p a/empty a.b many; echo one > a/f; chmod 750 a/f; ln -s ../x a/l; mkfifo pipe;"
        r"""touch "$(printf 'odd\377')"; cd many; seq 1500 | xargs touch"""
    )
    snapshot = snap(scope)
    items = entries(tenant, snapshot)
    by_path = {item["path"]: item for item in items}
    assert revision(snapshot, items) == snapshot["revision"]
    assert (
        items == entries(tenant, snapshot, limit=333) == sorted(items, key=lambda item: exact(item, "path"))
    )
    assert (len(items), snapshot["entries"], snapshot["skipped"]) == (1507, 1507, ["pipe"])
    assert (snapshot["schema_version"], snapshot["root"], snapshot["git_revision"]) == (2, "/workspace", None)
    assert (by_path["a/f"]["mode"], by_path["a/f"]["content_digest"]) == (0o750, sha(b"one\n"))
    assert (by_path["a/l"]["symlink_target"], by_path["a/l"]["content_digest"]) == ("../x", sha(b"../x"))
    assert exact(items[-1], "path") == b"odd\xff"
    assert expect(tenant.get(f"/v1/snapshots/{snapshot['id']}")) == snapshot
    assert expect(tenant.get("/v1/snapshots", params={"scope_id": scope.id}))["items"] == [snapshot]


def test_only_a_real_change_gives_another_revision(tenant, scope):
    make = "echo aaa > f; ln -s f l"
    scope.sh(make)
    seen = [snap(scope)["revision"]]
    twin = tenant.scope()
    twin.sh(make)
    scope.sh("touch f; chown 0 f", user="root")
    assert snap(scope)["revision"] == snap(twin)["revision"] == seen[0]
    for change in ["cp -p f /tmp/f; echo bbb > f; touch -r /tmp/f f", "chmod +x f", "ln -sf g l", "mkdir d"]:
        scope.sh(change, user="root")
        seen.append(snap(scope)["revision"])
    for settings in [{"limits": {"pids": 99}}, {"network": {"allow": ["example.com"]}}]:
        expect(scope.patch(json=settings))
        seen.append(snap(scope)["revision"])
    assert len(set(seen)) == len(seen)


def test_unchanged_files_are_not_read_again(stack, scope):
    def bytes_read():
        """By the worker and the jobs that have ended."""
        return int(Path(f"/proc/{stack.pid('worker')}/io").read_text().split()[1])

    scope.sh("head -c 20000000 /dev/urandom > big")
    scope.sh("sleep 0.02")  # a file changed in this tick of the clock would not be trusted
    # Checkpoints read the file once for themselves, and an automatic one could do that at any time.
    expect(scope.post("/checkpoints"), 201)
    start, first = bytes_read(), snap(scope)
    assert bytes_read() - start > 20_000_000
    child = fork(scope, first)
    child.sh("touch small")
    expect(child.post("/checkpoints"), 201)
    for each in scope, child:
        start = bytes_read()
        snap(each)
        expect(restore(each, first), 200)
        snap(each)
        assert bytes_read() - start < 10_000_000


def test_a_write_through_a_mapping_is_seen(tenant, debian):
    scope = tenant.scope(image=debian)
    program = (
        "import mmap\nf = open('f', 'r+b'); m = mmap.mmap(f.fileno(), 0)\n"
        "for _ in 1, 2: m[:1] = open('/tmp/in', 'rb').read(); open('/tmp/out', 'w').close()"
    )
    scope.sh("printf 0 > f; mkfifo /tmp/in /tmp/out")
    scope.run(["python3", "-c", program], background=True)
    for byte in "12":
        scope.sh(f"printf {byte} > /tmp/in; cat /tmp/out")
        snap(scope)
        assert entries(tenant, snap(scope))[0]["content_digest"] == sha(byte.encode())


def test_a_busy_sandbox_is_held_still(tenant, scope):
    scope.sh("mkdir a z; touch a/token; cd a; seq 300 | xargs touch")
    mover = scope.run("while :; do mv a/token z/; mv z/token a/; done", background=True)
    for _ in range(5):
        assert sum(item["path"].endswith("token") for item in entries(tenant, snap(scope))) == 1
    assert expect(tenant.get(f"/v1/commands/{mover['id']}"))["state"] == "running"


def test_a_sandbox_is_thawed_when_the_worker_dies(stack, scope):
    scope.sh("truncate -s 20G hole")

    def frozen():
        return sandboxes.is_frozen(stack, scope)

    with ThreadPoolExecutor() as pool:
        answer = pool.submit(scope.post, "/snapshots")
        eventually(frozen)
        os.kill(stack.process.pid, signal.SIGSTOP)  # so that no new worker does it
        try:
            stack.kill("worker", wait=False)
            eventually(lambda: not frozen())
        finally:
            os.kill(stack.process.pid, signal.SIGCONT)
        problem(answer.result(), 503, "worker_unavailable")
    stack.await_sync()
    assert scope.sh("echo alive") == "alive\n"


def assert_agrees_with_git(tenant, scope, path="/workspace"):
    snapshot = snap(scope, path=path)
    items = entries(tenant, snapshot)

    def git(arguments):
        return scope.sh(f"git --no-optional-locks {arguments}", cwd=path)

    prefix = git("rev-parse --show-prefix").strip()
    status = [
        line[3:].removeprefix(prefix)
        for line in git("status --porcelain -z -uall --no-renames .").split("\0")
        if line
    ]
    indexed = set(git("ls-files -z").split("\0")) - {""}
    assert snapshot["git_revision"] == git("rev-parse -q --verify HEAD || echo unborn").strip()
    assert snapshot["git_index_revision"] == sha(git("ls-files --stage -z").encode())
    assert {item["path"] for item in items if item["dirty"]} == set(status)
    assert {
        item["path"] for item in items if item["git_state"] == "tracked" and item["kind"] != "missing"
    } <= indexed
    assert indexed <= {item["path"] for item in items if item["git_state"] == "tracked"}
    assert revision(snapshot, items) == snapshot["revision"]
    return {item["path"]: (item["kind"], item["git_state"], item["dirty"]) for item in items}


def test_git_state_agrees_with_git(tenant, debian):
    scope = tenant.scope(image=debian)
    scope.sh(
        f"{GIT}; mkdir sub; echo '*.log' > .gitignore; touch loose;"
        "for f in clean staged unstaged deleted removed old cached mode sub/f sub/g; do echo $f > $f; git add $f; done"
    )
    assert_agrees_with_git(tenant, scope)
    scope.sh(
        "git commit -qm one; echo 2 >> staged; git add staged; echo 2 >> unstaged; rm deleted; git rm -q removed;"
        "git mv old new; git rm -q --cached cached; chmod +x mode; touch x.log; echo 2 >> sub/f; touch sub/h"
    )
    found = assert_agrees_with_git(tenant, scope)
    assert found == assert_agrees_with_git(tenant, scope)
    assert found["clean"] == ("regular", "tracked", False)
    assert found["deleted"] == found["removed"] == found["old"] == ("missing", "tracked", True)
    assert found["loose"] == found["cached"] == ("regular", "untracked", True)
    assert found["x.log"] == ("regular", "untracked", False)
    assert not any(path.startswith(".git/") for path in found)
    assert set(assert_agrees_with_git(tenant, scope, "/workspace/sub")) == {"f", "g", "h"}
    assert (
        "top level"
        in problem(
            scope.post("/snapshots", json={"path": "/workspace/sub", "strict": True}), 409, "snapshot_refused"
        )["detail"]
    )
    assert assert_agrees_with_git(tenant, fork(scope)) == found


def test_a_repository_runs_nothing_and_leads_nowhere(tenant, debian, tmp_path):
    scope = tenant.scope(image=debian)
    (tmp_path / "ignore").write_text("loose\n")
    mark = tmp_path / "ran"
    scope.sh(
        f"{GIT}; echo '* filter=x' > .gitattributes; echo 1 > f; git add .; git commit -qm one;"
        "echo 2 > f; touch loose;"
        f"git config core.fsmonitor 'touch {mark}'; git config filter.x.clean 'touch {mark}';"
        f"git config core.excludesFile {tmp_path}/ignore"
    )
    assert {item["path"] for item in entries(tenant, snap(scope)) if item["dirty"]} == {"f", "loose"}
    assert not mark.exists()
    for damage in ["echo junk > .git/index", "rm .git/config; mkfifo .git/config"]:
        scope.sh(damage)
        snapshot = snap(scope)
        assert snapshot["git_error"] and snapshot["git_revision"] is None


def test_git_is_read_in_a_jail(stack, scope):
    scope.sh(
        "mkdir -p .git/objects .git/refs; echo 'ref: refs/heads/main' > .git/HEAD; mkfifo trap;"
        r"printf '[include]\npath = /workspace/trap\n' > .git/config"
    )

    def children(pid):
        return Path(f"/proc/{pid}/task/{pid}/children").read_text().split()

    def confined_helper():
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            for pid in (pid for job in children(stack.pid("worker")) for pid in children(job)):
                if "--git-helper" in Path(f"/proc/{pid}/cmdline").read_text() and os.listdir(
                    f"/proc/{pid}/root"
                ) == ["workspace"]:
                    status = dict(
                        line.split(":\t", 1) for line in Path(f"/proc/{pid}/status").read_text().splitlines()
                    )
                    return status["Seccomp"] == "2" and status["State"].startswith("S") and (int(pid), status)
        return None

    with ThreadPoolExecutor() as pool:
        answer = pool.submit(snap, scope)
        pid, status = eventually(confined_helper)
        environment, flags = (
            Path(f"/proc/{pid}/environ").read_bytes(),
            os.statvfs(f"/proc/{pid}/root/workspace").f_flag,
        )
        os.kill(pid, signal.SIGKILL)
        assert answer.result()["git_error"]
    assert "0" not in status["Uid"].split() and int(status["CapPrm"], 16) == 0 and status["NoNewPrivs"] == "1"
    assert environment == b"" and flags & os.ST_RDONLY


def test_strict_names_what_it_refuses(scope):
    scope.sh("mkdir d; touch f; ln -s ../f d/good")
    for make in [
        "ln -s /workspace/f d/bad",
        "ln -s gone d/bad",
        "ln -s ../../etc d/bad",
        "mkfifo d/bad",
        "mkdir -p d/bad/.git",
    ]:
        scope.sh(make)
        assert (
            "d/bad"
            in problem(scope.post("/snapshots", json={"strict": True}), 409, "snapshot_refused")["detail"]
        )
        snap(scope)
        scope.sh("rm -r d/bad")
    snap(scope, strict=True)


def test_a_root_is_a_real_folder_of_the_workspace(tenant, scope):
    scope.sh("mkdir d; touch d/f; ln -s / l")
    assert snap(scope, path="/workspace//./d/")["root"] == "/workspace/d"
    for path, status, code in [
        ("/etc", 400, "invalid_path"),
        ("/workspace2", 400, "invalid_path"),
        ("/workspace/../etc", 400, "invalid_path"),
        ("/workspace/none", 404, "file_not_found"),
        ("/workspace/d/f", 409, "not_a_directory"),
        ("/workspace/l/etc", 409, "not_a_directory"),
    ]:
        problem(scope.post("/snapshots", json={"path": path}), status, code)
    assert entries(tenant, snap(tenant.scope())) == []


@pytest.mark.parametrize("make", ["truncate -s 33G big", "mkdir -p $(printf 'd/%.0s' $(seq 257))"])
def test_a_tree_past_a_limit_is_refused_and_can_be_restored(scope, make):
    scope.sh("echo kept > f")
    good = snap(scope)
    for each in scope, fork(scope, good):
        each.sh(f"rm f; {make}")
        problem(each.post("/snapshots"), 413, "too_large")
        expect(restore(each, good), 200)
        assert each.sh("ls; cat f") == "f\nkept\n"


def test_progress_and_repeats(tenant, scope):
    scope.sh("truncate -s 1G hole")
    headers = {"Idempotency-Key": "once"}
    with tenant.stream(
        "POST", f"{scope.path}/snapshots", headers=headers | {"Accept": "text/event-stream"}
    ) as response:
        *progress, last = events(response)
    assert {event.event for event in progress} <= {"progress"} and last.event == "result"
    assert expect(scope.post("/snapshots", headers=headers), 201) == last.data


def test_snapshots_are_invisible_across_tenants_subjects_and_scopes(tenant, new_tenant):
    ann = tenant.scope(subject="ann")
    snapshot = snap(ann)
    child, path = fork(ann, snapshot), f"/v1/snapshots/{snapshot['id']}"
    assert child.record["subject"] == "ann"
    stranger, bob = new_tenant(), tenant.with_key(role="agent", subject="bob")
    sibling = tenant.scope(subject="ann")
    sibling.client = tenant.with_key(role="agent", scope_id=sibling.id)
    for own in stranger.scope(), bob.scope(), sibling:
        client = own.client
        for response in [
            client.get(path),
            client.get(f"{path}/entries"),
            client.delete(path),
            client.post("/v1/scopes", json={"thread_id": "t", "from_snapshot": snapshot["id"]}),
            own.get("/changes", params={"against": snapshot["id"]}),
            restore(own, snapshot),
            merge(own, child),
        ]:
            problem(response, 404, "not_found")
        assert expect(client.get("/v1/snapshots"))["items"] == []
    viewer = tenant.with_key(role="viewer")
    expect(viewer.get(f"{path}/entries"), 200)
    problem(viewer.get(f"{child.path}/changes", headers={"Accept": "text/x-diff"}), 403, "forbidden")
    expect(tenant.put("/v1/roles/maker", json={"allow": ["scope:write"], "deny": []}))
    maker = tenant.with_key(role="maker")
    problem(
        maker.post("/v1/scopes", json={"thread_id": "t", "from_snapshot": snapshot["id"]}), 403, "forbidden"
    )


def test_the_names_of_a_large_file_count_towards_the_limit(scope):
    """Each lists the file's 512 chunks, at 48 bytes each."""
    scope.sh("for n in $(seq 0 511); do printf x | dd of=z bs=512k seek=$n 2>/dev/null; done; mkdir d")
    scope.sh("ln z d/; for n in $(seq 14); do cp -al d e; mv e d/$n; done")
    problem(scope.post("/snapshots"), 413, "too_large")


def test_a_stream_of_progress_ends_with_its_key(stack, tenant, scope):
    scope.sh("true")
    agent, worker = tenant.with_key(role="agent"), stack.pid("worker")
    with contextlib.ExitStack() as cleanup:
        os.kill(worker, signal.SIGSTOP)
        cleanup.callback(os.kill, worker, signal.SIGCONT)
        headers = {"Accept": "text/event-stream"}  # with a timeout below the heartbeat's period
        with agent.stream("POST", f"{scope.path}/snapshots", headers=headers, timeout=9) as response:
            expect(tenant.delete(f"/v1/keys/{agent.key_id}"))
            assert [event.data.get("code") for event in events(response)] == ["unauthenticated"]
