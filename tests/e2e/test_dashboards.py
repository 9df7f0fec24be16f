"""The reporting views, their logins, and the queries that the docs and the Grafana dashboard ship."""

import json
import re

import psycopg
import pytest

from harness import ROOT, eventually, expect, role, sql

VIEWS = [
    "scopes",
    "sandboxes",
    "commands",
    "approvals",
    "grants",
    "egress",
    "authorization_decisions",
    "locks",
    "usage_daily",
    "usage_hourly",
    "webhooks",
]


def make_history(stack, name):
    """A tenant with a row in every view. Nothing is ever allowed, so nothing is looked up or dialled."""
    tenant = stack.tenant(network={"hold_seconds": 0})
    scope = tenant.scope(subject=name, env={"TOKEN": "hidden-variable"})
    scope.run("echo hidden-$((1 + 1))-output; wget -q -O- http://one.test; wget -q -O- http://two.test")
    approval = expect(tenant.get("/v1/approvals?state=pending"))["items"][0]
    expect(tenant.post(f"/v1/approvals/{approval['id']}/decision", json={"decision": "allow_sandbox"}))
    expect(tenant.with_key(role="viewer").delete(scope.path), 403)
    expect(tenant.put("/v1/locks/job", json={"operation_id": "hidden-operation", "ttl_seconds": 600}))
    eventually(lambda: stack.sql("select 1 from reporting.egress where tenant_id = %s", tenant.id))
    eventually(lambda: stack.sql("select 1 from reporting.usage_hourly where tenant_id = %s", tenant.id))
    expect(
        tenant.post("/v1/webhooks", json={"url": "http://hook.localhost/hidden-token", "types": ["none.*"]})
    )
    return tenant


def login(stack, *arguments):
    made = stack.cli("dashboard-user", "create", *arguments)
    assert made.returncode == 0, made.stderr
    return re.search(r"postgresql://\S+", made.stdout)[0]


@pytest.fixture(scope="module")
def tenants(stack):
    made = make_history(stack, "alice"), make_history(stack, "bob")
    yield made
    for tenant in made:
        expect(stack.operator.delete(f"/v1/tenants/{tenant.id}"))


@pytest.fixture(scope="module")
def url(stack, tenants):
    return login(stack, "--tenant", tenants[0].name)


def test_a_login_sees_its_tenant_or_all_and_no_secret(stack, tenants, url):
    everyone = login(stack)
    for view in VIEWS:
        query = f"select * from reporting.{view}"
        assert {row["tenant_id"] for row in sql(url, query)} == {tenants[0].id}, view
        rows = sql(everyone, query)
        assert {row["tenant_id"] for row in rows} >= {tenant.id for tenant in tenants}, view
        assert not re.search("hidden-(variable|2-output|operation|token)", str(rows))
    assert sql(url, "select sandboxes, leaving from reporting.workers") == [
        {"sandboxes": 1, "leaving": False}
    ]
    expect(stack.operator.post("/v1/enrolment-tokens", json={"name": "nodes"}), 201)
    assert sql(everyone, "select name from reporting.enrolment_tokens") == [{"name": "nodes"}]
    assert sql(url, "table reporting.enrolment_tokens") == []


def test_no_sql_reaches_further(tenants, url):
    other = tenants[1].id
    writable = "set default_transaction_read_only = off; commit; "
    for statement in [
        "table paddock.keys",
        "table paddock.dashboard_logins",
        "select * from api.hello('{}', null)",
        f"set role {role(url, 'reporting')}",
        "set session authorization postgres",
        "select pg_advisory_lock(1, 1)",
        "create temporary table t ()",
        "create function pg_temp.peek(text) returns boolean language sql cost 0.001 return true",
        "create table reporting.t ()",
        "delete from reporting.commands",
        "set row_security = off; table reporting.scopes",
    ]:
        with pytest.raises(psycopg.errors.InsufficientPrivilege):
            sql(url, writable + statement)
    rows = sql(url, f"set paddock.tenant = '{other}'; select distinct tenant_id from reporting.commands")
    assert rows == [{"tenant_id": tenants[0].id}]
    # A condition that fails on another tenant's row would give it away in its error.
    assert (
        sql(url, "select 1 from reporting.scopes where (case subject when 'bob' then subject end)::int = 1")
        == []
    )
    assert sql(url, "select 1 from pg_stats where schemaname = 'paddock'") == []
    assert (
        sql(
            url,
            "select 1 from pg_stat_activity where query ~ 'listen paddock_[0-9a-f]'and pid <> pg_backend_pid()",
        )
        == []
    )


def test_the_documented_queries_answer(tenants, url):
    unsaved = tenants[0].scope()
    unsaved.run("sleep 600", background=True)
    unsaved.sh("touch file")
    queries = re.findall(r"```sql\n(.*?)```", (ROOT / "docs/dashboards.md").read_text(), re.S)
    assert len(queries) == 6
    for query in queries:
        assert sql(url, query), query


def test_the_grafana_dashboards_queries_answer(url):
    panels = json.loads((ROOT / "deploy/grafana.json").read_text())["panels"]
    assert panels
    for panel in panels:
        query = re.sub(
            r"\$__timeFilter\((\w+)\)",
            r"\1 between now() - interval '6 hours' and now()",
            panel["targets"][0]["rawSql"],
        )
        query = re.sub(
            r"\$__timeGroupAlias\((\w+), \$__interval\)",
            r'floor(extract(epoch from \1) / 60) * 60 as "time"',
            query,
        )
        assert sql(url, query), panel["title"]


def test_a_logins_open_transaction_does_not_hold_up_the_feed(stack, tenants, tenant):
    with psycopg.connect(login(stack, "--tenant", tenants[0].name)) as dashboard:
        dashboard.execute("select pg_current_xact_id()")
        scope = tenant.scope()
        assert expect(tenant.get("/v1/events?wait=20"))["items"][0]["scope_id"] == scope.id


def test_no_advisory_lock_holds_up_a_call_or_the_sweep(stack, new_tenant):
    """Only a superuser can withhold advisory locks from a dashboard's login."""
    tenant = new_tenant(quotas={"max_running_commands": 1, "max_running_sandboxes": 1})
    with psycopg.connect(stack.database_url) as holder:
        holder.execute(
            """select pg_advisory_xact_lock(hashtext('sweep'), 0),
                      pg_advisory_xact_lock(hashtext(kind), hashtext(id::text))
               from unnest('{gate,commands,sandboxes,capacity,roles,locks}'::text[]) as kind,
                    (select %s::uuid union select id from paddock.workers) as holders (id)""",
            [tenant.id],
        )
        tenant.scope().sh("true")
        expect(tenant.put("/v1/roles/r", json={}))
        tenant.scope(ttl_seconds=1)
        eventually(lambda: expect(tenant.get("/v1/scopes?state=deleted"))["items"])
        expect(tenant.put("/v1/locks/workspace-cutover", json={"operation_id": "o", "ttl_seconds": 1}))
    assert (
        stack.sql(
            "select proname from pg_proc where pronamespace::regnamespace::text in ('paddock', 'op', 'api')"
            " and concat(prosrc, pg_get_function_sqlbody(oid)) ~ 'pg_(try_)?advisory'"
        )
        == []
    )
