"""Quotas under racing requests, making room, and fairness between tenants."""

import contextlib
import http.client
import json
import os
import signal
import time
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest

from harness import eventually, expect, problem

SLEEP = {"command": "sleep 600", "background": True}


def race(requests):
    with ThreadPoolExecutor(len(requests)) as pool:
        return sorted(pool.map(lambda request: request().status_code, requests))


def states(scopes):
    return [expect(scope.get())["sandbox"]["state"] for scope in scopes]


def test_max_scopes(new_tenant):
    tenant = new_tenant(quotas={"max_scopes": 5})
    assert (
        race([lambda n=n: tenant.post("/v1/scopes", json={"thread_id": str(n)}) for n in range(30)])
        == [201] * 5 + [429] * 25
    )
    refusal = tenant.post("/v1/scopes", json={"thread_id": "more"})
    assert (
        "max_scopes" in problem(refusal, 429, "quota_exceeded")["detail"] and refusal.headers["Retry-After"]
    )
    first = expect(tenant.get("/v1/scopes"))["items"][0]
    expect(tenant.post("/v1/scopes", json={"thread_id": first["thread_id"]}), 200)
    expect(tenant.delete(f"/v1/scopes/{first['id']}"))
    tenant.scope()


def test_max_running_commands(new_tenant):
    tenant = new_tenant(quotas={"max_running_commands": 4})
    scopes = [tenant.scope() for _ in range(3)]
    assert (
        race([lambda s=scope: s.post("/commands", json=SLEEP) for scope in scopes * 8])
        == [202] * 4 + [429] * 20
    )
    running = expect(tenant.get("/v1/commands?state=running"))["items"]
    expect(tenant.post(f"/v1/commands/{running[0]['id']}/cancel"))
    scopes[0].sh("true")


def test_max_running_sandboxes(new_tenant):
    tenant = new_tenant(quotas={"max_running_sandboxes": 2})
    scopes = [tenant.scope() for _ in range(10)]
    assert (
        race([lambda s=scope: s.post("/commands", json=SLEEP) for scope in scopes]) == [202] * 2 + [429] * 8
    )


def test_the_oldest_parked_sandbox_makes_room_and_none_in_use(new_tenant):
    tenant = new_tenant(quotas={"max_running_sandboxes": 3})
    leased, old, young, new = scopes = [tenant.scope() for _ in range(4)]
    expect(leased.put("/lease"))
    for scope in old, young, new:
        scope.sh("touch file")
    assert states(scopes) == ["running", "stopped", "parked", "parked"]
    young.run(**SLEEP)
    expect(new.put("/lease"))
    problem(old.post("/commands", json=SLEEP), 429, "quota_exceeded")
    expect(leased.delete("/lease"))
    assert old.sh("ls") == "file\n"
    assert states(scopes) == ["stopped", "parked", "running", "running"]


def test_a_full_worker_makes_room_across_tenants_or_says_so(new_stack):
    stack = new_stack("--capacity=2")
    parked, busy, late = (stack.tenant().scope() for _ in range(3))
    parked.sh("true")
    busy.run(**SLEEP)
    late.run(**SLEEP)
    assert states([parked, busy, late]) == ["stopped", "running", "running"]
    problem(parked.post("/commands", json=SLEEP), 503, "no_capacity")


def test_ceilings(new_tenant):
    tenant = new_tenant(quotas={"max_memory_mb": 256, "max_command_seconds": 7})
    problem(
        tenant.post("/v1/scopes", json={"thread_id": "t", "limits": {"memory_mb": 257, "disk_mb": 64}}),
        429,
        "quota_exceeded",
    )
    scope = tenant.scope(limits={"disk_mb": 64})
    assert scope.record["limits"]["memory_mb"] == 256
    assert [scope.run("true", timeout_seconds=seconds)["timeout_seconds"] for seconds in (0, 3, 9999)] == [
        7,
        3,
        7,
    ]


@pytest.mark.parametrize("quota", ["max_memory_mb", "max_pids", "max_disk_mb"])
def test_a_ceiling_of_zero_allows_no_scope(new_tenant, quota):
    refusal = new_tenant(quotas={quota: 0}).post("/v1/scopes", json={"thread_id": "t"})
    assert quota in problem(refusal, 429, "quota_exceeded")["detail"]


def test_the_request_rate_holds_over_two_servers_and_spares_other_tenants(stack, new_tenant):
    loud, quiet = new_tenant(quotas={"requests_per_second": 2}), new_tenant()
    with stack.second_server() as other:
        began = time.monotonic()
        statuses = race([lambda u=url: loud.get(f"{u}/v1/scopes") for url in [stack.url, other.url] * 30])
        allowance = 2 + 2 * (time.monotonic() - began)
    assert 2 <= statuses.count(200) <= allowance and set(statuses) == {200, 429}
    expect(quiet.get("/v1/scopes"), 200)
    assert (
        "rate_limited"
        in eventually(lambda: expect(loud.get("/v1/audit?decision=deny")))["items"][0]["reason"]
    )


def test_calls_that_share_a_transaction_have_their_own_answers_and_pass_a_locked_scope(stack, tenant):
    free, locked, viewer = tenant.scope(), tenant.scope(), tenant.with_key(role="viewer")
    free.sh("true")
    calls = [(tenant, free)] * 3 + [(viewer, free), (tenant, locked)] + [(tenant, free)] * 3

    def call_at_once(held):
        lines = [
            held.enter_context(contextlib.closing(http.client.HTTPConnection(stack.listen, timeout=60)))
            for _ in calls
        ]
        for line, (client, _) in zip(lines, calls, strict=True):
            line.request("GET", "/v1/whoami", headers={"Authorization": client.headers["Authorization"]})
            line.getresponse().read()
        blocker = held.enter_context(psycopg.connect(stack.database_url))
        blocker.execute("select from paddock.scopes where id = %s for update", [locked.id])
        os.kill(stack.pid("server"), signal.SIGSTOP)  # it then finds all of them at once
        try:
            for number, (client, scope) in enumerate(calls):
                body = json.dumps({"command": f"echo {number}"}).encode()
                lines[number].request(
                    "POST", f"{scope.path}/commands", body, {"Authorization": client.headers["Authorization"]}
                )
        finally:
            os.kill(stack.pid("server"), signal.SIGCONT)
        for number in 0, 1, 2, 5, 6, 7:
            assert json.load(lines[number].getresponse())["stdout"] == f"{number}\n"
        assert lines[3].getresponse().status == 403
        blocker.rollback()
        assert json.load(lines[4].getresponse())["stdout"] == "4\n"

    # A batch ends early on a busy machine, so it may take a few rounds until two calls share one.
    for rounds in range(1, 100):
        with contextlib.ExitStack() as held:
            call_at_once(held)
        rows = expect(tenant.get("/v1/audit?action=sandbox:execute&limit=1000"))["items"]
        assert sorted(row["decision"] for row in rows) == ["allow"] * (1 + 7 * rounds) + ["deny"] * rounds
        if len({row["created_at"] for row in rows}) < len(rows):
            return
    pytest.fail("no two calls shared a transaction")


def test_a_tenant_whose_requests_all_hang_leaves_the_database_to_others(stack, new_tenant):
    stuck, quiet = new_tenant().scope(), new_tenant().scope()
    quiet.sh("true")  # a start could outlast the 25 s for which a statement may hang
    with ThreadPoolExecutor(40) as pool, psycopg.connect(stack.database_url) as blocker:
        blocker.execute("select from paddock.scopes where id = %s for update", [stuck.id])
        flood = [pool.submit(stuck.patch, json={}) for _ in range(40)]
        eventually(
            lambda: len(stack.sql("select 1 from pg_stat_activity where wait_event_type = 'Lock'")) >= 4
        )
        assert quiet.sh("echo served") == "served\n"
        assert not any(request.done() for request in flood)
    assert {request.result().status_code for request in flood} == {200}
