"""sudo, through the guest: its options, streams, signals and terminal, and who may use it."""

import pytest

from harness import eventually, expect, problem
from workspaces import fork, snap

TERMINAL = {"cols": 80, "rows": 24}


@pytest.fixture(scope="module")
def tenant(stack):
    with stack.tenant() as tenant:
        yield tenant
        expect(stack.operator.delete(f"/v1/tenants/{tenant.id}"))


@pytest.fixture(scope="module")
def box(stack, tenant):
    return tenant.scope(image=stack.debian)


def refusal(scope, command, **fields):
    record = scope.run(command, **fields)
    assert (record["exit_code"], record["stdout"]) == (1, ""), record
    return record["stderr"]


def is_running(scope, text):
    return text in scope.sh("cat /proc/[0-9]*/cmdline 2>/dev/null | tr '\\0' ' '; true")


class Session:
    """A command that a test types at."""

    def __init__(self, scope, command, **fields):
        self.scope, self.seen = scope, 0
        self.record = scope.run(command, background=True, open_stdin=True, **fields)
        self.path = f"/v1/commands/{self.record['id']}"

    def post(self, action, **options):
        return expect(self.scope.client.post(f"{self.path}/{action}", **options))

    def expect(self, text, typed=None):
        if typed:
            self.post("stdin", content=typed.encode())

        def output():
            said = expect(self.scope.client.get(self.path))["stdout"]
            assert text in said[self.seen :], said
            return said

        self.seen = eventually(output).index(text, self.seen) + len(text)


@pytest.mark.parametrize(
    ("command", "said"),
    [
        ("sudo id -un", "root"),
        ("sudo grep -E 'NoNewPrivs|CapEff' /proc/self/status", "CapEff: 00000000000000fb NoNewPrivs: 1"),
        ("echo hi | sudo tee /etc/note >/dev/null; stat -c %U /etc/note; cat /etc/note", "root hi"),
        ("cd /tmp; sudo pwd; sudo -D /etc pwd; sudo -i pwd", "/tmp /etc /root"),
        (
            "sudo printenv HOME USER SUDO_USER; sudo -E printenv HOME; sudo -EH printenv HOME",
            "/root root user /home/user /root",
        ),
        ("A=1 sudo B=2 -n C=3 -- printenv A B C", "1 2 3"),
        ("PATH=/usr/bin; sudo --preserve-env=PATH which useradd", "/usr/sbin/useradd"),
        ("sudo -u nobody id -un; sudo --user='#1' id -un; sudo -g tty id -gn", "nobody daemon tty"),
        ("sudo -u nobody grep CapEff /proc/self/status", "CapEff: 0000000000000000"),
        (
            "sudo -s echo '$USER' 'a;b' '*'; echo 'id -u' | sudo -i; sudo -iu user pwd",
            "root a;b * 0 /home/user",
        ),
        ("sudo su - user -c 'id -un'; sudo sudo id -u; /usr/bin/sudo id -u", "user 0 0"),
        ("sudo -k; sudo -v && echo secret | sudo -S -p '' id -u; sudo -l", "0 (ALL : ALL) NOPASSWD: ALL"),
        ("umask 077; sudo sh -c umask; sudo ls /proc/self/fd 7</dev/null", "0077 0 1 2 3"),
        ("sudo sh -c 'exit 7'; echo $?; sudo sh -c 'kill $$'; echo $?; sudo yes | head -1", "7 143 y"),
        ("sudo printf %s \"$(printf '\\351')\" '' x | od -An -tx1; sudo true <&- 2>&-", "e9 78"),
        ("nohup sudo sh -c 'kill -HUP $$; echo alive'", "alive"),
        ("sudo -b sh -c 'read x </tmp/gate; echo $x' </dev/null | (echo late >/tmp/gate; cat)", "late"),
        ("seq 3 | while read n; do sudo echo $n; done", "1 2 3"),
    ],
)
def test_what_models_write(box, command, said):
    box.sh("test -p /tmp/gate || mkfifo /tmp/gate")
    assert box.sh(command).split() == said.split()


def test_mistakes_are_named(box):
    assert refusal(box, "sudo nothing") == "sudo: nothing: command not found\n"
    assert refusal(box, "sudo -u nemo id") == "sudo: unknown user nemo\n"
    assert "does not know -Z\nusage:" in refusal(box, "sudo -Z id")
    assert "-u needs a value" in refusal(box, "sudo -u")
    assert "give a command" in refusal(box, "sudo")


def test_apt_installs_a_package_even_one_with_a_sudo(tenant, debian):
    scope = tenant.scope(image=debian)
    script = """set -e
    mkdir -p p/DEBIAN p/usr/bin
    printf 'Package: sudo\\nVersion: 1\\nArchitecture: all\\nMaintainer: a\\nDescription: b\\n' >p/DEBIAN/control
    cp /bin/false p/usr/bin/sudo
    dpkg-deb -b p p.deb >/dev/null
    sudo apt install -y ./p.deb >/dev/null
    cmp /bin/false /usr/bin/sudo
    sudo id -u"""
    assert scope.sh(script) == "0\n"


def check_it_belongs_to_its_command(scope):
    script = "sudo sh -c '(setsid sleep 60$0 &); trap \"echo got; exit 5\" TERM; echo up; sleep 60$0 & wait' "
    cancelled = Session(scope, script + "1")
    cancelled.expect("up")
    assert is_running(scope, "sleep 601")
    cancelled.post("cancel")
    assert scope.wait(cancelled.record)["state"] == "cancelled" and not is_running(scope, "sleep 601")

    assert scope.run(script + "2", timeout_seconds=0.5)["state"] == "timed_out"
    assert not is_running(scope, "sleep 602")

    signalled = Session(scope, f"exec {script}3")
    signalled.expect("up")
    signalled.post("signal", json={"signal": "SIGTERM"})
    record = scope.wait(signalled.record)
    assert (record["stdout"], record["exit_code"]) == ("up\ngot\n", 5)

    killed = Session(scope, "exec sudo sh -c 'echo up; exec sleep 604'")
    killed.expect("up")
    killed.post("signal", json={"signal": "SIGKILL"})
    eventually(lambda: not is_running(scope, "sleep 604"))


def check_who_may(tenant):
    scope = tenant.scope(sudo=False)
    assert "turned off" in refusal(scope, "sudo id")
    assert "turned off" in refusal(scope, "sudo -n -v")
    assert scope.sh("sudo -u user id -un", user="root") == "user\n"
    assert expect(scope.patch(json={"sudo": True}))["sudo"]
    assert scope.sh("sudo id -u") == "0\n"
    assert "only user and root" in refusal(scope, "sudo id", user="1234")
    assert "only user and root" in refusal(scope, "sudo -u '#1234' sudo id")
    scope.sh("sudo -b sleep 605 >/dev/null 2>&1")
    eventually(lambda: is_running(scope, "sleep 605"))
    expect(scope.patch(json={"sudo": False}))
    assert "turned off" in refusal(scope, "sudo id") and not is_running(scope, "sleep 605")


def test_it_belongs_to_its_command(box):
    check_it_belongs_to_its_command(box)


def test_only_the_image_s_user_may_and_only_while_it_is_on(tenant):
    check_who_may(tenant)


def test_a_fork_keeps_it_off(tenant):
    scope = tenant.scope(sudo=False)
    snapshot = snap(scope)
    assert "turned off" in refusal(fork(scope, snapshot), "sudo id")
    assert fork(scope, snapshot, sudo=True).record["sudo"]
    assert fork(tenant.scope()).record["sudo"]


def test_the_next_command_has_a_group_that_its_user_joined(box):
    box.sh("sudo groupadd crew && sudo usermod -aG crew user")
    assert "crew" in box.sh("id -Gn").split()


def test_it_has_a_terminal_with_job_control(box):
    shell = Session(box, "PS1='outer> ' bash --norc", pty=TERMINAL)
    shell.expect("outer> ")
    shell.expect("root@paddock", "sudo -i\n")
    shell.post("resize", json={"cols": 100, "rows": 30})
    shell.expect("30 100", "until stty size </dev/tty | grep 100; do sleep 0.02; done\n")
    shell.expect("2up", "sh -c 'echo $((1+1))up; exec sleep 600'\n")
    shell.expect("root@paddock", "\x03")
    shell.expect("outer> ", "exit 3\n")
    shell.expect("code 3", "echo code $?\n")
    shell.expect("outer> ")

    shell.expect("2up", "sudo sh -c 'echo $((1+1))up; read x; echo got $x'\n")
    shell.expect("Stopped", "\x1a")
    shell.expect("got $x", "fg\n")
    shell.expect("got it", "it\n")
    shell.expect("outer> ")
    shell.expect("ahead 2", "sudo true\necho ahead $((1+1))\n")
    shell.post("cancel")
    assert box.sh("sudo cat >/dev/null; sudo test -t 0", pty=TERMINAL, stdin="x\n") == "x\r\n"


def test_the_setting_follows_the_profile_and_needs_the_right_to_widen(tenant):
    strict = tenant.scope(profile="strict")
    assert not strict.record["sudo"] and strict.run("sudo id")["exit_code"] == 127
    problem(strict.patch(json={"sudo": True}), 400, "invalid_request")
    assert not expect(strict.patch(json={"profile": "standard"}))["sudo"]

    scope = tenant.with_key(role="agent").scope()
    assert scope.record["sudo"]
    expect(scope.patch(json={"sudo": True}))
    expect(scope.patch(json={"sudo": False}))
    assert "scope:widen" in problem(scope.patch(json={"sudo": True}), 403, "forbidden")["detail"]
    assert expect(tenant.patch(scope.path, json={"sudo": True}))["sudo"]
    assert not expect(scope.patch(json={"profile": "strict"}))["sudo"]


def test_under_gvisor(new_stack):
    tenant = new_stack("--runtime=runsc").tenant()
    check_who_may(tenant)
    scope = tenant.scope()
    check_it_belongs_to_its_command(scope)
    session = Session(scope, "sudo sh -c 'echo up; read x; echo $x $(id -u)'", pty=TERMINAL)
    session.expect("up")
    session.expect("typed 0", "typed\n")
    assert scope.wait(session.record)["exit_code"] == 0


def test_a_file_call_is_elevated_only_if_it_asks_and_the_scope_has_sudo(tenant, debian):
    def upload(scope, **query):
        return scope.put("/files", params={"path": "/app/a.txt"} | query, content=b"a")

    for settings in {"sudo": False}, {"profile": "strict"}:
        problem(upload(tenant.scope(image=debian, **settings), elevate=True), 403, "permission_denied")
    scope = tenant.scope(image=debian)
    problem(upload(scope), 403, "permission_denied")
    assert expect(upload(scope, elevate=True))["owner"] == "user"
    # The helper that served that call is kept for the next.
    problem(scope.put("/files", params={"path": "/etc/a"}, content=b"a"), 403, "permission_denied")
    expect(scope.patch(json={"sudo": False}))
    problem(
        scope.put("/files", params={"path": "/etc/a", "elevate": True}, content=b"a"),
        403,
        "permission_denied",
    )
