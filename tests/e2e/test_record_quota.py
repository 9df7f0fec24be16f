"""The quota on the rows that a sandbox causes by using the network."""

import re
from typing import Any

import pytest

from harness import eventually, expect
from origins import Web
from paddock_sandbox.models import Tenant
from proxy_client import get, read_response, rows, tunnel

NETWORK = {"allow": ["web.test"], "requests": ["allow GET web.test /**"]}


@pytest.fixture(scope="module")
def web():
    with Web() as server:
        yield server


@pytest.fixture(scope="module")
def stack(module_stack, web):
    return module_stack(*web.pins("web.test", "plain.test"))


def records(tenant) -> dict[str, Any]:
    return Tenant.parse(expect(tenant.get("/v1/tenant"))).network_records


def set_quota(stack, tenant, value: int | None) -> None:
    quotas = {"max_network_record_bytes": value}
    expect(stack.operator.patch(f"/v1/tenants/{tenant.id}", json={"quotas": quotas}))


def near_and_at_quota(stack) -> list[str]:
    return re.findall(r"^paddock_tenants_\w+_record_quota (\d+)$", stack.operator.get("/metrics").text, re.M)


def age(stack, tenant) -> None:
    for table, column in ("egress", "ended_at"), ("requests", "started_at"), ("approvals", "created_at"):
        stack.sql(
            f"update paddock.{table} set {column} = now() - interval '1 year' where tenant_id = %s", tenant.id
        )


def test_a_full_tenant_adds_no_rows_until_it_has_room_again(stack, new_tenant):
    assert expect(new_tenant().get("/v1/tenant"))["quotas"]["max_network_record_bytes"] == 16 << 30
    tenant = new_tenant(quotas={"max_network_record_bytes": 2000})
    scope, neighbour = tenant.scope(network=NETWORK), new_tenant().scope(network=NETWORK)
    with tunnel(scope, "web.test:80") as kept:
        kept.sendall(b"GET / HTTP/1.1\r\nHost: web.test\r\n\r\n")
        assert read_response(kept).status == 200
        eventually(lambda: get(scope, "web.test").refusal == "record_quota")
        kept.sendall(b"GET / HTTP/1.1\r\nHost: web.test\r\n\r\n")
        assert read_response(kept).refusal == "record_quota"
    assert records(tenant)["full"]
    assert get(neighbour, "web.test").status == 200

    record = scope.run("wget -qO- http://web.test/refused; wget -qO- http://refused.test/")
    assert [each["reason"] for each in record["refusals"]] == ["record_quota"] * 2
    assert "max_network_record_bytes" in record["notice"]

    set_quota(stack, tenant, None)
    eventually(lambda: get(scope, "web.test", "/after").status == 200)
    paths = "select path from reporting.requests where scope_id = %s"
    eventually(lambda: {"path": "/after"} in stack.sql(paths, scope.id))
    assert {"path": "/refused"} not in stack.sql(paths, scope.id)
    assert not stack.sql("select 1 from paddock.egress where host = 'refused.test'")


def test_the_quota_cuts_off_nothing_that_is_under_way(stack, web, new_tenant):
    tenant = new_tenant()
    scope = tenant.scope(network={"allow": ["web.test", "plain.test"], "requests": ["allow web.test"]})
    with tunnel(scope, "web.test:80") as upload, tunnel(scope, "plain.test:80") as plain:
        upload.sendall(b"POST /upload HTTP/1.1\r\nHost: web.test\r\nContent-Length: 2\r\n\r\na")
        eventually(lambda: "/upload" in web.paths("web.test"))
        plain.sendall(b"GET / HTTP/1.1\r\nHost: plain.test\r\n\r\n")
        assert read_response(plain).status == 200
        set_quota(stack, tenant, 0)
        eventually(lambda: get(scope, "web.test").refusal == "record_quota")
        upload.sendall(b"b")
        assert read_response(upload).status == 200
        plain.sendall(b"GET / HTTP/1.1\r\nHost: plain.test\r\n\r\n")
        assert read_response(plain).status == 200
    set_quota(stack, tenant, None)


def test_each_row_counts_once_and_expiry_gives_its_room_back(stack, new_tenant):
    tenant = new_tenant()
    scope = tenant.scope(network=NETWORK | {"hold_seconds": 0})
    with tunnel(scope, "web.test:80") as lasting:
        lasting.sendall(b"GET /a HTTP/1.1\r\nHost: web.test\r\n\r\n")
        assert read_response(lasting).status == 200
        rows(stack, scope, 1, ended=False)
    assert get(scope, "ask.test").refusal == "approval_pending"
    [approval] = expect(tenant.get("/v1/approvals"))["items"]
    expect(tenant.post(f"/v1/approvals/{approval['id']}/decision", json={"decision": "deny"}))
    command = "wget -qO- http://not.test/"
    scope.run(command, interactive=False)
    rows(stack, scope, 3)
    total = 3 * (400 + len("web.test")) + 400 + len("web.testGET/a") + 4096 + len(command)
    eventually(lambda: records(tenant) == {"bytes": total, "full": False})

    eventually(lambda: near_and_at_quota(stack) == ["0", "0"])
    set_quota(stack, tenant, total + 100)
    assert near_and_at_quota(stack) == ["1", "0"]
    set_quota(stack, tenant, total)
    eventually(lambda: records(tenant)["full"])
    assert near_and_at_quota(stack) == ["1", "1"]
    age(stack, tenant)
    eventually(lambda: records(tenant) == {"bytes": 0, "full": False})
    assert [each["id"] for each in expect(tenant.get("/v1/approvals"))["items"]] == [approval["id"]]
    eventually(lambda: get(scope, "web.test").status == 200)
