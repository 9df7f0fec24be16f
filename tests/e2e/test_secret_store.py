"""Storing secrets and attaching them: who may, what is refused, and where a value never appears."""

import json
import os
import signal
import time
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest

from harness import Scope, eventually, expect, problem

VALUE = "hunter2-0123456789"


def put(client, name="token", headers=None, **fields):
    body = {"value": VALUE, "hosts": ["api.test"]} | fields
    return client.put(f"/v1/secrets/{name}", json=body, headers=headers)


def names(client, **filters):
    return {
        (each["name"], each["subject"]) for each in expect(client.get("/v1/secrets", params=filters))["items"]
    }


def delivered(stack, scope):
    """The hosts of each secret in the policy that the scope's worker is given."""
    [row] = stack.sql(
        """select paddock.policy(t, s, b) from paddock.scopes s join paddock.tenants t on t.id = s.tenant_id
           left join paddock.sandboxes b on b.scope_id = s.id where s.id = %s""",
        scope.id,
    )
    return {each["name"]: each["hosts"] for each in row["policy"]["secrets"]}


def is_applied(stack, scope):
    [row] = stack.sql(
        """select applied_policy = b.policy_revision + t.policy_revision as applied
           from paddock.sandboxes b join paddock.tenants t on t.id = b.tenant_id where scope_id = %s""",
        scope.id,
    )
    return row["applied"]


def test_a_value_is_in_no_answer_table_or_log(stack, tenant):
    once = {"Idempotency-Key": "k"}
    made = expect(put(tenant, "Token", once, hosts=[" API.test. "], env="TOKEN"), 200)
    assert (made["name"], made["hosts"], made["header"]) == ("token", ["api.test"], "Authorization")
    assert (made["format"], made["last_used_at"]) == ("Bearer {value}", None)
    assert expect(put(tenant, "Token", once, hosts=["api.test"], env="TOKEN"), 200) == made
    problem(put(tenant, "Token", once, value=VALUE + "!", env="TOKEN"), 409, "conflict")
    problem(put(tenant.with_key(role="agent")), 403, "forbidden")
    scope = tenant.scope(secrets=["token"])
    seen = scope.sh("env; cat /proc/1/environ 2>&1 || true")
    for path in "secrets", "secrets/token", "scopes", "audit", "events":
        seen += str(expect(tenant.get(f"/v1/{path}")))
    assert "secret.updated" in seen
    for table in stack.sql("select tablename from pg_tables where schemaname = 'paddock'"):
        seen += str(stack.sql(f"select t::text from paddock.{table['tablename']} t"))
    seen += "".join(stack.log(child) for child in ("server", "worker", "postgres"))
    assert VALUE not in seen
    assert "secret.updated" not in tenant.with_key(role="agent").get("/v1/events").text


@pytest.mark.parametrize(
    ("fields", "named"),
    [
        ({"value": f"{VALUE}\r\nX-Evil: 1"}, "value"),
        ({"value": f"{VALUE}\0"}, "value"),
        ({"value": " \n"}, "value"),
        ({"value": VALUE * 500}, "value"),
        ({"header": "X-Original-URL"}, "header"),
        ({"hosts": ["*"]}, "hosts"),
        ({"header": "X-Key: 1"}, "header"),
        ({"header": "hOsT"}, "header"),
        ({"header": "Content-Length"}, "header"),
        ({"header": "Transfer_Encoding"}, "header"),
        ({"format": "Bearer"}, "format"),
        ({"format": "{value} {value}"}, "format"),
        ({"format": "a\nb {value}"}, "format"),
        ({"format": "{value}", "basic_user": "git"}, "basic_user"),
        ({"basic_user": "a:b"}, "basic_user"),
        ({"env": "A=B"}, "env"),
    ],
)
def test_a_refusal_names_the_member_and_not_the_value(tenant, fields, named):
    detail = problem(put(tenant, **fields), 400, "invalid_request")["detail"]
    assert named in detail
    assert VALUE not in detail


def test_who_may_write_and_attach(tenant):
    platform, agent = tenant.with_key(role="platform"), tenant.with_key(role="agent")
    expect(put(tenant))
    expect(put(tenant, "second"))
    problem(put(platform), 403, "forbidden")
    problem(platform.delete("/v1/secrets/token"), 403, "forbidden")
    expect(put(platform, subject="alice"))
    problem(put(tenant.with_key(role="platform", subject="bob"), subject="alice"), 404, "not_found")

    for name in "token", "absent":
        problem(agent.post("/v1/scopes", json={"thread_id": "t", "secrets": [name]}), 403, "forbidden")
    problem(platform.post("/v1/scopes", json={"thread_id": "t", "secrets": ["absent"]}), 404, "not_found")
    scope = platform.scope(thread_id="t", subject="alice", secrets=["token", " Second", "token"])
    assert scope.record["secrets"] == ["token", "second"]
    problem(put(tenant.with_key(role="platform", scope_id=scope.id), subject="alice"), 403, "forbidden")
    assert [each["id"] for each in expect(tenant.get("/v1/scopes?secret=second"))["items"]] == [scope.id]

    as_agent = Scope(agent, scope.record)
    problem(as_agent.patch(json={"secrets": ["second", "token"]}), 403, "forbidden")
    assert expect(as_agent.patch(json={"secrets": ["second"]}))["secrets"] == ["second"]
    problem(as_agent.patch(json={"secrets": ["token", "second"]}), 403, "forbidden")


def test_a_subjects_secret_shadows_the_tenants_and_is_nobody_elses(stack, tenant, new_tenant):
    expect(put(tenant))
    expect(put(tenant, subject="alice", hosts=["alice.test"]))
    expect(put(tenant, "hers", subject="alice"))
    alice, bob = (tenant.scope(subject=name, secrets=["token"]) for name in ("alice", "bob"))
    assert delivered(stack, alice) == {"token": ["alice.test"]}
    assert delivered(stack, bob) == {"token": ["api.test"]}
    for scope in bob, tenant.scope(), new_tenant().scope(subject="alice"):
        problem(scope.patch(json={"secrets": ["hers"]}), 404, "not_found")
    assert names(tenant.with_key(role="platform", subject="bob")) == {("token", None)}
    assert names(tenant.with_key(role="viewer", scope_id=tenant.scope().id)) == {("token", None)}

    alice.sh("true")
    fork = tenant.scope(from_snapshot=expect(alice.post("/snapshots"))["id"])
    assert (fork.record["secrets"], delivered(stack, fork)) == ([], {})

    expect(tenant.delete("/v1/subjects/alice"), 204)
    assert stack.sql("select subject from paddock.secrets where tenant_id = %s", tenant.id) == [
        {"subject": ""}
    ]
    assert delivered(stack, alice) == {}


def test_a_sealed_value_opens_only_where_it_was_stored(stack, tenant):
    expect(put(tenant, subject="alice"))
    expect(put(tenant, subject="bob"))
    stack.sql(
        """update paddock.secrets k set sealed = o.sealed from paddock.secrets o
           where k.tenant_id = %s and o.tenant_id = k.tenant_id and (k.subject, o.subject) = ('bob', 'alice')""",
        tenant.id,
    )
    refused = tenant.scope(subject="bob", secrets=["token"]).post("/commands", json={"command": "true"})
    assert "does not open" in problem(refused, 500, "internal")["detail"]


def test_a_change_is_answered_only_once_the_worker_has_it(stack, tenant):
    expect(put(tenant))
    scope = tenant.scope(secrets=["token"])
    scope.sh("true")
    rules = {"network": {"requests": [{"host": "api.test", "effect": "deny"}]}}
    for change in (
        lambda: put(tenant, value="next"),
        lambda: scope.patch(json=rules),
        lambda: tenant.patch("/v1/tenant", json=rules),
        lambda: tenant.delete("/v1/secrets/token"),
        lambda: scope.patch(json={"secrets": []}),
    ):
        with ThreadPoolExecutor() as pool:
            os.kill(stack.pid("worker"), signal.SIGSTOP)
            try:
                answer = pool.submit(change)
                eventually(lambda: not is_applied(stack, scope))
                expect(put(tenant, "unused"))  # which waits for nobody
                assert not answer.done()
            finally:
                os.kill(stack.pid("worker"), signal.SIGCONT)
            expect(answer.result())
        eventually(lambda: is_applied(stack, scope))


def test_a_use_is_recorded_once_and_erased_with_its_subject(stack, tenant):
    expect(put(tenant))
    expect(put(tenant, subject="alice"))
    scope = tenant.scope(subject="alice", secrets=["token"])
    scope.sh("true")
    batch = json.dumps(
        [
            scope.id,
            1,
            "",
            "api.test",
            443,
            "GET",
            "/a",
            200,
            True,
            "no_rules",
            "token",
            "",
            time.time_ns() // 1000,
        ]
    )
    for _ in range(2):
        stack.sql(
            "select paddock.report_requests(worker_id, scope_id, %s) from paddock.sandboxes where scope_id = %s",
            batch.encode(),
            scope.id,
        )

    def recorded():
        return stack.sql(
            "select status, verdict, secret from reporting.requests where scope_id = %s", scope.id
        )

    assert recorded() == [{"status": 200, "verdict": "allow", "secret": "token"}]
    listed = expect(tenant.get("/v1/secrets"))["items"]
    assert [each["subject"] for each in listed if each["last_used_at"]] == ["alice"]
    expect(tenant.delete("/v1/subjects/alice"), 204)
    eventually(lambda: not recorded())


def test_one_tenants_large_policies_do_not_crowd_out_anothers(stack, new_tenant):
    large, small = new_tenant(), new_tenant()
    scopes = [large.scope() for _ in range(8)] + [small.scope()]
    with psycopg.connect(stack.database_url) as connection:
        connection.execute(
            """update paddock.tenants set network = network || jsonb_build_object('deny', array[repeat('a', 1048576)])
               where id = %s""",
            [large.id],
        )
        connection.execute(
            """insert into paddock.sandboxes (tenant_id, scope_id, worker_id, state, applied_policy, idle_seconds)
               select tenant_id, s.id, w.id, 'live', -1, 600
               from paddock.scopes s, paddock.workers w where s.id = any (%s)""",
            [[scope.id for scope in scopes]],
        )
        sent = connection.execute(
            "select policy ->> 'tenant_id' from paddock.workers, unnest(paddock.sync_policies(id, false)) as policy"
        )
        tenants = [tenant for [tenant] in sent]
        connection.rollback()
    assert (tenants.count(large.id), tenants.count(small.id)) == (4, 1)
