"""A snapshot that takes long harms neither its own sandbox's work nor another tenant's."""

import contextlib
import fcntl
import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psycopg
import pytest

import gates
import sandboxes
from harness import eventually, expect, find
from workspaces import fingerprint, fork, snap

MIB = 1 << 20


@pytest.fixture(scope="module")
def stack(module_stack):
    return module_stack()


@pytest.mark.parametrize("megabytes", [1, 20], ids=["copied to memory", "copied to the host"])
def test_a_sandbox_goes_on_while_its_snapshot_is_uploaded(stack, tenant, scope, megabytes):
    scope.sh(f"head -c {megabytes * MIB} /dev/urandom >big; echo one >small")
    before, spool = fingerprint(scope), stack.dir / "worker/spool"
    with ThreadPoolExecutor() as pool:
        with gates.Gate(stack, tenant, gates.UPLOADING) as gate:
            first = pool.submit(snap, scope)
            eventually(gate.waiting)
            assert not sandboxes.is_frozen(stack, scope)
            assert len(find(spool, "*")) == (megabytes > 16)
            assert scope.run("sleep 100", timeout_seconds=0.1)["state"] == "timed_out"
            scope.sh("rm big; echo two >small")
            expect(scope.post("/stop"), 200)  # so the job has let go of the disk
            second = pool.submit(snap, scope)
        assert first.result()["created_at"] < second.result()["created_at"]
    eventually(lambda: not find(spool, "*"))
    assert fingerprint(fork(scope, first.result())) == before


def test_input_that_waits_behind_a_snapshot_is_all_delivered(stack, tenant, scope):
    talker = scope.run("while :; do echo; usleep 1000; done", background=True)
    scope.sh("touch file")
    with ThreadPoolExecutor() as pool, gates.frozen(stack, scope, pool):
        commands = [scope.run("wc -c", stdin="x" * (8 * MIB), background=True) for _ in range(9)]
    assert [scope.wait(command)["stdout"] for command in commands] == [f"{8 * MIB}\n"] * 9
    assert expect(tenant.get(f"/v1/commands/{talker['id']}"))["state"] == "running"


def test_one_tenants_snapshots_leave_slots_for_another(stack, tenant, new_tenant):
    """A job takes the lock of its sandbox's freezer first, so holding that keeps it in its slot."""
    scopes, other = [tenant.scope() for _ in range(6)], new_tenant().scope()
    with ThreadPoolExecutor(len(scopes)) as pool:
        with contextlib.ExitStack() as locks:
            inodes = set()
            for scope in scopes:
                scope.sh("true")
                lock = locks.enter_context(sandboxes.freezer(stack, scope).open())
                fcntl.flock(lock, fcntl.LOCK_EX)
                status = os.fstat(lock.fileno())
                inodes.add(f"{os.major(status.st_dev):02x}:{os.minor(status.st_dev):02x}:{status.st_ino}")

            def held():
                lines = Path("/proc/locks").read_text().splitlines()
                return sum("->" in line and not inodes.isdisjoint(line.split()) for line in lines)

            taken = [pool.submit(snap, scope) for scope in scopes]
            query = "select 1 from paddock.snapshot_jobs where tenant_id = %s"
            eventually(lambda: len(stack.sql(query, tenant.id)) == 6 and held() >= 4)
            snap(other)
            eventually(lambda: held() == 4)  # a reading can be wrong while other programs take locks
        assert all(snapshot.result() for snapshot in taken)


def test_the_sweep_allows_for_time_that_a_timeout_did_not_count(stack, scope):
    """The command seems to have waited for an hour, and then its worker falls silent."""
    command = scope.run("sleep 600", background=True)
    stack.sql(
        "update paddock.commands set started_at = now() - interval '1 hour' where id = %s", command["id"]
    )
    eventually(lambda: stack.sql("select 1 from paddock.commands where postponed_seconds > 3000"))
    with psycopg.connect(stack.database_url) as connection:
        connection.execute("update paddock.workers set seen_at = now() - interval '2 minutes'")

        def swept():
            connection.execute("select paddock.sweep_lost()")
            return connection.execute(
                "select state from paddock.commands where id = %s", [command["id"]]
            ).fetchone()

        assert swept() == ("running",)
        connection.execute("update paddock.commands set started_at = now() - interval '2 hours'")
        assert swept() == ("lost",)
        connection.rollback()
