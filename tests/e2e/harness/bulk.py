"""Fills a tenant with many scopes and commands, and counts the rows that requests then read."""

import hashlib
import json
from collections import Counter

import psycopg
from psycopg.types.json import Jsonb

from .programs import run

FILL = """
with made as (
    insert into paddock.scopes (tenant_id, thread_id, subject, image_id, profile, limits, network, idle_seconds)
    select tenant_id, 'bulk-' || n, 'user-' || n / 20, image_id, profile, limits || '{"disk_mb": 0}', network, 600
    from paddock.scopes, generate_series(%(first)s::int, %(last)s) as n where id = %(model)s returning *
), owners as (
    insert into paddock.owners (tenant_id, id, scope_id, thread_id, kind)
    select tenant_id, primary_owner_id, id, thread_id, 'primary' from made
), sandboxes as (
    insert into paddock.sandboxes (tenant_id, scope_id, worker_id, idle_seconds)
    select tenant_id, id, (select id from paddock.workers limit 1), idle_seconds from made
), disks as (
    insert into paddock.disks (tenant_id, id, kind, subject, worker_id, state)
    select tenant_id, id, 'disks', subject, (select id from paddock.workers limit 1), 'stored' from made
), commands as (
    insert into paddock.commands (tenant_id, scope_id, subject, owner_id, key_id, worker_id, command, interactive,
                                  timeout_seconds, max_output_bytes, state, exit_code, finished_at)
    select tenant_id, id, subject, primary_owner_id, id, id, 'true', true, 300, 0, 'exited', 0, now()
    from made, generate_series(1, 10)
), approvals as (
    insert into paddock.approvals (tenant_id, scope_id, subject, host, port, state, held_until)
    select tenant_id, id, subject, 'example.com', 443, 'expired', now() from made
), audit as (
    insert into paddock.audit (tenant_id, key_id, subject, scope_id, action, operation, resource, decision, reason)
    select tenant_id, id, subject, id, 'sandbox:execute', 'command_create', '', 'allow', ''
    from made, generate_series(1, 2)
), events as (
    insert into paddock.events (tenant_id, batch, id, xid, type, scope_id, subject, data)
    select tenant_id, 1, seq, pg_current_xact_id(), 'scope.created', id, subject, '{}' from made
)
update paddock.usage set scopes = scopes + (select count(*) from made)
where tenant_id = (select tenant_id from made limit 1)
"""
# What else each of those scopes has, for the tests of plans. Its snapshot has one pack, of ten blobs.
BELONGINGS = """
with made as (
    select * from paddock.scopes s where thread_id like 'bulk-%'
        and not exists (select from paddock.trees where id = s.id)
), subjects as (
    insert into paddock.subjects (tenant_id, name) select tenant_id, subject from made on conflict do nothing
), keys as (
    insert into paddock.keys (tenant_id, id, hash, role, subject, scope_id)
    select tenant_id, id, uuid_send(id), 'agent', subject, id from made
), leases as (
    insert into paddock.leases select tenant_id, id, primary_owner_id, '', now() + '1 day' from made
), services as (
    insert into paddock.services (tenant_id, scope_id, name, spec, shown, env, owner_id, key_id, interactive, due_at)
    select tenant_id, id, 'db', '{}', '', '{}', id, id, true, null from made
), contexts as (
    insert into paddock.contexts (tenant_id, scope_id, name, language, cwd)
    select tenant_id, id, 'r', 'r', '/' from made
), grants as (
    insert into paddock.grants (tenant_id, id, scope_id, approval_id, host, port)
    select a.tenant_id, made.id, made.id, a.id, host, port from made join paddock.approvals a on a.scope_id = made.id
), packs as (
    insert into paddock.packs (tenant_id, id, stored) select tenant_id, id, true from made
), blobs as (
    insert into paddock.blobs
    select tenant_id, id, n, 1, sha256((thread_id || ' ' || n)::bytea) from made, generate_series(0, 9) as n
), trees as (
    insert into paddock.trees (tenant_id, id, root, pages, counts)
    select tenant_id, id, '/workspace', sha256((thread_id || ' 0')::bytea), '{9}' from made
), refs as (
    insert into paddock.blob_refs select tenant_id, id, id, '{0,1,2,3,4,5,6,7,8,9}' from made
), holds as (
    insert into paddock.holds select tenant_id, primary_owner_id, id from made
), charged as (
    update paddock.usage u
    set stored_bytes = stored_bytes + 10 * (select count(*) from made where tenant_id = u.tenant_id)
), checkpoints as (
    insert into paddock.checkpoints (tenant_id, disk_id, automatic, taken_at)
    select tenant_id, id, true, now() from made
), templates as (
    insert into paddock.templates (tenant_id, subject, name, version, scope_id, image_id, profile, sudo, limits,
                                   network, may_widen, env, tree_id)
    select tenant_id, subject, thread_id, 1, id, image_id, profile, sudo, limits, network, true, '{}', id from made
), shares as (
    insert into paddock.shares (tenant_id, kind, scope_id, subject, key_id, port, public, expires_at)
    select tenant_id, 'preview', id, subject, id, 80, false, now() + '1 day' from made
), e2b_access as (
    insert into paddock.e2b_access (tenant_id, scope_id, key_id, owner_id, sealed, public)
    select tenant_id, id, id, primary_owner_id, '', false from made
), merges as (
    insert into paddock.merge_bases (tenant_id, scope_id, fork_id, tree_id, job_seq)
    select tenant_id, id, id, id, 0 from made
)
insert into paddock.snapshots (tenant_id, id, scope_id, subject, tree_id, config, record)
select tenant_id, primary_owner_id, id, subject, id, '{"limits": {}}', '{"bytes": 0, "entries": 9}' from made
"""
# So many more scopes like the one given, each with a key.
MORE_OF_A_SUBJECT = """
with made as (
    insert into paddock.scopes (tenant_id, thread_id, subject, image_id, profile, limits, network, idle_seconds)
    select tenant_id, gen_random_uuid(), subject, image_id, profile, limits || '{"disk_mb": 0}', network, 600
    from paddock.scopes, generate_series(1, %s) where id = %s returning *
), keys as (
    insert into paddock.keys (tenant_id, hash, role, subject, scope_id)
    select tenant_id, uuid_send(id), 'agent', subject, id from made
)
update paddock.usage set scopes = scopes + (select count(*) from made)
where tenant_id = (select tenant_id from made limit 1)
"""
CROWD = """
with owners as (
    insert into paddock.owners (tenant_id, scope_id, thread_id, kind)
    select tenant_id, id, '', 'subagent' from paddock.scopes, generate_series(1, 1000)
)
insert into paddock.commands (tenant_id, scope_id, owner_id, key_id, worker_id, command, interactive, timeout_seconds,
                              max_output_bytes, state, exit_code, finished_at)
select tenant_id, id, id, id, id, 'true', true, 300, 0, 'exited', 0, now()
from paddock.scopes, generate_series(1, 1000)
"""
ROWS_READ = """
select relname::text, pg_stat_get_xact_tuples_returned(oid) from pg_class where relnamespace = 'paddock'::regnamespace
"""


def fill(stack, model, first, last, analyze=True, belongings=False):
    """Adds scopes like `model`, numbered from first to last, each with ten commands."""
    with psycopg.connect(stack.database_url, autocommit=True) as connection:
        connection.execute(FILL, {"model": model.id, "first": first, "last": last})
        if belongings:
            connection.execute(BELONGINGS)
        if analyze:
            connection.execute("vacuum analyze")


def lookups(stack, model):
    """(operation, parameters, body) of requests that must cost the same at any size. They name old rows."""
    [old] = stack.sql(
        "select id from paddock.scopes where tenant_id = %s and thread_id = 'bulk-1'", model.client.id
    )
    ids = {
        table: stack.sql(
            f"select id from paddock.{table} where tenant_id = %s and scope_id = %s limit 1",
            model.client.id,
            old["id"],
        )[0]["id"]
        for table in ("commands", "approvals")
    }
    [subagent] = stack.sql(
        "insert into paddock.owners (tenant_id, scope_id, thread_id, kind)"
        " values (%s, %s, '', 'subagent') returning id::text",
        model.client.id,
        old["id"],
    )
    scope, subject = {"scope": old["id"]}, {"subject": "user-1"}
    run_true = {
        "id": ids["approvals"],
        "command": "true",
        "interactive": True,
        "timeout_seconds": 1,
        "max_output_bytes": 0,
    }
    lists = {
        "scope_list": [{}, subject, {"thread_id": "bulk-1"}, {"state": "deleting"}, {"after": "500"}],
        "command_list": [
            {},
            subject,
            {"state": "running"},
            {"state": "lost"},
            {"state": "exited"},
            subject | {"state": "lost"},
        ],
        "scope_command_list": [scope],
        "approval_list": [{}, subject, {"state": "pending"}, {"scope_id": old["id"]}],
        "audit_list": [{}, subject, {"scope_id": old["id"]}, {"decision": "deny"}, {"action": "lock:write"}],
        "event_list": [{}, subject, {"scope_id": old["id"]}, {"after": "now"}],
        "owner_list": [scope],
        "grant_list": [scope],
    }
    return [
        (operation, each | {"limit": 20}, None) for operation, filters in lists.items() for each in filters
    ] + [
        ("scope_get", scope, None),
        ("command_get", {"id": ids["commands"]}, None),
        ("approval_get", {"id": ids["approvals"]}, None),
        ("scope_create", {}, {"thread_id": "bulk-1", "subject": "user-0"}),
        ("scope_create", {}, {"thread_id": "new"}),
        ("command_create", scope, run_true),
        ("owner_delete", scope | {"id": subagent["id"]}, None),
        ("command_cancel", {"id": ids["commands"]}, {}),
        ("lease_put", scope, {"ttl_seconds": 1}),
        ("file_stat", scope, {}),
        ("lock_put", {"name": "workspace-cutover"}, {"operation_id": "x", "ttl_seconds": 1}),
        ("scope_stop", scope, {}),
        ("scope_delete", scope, {}),
    ]


def routes():
    return {
        route["operation"]: route
        for route in map(json.loads, run("paddock-server", "--routes").stdout.splitlines())
    }


def rows_read(stack, model, grow=None):
    """For each lookup and background call, the rows read of each table and index. Nothing is committed.

    `grow` is called after the session has made its plans, and before the rows are counted."""
    known, tenant_key = routes(), hashlib.sha256(model.client.key.encode()).hexdigest()
    [worker] = stack.sql(
        "select encode(key_hash, 'hex') as key_hash, url, capacity, images from paddock.workers"
    )
    calls = {
        f"{operation} {params} {body or ''}": (
            "call",
            {
                "key_hash": tenant_key,
                "route": known[operation],
                "params": params,
                "body": body,
                "resource": "",
            },
        )
        for operation, params, body in lookups(stack, model)
    }
    keep = dict.fromkeys(["output", "events", "idempotency", "egress", "commands", "audit"], 86400)
    exit_item = {"kind": "exit", "scope_id": model.id, "id": model.run("true")["id"], "state": "lost"}
    output_item = exit_item | {"kind": "output", "seq": 1, "stream": "stdout", "offset": 0, "size": 0}
    calls |= {
        "sync": ("worker_sync", {"key_hash": worker["key_hash"], "body": worker | {"sandboxes": []}}),
        "report": (
            "worker_report",
            {"key_hash": worker["key_hash"], "body": {"items": [output_item, exit_item]}},
        ),
        "ask": (
            "worker_ask",
            {
                "key_hash": worker["key_hash"],
                "body": {
                    "scope_id": model.id,
                    "command_id": exit_item["id"],
                    "host": "a.example",
                    "port": 443,
                    "interactive": True,
                },
            },
        ),
        "sweep": ("sweep", {"settled": True, "keep": keep}),
        "changes": ("changes", {}),
    }
    with psycopg.connect(stack.database_url) as connection:
        if grow:
            count_rows(connection, calls)
            grow()
        return count_rows(connection, calls)


def count_rows(connection, calls):
    counts = {}
    [settings] = connection.execute(
        "select setconfig from pg_db_role_setting where 'jit=off' = any (setconfig)"
    ).fetchone()
    for name, (function, request) in calls.items():
        for setting in settings[:-1]:  # as the server's login has them, but for the isolation level
            connection.execute("select set_config(%s, %s, true)", setting.split("=", 1))
        before = Counter(dict(connection.execute(ROWS_READ).fetchall()))
        [reply] = connection.execute(
            f"select reply from api.{function}(%s, null)", [Jsonb(request)]
        ).fetchone()
        assert not any((reply.get("more") or {}).get(key) for key in ("error", "failure", "failures")), (
            name,
            reply,
        )
        counts[name] = Counter(dict(connection.execute(ROWS_READ).fetchall())) - before
        connection.rollback()
    return counts
