"""Usage, metrics and webhooks in the console."""

import re

from playwright.sync_api import expect as see

from browsing import sign_in
from harness import eventually, expect
from metering import samples
from receiver import announce, attempts, subscribe


def test_usage_and_a_scopes_samples_are_charted(page, tenant):
    scope = tenant.scope(subject="<b>ann</b>")
    scope.sh("head -c 3000000 /dev/zero >file")
    eventually(lambda: any(sample["disk_bytes"] > 3000000 for sample in samples(scope)))
    sign_in(page, tenant.key, "usage")
    see(page.get_by_role("img", name="Commands, from")).to_have_attribute(
        "aria-label", re.compile(r"highest is 1\.$")
    )
    see(page.get_by_role("row").last).to_contain_text("<b>ann</b>")
    page.goto(f"/#/scopes/{scope.id}")
    see(page.get_by_role("figure").filter(has_text="Disk")).to_contain_text(
        re.compile(r"Disk[23](\.\d+)? Mi?B of")
    )


def test_a_failing_webhook_shows_why_and_can_be_enabled_and_deleted(page, tenant):
    hook = subscribe(tenant, "http://hook.localhost/in")
    announce(tenant, "a")
    eventually(lambda: attempts(tenant, hook))
    expect(tenant.patch(f"/v1/webhooks/{hook['id']}", json={"enabled": False}))
    sign_in(page, tenant.key, "webhooks")
    page.get_by_role("button", name="Enable").click()
    see(page.get_by_text("failing", exact=True)).to_be_visible()
    page.get_by_role("link", name=hook["url"]).click()
    see(page.get_by_text("private address", exact=True).first).to_be_visible()
    page.go_back()
    page.get_by_role("button", name="Delete").click()
    see(page.get_by_text("No webhooks yet")).to_be_visible()
