"""Services: commands that run whenever their sandbox does."""

import uuid

from command_line import Cli
from harness import eventually, expect, problem
from paddock_sandbox import Client

WEB = "echo $$ > started; sleep 0.3; exec httpd -f -p 8000"
FETCH = "wget -Y off -qO- http://127.0.0.1:8000/page"


def put(scope, name, command, **fields):
    return expect(scope.put(f"/services/{name}", json={"command": command} | fields), 200)


def get(scope, name, **params):
    return expect(scope.get(f"/services/{name}", params=params))


def run_of(scope, service):
    return expect(scope.client.get(f"/v1/commands/{service['command_id']}"))


def web(scope):
    scope.sh("echo hello > page")
    put(scope, "web", WEB, port=8000)
    service = get(scope, "web", wait=60)
    assert service["state"] == "ready"
    return service


def test_a_service_is_ready_only_once_its_port_answers(scope):
    scope.sh("mkfifo go; echo hello > page")
    service = put(
        scope,
        "Web",
        "echo $GREETING $PWD; cat /workspace/go; httpd -f -p 8000 -h /workspace",
        port=8000,
        cwd="/tmp",
        env={"GREETING": "hi"},
    )
    assert (service["name"], service["state"], service["restarts"]) == ("web", "starting", 0)
    eventually(lambda: run_of(scope, service)["stdout"] == "hi /tmp\n")
    assert get(scope, "web")["state"] == "starting"
    scope.sh(": > go")
    assert get(scope, "web", wait=60)["state"] == "ready"
    assert scope.sh(FETCH) == "hello\n"
    run = run_of(scope, service)
    assert (run["state"], run["service"], run["timeout_seconds"]) == ("running", "web", 0)
    assert [each["name"] for each in expect(scope.get("/services"))["items"]] == ["web"]


def test_a_service_that_keeps_failing_has_only_its_latest_runs(stack, scope):
    first = put(scope, "flaky", "echo failing; exit 1")["command_id"]
    eventually(lambda: get(scope, "flaky")["restarts"])
    stack.sql(
        """insert into paddock.commands (tenant_id, scope_id, owner_id, key_id, worker_id, command, interactive,
                                         timeout_seconds, max_output_bytes, service, state, exit_code, finished_at)
           select tenant_id, scope_id, owner_id, key_id, worker_id, command, interactive,
                  timeout_seconds, max_output_bytes, service, state, exit_code, finished_at
           from paddock.commands, generate_series(1, 98) where id = %s""",
        first,
    )
    eventually(lambda: scope.client.get(f"/v1/commands/{first}").status_code == 404, 60)
    assert not stack.sql("select 1 from paddock.command_events where command_id = %s", first)
    assert len(stack.sql("select 1 from paddock.commands where scope_id = %s", scope.id)) == 100
    expect(scope.delete("/services/flaky"))


def test_the_first_call_after_a_stop_finds_the_service_there(scope):
    first = web(scope)
    expect(scope.post("/stop"))
    assert get(scope, "web")["state"] == "stopped"
    assert scope.wait({"id": first["command_id"]})["state"] == "cancelled"
    assert scope.sh(FETCH) == "hello\n"
    second = get(scope, "web", wait=60)
    assert (second["state"], second["restarts"]) == ("ready", 0)
    assert second["command_id"] != first["command_id"]


def test_a_run_that_ends_is_replaced_and_leaves_nothing_on_its_port(scope):
    scope.sh("mkfifo die")
    first = put(scope, "web", "httpd -p 8000 || echo taken; cat die; exit 3", port=8000)
    assert get(scope, "web", wait=60)["state"] == "ready"
    scope.sh(": > die")
    assert scope.wait({"id": first["command_id"]})["exit_code"] == 3
    second = get(scope, "web", wait=60)
    assert (second["state"], second["restarts"]) == ("ready", 1)
    scope.sh(": > die")
    assert scope.wait({"id": second["command_id"]})["stdout"] == ""


def test_a_service_has_its_scopes_sudo_and_leaves_it_to_others(tenant):
    for allowed, printed in (True, "0\n"), (False, "no\n"):
        scope, ask = tenant.scope(sudo=allowed), "sudo id -u || echo no"
        earlier = scope.run(f"read line; {ask}", open_stdin=True, background=True)
        assert scope.wait({"id": put(scope, "asks", ask)["command_id"]})["stdout"] == printed
        expect(tenant.post(f"/v1/commands/{earlier['id']}/stdin?close=true"))
        assert scope.wait(earlier)["stdout"] == printed


def test_the_back_off_grows_to_half_a_minute(stack, scope):
    put(scope, "broken", "echo oops; exit 1")
    state = "select failures, extract(epoch from due_at - m.finished_at) as wait from paddock.services v"
    state += (
        " join paddock.commands m on m.id = v.command_id where v.scope_id = %s and m.finished_at is not null"
    )
    eventually(lambda: get(scope, "broken")["restarts"] >= 1)
    stack.sql("update paddock.services set failures = 50 where scope_id = %s", scope.id)
    eventually(
        lambda: any(
            row["failures"] > 50 and 25 < (row["wait"] or 0) <= 30 for row in stack.sql(state, scope.id)
        )
    )
    service = get(scope, "broken")
    assert service["state"] == "restarting"
    assert run_of(scope, service)["stdout"] == "oops\n"


def test_the_same_settings_keep_the_run_and_others_replace_it(scope):
    scope.sh("echo hello > page")
    first = put(scope, "web", WEB, port=8000, env={"A": "1"})
    assert put(scope, "web", WEB, port=8000, env={"A": "1"})["command_id"] == first["command_id"]
    second = put(scope, "web", WEB, port=8000, env={"A": "2"})
    assert second["command_id"] not in (None, first["command_id"])
    assert run_of(scope, first)["state"] == "cancelled"
    assert get(scope, "web", wait=60)["state"] == "ready"

    expect(scope.delete("/services/web"), 204)
    assert run_of(scope, second)["state"] == "cancelled"
    assert scope.run(FETCH)["exit_code"] == 1
    problem(scope.get("/services/web"), 404, "not_found")


def test_a_repeated_put_does_not_undo_a_later_one(scope):
    headers = {"Idempotency-Key": uuid.uuid4().hex}
    expect(scope.put("/services/job", json={"command": "sleep 1000"}, headers=headers))
    put(scope, "job", "sleep 2000")
    again = expect(scope.put("/services/job", json={"command": "sleep 1000"}, headers=headers))
    assert again["command"] == "sleep 2000"


def test_the_latest_output_can_be_read_and_old_output_goes(stack, tenant, scope):
    chatter = "echo first; for i in 1 2 3 4; do seq 500000; sleep 1; done; echo last; exec sleep 1000"
    service = put(scope, "chatty", chatter)
    eventually(lambda: run_of(scope, service)["stdout"].endswith("500000\nlast\n"))
    run = run_of(scope, service)
    assert (run["state"], run["truncated"]) == ("running", True)
    assert 1000000 < len(run["stdout"]) < 1400000
    assert "first" not in run["stdout"]
    [row] = stack.sql(
        "select paddock.output_stored(%s), sum(length(data) + 160) from paddock.command_events where tenant_id = %s",
        *(tenant.id, tenant.id),
    )
    assert row["output_stored"] == row["sum"]


def test_a_small_output_quota_leaves_the_latest_output(new_tenant):
    scope = new_tenant(quotas={"max_output_stored_bytes": 200000}).scope()
    service = put(scope, "chatty", "seq 70000; echo last; exec sleep 1000")
    eventually(lambda: run_of(scope, service)["stdout"].endswith("70000\nlast\n"))
    assert len(run_of(scope, service)["stdout"]) < 200000


def test_a_service_is_no_use_of_the_sandbox_and_blocks_nothing(new_tenant):
    tenant = new_tenant(quotas={"max_running_commands": 1})
    scope = tenant.scope()
    web(scope)
    eventually(lambda: expect(scope.get())["sandbox"]["state"] == "parked")
    lock = expect(tenant.put("/v1/locks/workspace-cutover", json={"operation_id": "one", "ttl_seconds": 60}))
    assert lock["running_commands"] == 0
    expect(tenant.delete("/v1/locks/workspace-cutover", params={"operation_id": "one"}))

    fork = tenant.scope(from_snapshot=expect(scope.post("/snapshots"))["id"])
    assert expect(fork.get("/services"))["items"] == []
    fork.sh("echo merged > page")
    expect(scope.post("/merge", json={"from_scope": fork.id}))
    assert scope.sh(FETCH) == "merged\n"
    expect(scope.patch(json={"limits": {"memory_mb": 512}}))
    assert scope.sh(FETCH) == "merged\n"


def test_a_run_outlives_the_worker_and_is_still_restarted(stack, scope):
    first = web(scope)
    stack.kill("worker")
    assert scope.sh(FETCH) == "hello\n"
    assert get(scope, "web")["command_id"] == first["command_id"]
    eventually(lambda: expect(scope.get())["sandbox"]["state"] == "parked")
    scope.sh("kill $(cat started)")
    assert scope.wait({"id": first["command_id"]})["exit_code"] == 143
    assert get(scope, "web", wait=60)["state"] == "ready"


def test_variables_are_sealed_and_passwords_masked(stack, scope):
    service = put(scope, "db", ": postgres://me:hunter2@db/; exec sleep 1000", env={"TOKEN": "swordfish"})
    assert "hunter2" not in service["command"] + run_of(scope, service)["command"]
    assert "swordfish" not in str(stack.sql("select * from paddock.services where scope_id = %s", scope.id))
    expect(scope.delete())
    assert stack.sql("select from paddock.services where scope_id = %s", scope.id) == []


def test_limits(stack, tenant, scope):
    problem(scope.put("/services/big", json={"command": "é" * 70000}), 413, "too_large")
    problem(
        scope.put("/services/big", json={"command": "true", "env": {"A": "a" * 120000}}), 413, "too_large"
    )
    for number in range(16):
        assert put(scope, f"s{number}", "exec sleep 1000")["state"] == "running"
    problem(scope.put("/services/more", json={"command": "true"}), 429, "quota_exceeded")


def test_the_cli_and_the_sdk(stack, tenant, scope):
    scope.sh("echo hello > page")
    with Client(stack.url, tenant.key) as client:
        services = client.scope(scope.id).services
        services.put("web", WEB, port=8000)
        assert services.get("web", wait=60).state == "ready"
        cli = Cli(stack.url, tenant.key)
        cli.text("service", "put", "--scope", scope.id, "idle", "exec sleep 1000")
        assert "ready" in cli.text("service", "list", "--scope", scope.id)
        cli.text("service", "delete", "--scope", scope.id, "web")
        assert [each.name for each in services.list()] == ["idle"]
        services.delete("idle")
        assert list(services.list()) == []
