"""Stored output counts against a tenant's quotas, and old records are pruned as the settings say."""

import httpx
import psycopg
import pytest

from harness import events, eventually, expect, problem

KIB, MIB = 1 << 10, 1 << 20


def printing(size):
    return f"echo start; yes 123456789abcdef | head -c {size}; echo end"


def assert_start_and_tail(record):
    assert (record["exit_code"], record["truncated"], record["output_pruned"]) == (0, True, False)
    assert record["stdout"].startswith("start\n123") and record["stdout"].endswith("def\nend\n")


def stored(stack, tenant):
    """The bytes of the tenant's rows of output, once it is checked that its counters agree with them."""
    [row] = stack.sql(
        "select coalesce(sum(length(data)), 0) as bytes, count(*) as rows,"
        " (select sum(bytes) from paddock.output_counters where tenant_id = %s) as counted,"
        " (select sum(output_stored_bytes) from reporting.commands where tenant_id = %s) as reported"
        " from paddock.command_events where tenant_id = %s",
        *[tenant.id] * 3,
    )
    assert row["counted"] == row["reported"] == row["bytes"] + 160 * row["rows"]
    return row["counted"]


def pruned(scope, commands):
    return [scope.wait(command)["output_pruned"] for command in commands]


def test_the_oldest_output_is_pruned_first(stack, operator, new_tenant):
    assert expect(new_tenant().get("/v1/tenant"))["quotas"]["max_output_stored_bytes"] == 2 << 30
    neighbour = new_tenant().scope()
    theirs = neighbour.run("echo older")
    tenant = new_tenant(quotas={"max_output_stored_bytes": MIB})
    scope, commands = tenant.scope(), []
    for _ in range(4):
        commands.append(scope.run(printing(400 * KIB)))
        assert len(commands[-1]["stdout"]) == 400 * KIB + 10 and stored(stack, tenant) <= MIB
    assert pruned(scope, commands) == [True, True, False, False]
    assert (
        scope.wait(commands[1])["stdout"] == "" and scope.wait(commands[2])["stdout"] == commands[2]["stdout"]
    )
    with tenant.stream("GET", f"/v1/commands/{commands[1]['id']}/events") as response:
        assert [(each.event, each.data["output_pruned"]) for each in events(response)] == [
            ("start", True),
            ("exit", True),
        ]
    expect(
        operator.patch(f"/v1/tenants/{tenant.id}", json={"quotas": {"max_output_stored_bytes": 500 * KIB}})
    )
    eventually(lambda: pruned(scope, commands) == [True, True, True, False])
    assert neighbour.wait(theirs)["stdout"] == "older\n"


def test_two_that_prune_at_once_do_not_free_the_room_twice(stack, new_tenant):
    tenant = new_tenant(quotas={"max_output_stored_bytes": MIB})
    scope = tenant.scope()
    commands = [scope.run(printing(400 * KIB)) for _ in range(2)]
    with psycopg.connect(stack.database_url) as pruner:
        pruner.execute(
            "select paddock.output_make_room(t, m.finished_at) from paddock.tenants t, paddock.commands m"
            " where t.id = %s and m.id = %s",
            (tenant.id, commands[1]["id"]),
        )
        commands.append(scope.run(printing(400 * KIB), background=True))

        def has_met_the_pruner():
            waiting = stack.sql(
                "select pid from pg_stat_activity"
                " where %s = any (pg_blocking_pids(pid)) and query like '%%worker_report%%'",
                pruner.info.backend_pid,
            )
            return waiting or expect(tenant.get(f"/v1/commands/{commands[2]['id']}"))["state"] != "running"

        eventually(has_met_the_pruner)
    scope.wait(commands[2])
    assert pruned(scope, commands) == [True, False, False]


def test_output_gives_way_to_other_storage(stack, new_tenant):
    tenant = new_tenant(quotas={"max_stored_bytes": 5 * MIB})
    scope = tenant.scope(limits={"disk_mb": 16})
    command = scope.run(printing(3 * MIB))
    assert not command["truncated"]
    scope.sh(f"head -c {3 * MIB} /dev/urandom > file")
    expect(scope.post("/checkpoints"), 201)
    eventually(lambda: stored(stack, tenant) == 0)
    assert pruned(scope, [command]) == [True]


def test_a_command_that_alone_would_pass_the_quota_keeps_its_start_and_tail(stack, new_tenant):
    tenant = new_tenant(quotas={"max_stored_bytes": 2 * MIB})
    record = tenant.scope(limits={"disk_mb": 16}).run(printing(20 * MIB), max_output_bytes=1 << 30)
    assert_start_and_tail(record)
    assert 1.5 * MIB < len(record["stdout"]) < stored(stack, tenant) <= 2 * MIB
    [numbers] = stack.sql(
        "select count(*), max(seq) from paddock.command_events where tenant_id = %s", tenant.id
    )
    assert numbers["count"] == numbers["max"], "what was dropped must never have been written"


def test_rows_count_as_well_as_bytes(stack, new_tenant):
    """Each byte waits for the last to be stored, so that it gets a row of its own."""
    tenant = new_tenant(quotas={"max_output_stored_bytes": 8 * KIB})
    scope = tenant.scope()
    first = scope.run("echo first")
    command = scope.run("cat", open_stdin=True, background=True)
    with tenant.stream("GET", f"/v1/commands/{command['id']}/events") as response:
        stream = events(response)
        assert next(stream).event == "start"
        for _ in range(51):
            expect(tenant.post(f"/v1/commands/{command['id']}/stdin", content=b"x"))
            assert next(stream).bytes == b"x"
    assert pruned(scope, [first]) == [True]


def test_running_commands_cannot_pass_the_quota_together(stack, new_tenant):
    tenant = new_tenant(quotas={"max_output_stored_bytes": 16 * MIB})
    scope = tenant.scope()
    quiet = scope.run("echo before; cat", open_stdin=True, background=True)
    floods = [
        scope.run(f"{printing(14 * MIB)}; touch done-{n}; cat", open_stdin=True, background=True)
        for n in range(3)
    ]
    scope.sh("until [ $(ls done-* | wc -l) = 3 ]; do sleep 0.05; done 2>/dev/null")
    # They print 42 MiB and may fill 15. What each has under way by then, an eighth of its cap, is stored too.
    assert stored(stack, tenant) <= 15 * MIB + 3 * (15 * MIB // 8 + 64 * KIB)
    expect(tenant.post(f"/v1/commands/{quiet['id']}/stdin", content=b"after\n", params={"close": True}))
    assert scope.wait(quiet)["stdout"] == "before\nafter\n"
    expect(
        stack.operator.patch(f"/v1/tenants/{tenant.id}", json={"quotas": {"max_output_stored_bytes": None}})
    )
    for flood in floods:
        expect(tenant.post(f"/v1/commands/{flood['id']}/stdin", params={"close": True}))
    records = [scope.wait(flood) for flood in floods]
    assert sum(record["truncated"] for record in records) >= 2
    assert all(
        record["stdout"].startswith("start\n") and record["stdout"].endswith("end\n") for record in records
    )


def test_running_commands_above_the_quota_leave_room_for_a_short_answer(stack, new_tenant):
    tenant = new_tenant()
    scope = tenant.scope()
    scope.run(f"{printing(2 * MIB)}; cat", open_stdin=True, background=True, max_output_bytes=4 * MIB)
    eventually(lambda: stored(stack, tenant) > 2 * MIB)
    expect(
        stack.operator.patch(f"/v1/tenants/{tenant.id}", json={"quotas": {"max_output_stored_bytes": MIB}})
    )
    short = scope.run("echo short")
    stack.sql("select paddock.output_make_room(t, null) from paddock.tenants t where id = %s", tenant.id)
    assert scope.wait(short)["stdout"] == "short\n"


def test_a_tenant_that_outruns_the_vacuum_is_paused_and_loses_nothing(stack, new_tenant):
    tenant = new_tenant(quotas={"max_output_stored_bytes": 4 * MIB})
    scope = tenant.scope()
    scope.sh("echo counted")
    set_recent = "update paddock.output_counters set recent = %s where tenant_id = %s"
    stack.sql(set_recent, 1e12, tenant.id)
    command = scope.run(f"{printing(40 * KIB)}; touch printed", background=True)
    assert scope.sh("until [ -e printed ]; do sleep 0.05; done; echo short") == "short\n"
    assert new_tenant().scope().sh(printing(200 * KIB)).endswith("end\n")
    assert expect(tenant.get(f"/v1/commands/{command['id']}"))["state"] == "running"
    assert stored(stack, tenant) < 20 * KIB
    stack.sql(set_recent, 0, tenant.id)
    assert len(scope.wait(command)["stdout"]) == 40 * KIB + 10


def test_an_answer_says_that_its_output_was_pruned_while_it_was_read(stack, operator, tenant, scope):
    command = scope.run("head -c 8000000 /dev/zero", background=True)  # 48 MB in JSON: more than sockets hold
    eventually(
        lambda: stack.sql("select 1 from paddock.commands where id = %s and holds_output", command["id"])
    )
    url = f"{stack.url}/v1/commands/{command['id']}"
    with httpx.stream("GET", url, headers=tenant.headers, timeout=tenant.timeout) as response:
        expect(operator.patch(f"/v1/tenants/{tenant.id}", json={"quotas": {"max_output_stored_bytes": 0}}))
        eventually(lambda: stored(stack, tenant) == 0)
        record = expect(response)
    assert len(record["stdout"]) < 8000000 and record["output_pruned"]


@pytest.mark.parametrize("kind", ["commands", "audit"])
def test_records_are_kept_for_ever_unless_a_setting_says_otherwise(stack, tenant, scope, kind):
    old = scope.run("echo old", headers={"Idempotency-Key": "k"})
    running = scope.run("sleep 600", background=True)
    stack.sql("update paddock.audit set created_at = '2001-01-01' where tenant_id = %s", tenant.id)
    stack.sql(
        "update paddock.commands set started_at = now() - interval '100 s' where id = %s", running["id"]
    )
    stack.sql(
        "update paddock.commands set started_at = '2001-01-01', finished_at = '2001-01-01' where id = %s",
        old["id"],
    )
    new = scope.run("echo new")

    def left():
        ids = {command["id"] for command in expect(scope.get("/commands"))["items"]}
        return ids, len(expect(tenant.get("/v1/audit"))["items"])

    eventually(lambda: scope.wait(old)["output_pruned"])  # so a sweep has seen them
    everything, audited = left()
    assert everything == {old["id"], running["id"], new["id"]} and audited == 4
    with stack.second_server(env={f"PADDOCK_KEEP_{kind.upper()}": "90"}):
        expected = (everything - {old["id"]}, 4) if kind == "commands" else (everything, 1)
        eventually(lambda: left() == expected)
    if kind == "commands":
        again = scope.post("/commands", json={"command": "echo old"}, headers={"Idempotency-Key": "k"})
        problem(again, 404, "not_found")
