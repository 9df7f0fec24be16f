"""A file helper serves one call after another, and nobody can tell but by its speed."""

import contextlib
import os
import signal

import pytest

import sandboxes
from harness import eventually, expect, problem


def download(scope, path, **params):
    return scope.get("/files", params={"path": path} | params)


def helper_pid(scope, **params):
    return int(download(scope, "/proc/self/stat", **params).text.split()[0])


def children(stack, scope):
    guest = sandboxes.proc(stack, scope)
    return [int(pid) for pid in (guest / "task" / guest.name / "children").read_text().split()]


def send(pid, number):
    """Says whether the process was still there: a helper leaves by itself after a while."""
    with contextlib.suppress(ProcessLookupError):
        os.kill(pid, number)
        return True
    return False


def test_calls_share_a_helper_which_then_leaves(stack, scope):
    def one_helper_served_all():
        first = helper_pid(scope)
        expect(scope.put("/files", params={"path": "/workspace/a"}, content=b"a" * 10_000))
        problem(download(scope, "/workspace/missing"), 404, "file_not_found")
        assert download(scope, "/workspace/a").content == b"a" * 10_000
        return helper_pid(scope) == first

    eventually(one_helper_served_all)
    eventually(lambda: not children(stack, scope))


def test_a_helper_serves_only_the_user_that_it_is(scope):
    def write(path, text, **params):
        expect(scope.put("/files", params={"path": path, "user": "root"} | params, content=text))

    scope.sh("echo secret >/tmp/secret; chown 0:777 /tmp/secret; chmod 640 /tmp/secret", user="root")
    name, groups = scope.sh("id -un").strip(), download(scope, "/etc/group").text
    assert download(scope, "/tmp/secret", user="root").text == "secret\n"
    problem(download(scope, "/tmp/secret"), 403, "permission_denied")
    write("/etc/group", f"{groups}readers:x:777:{name}\n")
    assert download(scope, "/tmp/secret").text == "secret\n"
    write("/etc/group", groups)
    problem(download(scope, "/tmp/secret"), 403, "permission_denied")


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGSTOP], ids=["killed", "stopped"])
def test_a_call_acts_once_though_the_waiting_helper_is_signalled(stack, scope, number):
    def append():
        expect(scope.put("/files", params={"path": "/workspace/log", "append": True}, content=b"x"))

    def signal_a_helper():
        helper_pid(scope)
        return [pid for pid in children(stack, scope) if send(pid, number)]

    append()
    signalled = eventually(signal_a_helper)
    append()
    for pid in signalled if number == signal.SIGSTOP else []:
        send(pid, signal.SIGCONT)
    eventually(lambda: not children(stack, scope))
    assert download(scope, "/workspace/log").text == "xx"
