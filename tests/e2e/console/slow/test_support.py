"""Running a tenant from the console: scopes, whole output, lists, changes and workers."""

import contextlib
import os
import re
import signal
from datetime import datetime

from playwright.sync_api import expect as see

from browsing import MARKUP, button, card, fetch, rows, sign_in
from harness import eventually, expect
from workspaces import fork

FAMILY, HEART = "\U0001f468\u200d\U0001f469\u200d\U0001f467", "\u2764\ufe0f"


def state(page):
    return page.locator(".heading .badge")


def said(page, text):
    see(page.get_by_role("status")).to_contain_text(text)


def downloaded(page):
    with page.expect_download() as download:
        button(page, "Download").click()
    return download.value.path().read_text()


def test_a_scope_is_stopped_paused_resumed_and_deleted(page, tenant):
    scope = tenant.scope(thread_id="report")
    command = fetch(scope, "files.test")
    sign_in(page, tenant.key, f"scopes/{scope.id}")
    see(card(page, "files.test")).to_be_visible()
    button(page, "Stop").click()
    see(state(page)).to_have_text("stopped")
    assert scope.wait(command)["state"] == "cancelled"
    button(page, "Pause").click()
    see(state(page)).to_have_text("paused")
    assert expect(scope.get())["paused"]
    button(page, "Resume").click()
    see(state(page)).to_have_text("stopped")
    scope.sh("echo resumed")
    button(page, "Delete").click()
    see(page.get_by_text("This scope was deleted")).to_be_visible()
    for _ in range(10):  # a page's worth of refusals
        expect(scope.get(), 410)
    page.reload()
    see(page.get_by_role("heading", level=1)).to_have_text("report")
    see(rows(page, "Commands")).to_contain_text(["echo resumed", "cancelled"])
    see(rows(page, "Requests")).to_contain_text(["files.test:80not decided"])
    see(rows(page, "History")).to_contain_text(["scope_delete", "scope_resume", "scope_pause", "scope_stop"])
    see(page.get_by_role("main").get_by_role("button")).to_have_count(0)
    page.get_by_role("link", name="echo resumed").click()
    see(page.get_by_role("log")).to_have_text("resumed")
    see(page.get_by_role("link", name="report")).to_be_visible()


def test_a_press_counts_though_the_record_changes_under_it(page, tenant):
    scope = tenant.scope()
    sign_in(page, tenant.key, f"scopes/{scope.id}")
    button(page, "Pause").hover()
    page.mouse.down()
    expect(scope.patch(json={"idle_seconds": 77}))
    for _ in range(2):  # the page has dealt with the first answer when it asks again
        page.wait_for_event(
            "response", lambda got: "/v1/scopes?" in got.url and got.json()["items"][0]["idle_seconds"] == 77
        )
    page.mouse.up()
    see(state(page)).to_have_text("paused")


def test_network_rules_are_edited(page, tenant):
    scope = tenant.scope(network={"allow": ["mirror.test"], "hold_seconds": 7})
    sign_in(page, tenant.key, f"scopes/{scope.id}")
    network = page.get_by_role("region", name="Network")
    button(page, "Edit rules").click()
    page.get_by_label("Allowed hosts").fill("mirror.test\nfiles.*")
    button(page, "Save rules").click()
    see(network.get_by_role("alert")).to_contain_text(re.compile(r'^The rule "files\.\*"'))
    page.get_by_label("Allowed hosts").fill(" mirror.test, FILES.test.\r\n\n")
    page.get_by_label("For any other host").select_option("Refuse")
    button(page, "Save rules").click()
    see(network.locator("dd")).to_have_text(["allowlist only", "mirror.test, files.test", "—"])
    assert scope.sh("wget -qO- http://files.test/") == "fetched\n"
    assert expect(scope.get())["network"]["hold_seconds"] == 7

    button(page, "Edit rules").click()
    expect(scope.patch(json={"network": {"deny": ["tracker.test"]}}))
    button(page, "Save rules").click()
    see(network.get_by_role("alert")).to_contain_text("Someone else has changed these rules")
    button(page, "Cancel").click()
    see(network).to_contain_text("tracker.test")


def test_a_snapshot_is_taken_and_restored_even_where_owners_are_required(page, tenant, scope):
    expect(tenant.patch("/v1/tenant", json={"isolation": "required"}))
    owner = {"Paddock-Owner": scope.record["primary_owner_id"], "Paddock-Thread": scope.record["thread_id"]}
    scope.sh("echo good > f", headers=owner)
    sign_in(page, tenant.key, f"scopes/{scope.id}")
    button(page, "Take snapshot").click()
    see(rows(page, "Snapshots")).to_have_count(1)
    scope.sh("echo bad > f", headers=owner)
    running = scope.run("sleep 600", headers=owner, background=True)
    button(page, "Restore").click()
    said(page, "a command is running")
    expect(tenant.post(f"/v1/commands/{running['id']}/cancel"))
    button(page, "Restore").click()
    said(page, "Restored snapshot")
    assert scope.sh("cat f", headers=owner) == "good\n"


def test_services_are_shown_read_and_deleted(page, tenant, scope):
    web = {"command": "echo listening; httpd -f -p 8000", "port": 8000}
    expect(scope.put("/services/web", json=web))
    expect(scope.put("/services/broken", json={"command": "exit 1"}))
    expect(tenant.patch("/v1/tenant", json={"isolation": "required"}))
    sign_in(page, tenant.key, f"scopes/{scope.id}")
    services = rows(page, "Services")
    see(services).to_contain_text([re.compile(r"broken.*\d restart"), re.compile("webport 8000.*ready")])
    services.last.get_by_role("link", name="Output").click()
    see(page.get_by_role("log")).to_have_text("listening")
    page.go_back()
    button(services.filter(has_text="web"), "Delete service").click()
    said(page, "Deleted the service web")
    see(services).to_contain_text(["broken"])
    assert [each["name"] for each in expect(scope.get("/services"))["items"]] == ["broken"]


def test_a_sleeping_scope_says_so(page, tenant, scope):
    scope.sh("sleep 600 >/dev/null 2>&1 &")
    expect(scope.post("/pause", json={"keep_processes": True}))
    sign_in(page, tenant.key, f"scopes/{scope.id}")
    see(state(page)).to_have_text("paused, asleep")
    button(page, "Resume").click()
    see(page.get_by_text("Its processes are frozen")).to_have_count(0)
    expect(scope.patch(json={"idle_seconds": 0}))
    see(state(page)).to_have_text("asleep")
    see(page.get_by_text("They go on when it is next used")).to_be_visible()


def test_a_command_says_what_it_ran_into(page, tenant):
    scope = tenant.scope(network={"deny": ["tracker.test"]}, limits={"disk_mb": 64})
    scope.sh("sleep 600 >/dev/null 2>&1 &")
    expect(scope.post("/stop"))
    script = "read _; wget -q http://tracker.test/; wget -q http://files.test/; read _; cat /dev/zero > full"
    command = scope.run(script, background=True, open_stdin=True)
    sign_in(page, tenant.key, f"commands/{command['id']}")
    see(page.get_by_text("The sandbox was restarted before this command")).to_be_visible()
    expect(tenant.post(f"/v1/commands/{command['id']}/stdin", content=b"\n"))
    card(page, "files.test").get_by_label("Reason").fill(MARKUP)
    button(page, "Deny").click()
    see(page.get_by_role("listitem")).to_have_text(
        ["tracker.test:80 · a rule forbids it", f"files.test:80 · denied “{MARKUP}”"]
    )
    expect(tenant.post(f"/v1/commands/{command['id']}/stdin", content=b"\n"))
    see(page.get_by_text("The sandbox ran out of disk space")).to_be_visible()
    page.goto("/#/commands")
    see(rows(page).first).to_contain_text("disk full, 2 hosts not reached, after a restart")


def test_a_viewer_is_offered_no_change_to_a_scope(page, tenant, scope):
    expect(scope.put("/services/web", json={"command": "sleep 600"}))
    expect(scope.post("/snapshots"))
    sign_in(page, tenant.with_key(role="viewer").key, f"scopes/{scope.id}")
    see(rows(page, "Snapshots")).to_have_count(1)
    see(rows(page, "Services")).to_have_count(1)
    see(page.get_by_role("main").get_by_role("button")).to_have_count(0)


def test_all_of_a_long_output_is_read_and_downloaded(page, tenant, scope):
    command = scope.run("seq 80000")
    sign_in(page, tenant.key, f"commands/{command['id']}")
    output = page.get_by_role("log")
    see(output.locator("span").last).to_contain_text("80000")
    count = int(page.get_by_text(re.compile(r"^Part \d+ of")).text_content().split()[-1])
    parts = []
    for number in range(1, count + 1):
        button(page, "Later" if parts else "Start").click()
        see(page.get_by_text(f"Part {number} of {count}")).to_be_visible()
        parts.append(output.text_content())
    assert count > 2 and "".join(parts) == command["stdout"]
    button(page, "Earlier").click()
    see(page.get_by_text(f"Part {count - 1} of {count}")).to_be_visible()
    assert output.text_content() == parts[-2]
    assert downloaded(page) == command["stdout"]


def test_a_cut_is_marked_where_it_is(page, tenant, scope):
    script = "read _; seq 30000; read _"
    command = scope.run(script, max_output_bytes=6, background=True, open_stdin=True)
    sign_in(page, tenant.key, f"commands/{command['id']}")
    see(state(page)).to_have_text("running")
    for words in "Its end will follow", "a part of it was dropped here":
        expect(tenant.post(f"/v1/commands/{command['id']}/stdin", content=b"\n"))
        see(page.get_by_role("log").locator("span").nth(1)).to_contain_text(words)
        see(page.get_by_text("It is still running, but its output has passed")).to_have_count(
            int("follow" in words)
        )
    see(page.get_by_role("log").locator("span").first).to_have_text("1\n2\n3\n")
    see(page.get_by_role("log").locator("span").last).to_contain_text("30000")
    assert downloaded(page).startswith("1\n2\n3\n\n[paddock: ")


def test_cancel_says_what_happened(page, tenant, scope):
    command = scope.run("read _; exit 3", background=True, open_stdin=True)
    sign_in(page, tenant.key, f"commands/{command['id']}")

    # This is the server's answer after it has waited half a minute for a silent worker.
    page.route("**/cancel", lambda route: route.fulfill(json=command), times=1)
    button(page, "Cancel command").click()
    said(page, "Not cancelled yet")

    def end_it_first(route):
        expect(tenant.post(f"/v1/commands/{command['id']}/stdin", content=b"\n"))
        scope.wait(command)
        route.continue_()

    page.route("**/cancel", end_it_first, times=1)
    button(page, "Cancel command").click()
    said(page, "Nothing was cancelled. The command had already ended: exit 3.")


def test_commands_are_found_by_thread_time_and_exit_code(page, stack, tenant):
    report, other = tenant.scope(thread_id="report"), tenant.scope(thread_id="other")
    old = report.run("exit 1")
    stack.sql(
        "update paddock.commands set started_at = %s where id = %s",
        datetime(2020, 1, 1, 12).astimezone(),
        old["id"],
    )
    for scope, text in (report, "exit 2"), (report, "exit 0"), (other, "exit 3"):
        scope.run(text)
    sign_in(page, tenant.key, "commands")
    shown = page.locator("td[data-name=Command]")
    see(page.locator("td[data-name=Thread]")).to_have_text(["other", "report", "report", "report"])
    page.get_by_label("Thread").fill("report")
    page.get_by_label("Exit code").select_option("not 0")
    see(shown).to_have_text(["exit 2", "exit 1"])
    page.get_by_label("Started since").fill("2020-01-01T12:01")
    see(shown).to_have_text(["exit 2"])
    page.reload()
    see(shown).to_have_text(["exit 2"])
    see(page.get_by_label("Started since")).to_have_value("2020-01-01T12:01")
    page.get_by_label("Started since").fill("")
    page.get_by_label("Started before").fill("2020-01-01T12:01")
    see(shown).to_have_text(["exit 1"])

    for query, words in [
        ("state=crashed", "State cannot be “crashed”"),
        ("status=running", "no filter called “status”"),
        ("started_since=yesterday", "Started since needs a date and a time"),
        ("thread_id=a%01b", "Thread has a character that it cannot have"),
        ("page=x", "names a page that does not exist"),
    ]:
        page.goto(f"/#/commands?{query}")
        see(page.get_by_role("main").get_by_role("alert")).to_contain_text(words)
        see(rows(page)).to_have_count(0)
    page.goto("/#/commands?state=Exited")
    see(rows(page)).to_have_count(4)


def test_the_page_is_in_the_address_and_a_shown_id_works_in_its_filter(page, tenant):
    nameless = tenant.with_key(role="admin")
    nameless.scope(thread_id="report")
    for _ in range(70):
        expect(tenant.patch("/v1/tenant", json={"isolation": "optional"}))
    sign_in(page, tenant.key, "audit")
    see(rows(page)).to_have_count(50)
    button(page, "Next").click()
    made = rows(page).filter(has_text="scope_create")
    see(made).to_contain_text("in report")
    assert page.evaluate("scrollY") == 0
    page.reload()
    see(page.get_by_text("Page 2")).to_be_visible()
    made.get_by_role("link", name="report").click()
    see(page.get_by_role("heading", level=1)).to_have_text("report")
    page.go_back()
    see(made).to_have_count(1)
    short = made.locator("td[data-name=Key] a").text_content()
    page.go_back()
    see(rows(page)).to_have_count(50)
    assert short == nameless.key_id[:8]
    page.get_by_label("Key id").fill(short)
    page.keyboard.press("Enter")
    see(rows(page)).to_have_text([re.compile("scope_create")])


def test_changes_show_modes_links_and_exact_names(page, tenant, scope):
    scope.sh(r"touch run.sh; echo old > was-file; printf 'a\r\nb\r\n' | tee dos ends")
    child = fork(scope, thread_id="task")
    child.sh(r"chmod +x run.sh; ln -sf /etc/passwd was-file; echo odd > $(printf 'é\351')")
    child.sh(r"printf 'a\r\nc\r\n' > dos; printf 'a\r\nb\n' > ends")
    sign_in(page, tenant.key, f"changes/{child.id}")
    see(page.locator(".change .line")).to_have_text(
        [
            "modifieddos",
            "modifiedends",
            "modifiedrun.shmode 644 → 755, now executable",
            "modifiedwas-filelink to /etc/passwd, was a file",
            "addedé‹0xE9›name is not UTF-8",
        ]
    )
    see(page.get_by_role("link", name="task")).to_be_visible()
    for name, text in (
        ("dos", " a\n-b\n+c"),
        ("ends", "-b CRLF\n+b"),
        ("run.sh", "Only its mode"),
        ("0xE9", "+odd"),
    ):
        change = page.locator(".change").filter(has_text=name)
        change.locator("summary").click()
        see(change).to_contain_text(text)
    page.goto(f"/#/changes/{scope.id}")
    see(page.get_by_role("alert")).to_contain_text("choose “Changes since” beside a snapshot")


def test_a_thousand_new_files_do_not_hide_two_edits(page, tenant, scope):
    scope.sh("mkdir src; touch src/a.js src/b.js; echo node_modules > .gitignore")
    child = fork(scope)
    child.sh("for p in $(seq 110); do mkdir -p node_modules/$p; (cd node_modules/$p; touch $(seq 10)); done")
    child.sh("echo edit | tee src/a.js src/b.js")
    sign_in(page, tenant.key, f"changes/{child.id}")
    lines, edits = page.locator(".changes > .change > .line"), ["modifiedsrc/a.js", "modifiedsrc/b.js"]
    see(lines).to_have_text(["addednode_modules/1,100 changes", *edits])
    lines.first.click()
    see(page.locator(".folder .change")).to_have_count(100)
    button(page, "Show more").click()
    see(page.locator(".folder .change")).to_have_count(200)
    page.get_by_label("Leave out what .gitignore names").check()
    see(lines).to_have_text(edits)
    page.get_by_label("Leave out", exact=True).fill("b.js, *.log")
    page.keyboard.press("Enter")
    see(lines).to_have_text(edits[:1])
    page.reload()
    see(page.get_by_text("1 change. 1,101 changes left out.")).to_be_visible()

    child.sh("touch $(seq 100)")
    button(page, "Refresh").click()
    see(lines).to_have_count(100)
    button(page, "Next").click()
    see(lines).to_have_text(edits[:1])
    page.go_back()
    see(lines).to_have_count(100)


@contextlib.contextmanager
def worker_down(stack):
    """The worker is paused, and its silence is made older than it takes to count as down."""

    def is_down():
        stack.sql("update paddock.workers set seen_at = now() - interval '16 seconds'")
        return expect(stack.operator.get("/v1/workers"))["items"][0]["state"] == "down"

    pid = stack.pid("worker")
    stack.await_sync()  # so that none is on its way
    os.kill(pid, signal.SIGSTOP)
    try:
        eventually(is_down)
        yield
    finally:
        os.kill(pid, signal.SIGCONT)
        stack.await_sync()


def test_a_scope_says_that_its_worker_is_down(page, stack, tenant, scope):
    scope.sh("true")
    command = scope.run("sleep 600", background=True)
    with worker_down(stack):
        sign_in(page, tenant.key, "scopes")
        see(rows(page)).to_contain_text(["worker down"])
        page.goto(f"/#/commands/{command['id']}")
        see(page.get_by_text("Its worker is down")).to_be_visible()
        page.goto(f"/#/scopes/{scope.id}")
        see(page.get_by_text("This scope's worker is down")).to_be_visible()
    page.reload()
    see(state(page)).to_have_text("running")


def test_a_worker_shows_its_room_and_that_it_drains(page, stack, scope):
    scope.sh("true")
    [worker] = expect(stack.operator.get("/v1/workers"))["items"]
    expect(stack.operator.post(f"/v1/workers/{worker['id']}/drain"))
    try:
        sign_in(page, stack.operator_key)
        see(rows(page).locator(".badge")).to_have_text(["up", "draining"])
        see(page.locator("td[data-name=Disks]")).to_have_text(re.compile("^[1-9]"))
        for name in "Free memory", "Free room":
            see(page.locator(f"td[data-name='{name}']")).to_have_text(re.compile(r"^[\d.]+ [MG]iB$"))
    finally:
        expect(stack.operator.post(f"/v1/workers/{worker['id']}/resume"))


def test_ordinary_text_is_not_spelled_out(page, tenant):
    scope = tenant.scope(thread_id=f"{FAMILY} {HEART}")
    # A joiner or a tag that is not part of an emoji could hide something.
    hiding = f"a\u200db {HEART}\U000e0041"
    titles = r"\033]0;my title\007\033]8;;http://files.test/\033\\link\033]8;;\033\\\033(B"
    script = f"printf '{titles} {FAMILY}\\r\\n{hiding}' #\r\n"
    command = scope.run(script)
    sign_in(page, tenant.key, f"commands/{command['id']}")
    spelled = f"a‹U+200D›b {HEART}‹U+E0041›"
    see(page.get_by_role("log")).to_have_text(f"link {FAMILY}\n{spelled}")
    assert page.locator(".command pre").text_content() == script.replace(hiding, spelled)
    see(page.get_by_role("link", name=f"{FAMILY} {HEART}", exact=True)).to_be_visible()
