"""No request reads more because there is more. `make bench` repeats this at ten times the size."""

from harness import bulk


def test_no_request_scans_a_table(new_stack):
    stack = new_stack()
    scope = stack.tenant().scope()
    bulk.fill(stack, scope, 1, 10_000)
    assert {name: rows for name, rows in bulk.rows_read(stack, scope).items() if rows.total() > 500} == {}
    assert stack.sql("select count(*) from reporting.commands")[0]["count"] > 100_000


def test_a_plan_made_while_the_tables_were_small_serves_when_they_are_not(new_stack):
    """Until the next ANALYZE, which a burst outruns."""
    stack = new_stack()
    scope = stack.tenant().scope()
    bulk.fill(stack, scope, 1, 1, analyze=False)

    def grow():
        stack.sql(bulk.CROWD)
        bulk.fill(stack, scope, 2, 1000, analyze=False)

    counts = bulk.rows_read(stack, scope, grow)
    assert {name: rows for name, rows in counts.items() if rows.total() > 500} == {}
