"""The Python SDK against a real stack. A test that takes `do` runs with the sync and the async client."""

import asyncio
import contextlib
import io
import json
import os
import pickle
import random
import re
import shutil
import socket
import subprocess
import sys
import tarfile
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest

from harness import eventually
from paddock_sandbox import Approval, AsyncClient, Client, CommandInfo, Output, _sse, errors
from paddock_sandbox.skills import pack
from sdk_driver import Driver
from sdk_support import GREETING, SITE, Relay, site

PACKAGE = Path(__file__).parents[3] / "clients/python"


@pytest.fixture(params=[Client, AsyncClient], ids=["sync", "async"])
def do(request):
    with contextlib.closing(Driver(request.param)) as driver:
        yield driver


@pytest.fixture
def relay(stack):
    with contextlib.closing(Relay(stack.url)) as relay:
        yield relay


@pytest.fixture
def client(do, relay, tenant):
    return do.client(relay.url, tenant.key)


@pytest.fixture
def box(do, client):
    return do(client.create_scope("thread"))


def test_scopes_and_owners(do, client):
    box = do(client.create_scope("café ☕", subject="ann", env={"A": "1", "B": "2"}, metadata={"n": 1}))
    assert do(client.create_scope("café ☕", subject="ann")).id == box.id
    info = do(box.info())
    assert (info.subject, info.metadata, info.created_at.tzinfo is not None) == ("ann", {"n": 1}, True)
    do(box.update(env={"A": None}, if_revision=info.revision))
    with pytest.raises(errors.RevisionMismatch):
        do(box.update(idle_seconds=5, if_revision=info.revision))

    helper = do(box.add_owner("helper"))
    assert do(helper.run("echo $A-$B")).stdout == "-2\n"
    assert {owner.kind for owner in do.each(box.owners())} == {"primary", "subagent"}
    with pytest.raises(errors.Forbidden):
        do(helper.delete())
    with pytest.raises(errors.InvalidRequest):
        do(box.retire_owner(".."))
    do(box.retire_owner(helper.owner_id))
    with pytest.raises(errors.StaleOwner):
        do(helper.run("true"))

    heir = do(box.add_owner("heir", "primary"))
    with pytest.raises(errors.StaleOwner):
        do(box.run("true"))
    assert do(heir.stop()).sandbox_state == "stopped"
    do(heir.delete())
    with pytest.raises(errors.ScopeDeleted):
        do(heir.run("true"))


def test_an_empty_name_does_not_mean_everyone(do, client, box):
    with pytest.raises(errors.InvalidRequest, match="subject is empty"):
        list(do.each(client.scopes(subject="")))
    with pytest.raises(errors.InvalidRequest, match="subject is empty"):
        do(client.skills.delete("review", subject=""))


def test_lists_follow_their_pages(stack, tenant):
    with Client(stack.url, tenant.key) as client:
        box = client.create_scope("thread")
        made = {box.add_owner(f"helper-{n}").owner_id for n in range(105)}
        assert sorted(owner.id for owner in box.owners()) == sorted(made | {box.owner_id})
        assert [info.id for info in client.scopes(thread_id="thread")] == [box.id]


def test_commands(do, box):
    result = do(box.run("cat; echo $X >&2; exit 3", stdin=b"a\0\xff", env={"X": "é"}))
    assert (result.exit_code, result.stdout_bytes, result.stdout, result.stderr) == (
        3,
        b"a\0\xff",
        "a\0\ufffd",
        "é\n",
    )
    assert do(box.run(["echo", "$X"], cwd=None)).stdout == "$X\n"
    slow = do(box.run("sleep 60", timeout_seconds=0.1))
    assert (slow.state, slow.exit_code) == ("timed_out", 124)
    first, again = (do(box.run("echo x >>once; cat once", idempotency_key="job")) for _ in range(2))
    assert (again.id, again.stdout) == (first.id, "x\n")


def test_input_signals_and_cancelling(do, box):
    counter = do(box.start("wc -c", open_stdin=True))
    assert do(counter.wait(0.01)).state == "running"
    do(counter.write(b"x" * 2_500_000))
    do(counter.write("é", close=True))
    assert do(box.command(counter.id).wait()).stdout.strip() == "2500002"

    trapping = do(box.start("trap 'exit 7' TERM; echo ready; sleep 60 & wait"))
    events = do.each(trapping.events())
    assert next(events).text == "ready\n"
    do(trapping.signal("SIGTERM"))
    assert list(events)[-1].exit_code == 7

    terminal = do(box.start("read line; stty size", pty={"cols": 80, "rows": 24}, open_stdin=True))
    do(terminal.resize(100, 40))
    do(terminal.write("\n"))
    assert "40 100" in do(terminal.wait()).stdout

    sleeper = do(box.start("sleep 60"))
    assert [each.id for each in do.each(box.commands(state="running"))] == [sleeper.id]
    do(sleeper.cancel())
    assert do(sleeper.wait()).state == "cancelled"


def test_a_cancelled_task_cancels_its_command(stack, tenant):
    async def work():
        async with AsyncClient(stack.url, tenant.key) as client:
            box = await client.create_scope("thread")
            task = asyncio.create_task(box.run("touch begun; sleep 60"))
            await box.run("until [ -e begun ]; do sleep 0.01; done", timeout_seconds=20)
            task.cancel()
            with pytest.raises(asyncio.CancelledError):
                await task
            [record] = [each async for each in box.commands() if "sleep 60" in each.command]
            return await box.command(record.id).wait(20)

    assert asyncio.run(work()).state == "cancelled"


def test_a_stream_resumes_after_dropped_connections(do, box, relay):
    command = do(box.start("for n in $(seq 40); do seq -s é $n 500; read go || :; done", open_stdin=True))
    relay.cut(b"/events", after=0)
    relay.cut(b"/events", after=9000, times=4)
    events = []
    for event in do.each(command.events()):
        events.append(event)
        # One piece at a time, so that the connection drops while the command runs.
        if isinstance(event, Output) and event.data.endswith(b"\n"):
            with contextlib.suppress(errors.Conflict):
                do(command.write("\n"))
    *pieces, last = events
    assert relay.drops == 5 and b"Last-Event-ID" in relay.sent
    assert "".join(piece.text for piece in pieces) == "".join(
        "é".join(map(str, range(n, 501))) + "\n" for n in range(1, 41)
    )
    assert isinstance(last, CommandInfo) and last.exit_code == 0


def test_a_stream_and_its_input_outlast_a_server_and_a_slow_reader(stack, tenant):
    with Client(stack.url, tenant.key, retry_seconds=60) as client:
        box = client.create_scope("thread")
        command = box.start("echo before; until [ -e go ]; do sleep 0.01; done; wc -c", open_stdin=True)
        events = command.events()
        assert next(events).text == "before\n"
        stack.kill("server", wait=False)
        box.run("(sleep 1; touch go) >/dev/null 2>&1 &")
        command.write(bytes(20_000_000), close=True)
        assert "".join(event.text for event in events if isinstance(event, Output)).strip() == "20000000"


def test_safe_calls_are_repeated_and_take_effect_once(do, client, relay):
    relay.cut(b"POST /v1/scopes ")
    box = do(client.create_scope("thread"))
    relay.cut(b"/owners")
    do(box.add_owner("helper"))
    assert len(list(do.each(box.owners()))) == 2
    relay.cut(b"/commands ", times=2)
    relay.cut(b"GET /v1/commands/", after=200)
    assert do(box.run("echo x >>log; cat log")).stdout == "x\n"
    assert len(list(do.each(box.commands()))) == 1
    relay.cut(b"PUT /v1/scopes/")
    do(box.files.write("/workspace/big", b"y" * 300_000))
    relay.cut(b"GET /v1/scopes/", after=100_000)
    assert do(box.files.read_bytes("/workspace/big")) == b"y" * 300_000
    relay.cut(b"DELETE ")
    do(box.files.delete("/workspace/big"))
    assert relay.drops == 8


def test_changes_are_repeated_under_a_key_and_take_effect_once(do, client, box, relay):
    do(box.files.write("/workspace/a", "a"))
    reader = do(box.start("cat", open_stdin=True))
    revision = do(box.info()).revision

    def repeated(request, call):
        relay.cut(request)
        result = do(call())
        assert relay.sent.count(request) == 2
        return result

    repeated(b"append=true", lambda: box.files.write("/workspace/a", "b", append=True))
    assert repeated(b"/edit", lambda: box.files.edit("/workspace/a", "b", "bc")) == 1
    repeated(b"/move", lambda: box.files.move("/workspace/a", "/workspace/b"))
    repeated(b"/signal", lambda: reader.signal("CONT"))
    repeated(b"/stdin", lambda: reader.write("once", close=True))
    assert (do(box.files.read_text("/workspace/b")), do(reader.wait()).stdout) == ("abc", "once")
    repeated(b"PATCH ", lambda: box.update(if_revision=revision, idle_seconds=77))
    snapshot = do(box.snapshot())
    task = do(client.create_scope("task", from_snapshot=snapshot.id))
    do(task.files.write("/workspace/new", "x"))
    assert [change.path for change in repeated(b"/merge", lambda: box.merge(task)).items] == ["new"]
    repeated(b"/restore", lambda: box.restore(snapshot.id))
    repeated(b"/pause", box.pause)
    successor = repeated(b"/owners", lambda: box.add_owner("next", "primary"))
    repeated(b"DELETE ", successor.delete)


def test_a_later_refusal_does_not_hide_that_a_change_may_have_happened():
    def edit(*answers):
        """Each answer is a status, a code and headers; None hangs up."""
        script = iter(answers)

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                self.rfile.read(int(self.headers["Content-Length"]))
                if answer := next(script):
                    status, code, *wait = answer
                    self.send_response(status)
                    self.send_header("Retry-After", wait[0] if wait else "0")
                    self.end_headers()
                    self.wfile.write(json.dumps({"code": code, "detail": code}).encode())

        with HTTPServer(("127.0.0.1", 0), Handler) as server, ThreadPoolExecutor() as pool:
            served = pool.submit(lambda: [server.handle_request() for _ in answers])
            server.timeout = 60
            with (
                Client(f"http://127.0.0.1:{server.server_port}", "key") as client,
                pytest.raises(errors.PaddockError) as raised,
            ):
                client.scope("id").files.edit("/workspace/a", "a", "ab")
            served.result()
        return raised.type

    broke_off, too_long = (503, "worker_unavailable"), (429, "rate_limited", "3600")
    assert edit(None, (403, "stale_owner")) is errors.OutcomeUnknown
    assert edit(None, (409, "scope_paused")) is errors.OutcomeUnknown
    assert edit(broke_off, too_long) is errors.WorkerUnavailable
    assert edit(broke_off, (409, "scope_paused")) is errors.WorkerUnavailable
    # These answers are sure that nothing has changed.
    assert edit(None, (409, "string_not_found")) is errors.StringNotFound
    assert edit((429, "rate_limited"), (403, "stale_owner")) is errors.StaleOwner


def test_what_cannot_be_repeated_says_so(do, tenant, box, relay):
    relay.cut(b"append=true")
    with pytest.raises(errors.OutcomeUnknown):
        do(box.files.write("/workspace/a", iter([b"a"]), append=True, idempotency_key="mine"))
    assert relay.sent.count(b"append=true") == 1
    assert do(box.files.write("/workspace/a", iter([b"a"]), append=True, idempotency_key="mine")).size == 1
    relay.cut(b"/edit")
    with pytest.raises(errors.OutcomeUnknown):
        do(
            do.client(relay.url, tenant.key, retry_seconds=0)
            .scope(box.id)
            .files.edit("/workspace/a", "a", "b")
        )

    do(box.files.write("/workspace/big", b"y" * 300_000))
    relay.cut(b"GET /v1/scopes/", after=100_000)
    with pytest.raises(errors.ConnectionFailed):
        list(do.each(box.files.download("/workspace/big")))


def test_a_command_that_may_be_running_does_not_invite_a_repeat(do, tenant, box, relay):
    impatient = do.client(relay.url, tenant.key, retry_seconds=0).scope(box.id)
    for request, call in [
        (b"/commands ", lambda: impatient.start("true")),
        (b"/code ", lambda: impatient.start_code("1")),
        (b"/restart ", lambda: impatient.contexts.restart("python")),
    ]:
        relay.cut(request)
        with pytest.raises(errors.OutcomeUnknown):
            do(call())
    relay.cut(b"GET /v1/commands/")
    with pytest.raises(errors.OutcomeUnknown) as raised:
        do(impatient.run("echo once"))
    assert (
        do(box.command(re.search(r"command (\S+) was started", str(raised.value))[1]).wait()).stdout
        == "once\n"
    )


def test_a_lease_renews_itself_and_is_released(do, box, relay):
    with do.within(box.lease(ttl_seconds=1)):
        eventually(lambda: relay.sent.count(f"PUT /v1/scopes/{box.id}/lease".encode()) >= 5)
        # On a busy host, so short a lease can lapse between two renewals.
        eventually(lambda: do(box.info()).sandbox_state == "running")
    with do.within(box.lease()):
        with do.within(box.lease()):
            pass
        assert do(box.info()).sandbox_state == "running"
    eventually(lambda: do(box.info()).sandbox_state == "parked")
    with do.within(box.lease(ttl_seconds=1)) as lease:
        do(box.delete())
        eventually(lambda: isinstance(lease.lost, errors.ScopeDeleted))


def test_a_cutover_is_waited_out_or_passed_by_its_holder(do, stack, tenant, box):
    lock = "/v1/locks/workspace-cutover"
    tenant.put(lock, json={"operation_id": "move", "ttl_seconds": 60}).raise_for_status()
    with pytest.raises(errors.CutoverInProgress) as refusal:
        do(do.client(stack.url, tenant.key, retry_seconds=0).scope(box.id).run("true"))
    assert refusal.value.retry_after > 0
    assert (
        do(do.client(stack.url, tenant.key, lock_operation="move").scope(box.id).run("true")).exit_code == 0
    )
    tenant.put(lock, json={"operation_id": "move", "ttl_seconds": 1}).raise_for_status()
    assert do(box.files.write("/workspace/log", "x", append=True)).size == 1


def test_text_in_other_encodings(do, box):
    files, path = box.files, "/workspace/file"
    do(files.write(path, "one\n".encode("utf-16")))
    do(files.write(path, "é", append=True))
    assert do(files.read_text(path)) == do(files.read_lines(path)).content == "one\né"
    do(files.write(path, b"\xe9"))
    assert do(files.read_lines(path)).file_encoding == "latin-1"
    do(files.write(path, b"a\0"))
    with pytest.raises(errors.BinaryFile):
        do(files.edit(path, "a", "b"))


def test_files(do, box):
    files, name = box.files, "/workspace/a b/c+d&e=%41#?é.txt"
    assert do(files.write(name, "one\r\ntwo\r\n", mode=0o600)).mode == 0o600
    do(files.write(name, b"three", append=True))
    assert do(files.edit(name, "one\ntwo", "1\n2")) == 1
    assert do(files.read_bytes(name)) == b"1\r\n2\r\nthree"
    page = do(files.read_lines(name, offset=1, limit=1))
    assert (page.content, page.total_lines, page.next_offset) == ("2\n", 3, 2)
    assert [(m.path, m.line) for m in do(files.grep("/workspace", "THR..", case_sensitive=False)).items] == [
        (name, 3)
    ]
    assert [entry.path for entry in do(files.glob("/workspace", "*.txt")).items] == [name]

    latin = os.fsdecode(b"/workspace/new/caf\xe9")
    do(files.mkdir("/workspace/new"))
    do(files.move(name, latin))
    assert [entry.path for entry in do(files.list("/workspace/new")).items] == [latin]
    assert do(files.stat(latin)).size == len(do(files.read_bytes(latin))) == 11

    data = random.Random(1).randbytes(3_000_000)
    do(files.write("/workspace/new/file", io.BytesIO(data)))
    do(files.write("/workspace/new/pieces", iter([b"a", b"b"])))
    assert b"".join(do.each(files.download("/workspace/new/file"))) == data
    tar = b"".join(do.each(files.download_archive("/workspace/new", gzip=True)))
    do(files.upload_archive("/workspace/copy", tar))
    do(files.delete("/workspace/new", recursive=True))
    assert do(files.read_text("/workspace/copy/pieces")) == "ab"

    for kind, call in [
        (FileNotFoundError, lambda: files.stat(latin)),
        (FileNotFoundError, lambda: files.delete(latin)),
        (IsADirectoryError, lambda: files.read_bytes("/workspace")),
        (PermissionError, lambda: files.write("/etc/new", data)),
        (errors.InvalidPath, lambda: files.read_bytes("relative")),
        (errors.InvalidPattern, lambda: files.grep("/workspace", "(")),
        (errors.StringNotFound, lambda: files.edit("/workspace/copy/pieces", "z", "")),
        (errors.TooLarge, lambda: files.read_bytes("/workspace/copy/file", max_bytes=1000)),
    ]:
        with pytest.raises(kind) as refusal:
            do(call())
        copy = pickle.loads(pickle.dumps(refusal.value))
        assert (type(copy), copy.status, copy.detail) == (
            refusal.type,
            refusal.value.status,
            str(refusal.value),
        )


def test_a_folder_is_watched_until_it_goes(do, box):
    with pytest.raises(errors.FileNotFound):
        next(do.each(box.files.watch("/workspace/w")))
    do(box.files.mkdir("/workspace/w/deep"))
    changes = ((each.type, each.path) for each in do.each(box.files.watch("/workspace/w", recursive=True)))
    assert next(changes) == ("ready", "/workspace/w")
    do(box.files.write("/workspace/w/deep/caf\udce9", "x"))
    assert next(changes) == ("create", "/workspace/w/deep/caf\udce9")
    do(box.files.delete("/workspace/w", recursive=True))
    assert list(changes)[-1] == ("gone", "/workspace/w")


def test_elevation_metadata_and_entries_in_a_watch(do, client):
    files = do(client.create_scope("elevated", sudo=True)).files
    root, metadata = files.elevated(), {"by": "é & co"}
    with pytest.raises(errors.PermissionDenied):
        do(files.mkdir("/etc/own"))
    do(root.mkdir("/etc/own"))
    do(root.write("/etc/note", "x", metadata=metadata))
    assert do(files.stat("/etc/note")).metadata == metadata
    with contextlib.closing(do.each(files.watch("/etc/own", entries=True))) as changes:
        assert next(changes).entry is None
        do(files.write("/etc/own/a", "four"))
        assert next(changes).entry.size == 4


def test_a_pause_refuses_use_and_ends_a_watch(do, box):
    do(box.update(ttl_seconds=600))
    do(box.files.write("/workspace/note", "kept"))
    changes = do.each(box.files.watch("/workspace"))
    assert next(changes).type == "ready"
    assert do(box.pause()).paused
    with pytest.raises(errors.PaddockError):
        next(changes)
    with pytest.raises(errors.ScopePaused):
        do(box.run("true"))
    info = do(box.resume(ttl_seconds=7200))
    assert not info.paused and (info.expires_at - info.created_at).total_seconds() >= 7200
    do(box.run("sleep 900 >/dev/null 2>&1 &"))
    assert do(box.pause(keep_processes=True)).asleep and not do(box.resume()).asleep
    assert do(box.run("cat note")).stdout == "kept"


def test_the_feed_is_followed_and_taken_up_again(do, client, box, relay):
    with contextlib.closing(do.each(client.events(scope_id=box.id))) as feed:
        created = next(event for event in feed if event.type == "scope.created")
        do(client.create_scope("another"))
        do(box.update(idle_seconds=5))
        relay.cut(b"GET /v1/events")
        updated = next(feed)
    assert (updated.type, updated.scope_id, relay.drops) == ("scope.updated", box.id, 1)
    with contextlib.closing(do.each(client.events(after=created.id, scope_id=box.id))) as feed:
        assert next(feed) == updated


def test_skills(do, client, box, tmp_path):
    (tmp_path / "run.sh").write_text("#!/bin/sh\necho skilled")
    (tmp_path / "run.sh").chmod(0o700)
    (tmp_path / "link").symlink_to(__file__)
    with tarfile.open(fileobj=io.BytesIO(pack(tmp_path))) as tar:
        assert tar.getnames() == ["run.sh"]
    do(client.skills.put("greet", pack(tmp_path)))
    assert do(box.run("/skills/greet/run.sh")).stdout == "skilled\n"
    assert not do(client.skills.set_enabled("greet", False)).enabled
    assert do(box.run("ls /skills")).stdout == ""
    assert [skill.name for skill in do.each(client.skills.list())] == ["greet"]
    do(client.skills.delete("greet"))
    assert list(do.each(client.skills.list())) == []


@pytest.fixture(scope="module")
def pinned(module_stack):
    with site() as port:
        yield module_stack("--pin", f"{SITE}=127.0.0.1:{port}")


def test_approvals_and_grants(do, pinned):
    client = do.client(pinned.url, pinned.key)
    box = do(client.create_scope(do.kind.__name__))
    watching = do.each(client.approvals.watch(scope_id=box.id))
    command = do(box.start(f"wget -qO- http://{SITE}/"))
    approval = next(watching)
    assert (approval.host, approval.port, approval.command_id) == (SITE, 80, command.id)

    other = do(box.start("wget -qO- http://other.test/"))
    unwanted = next(watching)
    watching.close()
    do(client.approvals.decide(unwanted.id, "deny", reason="unknown"))
    assert do(other.wait()).exit_code == 1
    with pytest.raises(errors.AlreadyDecided):
        do(client.approvals.decide(unwanted.id, "allow_sandbox"))

    do(client.approvals.decide(approval.id, "allow_temporary", scope_id=box.id))
    events = list(do.each(command.events()))
    assert {event.id for event in events if isinstance(event, Approval)} == {approval.id}
    assert do(command.wait()).stdout == GREETING
    assert do(client.approvals.get(approval.id)).decision == "allow_temporary"
    [grant] = do.each(box.grants())
    do(client.approvals.revoke_grant(grant.id))
    assert list(do.each(box.grants())) == list(do.each(client.approvals.list(state="pending"))) == []


def test_mistakes_in_setting_up_are_named(do, stack, tenant, monkeypatch):
    monkeypatch.setenv("PADDOCK_URL", f" {stack.url}/\r\n")
    monkeypatch.setenv("PADDOCK_KEY", f"{tenant.key}\r\n")
    assert do(do.client(None, None).whoami()).tenant == tenant.name
    monkeypatch.delenv("PADDOCK_KEY")
    for url, key, words in [
        (stack.url, None, "PADDOCK_KEY"),
        ("localhost:7420", "k", "http://"),
        (stack.url, "se\ncret", "stray"),
    ]:
        with pytest.raises(errors.ConfigurationError, match=words):
            do.client(url, key)
    with pytest.raises(errors.Unauthenticated):
        do(do.client(stack.url, "wrong").whoami())
    with pytest.raises(errors.InvalidRequest, match="imagee"):
        do(do.client(stack.url, tenant.key).create_scope("thread", imagee="x"))
    with site() as port, pytest.raises(errors.UnexpectedResponse):
        do(do.client(f"http://127.0.0.1:{port}", "k").whoami())
    with socket.socket() as closed, pytest.raises(errors.ConnectionFailed, match="check the URL"):
        closed.bind(("127.0.0.1", 0))
        do(do.client(f"http://127.0.0.1:{closed.getsockname()[1]}", "k", retry_seconds=0.1).whoami())


def test_events_parse_alike_however_they_are_cut():
    stream = (
        b": beat\n\nid: 1\r\nevent: stdout\r\ndata: a\r\n: note\r\ndata:b\r\n\r\ndata: c\n\nid: 2\ndata: cut"
    )
    for size in range(1, len(stream) + 1):
        parser = _sse.Parser()
        events = [
            event for at in range(0, len(stream), size) for event in parser.feed(stream[at : at + size])
        ]
        assert events == [_sse.Event("stdout", b"a\nb", b"1"), _sse.Event("message", b"c", None)]


TYPED = """
from paddock_sandbox import AsyncClient, Client, Scope, Sync

def first(scope: Scope[Sync]) -> int:
    with scope.add_owner("helper").lease():
        return [command.oom_killed for command in scope.commands()][0] + len(scope.start("ls").wait().stdout)

async def second(client: AsyncClient) -> list[bytes]:
    scope = await client.create_scope("thread", limits={"pids": 9})
    async with scope.lease():
        scope.run("true").stdout  # wrong
        return [chunk async for chunk in scope.files.download("/a")]

first(Client().create_scope("thread", imagee="debian"))  # wrong
first(AsyncClient().scope("id"))  # wrong
Client().scope("id").run("true", timeout_seconds="1")  # wrong
"""


def test_a_type_checker_tells_sync_from_async(tmp_path):
    (tmp_path / "user.py").write_text(TYPED)
    report = subprocess.run(
        [
            sys.executable,
            "-m",
            "mypy",
            "--strict",
            "--cache-dir",
            PACKAGE.parents[1] / "build/mypy-sdk",
            "user.py",
        ],
        cwd=tmp_path,
        env={**os.environ, "MYPYPATH": PACKAGE},
        capture_output=True,
        text=True,
    ).stdout
    wrong = {str(n) for n, line in enumerate(TYPED.split("\n"), 1) if line.endswith("# wrong")}
    assert set(re.findall(r"^user.py:(\d+): error", report, re.MULTILINE)) == wrong, report


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_it_installs_with_pip(source, stack, tenant, tmp_path):
    def run(*command, **options):
        return subprocess.run(
            command, check=True, stdout=subprocess.PIPE, text=True, cwd=tmp_path, **options
        ).stdout

    pip = [sys.executable, "-m", "pip", "--quiet", "--disable-pip-version-check"]
    offline = ["--no-index", "--no-deps", "--no-build-isolation", "--no-cache-dir"]
    shutil.copytree(PACKAGE, tmp_path / "repo/clients/python")
    if source == "wheel":
        run(*pip, "wheel", *offline, "repo/clients/python")
        [requirement] = tmp_path.glob("paddock_sandbox-*.whl")
    else:
        for step in (["init", "-q"], ["add", "."], ["commit", "-qm", "SDK"]):
            run("git", "-C", "repo", "-c", "user.name=test", "-c", "user.email=test@example.test", *step)
        requirement = f"paddock-sandbox @ git+file://localhost{tmp_path}/repo#subdirectory=clients/python"
    run(*pip, "install", *offline, "--no-compile", "--target", "site", requirement)
    assert (tmp_path / "site/paddock_sandbox/py.typed").exists()
    script = (
        "import paddock_sandbox as p; print(p.__file__, p.Client().create_scope('t').run('echo ok').stdout)"
    )
    env = {"PYTHONPATH": tmp_path / "site", "PADDOCK_URL": stack.url, "PADDOCK_KEY": tenant.key}
    assert run(sys.executable, "-c", script, env=env).split() == [
        f"{tmp_path}/site/paddock_sandbox/__init__.py",
        "ok",
    ]


def test_snapshots_forks_and_merges(do, client, box):
    do(box.run("echo one > f"))
    snapshot = do(box.snapshot())
    assert list(do.each(client.snapshots.list())) == [do(client.snapshots.get(snapshot.id))] == [snapshot]
    assert [entry.path for entry in do.each(client.snapshots.entries(snapshot.id))] == ["f"]
    task = do(client.create_scope("task", from_snapshot=snapshot.id))
    do(task.run("echo two > f"))
    assert do(task.diff()).endswith(b"-one\n+two\n")
    do(box.run("rm f"))
    with pytest.raises(errors.MergeConflict) as refusal:
        do(box.merge(task))
    assert refusal.value.paths == ["f"]
    do(box.restore(snapshot.id))
    assert do(box.merge(task)).items == do(task.changes()).items != []
    do(task.delete())
    do(client.snapshots.delete(snapshot.id))
