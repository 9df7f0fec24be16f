"""Secrets, request rules and a request's card in the console."""

from playwright.sync_api import expect as see

from browsing import button, rows, sign_in
from harness import expect

VALUE = "hunter2-0123456789"


def test_secrets_are_listed_without_values_and_can_be_deleted(page, tenant):
    expect(tenant.put("/v1/secrets/git", json={"value": VALUE, "hosts": ["files.test"]}))
    tenant.scope(thread_id="pusher", secrets=["git"])
    tenant.scope(thread_id="reader")
    sign_in(page, tenant.key, "secrets")
    see(rows(page)).to_contain_text(["files.test"])
    assert VALUE not in page.content()
    page.get_by_role("link", name="Scopes that have it").click()
    see(rows(page)).to_have_count(1)
    see(rows(page)).to_contain_text("pusher")
    page.go_back()
    button(page, "Delete").click()
    see(page.get_by_text("No secrets yet")).to_be_visible()


def test_a_rule_typed_here_holds_a_request_whose_card_allows_it_once(page, tenant):
    expect(tenant.put("/v1/secrets/git", json={"value": VALUE, "hosts": ["files.test"]}))
    scope = tenant.scope(secrets=["git"], network={"allow": ["files.test"]})
    sign_in(page, tenant.key, f"scopes/{scope.id}")
    button(page, "Edit rules").click()
    page.get_by_role("textbox", name="Request rules").fill("prompt files.test /a*")
    button(page, "Save rules").click()
    see(page.get_by_role("alert")).to_contain_text("A request rule's path cannot be used")
    page.get_by_role("textbox", name="Request rules").fill("Prompt get,post files.test/repo/**\n\n")
    button(page, "Save rules").click()
    see(page.get_by_role("region", name="Network")).to_contain_text("prompt GET,POST files.test /repo/**")

    page.goto("/#/approvals")
    command = scope.run("wget -qO- http://files.test/repo/pull", background=True)
    card = page.get_by_role("article", name="GET files.test:80/repo/pull")
    see(card).to_contain_text("It carries no secret.")  # it is plain HTTP
    card.focus()
    page.keyboard.press("o")
    assert scope.wait(command)["stdout"] == "fetched\n"
    see(rows(page, "Decided")).to_contain_text("allowed once")


def test_a_card_names_the_secret_and_shows_all_of_a_long_path(stack, page, tenant, scope):
    path = "/acme/" + "a" * 300 + "/git-receive-pack"
    stack.sql(
        """insert into paddock.approvals (tenant_id, scope_id, host, port, method, path, secrets, held_until)
           values (%s, %s, 'files.test', 443, 'POST', %s, '{git}', now())""",
        *(tenant.id, scope.id, path),
    )
    page.set_viewport_size({"width": 390, "height": 700})
    sign_in(page, tenant.key)
    see(page.get_by_role("article")).to_contain_text(f"POST {path}")
    see(page.get_by_role("article")).to_contain_text("It carries the secret git.")
    assert page.evaluate("document.documentElement.scrollWidth") <= 390
