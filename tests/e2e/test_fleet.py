"""Two workers: placement, keys, draining, and recovery when one is gone."""

import contextlib
import json
import shutil
import signal
import struct
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest

from harness import BUILD, PROTOCOL, Client, Daemon, eventually, expect, free_port, problem, run
from workspaces import changes, fork, merge, restore, snap

TRUE = {"command": "true"}


class Worker:
    """Beside the stack's own, and so roomy that it gets every new scope."""

    def __init__(self, stack, name):
        self.stack, self.dir, self.port = stack, stack.dir / name, free_port()
        made = json.loads(stack.cli("worker", "add", name, "--json").stdout)
        self.id, self.key, self.path = made["id"], made["key"], f"/v1/workers/{made['id']}"

    def start(self, *more_flags):
        flags = [
            *more_flags,
            f"--state-dir={self.dir}",
            f"--server={self.stack.url}",
            f"--listen=127.0.0.1:{self.port}",
            "--capacity=3000",
            "--pool=0",
        ]
        before = self.record()["seen_at"]
        self.process = Daemon(
            "paddock-worker", *flags, log=f"{self.dir}.log", env={"PADDOCK_WORKER_KEY": self.key}
        )
        self.process.wait_until(lambda: self.record()["seen_at"] != before and self.record()["images"])

    def vanish(self):
        self.process.stop(signal.SIGKILL)

        # As after 15 s of silence. A heartbeat may still be on its way.
        def silence():
            self.stack.sql(
                "update paddock.workers set seen_at = now() - interval '20 s' where id = %s", self.id
            )
            self.stack.await_sync()
            return self.record()["state"] == "down"

        eventually(silence)

    def record(self):
        return expect(self.stack.operator.get(self.path))

    def holds(self, scope):
        return self.stack.sql(
            "select 1 from reporting.sandboxes where scope_id = %s and worker_id = %s", scope.id, self.id
        )


@pytest.fixture(scope="module")
def stack(module_stack):
    return module_stack()


@pytest.fixture
def worker(stack):
    worker = Worker(stack, f"worker-{free_port()}")
    worker.start()
    yield worker
    worker.process.stop()
    assert run("paddock-worker", f"--state-dir={worker.dir}", "--stop-sandboxes").returncode == 0
    expect(stack.operator.delete(worker.path), 204)


def test_a_drain_moves_disks_and_memories_whole_and_back(stack, operator, tenant, worker):
    one, two, plain = (
        tenant.scope(subject="a", memories=True),
        tenant.scope(subject="a", memories=True),
        tenant.scope(),
    )
    listing = "stat -c '%n %u:%g %a' /opt/tool /workspace/file; md5sum /workspace/file"
    plain.sh(
        "mkdir -p /opt; echo x > /opt/tool; chown 12:34 /opt/tool; head -c 20000000 /dev/urandom > file",
        user="root",
    )
    before = plain.sh(listing)
    one.sh("echo remembered > /memories/m")
    expect(one.put("/lease"))
    running = two.run("cat", open_stdin=True, background=True)
    assert all(map(worker.holds, [one, two, plain]))

    assert stack.cli("worker", "drain", worker.id).returncode == 0
    eventually(lambda: not worker.holds(plain))
    assert plain.sh(listing) == before
    assert worker.holds(one) and worker.holds(two)
    expect(tenant.post(f"/v1/commands/{running['id']}/stdin?close=true", content=b"whole"))
    assert two.wait(running)["stdout"] == "whole"
    eventually(lambda: worker.record()["disks"] == 0 and not list(worker.dir.rglob("*.ext4")))
    assert one.sh("cat /memories/m") == two.sh("cat /memories/m") == "remembered\n"
    late = tenant.scope()
    late.sh("true")
    assert not worker.holds(late)

    [other] = [
        each
        for each in expect(operator.get("/v1/workers"))["items"]
        if each["state"] == "up" and each["id"] != worker.id
    ]
    expect(operator.post(f"{worker.path}/resume"), 200)
    expect(operator.post(f"/v1/workers/{other['id']}/drain"), 202)
    eventually(lambda: all(map(worker.holds, [one, two, plain])))
    expect(operator.post(f"/v1/workers/{other['id']}/resume"), 200)
    assert (plain.sh(listing), two.sh("cat /memories/m")) == (before, "remembered\n")


def test_a_scope_is_recovered_only_on_request_and_the_old_worker_is_fenced(stack, tenant, worker):
    saved, unsaved, waiting = tenant.scope(), tenant.scope(), tenant.scope()
    for scope in saved, unsaved, waiting:
        scope.sh("echo early > file")
    snapshot = expect(saved.post("/snapshots", json={}))
    running = saved.run("echo late > file; sync; sleep 600", background=True)
    problem(saved.post("/recover"), 409, "conflict")

    worker.vanish()
    problem(saved.post("/commands", json=TRUE), 503, "worker_unavailable")
    recovery = json.loads(stack.cli("scope", "recover", saved.id, "--json", key=tenant.key).stdout)
    assert recovery["snapshot_id"] == snapshot["id"] and recovery["snapshot_age_seconds"] >= 0
    assert (saved.wait(running)["state"], saved.sh("cat file; echo new > file")) == ("lost", "early\n")
    assert "empty" in problem(unsaved.post("/recover"), 409, "conflict")["detail"]
    assert expect(unsaved.post("/recover", json={"empty": True}))["snapshot_id"] is None
    assert unsaved.sh("ls") == ""

    worker.start()
    assert (waiting.sh("cat file"), saved.sh("cat file")) == ("early\n", "new\n")
    eventually(lambda: [path.name for path in worker.dir.rglob(f"*{saved.id}*") if path.is_dir()] == [])
    assert (worker.dir / f"disks/{saved.id}.ext4").exists()
    expect(saved.delete())
    eventually(lambda: not (worker.dir / f"disks/{saved.id}.ext4").exists())


def test_a_scope_on_a_revoked_worker_says_how_to_get_it_back(operator, tenant, worker):
    scope = tenant.scope()
    scope.sh("true")
    expect(operator.delete(worker.path), 204)
    for refused in scope.post("/commands", json=TRUE), scope.get("/files", params={"path": "/workspace/a"}):
        assert "paddock scope recover" in problem(refused, 503, "worker_unavailable")["detail"]


def test_a_lost_disk_is_never_replaced_in_silence(stack, scope):
    scope.sh("touch file")
    expect(scope.post("/stop"))
    (stack.dir / f"worker/disks/{scope.id}.ext4").unlink()
    assert "recover" in problem(scope.post("/snapshots", json={}), 503, "worker_unavailable")["detail"]
    assert "recover" in problem(scope.put("/lease"), 503, "worker_unavailable")["detail"]
    command = scope.run("true")
    assert command["state"] == "failed" and "recover" in command["error"]
    eventually(lambda: expect(scope.post("/recover", json={"empty": True})))
    assert scope.sh("ls") == ""


@pytest.mark.parametrize("with_its_disk", [False, True])
def test_lost_memories_are_never_replaced_in_silence(stack, tenant, with_its_disk):
    scope, sibling = (tenant.scope(subject="alice", memories=True) for _ in range(2))
    scope.sh("touch file /memories/note")
    expect(scope.post("/stop"))
    (row,) = stack.sql("select id from paddock.memories where tenant_id = %s", tenant.id)
    (stack.dir / f"worker/memories/{row['id']}.ext4").unlink()
    if with_its_disk:
        (stack.dir / f"worker/disks/{scope.id}.ext4").unlink()
    command = sibling.run("true")
    assert command["state"] == "failed" and "memories" in command["error"]
    assert scope.run("true")["state"] == "failed"

    assert expect(scope.post("/recover", json={"empty": with_its_disk}))["memories_lost"]
    assert scope.sh("ls; ls /memories; touch /memories/new") == ("" if with_its_disk else "file\n")
    assert sibling.sh("ls /memories") == "new\n"
    problem(scope.post("/recover", json={"empty": True}), 409, "conflict")


def lose_and_recover(stack, scope):
    scope.sh("true")
    expect(scope.post("/stop"))
    (stack.dir / f"worker/disks/{scope.id}.ext4").unlink()
    # As the worker reports at the next start, which takes seconds to give up.
    stack.sql("update paddock.sandboxes set disk = 'missing' where scope_id = %s", scope.id)
    expect(scope.post("/recover"))


def test_a_recovered_fork_still_has_its_changes_to_merge(stack, scope):
    child = fork(scope)
    child.sh("touch work")
    saved = snap(child)
    lose_and_recover(stack, child)
    expect(restore(child, saved), 200)
    assert changes(child) == {"work": "added"}
    expect(merge(scope, child), 200)
    assert scope.sh("ls") == "work\n"


@pytest.mark.parametrize("lost", ["parent", "fork"])
def test_merged_work_outlives_the_recovery_of_either_side(stack, scope, lost):
    child = fork(scope)
    child.sh("touch work")
    expect(merge(scope, child), 200)
    lose_and_recover(stack, scope if lost == "parent" else child)
    expect(merge(scope, child), 200)
    assert scope.sh("ls") == "work\n"


def test_a_fork_does_not_move_while_its_merge_is_being_admitted(stack, tenant, scope):
    child = fork(scope)
    child.sh("touch work")
    expect(child.post("/stop"))
    waiting = "select 1 from pg_locks where relation = 'paddock.snapshot_jobs'::regclass and mode = 'RowExclusiveLock'"
    waiting += " and pid in (select pid from pg_locks where not granted)"
    with ThreadPoolExecutor() as pool, psycopg.connect(stack.database_url) as connection:
        connection.execute("lock paddock.audit in share mode")  # which the merge writes last
        merging = pool.submit(merge, scope, child)
        eventually(lambda: stack.sql(waiting))
        query = "select paddock.move_quiesce(%s, array[%s::uuid]) as ready"
        assert stack.sql(query, tenant.id, child.id) == [{"ready": False}]
    expect(merging.result(), 200)


def test_ending_a_drain_frees_a_scope_whose_move_is_stuck(stack, operator, tenant, worker):
    scope = tenant.scope()
    scope.sh("echo kept > file")
    obstacle = stack.dir / f"worker/disks/{scope.id}.ext4"
    obstacle.mkdir(parents=True)
    expect(operator.post(f"{worker.path}/drain"), 202)
    eventually(lambda: stack.sql("select 1 from paddock.moves where disk_id = %s", scope.id))
    expect(operator.post(f"{worker.path}/resume"), 200)
    eventually(lambda: scope.put("/lease").is_success, 20)
    obstacle.rmdir()
    assert scope.sh("cat file") == "kept\n"


def test_a_workers_key_reaches_only_its_own_scopes_and_can_be_revoked(stack, operator, scope):
    running = scope.run("sleep 600", background=True)
    stranger = Worker(stack, "stranger")

    def post(key, path, head):
        text = json.dumps(head).encode()
        with contextlib.closing(stack.client(key)) as client:
            return client.post(
                f"/internal/{path}",
                content=struct.pack(">II", len(text), 0) + text,
                headers={"Paddock-Protocol": str(PROTOCOL)},
            )

    forged = {
        "items": [
            {"kind": "exit", "scope_id": scope.id, "id": running["id"], "state": "exited", "exit_code": 0}
        ]
    }
    expect(post(stranger.key, "report", forged), 200)
    assert expect(scope.client.get(f"/v1/commands/{running['id']}"))["state"] == "running"
    problem(
        post(stranger.key, "ask", {"scope_id": scope.id, "host": "a.test", "port": 443}), 404, "not_found"
    )
    problem(post(scope.client.key, "report", forged), 401, "unauthenticated")
    problem(stack.client(stranger.key).get("/v1/scopes"), 401, "unauthenticated")
    new_key = expect(operator.post(f"{stranger.path}/keys"), 201)["key"]
    problem(post(stranger.key, "report", forged), 401, "unauthenticated")
    expect(operator.delete(stranger.path), 204)
    problem(post(new_key, "report", forged), 401, "unauthenticated")


def test_file_calls_follow_a_workers_name_and_try_all_its_addresses(stack, tenant, worker, tmp_path):
    worker.process.stop()
    worker.start(f"--url=http://localhost:{worker.port}")
    scope, port = tenant.scope(), free_port()
    scope.sh("printf here >file")
    assert worker.holds(scope)
    (tmp_path / "hosts").write_text("127.0.0.9 localhost\n")
    (tmp_path / "nsswitch.conf").write_text("passwd: files\ngroup: files\nhosts: files\n")
    mounts = " && ".join(f"mount --bind {tmp_path}/{name} /etc/{name}" for name in ("hosts", "nsswitch.conf"))
    argv = [shutil.which("unshare"), "--mount", "sh", "-c", f'{mounts} && exec "$@"', "-"]
    argv += [BUILD / "paddock-server", f"--listen=127.0.0.1:{port}", "--user=nobody"]
    with (
        Daemon(*argv, log=tmp_path / "log", env=stack.server_env()) as server,
        Client(f"http://127.0.0.1:{port}", tenant.key) as client,
    ):
        server.wait_for_port(port)
        server.wait_until(lambda: client.get("/readyz").is_success)
        # The worker listens only on the second.
        (tmp_path / "hosts").write_text("::1 localhost\n127.0.0.1 localhost\n")
        assert client.get(f"{scope.path}/files", params={"path": "/workspace/file"}).text == "here"
