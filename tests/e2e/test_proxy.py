"""The proxy on the wire: modes, rules, pins, framing, TLS names, flow control and the record."""

import contextlib
import hashlib
import os
import select
import socket
import ssl

import pytest

from command_line import Cli
from harness import eventually, expect, free_port, problem
from origins import Dns, Echo, Web, make_tls
from proxy_client import (
    dial,
    echoes,
    get,
    get_request,
    read_head,
    read_response,
    read_rest,
    rows,
    send,
    tunnel,
)

POST = "POST http://web.test/ HTTP/1.1\r\nHost: web.test\r\n"


@pytest.fixture(scope="module")
def web(tmp_path_factory):
    context, certificate = make_tls(tmp_path_factory.mktemp("tls"), "web.test", "other.test")
    with Web(tls=context) as server:
        server.trust = ssl.create_default_context(cadata=certificate)
        yield server


@pytest.fixture(scope="module")
def echo():
    with Echo() as server:
        yield server


@pytest.fixture(scope="module")
def dns():
    with Dns() as server:
        yield server


@pytest.fixture(scope="module")
def stack(module_stack, web, echo, dns):
    return module_stack(
        *web.pins("web.test", "other.test", "a.b.web.test", "bücher.test"),
        *echo.pins("echo.test"),
        f"--pin=private.test=127.0.0.1:{web.port}@chosen",
        f"--pin=down.test=127.0.0.1:{free_port()}",
        env={"PADDOCK_NAMESERVERS": f"127.0.0.1:{dns.port}"},
    )


def allowing(tenant, *rules, **network):
    return tenant.scope(network={"mode": "allowlist", "allow": rules, "approval": "deny"} | network)


def test_the_operator_manages_pins_while_sandboxes_run(stack, new_tenant, echo, web):
    chosen, other = new_tenant(), new_tenant()
    cli = Cli(stack.url, chosen.key, stack.operator_key)
    mine, theirs = (allowing(each, "new.test", f"new.test:{echo.port}") for each in (chosen, other))
    assert get(mine, "new.test").refusal == get(theirs, "new.test").refusal == "name_not_found"

    own = cli.json("pin", "add", " New.Test. ", "127.0.0.1", "--tenant", chosen.id)
    assert (own["host"], own["port"], len(own["tenants"])) == ("new.test", None, 1)
    assert get(theirs, "new.test").refusal == "name_not_found"
    common = cli.json("pin", "add", "new.test", "127.0.0.1", "--port", web.port)
    assert get(theirs, "new.test").text == "hello from new.test\n"
    assert cli.json("pin", "get", own["id"]) == own
    listed = cli.text("pin", "list", "--host", "NEW.test")
    assert own["id"] in listed and common["id"] in listed

    with tunnel(mine, f"new.test:{echo.port}") as channel:
        cli.run("pin", "delete", common["id"])
        assert get(theirs, "new.test").refusal == "name_not_found" and echoes(channel)
        cli.run("pin", "update", own["id"], "--port", web.port)
        assert read_rest(channel) == b""
    assert get(mine, "new.test").status == 200
    assert [row["reason"] for row in rows(stack, mine, 3)] == ["name_not_found", "pin_changed", "rule"]
    cli.run("pin", "delete", own["id"])
    assert get(mine, "new.test").refusal == "name_not_found"


def test_a_pin_is_made_once_and_only_by_the_operator(tenant, operator, web):
    pin, once = {"host": "echo.test", "address": " 127.0.0.1 ", "port": web.port}, {"Idempotency-Key": "pin"}
    pin["tenants"] = [tenant.id]
    problem(tenant.post("/v1/pins", json=pin), 403, "forbidden")
    made = expect(operator.post("/v1/pins", json=pin, headers=once), 201)
    assert expect(operator.post("/v1/pins", json=pin, headers=once)) == made
    assert get(allowing(tenant, "echo.test"), "echo.test").text == "hello from echo.test\n"  # it beats a flag
    problem(operator.post("/v1/pins", json=pin), 409, "conflict")
    bad = [{"address": text} for text in ("127.0.0.1:80", "127.0.0.0/8", "0127.0.0.1", "web.test")]
    for change in [*bad, {"host": "*.web.test"}, {"host": "127.0.0.1"}, {"port": 0}, {"tenants": ["nobody"]}]:
        problem(operator.post("/v1/pins", json=pin | {"host": "fresh.test"} | change), 400, "invalid_request")
    expect(operator.delete(f"/v1/pins/{made['id']}"), 204)
    problem(operator.get(f"/v1/pins/{made['id']}"), 404, "not_found")
    assert expect(operator.get("/v1/pins"))["items"] == []


def test_rules_and_requests_share_one_form_of_a_name(tenant, dns):
    scope = allowing(tenant, " WEB.Test. ", "*.web.test:8080", "Bücher.test")
    for authority in "web.test", "Web.TEST.:80", "a.b.web.test:8080", "xn--bcher-kva.test", "BÜCHER.test":
        assert get(scope, authority).status == 200, authority
    for authority in "other.test", "web.test:8080", "a.b.web.test", "unheard.test":
        refused = get(scope, authority)
        assert (refused.status, refused.refusal) == (403, "not_allowed")
        assert authority in refused.text
    assert not [name for name, _ in dns.asked if name == "unheard.test"]


@pytest.mark.parametrize(("rule", "cause"), [("https://web.test/", "URL"), ("127.1", "IP address")])
def test_a_bad_rule_is_refused_with_its_cause(tenant, rule, cause):
    body = {"thread_id": "t", "network": {"mode": "allowlist", "allow": [rule]}}
    assert cause in problem(tenant.post("/v1/scopes", json=body), 400, "invalid_request")["detail"]


def test_modes_and_deny(tenant):
    assert get(allowing(tenant, "web.test", mode="none"), "web.test").refusal == "network_off"
    scope = allowing(tenant, "web.test", "web.test:81", mode="open")
    assert get(scope, "web.test").status == 200
    assert get(scope, "other.test").refusal == "pin_needs_rule"
    expect(tenant.patch("/v1/tenant", json={"network": {"deny": ["web.test"]}}))
    eventually(lambda: get(scope, "web.test:81").refusal == "denied_by_rule")


def test_a_pin_may_be_for_one_tenant(new_tenant):
    assert get(allowing(new_tenant(name="chosen"), "private.test"), "private.test").status == 200
    assert get(allowing(new_tenant(), "private.test"), "private.test").refusal == "name_not_found"


def test_an_ip_literal_is_refused_and_raises_no_approval(tenant, web):
    before = web.connections
    for scope in tenant.scope(), allowing(tenant, mode="open"):
        for literal in "127.0.0.1", "127.1", "2130706433", "0x7f.0.0.01", "[::ffff:127.0.0.1]":
            assert get(scope, f"{literal}:{web.port}").refusal == "ip_literal"
            assert send(scope, f"CONNECT {literal}:{web.port} HTTP/1.1\r\n\r\n").refusal == "ip_literal"
    assert expect(tenant.get("/v1/approvals"))["items"] == []
    assert web.connections == before


def test_a_request_passes_unchanged_but_for_its_hop_headers(tenant, web):
    path = "/@scope%2fname/../a//b?c=%20+d&e"
    head = (
        f"GET http://web.test{path} HTTP/1.1\r\nHost: web.test\r\nProxy-Authorization: x\r\nX-Kept: y\r\n\r\n"
    )
    assert send(allowing(tenant, "web.test"), head).text == "hello from web.test\n"
    _, seen_path, headers = web.seen[-1]
    assert (seen_path, headers["X-Kept"], headers["Proxy-Authorization"]) == (path, "y", None)


def test_a_connection_cannot_be_reused_for_another_host(tenant, web):
    scope, before = allowing(tenant, "web.test"), len(web.seen)
    assert send(scope, "GET http://web.test/ HTTP/1.1\r\nHost: other.test\r\n\r\n").refusal == "host_mismatch"
    with dial(scope) as channel:
        # This origin keeps its connection open, and would serve the other name on it.
        channel.sendall((get_request("web.test", "/stubborn") + get_request("other.test")).encode())
        assert read_response(channel).getheader("Connection") == "close"
        channel.sendall(get_request("other.test").encode())
        channel.shutdown(socket.SHUT_WR)
        assert read_rest(channel) == b""
    assert [host for host, _, _ in web.seen[before:]] == ["web.test"]


def test_ambiguous_framing_is_400_and_reaches_no_origin(tenant, web):
    scope, before = allowing(tenant, "web.test"), len(web.seen)
    for rest in (
        "Content-Length: 5\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n",
        "Content-Length: 1\r\nContent-Length: 2\r\n\r\nxx",
        "Content-Length : 1\r\n\r\nx",
        "Transfer-Encoding: identity\r\n\r\n",
        "Transfer-Encoding: chunked\r\n\r\n1\nx\n0\n\n",
    ):
        assert send(scope, POST + rest).status == 400, rest
    assert send(scope, POST + f"Cookie: {'x' * 70_000}\r\n\r\n").status == 431
    assert len(web.seen) == before


def test_bodies_arrive_whole(tenant):
    scope, body = allowing(tenant, "web.test"), os.urandom(1 << 20).hex()
    digest = hashlib.sha256(body.encode()).hexdigest()
    assert (
        send(scope, POST + f"Transfer-Encoding: chunked\r\n\r\n{len(body):x}\r\n{body}\r\n0\r\n\r\n").text
        == digest
    )
    with dial(scope) as channel:
        channel.sendall(f"{POST}Expect: 100-continue\r\nContent-Length: {len(body)}\r\n\r\n".encode())
        assert read_head(channel).startswith("HTTP/1.1 100")
        channel.sendall(body.encode())
        channel.shutdown(socket.SHUT_WR)
        assert read_response(channel).text == digest


def test_port_443_needs_the_allowed_name_in_the_hello(stack, tenant, web):
    scope, before = allowing(tenant, "web.test"), len(web.seen)
    with tunnel(scope, "web.test:443") as channel, pytest.raises(ssl.SSLError, match="ACCESS_DENIED"):
        web.trust.wrap_socket(channel, server_hostname="other.test")
    with tunnel(scope, "web.test:443") as channel:
        channel.sendall(b"GET / HTTP/1.1\r\nHost: other.test\r\n\r\n")
        assert read_rest(channel)[0] == 21
    found = [(row["allowed"], row["reason"], row["bytes_sent"]) for row in rows(stack, scope, 2)]
    assert found == [(False, "sni_mismatch", 0), (False, "sni_missing", 0)]
    assert len(web.seen) == before


def test_a_hello_split_over_records_works(tenant, web):
    incoming, outgoing = ssl.MemoryBIO(), ssl.MemoryBIO()
    client = web.trust.wrap_bio(incoming, outgoing, server_hostname="web.test")
    with pytest.raises(ssl.SSLWantReadError):
        client.do_handshake()
    hello = outgoing.read()[5:]
    with tunnel(allowing(tenant, "web.test"), "web.test:443") as channel:
        for at in range(0, len(hello), 7):
            part = hello[at : at + 7]
            channel.sendall(bytes([22, 3, 1, 0, len(part)]) + part)
        while not outgoing.pending:
            incoming.write(channel.recv(1 << 16) or pytest.fail("the tunnel was closed"))
            with contextlib.suppress(ssl.SSLWantReadError):
                client.do_handshake()
    assert ("DNS", "web.test") in client.getpeercert()["subjectAltName"]


def test_back_pressure_and_half_close(stack, tenant):
    scope, block, sent = allowing(tenant, "echo.test:7"), os.urandom(1 << 16), hashlib.sha256()
    with tunnel(scope, "echo.test:7") as channel:
        # Nothing is read here, so the echo stalls, and that must stall this side in turn.
        total = 0
        while select.select([], [channel], [], 0.5)[1]:
            size = channel.send(block)
            sent.update(block[:size])
            total += size
            assert total < 200 << 20, "something on the way buffers without limit"
        channel.shutdown(socket.SHUT_WR)
        sent.update(b"bye")
        assert hashlib.sha256(read_rest(channel)).digest() == sent.digest()
    [row] = rows(stack, scope, 1)
    assert (row["bytes_sent"], row["bytes_received"]) == (total, total + 3)


def test_plain_http_has_back_pressure_too(tenant):
    with dial(allowing(tenant, "echo.test")) as channel:
        # The echo answers with what it got, which is no HTTP response.
        channel.sendall(get_request("echo.test").encode())
        assert read_response(channel).refusal == "bad_response"
    with dial(allowing(tenant, "web.test")) as channel:
        channel.sendall(b"POST http://web.test/mirror HTTP/1.0\r\nContent-Length: 1000000000\r\n\r\n")
        total = 0
        while select.select([], [channel], [], 0.5)[1]:
            total += channel.send(bytes(1 << 16))
            assert total < 200 << 20, "something on the way buffers without limit"
        channel.shutdown(socket.SHUT_WR)
        assert read_head(channel).startswith("HTTP/1.1 200")
        assert len(read_rest(channel)) == total


def test_a_change_of_policy_closes_only_what_it_forbids(tenant, echo):
    scope = allowing(tenant, "echo.test:1", "echo.test:2")
    with tunnel(scope, "echo.test:1") as kept, tunnel(scope, "echo.test:2") as cut:
        assert echoes(cut, b"name cut\n")
        expect(scope.patch(json={"network": {"allow": ["echo.test:1"]}}))
        assert read_rest(cut) == b""
        eventually(lambda: "cut" not in echo.present)
        assert echoes(kept)
        expect(scope.patch(json={"network": {"mode": "open", "allow": []}}))
        assert read_rest(kept) == b"", "a pin outlived its rule"


def test_each_connection_is_a_row_that_names_its_command(stack, tenant):
    scope = allowing(tenant, "web.test", "down.test")
    scope.run("sleep 600", background=True)
    command = scope.run("for host in web other down; do wget -qO- http://$host.test/; done")
    found = rows(stack, scope, 3)
    assert [(row["host"], row["port"], row["allowed"], row["reason"]) for row in found] == [
        ("web.test", 80, True, "rule"),
        ("other.test", 80, False, "not_allowed"),
        ("down.test", 80, False, "connect_failed"),
    ]
    assert {row["command_id"] for row in found} == {command["id"]}
    assert found[0]["bytes_sent"] > 0
    assert found[0]["bytes_received"] > len(command["stdout"]) > 0


def test_the_proxy_variables(tenant):
    lines = allowing(tenant, hold_seconds=200).sh("env").splitlines()
    variables = dict(line.split("=", 1) for line in lines)
    for name in "http_proxy", "https_proxy", "HTTP_PROXY", "HTTPS_PROXY":
        assert variables[name] == "http://127.0.0.1:3128"
    assert {"localhost", "127.0.0.1"} <= set(variables["no_proxy"].split(","))
    assert variables["NODE_USE_ENV_PROXY"] == "1"
    assert int(variables["PIP_DEFAULT_TIMEOUT"]) > 200
