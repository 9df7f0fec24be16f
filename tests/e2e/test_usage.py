"""Usage is the kernel's, is counted once, and outlives its scope."""

import datetime
import json
import re
import signal
import time
import uuid

import pytest

import e2b_wire
from harness import ROOT, eventually, expect, problem, sql
from metering import BURN, MIB, Kernel, check_final_cpu, samples, total, usage

HOUR = 3600
NOON = int(datetime.datetime(2020, 1, 1, 12, tzinfo=datetime.UTC).timestamp())
THEN = {"from": "2020-01-01T00:00:00Z", "to": "2020-01-03T00:00:00Z"}


def report(stack, scope, *items):
    """Stores a report as the scope's worker would, with a clock of its own."""
    stack.sql(
        "select paddock.report_items(worker_id, %s, '') from paddock.sandboxes where scope_id = %s",
        json.dumps([item | {"scope_id": scope.id} for item in items]),
        scope.id,
    )


def placed(stack, tenant, **fields):
    """A scope that has a worker, which has never reported it."""
    scope = tenant.scope(**fields)
    stack.sql(
        "insert into paddock.sandboxes (tenant_id, scope_id, worker_id, idle_seconds)"
        " select %s, %s, id, 60 from paddock.workers limit 1",
        *(tenant.id, scope.id),
    )
    stack.sql(  # or a midnight during the test would prune its samples, which are years old
        "insert into paddock.meters (tenant_id, scope_id, next_day) values (%s, %s, now() + interval '1 day')",
        *(tenant.id, scope.id),
    )
    return scope


def used(at, seconds, cpu_seconds, run="first", **more):
    memory = {"memory_mb_seconds": 10 * seconds, "memory_bytes": 10 * MIB, "cache_bytes": 0}
    item = {"kind": "usage", "run": run, "at": NOON + at, "seconds": seconds, "cpu_seconds": cpu_seconds}
    return item | memory | {"awake": True, "inherited": False, "disk_bytes": 1000} | more


def test_a_background_job_is_counted_once_across_restarts_and_outlives_its_scope(stack, tenant):
    scope = tenant.scope(subject="ann")
    scope.sh(f"({BURN}) >/dev/null 2>&1 & echo $! >pid; head -c {40 * MIB} /dev/urandom >file")
    kernel = Kernel(stack.dir / "worker", scope)
    eventually(lambda: total(scope, "cpu_seconds") and total(scope, "stored_bytes") >= 40 * MIB)
    stack.kill("worker", signal.SIGTERM)
    stack.kill("server")
    stack.kill("worker")
    eventually(lambda: kernel.cpu_seconds() > 2)
    scope.sh("kill $(cat pid)")
    burned = kernel.cpu_seconds()
    expect(scope.delete())
    eventually(
        lambda: stack.sql("select 1 from reporting.scopes where id = %s and state = 'deleted'", scope.id)
    )
    [ann] = usage(tenant, group_by="subject")
    assert (ann["subject"], ann["commands"]) == ("ann", 2)
    check_final_cpu(ann["cpu_seconds"], burned)
    assert 40 * MIB <= ann["stored_bytes"] < 50 * MIB  # ext4 counts up to 8 MiB twice as it writes them out
    [row] = stack.sql("select sum(cpu_seconds) from reporting.usage_hourly where scope_id = %s", scope.id)
    assert row["sum"] == pytest.approx(ann["cpu_seconds"], abs=0.001)


def test_repeated_reports_count_once_and_are_shared_among_their_hours(stack, tenant):
    scope = placed(stack, tenant)
    first = [used(-10, 10, 1), used(30, 40, 5, memory_kills=1), used(40, 10, 6, awake=False, memory_kills=1)]
    second = [used(HOUR + 5, 5, 2, run="second"), used(HOUR + 65, 10, 3, run="second", inherited=True)]
    for items in first[:2], first, first + second[:1], first + second, second:
        report(stack, scope, *items)
    names = "hour", "cpu_seconds", "sandbox_seconds", "memory_mb_seconds", "memory_kills"
    assert [tuple(item[name] for name in names) for item in usage(tenant, group_by="hour", **THEN)] == [
        ("2020-01-01T11:00:00.000000Z", 2, 20, 200, 0),
        ("2020-01-01T12:00:00.000000Z", 4, 40, 400, 1),
        ("2020-01-01T13:00:00.000000Z", 3, 65, 650, 0),
    ]
    [day] = usage(tenant, group_by="day", **THEN)
    assert (day["day"], day["cpu_seconds"], day["stored_bytes"]) == ("2020-01-01", 9, 1000)
    [noon] = usage(tenant, **{"from": "2020-01-01T12:00:00Z", "to": "2020-01-01T13:00:00Z"})
    assert noon["cpu_seconds"] == 4
    assert [sample["cpus_used"] for sample in samples(scope, limit=2)] == [0.4, 0.0167]


def test_a_connections_bytes_count_once(stack, tenant):
    scope = placed(stack, tenant)
    opened = {"kind": "egress", "id": str(uuid.uuid4()), "allowed": True, "reason": "rule", "open": True}
    opened |= {"started_at": NOON, "ended_at": NOON + 30, "bytes_sent": 10, "bytes_received": 100}
    ended = opened | {"ended_at": NOON + HOUR, "bytes_sent": 15, "bytes_received": 300, "open": False}
    with stack.sweep_held():  # it would prune so old a connection
        for item in opened, opened, ended, opened, ended:
            report(stack, scope, item)
    hours = usage(tenant, group_by="hour", **THEN)
    assert [(item["bytes_sent"], item["bytes_received"]) for item in hours] == [(10, 100), (5, 200)]


def test_files_count_on_days_when_nothing_runs(stack, tenant):
    scope = placed(stack, tenant)
    report(stack, scope, used(0, 5, 1))
    stack.sql(
        "update paddock.meters set next_day = date_trunc('day', now(), 'UTC') where scope_id = %s", scope.id
    )
    today = eventually(lambda: usage(tenant, group_by="day"))[0]
    assert (today["stored_bytes"], today["sandbox_seconds"]) == (1000, 0)


def test_memories_count_once_for_their_subject_until_they_are_erased(stack, tenant):
    def memories():
        return [item for item in usage(tenant, group_by="scope") if not item["scope_id"]]

    scope, _ = (tenant.scope(subject="ann", memories=True) for _ in range(2))
    scope.sh(f"head -c {2 * MIB} /dev/urandom >/memories/notes")
    expect(scope.post("/stop"))
    [item] = eventually(lambda: [item for item in memories() if item["stored_bytes"] >= 2 * MIB])
    assert (item["subject"], item["stored_bytes"]) == ("ann", pytest.approx(2 * MIB, rel=0.02))
    stack.sql(
        "update paddock.meters set next_day = '2020-01-01Z' where tenant_id = %s and scope_id <> %s",
        *(tenant.id, scope.id),
    )
    assert (
        eventually(lambda: usage(tenant, group_by="day", **THEN))[0]["stored_bytes"] == item["stored_bytes"]
    )
    expect(tenant.delete("/v1/subjects/ann"))
    eventually(lambda: not stack.sql("select 1 from paddock.meters where tenant_id = %s", tenant.id))
    assert stack.sql(
        "select distinct subject, image from reporting.usage_hourly where tenant_id = %s and scope_id is null",
        tenant.id,
    ) == [{"subject": "ann", "image": None}]


def test_groups_come_in_pages_and_a_bound_key_sees_its_own(stack, tenant):
    for subject in {}, {"subject": "ann"}, {"subject": "ann"}, {"subject": "böb"}:
        report(stack, placed(stack, tenant, **subject), used(0, 5, 1))
    found, after = [], ""
    while after is not None:
        page = expect(
            tenant.get("/v1/usage", params=THEN | {"group_by": "subject", "limit": 1, "after": after})
        )
        found, after = found + page["items"], page["next"]
    assert [(item["subject"], item["stored_bytes"]) for item in found] == [
        (None, 1000),
        ("ann", 2000),
        ("böb", 1000),
    ]
    ann = tenant.with_key(role="viewer", subject="ann")
    assert [item["subject"] for item in usage(ann, group_by="scope", **THEN)] == ["ann", "ann"]
    for params in {"after": "x"}, {"from": THEN["to"], "to": THEN["from"]}:
        problem(tenant.get("/v1/usage", params=params), 400, "invalid_request")


def test_the_documented_queries_give_cost_by_user_and_kills_by_image(stack, tenant):
    yesterday = (int(time.time()) // 86400 - 1) * 86400 - NOON
    for subject, hours, kills in ("ann", 2, 0), ("ann", 1, 3), ("bob", 1, 0):
        more = {"memory_mb_seconds": hours * HOUR * 1024, "disk_bytes": 1024 * MIB, "memory_kills": kills}
        report(
            stack,
            placed(stack, tenant, subject=subject),
            used(yesterday + 5 * HOUR, hours * HOUR, hours * HOUR, **more),
        )
    login = stack.cli("dashboard-user", "create", "--tenant", tenant.name).stdout
    url = re.search(r"postgresql://\S+", login)[0]
    cost, kills = re.findall(r"```sql\n(.*?)```", (ROOT / "docs/usage.md").read_text(), re.S)
    assert [(row["subject"], float(row["cost"])) for row in sql(url, cost)] == [
        ("ann", 0.216),
        ("bob", 0.073),
    ]
    assert sql(url, kills) == [{"image": "busybox", "kills": 3, "scopes_hit": 1, "scopes": 3}]


def test_e2bs_metrics_begin_with_no_command(stack, tenant):
    sandbox = e2b_wire.Sandbox(stack.url, tenant.key)
    with e2b_wire.client(stack.url) as client:

        def get(path, **params):
            return client.get(f"/sandboxes/{path}", params=params, headers={"X-API-Key": tenant.key})

        first = eventually(lambda: get(f"{sandbox.id}/metrics").json())[0]
        assert 0 < first["memUsed"] < first["memTotal"] and 0 < first["diskUsed"] < first["diskTotal"]
        second = first["timestampUnix"]
        assert get(f"{sandbox.id}/metrics", start=second, end=second).json()[0] == first
        assert get(f"{sandbox.id}/metrics", end=second - 1).json() == []
        assert get(f"{sandbox.id}/metrics", start="soon").status_code == 400
        many = get("metrics", sandbox_ids=f"{uuid.uuid4().hex},{sandbox.id}").json()
        assert list(many["sandboxes"]) == [sandbox.id]
