"""Templates in the console."""

from playwright.sync_api import expect as see

from browsing import sign_in
from templating import build


def test_a_template_leads_to_its_scopes_and_can_be_deleted(page, tenant, scope):
    build(scope, "app")
    tenant.scope(template="app", thread_id="from-app")
    sign_in(page, tenant.key, "templates")
    page.get_by_role("link", name="app@1").click()
    see(page.locator("tbody tr")).to_have_count(1)
    page.get_by_role("link", name="from-app").click()
    see(page.get_by_text("app@1")).to_be_visible()

    page.get_by_role("link", name="Templates").click()
    page.get_by_role("row", name="app@1").get_by_role("button", name="Delete").click()
    see(page.get_by_text("No templates yet")).to_be_visible()
