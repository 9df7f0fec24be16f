"""A tenant that fills its budget of memory for bodies and answers."""

import base64
import contextlib
import hashlib
import json
import os
from concurrent.futures import ThreadPoolExecutor

from bodies import gauge, send_head, status_of
from harness import eventually, expect, problem


def test_more_input_than_the_budget_holds_all_arrives(scope):
    data = os.urandom(8 << 20)
    body = {"command": "md5sum", "encoding": "base64", "stdin": base64.b64encode(data).decode()}
    content = json.dumps(body).encode()

    def run(number):
        return expect(scope.post("/commands", content=content, headers={"Idempotency-Key": str(number)}))

    with ThreadPoolExecutor(8) as pool:
        records = list(pool.map(run, range(8)))
    assert {base64.b64decode(record["stdout"])[:32].decode() for record in records} == {
        hashlib.md5(data).hexdigest()
    }
    assert run(0)["id"] == records[0]["id"]


def test_answers_that_nobody_reads_count_against_their_tenant_alone(stack, tenant, scope, new_tenant):
    other, read = new_tenant().scope(), json.dumps({"path": "/workspace/f"}).encode()
    scope.sh("head -c 4000000 /dev/zero | tr '\\0' '\\1' > f")  # 24 MB as JSON
    other.sh("head -c 1000000 /dev/zero | tr '\\0' x > f")
    large = tenant.scope()
    query = (
        "update paddock.scopes set metadata = jsonb_build_object('a', repeat('x', 17 << 20)) where id = %s"
    )
    stack.sql(query, large.id)

    with contextlib.ExitStack() as unread:

        def start_read():
            connection = unread.enter_context(send_head(stack, tenant, f"{scope.path}/files/read", len(read)))
            connection.sendall(read)
            return connection

        assert [status_of(start_read()) for _ in range(7)] == [200] * 7
        start_read()
        eventually(lambda: gauge(stack, "budget_waiting") == 1)
        for _ in range(2):
            assert status_of(unread.enter_context(send_head(stack, tenant, large.path, 0, "GET"))) == 200
        problem(large.get(), 429, "rate_limited")
        assert len(expect(other.post("/files/read", content=read))["content"]) == 1_000_000
        assert scope.sh("echo small") == "small\n"
    eventually(lambda: gauge(stack, "budget_bytes") == 0)
