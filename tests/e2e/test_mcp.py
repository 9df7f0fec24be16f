"""/mcp, through the official client and as plain HTTP."""

import asyncio
import base64
import contextlib
import json

import httpx
import httpx2
import pytest
from mcp.client.streamable_http import streamable_http_client

from harness import expect, problem
from mcp import Client

PING = {"jsonrpc": "2.0", "id": 0, "method": "ping"}
PNG = base64.b64encode(b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR" + bytes(30_000)).decode()


def calling(name, id=0, **arguments):
    return {**PING, "id": id, "method": "tools/call", "params": {"name": name, "arguments": arguments}}


def result_of(client, name, **arguments):
    return client.post("/mcp", json=calling(name, **arguments)).raise_for_status().json()["result"]


def tool(client, name, **arguments):
    """A tool's result, or its error's code."""
    result = result_of(client, name, **arguments)
    return result["content"][0]["text"].split(":")[0] if result["isError"] else result["structuredContent"]


@contextlib.asynccontextmanager
async def official_client(url, key, mode):
    async with (
        httpx2.AsyncClient(headers={"Authorization": f"Bearer {key}"}, timeout=60, trust_env=False) as http,
        Client(streamable_http_client(f"{url}/mcp", http_client=http), mode=mode) as client,
    ):
        yield client


async def use_every_tool(url, key, mode, version):
    async with official_client(url, key, mode) as client:
        assert client.protocol_version == version
        used = set()

        async def call(name, **arguments):
            used.add(name)
            result = await client.call_tool(name, {"thread_id": "chat", **arguments})
            assert not result.is_error, result
            assert json.loads(result.content[0].text) == result.structured_content
            return result.structured_content

        path = "/workspace/src/a.txt"
        await call("write_file", path="src/a.txt", content="héllo\n")
        await call("write_file", path=path, content="world\n", append=True)
        assert await call("edit_file", path=path, old="world", new="there") == {"occurrences": 1}
        assert (await call("read_file", path=path, offset=1, limit=None))["content"] == "there\n"
        assert (await call("list_files", path="/workspace/src"))["items"][0]["path"] == path
        assert (await call("glob", pattern="*.txt"))["items"][0]["path"] == path
        assert (await call("grep", path=".", pattern="^th"))["items"][0]["line"] == 2
        wide = "/workspace/wide.txt"
        await call("run_command", command=r"printf '\377\3763\0\n\0' >wide.txt")
        await call("edit_file", path=wide, old="3", new="10")
        await call("write_file", path=wide, content="é\n", append=True)
        page = await call("read_file", path=wide)
        assert (page["content"], page["file_encoding"]) == ("10\né\n", "utf-16le")
        ran = await call("run_command", command="cat src/a.txt; exit 3")
        assert (ran["stdout"], ran["exit_code"]) == ("héllo\nthere\n", 3)

        slow = await call(
            "run_command", command="until [ -e go ]; do sleep 0.02; done; echo done", wait_seconds=0
        )
        assert slow["state"] == "running"
        await call("write_file", path="/workspace/go", content="")
        assert (await call("poll_command", command_id=slow["command_id"]))["stdout"] == "done\n"
        endless = await call("run_command", command="sleep 600", wait_seconds=0)
        await call("cancel_command", command_id=endless["command_id"])
        assert (await call("poll_command", command_id=endless["command_id"]))["state"] == "cancelled"

        assert "ipykernel" in (await call("run_code", code="1"))["error"]

        await call("run_command", command="base64 -d >dot", stdin=PNG, cwd="src")
        _, image = (await client.call_tool("read_file", {"thread_id": "chat", "path": "./src/dot"})).content
        assert (image.type, image.mime_type, image.data) == ("image", "image/png", PNG)

        missing = await client.call_tool("read_file", {"thread_id": "another chat", "path": path})
        assert missing.is_error and missing.content[0].text.startswith("file_not_found")
        assert {listed.name for listed in (await client.list_tools()).tools} == used


@pytest.mark.parametrize(("mode", "version"), [("auto", "2026-07-28"), ("legacy", "2025-11-25")])
def test_the_official_client_uses_every_tool_and_none_decides_approvals(stack, tenant, mode, version):
    asyncio.run(use_every_tool(stack.url, tenant.with_key(role="agent").key, mode, version))


def test_tools_obey_keys_and_roles_and_are_audited(tenant, scope):
    bound = tenant.with_key(role="agent", scope_id=scope.id)
    assert tool(bound, "write_file", path="/workspace/a", content="x")["size"] == 1
    assert tool(tenant, "run_command", scope_id=scope.id, command="cat a")["stdout"] == "x"
    assert tool(bound, "list_files", scope_id=tenant.scope().id, path="/") == "not_found"
    assert (
        tool(tenant.with_key(role="viewer"), "read_file", scope_id=scope.id, path="/workspace/a")
        == "forbidden"
    )
    rows = tenant.get("/v1/audit").json()["items"]
    assert {row["decision"] for row in rows if row["action"] == "sandbox:execute"} == {"allow", "deny"}


def test_a_thread_is_enough_under_required_isolation(tenant):
    tenant.patch("/v1/tenant", json={"isolation": "required"}).raise_for_status()
    assert tool(tenant, "run_command", thread_id="chat", command="echo hi")["stdout"] == "hi\n"
    (scope,) = tenant.get("/v1/scopes", params={"thread_id": "chat"}).json()["items"]
    assert tool(tenant, "list_files", scope_id=scope["id"], path="/") == "scope_required"


def test_bad_arguments_are_failed_tools(tenant, scope):
    assert tool(tenant, "list_files", path="/") == "invalid_request"
    for name, arguments in [
        ("list_files", {"path": "/", "thread_id": "both"}),
        ("list_files", {"path": 7}),
        ("glob", {"path": "/", "patern": "*"}),
        ("write_file", {"path": "/workspace/a"}),
        ("write_file", {"path": "/workspace/a", "content": "", "apend": True}),
        ("run_command", {"command": "true", "wait_seconds": "long"}),
        ("poll_command", {}),
    ]:
        assert tool(tenant, name, scope_id=scope.id, **arguments) == "invalid_request", arguments


def test_the_transport(stack, tenant):
    assert tenant.post("/mcp", json=PING).json() == {"jsonrpc": "2.0", "id": 0, "result": {}}
    for offered, agreed in [
        ("2025-06-18", "2025-06-18"),
        ("1999-01-01", "2025-11-25"),
        ("2026-07-28", "2025-11-25"),
    ]:
        hello = {**PING, "method": "initialize", "params": {"protocolVersion": offered}}
        assert tenant.post("/mcp", json=hello).json()["result"]["protocolVersion"] == agreed
    notified = tenant.post("/mcp", json={"jsonrpc": "2.0", "method": "notifications/initialized"})
    assert (notified.status_code, notified.content) == (202, b"")
    assert tenant.get("/mcp").status_code == tenant.delete("/mcp").status_code == 405
    for body, code in [
        ("{", -32700),
        ("", -32700),
        ("[]", -32600),
        (json.dumps([PING] * 21), -32600),
        (json.dumps({**PING, "id": "x" * 1025}), -32600),
        (json.dumps({**PING, "method": "prompts/list"}), -32601),
        (json.dumps({**PING, "method": "tools/call", "params": {"name": "approval_decide"}}), -32602),
    ]:
        assert tenant.post("/mcp", content=body).json()["error"]["code"] == code
    problem(tenant.post("/mcp", json=PING, headers={"Origin": "https://other.example"}), 403, "forbidden")
    rebound = {"Origin": "http://other.example", "Host": "other.example"}
    problem(tenant.post("/mcp", json=PING, headers=rebound), 403, "forbidden")
    assert tenant.post("/mcp", json=PING, headers={"Origin": stack.url}).status_code == 200
    problem(httpx.post(f"{stack.url}/mcp", json=PING, trust_env=False), 401, "unauthenticated")


def test_a_cutover_lets_its_holder_work_and_anyone_cancel(tenant):
    running = tool(tenant, "run_command", thread_id="chat", command="sleep 600", wait_seconds=0)
    expect(tenant.put("/v1/locks/workspace-cutover", json={"operation_id": "op", "ttl_seconds": 600}))
    assert tool(tenant, "list_files", thread_id="chat", path="/") == "cutover_in_progress"
    cancelled = tool(tenant, "cancel_command", thread_id="chat", command_id=running["command_id"])
    assert cancelled["state"] == "cancelled"
    tenant.headers["Paddock-Lock-Operation"] = "op"
    assert tool(tenant, "run_command", thread_id="chat", command="echo hi")["stdout"] == "hi\n"


def test_a_command_that_started_is_never_told_as_refused(operator, tenant, scope):
    """A model would run it again. The rate has room for the start, and not for the wait that follows."""
    expect(operator.patch(f"/v1/tenants/{tenant.id}", json={"quotas": {"requests_per_second": 2}}))
    assert "command_id" in tool(tenant, "run_command", scope_id=scope.id, command="true")


def test_commands_run_in_bash_if_the_image_has_it(tenant, debian):
    scope = tenant.scope(image=debian)
    ran = tool(tenant, "run_command", scope_id=scope.id, command="source /dev/null && echo {a,b}")
    assert ran["stdout"] == "a b\n"
