"""TypeScript in Chromium: the SDK in a page on another origin."""

import functools
import http.server
import threading

import pytest

import typescript
from harness import expect
from sdk_support import Relay

PAGE = """<!doctype html>
<script type="importmap">{"imports": {"paddock-sandbox": "/clients/typescript/dist/index.js"}}</script>
"""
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
def stack(module_stack, origin, site):
    return module_stack(f"--server-flag=--cors-origin={origin}", f"--pin=prices.example={site}")


@pytest.fixture
def page(browser):
    faults = []
    page = browser.new_page()
    page.on("pageerror", faults.append)
    yield page
    page.close()
    assert not faults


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
