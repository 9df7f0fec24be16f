"""The console in Chromium, against a real stack. Every test also fails on a script error, a breach of the
content security policy, or a request to another origin."""

import contextlib
import http.server
import random
import re
import shutil
import signal
import threading
import uuid
from pathlib import Path

import pytest
from playwright.sync_api import expect as see
from playwright.sync_api import sync_playwright

from harness import expect

LOOK_ALIKE = "xn--pple-43d.test"  # its first letter is Cyrillic
INTERNATIONAL = "xn--bcher-kva.test"
LONG = "files.test." + "a" * 60 + "." + "b" * 60 + ".elsewhere.test"
HOSTS = ["files.test", "mirror.test", "tracker.test", LOOK_ALIKE, INTERNATIONAL, LONG]
MARKUP = "<img src=x onerror=alert(1)><script>alert(2)</script>"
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


class Site(http.server.BaseHTTPRequestHandler):
    """What the pinned names lead to, and the home of the other approval UI."""

    def do_GET(self):
        body = (
            Path(__file__).with_name("approval_ui.html").read_bytes() if self.path == "/ui" else b"fetched\n"
        )
        self.send_response(200)
        self.send_header("Content-Type", "text/html")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@contextlib.contextmanager
def serve_site():
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Site) as server:
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        yield f"127.0.0.1:{server.server_port}"
        server.shutdown()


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


def submit_key(page, key):
    page.get_by_label("API key").fill(key)
    page.keyboard.press("Enter")


def sign_in(page, key, address=""):
    page.goto(f"/#/{address}")
    submit_key(page, key)
    see(button(page, "Sign out")).to_be_visible()


def button(within, name):
    return within.get_by_role("button", name=name, exact=True)


def card(page, host):
    return page.get_by_role("article", name=f"{host}:80", exact=True)


def rows(page, section=None):
    return (page.get_by_role("region", name=section) if section else page).locator("tbody tr")


def fetch(scope, host):
    return scope.run(f"wget -qO- http://{host}/", background=True)


def ask(page, scope, *hosts):
    """Starts a command for each host in turn, and gives them once they are all on the page."""
    commands = []
    for host in hosts:
        commands.append(fetch(scope, host))
        see(card(page, host)).to_be_visible()
    return commands


def decisions(tenant):
    return {item["host"]: item["decision"] for item in expect(tenant.get("/v1/approvals"))["items"]}


def test_signing_in_and_out(page, tenant):
    policy = page.goto("/").headers["content-security-policy"]
    assert "default-src 'none'" in policy and "unsafe" not in policy
    for typed, advice in (" ", "Paste a key"), ("clé…", "no spaces or special"), ("wrong", "not accepted"):
        submit_key(page, typed)
        see(page.get_by_role("alert")).to_contain_text(advice)
    submit_key(page, f'  export PADDOCK_KEY="{tenant.key}" ')
    see(page.get_by_text("Nothing is waiting")).to_be_visible()
    page.reload()
    see(page.get_by_role("banner")).to_contain_text(f"{tenant.name} · admin")
    assert tenant.key not in page.url + page.content() + str(page.context.storage_state())
    button(page, "Sign out").click()
    page.reload()
    see(page.get_by_label("API key")).to_be_focused()

    approver = tenant.with_key(role="approver")
    submit_key(page, approver.key)
    see(page.get_by_text("Nothing is waiting")).to_be_visible()
    page.goto("/#/audit")
    see(page.get_by_text("This key may not see that")).to_be_visible()
    expect(tenant.delete(f"/v1/keys/{approver.key_id}"))
    see(page.get_by_role("alert")).to_contain_text("revoked")


def test_a_click_lets_the_held_command_go_on(page, tenant):
    scope = tenant.scope(subject="alice", thread_id="report")
    sign_in(page, tenant.with_key(role="approver", name="dana").key)
    see(page.get_by_text("Nothing is waiting")).to_be_visible()
    command, _ = ask(page, scope, "files.test", "tracker.test")
    request = card(page, "files.test")
    see(request).to_contain_text("For alice in report")
    see(request).to_contain_text("wget -qO- http://files.test/")
    see(request).to_contain_text(re.compile(r"Connection held · \d+ s left"))
    see(page).to_have_title("(2) Approvals · Paddock")

    request.get_by_label("Reason").press_sequentially(
        "a sad but needed download"
    )  # holds every shortcut's letter
    button(request, "Allow for 5 minutes").click()
    see(request).to_have_count(0)
    assert scope.wait(command)["stdout"] == "fetched\n"
    see(rows(page, "Decided")).to_contain_text(["allowed for 5 minutesa sad but needed downloaddana"])

    # The second half of a double click arrives when the next card has taken the place of the first.
    button(card(page, "tracker.test"), "Allow for 5 minutes").hover()
    page.mouse.down(click_count=2)
    page.mouse.up(click_count=2)
    button(card(page, "tracker.test"), "Deny").click()
    see(page).to_have_title("Approvals · Paddock")
    assert decisions(tenant) == {"files.test": "allow_temporary", "tracker.test": "deny"}

    page.get_by_role("link", name="report").first.click()
    button(rows(page, "Grants"), "Revoke").click()
    see(page.get_by_text("No grants")).to_be_visible()


def test_deciding_by_keyboard(page, tenant, scope):
    sign_in(page, tenant.key)
    allowed, denied, *_ = ask(page, scope, "files.test", "tracker.test", "mirror.test", INTERNATIONAL)
    page.keyboard.type("ajjk")  # nothing is selected yet, so the `a` does nothing
    see(card(page, "files.test")).to_be_focused()
    page.keyboard.type("ga")  # goes to a view, and allows nothing
    page.keyboard.down("s")
    see(card(page, "tracker.test")).to_be_focused()
    page.keyboard.down("s")  # held down, it repeats
    page.keyboard.up("s")
    page.keyboard.press("d")
    see(card(page, "mirror.test")).to_be_focused()
    assert scope.wait(allowed)["stdout"] == "fetched\n"
    assert "403" in scope.wait(denied)["stderr"]

    # Someone else decides the selected request: the selection must not pass to the next.
    pending = expect(tenant.get("/v1/approvals", params={"state": "pending"}))["items"]
    expect(tenant.post(f"/v1/approvals/{pending[-1]['id']}/decision", json={"decision": "deny"}))
    see(card(page, "mirror.test")).to_have_count(0)
    page.keyboard.type("sja")
    see(page.get_by_text("Nothing is waiting")).to_be_visible()
    assert decisions(tenant) == {
        "files.test": "allow_sandbox",
        "tracker.test": "deny",
        "mirror.test": "deny",
        INTERNATIONAL: "allow_temporary",
    }

    page.keyboard.press("?")
    see(page.get_by_role("dialog")).to_contain_text("Go to Audit log")
    page.keyboard.press("Escape")
    page.keyboard.type("gs")
    see(rows(page)).to_contain_text([scope.record["thread_id"]])
    page.keyboard.type("j\n")
    see(page.get_by_role("heading", level=1)).to_have_text(scope.record["thread_id"])


def test_a_card_follows_its_hold_and_its_policy(page, tenant):
    scope = tenant.scope(network={"hold_seconds": 0, "temporary_seconds": 90})
    sign_in(page, tenant.key)
    ask(page, scope, "files.test")
    see(card(page, "files.test")).to_contain_text("Hold over")
    expect(scope.patch(json={"network": {"hold_seconds": 100}}))
    fetch(scope, "files.test")
    see(card(page, "files.test")).to_contain_text("Connection held")
    see(button(page, "Allow for 90 seconds")).to_be_visible()


def test_look_alike_names_stand_out(page, tenant, scope):
    sign_in(page, tenant.key)
    ask(page, scope, LOOK_ALIKE, INTERNATIONAL, "files.test")
    warning = card(page, LOOK_ALIKE).get_by_role("note")
    see(card(page, LOOK_ALIKE).get_by_role("heading")).to_have_text(f"{LOOK_ALIKE}:80")
    see(warning).to_contain_text("mixes Cyrillic and Latin. It reads as \u0430pple.test")
    see(warning).to_contain_text("U+0430 Cyrillic")
    see(warning.locator("mark")).to_have_text(["\u0430"])
    see(card(page, INTERNATIONAL).get_by_role("note")).to_contain_text(
        "International name. It reads as bücher"
    )
    see(card(page, "files.test").get_by_role("note")).to_have_count(0)


def test_punycode_agrees_with_python(page):
    chance = random.Random(4)
    blocks = [(0x61, 0x7A), (0xE0, 0x17F), (0x430, 0x44F), (0x4E00, 0x9FFF), (0x10000, 0x10FFFF)]
    names = [
        "".join(chr(chance.randint(*chance.choice(blocks))) for _ in range(chance.randint(1, 20)))
        for _ in range(500)
    ]
    malformed = ["a-9", "a-_", "9" * 58 + "a"]
    page.goto("/")
    decoded = page.evaluate(
        "async (labels) => labels.map((await import('/console/punycode.js')).decodePunycode)",
        [name.encode("punycode").decode() for name in names] + malformed,
    )
    assert decoded == names + [None] * len(malformed)


def test_hostile_text_stays_text(page, tenant):
    scope = tenant.scope(thread_id=MARKUP, subject=f"\u202e{MARKUP}")
    sign_in(page, tenant.key)
    printing = rf"printf '{MARKUP}\033[31mred\033[0m\rsafe\033[2K\033]0;title\007\377\n'"
    command = scope.run(
        f"{printing} # \u202e\u200b\nwget -q http://files.test/ #{'x' * 5000}", background=True
    )
    request = card(page, "files.test")
    see(request.locator("pre")).to_contain_text(f"{printing} # ‹U+202E›‹U+200B›")
    see(request).to_contain_text(f"For ‹U+202E›{MARKUP} in {MARKUP}")
    see(request).to_contain_text("Only the first 4096 characters")
    for address in (
        "approvals",
        "scopes",
        f"scopes/{scope.id}",
        "commands",
        "audit",
        f"commands/{command['id']}",
    ):
        page.goto(f"/#/{address}")
        see(page).to_have_title(re.compile(address[:5], re.IGNORECASE))
        see(page.get_by_role("main")).to_contain_text(MARKUP)
        see(page.locator("main :is(img, script)")).to_have_count(0)
    see(page.get_by_role("log")).to_have_text(f"{MARKUP}red\nsafe‹U+001B›]0;title‹U+0007›\ufffd\n")
    page.goto("/#/scopes/..%2Fkeys")
    see(page.get_by_text("There is no such page")).to_be_visible()


def test_a_scope_shows_its_grants_and_commands(page, tenant):
    scope = tenant.scope(subject="alice", thread_id="report", network={"allow": ["mirror.test"]})
    expect(tenant.scope(subject="bob").post("/pause"))
    scope.run("exit 3")
    sign_in(page, tenant.key, "scopes")
    see(rows(page)).to_contain_text(["paused", "alice"])
    page.get_by_label("Subject").fill(" alice ")
    page.keyboard.press("Enter")
    see(rows(page)).to_have_count(1)
    command = fetch(scope, "files.test")
    page.get_by_role("link", name="report").click()
    see(page.get_by_role("main")).to_contain_text("mirror.test")
    button(card(page, "files.test"), "Allow for this sandbox").click()
    scope.wait(command)
    see(rows(page, "Commands")).to_contain_text(["wget -qO- http://files.test/exit 0", "exit 3exit 3"])
    see(rows(page, "Grants")).to_contain_text([re.compile("files.test:80.*with the scope")])
    button(page, "Revoke").click()
    see(page.get_by_text("No grants")).to_be_visible()
    assert expect(scope.get("/grants"))["items"] == []
    page.goto(f"/#/scopes/{uuid.uuid4()}")
    see(page.get_by_role("alert")).to_contain_text("could not be loaded")


def test_output_is_live_and_bounded(page, tenant, scope):
    # A character and a colour sequence are each split between two writes.
    script = (
        r"printf 'one \303'; read _; printf '\251\033[3'; echo oops >&2; read _; printf '1m two\n'; read _"
    )
    command = scope.run(f"{script}; seq 50000; sleep 600", background=True, open_stdin=True)
    sign_in(page, tenant.key, f"commands/{command['id']}")
    output = page.get_by_role("log")
    for written in "one", "one é", "one é two":
        see(output).to_contain_text(written.split()[-1])
        assert "".join(output.locator(".stdout").all_text_contents()).strip() == written
        if written == "one é two":
            see(output.locator(".stderr")).to_have_text("oops")
        expect(tenant.post(f"/v1/commands/{command['id']}/stdin", content=b"\n"))
    see(output.locator("span").last).to_contain_text("50000")
    see(page.get_by_text("Only the end is shown")).to_be_visible()
    assert output.text_content() == "".join(f"{n}\n" for n in range(1, 50001))[-200_000:]
    assert output.evaluate("(pane) => pane.scrollHeight - pane.scrollTop - pane.clientHeight") < 2
    button(page, "Cancel command").click()
    see(page.locator(".heading .badge")).to_have_text("cancelled")


def test_a_flood_of_control_bytes_does_not_stall_the_page(page, tenant, scope):
    command = scope.run("head -c 1000000 /dev/zero; printf end #" + "\x01" * 30_000, background=True)
    sign_in(page, tenant.key, f"commands/{command['id']}")
    see(page.get_by_role("log").locator("span").last).to_contain_text("end")
    assert page.get_by_role("log").text_content() == ("‹U+0000›" * 25_000 + "end")[-200_000:]


def test_a_viewer_neither_decides_nor_reads_output(page, tenant, scope):
    sign_in(page, tenant.with_key(role="viewer").key)
    ask(page, scope, "files.test")
    see(card(page, "files.test")).to_contain_text("This key may not decide")
    page.get_by_role("link", name="output").click()
    see(page.get_by_text("This key may not read output")).to_be_visible()
    see(page.get_by_role("main").get_by_role("button")).to_have_count(0)
    assert expect(tenant.get("/v1/audit", params={"decision": "deny"}))["items"] == []


def test_output_is_shown_where_owners_are_required(page, tenant):
    expect(tenant.patch("/v1/tenant", json={"isolation": "required"}))
    scope = tenant.scope()
    owner = {"Paddock-Owner": scope.record["primary_owner_id"], "Paddock-Thread": scope.record["thread_id"]}
    command = scope.run("echo owned; sleep 600", headers=owner, background=True)
    sign_in(page, tenant.key, f"commands/{command['id']}")
    see(page.get_by_role("log")).to_have_text("owned")
    button(page, "Cancel command").click()
    see(page.locator(".heading .badge")).to_have_text("cancelled")


def test_audit_filters_and_pages(page, tenant):
    scope, viewer = tenant.scope(subject="alice"), tenant.with_key(role="viewer", name="intern")
    expect(viewer.delete(scope.path), 403)
    for _ in range(50):
        expect(tenant.patch("/v1/tenant", json={"isolation": "optional"}))
    sign_in(page, tenant.key, "audit")
    see(rows(page)).to_have_count(50)
    button(page, "Next").click()
    see(rows(page).filter(has_text="intern")).to_have_count(1)
    button(page, "Previous").click()
    see(rows(page)).to_have_count(50)

    page.get_by_label("Decision").select_option("deny")
    see(rows(page)).to_have_text([re.compile("intern.*scope:write.*deny")])
    page.reload()
    see(rows(page)).to_have_count(1)
    for name, value, outcome in [
        ("Action", " Scope:Write ", "intern"),
        ("Subject", "bob", "Nothing matches"),
        ("Subject", "alice", "intern"),
        ("Scope id", "nonsense", "scope_id"),
        ("Scope id", scope.id.upper(), "intern"),
    ]:
        page.get_by_label(name).fill(value)
        page.keyboard.press("Enter")
        see(page.get_by_role("main")).to_contain_text(outcome)
    page.get_by_role("link", name="Clear filters").click()
    see(rows(page)).to_have_count(50)


def test_the_operator_sees_the_fleet(page, stack, tenant):
    sign_in(page, stack.operator_key)
    see(page.get_by_role("navigation").get_by_role("link")).to_have_text(["Workers", "Tenants", "Images"])
    see(rows(page).locator(".badge")).to_have_text(["up"])
    page.keyboard.type("gt")
    see(rows(page).filter(has_text=tenant.name)).to_contain_text(tenant.id)
    page.keyboard.type("gi")
    see(rows(page)).to_contain_text(["busybox defaultready"])


@contextlib.contextmanager
def server_away(stack):
    """The supervisor is paused meanwhile, or it would bring the server back at once."""
    stack.process.send_signal(signal.SIGSTOP)
    try:
        stack.kill("server", wait=False)
        yield
    finally:
        stack.process.send_signal(signal.SIGCONT)


def test_an_outage_is_shown_and_recovered_from(page, stack, tenant, scope):
    sign_in(page, tenant.key)
    command = scope.run("echo before; wget -qO- http://files.test/", background=True)
    card(page, "files.test").get_by_role("link", name="output").click()
    see(page.get_by_role("log")).to_have_text("before")
    with server_away(stack):
        see(page.get_by_role("alert")).to_contain_text("The server cannot be reached")
        button(page, "Allow for 5 minutes").click()
        see(page.get_by_role("status")).to_contain_text("may not have been recorded")
    see(page.get_by_role("alert")).to_have_count(0)
    button(page, "Allow for 5 minutes").click()
    see(page.locator(".heading .badge")).to_have_text("exit 0")
    see(page.get_by_role("log")).to_have_text("before\nfetched\n")
    assert scope.wait(command)["exit_code"] == 0


def test_a_hidden_tab_holds_no_connection_but_still_counts(page, tenant, scope):
    command = scope.run("echo one; read _; echo two", background=True, open_stdin=True)
    with page.expect_request(re.compile("wait=")) as long_poll, page.expect_request("**/events") as stream:
        sign_in(page, tenant.key, f"commands/{command['id']}")
    see(page.get_by_role("log")).to_have_text("one")
    # Headless Chromium never hides a tab.
    hide = """(value) => {
        Object.defineProperty(document, "hidden", { value, configurable: true });
        document.dispatchEvent(new Event("visibilitychange"));
    }"""
    with (
        page.expect_event("requestfailed", lambda sent: sent is long_poll.value),
        page.expect_event("requestfailed", lambda sent: sent is stream.value),
    ):
        page.evaluate(hide, True)
    fetch(scope, "files.test")
    expect(tenant.post(f"/v1/commands/{command['id']}/stdin", content=b"\n"))
    see(page).to_have_title("(1) Command · Paddock")
    see(page.get_by_role("log")).to_have_text("one")
    page.evaluate(hide, False)
    see(page.get_by_role("log")).to_have_text("one\ntwo\n")


def brightness(page, style):
    colour = page.evaluate(f"getComputedStyle(document.body).{style}")
    return sum(map(int, re.findall(r"\d+", colour))) / 3


def test_phone_width_and_dark(page, tenant):
    scope = tenant.scope(thread_id="t" * 200, subject="s" * 200)
    page.set_viewport_size({"width": 360, "height": 740})
    sign_in(page, tenant.key)
    assert brightness(page, "backgroundColor") > 200 > 60 > brightness(page, "color")
    page.emulate_media(color_scheme="dark")
    assert brightness(page, "color") > 200 > 60 > brightness(page, "backgroundColor")
    (command,) = ask(page, scope, LONG)
    for part in [card(page, LONG).get_by_role("heading"), *card(page, LONG).get_by_role("button").all()]:
        part.scroll_into_view_if_needed()
        see(part).to_be_in_viewport(ratio=0.99)
    for address in "scopes", f"scopes/{scope.id}", "commands", f"commands/{command['id']}", "audit":
        page.goto(f"/#/{address}")
        see(page).to_have_title(re.compile(address[:5], re.IGNORECASE))
        see(page.locator("[data-row]").first).to_be_visible()
        see(page.locator(".loading")).to_have_count(0)
        assert page.evaluate("document.documentElement.scrollWidth") <= 360, address


def test_another_origin_works_only_if_listed(browser, stack, site, tenant):
    scope = tenant.scope(subject="alice")
    key = tenant.with_key(role="approver", subject="alice").key
    with browser.new_context() as context, serve_site() as unlisted:
        page = context.new_page()
        for origin, outcome in (unlisted, "Failed to fetch"), (site, "0 waiting"):
            page.goto(f"http://{origin}/ui")
            page.get_by_label("Server").fill(stack.url)
            page.get_by_label("Key").fill(key)
            button(page, "Watch").click()
            see(page.get_by_role("status")).to_contain_text(outcome)
        command = fetch(scope, "files.test")
        button(page, "allow_temporary").click()
        see(page.get_by_role("status")).to_have_text("0 waiting")
    assert scope.wait(command)["stdout"] == "fetched\n"


def test_a_forks_changes_are_shown_as_text_even_where_owners_are_required(page, tenant, scope):
    scope.sh("echo old > edited; touch gone")
    child = tenant.scope(thread_id="ветка é", from_snapshot=expect(scope.post("/snapshots"))["id"])
    child.sh(f"echo '{MARKUP}' > edited; rm gone; touch '<b>new'")
    expect(tenant.patch("/v1/tenant", json={"isolation": "required"}))
    sign_in(page, tenant.key, f"scopes/{scope.id}")
    rows(page, "Snapshots").get_by_role("link", name="Changes since").click()
    see(page.get_by_text("No changes")).to_be_visible()
    page.goto(f"/#/scopes/{child.id}")
    page.get_by_role("link", name="Changes", exact=True).click()
    see(page.locator(".changes summary")).to_have_text(["added<b>new", "modifiededited", "deletedgone"])
    page.get_by_text("edited").click()
    see(page.locator(".changes pre .removed")).to_have_text("-old")
    see(page.locator(".changes pre .added")).to_have_text(f"+{MARKUP}")
