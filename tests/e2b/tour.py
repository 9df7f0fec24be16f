"""Uses E2B's Python SDK, sync and async, as its documentation does. tests/e2e/slow/test_e2b_sdks.py runs it."""

import asyncio
import contextlib
import io
import os
import random
import sys
import time
import uuid

# The SDK's defaults are E2B's hosted service, which a test must never reach.
for name in "E2B_API_URL", "E2B_SANDBOX_URL":
    assert os.environ[name].startswith("http://127.0.0.1:"), name
assert os.environ["E2B_DOMAIN"] == "localhost"

import httpx  # noqa: E402

import e2b  # noqa: E402

BLOB = random.Random(1).randbytes(3_000_000)


@contextlib.contextmanager
def raises(kind, words=""):
    try:
        yield
    except kind as error:
        assert words in str(error), error
    else:
        raise AssertionError(f"{kind} was not raised")


def listed(**query):
    pages = e2b.Sandbox.list(query=e2b.SandboxQuery(**query), limit=1)
    found = []
    while pages.has_next:
        found += [info.sandbox_id for info in pages.next_items()]
    return found


def sharing():
    box = e2b.Sandbox.create()
    box.commands.run("python3 -m http.server 8000", background=True)
    httpx.post(
        box.upload_url("a b+é.txt", use_signature_expiration=600), files={"file": b"hello"}
    ).raise_for_status()
    assert httpx.get(box.download_url("a b+é.txt")).text == "hello"
    assert (
        httpx.get(box.download_url("a b+é.txt", user="root", use_signature_expiration=-9)).status_code == 401
    )

    def visit(**headers):
        return httpx.get(os.environ["E2B_API_URL"], headers={"Host": box.get_host(8000)} | headers)

    assert visit().status_code == 403
    for _ in range(600):
        if (answer := visit(**{"E2B-Traffic-Access-Token": box.traffic_access_token})).status_code != 502:
            break
        time.sleep(0.1)
    assert "Directory listing" in answer.text
    box.kill()


def lifecycle():
    mark = {"k y": f"a&b=c% é{uuid.uuid4()}"}
    first = e2b.Sandbox.create(metadata=mark, timeout=100)
    second = e2b.Sandbox.create("debian", metadata=mark | {"n": "2"})
    info = first.get_info()
    assert (info.metadata, info.state, info.template_id) == (mark, "running", "debian")
    assert round((info.end_at - info.started_at).total_seconds()) == 100
    assert listed(metadata=mark) == [second.sandbox_id, first.sandbox_id]
    assert listed(metadata=mark | {"n": "2"}) == [second.sandbox_id]
    first.set_timeout(1000)
    later = first.get_info().end_at
    e2b.Sandbox.connect(first.sandbox_id, timeout=10)
    assert first.get_info().end_at == later > info.end_at

    first.files.write("kept.txt", "kept")
    daemon = first.commands.run("sleep 900 >/dev/null 2>&1 & echo $!").stdout.strip()
    first.pause()
    assert not first.is_running()
    assert listed(metadata=mark, state=[e2b.SandboxState.PAUSED]) == [first.sandbox_id]
    with raises(e2b.SandboxException):
        first.commands.run("true")
    assert e2b.Sandbox.connect(first.sandbox_id).files.read("kept.txt") == "kept"
    first.commands.run(f"kill {daemon}")

    sleeper = first.commands.run("sleep 100", background=True)
    assert first.is_running() and first.kill() and second.kill()
    with raises(e2b.SandboxException):
        sleeper.wait()
    assert not first.is_running() and not first.kill()
    with raises(e2b.NotFoundException):
        e2b.Sandbox.connect(first.sandbox_id)
    with raises(e2b.SandboxException, "No ready image"):
        e2b.Sandbox.create("nothing")
    assert e2b.Template.exists("debian") and not e2b.Template.exists("nothing")


def commands(box):
    seen = []
    result = box.commands.run(
        "echo $A $B $USER $PWD $E2B_SANDBOX_ID; echo é >&2", envs={"B": "b"}, on_stderr=seen.append
    )
    assert (result.stdout, seen) == (f"a b user /home/user {box.sandbox_id}\n", ["é\n"])
    assert box.commands.run("id -un; pwd; echo $HOME", user="root").stdout == "root\n/root\n/root\n"
    assert box.commands.run("seq 300000", cwd="/tmp").stdout.split() == [str(n + 1) for n in range(300000)]
    with raises(e2b.CommandExitException, "code 3"):
        box.commands.run("exit 3")
    with raises(e2b.InvalidArgumentException, "/missing"):
        box.commands.run("true", cwd="/missing")
    with raises(e2b.TimeoutException):
        box.commands.run("sleep 100", timeout=0.3)

    text = "read a; echo $$ \"$a\" 'it''s'; cat"
    handle = box.commands.run(text, background=True, stdin=True)
    assert [each.args for each in box.commands.list() if each.pid == handle.pid] == [["-l", "-c", text]]
    handle.disconnect()
    again = box.commands.connect(handle.pid)
    box.commands.send_stdin(handle.pid, "one\n")
    if hasattr(box.commands, "stream_input"):
        box.commands.stream_input(handle.pid, ["t", b"wo"])
    else:
        box.commands.send_stdin(handle.pid, "two")
    box.commands.close_stdin(handle.pid)
    assert again.wait().stdout == f"{handle.pid} one its\ntwo"

    handle = box.commands.run("sleep 100", background=True)
    assert handle.kill() and not box.commands.kill(handle.pid)
    assert handle.pid not in [each.pid for each in box.commands.list()]
    with raises(e2b.CommandExitException, "code -1"):
        handle.wait()

    shown = []
    terminal = box.pty.create(e2b.PtySize(rows=24, cols=80))
    box.pty.resize(terminal.pid, e2b.PtySize(rows=30, cols=100))
    box.pty.send_stdin(terminal.pid, b"stty size; exit\n")
    terminal.wait(on_pty=shown.append)
    assert b"30 100" in b"".join(shown)


def files(box):
    written = box.files.write("a b/é+.txt", "text")
    assert (written.name, written.path) == ("é+.txt", "/home/user/a b/é+.txt")
    assert box.files.read("~/a b/../a b/é+.txt") == "text"
    for options in {}, {"use_octet_stream": True}, {"gzip": True}:
        for data in BLOB, b"":
            box.files.write("blob", io.BytesIO(data), **options)
            assert b"".join(box.files.read("blob", format="stream")) == data
    many = {f"/home/user/many/{name}": name * 3 for name in ["d/1", 'q"uote', "back\\slash", "semi;colon"]}
    box.files.write_files([{"path": path, "data": data} for path, data in many.items()])
    assert {path: box.files.read(path) for path in many} == many

    assert box.files.make_dir("x/y") and not box.files.make_dir("x/y")
    assert box.files.rename("a b/é+.txt", "x/y/z").path == "/home/user/x/y/z"
    assert [(each.name, each.type.value) for each in box.files.list("x", depth=2)] == [
        ("y", "dir"),
        ("z", "file"),
    ]
    info = box.files.get_info("x/y/z")
    assert (info.size, info.mode, info.permissions, info.owner) == (4, 0o644, "-rw-r--r--", "user")
    for _ in range(2):
        box.files.remove("x")
        assert not box.files.exists("x")
    with raises(e2b.NotFoundException):
        box.files.read("x")
    assert box.files.write("own", "root's", user="root").path == "/root/own"
    assert box.files.get_info("own", user="root").owner == "root"
    assert box.files.read("/root/own") == "root's"

    watcher = box.files.watch_dir("many", recursive=True)
    box.files.remove("many/d/1")
    changes = watcher.get_new_events()
    assert [(each.name, each.type.value) for each in changes] == [("d/1", "remove")]
    assert watcher.get_new_events() == []
    watcher.stop()
    with raises(e2b.NotFoundException):
        box.files.watch_dir("missing")


def sync():
    lifecycle()
    sharing()
    with e2b.Sandbox.create(envs={"A": "a"}) as box:
        commands(box)
        files(box)
        deadline = time.monotonic() + 60
        while not (samples := box.get_metrics()):
            assert time.monotonic() < deadline
            time.sleep(0.2)
        assert 0 < samples[-1].mem_used < samples[-1].mem_total


async def asynchronous():
    box = await e2b.AsyncSandbox.create()
    box = await e2b.AsyncSandbox.connect(box.sandbox_id)
    results = await asyncio.gather(*(box.commands.run(f"echo {n}") for n in range(5)))
    assert [result.stdout for result in results] == [f"{n}\n" for n in range(5)]
    handle = await box.commands.run("head -n 1", background=True, stdin=True)
    await box.commands.send_stdin(handle.pid, "line\n")
    assert (await handle.wait()).stdout == "line\n"

    changes = asyncio.Queue()
    watch = await box.files.watch_dir("~", changes.put_nowait)
    await box.files.write("blob", BLOB)
    change = await asyncio.wait_for(changes.get(), 30)
    assert (change.name, change.type.value) == ("blob", "create")
    await watch.stop()
    assert await box.files.read("blob", format="bytes") == BLOB

    shown = []
    terminal = await box.pty.create(e2b.PtySize(rows=24, cols=80), shown.append)
    await box.pty.send_stdin(terminal.pid, b"stty size; exit\n")
    await terminal.wait()
    assert b"24 80" in b"".join(shown)
    assert await box.kill() and not await box.is_running()


if sys.argv[1] == "sync":
    sync()
else:
    asyncio.run(asynchronous())
print("done")
