"""The code interpreter, on the starter image's real kernels."""

import base64
import json
from pathlib import Path

import pytest

from harness import events, eventually, expect, problem

CHART = (
    "import matplotlib.pyplot as plt; plt.plot([1, 2], [3, 4], label='up'); plt.title('Sales'); plt.show()"
)
# Each says that it has begun, and then never ends.
ENDLESS = {
    "python": "print('begun', flush=True)\nwhile True: pass",
    "javascript": "console.log('begun'); for (;;);",
    "bash": "sh -c 'echo begun; exec sleep 900'",
    "r": "cat('begun\\n'); flush.console(); repeat {}",
}
SET_X = {"python": "x = 41", "javascript": "let x = 41", "typescript": "let x: number = 41", "bash": "x=41"}
PRINT_X = {"python": "print(x + 1)", "javascript": "console.log(x + 1)", "bash": "echo $((x + 1))"}
PRINT_X["typescript"] = PRINT_X["javascript"]
SET_X["r"], PRINT_X["r"] = "x <- 41", "writeLines(format(x + 1))"


@pytest.fixture
def scope(tenant, analysis):
    return tenant.scope(image=analysis)


def fine(record):
    assert (record["state"], record["exit_code"], record["exception"]) == ("exited", 0, None), record
    return record


def value(record):
    return fine(record)["results"][record["main_result"]]["text/plain"]


def begun(scope, code, **fields):
    """Starts a cell, and gives its record once it has printed something."""
    cell = scope.cell(code, background=True, **fields)
    eventually(lambda: expect(scope.client.get(f"/v1/commands/{cell['id']}"))["stdout"], 90)
    return cell


def streamed(scope, code, **fields):
    body, headers = {"code": code} | fields, {"Accept": "text/event-stream"}
    with scope.client.stream("POST", f"{scope.path}/code", json=body, headers=headers) as response:
        return list(events(response))


def contexts(scope):
    return [context["name"] for context in expect(scope.get("/contexts"))["items"]]


def test_a_cell_is_a_command_that_keeps_state(stack, tenant, scope):
    first = fine(scope.cell("import sys; x = 41; print('out é'); print('err', file=sys.stderr)"))
    assert (first["stdout"], first["stderr"], first["results"]) == ("out é\n", "err\n", [])
    assert (first["context"], first["language"], first["restarted"]) == ("python", "python", False)
    once = {"Idempotency-Key": "once"}
    second = scope.cell("x += 1; x", once, language=" Py ")
    assert (value(second), second["execution_count"]) == ("42", 2)
    assert scope.cell("x += 1; x", once, language=" Py ") == second == scope.wait(second)
    assert expect(scope.get("/commands"))["items"][0]["command"] == "x += 1; x"
    audited = expect(tenant.get("/v1/audit", params={"scope_id": scope.id}))["items"]
    assert f"{scope.path}/code/{second['id']}" in [row["resource"] for row in audited]
    assert stack.sql("select language from reporting.commands where id = %s", second["id"]) == [
        {"language": "python"}
    ]

    failed = scope.cell("def half(n):\n    return n / 0\nhalf(x)")
    assert (failed["state"], failed["exit_code"]) == ("exited", 1)
    assert (failed["exception"]["name"], failed["exception"]["value"]) == (
        "ZeroDivisionError",
        "division by zero",
    )
    assert (
        "return n / 0" in failed["exception"]["traceback"] and "\x1b" not in failed["exception"]["traceback"]
    )
    assert scope.cell("input()")["exception"]["name"] == "StdinNotImplementedError"
    seen = expect(tenant.with_key(role="viewer").get(f"/v1/commands/{failed['id']}"))
    assert (seen["exception"], seen["results"]) == (None, None)

    queued = [
        scope.cell("import time; n = x; time.sleep(0.1); x = n + 1; x", background=True) for _ in range(4)
    ]
    assert sorted(value(scope.wait(cell)) for cell in queued) == ["43", "44", "45", "46"]
    assert scope.cell("time.sleep(900)", timeout_seconds=1)["state"] == "timed_out"
    assert value(scope.cell("x")) == "46"
    odd = fine(scope.cell(r"print('a\0b'); [2 ** 100, float('nan')]"))
    assert odd["stdout"] == "a\0b\n" and odd["results"][0]["application/json"] == [2.0**100, None]


def test_tables_and_charts(tenant, scope):
    [table] = fine(
        scope.cell("import pandas; pandas.DataFrame({'n': [1, None], 'day': pandas.Timestamp(2030, 1, 2)})")
    )["results"]
    assert "<table" in table["text/html"]
    assert table["application/vnd.paddock.table+json"] == {"n": [1, None], "day": ["2030-01-02T00:00:00"] * 2}

    drawn = fine(scope.cell(f"print('before'); {CHART}; print('after'); 7"))
    chart, seven = drawn["results"]
    assert (
        base64.b64decode(chart["image/png"]).startswith(b"\x89PNG")
        and value(drawn) == seven["text/plain"] == "7"
    )
    points = chart["application/vnd.paddock.chart+json"]
    assert (points["type"], points["title"]) == ("line", "Sales")
    assert points["elements"] == [{"label": "up", "points": [[1, 3], [2, 4]]}]
    assert tenant.get(f"/v1/commands/{drawn['id']}/output").text == drawn["stdout"] == "before\nafter\n"

    told = streamed(scope, "display('é' * 200_000); display(1); 1 / 0")
    assert [event.event for event in told] == ["start", "result", "result", "exception", "exit"]
    assert told[1].data == {"data": {"text/plain": repr("é" * 200_000)}, "main": False}
    assert told[3].data["name"] == "ZeroDivisionError"
    path, after_first = f"/v1/commands/{told[0].data['id']}/events", {"Last-Event-ID": told[1].id}
    with tenant.stream("GET", path, headers=after_first) as response:
        assert list(events(response)) == told[2:]


def test_a_boxplot_takes_labels_as_models_write_them(scope):
    """matplotlib 3.11 has no `labels`."""
    code = "plt.boxplot([[1, 2, 3], [2, 5, 9]], labels=['a', 'b'], patch_artist=True); plt.show()"
    [drawn] = fine(scope.cell(f"import matplotlib.pyplot as plt; {code}"))["results"]
    boxes = drawn["application/vnd.paddock.chart+json"]["elements"]
    assert [(box["label"], box["median"]) for box in boxes] == [("a", 2), ("b", 5)]


def test_r_has_values_variables_plots_and_errors(scope):
    [who] = fine(scope.cell("Sys.getenv('WHO')", language="R", env={"WHO": 'a "b"'}))["results"]
    assert who["text/plain"] == r'[1] "a \"b\""'
    assert fine(scope.cell("cat(Sys.getenv('WHO', 'unset'))", language="r"))["stdout"] == "unset"
    [plot] = fine(scope.cell("plot(1:3)", language="r"))["results"]
    assert base64.b64decode(plot["image/png"]).startswith(b"\x89PNG")
    assert "broken" in scope.cell("stop('broken')", language="r")["exception"]["value"]


@pytest.mark.parametrize("language", SET_X)
def test_each_language_keeps_its_state_through_an_interrupt(tenant, scope, language):
    def cell(code, **fields):
        return scope.cell(code, language=language, **fields)

    fine(cell(SET_X[language]))
    endless = ENDLESS.get(language, ENDLESS["javascript"])
    running = begun(scope, endless, language=language)
    problem(tenant.post(f"/v1/commands/{running['id']}/signal", json={"signal": "KILL"}), 409, "conflict")
    assert (
        cell(PRINT_X[language], timeout_seconds=0.1)["state"] == "timed_out"
    )  # while it waited for its turn
    expect(tenant.post(f"/v1/commands/{running['id']}/cancel"))
    assert scope.wait(running)["state"] == "cancelled"
    after = fine(cell(PRINT_X[language]))
    assert (after["stdout"], after["restarted"]) == ("42\n", False)

    show = {"python": "import os; print(os.getenv('V', 'none'))", "bash": 'printf "%s\\n" "${V:-none}"'}
    show["r"] = "writeLines(Sys.getenv('V', 'none'))"
    show = show.get(language, "console.log(process.env.V ?? 'none')")
    awkward = "a'b\"c\\d $(e) `f` é😀"
    assert fine(cell(show, env={"V": awkward}))["stdout"] == awkward + "\n"
    assert fine(cell(show))["stdout"] == "none\n"
    expect(scope.patch(json={"env": {"V": "the scope's"}}))
    assert fine(cell(show))["stdout"] == "the scope's\n"


def test_javascript(scope):
    def cell(code):
        return scope.cell(code, language="js")

    scope.sh("echo 'export default 6; export const seven = 7' >numbers.mjs")
    fine(cell("import six, { seven as more } from './numbers.mjs'; const n = await Promise.resolve(six)"))
    assert value(cell("const n = six * more; n")) == "42"
    assert fine(cell("({ cwd: require('path').resolve('.') })"))["results"][0]["application/json"] == {
        "cwd": "/workspace"
    }
    thrown = cell("\nnull.x")["exception"]
    assert thrown["name"] == "TypeError" and thrown["traceback"].endswith(":2:6")
    halves = fine(cell(r"['a😀'.slice(0, 2), '😀'[1] + '😀', '\\ud83d']"))["results"][0]["application/json"]
    assert halves == ["a\ufffd", "\ufffd😀", "\\ud83d"]
    assert cell("throw new RangeError('😀'[0])")["exception"]["name"] == "RangeError"
    waiting = begun(scope, "await null; console.log(1); await new Promise(() => {})", language="js")
    expect(scope.client.post(f"/v1/commands/{waiting['id']}/cancel"))
    assert value(cell("n")) == "42"
    assert scope.sh("npm --version")


def test_a_dead_kernel_is_reported_and_replaced(tenant, analysis):
    scope = tenant.scope(image=analysis, limits={"memory_mb": 300})
    fine(scope.cell("x = 1"))
    died = scope.cell("import os; os._exit(3)")
    assert (died["exit_code"], died["exception"]["name"], died["restarted"]) == (3, "DeadKernel", True)
    after = scope.cell("x")
    assert after["exception"]["name"] == "NameError" and after["restarted"] and "variables" in after["notice"]
    assert not fine(scope.cell("x = 1"))["restarted"]

    hog = scope.cell("b'x' * 2 ** 30")
    assert hog["oom_killed"] and hog["exception"]["name"] == "DeadKernel"

    deaf = begun(scope, "import signal; signal.signal(signal.SIGINT, signal.SIG_IGN)\n" + ENDLESS["python"])
    expect(tenant.post(f"/v1/commands/{deaf['id']}/cancel"))
    deaf = scope.wait(deaf)
    assert (deaf["state"], deaf["exception"]["name"]) == ("cancelled", "DeadKernel")

    fine(scope.cell("x = 1"))
    assert not fine(scope.cell("x"))["restarted"]
    expect(scope.post("/stop"))
    assert scope.cell("x")["restarted"]
    assert not fine(scope.cell("", context="new"))["restarted"]
    assert scope.run("true")["restarted"]


def test_state_outlasts_sleep_and_the_worker(stack, scope):
    fine(scope.cell("x = 41"))
    expect(scope.patch(json={"idle_seconds": 0}))
    eventually(lambda: expect(scope.get())["sandbox"]["asleep"], 90)
    expect(scope.patch(json={"idle_seconds": 600}))
    waiting = begun(
        scope,
        "import os, time; print(1, flush=True)\nwhile not os.path.exists('go'): time.sleep(0.05)\nx + 1",
    )
    stack.kill("worker")
    scope.sh("touch go")
    ended = scope.wait(waiting)
    assert (value(ended), ended["restarted"]) == ("42", False)


def test_contexts(tenant, scope):
    def kernels():
        return scope.run("pgrep -fc '[i]pykernel_launcher|[s]leep 901'")["stdout"].strip()

    fine(scope.cell("x = 1"))
    where = "import os, subprocess; subprocess.Popen(['setsid', 'sleep', '901'])\n"
    where += "os.getcwd(), os.getuid(), 'x' in globals()"
    assert value(scope.cell(where, context=" Other ", cwd="/etc", user="root")) == "('/etc', 0, False)"
    assert contexts(scope) == ["other", "python"]
    eventually(lambda: kernels() == "3")
    assert expect(scope.get("/contexts/other"))["cwd"] == "/etc"
    for differs in {"language": "bash"}, {"cwd": "/tmp"}, {"user": "nobody"}:
        problem(scope.post("/code", json={"code": "1", "context": "other"} | differs), 409, "conflict")

    running = begun(scope, ENDLESS["python"], context="other")
    assert expect(scope.post("/contexts/other/restart"))["restarted_at"]
    assert scope.wait(running)["state"] == "cancelled"
    eventually(lambda: kernels() == "1")
    again = scope.cell("import os; os.getcwd(), 'subprocess' in globals()", context="other")
    assert (value(again), again["restarted"], again["execution_count"]) == ("('/etc', False)", True, 1)

    expect(scope.delete("/contexts/other"), 204)
    eventually(lambda: kernels() == "1")
    problem(scope.get("/contexts/other"), 404, "not_found")
    assert value(scope.cell("x")) == "1"
    told = {"context.created", "context.restarted", "context.deleted"}
    eventually(
        lambda: told <= {each["type"] for each in expect(tenant.get("/v1/events?limit=1000"))["items"]}
    )


def test_limits_are_for_each_cell(scope):
    flood = "for i in range(3000): print(i, 'x' * 99, flush=True)\n"
    capped = scope.cell(flood + "display('late'); raise ValueError('v' * 100_000)", max_output_bytes=10_000)
    assert capped["truncated"] and capped["results"] == [] and capped["exception"]["name"] == "ValueError"
    assert capped["stdout"].startswith("0 x") and capped["stdout"].endswith(f"2999 {'x' * 99}\n")
    whole = fine(scope.cell(flood))
    assert whole["stdout"] == "".join(f"{i} {'x' * 99}\n" for i in range(3000)) and not whole["truncated"]

    large = fine(scope.cell("display({'text/plain': 'small', 'text/html': 'x' * 17_000_000}, raw=True)"))
    assert large["results"] == [{"text/plain": "small"}] and large["limits_hit"] == ["output"]
    many = fine(scope.cell("for i in range(1010): display(i)\n'last'"))
    assert (len(many["results"]), value(many), many["truncated"]) == (1001, "'last'", True)
    assert (
        len(fine(scope.cell("display({'text/html': 'x' * 3_000_000}, raw=True)"))["results"][0]["text/html"])
        == 3_000_000
    )
    problem(scope.post("/code", json={"code": "#" * (2**20 + 1)}), 413, "too_large")


def test_refusals_belong_to_the_running_cell(tenant, analysis):
    scope = tenant.scope(image=analysis, network={"approval": "deny"})
    fine(scope.cell("import urllib.request"))
    refused = scope.cell("urllib.request.urlopen('http://other.test/')")
    assert [refusal["host"] for refusal in refused["refusals"]] == ["other.test"]


def test_mcp_gives_pictures_as_images(tenant, scope):
    def call(name, **arguments):
        request = {
            "jsonrpc": "2.0",
            "id": 1,
            "method": "tools/call",
            "params": {"name": name, "arguments": arguments},
        }
        return tenant.post("/mcp", json=request).json()["result"]

    code = f"{CHART}; display('x' * 100_000); 1 / 0"
    started = call("run_code", scope_id=scope.id, code=code, wait_seconds=0)["structuredContent"]
    scope.wait({"id": started["command_id"]})
    result = call("poll_command", command_id=started["command_id"])
    text, image = result["content"]
    assert image["mimeType"] == "image/png" and base64.b64decode(image["data"]).startswith(b"\x89PNG")
    assert (
        len(text["text"]) < 24_000 and result["structuredContent"]["exception"]["name"] == "ZeroDivisionError"
    )
    assert call("run_code", scope_id=scope.id, code="plt.__name__")["structuredContent"]["results"] == [
        "'matplotlib.pyplot'"
    ]


def test_a_missing_or_broken_kernel_is_named(tenant):
    scope = tenant.scope()
    missing = scope.cell("1")
    assert missing["state"] == "failed" and "pip install ipykernel" in missing["error"]
    assert contexts(scope) == []
    spec = {"argv": ["sh", "-c", "echo no libzmq >&2; exit 4"], "language": "Broken"}
    scope.sh(
        "mkdir -p ~/.local/share/jupyter/kernels/b; cat >~/.local/share/jupyter/kernels/b/kernel.json",
        stdin=json.dumps(spec),
    )
    assert "code 4 as it started: no libzmq" in scope.cell("1", language="broken")["error"]
    assert "/nowhere" in scope.cell("1", language="b", cwd="/nowhere")["error"]


def test_a_kernel_is_not_hurried(scope):
    """The fragile kernel dies if it is, however fast or slow the machine."""
    folder = "~/.local/share/jupyter/kernels/fragile"
    spec = {"argv": ["python3", "{resource_dir}/kernel.py", "{connection_file}"], "language": "fragile"}
    source = Path(__file__).with_name("fragile_kernel.py").read_text()
    scope.sh(f"mkdir -p {folder}; cat >{folder}/kernel.py", stdin=source)
    scope.sh(f"cat >{folder}/kernel.json", stdin=json.dumps(spec))
    fine(scope.cell("first", language="fragile"))
    interrupted = scope.cell("stall", language="fragile", timeout_seconds=0.5)
    assert (interrupted["state"], interrupted["exception"]) == ("timed_out", None)
    assert not fine(scope.cell("last", language="fragile"))["restarted"]


def test_a_kernel_cannot_forge_a_record(scope):
    """The cell writes to its kernel's own socket, and then does away with the program that reads it."""
    forge = """
kernel = get_ipython().kernel
for content in {'data': 7}, {'data': {}}, {'data': {'text/plain': '"}}\\n{"exception": 1}'}, 'main': True}:
    kernel.send_response(kernel.iopub_socket, 'display_data', content)
kernel.send_response(kernel.iopub_socket, 'stream', {'name': 'result', 'text': '{"data": {"a": 1}}\\n'})
kernel.send_response(kernel.iopub_socket, 'stream', {'name': 7, 'text': None})
kernel.iopub_socket.send_multipart([b'<IDS|MSG>', b'', b'[', b'', b'', b''])
"""
    forged = fine(scope.cell(forge))
    assert (forged["results"], forged["main_result"]) == ([{"text/plain": '"}}\n{"exception": 1}'}], None)
    assert (
        scope.cell("import os, time; os.kill(os.getppid(), 9); time.sleep(900)")["exception"]["name"]
        == "DeadKernel"
    )
    assert value(scope.cell("1 + 1")) == "2"


def test_a_deeply_nested_result_leaves_its_cell_readable(scope):
    nest = """
kernel = get_ipython().kernel
def nest(depth):
    content = b'{"data": {"text/plain": "deep", "application/json": %s}}' % (b'[' * depth + b']' * depth)
    kernel.session.send(kernel.iopub_socket, 'display_data', content, kernel.get_parent())
"""
    fine(scope.cell(nest))
    for depth, forms in (2000, 1), (51, 1), (50, 2):
        cell = fine(scope.cell(f"nest({depth})"))
        assert (len(cell["results"][0]), cell["truncated"]) == (forms, forms == 1)


def test_in_a_strict_sandbox_under_gvisor(new_stack):
    stack = new_stack("--runtime=runsc")
    scope = stack.tenant().scope(image=stack.analysis, profile="strict")
    fine(scope.cell("x = 41"))
    running = begun(scope, ENDLESS["python"])
    expect(scope.client.post(f"/v1/commands/{running['id']}/cancel"))
    assert value(scope.cell("x + 1")) == "42"
