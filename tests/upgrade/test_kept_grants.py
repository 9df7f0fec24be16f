"""After an upgrade, a sandbox reaches what it was allowed to reach, and nothing else."""

import pytest

from harness import eventually
from stored import decide, fetch


@pytest.fixture(params=["warm", "stopped"])
def left(request):
    """How the release left the sandbox."""
    return request.param


@pytest.fixture
def scope(stored, left):
    return stored.askers[left]


@pytest.mark.parametrize("name", ["lasting", "temporary", "by-rule"])
def test_a_grant_or_a_rule_lets_a_connection_through_unasked(scope, name):
    record = fetch(scope, name)
    assert (record["stdout"], record["approvals"]) == (f"hello from {name}.test\n", [])


@pytest.mark.parametrize("name", ["revoked", "denied", "unasked"])
def test_any_other_host_is_refused(scope, web, name):
    assert "403" in fetch(scope, name)["stderr"]
    assert web.paths(f"{name}.test") == []


def test_a_pending_approval_can_be_decided(stored, scope, left):
    assert fetch(scope, "pending")["approvals"] == [stored.pending[left]]
    decide(stored.keys["approver"], stored.pending[left], "allow_sandbox")
    eventually(lambda: fetch(scope, "pending")["stdout"] == "hello from pending.test\n")
