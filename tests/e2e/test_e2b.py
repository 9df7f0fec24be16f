"""The E2B routes where the SDKs' tours do not go: bad input, other servers, and what applies from underneath."""

import base64
import contextlib
import gzip
import http.client
import random
import struct

import pytest

from e2b_wire import Sandbox, client, messages
from harness import eventually, expect, problem

FORM = {"Content-Type": 'multipart/form-data; boundary="b"'}


@pytest.fixture
def box(tenant):
    return Sandbox(tenant.url, tenant.key)


def part(name, data, field="file"):
    return (
        f'--b\r\nContent-Disposition: form-data; name="{field}"; filename="{name}"\r\n\r\n'.encode()
        + data
        + b"\r\n"
    )


def refusal(response, status, code=None):
    body = expect(response, status)
    assert body["code"] == (code or status), body
    return body["message"]


def test_a_paused_scope_is_stopped_refuses_use_and_does_not_expire(tenant):
    scope = tenant.scope(ttl_seconds=100)
    scope.sh("echo kept > /workspace/file")
    command = scope.run("sleep 100", background=True)
    paused = expect(scope.post("/pause"))
    assert (paused["paused"], paused["expires_at"], paused["sandbox"]["state"]) == (True, None, "stopped")
    assert scope.wait(command)["state"] == "cancelled"
    for response in (
        scope.post("/pause"),
        scope.put("/lease"),
        scope.post("/commands", json={"command": "true"}),
    ):
        problem(response, 409, "scope_paused")
    assert expect(scope.patch(json={"ttl_seconds": 200}))["expires_at"] is None
    end = expect(scope.post("/resume"))["expires_at"]
    assert end > scope.record["expires_at"]
    assert expect(scope.post("/resume", json={"ttl_seconds": 1}))["expires_at"] == end
    assert scope.sh("cat /workspace/file") == "kept\n"
    assert expect(tenant.scope().post("/resume", json={"ttl_seconds": 1}))["expires_at"] is None


def test_a_strict_sandbox_gives_file_calls_no_other_user(tenant):
    scope = tenant.scope(profile="strict")
    response = scope.post("/files/stat", params={"user": "4321"}, json={"path": "/"})
    assert "strict" in problem(response, 403, "permission_denied")["detail"]


def test_a_list_has_only_e2b_sandboxes_in_either_order(tenant, box):
    tenant.scope()
    second = Sandbox(tenant.url, tenant.key)

    def ids(**query):
        return [each["sandboxID"] for each in expect(box.request("GET", "/v2/sandboxes", params=query))]

    assert ids() == [second.id, box.id]
    token = box.request("GET", "/v2/sandboxes?order=asc&limit=1").headers["X-Next-Token"]
    assert ids(order="asc", nextToken=token) == ids(startedAfter=second.record["startedAt"]) == [second.id]
    assert ids(template="other") == []
    for query in "state=odd", "limit=x", "nextToken=x", "metadata=a%3D%252500", "startedAfter=%ff":
        refusal(box.request("GET", f"/v2/sandboxes?{query}"), 400)
    problem(tenant.get("/v1/scopes", params={"metadata": "{"}), 400, "invalid_request")


def test_restrictions_are_enforced_or_refused(tenant, box):
    def scope_of(**fields):
        return expect(tenant.get(Sandbox(tenant.url, tenant.key, **fields).scope_path))

    assert scope_of(allow_internet_access=False)["network"]["mode"] == "none"
    assert scope_of(memoryMB=64)["limits"]["memory_mb"] == 64
    network = scope_of(network={"denyOut": ["0.0.0.0/0"], "allowOut": ["a.example"]})["network"]
    assert (network["mode"], network["allow"], network["approval"]) == ("allowlist", ["a.example"], "deny")
    expect(tenant.patch("/v1/tenant", json={"network": {"mode": "open"}}))
    network = scope_of(network={"allowOut": ["a.example"]})["network"]
    assert (network["mode"], network["allow"], network["approval"]) == ("allowlist", ["a.example"], "prompt")
    for fields in [
        '{"allow_internet_access": false}',
        {"network": {"denyOut": ["192.0.2.0/24"]}},
        {"network": {"allowOut": ["192.0.2.0/24"]}},
        {"network": {"egressProxy": {"address": "proxy.example:1"}}},
        {"allow_internet_access": "false"},
        {"autoPause": "yes"},
        {
            "network": {
                "rules": {"a.example": [{"transform": {"headers": {"A": "${e2b.identity.tokens.x}"}}}]}
            }
        },
        {"network": {"rules": {"a.example": {"transform": {}}}}},
        {"volumeMounts": [{"name": "v"}]},
        {"timeout": -1},
    ]:
        refusal(box.request("POST", "/sandboxes", json=fields), 400)
    expect(tenant.patch("/v1/tenant", json={"isolation": "legacy"}))
    assert "legacy" in refusal(box.request("POST", "/sandboxes"), 403)


def test_what_is_missing_says_so_in_their_format(tenant, box):
    assert box.record["domain"] == f"localhost:{tenant.base_url.port}"
    for method, path in ("POST", "/v3/templates"), ("POST", "/volumes"), ("DELETE", "/templates/tags"):
        assert "paddock template" in refusal(box.request(method, path), 501)
    binary = {"Content-Type": "application/proto"}
    refusal(box.request("POST", "/process.Process/List", binary), 415, "unimplemented")
    for body in b"", b"\0\0\0\0\2{", b"\1\0\0\0\2{}", b"\0\0\0\0\2[]", b"\0\xff\xff\xff\xff":
        for method in "Start", "StreamInput":
            (last,) = messages(box.request("POST", f"/process.Process/{method}", content=body))
            assert last["error"]["code"] == "invalid_argument"


def test_a_body_that_is_not_an_object_is_refused(box):
    for path in "/contexts", "/execute", "/secrets", f"/sandboxes/{box.id}/snapshots":
        for body in "[]", "7", '"text"':
            assert "JSON object" in refusal(box.request("POST", path, content=body), 400)


def test_a_retried_create_makes_one_sandbox(box):
    first, second = (expect(box.request("POST", "/sandboxes", {"Idempotency-Key": "k"}), 201) for _ in "12")
    assert first["sandboxID"] == second["sandboxID"]


def test_quotas_locks_and_audit_apply(new_tenant):
    tenant = new_tenant(quotas={"max_scopes": 1})
    box = Sandbox(tenant.url, tenant.key)
    assert "max_scopes" in refusal(box.request("POST", "/sandboxes"), 429)
    expect(box.request("POST", "/files?path=/workspace/a", content=b"a"))
    expect(tenant.put("/v1/locks/workspace-cutover", json={"operation_id": "op", "ttl_seconds": 600}))
    refusal(box.request("GET", "/files?path=/workspace/a"), 423)
    audit = [(row["operation"], row["decision"]) for row in expect(tenant.get("/v1/audit"))["items"]]
    assert {("scope_create", "allow"), ("file_upload", "allow"), ("file_download", "deny")} <= set(audit)


def test_a_token_works_on_any_server_and_dies_with_its_key(stack, tenant):
    agent = tenant.with_key(role="agent")
    box = Sandbox(tenant.url, agent.key)
    process = {"pid": box.start("cat")}
    with stack.second_server() as server:
        box.http = client(server.url)
        expect(box.call("filesystem.Filesystem/CreateWatcher", path="/workspace"))
        events = box.stream("process.Process/Connect", {"process": process})
        assert next(events) == {"event": {"start": process}}
        sent = [{"start": {"process": process}}, {"keepalive": {}}, {"data": {"input": {"stdin": "aGk="}}}]
        assert list(box.stream("process.Process/StreamInput", *sent)) == [{}, {}]
        assert base64.b64decode(next(events)["event"]["data"]["stdout"]) == b"hi"
        expect(tenant.delete(f"/v1/keys/{agent.key_id}"))
        assert list(events)[-1]["error"]["code"] == "unauthenticated"
        refusal(box.request("GET", "/health"), 401)


def test_a_deadline_on_reconnecting_ends_only_the_stream(box):
    process = {"pid": box.start("cat")}
    *_, last = box.stream(
        "process.Process/Connect", {"process": process}, headers={"Connect-Timeout-Ms": "50"}
    )
    assert last["error"]["code"] == "deadline_exceeded"
    assert len(expect(box.call("process.Process/List"))["processes"]) == 1


def test_uploads_stream_and_one_that_breaks_changes_nothing(box):
    data = random.Random(2).randbytes(1 << 20) * 20 + b"\r\n--"
    body = (
        part("/workspace/big", data) + part("x", b"skipped", "note") + part("/workspace/none", b"") + b"--b--"
    )
    written = expect(box.request("POST", "/files", FORM, content=iter([body[:9], body[9:]])))
    assert [each["name"] for each in written] == ["big", "none"]
    zipped = {"Content-Encoding": "gzip"}
    for headers, broken in [
        (FORM, part("/workspace/big", b"cut")),
        (FORM, b"--b\r\n" + b"x" * 20000),
        ({"Content-Type": "multipart/form-data"}, b""),
        (zipped, gzip.compress(b"cut")[:-4]),
        (zipped, b"plain"),
    ]:
        refusal(box.request("POST", "/files?path=/workspace/big", headers, content=broken), 400)
    assert box.request("GET", "/files?path=/workspace/big").content == data
    expect(
        box.request("POST", "/files?path=/workspace/zeros", zipped, content=gzip.compress(bytes(3 << 20)) * 2)
    )
    assert expect(box.call("filesystem.Filesystem/Stat", path="/workspace/zeros"))["entry"]["size"] == str(
        6 << 20
    )
    refusal(box.request("GET", "/files?path=/workspace"), 400)


def test_a_watcher_that_is_not_polled_keeps_a_bounded_backlog_and_says_so(tenant, box):
    watcher = expect(box.call("filesystem.Filesystem/CreateWatcher", path="/workspace"))["watcherId"]
    text = "for n in $(seq 3000); do : > /workspace/${n}" + "x" * 200 + "; done"
    # By the time that a second watch has had every change, the first has had too many.
    changes = box.stream(
        "filesystem.Filesystem/WatchDir", {"path": "/workspace"}, headers={"Connect-Timeout-Ms": "60000"}
    )
    assert next(changes) == {"start": {}}
    expect(tenant.post(f"{box.scope_path}/commands", json={"command": text}))
    assert any(each.get("filesystem", {}).get("name", "").startswith("3000") for each in changes)
    assert (
        900
        < len(expect(box.call("filesystem.Filesystem/GetWatcherEvents", watcherId=watcher))["events"])
        < 1500
    )
    lost = box.call("filesystem.Filesystem/GetWatcherEvents", watcherId=watcher)
    assert "lost" in refusal(lost, 413, "resource_exhausted")


def test_a_timeout_is_never_made_up(tenant, box):
    refusal(box.request("POST", f"/sandboxes/{box.id}/timeout", json={"seconds": 9000}), 400)


def test_unfinished_frames_of_input_wait_for_room_in_their_tenants_budget(stack, box):
    def waiting():
        return "\npaddock_budget_waiting 0\n" not in stack.operator.get("/metrics").text

    process = {"pid": box.start("cat >/dev/null")}
    start = {"start": {"process": process}}
    with contextlib.ExitStack() as cleanup:
        for _ in range(10):
            stream = cleanup.enter_context(contextlib.closing(http.client.HTTPConnection(stack.listen)))
            headers = box.headers | {"Content-Length": str(5 + (11 << 20))}
            stream.request("POST", "/process.Process/StreamInput", struct.pack(">BI", 0, 11 << 20), headers)
        eventually(waiting)
        frames = [{"data": {"input": {"stdin": "aGkh" * count}}} for count in (1, 20_000, 20_000, 1)]
        assert list(box.stream("process.Process/StreamInput", start, *frames)) == [{}, {}]
    eventually(lambda: not waiting())


def test_processes_are_listed_past_the_end_of_a_page(stack, tenant, box):
    pids = [box.start("sleep 600") for _ in range(3)]
    stack.sql("update paddock.commands set command = repeat('x', 1500000) where tenant_id = %s", tenant.id)
    listed = expect(box.request("POST", "/process.Process/List", json={}))["processes"]
    assert [process["pid"] for process in listed] == pids


def test_a_request_that_the_rate_admits_is_carried_through(operator, tenant, box):
    expect(operator.patch(f"/v1/tenants/{tenant.id}", json={"quotas": {"requests_per_second": 1}}))
    files = b"".join(part(f"/workspace/{number}", b"x") for number in range(20)) + b"--b--"
    assert len(expect(box.request("POST", "/files", FORM, content=files))) == 20


def test_a_polled_watcher_is_one_request(operator, tenant, box):
    expect(operator.patch(f"/v1/tenants/{tenant.id}", json={"quotas": {"requests_per_second": 1}}))
    expect(box.call("filesystem.Filesystem/CreateWatcher", path="/workspace"))


def test_a_stream_of_input_does_not_escape_the_rate(operator, tenant, box):
    sent = [{"start": {"process": {"pid": box.start("cat")}}}] + [
        {"data": {"input": {"stdin": "aGk="}}}
    ] * 200
    expect(operator.patch(f"/v1/tenants/{tenant.id}", json={"quotas": {"requests_per_second": 1}}))
    *_, last = box.stream("process.Process/StreamInput", *sent)
    assert last["error"]["code"] == "resource_exhausted"
