"""What programs and models take for granted on a Linux computer: bash, Git, terminals and errnos."""

import pytest

from harness import expect, problem


@pytest.fixture(scope="module")
def tenant(stack):
    with stack.tenant() as tenant:
        yield tenant
        expect(stack.operator.delete(f"/v1/tenants/{tenant.id}"))


@pytest.fixture(scope="module")
def box(stack, tenant):
    return tenant.scope(image=stack.debian)


def test_the_shell_is_chosen(tenant, box):
    which = "echo ${BASH_VERSION:+bash}"
    assert [box.sh(which, **asked) for asked in ({}, {"shell": "sh"})] == ["\n", "\n"]
    for shell in "bash", "auto":
        assert box.sh(which, shell=shell, env={"PATH": "/nowhere"}) == "bash\n"
        assert box.sh("shopt -q login_shell && echo login", shell=shell, login=True) == "login\n"
    problem(box.post("/commands", json={"argv": ["true"], "shell": "bash"}), 400, "invalid_request")

    busybox = tenant.scope()
    assert busybox.sh("echo $0", shell="auto") == "/bin/sh\n"
    record = busybox.run("true", shell="bash")
    assert (record["exit_code"], record["stderr"]) == (127, "bash: not found\n")
