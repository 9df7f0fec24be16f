"""Signing in to the console, and deciding approvals there."""

import random
import re

from playwright.sync_api import expect as see

from browsing import (
    INTERNATIONAL,
    LOOK_ALIKE,
    ask,
    button,
    card,
    fetch,
    rows,
    serve_site,
    server_away,
    sign_in,
    submit_key,
)
from harness import expect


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
