"""Checkpoints on one worker: when they are current, what they cost, restoring, the cold tier and erasure."""

import json
import signal
import subprocess
import uuid
from concurrent.futures import ThreadPoolExecutor

import httpx
import psycopg
import pytest

from fleet import announced, checkpoint, checkpoints, is_current, save
from harness import eventually, expect, problem
from workspaces import changes, fork, packs, snap, stored_bytes

MIB = 1 << 20


def restore(scope, taken, **options):
    return scope.post("/restore", json={"checkpoint_id": taken["id"]}, **options)


def test_a_stop_saves_and_an_unchanged_scope_costs_nothing(stack, tenant, scope):
    assert expect(scope.get())["checkpoint"] is None
    scope.sh("echo one > file")
    save(scope)
    before = checkpoints(scope), stored_bytes(stack, tenant)
    assert [each["automatic"] for each in before[0]] == [True]

    assert scope.get("/files", params={"path": "/workspace/file"}).text == "one\n"
    assert is_current(scope)
    scope.sh("cat file")
    save(scope)
    assert (checkpoints(scope), stored_bytes(stack, tenant)) == before


@pytest.mark.parametrize(
    "write",
    [
        lambda scope: scope.sh("touch new"),
        lambda scope: scope.run("touch new", background=True),
        lambda scope: expect(scope.put("/files", params={"path": "/tmp/new"}, content=b"x")),
        lambda scope: expect(scope.post("/files/mkdir", json={"path": "/tmp/new"})),
        lambda scope: expect(scope.put("/services/one", json={"command": "sleep 600"})),
    ],
)
def test_a_checkpoint_is_not_current_once_a_write_is_acknowledged(scope, write):
    scope.sh("true")
    checkpoint(scope)
    eventually(lambda: is_current(scope))
    write(scope)
    assert not is_current(scope)


def test_a_checkpoint_is_current_only_while_no_process_is_awake(scope):
    scope.sh("(while :; do echo x >> log; sleep 0.01; done) >/dev/null 2>&1 &")
    checkpoint(scope)
    assert not is_current(scope)
    expect(scope.post("/pause", json={"keep_processes": True}))
    eventually(lambda: is_current(scope))
    expect(scope.post("/resume"))
    expect(scope.post("/files/stat", json={"path": "/workspace/log"}))  # which wakes them
    assert not is_current(scope)


def test_a_write_during_a_checkpoint_is_in_it_or_makes_it_not_current(scope):
    def write(number):
        expect(scope.put("/files", params={"path": "/workspace/count"}, content=str(number)))

    with ThreadPoolExecutor() as pool:
        for number in range(8):
            write(-1)
            taking = pool.submit(checkpoint, scope)
            for _ in range(number * 2):
                scope.get()
            write(number)
            taking.result()
            if (newest := expect(scope.get())["checkpoint"])["current"]:
                expect(restore(scope, newest), 200)
            assert scope.sh("cat count") == str(number)


def test_restoring_puts_the_whole_sandbox_back_but_not_the_memories(tenant):
    scope = tenant.scope(subject="a", memories=True)
    everywhere = "/workspace/file /tmp/file /etc/file /memories/file"
    scope.sh(f"echo old | tee {everywhere}; rm /bin/wc", user="root")
    taken = checkpoint(scope)
    scope.sh(f"echo new | tee {everywhere}; touch /tmp/later; sleep 600 >/dev/null 2>&1 &", user="root")
    running = scope.run("sleep 600", background=True)
    problem(restore(scope, taken), 409, "conflict")
    expect(tenant.post(f"/v1/commands/{running['id']}/cancel"))
    scope.wait(running)

    assert expect(restore(scope, taken), 200) == {"scope_id": scope.id, "checkpoint_id": taken["id"]}
    assert snap(scope)["bytes"] == len("old\n")
    assert (
        scope.sh(f"cat {everywhere}; ls /tmp; test ! -e /bin/wc; ! pidof sleep")
        == "old\nold\nold\nnew\nfile\n"
    )
    assert announced(tenant, "scope.restored") == [{"id": scope.id, "checkpoint_id": taken["id"]}]


def test_a_scope_that_was_never_used_and_a_fork_can_be_put_back(scope):
    blank = checkpoint(scope)
    scope.sh("touch kept gone")
    child = fork(scope)
    child.sh("rm gone; touch added")
    taken = checkpoint(child)
    child.sh("rm *")
    expect(restore(child, taken), 200)
    assert changes(child) == {"gone": "deleted", "added": "added"}
    expect(restore(scope, blank), 200)
    assert (child.sh("ls"), scope.sh("ls")) == ("added\nkept\n", "")


def test_restoring_brings_back_the_image_that_the_files_belong_to(scope, debian):
    scope.sh("echo mine > /etc/file", user="root")
    taken = checkpoint(scope)
    expect(scope.patch(json={"image": debian}))
    scope.sh("test ! -e /etc/file")
    expect(restore(scope, taken), 200)
    assert scope.sh("cat /etc/file") == "mine\n" and expect(scope.get())["image"] == scope.record["image"]


def test_a_checkpoint_is_for_its_own_scope_and_those_who_see_it(tenant, new_tenant):
    scope, other = tenant.scope(subject="a"), tenant.scope(subject="b")
    headers = {"Idempotency-Key": "once"}
    scope.sh("touch file")
    taken = expect(scope.post("/checkpoints", headers=headers), 201)
    assert expect(scope.post("/checkpoints", headers=headers), 201) == taken
    path = f"/v1/checkpoints/{taken['id']}"
    assert [expect(tenant.get(path))] == checkpoints(scope) == [taken]
    for stranger in new_tenant(), tenant.with_key(role="agent", subject="b"):
        problem(stranger.get(path), 404, "not_found")
        problem(stranger.delete(path), 404, "not_found")
    problem(restore(other, taken), 400, "invalid_request")
    problem(restore(scope, {"id": str(uuid.uuid4())}), 404, "not_found")
    problem(scope.post("/restore", json={}), 400, "invalid_request")

    # The scope still needs what it held.
    expect(tenant.delete(path), 204)
    problem(tenant.get(path), 404, "not_found")
    [left] = checkpoints(scope)
    problem(tenant.delete(f"/v1/checkpoints/{left['id']}"), 409, "conflict")
    expect(restore(scope, left), 200)
    assert scope.sh("ls") == "file\n"


def test_only_the_newest_automatic_checkpoints_are_kept(stack, tenant, scope):
    scope.sh("true")
    kept = checkpoint(scope)
    for _ in range(4):
        scope.sh(f"head -c {MIB} /dev/urandom > file")
        save(scope)
    assert [each["automatic"] for each in checkpoints(scope)] == [True, True, True, False]
    assert checkpoints(scope)[-1] == kept
    eventually(lambda: 3 * MIB < stored_bytes(stack, tenant) < 4 * MIB)


def test_an_ordered_checkpoint_survives_its_server(stack, scope):
    scope.sh("touch file")
    waiting = "select 1 from paddock.checkpoints where disk_id = %s"
    with ThreadPoolExecutor() as pool:
        with psycopg.connect(stack.database_url) as connection:
            connection.execute("lock paddock.packs in share mode")  # so the worker can store nothing yet
            asking = pool.submit(scope.post, "/checkpoints")
            eventually(lambda: stack.sql(waiting, scope.id))
            stack.kill("server")
        assert isinstance(asking.exception(), httpx.TransportError)
    assert [each["automatic"] for each in eventually(lambda: checkpoints(scope))] == [False]


def test_a_full_quota_is_announced_and_work_goes_on(stack, operator, new_tenant):
    def failing():
        lines = operator.get("/metrics").text.splitlines()
        return int(next(line for line in lines if line.startswith("paddock_checkpoints_failing ")).split()[1])

    tenant = new_tenant(quotas={"max_stored_bytes": MIB})
    scope, *_ = (tenant.scope(subject="a", memories=True) for _ in range(5))  # empty ones count for nothing
    scope.sh(f"head -c {2 * MIB} /dev/urandom > file")
    assert "max_stored_bytes" in problem(scope.post("/checkpoints"), 429, "quota_exceeded")["detail"]
    record = expect(scope.get())
    assert (record["checkpoint"], record["save_error"]["code"], failing()) == (None, "quota_exceeded", 1)
    assert announced(tenant, "scope.save_failed") == [{"id": scope.id, "code": "quota_exceeded"}]

    scope.sh("rm file; head -c 20000000 /dev/zero | tr '\\0' x > compresses")
    save(scope)
    assert (expect(scope.get())["save_error"], failing()) == (None, 0)
    assert len(announced(tenant, "scope.save_resumed")) == 1


def test_only_a_full_store_costs_older_checkpoints_and_not_a_full_worker(stack, scope):
    def left_after_failure(free_bytes):
        body = json.dumps({"code": "disk_full", "detail": "no room", "store_free_bytes": free_bytes})
        with psycopg.connect(stack.database_url) as connection, connection.transaction(force_rollback=True):
            connection.execute("update paddock.disks set changed_at = now() where id = %s", [scope.id])
            connection.execute(
                "select paddock.save_fail(d, %s) from paddock.disks d where id = %s", [body, scope.id]
            )
            return connection.execute(
                "select from paddock.checkpoints where disk_id = %s", [scope.id]
            ).rowcount

    for name in "one", "two":
        scope.sh(f"echo {name} >{name}")
        save(scope)
    assert [left_after_failure(free) for free in (1024 * MIB, None, MIB)] == [2, 2, 1]


def test_a_saved_disk_is_dropped_after_a_day_and_fetched_at_its_next_use(stack, tenant):
    cold, recent, changed = tenant.scope(subject="a", memories=True), tenant.scope(), tenant.scope()
    for scope in cold, recent, changed:
        scope.sh("echo kept > /tmp/file")
    cold.sh("echo remembered > /memories/m")
    save(cold, recent)
    query = "update paddock.disks set used_at = now() - interval '25 hours' where tenant_id = %s and id <> %s"
    stack.sql(query, tenant.id, recent.id)
    (memories,) = stack.sql("select id from paddock.memories where tenant_id = %s", tenant.id)
    files = [stack.dir / f"worker/disks/{scope.id}.ext4" for scope in (cold, recent, changed)]
    files.append(stack.dir / f"worker/memories/{memories['id']}.ext4")
    eventually(lambda: [file.exists() for file in files] == [False, True, True, False])
    assert is_current(cold) and checkpoint(cold)
    assert cold.sh("cat /tmp/file /memories/m") == "kept\nremembered\n"


def test_a_disk_grows_and_keeps_its_files(tenant):
    scope = tenant.scope(limits={"disk_mb": 16})
    fill = f"head -c {40 * MIB} /dev/zero > big"
    assert scope.run(f"echo kept > file; {fill}")["exit_code"] != 0
    expect(scope.patch(json={"limits": {"disk_mb": 300}}), 200)
    assert scope.sh(f"{fill} && cat file") == "kept\n"
    problem(scope.patch(json={"limits": {"disk_mb": 64}}), 409, "conflict")


@pytest.mark.parametrize("deleted", ["scope", "subject", "tenant"])
def test_deleting_erases_checkpoints(stack, operator, tenant, deleted):
    scope = tenant.scope(subject="a", memories=deleted != "scope")
    scope.sh("head -c 9999 /dev/urandom | tee file > /memories/m; true")
    checkpoint(scope)
    scope.sh("touch more")
    save(scope)
    assert packs(stack, tenant)
    paths = {"scope": scope.path, "subject": "/v1/subjects/a", "tenant": f"/v1/tenants/{tenant.id}"}
    expect((operator if deleted == "tenant" else tenant).delete(paths[deleted]), 204)
    eventually(lambda: not packs(stack, tenant))
    assert not stack.sql("select 1 from paddock.checkpoints where tenant_id = %s", tenant.id)
    eventually(lambda: not stack.sql("select 1 from paddock.leftovers"))


def test_a_sleepers_processes_write_nothing_more_when_it_is_stopped(scope):
    scope.sh("for i in 1 2 3 4 5 6; do (while :; do echo x >> log; done) >/dev/null 2>&1 & done")
    expect(scope.post("/pause", json={"keep_processes": True}))
    eventually(lambda: is_current(scope))
    saved = expect(scope.get())["checkpoint"]
    expect(scope.post("/stop"))
    expect(scope.post("/resume"))
    size = scope.sh("wc -c log")
    expect(restore(scope, saved), 200)
    assert scope.sh("wc -c log") == size


def test_an_older_file_never_takes_the_place_of_a_later_checkpoint(stack, new_tenant, tmp_path):
    tenant = new_tenant()
    scope = tenant.scope(limits={"disk_mb": 16})
    disk, backup = stack.dir / f"worker/disks/{scope.id}.ext4", tmp_path / "backup"

    def copy(source, target):  # the disk is locked for as long as it is mounted
        subprocess.run(["flock", disk, "cp", "-a", "--remove-destination", source, target], check=True)

    scope.sh("echo early > file")
    save(scope)
    copy(disk, backup)
    scope.sh("echo saved > file")
    save(scope)
    copy(backup, disk)
    assert scope.sh("cat file") == "saved\n"

    expect(stack.operator.patch(f"/v1/tenants/{tenant.id}", json={"quotas": {"max_stored_bytes": 0}}))
    scope.sh("echo unsaved > file")
    expect(scope.post("/stop"))
    eventually(lambda: expect(scope.get())["save_error"])
    # With no worker running, as when a state folder is put back. This one would keep trying to save the disk.
    stack.process.send_signal(signal.SIGSTOP)
    try:
        stack.kill("worker", wait=False)
        copy(backup, disk)
    finally:
        stack.process.send_signal(signal.SIGCONT)
    missing = "select 1 from paddock.disks where id = %s and state = 'missing'"
    eventually(lambda: stack.sql(missing, scope.id))
    stack.await_sync()
    assert "recover" in scope.run("true")["error"]
    assert expect(scope.post("/recover"))["lost_since"] and scope.sh("cat file") == "saved\n"
