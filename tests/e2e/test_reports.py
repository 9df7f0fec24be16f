"""What is locked or fails, in a worker's reports or in the sweep, holds up only itself. No report is lost."""

import contextlib
import os
import signal

import psycopg
import pytest

from fleet import checkpoint, is_current
from harness import eventually, expect
from origins import Echo
from proxy_client import echoes, rows, tunnel

FAIL = """
create function public.fail() returns trigger language plpgsql as $$ begin raise 'planted'; end $$;
grant execute on function public.fail to public;
create trigger planted before update on paddock.{table} for each row
when (new.id = '{id}') execute function public.fail()
"""


@pytest.fixture(scope="module")
def stack(module_stack):
    with Echo() as echo:
        yield module_stack(*echo.pins("echo.test"))


@contextlib.contextmanager
def locked(stack, table, value, column="id"):
    with psycopg.connect(stack.database_url) as connection:
        assert connection.execute(
            f"select from paddock.{table} where {column} = %s for update", [value]
        ).rowcount
        yield


@contextlib.contextmanager
def failing(stack, table, id):
    stack.sql(FAIL.format(table=table, id=id))
    try:
        yield
    finally:
        stack.sql("drop function public.fail cascade")


def state(scope, command):
    return expect(scope.client.get(f"/v1/commands/{command['id']}"))["state"]


def gated(scope, then):
    """A running command that goes on at `touch go`, and writes its pid to `done` before it ends."""
    command = scope.run(
        f"echo ready; until [ -e go ]; do sleep 0.02; done; {then}; echo $$ >done", background=True
    )
    eventually(lambda: expect(scope.client.get(f"/v1/commands/{command['id']}"))["stdout"])
    return command


def let_finish(scope):
    body = {"command": "touch go; until [ -s done ] && [ ! -e /proc/$(cat done) ]; do sleep 0.02; done"}
    assert expect(scope.post("/commands", json=body, timeout=20))["exit_code"] == 0


@pytest.mark.parametrize("obstacle", [locked, failing])
def test_one_command_holds_up_only_itself(stack, new_tenant, scope, obstacle):
    command = gated(scope, "for n in 1 2 3; do echo $n; sleep 0.02; done")
    with obstacle(stack, "commands", command["id"]):
        let_finish(scope)
        assert new_tenant().scope().sh("echo theirs") == "theirs\n"
        assert scope.sh("echo ours") == "ours\n" and state(scope, command) == "running"
    assert scope.wait(command)["stdout"] == "ready\n1\n2\n3\n"
    if obstacle is failing:
        assert "deferred an item" in stack.log("server")


def test_a_scope_is_not_deleted_before_its_last_results_are_stored(stack, tenant, scope):
    command = gated(scope, "echo last")
    with locked(stack, "commands", command["id"]):
        let_finish(scope)
        expect(scope.delete(), 204)
        eventually(lambda: not stack.traces(scope.id))
        tenant.scope().sh("true")
    eventually(lambda: expect(tenant.get("/v1/scopes?state=deleted"))["items"])
    record = scope.wait(command)
    assert (record["state"], record["stdout"]) == ("exited", "ready\nlast\n")


def test_a_tenants_slow_report_holds_up_no_other_tenant(stack, new_tenant, scope):
    """The database takes as long over this report as the test likes, and waits for no lock."""
    command, other = gated(scope, "echo slow"), new_tenant().scope()
    other.sh("true")  # a start could outlast the 15 s after which the report is sent again
    stack.sql(
        f"""create table public.hold as select; grant select on public.hold to public;
        create function public.stall() returns trigger language plpgsql as $$
        begin while exists (select from public.hold) loop perform pg_sleep(0.02); end loop; return new; end $$;
        grant execute on function public.stall to public; grant usage on schema public to public;
        create trigger stall before insert on paddock.command_events for each row
        when (new.command_id = '{command["id"]}') execute function public.stall()"""
    )
    stalled = "select query_start from pg_stat_activity where wait_event = 'PgSleep'"
    try:
        scope.run("touch go", background=True)
        eventually(lambda: stack.sql(stalled))  # this look may pair the wait with an earlier query
        report = eventually(lambda: stack.sql(stalled))
        assert other.sh("echo theirs") == "theirs\n"
        assert eventually(lambda: stack.sql(stalled)) == report
    finally:
        stack.sql("delete from public.hold")
    assert scope.wait(command)["stdout"] == "ready\nslow\n"
    stack.sql("drop function public.stall cascade; drop table public.hold")


def test_a_locked_sandbox_does_not_hold_up_its_workers_sync(stack, new_tenant, scope):
    """A cancel reaches the worker in the answer to a sync."""
    scope.sh("true")
    other = new_tenant().scope()
    command = other.run("sleep 600", background=True)
    other.sh("true")  # the time allowed below is for the cancel, not for a start
    with psycopg.connect(stack.database_url) as connection:
        # Each sync then has a reason to change the row, as it would if a stream had ended.
        def lock_as_busy():
            connection.rollback()
            stack.sql("update paddock.sandboxes set busy = true where scope_id = %s", scope.id)
            query = "select from paddock.sandboxes where scope_id = %s and busy for no key update"
            return connection.execute(query, [scope.id]).rowcount

        eventually(lock_as_busy)
        expect(other.client.post(f"/v1/commands/{command['id']}/cancel", timeout=10))
        eventually(lambda: state(other, command) == "cancelled", 10)
    eventually(lambda: expect(scope.get())["sandbox"]["state"] == "parked")


@pytest.mark.parametrize("obstacle", ["lock", "failure"])
def test_one_item_does_not_stop_the_sweep(stack, new_tenant, obstacle):
    stuck, free = new_tenant().scope(), new_tenant().scope()
    command = free.run("echo old")

    def deleted(scope):
        return stack.sql("select 1 from paddock.scopes where id = %s and deleted_at is not null", scope.id)

    with contextlib.ExitStack() as obstacles:
        with stack.sweep_held():
            stack.sql("update paddock.scopes set expires_at = now() where id = %s", stuck.id)
            obstacles.enter_context(
                locked(stack, "usage", stuck.client.id, "tenant_id")
                if obstacle == "lock"
                else failing(stack, "scopes", stuck.id)
            )
        stack.sql("update paddock.scopes set expires_at = now() where id = %s", free.id)
        stack.sql("update paddock.commands set finished_at = '2001-01-01' where id = %s", command["id"])
        eventually(lambda: deleted(free) and free.wait(command)["output_pruned"], 20)
        assert not deleted(stuck)
    eventually(lambda: deleted(stuck))
    if obstacle == "failure":
        assert "select paddock.scope_expire($1): planted" in stack.log("server")


def test_what_only_the_worker_knows_outlasts_its_restart(stack, scope):
    """The sandbox is gone, so no guest can send the output and the exit again."""
    command = gated(scope, "echo last")
    with locked(stack, "commands", command["id"]):
        let_finish(scope)
        scope.sh("true")
        expect(scope.delete(), 204)
        eventually(lambda: not stack.traces(scope.id))
        stack.kill("worker", signal.SIGTERM)
    record = scope.wait(command)
    assert (record["state"], record["exit_code"], record["stdout"]) == ("exited", 0, "ready\nlast\n")
    eventually(lambda: not (stack.dir / "worker/unsent-reports").exists())


@pytest.mark.parametrize("restarted", [False, True])
def test_a_scope_is_not_current_while_only_its_worker_has_a_result(stack, scope, restarted):
    def saves_begun():
        return stack.sql("select revision from paddock.disks where id = %s", scope.id)[0]["revision"]

    command = gated(scope, "echo last")
    with locked(stack, "commands", command["id"]):
        let_finish(scope)
        if restarted:
            stack.kill("worker")
        checkpoint(scope)
        assert not is_current(scope)
        # Nor is it saved every second meanwhile. An order that crossed the checkpoint's commit may add one save.
        before = saves_begun()
        for _ in range(4):
            stack.await_sync()
        assert saves_begun() <= before + 1 and not is_current(scope)
    eventually(lambda: is_current(scope))
    assert state(scope, command) == "exited"


def connected(tenant):
    scope = tenant.scope(network={"mode": "allowlist", "allow": ["echo.test:7"], "approval": "deny"})
    channel = tunnel(scope, "echo.test:7")
    assert echoes(channel)
    return scope, channel


@pytest.mark.parametrize(("how", "reason"), [(signal.SIGKILL, "worker_lost"), (signal.SIGTERM, "rule")])
def test_a_connection_that_is_open_when_its_worker_ends_has_a_row(stack, tenant, how, reason):
    """The client is in the sandbox. One that came through the worker could be seen to hang up first."""
    scope = tenant.scope(network={"mode": "allowlist", "allow": ["echo.test:7"], "approval": "deny"})
    scope.sh(
        "(printf ping; sleep 600) 2>/dev/null | nc echo.test 7 >got 2>&1 & until [ -s got ]; do sleep 0.02; done"
    )
    assert scope.sh("cat got") == "ping"
    stack.kill("worker", how)
    [row] = rows(stack, scope, 1)
    assert (row["host"], row["allowed"], row["reason"], row["address"]) == (
        "echo.test",
        True,
        reason,
        "127.0.0.1",
    )
    assert row["ended_at"] >= row["started_at"]
    assert row["bytes_sent"] in ((4,) if how == signal.SIGTERM else (0, 4))
    eventually(lambda: not any((stack.dir / "worker/connections").read_bytes()))


def test_a_connection_that_ended_unreported_has_a_row_after_a_crash(stack, tenant):
    scope, channel = connected(tenant)
    journal = stack.dir / "worker/connections"
    with psycopg.connect(stack.database_url) as connection:
        connection.execute("lock paddock.egress in share mode")
        channel.close()
        eventually(lambda: b'"open":false' in journal.read_bytes())
        stack.kill("worker", wait=False)
    [row] = rows(stack, scope, 1)
    assert (row["reason"], row["bytes_sent"]) == ("rule", 4)


def test_a_lasting_connection_has_a_row_that_needs_no_later_worker(stack, tenant):
    scope, channel = connected(tenant)
    with channel:
        [row] = rows(stack, scope, 1, ended=False)
        assert (row["allowed"], row["reason"], row["bytes_sent"], row["ended_at"]) == (True, "rule", 4, None)
        # As if its worker had been silent for an hour.
        worker = stack.pid("worker")
        os.kill(worker, signal.SIGSTOP)
        try:
            stack.sql(
                "update paddock.egress set ended_at = ended_at - interval '1 hour' where id = %s", row["id"]
            )
            stack.sql("select paddock.sweep_egress(null, true)")
            [row] = rows(stack, scope, 1)
        finally:
            os.kill(worker, signal.SIGCONT)
        assert row["reason"] == "worker_lost" and row["ended_at"]
        assert echoes(channel, b"more")
    eventually(lambda: [(row["reason"], row["bytes_sent"]) for row in rows(stack, scope, 1)] == [("rule", 8)])
