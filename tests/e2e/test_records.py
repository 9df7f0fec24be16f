"""The feed of events, retention, and removing all that a subject or a tenant stored."""

from concurrent.futures import ThreadPoolExecutor

import psycopg

from harness import bulk, events, eventually, expect, problem


def feed(client, **params):
    return expect(client.get("/v1/events", params=params))


def rows_that_mention(stack, text):
    """By table; bytea shows as hex."""
    tables = stack.sql(
        "select relname from pg_class where relnamespace = 'paddock'::regnamespace and relkind = 'r'"
    )
    query = "select 1 from paddock.{} t where strpos(t::text, %s) > 0 or strpos(t::text, %s) > 0 limit 1"
    return {
        table["relname"]
        for table in tables
        if stack.sql(query.format(table["relname"]), text, text.encode().hex())
    }


def test_the_feed_misses_nothing_when_transactions_commit_out_of_order(stack, tenant):
    emit = "select paddock.emit(%s, %s, null, null, '{}')"
    cursor = feed(tenant)["next"]
    with psycopg.connect(stack.database_url) as slow, ThreadPoolExecutor() as pool:
        slow.execute(emit, [tenant.id, "scope.slow"])
        tenant.scope()  # it has the later id, and commits first
        early = feed(tenant, after=cursor)
        assert [event["type"] for event in early["items"]] == ["scope.created"]
        waiting = pool.submit(feed, tenant, after=early["next"], wait=60)
        slow.commit()
    assert [event["type"] for event in waiting.result()["items"]] == ["scope.slow"]
    assert feed(tenant, after=cursor)["items"] == early["items"] + waiting.result()["items"]


def test_an_open_transaction_holds_up_no_feed(stack, tenant, new_tenant):
    other = new_tenant()
    with psycopg.connect(stack.database_url) as stuck:
        stuck.execute("select paddock.emit(%s, 'scope.stuck', null, null, '{}')", [other.id])
        tenant.scope()
        cursor = feed(tenant, after="now")["next"]
        scope = tenant.scope()
        assert [event["scope_id"] for event in feed(tenant, after=cursor)["items"]] == [scope.id]
        stuck.rollback()


def test_a_cursor_that_a_restore_has_undone_is_refused(stack, tenant):
    tenant.scope()
    kept = feed(tenant)["next"]
    [backup] = stack.sql("select last_batch from paddock.feeds where tenant_id = %s", tenant.id)
    tenant.scope()
    undone = feed(tenant, after=kept)["next"]
    for statement in [
        "delete from paddock.events where batch > %s and tenant_id = %s",
        "update paddock.feeds set last_batch = %s where tenant_id = %s",
    ]:
        stack.sql(statement, backup["last_batch"], tenant.id)
    problem(tenant.get("/v1/events", params={"after": undone}), 409, "conflict")
    later = tenant.scope()
    assert [event["scope_id"] for event in feed(tenant, after=kept)["items"]] == [later.id]
    problem(tenant.get("/v1/events", params={"after": undone}), 409, "conflict")


def test_a_reader_that_follows_its_cursor_sees_each_racing_change_once(tenant):
    with ThreadPoolExecutor(12) as pool:
        making = [pool.submit(tenant.scope) for _ in range(60)]
        seen, page = [], {"next": ""}
        while len(seen) < 60:
            page = feed(tenant, after=page["next"], wait=60, limit=7)
            assert page["items"]
            seen += [event["scope_id"] for event in page["items"]]
    assert sorted(seen) == sorted(made.result().id for made in making)


def test_a_cursor_from_the_future_is_refused(tenant):
    problem(tenant.get("/v1/events?after=999999999999-0"), 409, "conflict")


def test_the_feed_streams_and_resumes(tenant, scope):
    stream = {"Accept": "text/event-stream"}
    with tenant.stream("GET", "/v1/events", headers=stream) as response:
        first = next(events(response))
    assert (first.event, first.data["scope_id"]) == ("scope.created", scope.id)
    with tenant.stream("GET", "/v1/events", headers=stream | {"Last-Event-ID": first.id}) as response:
        command = scope.run("true")
        second = next(events(response))
    assert (second.event, second.data["data"]["id"]) == ("command.finished", command["id"])


def test_offboarding_a_subject_leaves_only_the_audit_rows(stack, tenant):
    alice = tenant.with_key(role="agent", subject="alice")
    scope = alice.scope(thread_id="private-thread", metadata={"note": "private-note"}, memories=True)
    command = scope.run("echo private-text | tee /memories/m")
    scope.run("sleep 600 # private-running", background=True)
    others = tenant.scope(subject="bob")
    kept = others.run("echo kept")
    [memories] = stack.sql("select id from paddock.memories where tenant_id = %s", tenant.id)
    assert rows_that_mention(stack, "private-") >= {"scopes", "commands", "command_events"}

    expect(tenant.delete("/v1/subjects/alice"), 204)
    problem(alice.get("/v1/scopes"), 401, "unauthenticated")
    assert "private-text" not in tenant.get(f"/v1/commands/{command['id']}").text
    eventually(
        lambda: (
            not rows_that_mention(stack, "private-t")
            | rows_that_mention(stack, "private-note")
            | rows_that_mention(stack, "private-running")
        )
    )
    eventually(lambda: not stack.traces(scope.id) + stack.traces(memories["id"]))
    assert expect(tenant.get("/v1/audit?subject=alice"))["items"]
    assert others.wait(kept)["stdout"] == "kept\n"
    assert tenant.scope(subject="alice", memories=True).sh("ls /memories") == ""


def test_offboarding_ends_access_before_the_background_work_is_done(stack, tenant):
    def listed(what):
        return [item["id"] for item in expect(tenant.get(f"/v1/{what}?subject=alice"))["items"]]

    first = tenant.scope(subject="alice")
    stack.sql(bulk.MORE_OF_A_SUBJECT, 150, first.id)
    old, parked = tenant.scope(subject="alice", thread_id="t", memories=True), tenant.scope(subject="alice")
    running = old.run("echo old >/memories/m; sleep 600", background=True)
    snapshot = expect(parked.post("/snapshots", json={}))
    fork = tenant.scope(from_snapshot=snapshot["id"])
    key, others = tenant.with_key(role="agent", subject="alice"), tenant.scope()

    with stack.sweep_held():
        expect(tenant.delete("/v1/subjects/alice"), 204)
        assert stack.sql("select state from paddock.scopes where id = %s", old.id) == [{"state": "active"}]
        problem(key.get("/v1/scopes"), 401, "unauthenticated")
        assert listed("scopes") == listed("keys") == listed("snapshots") == []
        for answer in [
            old.get(),
            old.post("/commands", json={"command": "true"}),
            others.post("/merge", json={"from_scope": fork.id}),
            tenant.post("/v1/keys", json={"role": "agent", "scope_id": old.id}),
        ]:
            problem(answer, 410, "scope_deleted")
        for answer in [
            tenant.get(f"/v1/commands/{running['id']}"),
            tenant.get(f"/v1/keys/{key.key_id}"),
            tenant.post("/v1/scopes", json={"thread_id": "fork", "from_snapshot": snapshot["id"]}),
        ]:
            problem(answer, 404, "not_found")
        eventually(
            lambda: stack.sql("select finished_at from paddock.commands where id = %s", running["id"])[0][
                "finished_at"
            ]
        )

        # Somebody of the same name starts afresh, and keeps what they make.
        returned = tenant.with_key(role="agent", subject="alice")
        new = returned.scope(thread_id="t", memories=True)
        assert new.id != old.id and new.sh("ls /memories") == ""
        kept = expect(new.post("/snapshots", json={}))

    eventually(lambda: not stack.sql("select 1 from paddock.offboardings where tenant_id = %s", tenant.id))
    assert stack.sql(
        """select array(select id::text from paddock.scopes
                        where tenant_id = t and subject = s and deleted_at is null) as scopes,
                  array(select id::text from paddock.keys where tenant_id = t and subject = s) as keys,
                  array(select id::text from paddock.snapshots where tenant_id = t) as snapshots,
                  (select scopes from paddock.usage where tenant_id = t) as counted
           from (values (%s::uuid, 'alice')) as given (t, s)""",
        tenant.id,
    ) == [{"scopes": [new.id], "keys": [returned.key_id], "snapshots": [kept["id"]], "counted": 2}]
    problem(key.get("/v1/scopes"), 401, "unauthenticated")


def test_a_later_subject_of_the_same_name_sees_nothing_that_waits_to_be_erased(stack, tenant):
    early = tenant.scope(subject="alice", thread_id="private-early", metadata={"note": "private"})
    for _ in range(20):
        tenant.scope(subject="alice")
    late = tenant.scope(subject="alice", thread_id="private-late", metadata={"note": "private"})
    deleted = tenant.scope(subject="alice", thread_id="private-deleted", metadata={"note": "private"})
    expect(deleted.delete(), 204)
    for scope in early, late:  # the call itself deletes only the first
        command = scope.run("true private-text")
        stack.sql(
            """select paddock.approval_raise(s, m, jsonb_populate_record(null::paddock.approvals, %s), true)
               from paddock.scopes s join paddock.commands m on m.scope_id = s.id where m.id = %s""",
            '{"host": "private.test", "port": 443, "secrets": []}',
            command["id"],
        )
    lists = ["commands?", "approvals?", "events?", "scopes?state=deleting&", "scopes?state=deleted&"]

    def telling(client):
        return [each for each in lists if "private" in str(expect(client.get(f"/v1/{each}limit=200")))]

    assert len(telling(tenant.with_key(role="agent", subject="alice"))) == 4
    with stack.sweep_held():
        expect(tenant.delete("/v1/subjects/alice"), 204)
        assert telling(tenant.with_key(role="agent", subject="alice")) == []
        assert not {"commands?", "approvals?"} & set(telling(tenant))


def test_offboarding_stops_a_sandbox_that_it_found_locked_before_its_scopes_turn(stack, tenant):
    first = tenant.scope(subject="alice")
    running = tenant.scope(subject="alice").run("sleep 600", background=True)
    lock = "select from paddock.{} = %s for no key update"
    with psycopg.connect(stack.database_url) as batches, psycopg.connect(stack.database_url) as admission:
        batches.execute(lock.format("scopes where id"), [first.id])
        admission.execute(lock.format("sandboxes where scope_id"), [running["scope_id"]])
        expect(tenant.delete("/v1/subjects/alice"), 204)
        admission.rollback()
        ended = "select 1 from paddock.commands where id = %s and state <> 'running'"
        eventually(lambda: stack.sql(ended, running["id"]))


def test_deleting_a_tenant_removes_all_that_it_stored(stack, tenant, operator):
    scope = tenant.scope(subject="alice", memories=True)
    scope.sh("echo hello > file; cat file", headers={"Idempotency-Key": "k"})
    scope.run("sleep 600", background=True)
    expect(scope.put("/lease"))
    expect(tenant.put("/v1/roles/r", json={}))
    expect(tenant.put("/v1/locks/l", json={"operation_id": "o", "ttl_seconds": 60}))
    expect(operator.delete(f"/v1/tenants/{tenant.id}"), 204)
    problem(tenant.get("/v1/scopes"), 401, "unauthenticated")
    eventually(
        lambda: (
            rows_that_mention(stack, tenant.id) == {"audit"}
            and not stack.sql("select 1 from paddock.audit where tenant_id = %s", tenant.id)
        )
    )
    assert not stack.traces(scope.id)


def test_a_deletion_that_a_crash_cut_short_is_finished(stack, tenant, scope):
    scope.sh("touch file")
    stack.kill("worker", wait=False)
    expect(scope.delete(), 204)
    stack.kill("server")
    eventually(lambda: expect(tenant.get("/v1/scopes?state=deleted"))["items"])
    assert not stack.traces(scope.id)


def test_two_servers_prune_by_the_stated_settings(new_stack):
    flags = ["--keep-output=1", "--keep-events=1", "--keep-idempotency=1"]
    stack = new_stack(*[f"--server-flag={flag}" for flag in flags])
    tenant = stack.tenant()
    cursor = feed(tenant)["next"]
    scope = tenant.scope()
    with stack.second_server(*flags):
        command = scope.run("echo brief", headers={"Idempotency-Key": "k"})
        tables = "command_events", "new_events", "events", "idempotency"
        counts = " union ".join(f"select 1 from paddock.{table}" for table in tables)
        eventually(lambda: not stack.sql(counts))
    record = scope.wait(command)
    assert (record["exit_code"], record["stdout"], record["output_pruned"]) == (0, "", True)
    problem(tenant.get("/v1/events", params={"after": cursor}), 409, "conflict")
    assert scope.run("echo brief", headers={"Idempotency-Key": "k"})["id"] != command["id"]
