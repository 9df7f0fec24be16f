"""No request reads more because there is more. `make bench` repeats this at ten times the size."""

from harness import bulk


def test_no_request_scans_a_table(new_stack):
    stack = new_stack()
    scope = stack.tenant().scope()
    bulk.fill(stack, scope, 1, 10_000)
    assert {name: rows for name, rows in bulk.rows_read(stack, scope).items() if rows.total() > 500} == {}
    assert stack.sql("select count(*) from reporting.commands")[0]["count"] > 100_000
