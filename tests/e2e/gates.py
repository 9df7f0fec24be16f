"""Holds a tenant's work at a chosen step. It adds a trigger, so the stack must be the test's or the file's own."""

import contextlib
import os
import signal
from pathlib import Path

import psycopg

import sandboxes
from harness import eventually

# A snapshot first writes to these tables while its sandbox is frozen, and when it begins to upload.
FROZEN, UPLOADING = "trees", "packs"


class Gate:
    """For the length of a `with` block, whatever adds a row of the tenant's to the table waits, or whatever
    does the `event` that is given."""

    def __init__(self, stack, tenant, table, event="insert"):
        self.stack, self.tenant, self.table, self.event = stack, tenant, table, event

    def __enter__(self):
        self.connection = psycopg.connect(self.stack.database_url, autocommit=True)
        self.connection.execute(
            f"""create or replace function paddock.gate() returns trigger language plpgsql as $$ begin
                    perform pg_advisory_xact_lock_shared(hashtext(tg_table_name || new.tenant_id)); return new;
                end $$;
                create or replace trigger gate before {self.event} on paddock.{self.table}
                for each row execute function paddock.gate()"""
        )
        self.connection.execute("select pg_advisory_lock(hashtext(%s))", [self.table + self.tenant.id])
        return self

    def __exit__(self, *_):
        self.connection.close()

    def waiting(self):
        query = "select 1 from pg_stat_activity where %s = any (pg_blocking_pids(pid))"
        return len(self.stack.sql(query, self.connection.info.backend_pid))


def children(pid):
    return map(int, Path(f"/proc/{pid}/task/{pid}/children").read_text().split())


def freezing_job(stack, scope):
    """The job whose watchdog has this sandbox's freezer open. The worker's other jobs come and go."""
    freezer = sandboxes.freezer(stack, scope)
    for job in children(stack.pid("worker")):
        with contextlib.suppress(OSError):
            if any(freezer.samefile(f"/proc/{watchdog}/fd/1") for watchdog in children(job)):
                return job
    return None


@contextlib.contextmanager
def frozen(stack, scope, pool):
    """Takes a snapshot, whose job stands still with the sandbox frozen. Gives the future answer."""
    with Gate(stack, scope.client, FROZEN) as gate:
        answer = pool.submit(scope.post, "/snapshots")
        eventually(gate.waiting)
        job = eventually(lambda: freezing_job(stack, scope))
        os.kill(job, signal.SIGSTOP)
    try:
        yield answer
    finally:
        os.kill(job, signal.SIGCONT)
