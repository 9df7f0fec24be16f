"""Templates in longer use: one on another, across workers, through failures, and from each client."""

import random
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest

from chaos.disk import Disk
from command_line import Cli
from e2b_wire import Sandbox
from fleet import Worker, announced, checkpoint, save
from harness import eventually, expect, problem
from paddock_sandbox import Client, errors
from templating import build, make, start
from workspaces import changes, fork, merge, packs, restore, snap

MIB = 1 << 20
PLACES = ["/workspace", "/tmp", "/usr", "/var", "/opt"]
SURVEY = f"""cd /; for top in {" ".join(PLACES)}; do
    find $top -mindepth 1 -type d -exec stat -c '%n %f %u' {{}} +
    find $top ! -type d -exec stat -c '%N %f %u %s' {{}} +
    find $top -type f -exec sha256sum {{}} +
done | sort"""


def record(client, name):
    return expect(client.get(f"/v1/templates/{name}"))


def scramble(scope, chance):
    """Makes, changes, moves and removes files and folders, those of the layers beneath too."""
    lines = []
    for _ in range(60):
        top = chance.choice(PLACES)
        a, b = (
            "/".join([top, *chance.choices(["a", "b", "sbin", "www"], k=chance.randint(1, 3))]) for _ in "ab"
        )
        fill = f"head -c {chance.choice([0, 9, 700_000])} /dev/urandom"
        steps = (
            [f"mkdir -p {a}; {fill} > {a}/f"] * 3
            + [f"mv {a} {b}"] * 2
            + [f"rm -r {a}", f"rm -r {a}; mkdir {a}"]
        )
        lines.append(
            chance.choice([*steps, f"ln {a}/f {b}/f", f"chmod 750 {a}", f"truncate -s 3000000 {a}/f"])
        )
    scope.sh("\n".join(["mkdir -p /opt", *lines, "true"]), user="root")


@pytest.mark.parametrize("seed", range(3))
def test_templates_made_one_from_another_show_what_their_scopes_did(tenant, seed):
    chance, scope = random.Random(seed), tenant.scope()
    for step in range(4):
        scramble(scope, chance)
        if step == 2:  # its workspace now lies over a snapshot, and the rest over the template
            scope = fork(scope)
            scramble(scope, chance)
        seen = scope.sh(SURVEY, user="root")
        build(scope, "chain")
        expect(scope.delete(), 204)
        scope = tenant.scope(template="chain")
        assert scope.sh(SURVEY, user="root") == seen
        scope.sh("find /workspace -type f -exec touch {} +", user="root")
        assert changes(scope) == {}


def test_snapshots_forks_merges_and_restores_keep_the_template(tenant, scope):
    scope.sh("echo one > note; sudo sh -c 'echo tool > /etc/tool'")
    build(scope, "base")
    main = tenant.scope(template="base")
    blank, before = checkpoint(main), snap(main)
    side = fork(main, before)
    side.sh("cat /etc/tool >> note")
    expect(merge(main, side))
    assert main.sh("cat note") == "one\ntool\n"
    expect(restore(main, before))
    assert main.sh("cat note /etc/tool; sudo rm /etc/tool note") == "one\ntool\n"
    expect(main.post("/restore", json={"checkpoint_id": blank["id"]}))
    assert main.sh("cat note /etc/tool") == "one\ntool\n"

    build(tenant.scope(template="base"), "unused")
    assert tenant.scope(template="unused").sh("cat note /etc/tool") == "one\ntool\n"


def test_a_dead_worker_takes_no_part_of_a_template(stack, tenant):
    worker = Worker(stack, "mortal")
    worker.start()
    try:
        source = tenant.scope()
        source.sh("echo one > note; sudo sh -c 'echo tool > /etc/tool'")
        build(source, "base")
        eventually(lambda: record(tenant, "base")["fetched"])
        assert list(worker.dir.glob("bases/*/layers/workspace/note"))
        used = tenant.scope(template="base")
        used.sh("echo two > note")
        used.run("sleep 600", background=True)  # so that it is not saved
        snap(used)
        save(source)
        assert worker.holds(source)
        assert worker.holds(used)
        worker.vanish()

        problem(make(used, "unsaved"), 503, "worker_unavailable")
        assert eventually(lambda: (got := make(source, "later")).is_success and got).json()["version"] == 1
        assert tenant.scope(template="later").sh("cat note /etc/tool") == "one\ntool\n"
        expect(tenant.delete("/v1/templates/base"), 204)
        expect(used.post("/recover"))
        assert used.sh("cat note /etc/tool") == "two\ntool\n"
    finally:
        worker.remove()


def test_offboarding_empties_the_store_without_waiting_for_a_dead_worker(stack, tenant):
    worker = Worker(stack, "absent")
    worker.start()
    try:
        source = tenant.scope(subject="ann")
        source.sh("echo private > diary")
        build(source, "own")
        used = tenant.scope(subject="ann", template="own")
        used.sh("echo more >> diary")
        forked = fork(used)
        forked.sh("true")
        assert worker.holds(used)
        assert worker.holds(forked)
        worker.vanish()
        expect(tenant.delete("/v1/subjects/ann"), 204)
        eventually(lambda: not packs(stack, tenant))
    finally:
        worker.remove()


def test_one_tenant_cannot_fill_a_worker_ahead_of_need(stack, tenant, new_tenant):
    def prepare(client, name):
        scope = client.scope()
        scope.sh(f"head -c {12 * MIB} /dev/urandom > {name}")
        build(scope, name)

    for number in range(5):
        prepare(tenant, f"greedy{number}")
    modest = new_tenant()
    prepare(modest, "modest")
    late = modest.scope()
    late.sh("true")
    worker = Worker(stack, "small")
    with Disk(worker.dir, 300):
        worker.start()
        try:
            eventually(lambda: record(modest, "modest")["fetched"])
            build(late, "second")
            eventually(lambda: record(modest, "second")["fetched"])
            assert 1 <= len(list(worker.dir.glob("bases/*/layers/workspace/greedy*"))) <= 2
        finally:
            worker.remove()


@pytest.mark.parametrize("idle", [0, 40])
def test_an_old_version_leaves_the_worker_with_its_last_disk(stack, tenant, scope, idle):
    name = f"old{idle}"
    scope.sh(f"echo kept > {name}")
    build(scope, "base")
    for _ in range(idle):
        tenant.scope(template="base")
    used = tenant.scope(template="base")
    used.sh("true")
    save(used)
    expect(tenant.delete("/v1/templates/base"), 204)
    used_here = "select paddock.base_is_used(d.worker_id, s.base_tree) as used from paddock.scopes s"
    assert stack.sql(f"{used_here} join paddock.disks d using (id) where id = %s", used.id)[0]["used"]

    stack.sql("update paddock.disks set used_at = now() - interval '2 days' where id = %s", used.id)
    eventually(lambda: not list(stack.dir.glob(f"worker/bases/*/layers/workspace/{name}")))
    assert used.sh(f"cat {name}") == "kept\n"


def test_an_order_outlives_its_server_and_fails_aloud(stack, operator, tenant, scope):
    scope.sh("head -c 30000000 /dev/urandom > big")
    with ThreadPoolExecutor() as pool:
        stack.kill("worker", signal.SIGSTOP, wait=False)  # so the order is still open when the server dies
        try:
            pool.submit(make, scope, "base")
            eventually(lambda: stack.sql("select 1 from paddock.templates where tenant_id = %s", tenant.id))
            stack.kill("server")
        finally:
            stack.kill("worker", signal.SIGCONT, wait=False)
    eventually(lambda: tenant.get("/v1/templates/base").is_success)

    expect(operator.patch(f"/v1/tenants/{tenant.id}", json={"quotas": {"max_stored_bytes": 31_000_000}}))
    scope.sh("head -c 3000000 /dev/urandom > more")
    problem(make(scope, "base"), 429, "quota_exceeded")
    [failed] = eventually(lambda: announced(tenant, "template.failed"))
    assert failed["code"] == "quota_exceeded" and "detail" not in failed  # which can name a file
    assert record(tenant, "base")["version"] == 1

    tenant.scope(template="base").sh("test -s big")
    assert stack.sql("select version, scopes from reporting.templates where tenant_id = %s", tenant.id) == [
        {"version": 1, "scopes": 1}
    ]
    expect(operator.delete(f"/v1/tenants/{tenant.id}"), 204)
    eventually(lambda: not packs(stack, tenant))
    eventually(lambda: not stack.sql("select 1 from paddock.tenants where id = %s", tenant.id))


def test_a_template_does_not_expire_before_its_maker_is_told_of_it(stack, tenant, scope):
    """The server that took the order stands still while the template is made, and until its time is up."""
    scope.sh("touch file")
    query = "select * from paddock.templates where tenant_id = %s and name = 'brief'"
    body = {"name": "brief", "from_scope": scope.id, "ttl_seconds": 1}
    with stack.second_server() as server, ThreadPoolExecutor() as pool:
        try:
            stack.kill("worker", signal.SIGSTOP, wait=False)
            asking = pool.submit(tenant.post, f"{server.url}/v1/templates", json=body)
            [order] = eventually(lambda: stack.sql(query, tenant.id))
            server.send_signal(signal.SIGSTOP)
            stack.kill("worker", signal.SIGCONT, wait=False)
            [made] = eventually(lambda: stack.sql(f"{query} and version is not null", tenant.id))
            build(tenant.scope(), "later", ttl_seconds=1)
            eventually(lambda: tenant.get("/v1/templates/later").status_code == 404)
        finally:
            stack.kill("worker", signal.SIGCONT, wait=False)
            server.send_signal(signal.SIGCONT)
        assert expect(asking.result(), 201)["version"] == 1
    assert made["expires_at"] > order["expires_at"]
    assert not stack.sql(f"{query} and awaited_until is not null", tenant.id)
    eventually(lambda: tenant.get("/v1/templates/brief").status_code == 404)


def test_many_versions_at_once_get_a_number_each(tenant, scope):
    scope.sh("touch file")
    with ThreadPoolExecutor(8) as pool:
        assert sorted(pool.map(lambda _: build(scope, "base")["version"], range(8))) == list(range(1, 9))


def test_an_image_stays_until_it_is_withdrawn(operator, tenant, debian):
    source = tenant.scope(image=debian)
    image = f"/v1/images/{build(source, 'base')['image']['id']}"
    expect(source.delete(), 204)
    assert "template" in problem(operator.delete(image), 409, "conflict")["detail"]
    expect(operator.patch(image, json={"tenants": []}))
    problem(start(tenant, template="base"), 409, "conflict")
    expect(operator.patch(image, json={"tenants": None}))


def test_the_cli_builds_from_a_script(tenant, tmp_path):
    cli = Cli(tenant.url, tenant.key)
    (tmp_path / "data").write_text("copied\n")
    script = b"echo preparing $TOKEN $MODE\r\nsudo cp data /etc/data\r\n"
    flags = ["--copy=data", "--env=MODE=on", "--build-env=TOKEN=private", "--build-allow=registry.example"]
    flags += ["--allow=api.example", "--start=httpd -f -p 8080", "--port=8080", "--memory-mb=200"]
    done = cli.run("template", "build", "App", "-", *flags, input=script, cwd=tmp_path)
    assert b"preparing private on\n" in done.stderr
    made = cli.json("template", "get", "app@1")
    assert (made["network"]["allow"], made["services"], made["limits"]["memory_mb"]) == (
        ["api.example"],
        ["main"],
        200,
    )
    assert (
        cli.text("run", "--template=app", "cat /etc/data; echo $TOKEN/$MODE; ls -A /tmp") == "copied\n/on\n"
    )

    (tmp_path / "bad").write_text("false\necho unreached\n")
    refusal = cli.refusal("template", "build", "app", tmp_path / "bad", "--from=app")
    assert "code 1" in refusal
    assert "unreached" not in refusal
    assert "name" in cli.refusal("template", "build", "no good", tmp_path / "bad")
    assert [each["thread_id"] for each in cli.json("scope", "list")["items"]] == ["default"]

    assert cli.json("template", "create", "app", "--thread=default")["version"] == 2
    cli.run("template", "delete", "app@1")
    assert [each["version"] for each in cli.json("template")["items"]] == [2]


def test_the_sdk(tenant):
    with Client(tenant.url, tenant.key) as client:
        source = client.create_scope("prepare", subject="ann")
        source.run("echo one > note")
        made = client.templates.create("base", source, env={"MODE": "on"})
        assert list(client.templates.list(subject="ann")) == [made]
        assert client.templates.get("base@1", subject="ann") == made
        task = client.create_scope("task", subject="ann", template="base")
        assert task.run("cat note; echo $MODE").stdout == "one\non\n"
        client.templates.delete("base@1", subject="ann")
        with pytest.raises(errors.NotFound):
            client.templates.get(made.id)


def test_e2b_clients_name_templates(tenant, scope):
    scope.sh("echo one > note")
    build(scope, "app")
    build(tenant.scope(subject="ann"), "busybox")
    box = Sandbox(tenant.url, tenant.key, templateID="app")
    plain = Sandbox(tenant.url, tenant.key, templateID="busybox")
    assert (box.record["templateID"], plain.record["templateID"]) == ("app", "busybox")
    assert box.request("GET", "/files", params={"path": "/workspace/note"}).text == "one\n"
    expect(box.request("GET", "/templates/aliases/app"), 200)
    listed = expect(box.request("GET", "/v2/sandboxes", params={"template": "app"}))
    assert [each["sandboxID"] for each in listed] == [box.id]
    assert expect(tenant.get("/v1/audit", params={"decision": "deny"}))["items"] == []
