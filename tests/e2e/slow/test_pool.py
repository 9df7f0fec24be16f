"""The pool of blank sandboxes."""

import json

import pytest

from harness import eventually, expect
from sandboxes import blanks


def guest(stack, scope):
    return json.loads((stack.dir / f"worker/run/{scope.id}/record.json").read_text())["pid"]


def fill(stack, tenant):
    for _ in range(2):
        tenant.scope().sh("true")
    return eventually(lambda: len(blanks(stack)) == 2 and blanks(stack))


@pytest.mark.parametrize("runtime", ["runc", "crun"])
def test_a_blank_serves_one_scope_and_becomes_its_own(new_stack, runtime):
    stack = new_stack(f"--runtime={runtime}")
    tenant = stack.tenant()
    ready = fill(stack, tenant)
    first = tenant.scope(env={"WHO": "first"})
    assert first.sh("ls -A /workspace /tmp | wc -l; echo $WHO > file") == "3\n"
    adopted = guest(stack, first)
    assert adopted in ready and first.sh("sudo id -u") == "0\n"
    assert first.sh("df -m /dev/shm").split()[-5] == "512"

    eventually(lambda: len(blanks(stack)) == 2)
    for settings in {"profile": "strict"}, {"limits": {"pids": 50}}, {"subject": "a", "memories": True}:
        other, ready = tenant.scope(**settings), blanks(stack)
        assert other.sh("ls") == "" and guest(stack, other) not in ready

    stack.kill("worker")
    assert (first.sh("cat file"), guest(stack, first)) == ("first\n", adopted)
    expect(first.post("/stop"))
    assert adopted not in fill(stack, tenant)
    assert first.sh("cat file") == "first\n"
    stack.stop()
    assert not list(stack.dir.glob("worker/*/*-*-b*-*-*"))
