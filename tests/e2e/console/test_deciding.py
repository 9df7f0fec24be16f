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


def decide(client, host, decision, **fields):
    pending = expect(client.get("/v1/approvals", params={"state": "pending"}))["items"]
    [approval] = [each for each in pending if each["host"] == host]
    return expect(
        client.post(f"/v1/approvals/{approval['id']}/decision", json={"decision": decision} | fields)
    )


def centre(element):
    see(element).to_be_enabled()
    box = element.bounding_box()
    return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2


def tap(page, element):
    x, y = centre(element)
    screen = page.context.new_cdp_session(page)
    screen.send("Input.dispatchTouchEvent", {"type": "touchStart", "touchPoints": [{"x": x, "y": y}]})
    screen.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})
    screen.detach()


def test_deciding_by_keyboard(page, tenant, scope):
    sign_in(page, tenant.key)
    allowed, denied, *_ = ask(page, scope, "files.test", "tracker.test", "mirror.test", INTERNATIONAL)
    page.keyboard.type("ajjk")  # nothing is selected yet, so the `a` does nothing
    see(card(page, "files.test")).to_be_focused()
    page.keyboard.type("ga")  # goes to a view, and allows nothing
    type_at_once(page, "ss")
    see(card(page, "files.test")).to_have_count(0)
    page.keyboard.type("ssj")  # the selection has not moved on by itself
    see(card(page, "tracker.test")).to_be_focused()
    page.keyboard.down("d")
    see(card(page, "tracker.test")).to_have_count(0)
    card(page, "mirror.test").focus()
    page.keyboard.down("d")  # held down, it repeats
    page.keyboard.up("d")
    assert scope.wait(allowed)["stdout"] == "fetched\n"
    assert "403" in scope.wait(denied)["stderr"]

    for size, refusal in (300, True), (700, False):
        page.set_viewport_size({"width": 1000, "height": size})
        page.evaluate("scrollTo(0, 1000)" if refusal else "scrollTo(0, 0)")
        page.keyboard.press("a")
        see(page.get_by_role("status")).to_contain_text(
            "out of sight" if refusal else "mirror.test is allowed"
        )
    page.keyboard.type("this looks suspicious")  # it has a `k`, and then an `s`
    see(page.get_by_role("status")).to_contain_text("looks like typing")
    see(card(page, INTERNATIONAL)).not_to_be_focused()
    assert decisions(tenant) == {
        "files.test": "allow_sandbox",
        "tracker.test": "deny",
        "mirror.test": "allow_temporary",
        INTERNATIONAL: None,
    }

    page.reload()
    see(card(page, INTERNATIONAL)).to_be_visible()
    page.keyboard.press("?")
    see(page.get_by_role("dialog")).to_contain_text("Go to Audit log")
    page.keyboard.press("Escape")
    page.keyboard.type("gs")
    see(rows(page)).to_contain_text([scope.record["thread_id"]])
    page.keyboard.type("j\n")
    see(page.get_by_role("heading", level=1)).to_have_text(scope.record["thread_id"])


def type_at_once(page, text):
    """With no gap between the keys, however busy the machine is."""
    page.evaluate(
        """(text) => [...text].forEach((key) => document.activeElement.dispatchEvent(
            new KeyboardEvent("keydown", { key, bubbles: true, cancelable: true })))""",
        text,
    )


def test_words_that_miss_their_field_decide_nothing(page, tenant, scope):
    sign_in(page, tenant.key)
    ask(page, scope, "files.test")
    request, status = card(page, "files.test"), page.get_by_role("status")
    for words, clicked in ("Suspicious", True), ("a bit odd", True), ("json", False), ("ask sam", False):
        page.reload()
        (request.locator("pre") if clicked else page.get_by_role("heading", level=1)).click()
        see(request).to_be_visible()
        type_at_once(page, words)
        see(status).to_contain_text(re.compile("nothing was (done|decided)", re.IGNORECASE))
        see(request.locator(".pressed")).to_have_count(0)
        assert decisions(tenant) == {"files.test": None}, words

    page.reload()
    button(request, "Allow for this sandbox").focus()
    page.keyboard.type("no \n")
    see(status).to_contain_text("looks like typing")
    button(request, "Deny").click()
    see(status).to_contain_text("files.test is denied")


def test_a_card_that_ends_keeps_its_place_its_focus_and_its_text(page, stack, tenant, scope):
    doomed = tenant.scope()
    sign_in(page, tenant.key)
    ask(page, scope, "files.test", "tracker.test", "mirror.test")
    ask(page, doomed, INTERNATIONAL)
    cards, reason = page.get_by_role("article"), card(page, "files.test").get_by_label("Reason")
    reason.press_sequentially("this loo")
    long = "ours, and so on. " * 25
    places = [each.bounding_box() for each in cards.all()]
    decide(tenant.with_key(role="approver", name="dana"), "files.test", "allow_sandbox", reason=long)
    see(card(page, "files.test")).to_contain_text("Already allowed for the sandbox by dana. “ours, and")
    page.keyboard.type("ks suspicious")
    see(reason).to_have_value("this looks suspicious")

    stack.sql(
        "update paddock.approvals set expires_at = now() where scope_id = %s and host = 'mirror.test'",
        scope.id,
    )
    expect(doomed.delete())
    see(card(page, "mirror.test")).to_contain_text("It expired")
    see(card(page, INTERNATIONAL)).to_contain_text("Its scope was deleted")
    see(reason).to_be_focused()
    see(page).to_have_title("(1) Approvals · Paddock")
    assert [each.bounding_box() for each in cards.all()] == places

    card(page, "files.test").focus()
    page.keyboard.type("dsx")
    see(cards).to_have_count(3)
    button(page, "Dismiss all that have ended").click()
    see(cards).to_have_count(1)
    assert decisions(tenant)["tracker.test"] is None


def test_a_card_outlives_its_scope_on_the_scopes_page(page, tenant, scope):
    sign_in(page, tenant.key, f"scopes/{scope.id}")
    ask(page, scope, "files.test")
    reason = card(page, "files.test").get_by_label("Reason")
    reason.fill("not this")
    expect(scope.delete())
    see(rows(page, "History").first).to_be_visible()
    see(card(page, "files.test")).to_contain_text("Its scope was deleted")
    see(reason).to_be_focused()
    see(reason).to_have_value("not this")


def test_losing_a_race_is_no_success(page, tenant, scope):
    """The other decision is made while this one is on its way. It is the same key's, as two people may share one."""
    sign_in(page, tenant.key)
    ask(page, scope, "files.test", "tracker.test")
    held = []
    for host, theirs, words in (
        ("files.test", "allow_temporary", "allowed"),
        ("tracker.test", "deny", "denied"),
    ):
        page.route("**/decision", lambda route: held.append(route), times=1)
        with page.expect_request("**/decision"):
            button(card(page, host), "Deny").click()
        decide(tenant, host, theirs)
        see(rows(page, "Decided").first).to_contain_text(host)
        held.pop().continue_()
        see(card(page, host)).to_contain_text(
            re.compile(f"Already {words} .* Your decision was not recorded")
        )
        see(page.get_by_role("status")).to_contain_text(f"Your decision on {host} was not recorded")


def test_nothing_moves_or_hides_under_a_finger(page, stack, tenant, scope):
    page.set_viewport_size({"width": 360, "height": 740})
    sign_in(page, tenant.key)
    ask(page, scope, "files.test", "tracker.test", "mirror.test")
    deny, status = button(card(page, "files.test"), "Deny"), page.get_by_role("status")
    place = centre(deny)
    with server_away(stack):
        see(page.get_by_role("alert")).to_be_visible()
        assert centre(deny) == place
    see(page.get_by_role("alert")).to_have_count(0)
    assert centre(deny) == place

    # A finger comes down the moment that the next card has slid under it, and stays until the card has settled.
    allow = button(card(page, "tracker.test"), "Allow for this sandbox")
    allow.evaluate("""(button) => new MutationObserver((_, observer) => {
        observer.disconnect();
        queueMicrotask(() => button.dispatchEvent(new PointerEvent("pointerdown", { bubbles: true })));
    }).observe(document.querySelector(".approvals"), { childList: true })""")
    tap(page, deny)
    see(card(page, "files.test")).to_have_count(0)
    see(allow).to_be_enabled()
    allow.evaluate("(button) => button.focus({ preventScroll: true })")
    allow.dispatch_event("click", {"detail": 1})
    see(status).to_contain_text("only just come there")
    see(page.locator(".approval:focus-within")).to_have_count(0)

    # A message takes the tap, and the button that it leaves behind is not ready at once.
    _, y = centre(status.locator("p"))
    page.set_viewport_size({"width": 360, "height": round(centre(allow)[1] + 740 - y)})
    tap(page, allow)
    assert page.evaluate("([x, y]) => !!document.elementFromPoint(x, y).closest('.toasts')", centre(allow))
    uncovered = """async (button) => {
        document.querySelector(".toasts").replaceChildren();
        await null;
        return button.ariaDisabled;
    }"""
    assert allow.evaluate(uncovered) == "true"
    see(allow).to_be_enabled()
    after_dialog = """(button) => new Promise((resolve) => {
        const dialog = document.querySelector("dialog");
        dialog.onclose = () => resolve(button.ariaDisabled);
        dialog.showModal();
        dialog.close();
    })"""
    assert allow.evaluate(after_dialog) == "true"
    assert decisions(tenant) == {"files.test": "deny", "tracker.test": None, "mirror.test": None}


def test_a_card_names_what_waits_now(page, tenant, scope):
    sign_in(page, tenant.key)
    (download,) = ask(page, scope, "files.test")
    request = card(page, "files.test")
    expect(tenant.post(f"/v1/commands/{download['id']}/cancel"))
    see(request).to_contain_text("Hold over")
    upload = "wget -qO- --post-data=secret http://files.test/"
    scope.run(upload, background=True)
    see(request.locator("pre")).to_have_text([upload])
    see(request).to_contain_text("Connection held")
    fetch(scope, "files.test")
    see(request.locator("pre")).to_have_text([upload, download["command"]])
    see(request).to_contain_text("2 commands wait for this host")

    expect(scope.patch(json={"network": {"allow": ["files.test"]}}))
    see(request).to_contain_text("Already allowed. A rule of the scope allows it.")
    see(request.get_by_role("button")).to_have_text(["Dismissx"])


def test_a_yes_is_not_taken_for_a_command_that_has_just_come(page, tenant, scope):
    sign_in(page, tenant.key)
    ask(page, scope, "files.test")
    card(page, "files.test").evaluate("""(card) => new MutationObserver((_, observer) => {
        observer.disconnect();
        card.dispatchEvent(new KeyboardEvent("keydown", { key: "s", bubbles: true }));
    }).observe(card.querySelector(".commands"), { childList: true })""")
    fetch(scope, "files.test")
    see(page.get_by_role("status")).to_contain_text("another command has just asked")
    assert decisions(tenant) == {"files.test": None}


def test_a_refused_inbox_says_so_and_goes_on(page, tenant, scope):
    def allow(action):
        expect(tenant.put("/v1/roles/watcher", json={"allow": [action]}))

    allow("approval:read")
    sign_in(page, tenant.with_key(role="watcher").key)
    see(page.get_by_text("Nothing is waiting")).to_be_visible()
    allow("scope:read")
    fetch(scope, "files.test")
    see(page.locator(".banner")).to_contain_text("Requests are not arriving")
    see(page.locator(".light")).to_have_text("Stalled")
    allow("approval:read")
    see(card(page, "files.test")).to_be_visible()
    see(page.locator(".light")).to_have_text("Live")


def test_past_decisions(page, tenant):
    scope, nameless = tenant.scope(network={"hold_seconds": 0}), tenant.with_key(role="approver")
    scope.run("for n in $(seq 12); do wget -q http://h$n.test/; done")
    for n in range(12, 1, -1):
        last = decide(nameless, f"h{n}.test", "allow_sandbox")
    expect(tenant.delete(f"/v1/grants/{last['grant']['id']}"))
    sign_in(page, tenant.key)
    past = rows(page, "Decided")
    see(past.locator(".host")).to_have_text([f"h{n}.test:80" for n in range(2, 12)])
    see(past.locator(".badge")).to_have_text(["revoked"] + ["allowed for the sandbox"] * 9)
    see(past.first).to_contain_text(f"unnamed approver key {nameless.key_id[:8]}")
    button(page, "Next").click()
    see(past.locator(".host")).to_have_text(["h12.test:80"])
    see(card(page, "h1.test")).to_be_visible()  # only a request that was seen waiting gets a card
    with page.expect_response(re.compile("order=decided")):
        decide(tenant, "h1.test", "deny")
    see(card(page, "h1.test")).to_contain_text("Already denied")
    see(past.locator(".host")).to_have_text(["h12.test:80"])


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
