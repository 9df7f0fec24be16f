"""What programs and models take for granted on a Linux computer: bash, Git, terminals and errnos."""

import json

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


def test_the_cli_chooses_the_shell_and_sets_sudo(stack, tenant, box):
    assert (
        stack.cli("run", "--scope", box.id, "--shell", "bash", "echo {a,b}", key=tenant.key).stdout == "a b\n"
    )
    made = stack.cli("scope", "create", "--thread", "plain", "--sudo", "false", "--json", key=tenant.key)
    assert json.loads(made.stdout)["sudo"] is False


def test_git_as_root_trusts_the_workspace(box):
    box.sh("git init -q repo && git -C repo -c user.name=a -c user.email=a@b commit -q --allow-empty -m one")
    assert box.sh("git -C repo log --format=%s && git clone -q repo /tmp/copy", user="root") == "one\n"
    assert box.sh("sudo git -C repo log --format=%s") == "one\n"
    assert box.sh("sudo git -C repo log --format=%s", user="root") == "one\n"


def test_a_terminal_is_set_up_as_a_login_s(tenant, box):
    terminal = {"pty": {"cols": 80, "rows": 24}}
    typed = box.sh('read -r line; printf %s "$line" >/tmp/line', stdin="aé\x7fb\n", **terminal)
    assert "é" in typed and box.sh("cat /tmp/line") == "ab"
    facts = "stty -g >/tmp/ours; stty sane iutf8; stty -g | cmp - /tmp/ours"
    facts += " && echo $LOGNAME $SHELL && stat -c %U:%G:%a $(tty)"
    assert box.sh(facts, **terminal).split() == ["user", "/bin/bash", "user:tty:620"]
    bare = tenant.scope()
    assert bare.sh("echo $LANG", **terminal) == "C.UTF-8\r\n"
    assert bare.sh("echo $LANG", env={"LANG": "C"}, **terminal) == "C\r\n"


def test_refusals_have_docker_s_errno(box):
    script = """
import ctypes, errno, os, platform
libc = ctypes.CDLL(None, use_errno=True)
def outcome(result):
    return errno.errorcode[ctypes.get_errno()] if result < 0 else "works"
families = {family: outcome(libc.socket(family, 2, 0)) for family in range(50)}
print([family for family, said in families.items() if said != "EPERM"])
clone = {"x86_64": 56, "aarch64": 220}[platform.machine()]
flags = [1 << 17, *(1 << bit for bit in range(25, 31)), 1 << 17 | 1 << 28]
print({outcome(libc.syscall(clone, flag | 17, 0, 0, 0, 0) or os._exit(0)) for flag in flags})
print(outcome(libc.syscall(435, 0, 0)))  # clone3, from which the C library falls back
"""
    said = box.sh(["python3", "-c", script], user="root")
    assert said.splitlines() == ["[1, 2, 10, 16]", "{'EPERM'}", "ENOSYS"]


def test_the_host_name_is_in_its_file(box):
    assert box.sh("cat /etc/hostname") == box.sh("uname -n")


def test_the_debian_image_has_the_usual_tools(box):
    box.sh("ssh -V && less --version && unzip -v && jq -n 1 && rg --version")
