"""Scopes, their owners and leases, isolation modes and locks."""

import os
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest

import sandboxes
from harness import Scope, eventually, expect, problem

TRUE = {"command": "true"}
BOOT = "cat /proc/1/stat | cut -d' ' -f22"  # when the sandbox's first process started


def as_owner(owner):
    return {"Paddock-Owner": owner["id"], "Paddock-Thread": owner["thread_id"]}


def primary(scope):
    return as_owner({"id": scope.record["primary_owner_id"], "thread_id": scope.record["thread_id"]})


def add_owner(scope, kind="subagent", thread="helper"):
    return as_owner(expect(scope.post("/owners", json={"thread_id": thread, "kind": kind}), 201))


def sandbox(scope):
    return expect(scope.get())["sandbox"]["state"]


def test_fifty_racing_requests_give_one_scope(tenant):
    body = {"thread_id": "race", "env": {"A": "1"}}
    with ThreadPoolExecutor(50) as pool:
        answers = list(pool.map(lambda _: tenant.post("/v1/scopes", json=body), range(50)))
    assert sorted(answer.status_code for answer in answers) == [200] * 49 + [201]
    assert len({answer.json()["id"] for answer in answers}) == 1
    for name, value in {
        "env": {"A": "2"},
        "profile": "strict",
        "limits": {"pids": 64},
        "metadata": {"a": 1},
    }.items():
        assert (
            name in problem(tenant.post("/v1/scopes", json=body | {name: value}), 409, "conflict")["detail"]
        )
    expect(tenant.post("/v1/scopes", json=body | {"subject": "alice"}), 201)


def test_the_life_of_a_scope(stack, tenant):
    scope = tenant.scope(thread_id="life")
    assert (scope.record["state"], sandbox(scope)) == ("active", "stopped")
    boot = scope.sh(f"echo kept > file; {BOOT}")
    assert (scope.sh(BOOT), sandbox(scope)) == (boot, "parked")
    running = scope.run("sleep 600", background=True)
    assert sandbox(scope) == "running"
    assert expect(scope.post("/stop"), 200)["sandbox"]["state"] == "stopped"
    assert expect(tenant.get(f"/v1/commands/{running['id']}"))["state"] == "cancelled"
    assert scope.sh("cat file") == "kept\n"

    running = scope.run("sleep 600", background=True)
    assert stack.traces(scope.id)
    expect(scope.delete(), 204)
    problem(scope.post("/commands", json=TRUE), 410, "scope_deleted")
    assert scope.wait(running)["state"] == "cancelled"
    eventually(lambda: expect(tenant.get("/v1/scopes?state=deleted"))["items"])
    assert not stack.traces(scope.id)
    assert expect(tenant.get("/v1/audit", params={"scope_id": scope.id}))["items"]
    assert tenant.scope(thread_id="life").sh("ls") == ""


def test_lists_page_without_gaps(tenant):
    made = [tenant.scope().id for _ in range(7)]
    seen, page = [], {"next": ""}
    while page["next"] is not None:
        page = expect(tenant.get("/v1/scopes", params={"limit": 3, "after": page["next"]}))
        seen += [scope["id"] for scope in page["items"]]
    assert seen == made[::-1]
    problem(tenant.get("/v1/scopes?after=nonsense"), 400, "invalid_request")


def test_revisions_rise_and_guard_changes(scope):
    tag = scope.get().headers["ETag"]
    assert expect(scope.patch(json={"metadata": {"a": 1}}, headers={"If-Match": tag}))["revision"] == 2
    problem(scope.patch(json={"metadata": {}}, headers={"If-Match": tag}), 412, "revision_mismatch")
    assert expect(scope.patch(json={"metadata": {"a": 1}}, headers={"If-Match": "2"}))["revision"] == 2
    add_owner(scope, "primary")
    assert expect(scope.get())["revision"] == 3


def test_new_limits_restart_the_sandbox_over_the_same_files(scope):
    running = scope.run("touch file; cat", open_stdin=True, background=True)
    problem(scope.patch(json={"limits": {"pids": 50}}), 409, "conflict")
    expect(scope.client.post(f"/v1/commands/{running['id']}/stdin?close=true"))
    scope.wait(running)
    expect(scope.patch(json={"limits": {"pids": 50}}), 200)
    assert scope.sh("ls") == "file\n"
    crowd = scope.run("for n in $(seq 60); do sleep 60 & done")
    assert crowd["limits_hit"] == ["pids"]


def test_owners_are_checked_afresh_at_every_call(tenant, scope):
    agent = Scope(tenant.with_key(role="agent"), scope.record)
    lead, helper = primary(scope), add_owner(scope)
    confined = Scope(tenant.with_key(role="agent", owner_id=helper["Paddock-Owner"]), scope.record)
    assert (
        confined.run("true")["owner_id"]
        == agent.run("true", headers=helper)["owner_id"]
        == helper["Paddock-Owner"]
    )
    problem(
        agent.post("/commands", json=TRUE, headers={"Paddock-Owner": helper["Paddock-Owner"]}),
        400,
        "invalid_request",
    )
    for wrong in helper | {"Paddock-Thread": "other"}, primary(tenant.scope()):
        problem(agent.post("/commands", json=TRUE, headers=wrong), 403, "stale_owner")
    problem(confined.post("/commands", json=TRUE, headers=lead), 403, "stale_owner")
    for caller, headers in (agent, helper), (confined, {}), (agent, add_owner(scope, "borrower")):
        problem(caller.post("/stop", headers=headers), 403, "forbidden")
        problem(caller.patch(json={"skills": []}, headers=headers), 403, "forbidden")
        problem(caller.delete(headers=headers), 403, "forbidden")
        problem(
            caller.post("/owners", json={"thread_id": "x", "kind": "primary"}, headers=headers),
            403,
            "forbidden",
        )

    expect(agent.delete(f"/owners/{helper['Paddock-Owner']}", headers=lead), 204)
    problem(confined.post("/commands", json=TRUE), 403, "stale_owner")
    successor = add_owner(agent, "primary", scope.record["thread_id"])
    problem(agent.post("/commands", json=TRUE, headers=lead), 403, "stale_owner")
    agent.run("true", headers=successor)


def test_the_isolation_modes(tenant):
    expect(tenant.patch("/v1/tenant", json={"isolation": "legacy"}))
    one, two = tenant.scope(), tenant.scope()
    shared = Scope(tenant, {"id": "shared"})
    one.sh("echo common > file")
    assert one.id == two.id and shared.sh("cat file") == "common\n"

    expect(tenant.patch("/v1/tenant", json={"isolation": "optional"}))
    assert tenant.scope().sh("ls") == "" and shared.sh("ls") == "file\n"

    assert expect(tenant.patch("/v1/tenant", json={"isolation": "Required"}))["profile"] == "strict"
    private = tenant.scope()
    assert (private.record["profile"], private.record["network"]["mode"]) == ("strict", "none")
    problem(shared.post("/commands", json=TRUE), 403, "scope_required")
    problem(one.post("/commands", json=TRUE, headers=primary(one)), 403, "scope_required")
    for refused in (
        private.post("/commands", json=TRUE),
        private.put("/lease"),
        private.get("/files?path=/etc/passwd"),
    ):
        problem(refused, 403, "scope_required")
    assert private.run("true", headers=primary(private))["exit_code"] == 0


def test_a_lead_and_twelve_sub_agents_share_one_sandbox(tenant):
    scope = tenant.scope(idle_seconds=0)
    expect(scope.put("/lease", json={"holder": "lead"}), 200)
    long = scope.run("cat", open_stdin=True, background=True)

    def work(number):
        owner = add_owner(scope, thread=f"sub-{number}")
        expect(scope.put("/lease", headers=owner), 200)
        boot = scope.sh(f"touch {number}; {BOOT}", headers=owner)
        for _ in range(2):
            expect(scope.delete("/lease", headers=owner), 204)
        expect(scope.delete(f"/owners/{owner['Paddock-Owner']}"), 204)
        return boot

    with ThreadPoolExecutor(12) as pool:
        assert set(pool.map(work, range(12))) == {scope.sh(BOOT)}
    expect(tenant.post(f"/v1/commands/{long['id']}/stdin?close=true", content=b"undisturbed"))
    assert scope.wait(long)["stdout"] == "undisturbed"
    assert (len(scope.sh("ls").split()), sandbox(scope)) == (12, "running")
    expect(scope.delete("/lease?holder=lead"), 204)
    eventually(lambda: sandbox(scope) == "stopped")


def test_leases_idle_sandboxes_and_scopes_end_by_themselves(tenant):
    crashed, held, brief = (
        tenant.scope(idle_seconds=1),
        tenant.scope(idle_seconds=0),
        tenant.scope(ttl_seconds=1),
    )
    expect(held.put("/lease"))
    expect(crashed.put("/lease", json={"ttl_seconds": 1}))
    eventually(lambda: sandbox(crashed) == "stopped")
    assert sandbox(held) == "running"
    problem(brief.get(), 410, "scope_deleted")
    eventually(
        lambda: (
            [scope["id"] for scope in expect(tenant.get("/v1/scopes?state=deleted"))["items"]] == [brief.id]
        )
    )


def test_a_sandbox_that_died_is_replaced_over_the_same_files(stack, scope):
    scope.sh("echo kept > file; sync")
    running = scope.run("touch started; sleep 600", background=True)
    scope.sh("until [ -e started ]; do sleep 0.02; done")
    os.kill(sandboxes.record(stack, scope)["pid"], signal.SIGKILL)
    assert (scope.wait(running)["state"], scope.sh("cat file")) == ("lost", "kept\n")


def test_locks_expire_and_their_tokens_rise(tenant):
    def take(operation, seconds=600):
        return tenant.put("/v1/locks/job", json={"operation_id": operation, "ttl_seconds": seconds})

    with ThreadPoolExecutor(10) as pool:
        answers = list(pool.map(take, [f"operation-{number}" for number in range(10)]))
    [first] = [answer.json() for answer in answers if answer.is_success]
    assert (
        first["operation_id"]
        not in str(problem(take("other"), 409, "lock_held")) + tenant.get("/v1/locks").text
    )
    problem(tenant.delete("/v1/locks/job?operation_id=other"), 409, "lock_held")
    assert expect(take(first["operation_id"], 1))["fencing_token"] == first["fencing_token"]
    second = eventually(lambda: expect(take("other")))
    expect(tenant.delete("/v1/locks/job?operation_id=other"), 204)
    assert first["fencing_token"] < second["fencing_token"] < expect(take("other"))["fencing_token"]


def test_a_retired_owners_key_reads_nothing_more(tenant, scope):
    helper = expect(scope.post("/owners", json={"thread_id": "helper", "kind": "subagent"}), 201)
    confined = tenant.with_key(role="agent", owner_id=helper["id"])
    lists = ["/v1/commands", "/v1/scopes", "/v1/approvals", "/v1/events"]
    for path in lists:
        expect(confined.get(path), 200)
    expect(scope.delete(f"/owners/{helper['id']}"), 204)
    for path in lists:
        problem(confined.get(path), 403, "stale_owner")
    problem(confined.post("/v1/scopes", json={"thread_id": scope.record["thread_id"]}), 403, "stale_owner")


def test_a_scope_whose_time_is_up_frees_its_thread_at_once(stack, tenant):
    old = tenant.scope(thread_id="brief", ttl_seconds=600)
    stack.sql("update paddock.scopes set expires_at = now() where id = %s returning id", old.id)
    assert expect(tenant.post("/v1/scopes", json={"thread_id": "brief"}), 201)["id"] != old.id


def test_the_shared_scope_is_not_made_during_a_cutover(tenant):
    expect(tenant.put("/v1/locks/workspace-cutover", json={"operation_id": "move", "ttl_seconds": 600}))
    problem(tenant.get("/v1/scopes/shared"), 423, "cutover_in_progress")
    assert expect(tenant.get("/v1/scopes"))["items"] == []


def test_metadata_keeps_its_numbers(tenant):
    numbers = [1766668912.1234567, 0.1 + 0.2, 0.1, -2.5e-7, 5e-324, 100.0, 2**62]
    metadata = {"numbers": numbers, 'a "0.10000000000000001\\': "0.10000000000000001"}
    answer = tenant.scope(metadata=metadata).get()
    assert expect(answer)["metadata"] == metadata
    assert ",0.1," in answer.text


@pytest.mark.parametrize("adopted", [False, True])
def test_a_change_replaces_a_container_that_the_database_takes_to_be_gone(stack, scope, adopted):
    for change in {"profile": "strict"}, {"limits": {"pids": 77}}:
        scope.sh("true")
        old = sandboxes.record(stack, scope)["token"]
        if adopted:
            stack.kill("worker")
        stack.sql("update paddock.sandboxes set state = 'stopped' where scope_id = %s", scope.id)
        expect(scope.patch(json=change), 200)
        scope.sh("true")
        assert sandboxes.record(stack, scope)["token"] != old, change
