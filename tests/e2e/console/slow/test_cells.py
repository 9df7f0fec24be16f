"""A cell's results in the console."""

from playwright.sync_api import expect as see

from browsing import sign_in

# The page's fixture fails the test if any of this loads something, opens a dialog, or breaches the page's policy.
CELL = """
import matplotlib.pyplot as plt, pandas
display(pandas.DataFrame({"city": ["<b>Oslo</b>"]}))
plt.plot([1, 2]); plt.show()
svg = '<svg xmlns="http://www.w3.org/2000/svg" width="9" height="9" onload="alert(1)"/>'
display({"image/svg+xml": svg}, raw=True)
display({"text/html": '''<script>alert(1)</script><img src="/healthz" onerror="alert(1)">
    <style>* {display: none}</style>
    <a href="javascript:alert(1)" style="position: fixed" class="toasts">words</a><button>Allow</button>
    <form name="documentElement"><input name="childNodes"></form>
    <iframe srcdoc="<script>alert(1)</script>"></iframe>'''}, raw=True)
raise ValueError("<i>bad</i>")
"""


def test_results_are_shown_and_their_markup_is_inert(page, tenant, analysis):
    cell = tenant.scope(image=analysis).cell(CELL)
    sign_in(page, tenant.key, f"commands/{cell['id']}")
    results = page.locator(".cell-result")
    see(results).to_have_count(5)
    see(results.nth(0).get_by_role("cell", name="<b>Oslo</b>")).to_be_visible()
    see(results.nth(1).locator("img")).not_to_have_js_property("naturalWidth", 0)
    see(results.nth(2).locator("img")).to_have_js_property("naturalWidth", 9)
    see(results.nth(3)).to_have_text("wordsAllow")
    inside = (
        results.nth(3).locator("*").evaluate_all("all => all.map((e) => e.localName + e.attributes.length)")
    )
    assert set(inside) == {"div0", "span0"}
    see(results.nth(4)).to_contain_text("ValueError: <i>bad</i>")
