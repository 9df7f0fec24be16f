"""Statistics that were taken before the tables grew mislead no routine into reading them whole.

These tests call the routines on a database with no server, so that nothing else changes it or its statistics."""

import hashlib
import re
import uuid
from collections import Counter
from types import SimpleNamespace

import psycopg
import pytest
from psycopg.types.json import Jsonb

from harness import bulk, run, sql

SCOPES = 400
FEW = 300  # rows; each table that grows has at least SCOPES
LAST_SUBJECT = f"user-{SCOPES // 20}"  # who has one scope
KEEP = dict.fromkeys(["output", "events", "idempotency", "egress"], 86400)
IMAGE = "sha256:" + "0" * 64
INSTALLATION = f"""
select paddock.add_operator_key('00'), paddock.add_worker('worker', '01');
update paddock.workers set url = 'http://worker.test', capacity = 9, images = '{{{IMAGE}}}', seen_at = now() + '1 day';
insert into paddock.images (name, source, digest, state, default_since) values ('image', '', '{IMAGE}', 'ready', now());
do $$
declare
    relation regclass;
begin
    for relation in select oid from pg_class where relnamespace = 'paddock'::regnamespace and relkind = 'r' loop
        execute format('alter table %s set (autovacuum_enabled = off)', relation);
    end loop;
end
$$
"""
# One scope has a long history, and its subject many scopes.
HISTORY = """
with scope as (
    select *, n from paddock.scopes, generate_series(1, %s) as n where id = %s
), owners as (
    insert into paddock.owners (tenant_id, scope_id, thread_id, kind, retired_at)
    select tenant_id, id, '', 'subagent', now() from scope
)
insert into paddock.commands (tenant_id, scope_id, subject, owner_id, key_id, worker_id, command, interactive,
                              timeout_seconds, max_output_bytes, state, exit_code, finished_at)
select tenant_id, id, subject, id, id, id, 'true', true, 300, 0, 'exited', 0, now() from scope
"""
# The commands have been counted, and each scope has an hour of usage and a sample. No midnight makes them all due.
METERED = """
with hours as (
    insert into paddock.usage_hours (tenant_id, scope_id, hour, subject, image)
    select tenant_id, id, date_trunc('hour', now()), subject, '' from paddock.scopes
), samples as (
    insert into paddock.samples select tenant_id, id, 1, now(), 0, 0, 0, 0, 0 from paddock.scopes
)
insert into paddock.meters (tenant_id, scope_id, last_command, next_day)
select tenant_id, id, (select max(seq) from paddock.commands), now() + interval '1 day' from paddock.scopes
"""
# States that are rare while the statistics are taken become common.
BACKLOG = """
with asking as (
    update paddock.approvals set state = 'pending' where tenant_id = %(tenant)s
)
insert into paddock.scopes (tenant_id, thread_id, image_id, profile, limits, network, idle_seconds, state, deleted_at)
select tenant_id, '', image_id, profile, limits, network, 0, 'deleting', now() from paddock.scopes
where tenant_id = %(tenant)s
"""
ROUTES = bulk.routes()


class Session:
    """Calls the routines as a server does, and notes the most rows that each kind of call has read."""

    def __init__(self, connection, settings):
        self.connection, self.read = connection, {}
        for setting in settings:
            connection.execute("select set_config(%s, %s, false)", setting.split("=", 1))
        connection.commit()

    def rows(self):
        rows = Counter(dict(self.connection.execute(bulk.ROWS_READ).fetchall()))
        del rows["actions"]  # a constant, which is read when a session makes its plans
        return rows

    def deleting(self):
        rows = self.connection.execute(
            "select scope_id::text from paddock.sandboxes where state = 'deleting'"
        )
        return [scope for [scope] in rows]

    def api(self, name, function, request, data=None):
        before = self.rows()
        query = f"select reply from api.{function}(%s, %s)"
        [reply] = self.connection.execute(query, [Jsonb(request), data]).fetchone()
        assert "error" not in (reply.get("more") or {}), (name, reply)
        self.read[name] = max(self.rows() - before, self.read.get(name, Counter()), key=Counter.total)
        return reply

    def call(self, key, operation, body=None, **params):
        request = {
            "key_hash": key,
            "route": ROUTES[operation],
            "params": params,
            "body": body,
            "resource": "",
        }
        return self.api(" ".join([operation, *params]), "call", request)

    def worker(self, function, data=None, **body):
        name = f"{function} {body.get('op', '')}"
        return self.api(name, function, {"key_hash": "01", "body": body}, data)["body"]

    def new_tenant(self):
        key = uuid.uuid4().hex
        tenant = self.call("00", "tenant_create", {"name": key}, new_key_hash=key)["body"]
        scope = self.call(key, "scope_create", {"thread_id": "first", "subject": "ann"})["body"]
        self.connection.commit()
        return SimpleNamespace(key=key, tenant_id=tenant["id"], id=scope["id"])


def digests(*names):
    return b"".join(hashlib.sha256(name.encode()).digest() for name in names)


def use_a_scope(session, model):
    def call(operation, body=None, **params):
        return session.call(model.key, operation, body, **params)["body"]

    command = {"id": str(uuid.uuid4()), "scope_id": model.id}
    limits = {"interactive": True, "timeout_seconds": 1, "max_output_bytes": 9}
    body = {"id": command["id"], "command": "true"} | limits
    stamp = session.call(model.key, "command_create", body, scope=model.id)["more"]["stamp"]
    warm = {"key_hash": model.key, "params": {"scope": model.id}, "resource": "", "stamp": stamp}
    session.api("warm", "calls", {"calls": [warm | {"route": ROUTES["file_stat"]}]})
    asked = session.worker("worker_ask", scope_id=model.id, command_id=command["id"], host="a.test", port=443)
    hold = {"approval_id": asked["approval_id"], "command_id": None, "seconds_left": 5}
    session.worker("worker_report", items=[{"kind": "holds", "scope_id": model.id, "holds": [hold]}])
    call("approval_decide", {"decision": "allow_sandbox"}, id=asked["approval_id"])
    call("grant_delete", id=call("grant_list", scope=model.id)["items"][0]["id"])
    secret = {"sealed": "", "hosts": ["a.test"], "header": "A", "subject": "ann"}
    rules = {"requests": [{"host": "a.test", "effect": "prompt"}]}
    call("secret_put", secret, name="git")
    call("scope_update", {"secrets": ["git"], "network": rules}, scope=model.id)
    session.api("policy_behind", "policy_behind", {"tenant_id": model.tenant_id, "scope_id": model.id})
    request = {
        "scope_id": model.id,
        "host": "a.test",
        "port": 443,
        "method": "GET",
        "path": "/",
        "interactive": True,
    }
    held = session.worker("worker_ask", **request)["approval_id"]
    call("approval_decide", {"decision": "allow_once"}, id=held)
    assert session.worker("worker_ask", **request, approval_id=held)["outcome"] == "once"
    call("secret_delete", name="git", subject="ann")
    call("lease_put", {"ttl_seconds": 1}, scope=model.id)
    call("lease_delete", scope=model.id)
    for function in "cancellation_put", "cancellation_find":
        session.api(function, function, {"tenant_id": model.tenant_id, "name": command["id"], "seconds": 1})
    call("service_put", {"command": "true", "shown": "true"}, scope=model.id, name="web")
    [service] = session.worker("worker_services", scope_id=model.id, fresh=False)["runs"]
    service = {"id": service["id"], "scope_id": model.id}
    session.worker(
        "worker_report", items=[service | {"kind": "ready"}, service | {"kind": "exit", "state": "lost"}]
    )
    for state in "failed", "lost":
        cell = {"id": str(uuid.uuid4()), "scope_id": model.id}
        call("cell_create", {"id": cell["id"], "command": "1"} | limits, scope=model.id)
        session.worker("worker_report", items=[cell | {"kind": "exit", "state": state}])
    call("context_list", scope=model.id)
    for operation in "context_get", "context_restart", "context_delete":
        call(operation, scope=model.id, name="python")
    call("service_list", scope=model.id)
    call("service_delete", scope=model.id, name="web")
    call("scope_get", scope=model.id)
    call("lock_put", {"operation_id": "o", "ttl_seconds": 1}, name="job")
    session.worker("worker_sync", url="http://worker.test", capacity=9, images=[IMAGE], sandboxes=[])
    output = {"kind": "output", "seq": 1, "stream": "stdout", "offset": 0, "size": 1}
    session.worker(
        "worker_report", b"x", items=[command | output, command | {"kind": "exit", "state": "lost"}]
    )
    used = {"kind": "usage", "scope_id": model.id, "run": "r", "at": 1e9, "seconds": 5, "awake": True}
    used |= dict.fromkeys(["memory_mb_seconds", "memory_bytes", "cache_bytes", "cpu_seconds"], 1)
    session.worker("worker_report", items=[used])
    assert call("scope_metrics", scope=model.id, limit=5)["items"]
    assert call("usage_list", scope_id=model.id, group_by="hour")["items"]
    call("usage_list", subject="nobody")
    call("command_get", id=command["id"])
    call("command_events", id=command["id"], after=0)
    owner = call("owner_create", {"thread_id": "t", "kind": "subagent"}, scope=model.id)
    call("owner_delete", scope=model.id, id=owner["id"])
    key = call("key_create", {"role": "agent", "scope_id": model.id}, new_key_hash=uuid.uuid4().hex)
    call("key_delete", id=key["id"])
    call("scope_update", {"limits": {"pids": 9}, "network": {"mode": "none"}}, scope=model.id)
    call("scope_create", {"thread_id": "first", "subject": "ann"})
    call("subject_get", subject="ann")
    for kind in "scope", "command", "approval", "audit", "event", "key", "snapshot":
        call(f"{kind}_list", limit=5)
        call(f"{kind}_list", limit=5, subject="user-1")
        call(f"{kind}_list", limit=5, subject="nobody")
        if kind != "scope":
            call(f"{kind}_list", limit=5, scope_id=str(uuid.uuid4()))
    call("approval_list", limit=5, order="decided")
    for kind in "scope", "command", "audit":
        call(f"{kind}_list", limit=5, thread_id="first")
    call("scope_list", limit=5, scope_id=model.id)
    call("audit_list", limit=5, scope_id_prefix=model.id[:8])
    call("audit_list", limit=5, key_id_prefix=key["id"][:8])
    call("command_list", limit=5, thread_id="nobody's")
    call("command_list", limit=5, nonzero_exit=True)
    call("command_list", limit=5, started_since="2999-01-01T00:00:00Z")
    call("command_list", limit=5, started_before="2000-01-01T00:00:00Z")
    for kind, state in (
        ("scope", "deleting"),
        ("command", "running"),
        ("command", "lost"),
        ("approval", "pending"),
    ):
        call(f"{kind}_list", limit=5, state=state)


def use_snapshots(session, model):
    def call(operation, body=None, **params):
        return session.call(model.key, operation, body, **params)

    def work(job, scope, op, data=None, **body):
        return session.worker("worker_snapshot", data, op=op, scope_id=scope, job_id=job, **body)

    blobs = digests("bulk-1 1", "new", "page")
    job = call("snapshot_create", {"path": "/workspace"}, scope=model.id)["more"]["job_id"]
    assert work(job, model.id, "commit", blobs[64:]) == {"unknown": True}
    work(job, model.id, "claim", blobs)
    pack = work(job, model.id, "reserve", blobs[32:], sizes=[1, 1])
    work(job, model.id, "stored", key=pack["upload"])
    work(job, model.id, "commit", blobs[64:], counts=[2], facts={"bytes": 2, "entries": 2})
    call("snapshot_entries", id=job)
    fork = call("scope_create", {"thread_id": "fork", "from_snapshot": job})["body"]["id"]
    merge = call("scope_merge", {"from_scope": fork, "dry_run": False}, scope=model.id)["more"]["job_id"]
    work(merge, fork, "tree", tree=job)
    assert len(work(merge, fork, "locate", blobs[32:], tree=job)["places"]) == 2
    work(merge, fork, "commit", blobs[64:])
    work(merge, model.id, "merge_trees")
    work(merge, model.id, "applied")
    session.worker("worker_snapshot", op="bases", trees=[job])
    session.api("job_end", "snapshot_job_end", {"tenant_id": model.tenant_id, "job_id": merge})
    call("scope_delete", scope=fork)
    session.worker("worker_report", items=[{"kind": "deleted", "scope_id": fork}])
    call("snapshot_delete", id=job)


def use_checkpoints(session, model):
    def call(operation, body=None, **params):
        return session.call(model.key, operation, body, **params)

    def ask(op, data=None, **body):
        return session.worker("worker_snapshot", data, op=op, scope_id=model.id, **body)

    page = digests("a disk")
    ask("open", has_file=True, writes=True, launches=False)
    taken = call("checkpoint_create", {}, scope=model.id)["body"]["id"]
    job = ask("save", has_file=True, sealed=True, was_open=True)["job_id"]
    ask("claim", page, job_id=job)
    assert ask("commit", page, job_id=job, counts=[1], facts={"size_bytes": 1})["current"]
    call("checkpoint_list", scope=model.id)
    call("scope_restore", {"checkpoint_id": taken}, scope=model.id)
    ask("fetched", revision=ask("open", has_file=False, writes=True, launches=True)["fetch"]["revision"])
    call("checkpoint_delete", id=taken)


def use_templates(session, model):
    def call(operation, body=None, **params):
        return session.call(model.key, operation, body, **params)

    order = call("template_create", {"name": "base", "from_scope": model.id})["body"]
    made, subject = order["id"], order["subject"]

    def ask(op, data=None, **body):
        return session.worker("worker_snapshot", data, op=op, scope_id=made, **body)

    job, page = ask("template_begin")["job_id"], digests("a template")
    ask("claim", page, job_id=job)
    ask("commit", page, job_id=job, counts=[1], facts={"size_bytes": 1, "entries": 1})
    ask("templates_ahead", trees=[])
    ask("bases", trees=[job])
    call("template_list", limit=5)
    call("template_list", private=True, limit=5)
    call("template_list", name="base", usable=True, subject=subject)
    call("template_get", template="base", subject=subject)
    call("template_delete", template=made)


def use_shares(session, model):
    def call(operation, body=None, **params):
        return session.call(model.key, operation, body, **params)

    def function(name, **params):
        route = ROUTES["port_open"] | {"function": name}
        return session.api(
            name, "call", {"key_hash": model.key, "route": route, "params": params, "resource": ""}
        )

    bodies = {"preview": {"port": 80, "public": False}, "link": {"path": "/file", "method": "GET"}}
    for kind, body in bodies.items():
        made = call(f"{kind}_create", body | {"expires_seconds": 60}, scope=model.id)["body"]["id"]
        call(f"{kind}_list", scope=model.id)
        call(f"{kind}_get", id=made)
        session.api("share_find", "share_find", {"id": made, "kind": kind})
        call(f"{kind}_delete", id=made)
    function("port_admit", scope=model.id)
    function("e2b_access_put", scope=model.id, sealed="", like=model.id)
    session.api("e2b_ports_find", "e2b_ports_find", {"scope": model.id, "acting": {"key_hash": model.key}})
    for request in {"scope": model.id}, {}:
        session.api("e2b_access_list", "e2b_access_list", request)


def use_webhooks(session, model):
    def call(operation, body=None, **params):
        return session.call(model.key, operation, body, **params)["body"]

    def step(**more):
        request = claim | {"go_on": True, "lease_seconds": 9, "give_up_seconds": 9} | more
        return session.api("webhook_step", "webhook_step", request)["more"]

    made = {"id": str(uuid.uuid4()), "url": "", "host": "a.test", "sealed": ""}
    hook = call("webhook_create", {"types": ["webhook.*"]}, webhook=made)["id"]
    request = {"most": 9, "failing_too": True, "lease_seconds": 9}
    [claim] = session.api("webhook_claim", "webhook_claim", request)["more"]["claims"]
    assert not step(attempt={"event": step()["next"]["event"], "status": 200, "seconds": 1})
    assert call("webhook_deliveries", id=hook)["items"] and call("webhook_list")["items"]
    call("webhook_update", {"enabled": False}, id=hook)
    call("webhook_delete", id=hook)


def tour(session, model):
    """The calls that read too much. Nothing is committed."""
    session.read = {}
    use_a_scope(session, model)
    use_snapshots(session, model)
    use_checkpoints(session, model)
    use_templates(session, model)
    use_shares(session, model)
    use_webhooks(session, model)
    session.call(model.key, "subject_put", {}, subject=LAST_SUBJECT)
    session.call(model.key, "subject_delete", subject=LAST_SUBJECT)
    session.worker(
        "worker_report", items=[{"kind": "deleted", "scope_id": scope} for scope in session.deleting()]
    )
    session.call(model.key, "event_list", after="now")
    session.call("00", "enrolment_token_create", {"name": "nodes"}, new_key_hash="02")
    session.api(
        "worker_enrol", "worker_enrol", {"key_hash": "02", "body": {"name": "new", "key_hash": "3" * 64}}
    )
    for _ in range(2):
        session.api("sweep", "sweep", {"settled": True, "keep": KEEP})
    session.api("sweep_packs", "sweep_packs", {})
    session.api("store_chores", "store_chores", {"chores": []})
    session.api("changes", "changes", {})
    session.worker("worker_sync", url="", capacity=9, images=[IMAGE], leaving={"force": True})
    session.call(model.key, "scope_delete", scope=model.id)
    session.connection.rollback()
    return {name: dict(rows.most_common(2)) for name, rows in session.read.items() if rows.total() > FEW}


@pytest.fixture
def database(postgres):
    url, login = postgres.database(), f"server_{uuid.uuid4().hex}"
    assert run("paddock", "migrate", env={"PADDOCK_DATABASE_URL": url}).returncode == 0
    sql(url, f"{INSTALLATION}; create role {login}; select paddock.allow_server('{login}')")
    [role] = sql(url, "select setconfig from pg_db_role_setting where setrole = %s::regrole", login)
    return SimpleNamespace(database_url=url, settings=role["setconfig"])


@pytest.mark.parametrize("analyzed_with", [None, 0, 1, 3], ids=lambda tenants: f"{tenants} tenants")
def test_no_call_reads_more_when_the_tables_have_outgrown_their_statistics(database, analyzed_with):
    url = database.database_url
    with psycopg.connect(url) as first, psycopg.connect(url) as second:
        early = Session(first, database.settings)
        for _ in range(analyzed_with or 0):
            bulk.fill(database, early.new_tenant(), 1, 1, analyze=False, belongings=True)
        if analyzed_with is not None:
            sql(url, "vacuum analyze")
        model = early.new_tenant()
        tour(early, model)
        bulk.fill(database, model, 1, SCOPES, analyze=False, belongings=True)
        sql(url, HISTORY, SCOPES, model.id)
        sql(url, METERED)
        first.execute(BACKLOG, {"tenant": model.tenant_id})
        first.commit()
        late = Session(second, database.settings)
        excess = [
            f"planned {when}: {call}"
            for when, session in [("early", early), ("late", late)]
            for call in tour(session, model).items()
        ]
        assert not excess, "\n".join(excess)


@pytest.mark.parametrize("analyzed", ["never", "before", "after"])
def test_the_sync_and_the_sweep_do_not_read_sandboxes_that_need_nothing(database, analyzed):
    url = database.database_url
    with psycopg.connect(url) as connection:
        session = Session(connection, database.settings)
        model = session.new_tenant()

        def second():
            session.read = {}
            answer = session.worker("worker_sync", url="", capacity=9, images=[IMAGE], busy=[model.id])
            session.api("sweep", "sweep", {"settled": True, "keep": KEEP})
            connection.commit()
            return answer

        if analyzed == "before":
            sql(url, "vacuum analyze")
        second()
        bulk.fill(database, model, 1, SCOPES, analyze=False)
        sql(url, "update paddock.sandboxes set state = 'live'")
        second()
        sql(url, "vacuum analyze" if analyzed == "after" else "vacuum")
        assert second()["network"] == []
        for rows in session.read.values():
            assert rows.total() < SCOPES / 4, rows.most_common(3)
        sql(url, "update paddock.tenants set policy_revision = 1")
        assert len(second()["network"]) == SCOPES


def test_offboarding_and_each_of_its_batches_read_no_more_for_more_scopes(database):
    def offboard(session, scopes):
        model = session.new_tenant()
        sql(database.database_url, bulk.MORE_OF_A_SUBJECT, scopes, model.id)
        session.read = {}
        session.call(model.key, "subject_delete", subject="ann")
        before = session.rows()
        session.connection.execute("select paddock.sweep_offboardings('-infinity')")  # one batch
        batch = session.rows() - before
        session.connection.rollback()
        return session.read["subject_delete subject"].total(), batch.total()

    with psycopg.connect(database.database_url) as connection:
        session = Session(connection, database.settings)
        few, many = offboard(session, 100), offboard(session, 2000)
    assert many[0] < 1.5 * few[0] and many[1] < 1.5 * few[1], (few, many)


def test_narrowing_rules_takes_steps_in_proportion_to_their_number(database):
    """auto_explain reports each query that runs, with the rows that each part of it handled."""

    def rows_handled(count):
        old = {
            "allow": [f"*.h{n}.test" for n in range(count)],
            "deny": [f"a.d{n}.test:22" for n in range(count)],
        }
        new = {
            "allow": [f"a.h{n}.test:443" for n in range(count)],
            "deny": [f"*.d{n}.test" for n in range(count)],
        }
        plans = []
        with psycopg.connect(database.database_url) as connection:
            connection.add_notice_handler(lambda notice: plans.append(notice.message_primary))
            connection.execute("load 'auto_explain'")
            for setting in (
                "log_min_duration = 0",
                "log_analyze = on",
                "log_nested_statements = on",
                "log_level = notice",
            ):
                connection.execute(f"set auto_explain.{setting}")
            assert connection.execute(
                "select paddock.widening(%s, %s)", [Jsonb(old), Jsonb(new)]
            ).fetchone() == (None,)
        found = re.findall(
            r"rows=(\d+) loops=(\d+)\)(?:\n.*Filter: .*\n.*Removed by Filter: (\d+))?", "\n".join(plans)
        )
        return sum((int(rows) + int(removed or 0)) * int(loops) for rows, loops, removed in found)

    assert 400 <= rows_handled(200) < 2.5 * rows_handled(100)
