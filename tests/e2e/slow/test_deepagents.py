"""The Deep Agents backend: LangChain's public suite, real agent runs, and what the suite leaves out."""

import asyncio
import contextlib
import inspect
import json
import re
import uuid

import pytest
from deepagents import create_deep_agent
from deepagents.middleware.summarization import SummarizationMiddleware
from langchain_core.messages import HumanMessage
from langchain_core.runnables import RunnableLambda
from langchain_tests.integration_tests import SandboxIntegrationTests

from harness import eventually, expect
from paddock_sandbox import Client, errors
from paddock_sandbox.deepagents import PaddockSandbox, ScopeClaimError, thread_metadata
from sdk_model import ScriptedModel
from sdk_support import Relay

RELATIVE = "the suite wants relative paths; deepagents requires absolute ones, or its deny rules are bypassed"
CONTRADICTED = {
    "test_glob": RELATIVE,
    "test_glob_basic_pattern": RELATIVE,
    "test_glob_hidden_files_explicitly": RELATIVE,
    "test_glob_with_character_class": RELATIVE,
    "test_glob_with_question_mark": RELATIVE,
    "test_glob_with_directories": "the suite wants folders; deepagents says that glob gives only files",
    "test_write_existing_file_fails": "the suite wants a refusal; deepagents says that write overwrites",
}


class TestPublicSuite(SandboxIntegrationTests):
    @pytest.fixture(scope="class")
    @classmethod
    def sandbox(cls, stack):
        with Client(stack.url, stack.key) as client:
            scope = client.create_scope(str(uuid.uuid4()), image=stack.debian)
            yield PaddockSandbox(scope)
            scope.delete()

    @pytest.fixture(autouse=True)
    def adapt(self, request):
        if reason := CONTRADICTED.get(request.node.name):
            request.applymarker(pytest.mark.xfail(reason=reason, raises=AssertionError, strict=True))
        test = request.node.obj
        if inspect.iscoroutinefunction(test):
            request.node.obj = lambda **fixtures: asyncio.run(test(**fixtures))


@pytest.fixture
def client(stack, tenant):
    with Client(stack.url, tenant.with_key(role="agent").key) as client:
        yield client


@pytest.fixture
def backend(client):
    """On the busybox image, which has no Python."""
    return PaddockSandbox(client.create_scope("thread"))


def turn(*calls):
    return {"messages": [{"role": "user", "content": json.dumps(calls)}]}


def results(state):
    return json.loads(state["messages"][-1].text)


def in_run(action, **configurable):
    return RunnableLambda(lambda _: action()).invoke(None, {"configurable": configurable})


def test_two_threads_of_one_agent_do_not_see_each_other(client):
    agent = create_deep_agent(model=ScriptedModel(), backend=PaddockSandbox(client=client))
    ann, bob = ({"configurable": {"thread_id": name}} for name in ("ann", "bob"))
    note = {"file_path": "/workspace/note.txt"}
    look = turn(
        ("read_file", note),
        ("execute", {"command": "cat *.txt"}),
        ("grep", {"pattern": "secret"}),
        ("glob", {"pattern": "*.txt"}),
    )
    agent.invoke(
        turn(
            ("write_file", {**note, "content": "a draft\n"}),
            ("edit_file", {**note, "old_string": "draft", "new_string": "secret"}),
        ),
        ann,
    )

    async def both():
        return await asyncio.gather(agent.ainvoke(look, ann), agent.ainvoke(look, bob))

    own, other = map(results, asyncio.run(both()))
    assert "a secret" in own[0] and "a secret" in own[1]
    assert note["file_path"] in own[2] and note["file_path"] in own[3]
    assert "file_not_found" in other[0] and "No such file" in other[1]
    assert not any("a secret" in each for each in other) and "note.txt" not in other[2] + other[3]
    assert sorted(scope.thread_id for scope in client.scopes()) == ["ann", "bob"]


def test_a_sub_agent_works_in_its_threads_scope(client):
    agent = create_deep_agent(model=ScriptedModel(), backend=PaddockSandbox(client=client))
    job = json.dumps([("execute", {"command": "echo delegated >out"})])
    calls = turn(
        ("task", {"description": job, "subagent_type": "general-purpose"}),
        ("execute", {"command": "cat out"}),
    )
    assert "delegated" in results(agent.invoke(calls, {"configurable": {"thread_id": uuid.uuid4()}}))[1]


@pytest.mark.parametrize("profile", ["standard", "strict"])
def test_large_results_and_history_are_offloaded(client, profile):
    scope = client.create_scope("thread", profile=profile)
    backend = PaddockSandbox(scope)
    agent = create_deep_agent(model=ScriptedModel(), backend=backend)
    [told] = results(agent.invoke(turn(("execute", {"command": "seq 400000"}))))
    assert len(told) < 2000
    path = re.search(r"\S*/large_tool_results/[\w-]+", told)[0]
    named = "/large_tool_results/" + path.rpartition("/")[2]

    summarizer = SummarizationMiddleware(model=ScriptedModel(), backend=backend)
    for text in "first\0\r\n" + "x" * 9_000_000, "second":
        history = summarizer._offload_to_backend(backend, [HumanMessage(text)], "session")
        assert history == "/conversation_history/session.md"
    assert backend.upload_files([("/blobs/one", b"\0\1")])[0].error is None

    scope.stop()
    assert backend.execute(f"grep -c 00000 {path}; ls -A /workspace").output == "4\n"
    for each in path, named:
        assert backend.read(each, offset=399_999, limit=1).file_data["content"] == "400000"
    assert [match["path"] for match in backend.grep("399999", "/large_tool_results/").matches] == [named]
    assert [match["path"] for match in backend.glob("*", "/large_tool_results").matches] == [named]
    assert [entry["path"] for entry in backend.ls("/blobs").entries] == ["/blobs/one"]
    kept, blob = (each.content for each in backend.download_files([history, "/blobs/one"]))
    assert (kept.count(b"first"), kept.count(b"second"), blob) == (1, 1, b"\0\1")
    assert backend.delete("/blobs/one").error is None and backend.ls("/blobs").entries == []


def test_a_template_does_not_pass_on_a_conversations_history(stack, tenant):
    with Client(stack.url, tenant.key) as client:
        source = client.create_scope("prepare")
        assert PaddockSandbox(source).write("/conversation_history/a.md", "confidential").error is None
        prepared = source.run(
            "mkdir -p ~/.paddock-private2 a/.paddock-private /tmp/.paddock-private && "
            "echo kept >a/.paddock-private/link && ln a/.paddock-private/link a/kept"
        )
        assert prepared.exit_code == 0
        client.templates.create("app", source)
        task = client.create_scope("task", template="app")
        assert task.run(
            "find ~ /workspace /tmp -name '.paddock-*' -exec basename {} +; cat a/kept"
        ).stdout == (".paddock-private2\nkept\n")
        assert PaddockSandbox(task).read("/conversation_history/a.md").error.startswith("file_not_found")
        assert (
            PaddockSandbox(source).read("/conversation_history/a.md").file_data["content"] == "confidential"
        )


def test_a_run_that_loses_the_server_is_not_one_to_retry(stack, tenant, scope):
    """LangGraph's default retry policy repeats a step after a ConnectionError."""
    with (
        contextlib.closing(Relay(stack.url)) as relay,
        Client(relay.url, tenant.key, retry_seconds=0) as client,
    ):
        relay.cut(b"GET /v1/commands/")
        with pytest.raises(errors.OutcomeUnknown):
            PaddockSandbox(client.scope(scope.id)).execute("true")


def test_a_sandbox_keeps_an_offload_folder_of_its_own(backend):
    assert backend.execute("sudo mkdir -m 777 /blobs && echo mine >/blobs/a").output == ""
    assert backend.read("/blobs/a").file_data["content"] == "mine"


def test_a_full_disk_does_not_send_a_large_result_to_the_model(client):
    scope = client.create_scope("thread", limits={"disk_mb": 64})
    agent = create_deep_agent(model=ScriptedModel(), backend=PaddockSandbox(scope))
    [told] = results(agent.invoke(turn(("execute", {"command": "cat /dev/zero >fill; seq 400000"}))))
    assert len(told) < 2000 and "NOT saved" in told


@pytest.mark.parametrize("mode", ["sync", "async"])
def test_a_waiting_approval_shows_in_the_runs_stream(stack, tenant, client, mode):
    agent = create_deep_agent(model=ScriptedModel(), backend=PaddockSandbox(client=client))
    run = turn(("execute", {"command": "wget -q http://asks.test/"})), {"configurable": {"thread_id": "t"}}
    seen = []

    def on_event(event):
        approval = event["approval"]
        seen.append((event["type"], approval["host"], approval["state"]))
        if approval["state"] == "pending":
            expect(tenant.post(f"/v1/approvals/{approval['id']}/decision", json={"decision": "deny"}))

    async def follow():
        async for event in agent.astream(*run, stream_mode="custom"):
            on_event(event)

    if mode == "async":
        asyncio.run(follow())
    else:
        for event in agent.stream(*run, stream_mode="custom"):
            on_event(event)
    assert seen == [("paddock.approval", "asks.test", state) for state in ("pending", "decided")]


def test_claims_are_checked_and_make_no_scope(client, tenant):
    tenant.patch("/v1/tenant", json={"isolation": "required"}).raise_for_status()
    mine, other = (client.create_scope(name) for name in ("mine", "other"))
    mine.files.write("/workspace/whose", "mine")
    claims = {"thread_id": "mine", **thread_metadata(mine.info(), client.tenant())}
    backend = PaddockSandbox(client=client)
    agent = create_deep_agent(model=ScriptedModel(), backend=backend)
    assert (
        "mine"
        in results(agent.invoke(turn(("execute", {"command": "cat whose"})), {"configurable": claims}))[0]
    )
    for kind, configurable in [
        (ScopeClaimError, {}),
        (ScopeClaimError, {"thread_id": "new"}),
        (ScopeClaimError, claims | {"workspace_scope_owner_id": None}),
        (ScopeClaimError, claims | {"workspace_scope_id": ""}),
        (ScopeClaimError, claims | {"workspace_deployment_id": str(uuid.uuid4())}),
        (ScopeClaimError, claims | {"workspace_schema_version": 2}),
        (errors.StaleOwner, claims | {"workspace_scope_id": other.id}),
        (errors.StaleOwner, claims | {"thread_id": "other"}),
        (errors.NotFound, claims | {"workspace_scope_id": str(uuid.uuid4())}),
    ]:
        with pytest.raises(kind):
            in_run(lambda: backend.ls("/workspace"), **configurable)
    assert len(list(client.scopes())) == 2


def test_scopes_by_thread_follow_subjects_deletion_and_isolation(client, tenant):
    backend = PaddockSandbox(client=client, subject=lambda run: run["user"], env={"A": "1"})

    def count(user):
        return in_run(lambda: backend.execute("echo $A >>runs; cat runs").output, thread_id="t", user=user)

    assert [count("ann"), count("ann"), count("bob")] == ["1\n", "1\n1\n", "1\n"]
    client.create_scope("t", subject="ann").delete()
    assert count("ann") == "1\n"
    tenant.patch("/v1/tenant", json={"isolation": "required"}).raise_for_status()
    with pytest.raises(ScopeClaimError, match="required"):
        count("ann")


def test_making_a_backend_and_reading_its_id_send_nothing(stack, tenant, monkeypatch):
    with contextlib.closing(Relay(stack.url)) as relay:
        monkeypatch.setenv("PADDOCK_URL", relay.url)
        monkeypatch.setenv("PADDOCK_KEY", tenant.key)
        backend = PaddockSandbox()
        assert len({in_run(lambda: backend.id, thread_id=name) for name in "ab"} | {backend.id}) == 3
        assert relay.sent == b""
        assert in_run(lambda: backend.execute("echo ok"), thread_id="a").output == "ok\n"


def test_execute(backend, client):
    done = backend.execute(r"echo err >&2; printf 'a\0b'; exit 2", timeout=0)
    assert (done.output, done.exit_code) == ("a\0b\nerr\n", 2)
    late = backend.execute("echo begun; sleep 60", timeout=1)
    assert (late.output, late.exit_code) == ("begun\nCommand timed out after 1 seconds", 124)
    with pytest.raises(ValueError, match="negative"):
        backend.execute("true", timeout=-1)

    async def abandon():
        task = asyncio.create_task(backend.aexecute("touch begun; sleep 60"))
        await backend.aexecute("until [ -e begun ]; do sleep 0.01; done", timeout=20)
        task.cancel()

    asyncio.run(abandon())
    eventually(lambda: list(client.scope(backend.id).commands(state="cancelled")))


def test_execute_uses_bash_if_the_image_has_it(client, debian):
    backend = PaddockSandbox(client.create_scope("thread", image=debian))
    assert backend.execute("set -o pipefail; false | true").exit_code == 1


def test_read_and_write(backend):
    def read(content, name="/workspace/f.txt", **window):
        backend.upload_files([(name, content)])
        return backend.read(name, **window)

    page = read(b"a\r\n\r\nc\r\nd", offset=1, limit=2)
    assert (page.file_data["content"], page.start_line, page.end_line, page.next_offset) == ("\nc", 2, 3, 3)
    assert read(b"a\n", offset=-3).next_offset is None
    assert "exceeds" in read(b"a\n", offset=1).error
    assert read(b"a\n", limit=0).no_lines_requested
    assert read(b"x" * 8191 + "é".encode()).file_data["encoding"] == "utf-8"
    assert read(b"GIF", "/workspace/f.gif").file_data == {"content": "R0lG", "encoding": "base64"}
    assert "512000" in read(b"\0" * 512_001, "/workspace/f.bin").error
    wide = read((b"#" * 999 + b"\n") * 1000)
    assert wide.file_data["content"].count("#") == 999 * wide.next_offset < 512_000
    assert read(b"x" * 600_000 + b"\nnext").next_offset == 1
    assert backend.write("/workspace/f.txt", "again").error is None
    assert backend.read("/workspace/f.txt").file_data["content"] == "again"
    outcomes = backend.upload_files(
        [(path, b"") for path in ("/etc/x", "/workspace", "x", "/workspace/f.txt/x", "/workspace/ok")]
    )
    assert [each.error for each in outcomes] == [
        "permission_denied",
        "is_directory",
        "invalid_path",
        "invalid_path",
        None,
    ]


def test_glob_grep_and_delete(backend):
    names = [
        ".env",
        ".git/x.py",
        ".github/ci.yml",
        "a.py",
        "b1.txt",
        "b2.txt",
        "bA.txt",
        "src/.git/y.py",
        "src/c.py",
    ]
    backend.upload_files([(f"/workspace/{name}", b"needle\n") for name in names])

    def relative(result):
        return [match["path"].removeprefix("/workspace/") for match in result.matches]

    for pattern, expected in {
        "*": names[1:],
        ".*": [".env"],
        "*.yml": [".github/ci.yml"],
        "**/*.{py,yml}": ["a.py", "src/c.py"],
        "/*.py": ["a.py"],
        "b[1-2].tx?": ["b1.txt", "b2.txt"],
    }.items():
        assert relative(backend.glob(pattern, "/workspace/")) == expected, pattern
    assert backend.glob("../*").error and backend.glob("*", "/missing").error
    assert relative(backend.grep("needle", glob="*.py")) == ["a.py", "src/c.py"]
    assert relative(backend.grep("needle", "/workspace/.git")) == [".git/x.py"]
    assert [backend.grep("needle", glob="*.py", max_count=n).truncated for n in (0, 1, 2)] == [
        True,
        True,
        False,
    ]
    assert backend.delete("/workspace/src").path == "/workspace/src"
    assert "file_not_found" in backend.delete("/workspace/src").error


def test_files_in_other_encodings(backend):
    wide, old, binary = (f"/workspace/{name}.txt" for name in ("wide", "old", "binary"))
    backend.upload_files([(wide, "n = 3\n".encode("utf-16")), (old, b"caf\xe9\n"), (binary, b"3\0")])
    assert backend.edit(wide, "3", "10").occurrences == 1
    assert backend.read(wide).file_data["content"] == "n = 10"
    assert [match["path"] for match in backend.grep("= 10").matches] == [wide]
    first, *_, note = backend.read(old).file_data["content"].split("\n")
    assert first == "café" and "Latin-1" in note
    assert "binary_file" in backend.edit(binary, "3", "10").error
