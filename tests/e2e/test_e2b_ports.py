"""E2B's hosts for ports, traffic tokens and signed URLs. slow/test_e2b_sdks.py has the SDKs' own use of them."""

import time

import pytest

from e2b_wire import Sandbox
from harness import Scope, expect
from previewing import PORT, signed, start_app

TOKEN = "E2B-Traffic-Access-Token"


def visit(box, port=PORT, **headers):
    return box.http.get("/", headers={"Host": f"{port}-{box.id}.{box.record['domain']}"} | headers)


def serving(tenant, key, **fields):
    box = Sandbox(tenant.url, key, **fields)
    start_app(Scope(tenant, expect(tenant.get(box.scope_path))))
    return box


def test_a_port_needs_the_traffic_token_unless_both_tenant_and_sandbox_allow_otherwise(tenant, debian):
    maker = tenant.with_key(role="agent")
    box = serving(tenant, maker.key, templateID=debian, network={"maskRequestHost": "app.test:${PORT}"})
    private = Sandbox(tenant.url, maker.key, network={"allowPublicTraffic": False})
    token, access = box.record["trafficAccessToken"], box.record["envdAccessToken"]
    for wrong in {}, {TOKEN: private.record["trafficAccessToken"]}, {TOKEN: access}:
        assert "public_ports" in expect(visit(box, **wrong), 403)["message"]
    seen = expect(visit(box, **{TOKEN: token, "X-Access-Token": access}), 200)["headers"]
    assert seen["host"] == f"app.test:{PORT}" and token not in str(seen) and access not in str(seen)
    closed = expect(visit(box, 9, **{TOKEN: token}), 502)
    assert (closed["sandboxId"], closed["port"], closed["code"]) == (box.id, 9, 502)
    assert box.request("GET", "/health", {"X-Access-Token": token}).status_code == 401

    by_header = box.http.get(
        "/headers?Cache-Control=max-age=9",
        headers={"E2b-Sandbox-Id": box.id, "E2b-Sandbox-Port": str(PORT), TOKEN: token},
    )
    assert [by_header.headers[name] for name in ("Cache-Control", "Content-Security-Policy")] == [
        "no-store",
        "sandbox",
    ]
    assert visit(box, 49983).status_code == 501, "the console is on no sandbox's host"

    expect(tenant.patch("/v1/tenant", json={"public_ports": True}))
    expect(visit(box), 200)
    expect(visit(private), 403)
    expect(tenant.patch("/v1/tenant", json={"public_ports": False}))
    expect(visit(box), 403)
    expect(tenant.delete(f"/v1/keys/{maker.key_id}"))
    expect(visit(box, **{TOKEN: token}), 403)
    expect(tenant.delete(private.scope_path))
    assert expect(visit(private), 502)["message"] == "The sandbox was not found"


@pytest.mark.parametrize("mask", ["a\r\nX: y", "a b", "a" * 256, 7])
def test_a_mask_is_only_a_host(tenant, mask):
    sent = tenant.post(
        "/sandboxes", json={"network": {"maskRequestHost": mask}}, headers={"X-API-Key": tenant.key}
    )
    assert "maskRequestHost" in expect(sent, 400)["message"]


def test_a_signed_url_opens_one_file_for_one_purpose(stack, tenant):
    maker = tenant.with_key(role="agent")
    box, path, later = Sandbox(tenant.url, maker.key), "/workspace/a b.txt", int(time.time()) + 3600
    again = expect(box.request("POST", f"/sandboxes/{box.id}/connect", json={}))
    assert again["envdAccessToken"] == box.record["envdAccessToken"]
    assert box.record["envdAccessToken"] not in str(stack.sql("table paddock.e2b_access"))
    stack.sql(  # so that its token is not on the first page
        """insert into paddock.e2b_access (tenant_id, scope_id, key_id, owner_id, sealed, public)
           select tenant_id, scope_id, gen_random_uuid(), owner_id, '', false
           from paddock.e2b_access, generate_series(1, 250) where tenant_id = %s""",
        tenant.id,
    )
    write, read = signed(box, path, "write"), signed(box, path, "read", later)
    assert expect(box.http.post("/files", params=write, files={"file": b"hello"}))[0]["path"] == path
    assert box.http.get("/files", params=read).text == "hello"
    own_host = {"Host": f"49983-{box.id}.{box.record['domain']}"}
    assert box.http.get("/files", params=read, headers=own_host).text == "hello"

    for changed in {"path": "/etc/passwd"}, {"username": "root"}, {"signature_expiration": later + 1}:
        expect(box.http.get("/files", params=read | changed), 401)
    expect(box.http.get("/files", params={"path": path, "signature": write["signature"]}), 401)
    expired = expect(box.http.get("/files", params=signed(box, path, "read", 1)), 401)
    assert expired == {"code": 401, "message": "signature is already expired"}
    expect(
        box.http.post("/files", params=write, files=[("file", b"1"), ("file", ("/workspace/other", b"2"))]),
        403,
    )
    expect(box.request("GET", "/files", params={"path": "/workspace/other"}), 404)
    expect(tenant.delete(f"/v1/keys/{maker.key_id}"))
    expect(box.http.get("/files", params=read), 401)
