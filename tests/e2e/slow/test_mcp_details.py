"""/mcp: cancellation, batches, the size of results, and the words of errors."""

import asyncio
import contextlib
import http.client
import json
import re
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import eventually, expect
from test_mcp import PING, calling, official_client, result_of, tool

GATED = "until [ -e go ]; do sleep 0.02; done; echo done"


def states(tenant):
    return sorted(command["state"] for command in expect(tenant.get("/v1/commands"))["items"])


def new_session(client):
    hello = {**PING, "method": "initialize", "params": {"protocolVersion": "2025-11-25"}}
    session = client.post("/mcp", json=hello).headers["Mcp-Session-Id"]
    return {"Mcp-Session-Id": session, "MCP-Protocol-Version": "2025-11-25"}


def cancel(client, headers, id=0, url=""):
    notice = {"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": id}}
    assert client.post(f"{url}/mcp", json=notice, headers=headers).status_code == 202


def hang_up_on(url, tenant, message, headers):
    """Sends a call of a command, and leaves once that is running."""
    before = states(tenant).count("running")
    headers = headers | {"Authorization": f"Bearer {tenant.key}", "Content-Type": "application/json"}
    with contextlib.closing(http.client.HTTPConnection(url.removeprefix("http://"))) as connection:
        connection.request("POST", "/mcp", json.dumps(message), headers)
        eventually(lambda: states(tenant).count("running") > before)


@pytest.fixture
def pool():
    with ThreadPoolExecutor() as threads:
        yield threads


@pytest.mark.parametrize("mode", ["auto", "legacy"])
def test_the_official_client_cancels_a_command(stack, tenant, mode):
    async def main():
        async with official_client(stack.url, tenant.key, mode) as client:
            call = asyncio.create_task(
                client.call_tool("run_command", {"thread_id": "t", "command": "sleep 600"})
            )
            await asyncio.to_thread(eventually, lambda: states(tenant) == ["running"])
            call.cancel()
            await asyncio.to_thread(eventually, lambda: states(tenant) == ["cancelled"])
            assert not (await client.call_tool("list_files", {"thread_id": "t"})).is_error

    asyncio.run(main())


def test_a_cancellation_at_another_server_ends_only_its_own_request(stack, tenant, scope, pool):
    mine, theirs = new_session(tenant), new_session(tenant)
    message = calling("run_command", scope_id=scope.id, command=GATED)
    cancelled, spared = (
        pool.submit(tenant.post, "/mcp", json=message, headers=each) for each in (mine, theirs)
    )
    eventually(lambda: states(tenant) == ["running", "running"])
    with stack.second_server() as other:
        cancel(tenant.with_key(role="admin"), theirs, url=other.url)
        cancel(tenant, theirs, id="0", url=other.url)
        cancel(tenant, mine, url=other.url)
        assert (cancelled.result().status_code, cancelled.result().content) == (200, b"")
    eventually(lambda: states(tenant) == ["cancelled", "running"])
    scope.sh("touch go")
    assert spared.result().json()["result"]["structuredContent"]["stdout"] == "done\n"


def test_a_cancellation_may_overtake_its_request(tenant, scope):
    session = new_session(tenant)
    cancel(tenant, session)
    tenant.post("/mcp", json=calling("run_command", scope_id=scope.id, command="sleep 600"), headers=session)
    eventually(lambda: states(tenant) == ["cancelled"])


@pytest.mark.parametrize("headers", [{}, {"Mcp-Session-Id": ""}], ids=["none", "empty"])
def test_without_a_session_one_user_cannot_cancel_anothers_command(tenant, scope, pool, headers):
    """Their clients share a key, and both count their requests from 0."""
    session = new_session(tenant)
    message = calling("run_command", scope_id=scope.id, command=GATED)
    spared, cancelled = (
        pool.submit(tenant.post, "/mcp", json=message, headers=each) for each in (headers, session)
    )
    eventually(lambda: states(tenant) == ["running", "running"])
    cancel(tenant, headers)
    cancel(tenant, session)
    assert cancelled.result().content == b""
    scope.sh("touch go")
    assert spared.result().json()["result"]["structuredContent"]["stdout"] == "done\n"


def test_before_2026_hanging_up_cancels_nothing_until_the_notification(tenant, scope):
    session = new_session(tenant)
    for id, (command, headers) in enumerate([(GATED, session), ("sleep 600", session), (GATED, {})]):
        hang_up_on(
            tenant.url, tenant, calling("run_command", id, scope_id=scope.id, command=command), headers
        )
    scope.sh("true")  # by its end the server has seen them leave
    assert states(tenant) == ["exited", "running", "running", "running"]
    cancel(tenant, session, id=1)
    scope.sh("touch go")
    eventually(lambda: states(tenant) == ["cancelled"] + ["exited"] * 4)


def test_cancelling_a_poll_or_a_finished_request_leaves_the_command(tenant, scope):
    session = new_session(tenant)
    message = calling("run_command", scope_id=scope.id, command=GATED, wait_seconds=0)
    id = tenant.post("/mcp", json=message, headers=session).json()["result"]["structuredContent"][
        "command_id"
    ]
    cancel(tenant, session)
    cancel(tenant, session, id=1)
    assert tenant.post("/mcp", json=calling("poll_command", 1, command_id=id), headers=session).content == b""
    scope.sh("touch go")
    assert tool(tenant, "poll_command", command_id=id)["stdout"] == "done\n"


def test_only_2025_03_26_has_batches(tenant, scope):
    notice = {"jsonrpc": "2.0", "method": "notifications/initialized"}
    batch = [
        calling("run_command", "waits", scope_id=scope.id, command=GATED),
        calling("write_file", "opens", scope_id=scope.id, path="go", content="x" * 2_000_000),
        calling("read_file", "wrong"),
        {**PING, "id": "hello", "method": "initialize"},
        notice,
        PING,
        7,
    ]
    answers = {answer["id"]: answer for answer in expect(tenant.post("/mcp", json=batch))}
    assert answers.keys() == {"waits", "opens", "wrong", "hello", 0, None}
    assert answers["waits"]["result"]["structuredContent"]["stdout"] == "done\n"
    assert answers["wrong"]["result"]["isError"]
    assert answers["hello"]["error"]["code"] == answers[None]["error"]["code"] == -32600
    assert tenant.post("/mcp", json=[notice, notice]).status_code == 202
    for version in "2025-06-18", "2025-11-25", "2026-07-28":
        refused = expect(tenant.post("/mcp", json=[PING], headers={"MCP-Protocol-Version": version}), 400)
        assert refused["error"]["code"] == -32600


def test_each_call_of_a_batch_counts_against_the_rate(operator, tenant, scope):
    expect(operator.patch(f"/v1/tenants/{tenant.id}", json={"quotas": {"requests_per_second": 1}}))
    batch = [calling("list_files", id, scope_id=scope.id) for id in range(20)]
    assert "rate_limited" in tenant.post("/mcp", json=batch).raise_for_status().text


def test_output_is_sized_for_a_model(tenant, scope):
    def run(command, **more):
        result = result_of(tenant, "run_command", scope_id=scope.id, command=command, **more)
        assert more or len(result["content"][0]["text"]) < 30_000
        return result["structuredContent"]

    ran = run("seq 1000000")
    assert ran["truncated"] and re.fullmatch(r"1\n2\n.*left out.*\n1000000\n", ran["stdout"], re.DOTALL)
    ran = run("seq 20000; echo failed >&2")
    assert (ran["truncated"], ran["stderr"]) == (True, "failed\n")
    whole = tool(tenant, "poll_command", command_id=ran["command_id"], max_output_bytes=200_000)
    assert (whole["truncated"], len(whole["stdout"].split())) == (False, 20000)
    assert len(run("seq 100000", max_output_bytes=1_000_000)["stdout"].split()) == 100000
    ran = run("head -c 50000 /dev/zero; printf x >&2; yes € | head -20000 | tr -d '\\n' >&2")
    assert ran["stdout"].startswith("\0") and ran["stderr"].endswith("€") and "\ufffd" not in ran["stderr"]


def test_files_are_sized_for_a_model(tenant, scope):
    def call(name, **arguments):
        result = result_of(tenant, name, scope_id=scope.id, **arguments)
        assert len(json.dumps(result, ensure_ascii=False)) < 70_000
        return result["structuredContent"]

    text = "".join(f"{n} {'é' * 50}\n" for n in range(1000)) + "no line end"
    tool(tenant, "write_file", scope_id=scope.id, path="long", content=text)
    read, offset = "", 0
    while offset is not None:
        page = call("read_file", path="long", offset=offset)
        read, offset = read + page["content"], page["next_offset"]
    assert read == text
    scope.sh(
        "(printf 'PK\\3\\4'; head -c 299997 /dev/zero) >sheet.xlsx; printf '\\0a' >tiny; "
        "(yes | head -90000 | tr -d '\\n'; echo; echo next) >wide; mkdir many; cd many; touch $(seq 2000)"
    )
    sheet = call("read_file", path="sheet.xlsx")
    assert (sheet["size"], "content" in sheet, "run_command" in sheet["hint"]) == (300_001, False, True)
    assert call("read_file", path="tiny")["content"] == "AGE="
    page = call("read_file", path="wide")
    assert (page["truncated"], page["next_offset"], len(page["content"])) == (True, 1, 24_000)
    for found in (
        call("list_files", path="many/"),
        call("glob", pattern="*", max_results=5000),
        call("grep", pattern="é", max_results=5000),
    ):
        assert found["truncated"] and len(found["items"]) > 100


def test_errors_name_only_what_the_tool_has(tenant, scope):
    scope.sh("head -c 5000000 /dev/zero >big")
    for name, arguments, words in [
        ("run_command", {}, '"command" is required'),
        ("run_command", {"cmd": "ls"}, 'no argument "cmd". It takes ["command",'),
        (
            "run_command",
            {"command": "ls", "env": dict.fromkeys(map("V{}".format, range(90)), "\1" * 9000)},
            "env",
        ),
        ("run_command", {"command": "ls", "stdin": "x" * 9_000_000}, "write_file"),
        ("run_command", {"command": "ls", "scope_id": "mine"}, '"scope_id" is not'),
        ("poll_command", {"command_id": "7"}, '"command_id" must be a UUID'),
        ("read_file", {}, '"path" is required'),
        ("read_file", {"path": "big"}, "run_command"),
        ("write_file", {"content": ""}, '"path" is required'),
        ("edit_file", {"path": "big", "old": "a", "new": "b"}, "run_command"),
    ]:
        result = result_of(tenant, name, **{"scope_id": scope.id} | arguments)
        text = result["content"][0]["text"]
        assert result["isError"] and words in text, text
        assert not re.search(r"argv|base64|open_stdin|openapi|/v1/|[Uu]pload|[Dd]ownload", text), text


def test_a_listed_origin_may_call_from_a_page(stack, tenant):
    page = {"Origin": "https://app.example"}
    with stack.second_server("--cors-origin=https://app.example") as other:
        allowed = tenant.options(f"{other.url}/mcp", headers=page).headers["Access-Control-Allow-Headers"]
        assert "Mcp-Method" in allowed
        assert expect(tenant.post(f"{other.url}/mcp", json=PING, headers=page))["result"] == {}


def test_a_server_stops_cleanly_with_a_call_that_outlived_its_client(stack, tenant, scope):
    message = calling("run_command", scope_id=scope.id, command=GATED)
    with stack.second_server() as other:
        hang_up_on(other.url, tenant, message, {})
        # By this command's end the server has seen the client leave.
        expect(tenant.post(f"{other.url}{scope.path}/commands", json={"command": "true"}))
    scope.sh("touch go")
    eventually(lambda: states(tenant) == ["exited"] * 3)
