"""`paddock cutover`, and the lock that it rests on."""

import signal
import threading
import uuid
from concurrent.futures import ThreadPoolExecutor

import pytest

from command_line import Cli, Screen, relay
from harness import eventually, problem
from oci import Layout, base

LOCK = "/v1/locks/workspace-cutover"


@pytest.fixture
def cli(stack, tenant):
    return Cli(stack.url, tenant.key)


@pytest.fixture(scope="module")
def image(stack, tmp_path_factory):
    layout, name = Layout(tmp_path_factory.mktemp("image")), uuid.uuid4().hex
    passwd = "root:x:0:0::/root:/bin/sh\nuser:x:1000:1000::/:/bin/sh\n"
    source = layout.source(layout.image({**base(), "etc/passwd": passwd, "etc/release": "next"}, User="user"))
    Cli(stack.url, "", stack.operator_key).run("image", "add", name, source)
    return name


def scopes(tenant):
    return tenant.get("/v1/scopes").json()["items"]


def locks(tenant):
    return tenant.get("/v1/locks").json()["items"]


def test_no_command_is_admitted_after_the_lock(stack, tenant, scope):
    admitted, stop = [], threading.Event()
    scope.sh("true")

    def flood():
        with stack.client(tenant.key) as client:
            while not stop.is_set():
                answer = client.post(f"{scope.path}/commands", json={"argv": ["true"]})
                if answer.status_code != 200:
                    return problem(answer, 423, "cutover_in_progress")
                admitted.append(answer.json()["id"])
        return None

    def recorded():
        return {item["id"] for item in tenant.get("/v1/commands?limit=1000").json()["items"]}

    for _ in range(5):
        admitted.clear()
        with ThreadPoolExecutor(8) as pool:
            try:
                floods = [pool.submit(flood) for _ in range(8)]
                eventually(lambda: len(admitted) > 16)
                assert tenant.put(LOCK, json={"operation_id": "one", "ttl_seconds": 60}).status_code == 200
                at_the_lock = recorded()
                for done in floods:
                    done.result(60)
            finally:
                stop.set()
        assert set(admitted) <= at_the_lock >= recorded()
        assert tenant.delete(f"{LOCK}?operation_id=one").status_code == 204
        stop.clear()


def test_it_waits_for_commands_and_keeps_workspaces(cli, tenant, scope, image):
    other = tenant.scope()
    for each in scope, other:
        each.run("echo work >/workspace/file; echo root >/etc/installed", user="root")
    running = scope.run("sleep 600", background=True)["id"]
    with cli.terminal("cutover", "--image", image) as screen:
        screen.expect("Waiting for running commands: 1")
        problem(other.post("/commands", json={"command": "true"}), 423, "cutover_in_progress")
        assert {each["image"]["name"] for each in scopes(tenant)} == {"busybox"}
        assert tenant.post(f"/v1/commands/{running}/cancel").status_code == 200
        screen.expect("Scopes moved: 2")
        assert screen.process.wait(60) == 0
    for each in scope, other:
        assert each.sh("cat file /etc/release; ! ls /etc/installed && touch new") == "work\nnext"
    assert tenant.scope().get("").json()["image"]["name"] == image
    assert locks(tenant) == []


def test_isolation_there_and_back(cli, tenant):
    cli.run("run", "--scope", "shared", "echo common >file")
    cli.run("run", "echo own >file")
    cli.run("cutover", "--isolation", "Required")
    assert cli.json("scope", "get", "default")["profile"] == "strict"
    assert cli.text("run", "cat file") == "own\n"
    problem(tenant.post("/v1/scopes/shared/commands", json={"command": "true"}), 403, "scope_required")
    cli.run("cutover", "--isolation", "legacy")
    assert (
        cli.text("run", "--thread", "any", "cat file")
        == cli.text("cat", "--thread", "any", "file")
        == "common\n"
    )


def test_a_profile_that_the_tenant_names_is_kept(cli, tenant, scope):
    cli.run("tenant", "set", "--profile", "standard")
    assert cli.json("cutover", "--isolation", "required")["scopes"] == 0
    assert [each["profile"] for each in scopes(tenant)] == ["standard"]


def test_a_dry_run_tells_what_the_real_one_does(cli, tenant, scope, image):
    goal = ["cutover", "--isolation", "required", "--image", image]
    before = scopes(tenant), tenant.get("/v1/tenant").json()
    plan = cli.json(*goal, "--dry-run")["changes"]
    assert [(change["target"], change["to"]) for change in plan] == [
        ("tenant", "required"),
        ("tenant", image),
        (scope.id, image),
        (scope.id, "strict"),
    ]
    assert (scopes(tenant), tenant.get("/v1/tenant").json()) == before
    assert cli.json(*goal)["changes"] == plan
    assert cli.text(*goal) == "Nothing to change.\n"


def test_killed_half_way_and_run_again_it_finishes(stack, cli, tenant, image):
    for _ in range(6):
        tenant.scope()
    goal, patches = ["cutover", "--isolation", "required", "--image", image], []

    def kill_at_the_fourth(request):
        patches.extend([request] * request.startswith(b"PATCH /v1/scopes/"))
        if len(patches) == 4:
            doomed.kill()
        return len(patches) == 4

    with relay(stack.url, kill_at_the_fourth) as url, Cli(url, tenant.key).start(*goal) as doomed:
        assert doomed.wait(60) == -signal.SIGKILL
    assert sorted(each["profile"] for each in scopes(tenant)) == ["standard"] * 3 + ["strict"] * 3
    assert "another operation" in cli.refusal("cutover", "--isolation", "legacy")
    assert cli.json(*goal)["scopes"] == 3
    assert {(each["profile"], each["image"]["name"]) for each in scopes(tenant)} == {("strict", image)}
    assert locks(tenant) == []


def test_giving_up_releases_the_lock_and_changes_nothing(cli, tenant, scope):
    scope.run("sleep 600", background=True)
    assert "no ready image" in cli.refusal("cutover", "--image", "absent")
    assert "still run" in cli.refusal("cutover", "--isolation", "required", "--timeout", "0")
    with cli.start("cutover", "--isolation", "required") as cutover:
        Screen(cutover.stderr).expect("Waiting")
        cutover.send_signal(signal.SIGINT)
        assert cutover.wait(60) == 1
    assert (locks(tenant), tenant.get("/v1/tenant").json()["isolation"]) == ([], "optional")


def test_a_shell_says_why_it_is_stuck_and_can_be_left(cli, tenant):
    with cli.terminal("shell") as screen:
        screen.expect(r"\$ ")
        tenant.put(LOCK, json={"operation_id": "one", "ttl_seconds": 60})
        screen.type("x")
        screen.expect("a cutover refuses input")
        screen.type("\x03")
        assert screen.process.wait(60) == 137
