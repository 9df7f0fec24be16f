"""Checkpoints, disks and recovery in the console."""

from playwright.sync_api import expect as see

from browsing import button, rows, sign_in
from fleet import Worker, checkpoint, save
from harness import eventually, expect


def said(page, text):
    see(page.get_by_role("status")).to_contain_text(text)


def test_a_checkpoint_is_taken_restored_and_removed(page, tenant, scope):
    expect(tenant.patch("/v1/tenant", json={"isolation": "required"}))
    owner = {"Paddock-Owner": scope.record["primary_owner_id"], "Paddock-Thread": scope.record["thread_id"]}
    scope.sh("echo good >/tmp/f", headers=owner)
    sign_in(page, tenant.key, f"scopes/{scope.id}")
    button(page, "Take checkpoint").click()
    see(page.get_by_text("unchanged since")).to_be_visible()
    scope.sh("echo bad >/tmp/f", headers=owner)
    kept = rows(page, "Checkpoints").filter(has_text="until deleted")
    button(kept, "Go back").click()
    said(page, "Restored checkpoint")
    assert scope.sh("cat /tmp/f", headers=owner) == "good\n"
    button(kept, "Remove").click()
    see(kept).to_have_count(0)


def test_a_disk_grows(page, tenant):
    scope = tenant.scope(limits={"disk_mb": 64})
    sign_in(page, tenant.key, f"scopes/{scope.id}")
    for typed, outcome in ("lots", "whole number"), (" 128 ", "has 128 MiB"):
        page.evaluate("(typed) => { window.prompt = () => typed; }", typed)
        button(page, "Grow disk").click()
        said(page, outcome)
    see(page.get_by_text("128 MiB disk")).to_be_visible()


def test_a_scope_says_why_it_is_not_saved(page, stack, tenant, scope):
    expect(stack.operator.patch(f"/v1/tenants/{tenant.id}", json={"quotas": {"max_stored_bytes": 1000}}))
    scope.sh("head -c 100000 /dev/urandom >noise")
    expect(scope.post("/stop"))
    sign_in(page, tenant.key, f"scopes/{scope.id}")
    see(page.locator(".notice", has_text="This scope is not being saved")).to_contain_text("max_stored_bytes")


def test_a_dead_workers_scopes_are_recovered(page, stack, tenant):
    worker = Worker(stack, "doomed")
    worker.start()
    try:
        saved, one, other = (tenant.scope() for _ in range(3))
        for scope in saved, one, other:
            scope.sh("echo early >file")
            checkpoint(scope)
        save(saved)
        for scope in one, other:
            scope.run("echo late >file; sleep 600", background=True)
            eventually(lambda scope=scope: scope.sh("cat file") == "late\n")
        worker.vanish()

        sign_in(page, tenant.key, f"scopes/{saved.id}")
        see(page.get_by_text("its next use wakes it on another worker")).to_be_visible()
        page.goto(f"/#/scopes/{one.id}")
        button(page, "Recover").click()
        said(page, "may be missing")
        assert one.sh("cat file") == "early\n"

        page.evaluate("sessionStorage.clear()")
        page.goto("/healthz")
        sign_in(page, stack.operator_key)
        see(rows(page).filter(has_text="doomed")).to_contain_text("1 unsaved")
        button(page, "Recover").click()
        said(page, "Disks recovered: 2")
        assert other.sh("cat file") == "early\n"
    finally:
        worker.remove()
