"""Previews: who may pass, and what the app and the visitor see of each other. slow/test_preview_life.py has more."""

import json
import random

import httpx
import pytest

from harness import Scope, events, expect, problem
from previewing import PORT, Visitor, has_ended, make_preview, start_app

PAGE = {"Accept": "text/html"}


@pytest.fixture(scope="module")
def app(stack):
    with stack.tenant() as tenant:
        yield start_app(tenant.scope(image=stack.debian, subject="alice"))


@pytest.fixture
def visitor(app):
    with Visitor(make_preview(app)["url"]) as visitor:
        yield visitor


def test_a_preview_is_private_unless_it_is_made_public(stack, app):
    private, other, public = make_preview(app), make_preview(app), make_preview(app, public=True)
    stranger = Visitor(private["url"], with_token=False)
    assert stranger.host.endswith(f".localhost:{stack.url.rpartition(':')[2]}")
    wrong = Visitor(other["url"]).token
    for headers in (
        {},
        {"Paddock-Preview-Token": wrong},
        {"Cookie": f"paddock_preview={wrong}"},
        {"Authorization": f"Bearer {app.client.key}"},
    ):
        problem(stranger.get("/v1/whoami", headers=headers), 401, "unauthenticated")
    assert "This preview is private" in stranger.get(f"/?paddock_token={wrong}", headers=PAGE).text
    assert expect(Visitor(public["url"]).get("/v1/whoami"))["target"] == "/v1/whoami"

    label, _, domain = Visitor(public["url"]).host.partition(".")
    for host in f"{label[:32]}{'0' * 24}.{domain}", f"{label}.example.test":
        problem(stranger.get("/", headers={"Host": host}), 404, "not_found")
    expect(stranger.get("/", headers={"Host": f"{label.upper()}.LOCALHOST."}), 200)
    viewer = app.client.with_key(role="viewer")
    assert {item["url"] for item in expect(viewer.get(f"{app.path}/previews"))["items"]} == {None}
    assert expect(app.client.get(f"/v1/previews/{private['id']}")) == private


def test_the_url_leaves_a_cookie_that_other_origins_cannot_use(app):
    browser = Visitor(make_preview(app)["url"], with_token=False)
    opened = browser.get(f"/a?x=1&paddock_token={browser.token}", headers=PAGE)
    assert (opened.status_code, opened.headers["Location"]) == (302, f"http://{browser.host}/a?x=1")
    cookies = opened.headers.get_list("Set-Cookie")
    assert all("HttpOnly" in cookie and "Domain" not in cookie for cookie in cookies)
    for cookie in cookies:
        headers = {"Cookie": cookie.partition(";")[0]}
        expect(browser.post("/", headers=headers | {"Origin": f"http://{browser.host}"}), 200)
        problem(browser.post("/", headers=headers | {"Origin": "http://other.localhost"}), 403, "forbidden")
        as_script = {"Sec-Fetch-Site": "same-site", "Sec-Fetch-Mode": "no-cors"}
        problem(browser.get("/", headers=headers | as_script), 403, "forbidden")


def test_the_app_sees_localhost_and_no_credential_of_paddocks(app, visitor):
    headers = {
        "Cookie": f"a=1; paddock_preview={visitor.token}; __Secure-paddock_preview={visitor.token}; b=2",
        "Authorization": f"Bearer {app.client.key}",
        "X-API-Key": "e2b" + app.client.key[2:],
        "X-Other": f"http://x.test/?paddock_token={visitor.token}",
        "Referer": f"http://{visitor.host}/from",
        "origin": f"http://{visitor.host}",
    }
    plain = expect(visitor.get(f"/a%2Fb?q=a+b%26&paddock_token={visitor.token}&r", headers=headers))
    assert plain["target"] == "/a%2Fb?q=a+b%26&r"
    connection, line = visitor.upgrade(**headers)
    connection.close()
    for seen in plain, json.loads(line):
        assert visitor.token not in str(seen) and app.client.key[3:] not in str(seen)
        assert [seen["headers"][name] for name in ("host", "origin", "referer", "cookie")] == [
            f"localhost:{PORT}",
            f"http://localhost:{PORT}",
            f"http://localhost:{PORT}/from",
            "a=1; b=2",
        ]
    own = {"authorization": "Bearer its-own", "origin": "https://elsewhere.test"}
    seen = expect(visitor.get("/", headers=own | {"X-Forwarded-Host": "forged.test"}))["headers"]
    assert seen.items() >= (own | {"x-forwarded-host": visitor.host}).items()


def test_the_apps_headers_stay_within_its_host(visitor):
    sent = [
        ("Set-Cookie", "a=1; DOMAIN = localhost; Path=/"),
        ("Set-Cookie", "domain=2"),
        ("Set-Cookie", "__Secure-paddock_preview=x; Secure"),
        ("Set-Cookie", "=paddock_preview=x"),
        ("Clear-Site-Data", '"cookies"'),
        ("X-Accel-Redirect", "/private"),
        ("X-Frame-Options", "DENY"),
        ("Content-Security-Policy", "img-src *; frame-ancestors 'none'"),
        ("Location", f"http://localhost:{PORT}/next"),
    ]
    headers = visitor.get("/headers", params=sent).headers
    assert headers.get_list("Set-Cookie") == ["a=1; Path=/", "domain=2"]
    assert not {"clear-site-data", "x-accel-redirect", "x-frame-options"} & set(headers)
    assert headers["Content-Security-Policy"] == "img-src *"
    assert headers["Location"] == f"http://{visitor.host}/next"


def test_bodies_events_and_upgrades_pass(visitor):
    content = random.Random(1).randbytes(6 << 20)
    for path in "/echo", "/echo-as-it-comes":
        assert visitor.post(path, content=content).content == content
        assert visitor.put(path, content=iter([content[:7], content[7:]])).content == content
    head = visitor.head("/")
    assert int(head.headers["Content-Length"]) > 0 and not head.content
    with visitor.stream("GET", "/events") as response:
        stream = events(response)
        assert next(stream).data == 1
        expect(visitor.get("/release"))
        assert [event.data for event in stream] == [2]
    connection, _ = visitor.upgrade()
    with connection:
        connection.sendall(b"x")
        assert connection.recv(1) == b"x"


def test_whatever_the_app_answers_stays_one_answer(visitor):
    def raw(text):
        return visitor.get("/raw", params={"bytes": text})

    for text in (
        "",
        "nonsense\r\n\r\n",
        "HTTP/1.1 101 No\r\nUpgrade: x\r\nConnection: upgrade\r\n\r\n",
        "HTTP/1.1 200 OK\r\nContent-Length: 1\r\nTransfer-Encoding: chunked\r\n\r\n",
        "HTTP/1.1 100 Wait\r\n\r\n" * 20,
    ):
        problem(raw(text), 502, "bad_gateway")
    assert raw("HTTP/1.1 103 Hints\r\n\r\nHTTP/1.0 200 OK\r\n\r\nuntil the end").text == "until the end"
    assert raw("HTTP/1.1 200 OK\r\nContent-Length: 1\r\n\r\naHTTP/1.1 500 No\r\n\r\n").text == "a"
    for status in 204, 304:
        assert raw(f"HTTP/1.1 {status} Empty\r\n\r\n").status_code == status
    with pytest.raises(httpx.TransportError):
        raw("HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\nshort")
    expect(visitor.get("/"), 200)


def test_a_closed_port_gets_a_page(app):
    visitor = Visitor(make_preview(app, port=9)["url"])
    problem(visitor.get("/"), 502, "port_closed")
    page = visitor.get("/", headers=PAGE)
    assert page.headers["Content-Type"].startswith("text/html") and "Nothing listens on port 9 " in page.text


def test_requests_share_connections_and_one_audit_row(app, visitor):
    def audited():
        return len(expect(app.client.get("/v1/audit", params={"limit": 1000}))["items"])

    before = audited()
    assert len({expect(visitor.get("/"))["connection"] for _ in range(40)}) < 20
    for _ in range(5):
        visitor.upgrade()[0].close()
    assert audited() == before + 1
    assert expect(app.client.get("/v1/audit"))["items"][0]["operation"] == "preview_open"


@pytest.mark.parametrize("cause", ["deletion", "key", "role"])
def test_a_preview_ends_with_its_connections(app, cause):
    tenant = app.client
    expect(tenant.put("/v1/roles/sharer", json={"allow": ["share:write", "sandbox:execute"]}))
    maker = tenant.with_key(role="sharer")
    preview = make_preview(Scope(maker, app.record))
    visitor = Visitor(preview["url"])
    connection, _ = visitor.upgrade()
    expect(visitor.get("/"), 200)
    if cause == "role":
        expect(tenant.put("/v1/roles/sharer", json={"allow": ["sandbox:execute"]}))
    else:
        expect(
            tenant.delete(f"/v1/keys/{maker.key_id}" if cause == "key" else f"/v1/previews/{preview['id']}")
        )
    problem(visitor.get("/"), 404, "not_found")
    assert has_ended(connection)
