"""Bad input gets a problem document or a closed connection."""

import json
import socket

import pytest

from harness import eventually, expect, problem

BAD_BODIES = {
    b"{": "not JSON",
    b'{"thread_id": "a", "thread_id": "b"}': "duplicate",
    b'{"thread_id": "\xff"}': "not JSON",
    b"[" * 100000: "not JSON",
    b"[]": "object",
    b"null": "object",
    b"{}": "thread_id",
    b'{"thread_id": 5}': "thread_id",
    b'{"thread_id": " "}': "thread_id",
    b'{"thread_id": "a\\u0000b"}': "NUL",
    b'{"thread_id": "' + b"x" * 257 + b'"}': "256",
    b'{"thread_id": "a", "treadid": 1}': "treadid",
    b'{"thread_id": "a", "limits": {"pids": 1.5e1, "cpus": "1"}}': "limits.cpus",
    b'{"thread_id": "a", "limits": {"pids": 10.5}}': "whole",
    b'{"thread_id": "a", "env": {"A=B": "c"}}': "A=B",
    b'{"thread_id": "a", "metadata": {"a": ["\\u0000"]}}': "metadata.a[0]",
    b'{"thread_id": "a", "metadata": {"a": 1e300}}': "too large",
    b'{"thread_id": "a", "metadata": ' + b'{"a":' * 99 + b"1" + b"}" * 100: "nested",
    b'{"thread_id": "a", "network": {"allow": ["10.0.0.1"]}}': "network.allow[0]",
    b'{"thread_id": "a", "image": "missing"}': "missing",
}


def exchange(stack, data):
    """Sends bytes, and gives all that comes back until the server closes."""
    host, port = stack.listen.split(":")
    with socket.create_connection((host, int(port)), timeout=60) as connection:
        connection.sendall(data)
        return connection.makefile("rb").read()


def head(key, *lines):
    return "\r\n".join(
        ["POST /v1/scopes HTTP/1.1", "Host: x", f"Authorization: Bearer {key}", *lines, "", ""]
    ).encode()


def test_bad_bodies_are_refused_by_name(tenant):
    for body, named in BAD_BODIES.items():
        assert named in problem(tenant.post("/v1/scopes", content=body), 400, "invalid_request")["detail"], (
            body[:80]
        )
    assert expect(tenant.get("/v1/scopes"))["items"] == []


def test_bad_paths_and_queries(stack, tenant):
    for query in (
        "limit=0",
        "limit=x",
        "limit=1&limit=2",
        "state=gone",
        "lmit=1",
        "subject=%00",
        "subject=%ff",
    ):
        assert (
            query.partition("=")[0]
            in problem(tenant.get(f"/v1/scopes?{query}"), 400, "invalid_request")["detail"]
        )
    for path in (
        "/v1/scopes/nonsense",
        "/v1/scopes/%00",
        "/v1/commands/%ff",
        "/v2",
        "/console/..%2f..%2fdocs%2fopenapi.yaml",
    ):
        problem(tenant.get(path), 404, "not_found")
    assert stack.client().head("/healthz").status_code == 200
    refusal = tenant.put("/v1/scopes")
    assert (refusal.status_code, refusal.headers["Allow"]) == (405, "POST, GET, HEAD")


def test_input_as_people_type_it(stack, tenant):
    body = (
        "\ufeff"
        + json.dumps({"thread_id": " t ", "profile": "Strict ", "image": "BusyBox", "subject": None})
        + "\r\n"
    )
    made = expect(tenant.post("/v1/scopes/", content=body.encode()), 201)
    assert (made["thread_id"], made["profile"]) == ("t", "strict")
    found = stack.client().get(
        f"/v1/scopes/{made['id'].upper()}/", headers={"Authorization": f"bearer  {tenant.key}"}
    )
    assert expect(found)["id"] == made["id"]


@pytest.mark.parametrize(
    "lines",
    [
        ["Content-Length: 2", "Content-Length: 2"],
        ["Content-Length: 2", "Transfer-Encoding: chunked"],
        ["Content-Length : 2"],
        ["Transfer-Encoding: gzip, chunked"],
        ["Content-Length: 2", "Host: y"],
        ["Content-Length: -2"],
    ],
)
def test_ambiguous_framing_is_refused_and_the_connection_closed(stack, tenant, lines):
    answer = exchange(stack, head(tenant.key, *lines) + b"{}GET /healthz HTTP/1.1\r\nHost: x\r\n\r\n")
    assert answer.startswith(b"HTTP/1.1 400") and b'"ok"' not in answer


def test_a_request_is_refused_before_its_body_is_read(stack, tenant):
    assert exchange(stack, head("wrong", "Content-Length: 1000")).startswith(b"HTTP/1.1 401")
    assert exchange(stack, head("wrong", "Content-Length: 1000", "Expect: 100-continue")).startswith(
        b"HTTP/1.1 401"
    )
    assert exchange(stack, head(tenant.key, "Content-Length: 99999999999")).startswith(b"HTTP/1.1 413")


def test_oversized_requests(stack, tenant):
    problem(tenant.post("/v1/scopes", content=b" " * (17 << 20)), 413, "too_large")
    problem(tenant.post("/v1/scopes", content=(b" " * (1 << 20) for _ in range(17))), 413, "too_large")
    problem(
        tenant.post("/v1/scopes", json={"thread_id": "t", "metadata": {"a": "x" * 70000}}), 413, "too_large"
    )
    assert exchange(stack, head(tenant.key, *["X-Padding: x"] * 2000)).startswith(b"HTTP/1.1 431")


def test_head_answers_as_get_does_without_the_body(stack, tenant, scope):
    scope.sh("seq 100000 > f")
    command = scope.run("sleep 600", background=True)
    download = f"{scope.path}/files?path=/workspace/f"

    def heads_agree(path):
        head, whole = tenant.head(path), tenant.get(path)
        assert (head.status_code, head.content) == (whole.status_code, b"")
        for name in "Content-Type", "Content-Length":
            assert head.headers.get(name) == whole.headers.get(name), path
        return True

    # The scope's record can change between the two calls, as when its first checkpoint is taken.
    eventually(lambda: heads_agree("/v1/scopes"))
    for path in (
        "/v1/whoami",
        download,
        f"{scope.path}/archive?path=/workspace",
        "/",
        "/v1/nothing",
    ):
        assert heads_agree(path)
    assert tenant.head(f"/v1/commands/{command['id']}/events").headers["Content-Type"] == "text/event-stream"
    assert stack.operator.head("/metrics").status_code == 200
    assert stack.client().head("/v1/whoami").status_code == 401
    assert tenant.head(f"{scope.path}/stop").status_code == 405
    assert scope.sh("echo still") == "still\n"


def test_slow_requests_are_dropped(stack, tenant):
    with stack.second_server("--request-seconds=1") as server:
        server.listen = server.url.removeprefix("http://")
        assert exchange(server, b"GET /healthz HTTP/1.1\r\nHo") == b""
        assert exchange(server, head(tenant.key, "Content-Length: 10") + b"{") == b""
        assert exchange(server, head(tenant.key, "Content-Length: 100000") + b"{") == b""


def test_a_lost_database_refuses_and_the_server_recovers(stack, tenant, scope):
    running = scope.run("cat", open_stdin=True, background=True)
    scope.sh("true")  # a server must open its disk first
    login = stack.sql(
        "select distinct usename from pg_stat_activity where application_name = 'paddock-server'"
    )[0]["usename"]
    assert "\npaddock_database_up 1\n" in stack.operator.get("/metrics").text
    stack.sql(f'alter role "{login}" nologin')
    try:
        stack.sql("select pg_terminate_backend(pid, 10000) from pg_stat_activity where usename = %s", login)
        problem(scope.post("/commands", json={"command": "touch ran"}), 503, "database_unavailable")
        problem(tenant.get("/readyz"), 503, "database_unavailable")
        expect(tenant.get("/healthz"), 200)
        figures = stack.operator.get("/metrics").text
        assert "\npaddock_database_up 0\n" in figures and "\npaddock_open_requests " in figures
        assert "paddock_workers_up" not in figures
        for client in tenant, stack.client("unknown"):
            problem(client.get("/metrics"), 503, "database_unavailable")
    finally:
        stack.sql(f'alter role "{login}" login')
    eventually(
        lambda: expect(tenant.post(f"/v1/commands/{running['id']}/stdin?close=true", content=b"on")) is None
    )
    assert (scope.wait(running)["stdout"], scope.sh("ls")) == ("on", "")
