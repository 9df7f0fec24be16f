"""Previews and links in Chromium: real Vite, in a tab and in a frame on another site; and the console's part."""

import re
import subprocess

import pytest
from playwright.sync_api import expect as see

from browsing import MARKUP, button, rows, sign_in
from harness import ROOT, expect
from previewing import make_preview

VITE = ROOT / "build/vite"
PAGE = '<h1></h1><script type="module" src="/main.js"></script>'


@pytest.fixture
def visitor(browser):
    """A tab with no cookies, which may leave the console's origin."""
    with browser.new_context() as context:
        context.set_default_timeout(120_000)
        yield context.new_page()


def write(scope, name, text):
    expect(scope.put("/files", params={"path": f"/workspace/{name}"}, content=text))


def show(scope, words):
    write(scope, "main.js", f"document.querySelector('h1').textContent = '{words}'")


def await_socket(visitor):
    return visitor.expect_console_message(lambda message: message.text == "[vite] connected.")


def test_vite_loads_reloads_on_an_edit_and_comes_back_after_a_stop(visitor, tenant, programs, site):
    assert (VITE / "installed").exists(), "Vite is missing: run deploy/setup.sh programs"
    scope = tenant.scope(image=programs)
    modules = subprocess.check_output(["tar", "-cC", VITE, "node_modules"])
    expect(scope.put("/archive", params={"path": "/workspace"}, content=modules))
    write(scope, "index.html", PAGE)
    show(scope, "first")
    expect(scope.put("/services/web", json={"command": "node node_modules/vite/bin/vite.js", "port": 5173}))
    url = make_preview(scope, port=5173)["url"]

    assert visitor.goto(url.partition("?")[0]).status == 401
    with await_socket(visitor):
        visitor.goto(url)
    see(visitor.locator("h1")).to_have_text("first")
    assert visitor.evaluate("[location.search, document.cookie]") == ["", ""]
    with await_socket(visitor):
        show(scope, "edited")
    see(visitor.locator("h1")).to_have_text("edited")

    with await_socket(visitor):  # Vite's client finds the server again, and reloads the page
        expect(scope.post("/stop"))
    see(visitor.locator("h1")).to_have_text("edited")  # the new Vite watches a file once it has served it
    show(scope, "after a stop")
    see(visitor.locator("h1")).to_have_text("after a stop")

    visitor.goto(f"http://{site}/")
    visitor.context.clear_cookies()
    expect(scope.post("/stop"))
    with await_socket(visitor):
        visitor.evaluate(
            "src => document.body.append(Object.assign(document.createElement('iframe'), {src}))", url
        )
    heading = visitor.frame_locator("iframe").locator("h1")
    see(heading).to_have_text("after a stop")
    show(scope, "framed")
    see(heading).to_have_text("framed")


def test_a_linked_page_is_downloaded_and_not_run(visitor, scope, site):
    write(scope, "résumé 1.html", MARKUP)
    url = expect(scope.post("/links", json={"path": "/workspace/résumé 1.html"}))["url"]
    visitor.goto(f"http://{site}/")
    with visitor.expect_download() as download:
        visitor.evaluate("url => { location = url }", url)
    assert (download.value.suggested_filename, download.value.path().read_text()) == ("résumé 1.html", MARKUP)
    assert visitor.url == f"http://{site}/"


def test_the_console_lists_makes_and_ends_them(page, tenant, scope):
    expect(tenant.patch("/v1/tenant", json={"isolation": "required"}))
    sign_in(page, tenant.key, f"scopes/{scope.id}")
    button(page, "New preview").click()
    page.get_by_label("Port").fill("5173")
    button(page, "Make preview").click()
    see(rows(page, "Previews")).to_contain_text([re.compile("5173.*private")])
    [preview] = expect(scope.get("/previews"))["items"]
    see(rows(page, "Previews").get_by_role("link", name="Open")).to_have_attribute("href", preview["url"])

    button(page, "New link").click()
    field = page.get_by_role("textbox", name="File")
    field.fill("/workspace/")
    button(page, "Make link").click()
    see(page.get_by_role("alert")).to_contain_text("names a folder")
    field.fill(f" /workspace/{MARKUP} ")
    page.get_by_label("Allows").select_option("Upload")
    button(page, "Make link").click()
    see(rows(page, "File links")).to_contain_text([f"/workspace/{MARKUP}upload of up to 100"])

    for noun, title in ("preview", "Previews"), ("link", "File links"):
        button(page, f"End {noun}").click()
        see(rows(page, title)).to_have_count(0)
        assert expect(scope.get(f"/{noun}s"))["items"] == []
