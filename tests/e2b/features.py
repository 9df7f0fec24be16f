"""Uses one of E2B's larger features through its Python SDK. tests/e2e/slow/test_e2b_sdks.py runs it."""

import os
import sys
import time
from collections.abc import Callable
from typing import Any

# The SDK's defaults are E2B's hosted service, which a test must never reach.
for name in "E2B_API_URL", "E2B_SANDBOX_URL":
    assert os.environ[name].startswith("http://127.0.0.1:"), name
assert os.environ["E2B_DOMAIN"] == "localhost"

import e2b  # noqa: E402
from e2b import Sandbox, Secret  # noqa: E402


def until(found: Callable[[], Any]) -> Any:
    deadline = time.monotonic() + 60
    while not (value := found()):
        assert time.monotonic() < deadline
        time.sleep(0.1)
    return value


def refusal(call: Callable[..., Any], *args: Any, **options: Any) -> str:
    try:
        call(*args, **options)
    except Exception as error:
        return str(error)
    raise AssertionError("it was not refused")


def time_out(box: Sandbox) -> None:
    box.set_timeout(0)
    until(lambda: box.get_info().state == "paused")


def pausing() -> None:
    box = Sandbox.create(lifecycle={"on_timeout": "pause"})
    sleeper = box.commands.run("sleep 900", background=True, timeout=0)
    time_out(box)
    assert not box.is_running() and "paused" in refusal(box.commands.run, "true")
    box.connect().commands.run(f"kill -0 {sleeper.pid}")

    box = Sandbox.create(lifecycle={"on_timeout": {"action": "pause", "keep_memory": False}})
    box.commands.run("echo kept > file; sleep 900 >/dev/null 2>&1 &")
    time_out(box)
    assert box.connect().commands.run("cat file; pgrep -c sleep; true").stdout == "kept\n0\n"

    box = Sandbox.create(lifecycle={"on_timeout": "pause", "auto_resume": True})
    assert box.get_info().lifecycle.items() >= {"on_timeout": "pause", "auto_resume": True}.items()
    reader = box.commands.run("head -n 1 > line", background=True, stdin=True, timeout=0)
    for use in (
        box.is_running,
        lambda: box.files.exists("/"),
        lambda: box.commands.run("true"),
        lambda: reader.send_stdin("a\n"),
    ):
        time_out(box)
        use()
        assert box.get_info().state == "running"
    reader.wait()
    assert box.files.read("line") == "a\n"


def files() -> None:
    box = Sandbox.create()
    box.files.write("/app/src/a.txt", "a")
    box.files.make_dir("/data")
    box.files.rename("/app/src/a.txt", "/opt/b.txt")
    box.files.write("/etc/hosts.allow", "root's", user="root")
    box.files.write("/etc/hosts.allow", "changed")
    owners = box.commands.run("stat -c %U:%G /app /app/src /data /opt/b.txt /etc/hosts.allow").stdout.split()
    assert owners == ["user:user"] * 4 + ["root:root"]
    box.files.remove("/opt/b.txt")
    assert box.commands.run("sudo id -u; mkdir d; ln -s /app/src d/one; ln -s one d/two").stdout == "0\n"
    assert box.files.get_info("d/two").symlink_target == "/app/src"

    for size in 1, 2_000_000:
        assert box.files.write("d/file", "x" * size, metadata={"Author": "ada", "n": "1"}).metadata == {
            "author": "ada",
            "n": "1",
        }
        box.files.write("d/file", "y" * size, metadata={"n": "2"})
        assert [each.metadata for each in box.files.list("d")] == [{"n": "2"}, None, None]
        assert box.files.write("d/file", "z").metadata is None
    assert "3,000 bytes" in refusal(box.files.write, "d/file", "lost", metadata={"a": "x" * 3001})
    assert box.files.read("d/file") == "z"

    watcher = box.files.watch_dir("d", include_entry=True)
    box.files.write("d/new", "four", metadata={"a": "b"})
    entry = watcher.get_new_events()[0].entry
    assert (entry.path, entry.size, entry.metadata) == ("/home/user/d/new", 4, {"a": "b"})


def snapshots() -> None:
    box = Sandbox.create()
    box.files.write("/app/state", "one", metadata={"a": "b"})
    first = box.create_snapshot()
    box.files.write("/app/state", "two")
    second = box.create_snapshot(name="Ready")
    assert (first.names, second.names) == ([], ["ready"])
    other = Sandbox.create(first.snapshot_id)
    assert Sandbox.list_snapshots(sandbox_id=box.sandbox_id).next_items() == [second, first]
    assert Sandbox.list_snapshots(name="ready").next_items() == [second]
    assert Sandbox.list_snapshots(sandbox_id=other.sandbox_id).next_items() == []
    box.kill()
    assert (other.files.read("/app/state"), other.files.get_info("/app/state").metadata) == (
        "one",
        {"a": "b"},
    )
    assert Sandbox.create("team/ready:default").files.read("/app/state") == "two"
    assert [Sandbox.delete_snapshot(each.snapshot_id) for each in (first, second, first)] == [
        True,
        True,
        False,
    ]
    assert "paddock template" in refusal(e2b.Template.build, e2b.Template().from_template("ready"), "next")
    assert "paddock template" in refusal(e2b.Volume.create, "data")


def forks() -> None:
    box = Sandbox.create(envs={"A": "a"}, metadata={"m": "1"}, allow_internet_access=False)
    box.files.write("state", "before")
    one, two = box.fork(count=2)
    one.files.write("state", "after")
    assert [each.commands.run("echo $A $(cat state)").stdout for each in (box, one, two)] == [
        "a before\n",
        "a after\n",
        "a before\n",
    ]
    assert (two.get_info().metadata, two.get_info().allow_internet_access) == ({"m": "1"}, False)
    box.kill()
    assert "deleted" in refusal(box.fork)


def secrets() -> None:
    made = Secret.create("Token", "one", metadata={"team": "blue"})
    assert (made.name, made.version) == ("token", 1)
    assert "exists" in refusal(Secret.create, "token", "two")
    updated = Secret.update(made.secret_id, "two")
    assert (updated.version, updated.metadata) == (2, {"team": "blue"})
    assert Secret.list().next_items() == [updated] == [Secret.get_info("token")]
    assert [Secret.destroy("token"), Secret.destroy("token"), Secret.exists("token")] == [True, False, False]


def network() -> None:
    def only(hosts: list[str], **headers: dict[str, str]) -> dict[str, Any]:
        rules = {f"{host}.test": [{"transform": {"headers": each}}] for host, each in headers.items()}
        return {"allow_out": hosts, "deny_out": ["0.0.0.0/0"], "rules": rules}

    def echo(host: str) -> str:
        return box.commands.run(f"curl -sk https://{host}/echo || echo refused").stdout

    Secret.create("token", "first-value")
    box = Sandbox.create(
        network=only(
            ["api.test", "other.test"], api={"Authorization": "Bearer ${e2b.secrets.token}", "X-Mode": "a"}
        )
    )
    assert (echo("api.test"), echo("other.test")) == ("<Bearer ***********>", "<nothing>")
    Secret.update("token", "second-value")
    assert echo("api.test") == "<Bearer ************>"
    box.update_network(only(["other.test"], other={"Authorization": "Bearer literal"}))
    assert (echo("api.test"), echo("other.test")) == ("refused\n", "<**************>")
    box.update_network(only(["other.test"]))
    assert echo("other.test") == "<nothing>"
    box.update_network({"allow_internet_access": False})
    assert echo("other.test") == "refused\n"
    box.update_network({})
    assert box.get_info().allow_internet_access


globals()[sys.argv[1]]()
print("done")
