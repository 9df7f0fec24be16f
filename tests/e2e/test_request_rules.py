"""Request rules through the API: their form, who may change them, and the approvals that they raise."""

from urllib.parse import quote

import pytest

from command_line import Cli
from harness import Scope, eventually, expect, problem
from origins import Web
from paddock_sandbox import Client
from paddock_sandbox._deerflow.cards import Cards
from proxy_client import get, read_response, tunnel

RULES = ["allow GET web.test /free/**", "prompt web.test /held/*"]
FETCH = "wget -qO- http://web.test/held/a?key=1"


@pytest.fixture(scope="module")
def web():
    with Web() as server:
        yield server


@pytest.fixture(scope="module")
def stack(module_stack, web):
    return module_stack(*web.pins("web.test"))


@pytest.fixture
def scope(tenant):
    return tenant.scope(network={"allow": ["web.test"], "requests": RULES})


def pending(client):
    [approval] = expect(client.get("/v1/approvals", params={"state": "pending", "wait": 30}))["items"]
    return approval


def decide(client, approval, decision, **fields):
    return client.post(f"/v1/approvals/{approval['id']}/decision", json={"decision": decision} | fields)


def set_rules(scope, *rules):
    return scope.patch(json={"network": {"requests": rules}})


def test_rules_are_stored_in_one_form(tenant, scope):
    wanted = {"host": "web.test", "methods": ["GET", "HEAD"], "path": "/A~/%C3%BC/**", "effect": "allow"}
    for typed in (
        {"host": " WEB.test. ", "methods": ["get", " Head"], "path": "%41%7e/ü/**/", "effect": "Allow"},
        " ALLOW  get, head  Web.Test  /A~/ü/**\r",
        "allow GET,HEAD web.test/A~/ü/**",
    ):
        assert expect(set_rules(scope, typed))["network"]["requests"] == [wanted]
    for bad, cause in {
        "allow web.test /a/../b": "dots",
        "allow web.test /a*": "whole segments",
        "allow web.test /a?b": "query",
        "allow web.test " + "/*" * 17: "wildcards",
        "allow GET /a": "a host",
        "allow https://web.test/a": "URL",
        "permit web.test": "effect",
    }.items():
        assert cause in problem(set_rules(scope, bad), 400, "invalid_request")["detail"]

    hosts = tenant.scope(network={"allow": ["pypi.org", " @PyPI", "web.test"]}).record["network"]["allow"]
    assert hosts == ["pypi.org", "files.pythonhosted.org", "web.test"]
    refused = scope.patch(json={"network": {"allow": ["@cpan"]}})
    assert "@maven" in problem(refused, 400, "invalid_request")["detail"]


def test_an_agent_can_only_narrow_them_and_the_tenants_bind_it(tenant, scope):
    agent = tenant.with_key(role="agent")
    as_agent = Scope(agent, scope.record)
    for wider in [], ["allow web.test"], [*RULES, "prompt web.test"], ["allow web.test /held/a", *RULES]:
        assert "scope:widen" in problem(set_rules(as_agent, *wider), 403, "forbidden")["detail"]
    expect(set_rules(as_agent, "deny web.test /free/not", *RULES))
    assert [get(scope, "web.test", path).refusal for path in ("/free/not", "/free/a")] == [
        "request_denied",
        None,
    ]

    expect(
        tenant.patch(
            "/v1/tenant", json={"network": {"allow": ["web.test"], "requests": ["allow web.test /b"]}}
        )
    )
    assert get(scope, "web.test", "/free/a").refusal == "request_denied"
    own = agent.scope(network={"requests": ["allow web.test"]})
    assert [get(own, "web.test", path).refusal for path in ("/a", "/b")] == ["request_denied", None]


def test_another_port_of_a_pinned_name_avoids_no_rule(stack, tenant, scope, web):
    def verdicts(host):
        return [get(scope, host, path).refusal for path in ("/free", "/secret")]

    expect(set_rules(scope, "allow web.test:443 /free"))
    assert verdicts("web.test") == [None, "request_denied"]
    with tunnel(scope, "web.test:80") as channel:
        channel.sendall(b"GET /secret HTTP/1.1\r\nHost: web.test\r\n\r\n")
        assert read_response(channel).refusal == "request_denied"

    expect(set_rules(scope, "allow web.test:80", "deny web.test:443 /secret", "allow web.test"))
    assert verdicts("web.test") == [None, "request_denied"]
    expect(set_rules(scope, *(f"allow web.test:{port}" for port in range(80, 85))))
    assert verdicts("web.test") == ["request_denied"] * 2

    expect(set_rules(scope, "prompt web.test:443"))
    assert verdicts("web.test") == ["request_denied"] * 2
    expect(set_rules(scope, "prompt web.test:80", "allow web.test:443"))
    command = scope.run(FETCH, background=True)
    expect(decide(tenant, pending(tenant), "allow_once"))
    assert scope.wait(command)["exit_code"] == 0

    expect(scope.patch(json={"network": {"requests": [], "deny": [f"web.test:{web.port}"]}}))
    eventually(lambda: verdicts("web.test") == ["denied_by_rule"] * 2)

    # A pin without a port keeps the ports apart.
    pin = {"host": "ports.test", "address": "127.0.0.1", "tenants": [tenant.id]}
    expect(stack.operator.post("/v1/pins", json=pin), 201)
    host = f"ports.test:{web.port}"
    expect(scope.patch(json={"network": {"allow": [host], "requests": ["deny ports.test:443"]}}))
    assert verdicts(host) == [None, None]


def test_another_letter_case_avoids_no_rule(tenant, scope):
    expect(set_rules(scope, "deny web.test /équipe/**", "prompt web.test /заказ", "allow web.test"))
    paths = ["/ÉQUIPE/a", "/e\u0301quipe", "/équipes"]
    assert [get(scope, "web.test", quote(path)).refusal for path in paths] == ["request_denied"] * 2 + [None]
    command = scope.run(f"wget -qO- http://web.test{quote('/ЗАКАЗ')}", background=True)
    approval = pending(tenant)
    assert approval["path"] == quote("/ЗАКАЗ")
    expect(set_rules(scope, "prompt web.test /Заказ", "allow web.test"))
    expect(decide(tenant, approval, "deny"))
    assert [each["reason"] for each in scope.wait(command)["refusals"]] == ["denied"]


def test_a_record_names_the_request_that_was_held_or_refused(stack, tenant, scope):
    command = scope.run(f"wget -qO- http://web.test/other; {FETCH}", background=True)
    approval = pending(tenant)
    assert (approval["method"], approval["path"], approval["secrets"]) == ("GET", "/held/a", [])
    expect(decide(tenant, approval, "deny", reason="No."))
    record = scope.wait(command)
    assert [(each["method"], each["path"], each["reason"], each["note"]) for each in record["refusals"]] == [
        ("GET", "/other", "request_denied", None),
        ("GET", "/held/a", "denied", "No."),
    ]
    assert "The request GET /held/a to web.test:80 was denied" in record["notice"]
    assert get(scope, "web.test", "/held/a").refusal == "recently_denied"
    assert (
        scope.run(FETCH.replace("/a", "/b"), interactive=False)["refusals"][0]["reason"] == "not_interactive"
    )

    def recorded():
        return stack.sql(
            "select path, verdict from reporting.requests where scope_id = %s order by started_at", scope.id
        )

    eventually(lambda: len(recorded()) == 4)
    assert recorded()[1] == {"path": "/held/a", "verdict": "deny"}
    stack.sql(
        "update paddock.requests set started_at = now() - interval '10 years' where scope_id = %s", scope.id
    )
    eventually(lambda: not recorded())


def test_only_request_rules_and_denials_settle_such_an_approval(tenant, scope):
    command = scope.run(FETCH, background=True)
    approval = pending(tenant)
    expect(scope.patch(json={"network": {"allow": ["*.test"], "mode": "open", "approval": "deny"}}))
    expect(set_rules(scope, "allow web.test /held/b", *RULES))
    assert pending(tenant)["id"] == approval["id"]
    expect(set_rules(scope, "allow web.test /held/a", *RULES))
    assert scope.wait(command)["exit_code"] == 0
    settled = expect(decide(tenant, approval, "allow_once"))
    assert (settled["by_rule"], settled["grant"]) == (True, None)

    command = scope.run(FETCH.replace("/a", "/c"), background=True)
    approval = pending(tenant)
    expect(tenant.patch("/v1/tenant", json={"network": {"requests": ["deny web.test"]}}))
    assert scope.wait(command)["exit_code"] == 1
    problem(decide(tenant, approval, "allow_once"), 409, "already_decided")


def test_a_yes_to_a_request_does_not_open_its_host_and_once_serves_a_retry(tenant, scope):
    expect(scope.patch(json={"network": {"hold_seconds": 0}}))
    assert get(scope, "web.test", "/held/a").refusal == "approval_pending"
    once = expect(decide(tenant, pending(tenant), "allow_once"))
    assert [get(scope, "web.test", "/held/a").refusal for _ in range(2)] == [None, "approval_pending"]
    assert expect(tenant.get(f"/v1/approvals/{once['id']}"))["grant"]["state"] == "used"

    expect(decide(tenant, pending(tenant), "allow_sandbox"))
    expect(scope.patch(json={"network": {"allow": [], "requests": []}}))
    assert get(scope, "web.test", "/held/a").refusal == "approval_pending"
    for_host = pending(tenant)
    assert for_host["method"] is None
    problem(decide(tenant, for_host, "allow_once"), 400, "invalid_request")


def test_a_card_that_shows_only_a_host_cannot_allow_a_request(stack, tenant, scope):
    command = scope.run(FETCH, background=True)
    approval = pending(tenant)
    with Client(stack.url, tenant.key) as client:
        cards = Cards(client)
        assert cards.claim(scope.id) == []
        cards.deny_unshown(scope.id)
        assert not cards.decide(scope.id, approval["id"], "allow_sandbox")
        problem(decide(tenant, approval, "allow_once", path="/held/b"), 409, "approval_stale")
        [shown] = client.approvals.list(state="pending", kind="request")
        client.approvals.decide(shown.id, "allow_temporary", scope_id=scope.id, path=shown.path)
        assert [(grant.method, grant.path) for grant in client.scope(scope.id).grants()] == [
            ("GET", "/held/a")
        ]
    assert scope.wait(command)["exit_code"] == 0


def test_the_cli_and_the_sdk(stack, tenant, scope, tmp_path):
    def cli(*args, **options):
        return stack.cli(*args, key=tenant.key, **options)

    assert "usage" in cli("secret", "put", "git", "hunter2", "--host", "web.test").stderr
    assert "line break" in cli("secret", "put", "git", "--host", "web.test", input="one\ntwo\n").stderr
    assert (
        cli("secret", "put", "git", "--host", "web.test", "--env", "TOKEN", input="hunter2\r\n").returncode
        == 0
    )
    (tmp_path / "token").write_text("\ufeffhunter2\n")
    assert (
        cli(
            "secret", "put", "hers", "--host", "web.test", "--subject", "alice", "--file", tmp_path / "token"
        ).returncode
        == 0
    )
    shell = Cli(stack.url, tenant.key)
    assert "alice" in shell.text("secret", "list")
    shell.text("scope", "update", scope.id, "--secret", "git", "--request", "prompt GET,HEAD web.test")
    assert "stand-in" in scope.sh("echo $TOKEN")
    command = scope.run(FETCH, background=True)
    approval = pending(tenant)
    assert "/held/a" in shell.text("approvals", "list")
    shell.text("approvals", "decide", approval["id"], "allow_once")
    assert scope.wait(command)["exit_code"] == 0

    with Client(stack.url, tenant.key) as client:
        assert client.secrets.put("api", "hunter2", hosts=["web.test"], basic_user="me").format is None
        assert client.secrets.get("hers", subject="alice").hosts == ["web.test"]
        assert client.scope(scope.id).update(secrets=["api"]).secrets == ["api"]
        client.secrets.delete("git")
        assert [each.name for each in client.secrets.list(subject="bob")] == ["api"]
    assert scope.sh("echo ${TOKEN-unset}") == "unset\n"
