"""Keys, roles, subjects and the audit log."""

import datetime

import psycopg
import pytest

from harness import Scope, events, eventually, expect, problem, role, sql

TRUE = {"command": "true"}


def soon(seconds):
    return (datetime.datetime.now(datetime.UTC) + datetime.timedelta(seconds=seconds)).isoformat()


def test_keys_are_shown_once_and_stored_hashed(stack, tenant):
    headers = {"Idempotency-Key": "once"}
    made = expect(tenant.post("/v1/keys", json={"role": "agent"}, headers=headers), 201)
    again = expect(tenant.post("/v1/keys", json={"role": "agent"}, headers=headers), 201)
    assert again == {name: value for name, value in made.items() if name != "key"}
    problem(tenant.post("/v1/keys", json={"role": "viewer"}, headers=headers), 409, "conflict")
    stored = stack.sql(
        "select k::text from paddock.keys k union all select i::text from paddock.idempotency i"
    )
    assert made["key"][3:] not in str(stored) + tenant.get("/v1/keys").text


def test_a_refused_call_starts_no_sandbox_and_is_audited(stack, tenant, scope):
    viewer = tenant.with_key(role="viewer", name="watcher")
    refusal = viewer.post(f"{scope.path}/commands", json=TRUE)
    assert "sandbox:execute" in problem(refusal, 403, "forbidden")["detail"]
    assert stack.sql("select 1 from reporting.sandboxes where scope_id = %s", scope.id) == []
    [row] = expect(tenant.get("/v1/audit", params={"decision": "deny"}))["items"]
    assert (row["key_name"], row["action"], row["scope_id"]) == ("watcher", "sandbox:execute", scope.id)
    assert (row["resource"], row["request_id"]) == (f"{scope.path}/commands", refusal.headers["Request-Id"])

    command = scope.run("echo private")
    [row] = expect(tenant.get("/v1/audit", params={"decision": "allow", "action": "sandbox:execute"}))[
        "items"
    ]
    assert row["resource"].endswith(command["id"])
    assert expect(viewer.get(f"/v1/commands/{command['id']}"))["stdout"] is None


def test_the_servers_login_owns_nothing_and_cannot_touch_the_audit_log(stack):
    url = stack.server_env()["PADDOCK_DATABASE_URL"]
    login = psycopg.conninfo.conninfo_to_dict(url)
    admin = psycopg.conninfo.conninfo_to_dict(stack.database_url)
    url = psycopg.conninfo.make_conninfo(url, host=admin["host"], port=admin["port"])
    assert (
        stack.sql("select 1 from pg_shdepend where refobjid = %s::regrole and deptype = 'o'", login["user"])
        == []
    )
    for statement in (
        "delete from paddock.audit",
        "update paddock.audit set reason = ''",
        "table paddock.keys",
        f"set role {role(url, 'owner')}",
    ):
        with pytest.raises(psycopg.errors.InsufficientPrivilege):
            sql(url, statement)


def test_a_role_change_bites_at_the_next_call_on_a_warm_sandbox(tenant, scope):
    expect(tenant.put("/v1/roles/Runner/", json={"allow": ["sandbox:execute"]}), 200)
    runner = Scope(tenant.with_key(role="runner"), scope.record)
    runner.sh("true")
    expect(tenant.put("/v1/roles/runner", json={"allow": ["*"], "deny": ["sandbox:*"]}), 200)
    problem(runner.post("/commands", json=TRUE), 403, "forbidden")
    expect(runner.get(), 200)
    problem(runner.client.put("/v1/locks/x", json={"operation_id": "a", "ttl_seconds": 5}), 403, "forbidden")
    expect(tenant.delete("/v1/roles/runner"), 204)
    problem(runner.get(), 403, "forbidden")


def test_roles_are_checked_when_defined(tenant):
    assert (
        "sandbox:exec"
        in problem(tenant.put("/v1/roles/r", json={"allow": ["sandbox:exec"]}), 400, "invalid_request")[
            "detail"
        ]
    )
    problem(tenant.put("/v1/roles/r", json={"allow": ["lock:write"]}), 400, "invalid_request")
    problem(tenant.put("/v1/roles/admin", json={"allow": []}), 409, "conflict")
    problem(tenant.post("/v1/keys", json={"role": "agnet"}), 400, "invalid_request")


def test_work_needs_both_the_keys_role_and_the_subjects(tenant):
    scope = tenant.scope(subject="alice@example.com")
    earlier = f"/v1/commands/{scope.run('echo private')['id']}"
    expect(tenant.put("/v1/subjects/alice%40example.com", json={"role": "viewer"}), 200)
    assert expect(tenant.get(earlier))["stdout"] is None
    problem(tenant.get(f"{earlier}/events"), 403, "forbidden")
    problem(scope.post("/commands", json=TRUE), 403, "forbidden")
    problem(
        tenant.post("/v1/scopes", json={"thread_id": "t", "subject": "alice@example.com"}), 403, "forbidden"
    )
    expect(tenant.put("/v1/subjects/alice%40example.com", json={"role": None}), 200)
    scope.sh("true")


def test_no_key_makes_a_wider_one(tenant):
    platform = tenant.with_key(role="platform", expires_at=soon(3600))
    for wider in (
        {"role": "agent"},
        {"role": "admin", "subject": "a"},
        {"role": "agent", "subject": "a", "expires_at": soon(7200)},
    ):
        problem(platform.post("/v1/keys", json=wider), 403, "forbidden")
    problem(platform.delete(f"/v1/keys/{tenant.with_key(role='admin').key_id}"), 403, "forbidden")
    problem(platform.with_key(role="viewer", subject="alice").get("/v1/audit"), 403, "forbidden")
    alice = platform.with_key(role="platform", subject="alice")
    problem(alice.post("/v1/keys", json={"role": "agent", "subject": "bob"}), 403, "forbidden")
    child = expect(alice.post("/v1/keys", json={"role": "agent"}), 201)
    assert child["subject"] == "alice" and child["expires_at"] is not None


def test_an_agent_only_narrows(tenant):
    expect(tenant.patch("/v1/tenant", json={"network": {"allow": ["*.example.com"]}}))
    agent = tenant.with_key(role="agent")
    for network in (
        {"mode": "open"},
        {"allow": ["example.com"]},
        {"allow": ["a.example.com:22"]},
        {"temporary_seconds": 301},
    ):
        problem(agent.post("/v1/scopes", json={"thread_id": "t", "network": network}), 403, "forbidden")
    scope = agent.scope(
        profile="strict",
        network={
            "mode": "allowlist",
            "allow": [" A.Example.com. "],
            "deny": ["b.example.com"],
            "approval": "deny",
        },
    )
    assert scope.record["network"]["allow"] == ["a.example.com"]
    for network in {"allow": ["*.example.com"]}, {"deny": []}, {"approval": "prompt"}:
        problem(scope.patch(json={"network": network}), 403, "forbidden")
    problem(scope.patch(json={"profile": "standard"}), 403, "forbidden")
    expect(scope.patch(json={"network": {"mode": "none"}}), 200)
    expect(tenant.patch(scope.path, json={"profile": "standard", "network": {"mode": "open"}}), 200)


def test_a_key_expires(tenant):
    brief = tenant.with_key(role="viewer", expires_at=soon(1.5))
    eventually(lambda: brief.get("/v1/scopes").status_code == 401)
    problem(tenant.post("/v1/keys", json={"role": "viewer", "expires_at": soon(-1)}), 400, "invalid_request")
    problem(
        tenant.post("/v1/keys", json={"role": "viewer", "expires_at": "2030-02-31T00:00:00Z"}),
        400,
        "invalid_request",
    )


def test_revoking_a_key_ends_its_streams_on_every_server(stack, tenant, scope):
    agent = tenant.with_key(role="agent")
    command = scope.run("sleep 600", background=True)
    with (
        stack.second_server() as other,
        agent.stream("GET", f"{other.url}/v1/commands/{command['id']}/events") as response,
    ):
        stream = events(response)
        assert next(stream).event == "start"
        expect(tenant.delete(f"/v1/keys/{agent.key_id}"), 204)
        assert [(event.event, event.data["code"]) for event in stream] == [("error", "unauthenticated")]
    problem(agent.get("/v1/scopes"), 401, "unauthenticated")


def test_secrets_are_never_stored_in_the_clear(stack, tenant):
    scope = tenant.scope(env={"A": "scope-secret", "B": "b"})
    record = scope.run(
        ": https://me:url-secret@example.com/x https://token-secret@example.com; test $A$C",
        env={"C": "call-secret"},
        stdin="input-secret",
    )
    assert record["command"].startswith(": https://me:***@example.com/x https://***@example.com;")
    tables = stack.sql("select 'paddock.' || tablename as name from pg_tables where schemaname = 'paddock'")
    everything = str([stack.sql(f"select t::text from {table['name']} t") for table in tables])
    for secret in "scope-secret", "url-secret", "token-secret", "call-secret", "input-secret":
        assert secret not in everything + scope.get().text + stack.log("server") + stack.log("worker")
    expect(scope.patch(json={"env": {"B": None, "D": "d"}}))
    assert scope.sh("echo $A,$B,$D") == "scope-secret,,d\n"


def test_a_refusal_to_make_something_names_its_subject_in_the_audit_log(new_tenant):
    tenant = new_tenant(quotas={"max_scopes": 1})
    snapshot = expect(tenant.scope(subject="dee").post("/snapshots", json={}))
    viewer = tenant.with_key(role="viewer")
    refused = {
        "ann": tenant.post("/v1/scopes", json={"thread_id": "t", "subject": "ann"}),
        "bob": viewer.post("/v1/scopes", json={"thread_id": "t", "subject": "bob"}),
        "cy": viewer.post("/v1/keys", json={"role": "agent", "subject": "cy"}),
        "dee": tenant.post("/v1/scopes", json={"thread_id": "t", "from_snapshot": snapshot["id"]}),
    }
    rows = expect(tenant.get("/v1/audit?decision=deny"))["items"]
    assert {row["subject"]: row["request_id"] for row in rows} == {
        subject: answer.headers["Request-Id"] for subject, answer in refused.items()
    }
