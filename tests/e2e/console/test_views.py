"""The console's views of scopes, commands, changes, the audit log and the fleet."""

import re
import uuid

from playwright.sync_api import expect as see

from browsing import LONG, MARKUP, ask, button, card, fetch, rows, sign_in
from harness import expect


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
    see(page.get_by_role("log")).to_have_text(f"{MARKUP}red\nsafe\ufffd\n")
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
    shown = output.text_content()
    assert 100_000 < len(shown) < 250_000 and "".join(f"{n}\n" for n in range(1, 50001)).endswith(shown)
    assert output.evaluate("(pane) => pane.scrollHeight - pane.scrollTop - pane.clientHeight") < 2
    button(page, "Cancel command").click()
    see(page.locator(".heading .badge")).to_have_text("cancelled")


def test_a_flood_of_control_bytes_does_not_stall_the_page(page, tenant, scope):
    command = scope.run("head -c 1000000 /dev/zero; printf end #" + "\x01" * 30_000, background=True)
    sign_in(page, tenant.key, f"commands/{command['id']}")
    see(page.get_by_role("log").locator("span").last).to_contain_text("end")
    shown = page.get_by_role("log").text_content()
    assert len(shown) < 300_000 and shown.replace("‹U+0000›", "") == "end"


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
        ("Scope id", "nonsense", "Scope id takes an id"),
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
