"""The store in a folder: what is shared, what is checked, and what is collected."""

import json
import os
import uuid
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psycopg
import pytest

from fleet import checkpoint
from harness import eventually, expect, problem
from workspaces import fingerprint, fork, in_store, packs, restore, snap, stored_bytes


def put(scope, name, data):
    expect(scope.put("/files", params={"path": f"/workspace/{name}"}, content=data))


def test_contents_are_stored_once_in_a_tenant_and_never_shared_with_another(stack, tenant, new_tenant):
    data, other = os.urandom(1_000_000), new_tenant()
    for client, name in (tenant, "a"), (tenant, "b"), (other, "a"):
        scope = client.scope()
        put(scope, name, data)
        put(scope, "copy", data)
        snap(scope)
    for client in tenant, other:
        assert len(data) < stored_bytes(stack, client) < len(data) + 20_000  # with any automatic checkpoints


def test_damage_is_noticed_and_nothing_changes(stack, tenant, scope):
    put(scope, "f", b"precious" + os.urandom(800))
    snapshot = snap(scope)
    scope.sh("echo newer > f")
    [pack] = packs(stack, tenant)
    pack.write_bytes(pack.read_bytes().replace(b"precious", b"spurious"))
    assert "of f is damaged" in problem(restore(scope, snapshot), 503, "store_unavailable")["detail"]
    assert scope.sh("cat f") == "newer\n"
    assert fork(scope, snapshot).run("cat f")["state"] == "failed"
    assert not list(stack.dir.glob("worker/bases/*/draft"))
    pack.write_bytes(bytes(pack.stat().st_size))
    problem(tenant.get(f"/v1/snapshots/{snapshot['id']}/entries"), 503, "store_unavailable")


def test_offboarding_erases_a_subjects_part_of_a_shared_pack(stack, tenant, operator):
    secret, common = os.urandom(9000), os.urandom(9000)
    ann, bob = tenant.scope(subject="ann"), tenant.scope(subject="bob")
    put(ann, "a", secret)
    put(ann, "b", common)
    put(bob, "b", common)
    anns, bobs = snap(ann), snap(bob)
    assert in_store(stack, tenant, secret)
    expect(tenant.delete("/v1/subjects/ann"), 204)
    problem(tenant.get(f"/v1/snapshots/{anns['id']}"), 404, "not_found")
    eventually(lambda: not in_store(stack, tenant, secret[:32]))
    assert fingerprint(fork(bob, bobs)) == fingerprint(bob)
    checkpoint(bob)  # a save that the deletion cut short would keep the tenant's row for half an hour
    expect(operator.delete(f"/v1/tenants/{tenant.id}"), 204)
    eventually(lambda: not stack.sql("select 1 as n from paddock.tenants where id = %s", tenant.id))
    assert packs(stack, tenant) == []


def test_collecting_is_safe_beside_running_snapshots(stack, tenant):
    scopes = [tenant.scope() for _ in range(2)]
    for scope in scopes:
        scope.sh("for i in $(seq 50); do seq $i 999 > $i; done")
    tree = fingerprint(scopes[0])

    def churn(scope):
        for number in range(6):
            scope.sh(f"touch -d @{number} 1")
            snapshot = snap(scope)
            scope.sh("rm *")
            expect(restore(scope, snapshot), 200)
            expect(tenant.delete(f"/v1/snapshots/{snapshot['id']}"), 204)
        return fingerprint(scope)

    with ThreadPoolExecutor() as pool:
        churning = [pool.submit(churn, scope) for scope in scopes]
        while not all(each.done() for each in churning):
            stack.sql("select reply from api.sweep(%s, null)", '{"keep": {}}')
            stack.sql("select reply from api.sweep_packs('{}', null)")
        assert [each.result() for each in churning] == [tree, tree]
    for scope in scopes:  # with their checkpoints
        expect(scope.delete(), 204)
    eventually(lambda: not packs(stack, tenant))
    assert stored_bytes(stack, tenant) == 0


def test_references_that_spare_a_pack_its_trim_stay_until_the_collector_commits(stack, tenant, scope):
    put(scope, "a", b"shared")
    snap(scope)
    twin = {"tenant": tenant.id, "twin": uuid.uuid4()}
    with psycopg.connect(stack.database_url) as collector, collector.transaction(force_rollback=True):
        for statement in (
            "insert into paddock.trees (tenant_id, id, root) values (%(tenant)s, %(twin)s, '')",
            "insert into paddock.blob_refs select tenant_id, %(twin)s, pack_id, starts"
            " from paddock.blob_refs where tenant_id = %(tenant)s",
            "select paddock.tree_collect(%(tenant)s, %(twin)s)",
        ):
            collector.execute(statement, twin)
        with pytest.raises(psycopg.errors.LockNotAvailable):
            stack.sql("select from paddock.blob_refs where tenant_id = %s for update nowait", tenant.id)


def test_stored_bytes_count_against_the_quota(new_tenant):
    tenant = new_tenant(quotas={"max_stored_bytes": 1 << 20})
    scope = tenant.scope(limits={"disk_mb": 16})
    put(scope, "a", os.urandom(700_000))
    first = snap(scope)
    put(scope, "a", os.urandom(700_000))
    assert "max_stored_bytes" in problem(scope.post("/snapshots"), 429, "quota_exceeded")["detail"]
    expect(tenant.delete(f"/v1/snapshots/{first['id']}"), 204)
    eventually(lambda: scope.post("/snapshots").is_success)


def test_a_forked_snapshot_counts_once_at_its_unpacked_size(new_tenant):
    tenant, small = new_tenant(quotas={"max_stored_bytes": 30 << 20}), {"disk_mb": 16}
    scope = tenant.scope(limits={"disk_mb": 32})
    scope.sh("yes | head -c 1000000 > 0; for n in $(seq 19); do cp 0 $n; done")
    first = snap(scope)
    scope.sh("touch new")
    second = snap(scope)
    forks = [fork(scope, first, limits=small) for _ in range(2)]
    body = {"thread_id": "third", "from_snapshot": second["id"], "limits": small}
    expect(forks.pop().delete(), 204)
    assert (
        "max_stored_bytes" in problem(tenant.post("/v1/scopes", json=body), 429, "quota_exceeded")["detail"]
    )
    expect(forks.pop().delete(), 204)
    expect(tenant.delete(f"/v1/snapshots/{first['id']}"), 204)
    expect(tenant.post("/v1/scopes", json=body), 201)
    fork(scope, second, limits=small)


def test_the_stores_urls_cannot_be_made_up(stack, tenant, scope):
    put(scope, "f", b"x")
    snap(scope)
    [pack] = packs(stack, tenant)
    for tail in "", "/99999999999/" + "0" * 64:
        for method in "GET", "PUT":
            response = tenant.request(method, f"/internal/store/{tenant.id}/{pack.name}{tail}")
            problem(response, 403, "forbidden")


def test_a_worker_may_repeat_what_went_unanswered(stack, tenant, scope):
    scope.sh("true")
    checkpoint(scope)  # or an automatic one could add to the count
    before = stored_bytes(stack, tenant)
    job, digest = str(uuid.uuid4()), os.urandom(32)
    stack.sql(
        "insert into paddock.snapshot_jobs (tenant_id, id, scope_id, plan) values (%s, %s, %s, %s)",
        *(tenant.id, job, scope.id, json.dumps({"kind": "snapshot", "root": "/workspace", "config": {}})),
    )

    def ask(op, **members):
        query = "select paddock.tree_job_do(d, %s, decode(%s, 'hex')) as answer from paddock.disks d"
        query += " where id = %s"
        return stack.sql(query, json.dumps({"op": op, "job_id": job} | members), digest.hex(), scope.id)[0][
            "answer"
        ]

    keys = [ask("reserve", sizes=[5])["upload"] for _ in range(2)]
    ask("stored", key=max(keys))
    assert ask("commit", counts=[0], facts={}) == ask("commit", counts=[0], facts={})
    query = "select paddock.blobs_locate(%s, %s, decode(%s, 'hex')) as answer"
    assert stack.sql(query, tenant.id, job, digest.hex())[0]["answer"]["packs"] == [max(keys)]
    eventually(lambda: stored_bytes(stack, tenant) == before + 5)


def test_a_pack_whose_job_was_cut_short_is_erased_at_once_and_again_if_it_arrives_late(stack, tenant):
    job = str(uuid.uuid4())
    stack.sql(
        "with j as (insert into paddock.snapshot_jobs (tenant_id, id, scope_id, plan) values (%s, %s, %s, %s)"
        " returning *) select paddock.tree_job_draft(row(j.*)::paddock.snapshot_jobs) from j",
        *(tenant.id, job, tenant.scope().id, json.dumps({"kind": "snapshot", "root": "/workspace"})),
    )
    query = "select paddock.pack_reserve(%s, %s, sha256(''), '{7}')::text as id"
    [row] = stack.sql(query, tenant.id, job)
    store = stack.dir / "store"
    pack = store / tenant.id / row["id"]
    pack.parent.mkdir()
    os.chown(pack.parent, store.stat().st_uid, store.stat().st_gid)
    pack.write_text("private")

    stack.sql("select paddock.job_end(%s, %s)", tenant.id, job)
    eventually(lambda: not pack.exists())
    pack.write_text("private")
    eventually(lambda: not pack.exists())
    stack.sql("update paddock.packs set abandoned_at = now() - interval '1 hour' where id = %s", row["id"])
    eventually(lambda: not stack.sql("select 1 from paddock.packs where id = %s", row["id"]))


def is_at_work(stack):
    worker = stack.pid("worker")
    jobs = Path(f"/proc/{worker}/task/{worker}/children").read_text().split()
    return any(os.path.exists(f"/proc/{pid}/root/run/paddock/view/disk") for pid in jobs)


def test_a_job_ends_though_its_server_died(stack, tenant, scope):
    base = snap(scope)
    scope.sh("truncate -s 1G hole")

    def jobs():
        return stack.sql("select id from paddock.snapshot_jobs where tenant_id = %s", tenant.id)

    with ThreadPoolExecutor() as pool:
        pool.submit(scope.get, "/changes", params={"against": base["id"]})
        eventually(lambda: is_at_work(stack))
        stack.kill("server")
    eventually(lambda: not jobs())
