"""Each way that a model runs commands tells it, in one line, what the output does not."""

import pytest

from command_line import Cli
from harness import expect
from paddock_sandbox import Client
from paddock_sandbox._deerflow.provider import Provider
from paddock_sandbox._deerflow.settings import Host, Settings
from paddock_sandbox.deepagents import PaddockSandbox
from test_deerflow import projection
from test_mcp import tool

WORK = "wget -q http://refused.test/; wget -q http://open.test/; tail /dev/zero | tail -1"
TOLD = (
    "The sandbox was restarted since the last command: its files are kept, but its processes are gone. "
    "The sandbox ran out of memory, and a process was killed. "
    'The connection to refused.test:80 was denied, with the reason "Use the \\"mirror\\". Ask Ann.". '
    "The connection to open.test:80 is waiting for a person's approval: nobody has decided yet, so try again later."
)


@pytest.fixture(params=["cli", "mcp", "deepagents", "deerflow"])
def way(request, stack, tenant, tmp_path):
    """Runs a command in the tenant's only scope, and gives what the model reads."""
    defaults = {"limits": {"memory_mb": 32}}
    expect(tenant.patch("/v1/tenant", json={"defaults": defaults, "network": {"hold_seconds": 0}}))
    if request.param == "cli":
        cli = Cli(stack.url, tenant.key)
        yield lambda command: cli.refusal("run", "--thread", "t", command, code=0)
    elif request.param == "mcp":
        yield lambda command: tool(tenant, "run_command", thread_id="t", command=command).get("notice", "")
    elif request.param == "deepagents":
        with Client(stack.url, tenant.key) as client:
            backend = PaddockSandbox(client.create_scope("t"))
            yield lambda command: backend.execute(command).output
    else:
        host = Host([], None, lambda: "ann", lambda _: projection(tmp_path), lambda *_: tmp_path)
        provider = Provider(Settings.parse({"paddock": {"url": stack.url, "key": tenant.key}}), host)
        yield provider.get(provider.acquire("t", user_id="ann")).execute_command
        provider.shutdown()


def test_the_model_is_told(tenant, way):
    assert "sandbox" not in way("sleep 600 &")
    assert "nobody has decided yet" in way("wget -q http://refused.test/; true")
    [approval] = expect(tenant.get("/v1/approvals"))["items"]
    decision = {"decision": "deny", "reason": 'Use the "mirror".\r\nAsk Ann.'}
    expect(tenant.post(f"/v1/approvals/{approval['id']}/decision", json=decision))
    expect(tenant.post(f"/v1/scopes/{approval['scope_id']}/stop"))
    assert TOLD in way(WORK)


def test_a_notice_names_five_connections(tenant):
    scope = tenant.scope(network={"approval": "deny"})
    notice = scope.run("for n in $(seq 8); do wget http://h$n.test/; done")["notice"]
    assert notice.count("is not allowed by the network rules") == 5 and notice.endswith(" 3 more failed too.")
