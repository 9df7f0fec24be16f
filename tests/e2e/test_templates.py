"""Templates: what they hold, who may make and use them, and that nothing of them is left once they are deleted."""

import uuid

from fleet import announced, checkpoints, save
from harness import eventually, expect, problem
from templating import build, make, start
from workspaces import changes, packs, stored_bytes

PREPARE = """set -e
    head -c 3000000 /dev/urandom > big; ln big twin; echo one > note; echo tmp > /tmp/kept
    sudo sh -c 'mkdir -p /opt/tool; echo tool > /opt/tool/run; chmod 4711 /opt/tool/run; rm /bin/vi'"""
SURVEY = (
    "sha256sum big; stat -c '%n %a %u %h' big twin note /opt/tool/run; cat /tmp/kept; ls /bin/vi 2>&1; true"
)


def test_a_scope_starts_with_all_of_the_template_and_none_of_its_scopes_variables(stack, tenant):
    source = tenant.scope(
        env={"TOKEN": "private"}, limits={"memory_mb": 300}, network={"allow": ["a.example"]}
    )
    expect(tenant.put("/v1/secrets/api", json={"value": "private", "hosts": ["a.example"], "env": "API"}))
    expect(source.patch(json={"secrets": ["api"]}))
    source.sh(PREPARE)
    expect(
        source.put(
            "/services/web", json={"command": "httpd -f -p $PORT", "port": 8080, "env": {"PORT": "8080"}}
        )
    )
    before = source.sh(SURVEY)
    template = build(source, " Base ", env={"MODE": "ready"})
    assert (template["name"], template["version"], template["services"]) == ("base", 1, ["web"])
    assert all(each["automatic"] for each in checkpoints(source))
    expect(source.delete(), 204)

    agent = tenant.with_key(role="agent", subject="ann")
    first, second = agent.scope(template="base"), agent.scope(template="base@1", env={"MODE": "own"})
    assert first.sh(SURVEY) == before
    assert first.record["secrets"] == []
    assert [each.sh("echo $TOKEN$API/$MODE") for each in (first, second)] == ["/ready\n", "/own\n"]
    assert first.record["template"] == {"id": template["id"], "name": "base", "version": 1}
    assert (first.record["limits"]["memory_mb"], first.record["network"]["allow"]) == (300, ["a.example"])
    assert expect(first.get("/services/web", params={"wait": 30}))["state"] == "ready"

    first.sh("echo two > note; touch big; sudo rm -r /opt/tool /tmp/kept")
    assert changes(first) == {"note": "modified"}
    assert second.sh(SURVEY) == before

    # Nothing was copied, and a scope outlives its template.
    used = stored_bytes(stack, tenant)
    save(second)
    assert stored_bytes(stack, tenant) < used + 100_000
    expect(tenant.delete("/v1/templates/base"), 204)
    assert second.sh(SURVEY) == before
    for scope in first, second:
        expect(scope.delete(), 204)
    eventually(lambda: not packs(stack, tenant) and not list(stack.dir.glob("worker/bases/*")))


def test_versions(tenant, scope):
    made = [build(scope, "base") for _ in range(2)]
    assert [each["version"] for each in made] == [1, 2]
    assert expect(tenant.get("/v1/templates"))["items"] == made[::-1]
    found = [expect(tenant.get(f"/v1/templates/{word}")) for word in ("base@1", "BASE", made[0]["id"])]
    assert found == [made[0], made[1], made[0]]
    thread = expect(start(tenant, template="base", thread_id="one"), 201)

    expect(tenant.delete("/v1/templates/base@2"), 204)
    key = {"Idempotency-Key": uuid.uuid4().hex}
    third = expect(make(scope, "base", headers=key), 201)
    assert third["version"] == 3
    assert expect(make(scope, "base", headers=key), 201) == third
    assert expect(start(tenant, template="base", thread_id="one"), 200)["id"] == thread["id"]
    problem(start(tenant, template="base@3", thread_id="one"), 409, "conflict")
    problem(start(tenant, template="base@2"), 404, "not_found")
    problem(start(tenant, template="base", image="other"), 400, "invalid_request")

    expect(tenant.delete("/v1/templates/base"), 204)
    assert expect(tenant.get("/v1/templates"))["items"] == []
    eventually(lambda: [each["version"] for each in announced(tenant, "template.deleted")] == [2, 1, 3])
    assert [each["version"] for each in announced(tenant, "template.created")] == [1, 2, 3]


def test_a_subjects_template_is_its_alone_and_goes_with_it(stack, tenant, new_tenant):
    ann, bob = (tenant.with_key(role="platform", subject=name) for name in ("ann", "bob"))
    common = build(tenant.scope(), "base")
    source = ann.scope(memories=True)
    source.sh("echo private > diary; echo remembered > /memories/fact")
    own = build(source, "base")
    assert (own["subject"], own["version"]) == ("ann", 1)

    assert ann.scope(template="base").sh("cat diary; ls /memories 2>/dev/null; true") == "private\n"
    assert bob.scope(template="base").record["template"]["id"] == common["id"]
    assert expect(bob.get("/v1/templates"))["items"] == [common | {"from_scope": None}]
    for client, fields in (bob, {}), (tenant, {}), (tenant, {"subject": "bob"}), (new_tenant(), {}):
        problem(start(client, template=own["id"], **fields), 404, "not_found")
    problem(bob.delete("/v1/templates/base"), 403, "forbidden")
    problem(make(source, "stolen", bob), 404, "not_found")
    problem(make(source, "base", tenant.with_key(role="agent")), 403, "forbidden")
    problem(make(source, "base", tenant.with_key(role="platform", scope_id=source.id)), 403, "forbidden")

    expect(tenant.delete("/v1/subjects/ann"), 204)
    assert expect(tenant.get("/v1/templates"))["items"] == [common]
    assert tenant.scope(subject="ann", template="base").record["template"]["id"] == common["id"]
    eventually(lambda: not packs(stack, tenant) and not list(stack.dir.glob("worker/bases/*")))


def test_the_shared_scopes_files_reach_no_private_scope_once_isolation_is_required(tenant):
    shared = expect(tenant.get("/v1/scopes/shared"))
    expect(tenant.patch("/v1/tenant", json={"isolation": "required"}))
    problem(
        tenant.post("/v1/templates", json={"name": "all", "from_scope": shared["id"]}), 403, "scope_required"
    )


def test_its_rules_are_never_wider_than_its_maker_could_set(tenant):
    platform = tenant.with_key(role="platform")
    wide = tenant.scope(network={"mode": "open", "allow": ["a.example"]})
    problem(make(wide, "wide", platform), 403, "forbidden")
    build(wide, "wide")
    assert platform.scope(template="wide").record["network"]["mode"] == "open"
    problem(start(platform, template="wide", network={"allow": ["b.example"]}), 403, "forbidden")

    expect(tenant.patch("/v1/tenant", json={"network": {"allow": ["a.example", "b.example"]}}))
    build(platform.scope(), "plain")
    narrower = {"allow": ["b.example"], "approval": "deny"}
    expect(tenant.patch("/v1/tenant", json={"network": narrower}))
    assert platform.scope(template="plain").record["network"].items() >= narrower.items()
    expect(tenant.patch("/v1/tenant", json={"profile": "strict"}))
    assert platform.scope(template="plain").record["profile"] == "strict"
