"""A change in a sandbox that is sent again under its Idempotency-Key lands once, or says that nobody can tell."""

import contextlib
import fcntl
import os
import signal
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import sandboxes
from harness import Client, eventually, expect, problem

LOG = "/workspace/log"


def keyed(method, url, key="once", **options):
    return {"method": method, "url": url, "headers": {"Idempotency-Key": key}, **options}


def append(scope, content="b", key="once", path=LOG):
    return keyed("PUT", f"{scope.path}/files", key, params={"path": path, "append": True}, content=content)


def edit(scope, old="a", new="ab"):
    return keyed("POST", f"{scope.path}/files/edit", json={"path": LOG, "old": old, "new": new})


def stdin(command, content, key="once", **params):
    return keyed("POST", f"/v1/commands/{command['id']}/stdin", key, content=content, params=params)


def file_changes(scope):
    """Each with the files that it leaves, when they are made in this order."""
    files = f"{scope.path}/files"
    return [
        (keyed("PUT", files, "put", params={"path": LOG}, content="a"), "log:a\n"),
        (append(scope), "log:ab\n"),
        (edit(scope), "log:abb\n"),
        (keyed("POST", f"{files}/move", json={"from": LOG, "to": "/workspace/moved"}), "moved:abb\n"),
        (keyed("DELETE", files, params={"path": "/workspace/moved"}), ""),
        (keyed("POST", f"{files}/mkdir", json={"path": "/tmp/made"}), ""),
    ]


def contents(scope):
    return scope.run("grep -sH . *")["stdout"]


def lose_answers(stack, tenant):
    """Leaves the keys' rows as a server does that dies just before it records an answer."""
    stack.sql("update paddock.idempotency set answer = null, status = null where tenant_id = %s", tenant.id)


@contextlib.contextmanager
def held_up(stack, scope):
    """Keeps file calls from writing in /workspace. Gives a function that waits for one to have its receipt."""
    folder = os.open(sandboxes.proc(stack, scope) / "root/workspace", os.O_RDONLY)
    fcntl.flock(folder, fcntl.LOCK_EX)

    def waiting_helper():
        guest = sandboxes.proc(stack, scope)
        for pid in (guest / f"task/{guest.name}/children").read_text().split():
            with contextlib.suppress(FileNotFoundError):
                opened = [os.readlink(each) for each in Path(f"/proc/{pid}/fd").iterdir()]
                if opened.count("/workspace") == 2:  # for its draft, and then for the lock
                    return int(pid)

    try:
        yield lambda: eventually(waiting_helper)
    finally:
        os.close(folder)


def test_racing_calls_on_two_servers_land_once(stack, tenant, scope):
    with (
        stack.second_server() as other,
        Client(other.url, tenant.key) as second,
        ThreadPoolExecutor(4) as pool,
    ):

        def race(request):
            answers = pool.map(lambda client: expect(client.request(**request)), [tenant, second] * 2)
            first, *rest = answers
            assert rest == [first] * 3

        for request, files in file_changes(scope):
            race(request)
            assert contents(scope) == files
        reader = scope.run("cat", background=True, open_stdin=True)
        eventually(lambda: tenant.get(f"/v1/commands/{reader['id']}/pid").is_success)
        race(stdin(reader, "one "))
        race(stdin(reader, "two", "last", close=True))
        assert scope.wait(reader)["stdout"] == "one two"


@pytest.mark.parametrize("keeper", ["database", "guest"])
def test_a_late_repeat_gets_the_first_answer_and_changes_nothing(stack, tenant, scope, keeper):
    reader = scope.run("cat", background=True, open_stdin=True)
    requests = [request for request, _ in file_changes(scope)]
    requests += [
        stdin(reader, "once"),
        keyed("POST", f"/v1/commands/{reader['id']}/signal", json={"signal": "CONT"}),
        stdin(reader, "", "last", close=True),
    ]
    answers = [expect(tenant.request(**request)) for request in requests]
    assert scope.wait(reader)["stdout"] == "once"
    scope.sh("echo later >moved")
    if keeper == "database":
        expect(scope.post("/stop"))
    else:
        lose_answers(stack, tenant)
    assert [expect(tenant.request(**request)) for request in requests] == answers
    assert contents(scope) == "moved:later\n"


def test_a_key_is_refused_for_another_request(stack, tenant, scope):
    reader = scope.run("cat", background=True, open_stdin=True)
    scope.sh("printf a >log")
    for request in append(scope), edit(scope), stdin(reader, "x"):
        expect(tenant.request(**request))
    for _ in "recorded", "lost":
        for other in (
            append(scope, "c"),
            append(scope, ""),
            append(scope, path="/workspace/other"),
            edit(scope, new="ac"),
            stdin(reader, "y"),
            stdin(reader, "x", close=True),
        ):
            problem(tenant.request(**other), 409, "conflict")
        lose_answers(stack, tenant)
    assert contents(scope) == "log:abb\n"


def test_a_call_that_failed_may_be_tried_again(tenant, scope):
    problem(tenant.request(**edit(scope)), 404, "file_not_found")
    scope.sh("printf x >log")
    for _ in range(2):
        problem(tenant.request(**edit(scope)), 409, "string_not_found")
    expect(scope.post("/stop"))
    scope.sh("printf a >log")
    expect(tenant.request(**edit(scope)))
    assert contents(scope) == "log:ab\n"


@pytest.mark.parametrize("child", ["server", "worker"])
def test_a_change_lands_once_across_a_crash(stack, tenant, scope, child):
    reader = scope.run("cat", background=True, open_stdin=True)
    scope.sh("printf a >log")
    expect(tenant.request(**stdin(reader, "once")))
    lose_answers(stack, tenant)
    with ThreadPoolExecutor() as pool, held_up(stack, scope) as await_helper:
        first = pool.submit(tenant.request, **append(scope))
        await_helper()
        stack.kill(child)
        assert first.exception() or first.result().status_code == 503
    assert expect(tenant.request(**append(scope)))["size"] == 2
    expect(tenant.request(**stdin(reader, "once")))
    expect(tenant.request(**stdin(reader, "", "last", close=True)))
    assert (contents(scope), scope.wait(reader)["stdout"]) == ("log:ab\n", "once")


def test_an_outcome_that_nobody_knows_is_said_to_be_so(stack, tenant, scope):
    reader = scope.run("cat", background=True, open_stdin=True)
    scope.sh("printf a >log")
    with ThreadPoolExecutor() as pool, held_up(stack, scope) as await_helper:
        first = pool.submit(tenant.request, **append(scope, key="killed"))
        os.kill(await_helper(), signal.SIGKILL)
        problem(first.result(), 503, "worker_unavailable")
    problem(tenant.request(**append(scope, key="killed")), 409, "outcome_unknown")

    requests = append(scope), stdin(reader, "x")
    for request in requests:
        expect(tenant.request(**request))
    lose_answers(stack, tenant)
    expect(scope.post("/stop"))
    for request in requests * 2:
        problem(tenant.request(**request), 409, "outcome_unknown")
    assert contents(scope) == "log:ab\n"


def test_a_merge_or_a_restore_is_not_applied_twice(stack, tenant, scope):
    scope.sh("echo old >log")
    snapshot = expect(scope.post("/snapshots"))["id"]
    fork = tenant.scope(from_snapshot=snapshot)
    fork.sh("echo forked >log")
    merge = keyed("POST", f"{scope.path}/merge", json={"from_scope": fork.id})
    restore = keyed("POST", f"{scope.path}/restore", json={"snapshot_id": snapshot})
    merged = expect(tenant.request(**merge), 200)
    assert [item["path"] for item in merged["items"]] == ["log"]
    with ThreadPoolExecutor() as pool:
        os.kill(stack.pid("worker"), signal.SIGSTOP)
        try:
            first = pool.submit(tenant.request, **restore)
            query = "select 1 from paddock.snapshot_jobs where scope_id = %s and plan ->> 'kind' = 'restore'"
            eventually(lambda: stack.sql(query, scope.id))
            assert problem(tenant.request(**restore), 409, "conflict")["under_way"]
        finally:
            os.kill(stack.pid("worker"), signal.SIGCONT)
        restored = expect(first.result(), 200)
    scope.sh("echo later >log")
    assert [expect(tenant.request(**request), 200) for request in (merge, restore)] == [merged, restored]
    eventually(lambda: not stack.sql("select 1 from paddock.snapshot_jobs where scope_id = %s", scope.id))
    lose_answers(stack, tenant)
    for request in merge, restore:
        problem(tenant.request(**request), 409, "outcome_unknown")
    assert contents(scope) == "log:later\n"


def test_kept_answers_go_with_their_subject(stack, tenant):
    scope = tenant.scope(subject="ann")
    expect(tenant.request(**append(scope, path="/workspace/anns-diary")))
    query = "select 1 from paddock.idempotency i where i::text ~ 'anns-diary'"
    assert stack.sql(query)
    expect(tenant.delete("/v1/subjects/ann"))
    eventually(lambda: not stack.sql(query))
