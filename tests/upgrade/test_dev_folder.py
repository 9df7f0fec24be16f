"""The folder of a release's `paddock dev` opens with today's."""

import shutil
from types import SimpleNamespace

import pytest

from harness import Client, Daemon, Scope, Stack, expect
from harness.programs import read_env
from workspaces import restore, snap


@pytest.fixture(scope="module")
def reopened(release, tmp_path_factory):
    folder = tmp_path_factory.mktemp("dev")
    flags = ["--dir", folder, "--listen", "127.0.0.1:0"]
    with Daemon(release.programs / "paddock", "dev", *flags, log=folder / "release.log") as dev:
        dev.wait_until((folder / "env").exists)
        env = read_env(folder / "env")
        client = Client(env["PADDOCK_URL"], env["PADDOCK_KEY"])
        client.event_hooks = {}  # today's OpenAPI document does not bind the release
        scope = client.scope(env={"TOKEN": "sealed"})
        scope.sh("echo first >note")
        snapshot = snap(scope)
        command = scope.run("echo second >note; echo recorded")
    stack = Stack(folder)
    try:
        stack.start()
        scope = Scope(stack.client(env["PADDOCK_KEY"]), scope.record)
        yield SimpleNamespace(stack=stack, env=env, scope=scope, snapshot=snapshot, command=command)
    finally:
        stack.stop()
        shutil.rmtree(folder)


def test_its_keys_are_the_same(reopened):
    for name in "PADDOCK_KEY", "PADDOCK_OPERATOR_KEY":
        assert reopened.stack.env[name] == reopened.env[name]


def test_its_output_is_kept(reopened):
    assert reopened.scope.wait(reopened.command)["stdout"] == "recorded\n"


def test_its_scope_starts_and_its_snapshot_is_restored(reopened):
    assert reopened.scope.sh("echo $TOKEN; cat note") == "sealed\nsecond\n"
    expect(restore(reopened.scope, reopened.snapshot))
    assert reopened.scope.sh("cat note") == "first\n"
