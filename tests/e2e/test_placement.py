"""A worker's places and its memory are shared, so that no tenant can take them from the others."""

import contextlib
import fcntl
import os
import signal
import uuid
from pathlib import Path

import pytest

import sandboxes
from harness import eventually, expect, problem

SLEEP = {"command": "sleep 900", "background": True}
HOST_MB = 600


def state(scope):
    return expect(scope.get())["sandbox"]["state"]


def hold(megabytes):
    """Shell text that takes this much memory, says so in a file, and keeps it."""
    return f"dd if=/dev/zero bs={megabytes}M count=1 2>/dev/null | (head -c 1 >held; sleep 900)"


def hold_parked(scope, megabytes):
    scope.sh(f"({hold(megabytes)}) >/dev/null 2>&1 & until [ -s held ]; do sleep 0.02; done")


@pytest.fixture(scope="module")
def cgroup():
    """A cgroup with little memory, and the flags that put sandboxes under it. On v1 they follow the worker."""
    name = f"paddock-test-{uuid.uuid4().hex[:8]}"
    v2 = Path("/sys/fs/cgroup/cgroup.controllers").exists()
    if v2:
        folder = Path("/sys/fs/cgroup", name)
    else:
        (own,) = (line for line in Path("/proc/self/cgroup").read_text().splitlines() if ":memory:" in line)
        folder = Path(f"/sys/fs/cgroup/memory{own.split(':', 2)[2]}", name)
    folder.mkdir()
    (folder / ("memory.max" if v2 else "memory.limit_in_bytes")).write_text(f"{HOST_MB}M")
    yield folder, [f"--worker-flag=--cgroup=/{name}"] if v2 else []
    folder.rmdir()


@pytest.fixture(scope="module")
def stack(cgroup, module_stack):
    folder, flags = cgroup
    stack = module_stack("--capacity=8", "--worker-flag=--pool=0", *flags)
    stack.footprint.given.add(folder)
    if not flags:
        (folder / "cgroup.procs").write_text(str(stack.pid("worker")))
        tenant = stack.tenant()
        tenant.scope(limits={"memory_mb": 64}).sh("true")  # from which the worker learns of its new cgroup
        expect(stack.operator.delete(f"/v1/tenants/{tenant.id}"), 204)
    eventually(lambda: worker(stack)["most_memory_mb"] < HOST_MB)
    yield stack
    stack.stop()


@pytest.fixture(autouse=True)
def _worker_is_empty(stack):
    eventually(lambda: not worker(stack)["disks"])


def worker(stack):
    return expect(stack.operator.get("/v1/workers"))["items"][0]


def scopes(tenant, count, memory_mb=64):
    return [tenant.scope(limits={"memory_mb": memory_mb}) for _ in range(count)]


def test_a_greedy_tenant_leaves_places_and_evicts_nobody(new_tenant):
    greedy, (parked, late) = new_tenant(), scopes(new_tenant(), 2)
    parked.sh("true")
    answers = [scope.post("/commands", json=SLEEP) for scope in scopes(greedy, 9)]
    assert [answer.status_code for answer in answers] == [202] * 6 + [503] * 3
    assert "share" in problem(answers[-1], 503, "no_capacity")["detail"]
    late.run(**SLEEP)
    assert state(parked) == "parked"
    scopes(new_tenant(), 1)[0].sh("true")


def test_the_tenant_with_the_most_gives_way(new_tenant):
    (oldest,), many = scopes(new_tenant(), 1), scopes(new_tenant(), 8)
    for scope in oldest, *many:
        scope.sh("true")
    assert [state(scope) for scope in many] == ["stopped"] * 2 + ["parked"] * 6
    for scope in scopes(new_tenant(), 2):
        scope.sh("true")
    assert state(oldest) == "parked" and state(many[2]) == "stopped"


def put_to_sleep(*sleepers):
    for scope in sleepers:
        expect(scope.post("/pause", json={"keep_processes": True}))


def test_sleepers_give_way_to_a_tenant_that_has_more(new_tenant):
    sleepers, busy = scopes(new_tenant(), 4), scopes(new_tenant(), 5)
    for scope in *sleepers, *busy[:4]:
        scope.run(**SLEEP)
    put_to_sleep(*sleepers)
    busy[4].sh("true")
    assert [state(scope) for scope in sleepers] == ["stopped"] + ["parked"] * 3


def test_a_sleepers_memory_is_taken_before_anyones_work_though_no_server_answers(stack, new_tenant):
    (sleeper,), (working,) = scopes(new_tenant(), 1, 400), scopes(new_tenant(), 1, 500)
    hold_parked(sleeper, 300)
    put_to_sleep(sleeper)
    grow = f"touch started; sleep 1; for i in $(seq 30); do ({hold(10)}) & sleep 0.05; done; wait"
    guest, command = sandboxes.proc(stack, sleeper), working.run(grow, background=True)
    working.sh("until [ -e started ]; do sleep 0.02; done")  # a server must open its disk first
    os.kill(stack.pid("server"), signal.SIGSTOP)
    try:
        eventually(lambda: not guest.exists())
    finally:
        os.kill(stack.pid("server"), signal.SIGCONT)
    assert expect(working.client.get(f"/v1/commands/{command['id']}"))["state"] == "running"
    expect(sleeper.post("/resume"))
    assert sleeper.run("true")["restarted"]


def test_a_tenant_that_deletes_many_scopes_does_not_fill_the_worker(stack, new_tenant):
    """A disk cannot be erased while it is locked, so the worker has all of these in hand at once."""
    leaving, (other,) = new_tenant(), scopes(new_tenant(), 1)
    many, disks = scopes(leaving, 90), stack.dir / "worker/disks"
    stack.sql(
        """insert into paddock.sandboxes (tenant_id, scope_id, worker_id, idle_seconds)
           select tenant_id, id, %s, 60 from paddock.scopes where tenant_id = %s""",
        worker(stack)["id"],
        leaving.id,
    )
    disks.mkdir(exist_ok=True)
    with contextlib.ExitStack() as locks:
        for scope in many:
            fcntl.flock(locks.enter_context((disks / f"{scope.id}.ext4").open("w")), fcntl.LOCK_EX)
            expect(scope.delete(), 204)
        stack.await_sync()
        other.sh("true")


def test_a_sandbox_that_could_never_fit_is_refused(tenant):
    (huge,), (grown,) = scopes(tenant, 1, HOST_MB), scopes(tenant, 1)
    grown.sh("true")
    expect(grown.patch(json={"limits": {"memory_mb": HOST_MB}}))
    for scope in huge, grown:
        assert "memory_mb" in problem(scope.post("/commands", json=SLEEP), 503, "no_capacity")["detail"]
    expect(huge.patch(json={"limits": {"memory_mb": 64}}))
    huge.sh("true")


def test_parked_sandboxes_are_stopped_when_memory_is_short(stack, tenant):
    parked, leased, working = scopes(tenant, 3, 400)
    expect(leased.put("/lease"))
    hold_parked(leased, 200)
    hold_parked(parked, 150)
    # In steps, until the worker is short: what it uses itself depends on the build.
    commands = []
    while state(parked) == "parked":
        assert len(commands) < 10
        commands.append(working.run(hold(30), background=True))
        working.sh("until [ -s held ]; do sleep 0.02; done; rm held")
        stack.await_sync()
    assert state(leased) == "running"
    assert {expect(tenant.get(f"/v1/commands/{command['id']}"))["state"] for command in commands} == {
        "running"
    }


def test_the_tenant_that_uses_the_most_pays_though_anothers_process_is_larger(stack, new_tenant):
    (neighbour,), greedy = scopes(new_tenant(), 1, 256), new_tenant()
    kept = neighbour.run(hold(120), background=True)
    neighbour.sh("until [ -s held ]; do sleep 0.02; done")
    pid, commands = stack.pid("worker"), []
    growing = f"for i in $(seq 10); do ({hold(16)}) & sleep 0.2; done; wait"
    for scope in scopes(greedy, 4, 256):
        commands.append(scope.run(growing, background=True))

    def ended():
        records = (expect(greedy.get(f"/v1/commands/{command['id']}")) for command in commands)
        return [record for record in records if record["state"] != "running"]

    assert {(r["state"], r["exit_code"], r["oom_killed"]) for r in eventually(ended)} == {
        ("exited", 137, True)
    }
    assert expect(neighbour.client.get(f"/v1/commands/{kept['id']}"))["state"] == "running"
    assert neighbour.sh("pidof dd") and stack.pid("worker") == pid


def test_a_scope_goes_where_memory_is_free(stack):
    rows = stack.sql(
        """
        begin;
        update paddock.workers set draining = true;
        insert into paddock.workers (name, key_hash, seen_at, capacity, most_memory_mb, free_memory_mb, free_disk_mb)
        values ('short of memory', 'a', now(), 300, 60000, 900, 99000),
               ('short of disk', 'b', now(), 300, 60000, 50000, 10),
               ('ample', 'c', now(), 100, 16000, 9000, 99000),
               ('small', 'd', now(), 200, 512, 500, 99000);
        update paddock.workers set url = 'http://worker.test' where length(key_hash) = 1;
        create temporary table chosen as
        select mb, (select name from paddock.workers where id = paddock.roomiest_worker('{}', mb))
        from unnest('{64,1024,32768,65536}'::int[]) mb;
        delete from paddock.workers where length(key_hash) = 1;
        update paddock.workers set draining = false;
        commit;
        table chosen
        """
    )
    assert [row["name"] for row in rows] == ["short of memory", "ample", "short of memory", None]
