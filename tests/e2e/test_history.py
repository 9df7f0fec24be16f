"""Looking back: finding commands and audit rows, a deleted scope's record, and a command's whole output."""

import json
from datetime import UTC, datetime, timedelta

from command_line import Cli
from harness import events, eventually, expect, problem
from paddock_sandbox import Client

TAIL = 65536
START = datetime(2020, 1, 1, tzinfo=UTC)


def found(client, **params):
    return [item["command"] for item in expect(client.get("/v1/commands", params=params))["items"]]


def test_commands_by_thread_and_exit_code(stack, tenant, new_tenant):
    old = tenant.scope(thread_id="report", subject="alice")
    old.run("exit 1")
    expect(old.delete())
    tenant.scope(thread_id="report", subject="alice").run("exit 0")
    tenant.scope(thread_id="report", subject="bob").run("exit 2")
    other = tenant.scope(thread_id="other")
    other.run("sleep 9", timeout_seconds=0.01)
    other.run("sleep 600", background=True)
    assert found(tenant, thread_id=" report ") == ["exit 2", "exit 0", "exit 1"]
    assert found(tenant, thread_id="other", nonzero_exit=True) == ["sleep 9"]
    assert found(tenant, nonzero_exit=False) == ["exit 0"]
    assert found(tenant, thread_id="none") == found(tenant, thread_id="other", scope_id=old.id) == []
    assert found(tenant, scope_id=old.id) == ["exit 1"]
    assert [item["thread_id"] for item in expect(other.get("/commands"))["items"]] == ["other"] * 2
    assert expect(tenant.get("/v1/scopes", params={"scope_id": old.id}))["items"][0]["thread_id"] == "report"

    bob, bound = (
        tenant.with_key(role="agent", subject="bob"),
        tenant.with_key(role="agent", scope_id=other.id),
    )
    assert found(bob, thread_id="report") == ["exit 2"]
    for stranger in bob, bound, new_tenant():
        assert found(stranger, scope_id=old.id) == []
        assert expect(stranger.get("/v1/scopes", params={"scope_id": old.id}))["items"] == []
    assert found(bound, thread_id="report") == found(bob, thread_id="other") == []

    listed = stack.cli("command", "list", "--thread", "report", "--nonzero", "--json", key=tenant.key)
    assert [item["command"] for item in json.loads(listed.stdout)["items"]] == ["exit 2", "exit 1"]
    with stack.sweep_held():
        expect(tenant.delete("/v1/subjects/alice"), 204)
        assert found(tenant, thread_id="report") == ["exit 2"]
        for kind in "commands", "audit":
            assert "report" not in tenant.get(f"/v1/{kind}", params={"subject": "alice"}).text


def test_commands_by_time(stack, tenant, scope):
    # Some start a little before the one that was recorded ahead of them.
    seconds = [0, 300, 290, 600, 900, 900, 870, 1200, 4000]
    for at in seconds:
        made = scope.run(f": {at}")
        stack.sql(
            "update paddock.commands set started_at = %s where id = %s",
            START + timedelta(seconds=at),
            made["id"],
        )
    for edge in -100, 0, 290, 295, 880, 900, 901, 4000, 5000:
        moment = (START + timedelta(seconds=edge)).isoformat()
        assert found(tenant, started_since=moment) == [f": {at}" for at in seconds[::-1] if at >= edge]
        assert found(tenant, started_before=moment) == [f": {at}" for at in seconds[::-1] if at < edge]
    problem(tenant.get("/v1/commands?started_since=2020-13-01T00:00:00Z"), 400, "invalid_request")
    with Client(stack.url, tenant.key) as client:
        [only] = client.commands(started_since=START, started_before=START + timedelta(seconds=1))
        assert (only.command, only.thread_id) == (": 0", scope.record["thread_id"])


def test_the_audit_log_by_thread_and_by_the_start_of_an_id(tenant):
    def operations(**params):
        return [
            (row["operation"], row["thread_id"])
            for row in expect(tenant.get("/v1/audit", params=params))["items"]
        ]

    scope, key = tenant.scope(thread_id="report"), tenant.with_key(role="admin")
    tenant.scope()
    expect(key.post(f"{scope.path}/stop"))
    expect(tenant.delete(f"/v1/keys/{key.key_id}"))
    both = [("scope_stop", "report"), ("scope_create", "report")]
    assert operations(thread_id="report") == operations(scope_id_prefix=scope.id[:8].upper()) == both
    assert operations(key_id_prefix=key.key_id[:8]) == operations(key_id_prefix=key.key_id) == both[:1]
    assert operations(key_id_prefix=scope.id[:9]) == operations(scope_id_prefix=key.key_id) == []
    problem(tenant.get("/v1/audit?key_id_prefix=abc"), 400, "invalid_request")


def download(tenant, command, **params):
    response = tenant.get(f"/v1/commands/{command['id']}/output", params=params)
    expect(response, 200)
    return response.content


def test_output_is_downloaded_whole(stack, tenant, scope):
    command = scope.run(r"printf '\377' >&2; seq 300000")
    numbers = command["stdout"].encode()
    assert len(numbers) > 1_900_000 and download(tenant, command, only="stdout") == numbers
    assert download(tenant, command, only="stderr") == b"\xff"
    assert b"".join(download(tenant, command).split(b"\xff")) == numbers != download(tenant, command)
    assert download(tenant, scope.run("true")) == b""
    path = f"/v1/commands/{command['id']}/output"
    problem(tenant.with_key(role="viewer").get(path), 403, "forbidden")
    stack.sql("update paddock.commands set output_pruned = true where id = %s", command["id"])
    assert "was removed" in problem(tenant.get(path), 404, "not_found")["detail"]


def test_the_place_where_output_passed_its_cap_is_marked(stack, tenant, scope):
    whole = "".join(f"{n}\n" for n in range(1, 30001)).encode()
    command = scope.run("seq 30000; read _", max_output_bytes=10, background=True, open_stdin=True)
    path = f"/v1/commands/{command['id']}"
    eventually(lambda: expect(tenant.get(path))["output_capped"])
    assert download(tenant, command).startswith(whole[:10] + b"\n[paddock: the output passed its limit here;")
    with Cli(stack.url, tenant.key).terminal("command", "logs", command["id"]) as screen:
        screen.expect(r"5\s+paddock: the output passed its limit here")
    expect(tenant.post(f"{path}/stdin", content=b"\n"))
    with tenant.stream("GET", f"{path}/events") as response:
        assert [event.event for event in events(response)] == ["start", "stdout", "capped", "stdout", "exit"]
    mark = b"\n[paddock: the output passed its limit, and a part of it was dropped here]\n"
    assert download(tenant, command) == whole[:10] + mark + whole[-TAIL:]

    # The tail has all that came past the cap, so nothing is missing.
    assert download(tenant, scope.run("seq 9", max_output_bytes=10)) == whole[:18]
    assert not scope.run("seq 5", max_output_bytes=10)["output_capped"]


def test_a_gap_in_a_services_output_is_marked(tenant, scope):
    flood = "head -c 50000000 /dev/zero; echo last; exec sleep 600"
    run = {"id": expect(scope.put("/services/loud", json={"command": flood}))["command_id"]}
    eventually(lambda: download(tenant, run).endswith(b"last\n"))
    assert b"a part of it was dropped here]" in download(tenant, run)
    assert not expect(tenant.get(f"/v1/commands/{run['id']}"))["output_capped"]
