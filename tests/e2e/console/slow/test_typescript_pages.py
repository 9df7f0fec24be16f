"""TypeScript in Chromium: the SDK in a page on another origin, and the chat example."""

import functools
import http.server
import os
import subprocess
import threading

import pytest
from playwright.sync_api import expect as see

import typescript
from browsing import button
from harness import expect
from sdk_support import Relay

PAGE = """<!doctype html>
<script type="importmap">{"imports": {"paddock-sandbox": "/clients/typescript/dist/index.js"}}</script>
"""
SLOW_MS = 180_000
CALL = "async ([name, access]) => (await import('/tests/typescript/browser.js'))[name](access)"


@pytest.fixture(scope="module")
def tree(tmp_path_factory):
    return typescript.build(tmp_path_factory.mktemp("typescript"))


@pytest.fixture(scope="module")
def origin(tree):
    """Serves the SDK as it was built, with no bundler."""
    (tree / "index.html").write_text(PAGE)
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tree)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.fixture(scope="module")
def stack(module_stack, origin):
    return module_stack(f"--server-flag=--cors-origin={origin}")


@pytest.fixture
def new_page(browser):
    """Each page has cookies of its own."""
    pages, faults = [], []

    def open_page():
        pages.append(browser.new_page())
        pages[-1].on("pageerror", lambda error: faults.append(error))
        return pages[-1]

    yield open_page
    for page in pages:
        page.close()
    assert not faults


@pytest.fixture
def page(new_page):
    return new_page()


def test_a_page_works_in_its_users_scope_and_in_no_other(page, origin, stack, tenant):
    scope = tenant.scope(thread_id="chät 😀", subject="ann")
    relay = Relay(stack.url)
    access = {
        "url": relay.url,
        "key": tenant.with_key(role="agent", scope_id=scope.id).key,
        "scope_id": scope.id,
        "owner_id": scope.record["primary_owner_id"],
        "thread_id": scope.record["thread_id"],
    }
    relay.cut(f"PUT {scope.path}/files?append=true".encode(), times=2)
    relay.cut(b"GET /v1/commands", after=200_000)
    page.context.add_cookies([{"name": "session", "value": "of-the-page", "url": origin}])
    page.goto(origin)
    assert page.evaluate(CALL, ["work", access]) == {
        "size": "3000003",
        "whole": True,
        "aborted": "AbortError",
        "hosts": ["first.test", "second.test"],
        "missing": "file_not_found",
    }
    assert relay.drops == 3 and b"of-the-page" not in relay.sent
    listed = expect(scope.get("/commands"))["items"]
    assert [scope.wait(each)["state"] for each in listed if "sleep" in each["command"]] == ["cancelled"]
    assert page.evaluate(CALL, ["trespass", access | {"scope_id": tenant.scope().id}]) == "not_found"
    relay.close()


def test_an_origin_that_is_not_listed_is_told_the_cure(page, origin, stack, tenant):
    unlisted = origin.replace("127.0.0.1", "localhost")
    page.goto(unlisted)
    said = page.evaluate(CALL, ["knock", {"url": stack.url, "key": tenant.key}])
    assert said.startswith("ConnectionFailed") and f"--cors-origin {unlisted}" in said


@pytest.fixture
def chat(tree, stack, tenant, analysis):
    """The example's URL. It has a `platform` key, and serves the prices itself, as its README says."""
    expect(tenant.patch("/v1/tenant", json={"network": {"hold_seconds": 600}}))
    key = tenant.with_key(role="platform").key
    variables = os.environ | {"PADDOCK_URL": stack.url, "PADDOCK_KEY": key, "PORT": "0"}
    command = ["node", tree / "clients/chat-example/dist/server.js"]
    with subprocess.Popen(command, env=variables, stdout=subprocess.PIPE, text=True) as server:
        try:
            url = server.stdout.readline().removeprefix("Open ").strip()
            assert url, "the example did not start"
            pin = {"host": "prices.example", "address": "127.0.0.1", "port": int(url.rpartition(":")[2])}
            expect(stack.operator.post("/v1/pins", json=pin | {"tenants": [tenant.id]}), 201)
            yield url
        finally:
            server.terminate()


def ask(page, chat):
    page.goto(chat)
    button(page, "Send").click()
    card = page.get_by_role("article", name="Approval for prices.example")
    see(card).to_contain_text("curl -fsS -o prices.csv", timeout=SLOW_MS)
    return card


def test_the_chat_example(chat, new_page, tenant):
    ann, bob = new_page(), new_page()
    anns_card = ask(ann, chat)
    [approval] = expect(tenant.get("/v1/approvals"))["items"]
    bobs_card = ask(bob, chat)
    scopes = expect(tenant.get("/v1/scopes", params={"template": "chat-example"}))["items"]
    assert len({scope["subject"] for scope in scopes}) == 2

    # Neither another user, nor a page of another origin, can decide for Ann.
    yes = {"id": approval["id"], "decision": "allow_temporary"}
    assert bob.request.post(f"{chat}/decisions", data=yes, headers={"Origin": chat}).status == 409
    assert (
        ann.request.post(f"{chat}/decisions", data=yes, headers={"Origin": "http://a.localhost"}).status
        == 403
    )
    button(bobs_card, "Deny").click()
    see(bobs_card).to_contain_text("Denied.")
    see(bob.get_by_text("I could not get the prices.")).to_be_visible()

    anns_card.get_by_role("button", name="Allow for").click()
    see(anns_card).to_contain_text("Allowed.")
    see(ann.get_by_text("Here are the chart and the report.")).to_be_visible(timeout=SLOW_MS)
    assert expect(tenant.get(f"/v1/approvals/{approval['id']}"))["on_behalf_of"] == approval["subject"]
    report = ann.frame_locator("iframe")
    see(report.get_by_role("heading", name="Price report")).to_be_visible(timeout=SLOW_MS)
    for picture in (ann.get_by_alt_text("Chart"), report.get_by_alt_text("Prices by month")):
        assert picture.evaluate("(image) => image.decode().then(() => image.naturalWidth)") > 300
    see(bob.locator("img, iframe")).to_have_count(0)


def test_leaving_the_chat_cancels_its_command(chat, page, tenant):
    ask(page, chat)
    [approval] = expect(tenant.get("/v1/approvals"))["items"]
    page.goto("about:blank")
    command = tenant.get(f"/v1/commands/{approval['command_id']}", params={"wait": 60})
    assert expect(command)["state"] == "cancelled"
