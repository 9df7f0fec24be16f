"""Approvals and grants, from a held connection to the decision and back."""

import contextlib
import os
import signal
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import psycopg
import pytest

from harness import Client, eventually, expect, problem
from origins import Dns, Echo, Web
from proxy_client import dial, echoes, get, get_request, read_head, read_response, read_rest, rows, tunnel

FETCH = "wget -qO- http://web.test/"
HELLO = "hello from web.test\n"


@pytest.fixture(scope="module")
def echo():
    with Echo() as server:
        yield server


@pytest.fixture(scope="module")
def stack(module_stack, echo):
    with Web() as web, Dns() as dns:
        yield module_stack(
            *web.pins("web.test"),
            *echo.pins("echo.test"),
            env={"PADDOCK_NAMESERVERS": f"127.0.0.1:{dns.port}"},
        )


def approvals(client, **filters):
    return expect(client.get("/v1/approvals", params={"limit": 200} | filters))["items"]


def pending(client):
    [approval] = approvals(client, state="pending", wait=30)
    return approval


def decide(client, approval, decision, **fields):
    return client.post(f"/v1/approvals/{approval['id']}/decision", json={"decision": decision} | fields)


def grants(scope):
    return expect(scope.get("/grants"))["items"]


def refusal(host, reason, approval=None, note=None):
    return {
        "host": host,
        "port": 80,
        "reason": reason,
        "approval_id": approval and approval["id"],
        "note": note,
    }


def test_a_record_tells_a_denial_from_a_wait(tenant, scope):
    def refusals(command):
        return expect(tenant.get(f"/v1/commands/{command['id']}"))["refusals"]

    command = scope.run(FETCH, background=True)
    denied = pending(tenant)
    eventually(lambda: refusals(command) == [refusal("web.test", "approval_pending", denied)])
    expect(decide(tenant, denied, "deny", reason="Use the mirror."))
    assert scope.wait(command)["refusals"] == [refusal("web.test", "denied", denied, "Use the mirror.")]
    assert scope.run(FETCH)["refusals"] == [refusal("web.test", "recently_denied", denied, "Use the mirror.")]

    command = scope.run("wget http://other.test/", background=True)
    held = pending(tenant)
    eventually(lambda: refusals(command))
    expect(tenant.post(f"/v1/commands/{command['id']}/cancel"))
    assert scope.wait(command)["refusals"] == [refusal("other.test", "approval_pending", held)]


def test_a_hold_that_ends_in_a_yes_is_no_refusal(tenant, scope):
    command = scope.run(FETCH, background=True)
    eventually(lambda: expect(tenant.get(f"/v1/commands/{command['id']}"))["refusals"])
    expect(decide(tenant, pending(tenant), "allow_temporary", reason="Fine."))
    record = scope.wait(command)
    assert (record["stdout"], record["refusals"]) == (HELLO, [])


def test_a_record_names_each_refused_destination_once_and_at_most_twenty(tenant):
    scope = tenant.scope(network={"approval": "deny", "allow": ["gone.test"]})
    script = "for name in gone gone $(seq 25 | sed s/^/h/); do wget http://$name.test/; done"
    assert scope.run(script)["refusals"] == [
        refusal("gone.test", "name_not_found"),
        *(refusal(f"h{number}.test", "not_allowed") for number in range(1, 20)),
    ]
    assert scope.run("true")["refusals"] == []


def granted_tunnel(scope, port, decision):
    channel = dial(scope)
    channel.sendall(f"CONNECT echo.test:{port} HTTP/1.1\r\n\r\n".encode())
    expect(decide(scope.client, pending(scope.client), decision))
    assert read_head(channel).startswith("HTTP/1.1 200")
    return channel


def shorten_temporary_grants(stack, scope, seconds):
    """The API's shortest is 30 s. Returns once the worker has heard."""
    stack.sql(
        "update paddock.grants set expires_at = now() + %s * interval '1 s'"
        " where scope_id = %s and expires_at is not null",
        seconds,
        scope.id,
    )
    stack.sql("select paddock.policy_changed(%s, %s)", scope.client.id, scope.id)
    scope.sh("true")


@contextlib.contextmanager
def frozen(stack, child):
    pid = stack.pid(child)
    os.kill(pid, signal.SIGSTOP)
    try:
        yield
    finally:
        os.kill(pid, signal.SIGCONT)


def test_a_held_command_shows_its_approval_and_goes_on_after_a_yes(stack, tenant, scope):
    stream = scope.stream(FETCH)
    approval = next(event.data for event in stream if event.event == "approval")
    assert (approval["host"], approval["port"], approval["state"], approval["command"]) == (
        "web.test",
        80,
        "pending",
        FETCH,
    )
    record = expect(tenant.get(f"/v1/commands/{approval['command_id']}"))
    assert (record["state"], record["approvals"]) == ("running", [approval["id"]])
    expect(decide(tenant, approval, "allow_sandbox"))
    rest = list(stream)
    assert [event.event for event in rest] == ["approval", "stdout", "exit"]
    assert (rest[0].data["decision"], rest[1].bytes.decode()) == ("allow_sandbox", HELLO)
    [row], [grant] = rows(stack, scope, 1), grants(scope)
    assert (row["reason"], row["approval_id"], row["grant_id"]) == ("grant", approval["id"], grant["id"])


def test_a_tenant_whose_asks_are_stuck_holds_up_no_other_tenants(stack, new_tenant):
    """Each sandbox has four asks under way, and these are enough to use up one turn at the database."""
    stuck, other = new_tenant(), new_tenant()
    scopes, theirs = [stuck.scope() for _ in range(2)], other.scope()
    waiting = "select 1 from pg_stat_activity where wait_event_type = 'Lock' and datname = current_database()"
    with contextlib.ExitStack() as held:
        channels = [held.enter_context(dial(scope)) for scope in scopes for _ in range(4)]
        connection = held.enter_context(psycopg.connect(stack.database_url))
        connection.execute("select from paddock.scopes where tenant_id = %s for no key update", [stuck.id])
        for port, channel in enumerate(channels, 1):
            channel.sendall(f"CONNECT echo.test:{port} HTTP/1.1\r\n\r\n".encode())
        eventually(lambda: len(stack.sql(waiting)) >= 4)
        theirs.run(FETCH, background=True)
        assert approvals(other, state="pending", wait=10)


def test_twenty_connections_raise_one_approval_and_one_yes_releases_all(tenant, scope):
    first = scope.run(f"for i in $(seq 19); do {FETCH} & done; wait", background=True)
    approval = pending(tenant)
    second = scope.stream(FETCH)
    assert next(event.data["id"] for event in second if event.event == "approval") == approval["id"]
    eventually(lambda: scope.sh("grep -c ':0C38 01 ' /proc/net/tcp || true") == "20\n")
    expect(decide(tenant, approval, "allow_temporary"))
    assert scope.wait(first)["stdout"] == HELLO * 19
    assert list(second)[-1].data["exit_code"] == 0
    assert len(approvals(tenant)) == 1


def test_a_deny_refuses_and_is_remembered(tenant, scope):
    with dial(scope) as channel:
        channel.sendall(get_request("web.test").encode())
        approval = pending(tenant)
        expect(decide(tenant, approval, "deny"))
        refused = read_response(channel)
    assert (refused.status, refused.refusal) == (403, "denied")
    assert "web.test" in refused.text
    assert approval["id"] in refused.text
    assert get(scope, "web.test").refusal == "recently_denied"
    assert (len(approvals(tenant)), grants(scope)) == (1, [])


@pytest.mark.parametrize("hold", [0, 1])
def test_a_late_yes_serves_the_retry(tenant, hold):
    scope = tenant.scope(network={"hold_seconds": hold})
    refused, approval = get(scope, "web.test"), pending(tenant)
    assert (refused.refusal, refused.getheader("Paddock-Approval")) == ("approval_pending", approval["id"])
    expect(decide(tenant, approval, "allow_temporary"))
    assert scope.sh(FETCH) == HELLO


def test_a_change_of_policy_settles_held_connections(tenant, scope):
    with dial(scope) as allowed, dial(scope) as denied:
        allowed.sendall(get_request("web.test").encode())
        denied.sendall(get_request("web.test:81").encode())
        eventually(lambda: len(approvals(tenant)) == 2)
        expect(scope.patch(json={"network": {"allow": ["web.test"], "deny": ["web.test:81"]}}))
        assert (read_response(allowed).text, read_response(denied).refusal) == (HELLO, "denied_by_rule")


def test_a_change_of_rules_settles_the_approvals_that_it_covers(operator, tenant):
    scope = tenant.scope(network={"hold_seconds": 0})
    for port in range(1, 7):
        get(scope, f"web.test:{port}")
    for change, network, port, decision in [
        (scope.patch, {"allow": ["web.test:1"]}, 1, "allow_sandbox"),
        (scope.patch, {"deny": ["web.test:2"]}, 2, "deny"),
        # The tenant's `allow` is only the default of new scopes.
        (partial(tenant.patch, "/v1/tenant"), {"deny": ["*.test:3"], "allow": ["web.test:4"]}, 3, "deny"),
        (partial(operator.patch, f"/v1/tenants/{tenant.id}"), {"deny": ["web.test:5"]}, 5, "deny"),
    ]:
        expect(change(json={"network": network}))
        last = approvals(tenant, order="decided")[0]
        assert (last["port"], last["decision"], last["by_rule"], last["grant"]) == (
            port,
            decision,
            True,
            None,
        )
        problem(
            decide(tenant, last, "allow_sandbox" if decision == "deny" else "deny"), 409, "already_decided"
        )
        assert expect(decide(tenant, last, "deny" if decision == "deny" else "allow_temporary")) == last
    assert ([each["port"] for each in approvals(tenant, state="pending")], grants(scope)) == ([6, 4], [])
    audit = [row for row in expect(tenant.get("/v1/audit"))["items"] if row["operation"] == "approval_settle"]
    assert [row["role"] for row in audit] == ["operator", "admin", "admin", "admin"]
    events = expect(tenant.get("/v1/events"))["items"]
    assert [each["data"]["port"] for each in events if each["type"] == "approval.decided"] == [1, 2, 3, 5]

    # Once the rules have gone, a yes must not seem to work, and a no is not remembered.
    expect(scope.patch(json={"network": {"allow": [], "deny": []}}))
    problem(decide(tenant, approvals(tenant)[-1], "allow_sandbox"), 409, "already_decided")
    assert get(scope, "web.test:2").refusal == "approval_pending"

    # One change settles three at the same moment, and pages must neither skip nor repeat them.
    expect(scope.patch(json={"network": {"mode": "open"}}))
    seen, after = [], ""
    while after is not None:
        page = expect(tenant.get("/v1/approvals", params={"order": "decided", "limit": 2, "after": after}))
        seen, after = (
            seen + [(each["port"], each["decision"] != "deny") for each in page["items"]],
            page["next"],
        )
    assert seen == [(2, True), (6, True), (4, True), (5, False), (3, False), (2, False), (1, True)]


def test_an_approval_that_a_change_of_rules_missed_is_settled_by_its_hold(stack, tenant, scope):
    command = scope.run(FETCH, background=True)
    pending(tenant)
    stack.sql(
        """update paddock.tenants set network = network || '{"deny": ["web.test"]}' where id = %s""",
        tenant.id,
    )
    expect(tenant.post(f"/v1/commands/{command['id']}/cancel"))
    eventually(lambda: approvals(tenant)[0]["by_rule"])


def test_an_approval_says_who_waits_now(stack, tenant, scope):
    def shows(count, *commands):
        approval = pending(tenant)
        shown = [each["command"] for each in [approval, *approval["other_commands"]]]
        return (approval["waiting"], shown) == (count, list(commands))

    first = scope.run(f"{FETCH}one", background=True)
    eventually(lambda: shows(1, f"{FETCH}one"))
    gives_up = f"{FETCH}two & read _; kill $!; sleep 600"
    second = scope.run(gives_up, background=True, open_stdin=True)
    eventually(lambda: shows(2, f"{FETCH}one", gives_up))
    expect(tenant.post(f"/v1/commands/{first['id']}/cancel"))
    eventually(lambda: shows(1, gives_up))
    expect(tenant.post(f"/v1/commands/{second['id']}/stdin", content=b"\n"))
    eventually(lambda: shows(0, gives_up))
    for end in lambda: stack.kill("worker"), lambda: expect(scope.post("/stop")):
        scope.run(FETCH, background=True)
        eventually(lambda: shows(1, FETCH))
        end()
        eventually(lambda: shows(0, FETCH), 20)


def test_a_sub_agent_or_a_batch_command_never_prompts(tenant, scope):
    scope.run("sleep 600", background=True)
    owner = expect(scope.post("/owners", json={"thread_id": "helper", "kind": "subagent"}))
    headers = {"Paddock-Owner": owner["id"], "Paddock-Thread": "helper"}
    for record in scope.run(FETCH, interactive=False), scope.run("wget -qO- http://web.test:81/", headers):
        assert "not_interactive" in record["stderr"]
        assert len(record["approvals"]) == 1
    assert [approval["decision"] for approval in approvals(tenant)] == ["deny", "deny"]


def test_of_twenty_racing_decisions_one_wins(stack, tenant):
    scope = tenant.scope(network={"hold_seconds": 0})
    get(scope, "web.test")
    approval, choices = pending(tenant), (["allow_temporary", "allow_sandbox", "deny"] * 7)[:20]
    with (
        stack.second_server() as other,
        Client(other.url, tenant.key) as elsewhere,
        ThreadPoolExecutor(20) as pool,
    ):
        answers = list(pool.map(decide, [tenant, elsewhere] * 10, [approval] * 20, choices))
    winner = approvals(tenant)[0]["decision"]
    for choice, answer in zip(choices, answers, strict=True):
        if choice == winner:
            expect(answer, 200)
        else:
            problem(answer, 409, "already_decided")
    assert len({answer.json()["decided_at"] for answer in answers if answer.is_success}) == 1
    assert len(grants(scope)) == (winner != "deny")
    eventually(
        lambda: (
            [event["type"] for event in expect(tenant.get("/v1/events"))["items"]].count("approval.decided")
            == 1
        )
    )


@pytest.mark.parametrize("table", ["grants", "audit", "new_events"])
def test_a_decision_is_all_or_nothing(stack, tenant, table):
    def written():
        query = "select count(*) as n from {} where tenant_id = %s"
        events = "select tenant_id from paddock.{} where type ~ '^(approval|grant)'"
        sources = (
            "paddock.grants",
            "(select tenant_id from paddock.audit where operation = 'approval_decide') a",
            f"({events.format('new_events')} union all {events.format('events')}) e",
        )
        return [stack.sql(query.format(source), tenant.id)[0]["n"] for source in sources]

    get(tenant.scope(network={"hold_seconds": 0}), "web.test")
    approval, before = pending(tenant), written()
    stack.sql(
        f"alter table paddock.{table} add constraint broken check (tenant_id <> '{tenant.id}') not valid"
    )
    try:
        assert decide(tenant, approval, "allow_sandbox").is_error
    finally:
        stack.sql(f"alter table paddock.{table} drop constraint broken")
    assert (pending(tenant)["id"], written()) == (approval["id"], before)
    expect(decide(tenant, approval, "allow_sandbox"))
    assert all(after > earlier for after, earlier in zip(written(), before, strict=True))


def test_who_may_decide_and_when(stack, tenant, new_tenant):
    scope = tenant.scope(network={"hold_seconds": 0})
    for port in 1, 2, 3:
        get(scope, f"web.test:{port}")
    live, expired, orphan = approvals(tenant)
    problem(decide(tenant.with_key(role="agent"), live, "allow_sandbox"), 403, "forbidden")
    problem(decide(new_tenant(), live, "allow_sandbox"), 404, "not_found")
    problem(decide(tenant, live, "allow_sandbox", scope_id=tenant.scope().id), 409, "approval_stale")
    approver = tenant.with_key(role="approver")
    expect(decide(approver, live, "allow_temporary", scope_id=scope.id))
    first = grants(scope)
    expect(decide(approver, live, "allow_temporary"))
    assert grants(scope) == first
    stack.sql("update paddock.approvals set expires_at = now() where id = %s", expired["id"])
    problem(decide(tenant, expired, "allow_sandbox"), 409, "approval_stale")
    expect(scope.delete())
    problem(decide(tenant, orphan, "allow_sandbox"), 409, "approval_stale")


@pytest.mark.parametrize(("interactive", "names"), [(True, 2000), (False, 400)])
def test_thousands_of_names_meet_a_cap(stack, tenant, interactive, names):
    scope = tenant.scope(network={"hold_seconds": 0})
    script = f"seq -w {names} | sed 's|.*|http://a&.test/|' | xargs -n 1 -P 16 wget -qO- 2>&1"
    assert scope.run(script, interactive=interactive)["stdout"].count("too_many_approvals") >= names - 200
    assert len(approvals(tenant, state="pending")) == (32 if interactive else 0)
    assert (
        stack.sql("select count(*) as n from reporting.approvals where scope_id = %s", scope.id)[0]["n"]
        <= 200
    )
    assert get(tenant.scope(network={"hold_seconds": 0}), "web.test").refusal == "approval_pending"


@pytest.mark.parametrize(("count", "path"), [(1000, None), (64, "/" + "a" * 16_384)], ids=["hosts", "paths"])
def test_a_scopes_grants_cannot_grow_its_policy_without_limit(stack, tenant, count, path):
    scope = tenant.scope()
    [approval] = stack.sql(
        """with made as (
               insert into paddock.approvals (tenant_id, scope_id, host, port, method, path, held_until, state)
               select %s, %s, 'web.test', port, %s, %s, now(), case port when 1 then 'pending' else 'expired' end
               from generate_series(1, %s + 1) as port returning *),
           granted as (insert into paddock.grants (tenant_id, scope_id, approval_id, host, port, method, path)
                       select tenant_id, scope_id, id, host, port, method, path from made where port > 1)
           select id from made where port = 1""",
        *(tenant.id, scope.id, path and "GET", path, count),
    )
    problem(decide(tenant, approval, "allow_sandbox"), 429, "quota_exceeded")
    for grant in grants(scope)[:2]:
        expect(tenant.delete(f"/v1/grants/{grant['id']}"))
    expect(decide(tenant, approval, "allow_sandbox"))


def test_a_grant_is_for_one_scope_host_and_port_until_it_is_revoked(stack, tenant, scope):
    granted_tunnel(scope, 1, "allow_sandbox").close()
    expect(scope.post("/stop"))
    expect(scope.patch(json={"network": {"hold_seconds": 0}}))
    for other, authority in (
        (scope, "echo.test:2"),
        (scope, "web.test:1"),
        (tenant.scope(network={"hold_seconds": 0}), "echo.test:1"),
    ):
        assert get(other, authority).refusal == "approval_pending"
    with tunnel(scope, "echo.test:1") as channel:
        assert echoes(channel)
        expect(tenant.delete(f"/v1/grants/{grants(scope)[0]['id']}"))
        assert read_rest(channel) == b""
    assert rows(stack, scope, 4)[-1]["reason"] == "grant_ended"


def test_a_connection_outlives_its_grant_under_a_rule_or_a_lasting_grant(stack, tenant, scope):
    with (
        granted_tunnel(scope, 1, "allow_temporary") as ruled,
        granted_tunnel(scope, 2, "allow_temporary") as doubled,
        granted_tunnel(scope, 3, "allow_temporary") as alone,
    ):
        expect(scope.patch(json={"network": {"allow": ["echo.test:1"]}}))
        # A covered destination raises no approval, so the second grant comes from one made here.
        [late] = stack.sql(
            "insert into paddock.approvals (tenant_id, scope_id, host, port, held_until, state)"
            " values (%s, %s, 'echo.test', 2, now(), 'pending') returning id",
            tenant.id,
            scope.id,
        )
        expect(decide(tenant, late, "allow_sandbox"))
        shorten_temporary_grants(stack, scope, 0.5)
        assert read_rest(alone) == b""
        assert echoes(ruled)
        assert echoes(doubled)
    assert [(grant["port"], grant["expires_at"]) for grant in grants(scope)] == [(2, None)]


def test_a_past_approval_keeps_its_own_temporary_seconds(stack, tenant):
    scope = tenant.scope(network={"temporary_seconds": 100, "hold_seconds": 0})
    scope.run("wget -qO- http://unasked.test/", interactive=False)
    scope.run("; ".join(f"wget -qO- http://{name}.test/" for name in ["granted", "expired", "waiting"]))
    asked = {approval["host"]: approval for approval in approvals(tenant)}
    expect(decide(tenant, asked["granted.test"], "allow_temporary"))
    stack.sql("update paddock.approvals set expires_at = now() where id = %s", asked["expired.test"]["id"])
    eventually(lambda: approvals(tenant, state="expired"))
    expect(scope.patch(json={"network": {"temporary_seconds": 50}}))
    assert {approval["host"]: approval["temporary_seconds"] for approval in approvals(tenant)} == {
        "unasked.test": 100,
        "granted.test": 100,
        "expired.test": 100,
        "waiting.test": 50,  # what a decision would grant
    }


def test_each_command_brings_the_time_that_a_grant_has_left(stack, tenant):
    """A server that kept the sandbox's description would start the grant's time afresh."""
    scope = tenant.scope()
    with granted_tunnel(scope, 1, "allow_temporary") as channel:
        scope.sh("true")
        stack.sql("update paddock.grants set expires_at = now() + '1 s' where scope_id = %s", scope.id)
        with stack.sweep_held():
            scope.sh("true")
            assert read_rest(channel) == b""


def test_a_worker_that_is_cut_off_ends_grants_and_refuses(stack, tenant, echo):
    """The commands do the talking, since a port tunnel needs the server. The origin sees who is still there."""
    scope = tenant.scope(network={"allow": ["echo.test:3"]})
    granted_tunnel(scope, 1, "allow_temporary").close()
    granted_tunnel(scope, 2, "allow_sandbox").close()
    for port, name in enumerate(["temporary", "lasting", "rule"], 1):
        scope.sh(
            rf"printf 'CONNECT echo.test:{port} HTTP/1.1\r\n\r\nname {name}\n' >{name}; mkfifo {name}.open"
        )
    # Opening a FIFO for reading and writing gives nc an input that never ends.
    stay = "(cat {0} >{0}.open &); nc 127.0.0.1 3128 <>{0}.open"
    scope.run(f"({stay.format('lasting')}) & {stay.format('rule')}", background=True)
    asker = scope.run(f"{stay.format('temporary')}; {FETCH}", background=True)
    eventually(lambda: echo.present == {"temporary", "lasting", "rule"})
    shorten_temporary_grants(stack, scope, 12)  # well before the 30 s after which all grants lapse
    with frozen(stack, "server"):
        eventually(lambda: echo.present == {"lasting", "rule"}, 20)
        eventually(lambda: echo.present == {"rule"})
    assert "server_unreachable" in scope.wait(asker)["stderr"]
    eventually(lambda: tunnel(scope, "echo.test:2")).close()


def test_a_decision_made_while_the_worker_is_down_takes_effect(stack, tenant):
    scope = tenant.scope()
    command = scope.run(f"until {FETCH}; do sleep 0.2; done", background=True)
    approval, worker = pending(tenant), stack.pid("worker")
    os.kill(worker, signal.SIGSTOP)
    try:
        expect(decide(tenant, approval, "allow_sandbox"))
    finally:
        stack.kill("worker")
    assert scope.wait(command)["stdout"] == HELLO
    assert len(approvals(tenant)) == 1


def test_a_decision_made_while_the_workers_server_is_down_releases_the_same_connection(stack, tenant, scope):
    command = scope.run(FETCH, background=True)
    approval = pending(tenant)
    with stack.second_server() as other, Client(other.url, tenant.key) as elsewhere:
        os.kill(stack.pid("server"), signal.SIGSTOP)
        try:
            expect(decide(elsewhere, approval, "allow_sandbox"))
        finally:
            stack.kill("server")
    assert scope.wait(command)["stdout"] == HELLO


def test_long_polls_run_no_queries_and_wake_from_another_server(stack, tenant):
    def queries():
        return sum("approval_list" in line for line in stack.log("postgres").splitlines())

    def quiet():
        """Over two seconds, nothing but the start and the end of the poll that measures them."""
        before = queries()
        assert tenant.get("/v1/approvals?state=pending&wait=2", headers=unchanged).status_code in (200, 304)
        return queries() <= before + 2

    get(tenant.scope(network={"hold_seconds": 0}), "web.test")
    listing = tenant.get("/v1/approvals?state=pending")
    unchanged = {"If-None-Match": listing.headers["ETag"]}
    stack.sql("alter system set log_statement = 'all'")
    stack.sql("select pg_reload_conf()")
    try:
        eventually(lambda: approvals(tenant) and queries())
        with (
            stack.second_server() as other,
            Client(other.url, tenant.key) as elsewhere,
            ThreadPoolExecutor(10) as pool,
        ):
            before = queries()
            polls = [
                pool.submit(tenant.get, "/v1/approvals?state=pending&wait=40", headers=unchanged)
                for _ in range(10)
            ]
            eventually(lambda: queries() >= before + 10)
            # The approval's own event may wake them once more, through the server's slow poll.
            eventually(quiet, 10)
            assert not any(poll.done() for poll in polls)
            expect(decide(elsewhere, listing.json()["items"][0], "deny"))
            assert [expect(poll.result(20))["items"] for poll in polls] == [[]] * 10
    finally:
        stack.sql("alter system reset log_statement")
        stack.sql("select pg_reload_conf()")
