"""The console in Chromium, against a real stack. Every test also fails on a script error, a breach of the
content security policy, or a request to another origin."""

import shutil

import pytest
from playwright.sync_api import expect as see
from playwright.sync_api import sync_playwright

from browsing import HOSTS, serve_site

CHROMIUM_FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--no-proxy-server",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]

see.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def site():
    with serve_site() as address:
        yield address


@pytest.fixture(scope="module")
def stack(module_stack, site):
    pins = [f"--pin={host}={site}" for host in HOSTS]
    return module_stack(*pins, f"--server-flag=--cors-origin=http://{site}")


@pytest.fixture(scope="module")
def browser():
    program = shutil.which("chromium") or shutil.which("chromium-browser")
    assert program, "Chromium is not on PATH: run deploy/setup.sh test"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=CHROMIUM_FLAGS)


@pytest.fixture(scope="module")
def tab(browser, stack):
    """One tab serves every test, since starting one is most of a short test's time."""
    faults = []
    page = browser.new_page(base_url=stack.url)
    page.add_init_script(
        "addEventListener('securitypolicyviolation', (e) => reportError(new Error(e.violatedDirective)))"
    )
    page.on("pageerror", lambda error: faults.append(error))
    page.on("request", lambda sent: sent.url.startswith(f"{stack.url}/") or faults.append(sent.url))
    page.on("dialog", lambda box: box.accept() if box.type == "confirm" else faults.append(box.dismiss()))
    return page, faults


@pytest.fixture
def page(tab, tenant):
    """Signed out, and left before its tenant is deleted."""
    page, faults = tab
    faults.clear()
    page.set_viewport_size({"width": 1000, "height": 700})
    page.emulate_media(color_scheme="light")
    yield page
    page.goto("/healthz")
    page.evaluate("sessionStorage.clear()")
    assert not faults
