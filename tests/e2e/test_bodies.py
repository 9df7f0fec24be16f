"""Large bodies and answers cost their own tenant, and neither the server's loop nor another tenant."""

import contextlib
import json
from pathlib import Path

import pytest

from bodies import gauge, send_head, status_of
from harness import eventually, expect, problem

PAGE_BYTES = 2 << 20


def padded(size, thread="t"):
    return json.dumps({"thread_id": thread}).encode().rjust(size)


def test_slow_uploads_hold_up_only_their_own_tenants_large_bodies(stack, tenant, new_tenant):
    other, size = new_tenant(), 16 << 20
    with contextlib.ExitStack() as cleanup:
        with contextlib.ExitStack() as slow:
            for _ in range(3):
                upload = slow.enter_context(send_head(stack, tenant, "/v1/scopes", size))
                upload.sendall(b" " * (size - 1))
            queued = [cleanup.enter_context(send_head(stack, tenant, "/v1/scopes", size)) for _ in range(42)]
            eventually(lambda: gauge(stack, "budget_waiting") == len(queued))
            expect(other.post("/v1/scopes", content=padded(size)), 201)
            expect(other.post("/v1/scopes", content=iter([padded(1 << 20, "in chunks")])), 201)
            expect(tenant.post("/v1/scopes", content=padded(1 << 20, "smaller")), 201)
            for connection in queued[1:]:
                connection.close()
            eventually(lambda: gauge(stack, "budget_waiting") == 1)
        queued[0].sendall(padded(size))
        assert status_of(queued[0]) == 201
    eventually(lambda: gauge(stack, "budget_bytes") == 0)


def test_a_running_command_keeps_none_of_the_budget(stack, scope):
    running = scope.stream("wc -c; sleep 600", stdin="x" * 100_000)
    assert next(event for event in running if event.event == "stdout").bytes == b"100000\n"
    assert gauge(stack, "budget_bytes") == 0
    running.close()


def test_the_rate_and_the_role_are_checked_before_a_large_body_is_read(stack, operator, tenant, scope):
    with send_head(stack, tenant.with_key(role="approver"), f"{scope.path}/commands", 1 << 20) as refused:
        assert status_of(refused) == 403
    for path in f"{scope.path}/commands", "/mcp":
        key = tenant.with_key(role="admin")  # the server has not yet seen this one refused
        expect(operator.patch(f"/v1/tenants/{tenant.id}", json={"quotas": {"requests_per_second": 1}}))
        # A large request counts once, so a full bucket of one is enough for it.
        expect(key.post("/v1/scopes", content=padded(1 << 20)))
        stack.sql("update paddock.request_buckets set tokens = -1000 where tenant_id = %s", tenant.id)
        with send_head(stack, key, path, 1 << 20) as refused:
            assert status_of(refused) == 429
        expect(operator.patch(f"/v1/tenants/{tenant.id}", json={"quotas": {"requests_per_second": None}}))
        stack.sql("delete from paddock.request_buckets where tenant_id = %s", tenant.id)


@pytest.mark.parametrize("path", ["/v1/scopes", "/mcp"])
def test_a_body_of_countless_values_is_refused_unparsed(tenant, path):
    body = b'{"a": [' + b"{}," * 50_000 + b"!"
    assert "50000 values" in problem(tenant.post(path, content=body), 413, "too_large")["detail"]
    expect(tenant.post(path, content=b'{"a": "\\"' + b"{}," * 50_000 + b'"}'), 400)


@pytest.mark.parametrize("path", ["/v1/scopes", "/mcp"])
def test_most_of_the_work_on_a_large_body_is_off_the_loop(stack, tenant, path):
    def ticks():
        """Of the loop's thread, and of all threads."""
        pid = stack.pid("server")
        files = Path(f"/proc/{pid}/task/{pid}/stat"), Path(f"/proc/{pid}/stat")
        return [sum(map(int, file.read_text().split()[13:15])) for file in files]

    before = ticks()
    expect(tenant.post(path, content=b'{"unknown": "' + b"\\n" * (6 << 20) + b'"}'), 400)
    on_loop, in_all = (now - then for now, then in zip(ticks(), before, strict=True))
    assert on_loop < in_all / 2


def test_a_large_request_is_hashed_for_its_idempotency_key(scope):
    def run(stdin):
        return scope.post(
            "/commands", json={"command": "wc -c", "stdin": stdin}, headers={"Idempotency-Key": "k"}
        )

    assert expect(run("x" * 100_000))["id"] == expect(run("x" * 100_000))["id"]
    problem(run("x" * 99_999 + "y"), 409, "conflict")


def test_arguments_that_no_program_could_start_with_do_not_reach_the_worker(scope):
    refusal = scope.post("/commands", json={"argv": ["echo"] + ["\1" * 100_000] * 8})
    assert "argv" in problem(refusal, 413, "too_large")["detail"]
    assert scope.sh(["sh", "-c", "echo $#"] + ["x" * 100_000] * 16) == "15\n"


@pytest.mark.parametrize("search", ["glob", "grep"])
def test_a_huge_list_of_globs_does_not_reach_the_worker(scope, search):
    def excluding(glob):
        body = {"path": "/workspace", "pattern": "a", "exclude": [glob] * 1000}
        return scope.post(f"/files/{search}", json=body)

    for glob in "x" * 1000, "\1" * 100:
        assert "exclude" in problem(excluding(glob), 413, "too_large")["detail"]
    expect(excluding("x" * 255))


def pages(client, path):
    """Every page that has items, each of them within the limit unless it has only one."""
    after = ""
    while after is not None:
        response = client.get(path, params={"limit": 1000, "after": after})
        page = expect(response)
        if not page["items"]:
            return
        assert len(response.content) < PAGE_BYTES + 2000 or len(page["items"]) == 1
        yield page["items"]
        after = page["next"]


def test_a_page_of_a_list_ends_at_its_limit_in_bytes(stack, tenant):
    made = [tenant.scope().id for _ in range(6)]
    for scope, size in zip(made, [10, 10, 3_000_000, 900_000, 900_000, 900_000], strict=True):
        query = "update paddock.scopes set metadata = jsonb_build_object('a', repeat('x', %s)) where id = %s"
        stack.sql(query, size, scope)
    found = [[made.index(item["id"]) for item in page] for page in pages(tenant, "/v1/scopes")]
    assert found == [[5, 4], [3], [2], [1, 0]]


def test_a_page_of_the_feed_ends_at_its_limit_in_bytes(stack, tenant):
    for number, size in enumerate([900_000, 900_000, 900_000, 3_000_000, 10]):
        data = "jsonb_build_object('number', %s::integer, 'a', repeat('x', %s))"
        stack.sql(f"select paddock.emit(%s, 'scope.created', null, null, {data})", tenant.id, number, size)

    def numbers():
        found = pages(tenant, "/v1/events")
        return [[item["data"]["number"] for item in page if "number" in item["data"]] for page in found]

    eventually(lambda: numbers() == [[0, 1], [2], [3], [4]])


def test_a_page_of_a_snapshots_entries_ends_at_its_limit_in_bytes(tenant, scope):
    scope.sh("to=$(head -c 4000 /dev/zero | tr '\\0' '\\1'); for n in $(seq 100 199); do ln -s $to $n; done")
    snapshot = expect(scope.post("/snapshots"), 201)
    found = list(pages(tenant, f"/v1/snapshots/{snapshot['id']}/entries"))
    assert len(found) == 2
    assert [item["path"] for page in found for item in page] == [str(n) for n in range(100, 200)]
