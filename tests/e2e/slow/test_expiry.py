"""Scopes that pause when their time to live ends, and templates that are private or expire."""

from harness import eventually, expect, problem


def test_an_expired_scope_is_paused_and_a_use_resumes_it_if_it_may(tenant):
    scope = tenant.scope(on_expiry="pause")
    scope.sh("echo kept > /workspace/file")
    expect(scope.patch(json={"ttl_seconds": 1}))
    eventually(lambda: expect(scope.get())["paused"])
    assert tenant.scope(thread_id=scope.record["thread_id"]).id == scope.id
    problem(scope.post("/commands", json={"command": "true"}), 409, "scope_paused")
    expect(scope.patch(json={"auto_resume": True}))
    expect(tenant.put("/v1/locks/workspace-cutover", json={"operation_id": "op", "ttl_seconds": 600}))
    problem(scope.post("/commands", json={"command": "true"}), 423, "cutover_in_progress")
    assert expect(scope.get())["paused"]
    expect(tenant.delete("/v1/locks/workspace-cutover", params={"operation_id": "op"}))
    assert scope.sh("cat /workspace/file") == "kept\n"
    record = expect(scope.get())
    assert not record["paused"] and record["expires_at"]


def test_a_private_template_is_hidden_from_bound_keys_and_one_with_a_ttl_goes(tenant):
    scope, bound = tenant.scope(), tenant.with_key(role="agent", subject="ada")
    made = expect(
        tenant.post("/v1/templates", json={"name": "own", "from_scope": scope.id, "private": True}), 201
    )
    assert expect(bound.get("/v1/templates"))["items"] == []
    for name in "own", made["id"]:
        problem(bound.get(f"/v1/templates/{name}"), 404, "not_found")
        problem(bound.post("/v1/scopes", json={"thread_id": "t", "template": name}), 404, "not_found")
    assert tenant.scope(template="own").record["template"]["id"] == made["id"]
    expect(
        tenant.post("/v1/templates", json={"name": "brief", "from_scope": scope.id, "ttl_seconds": 1}), 201
    )
    eventually(lambda: [each["name"] for each in expect(tenant.get("/v1/templates"))["items"]] == ["own"])


def test_a_private_version_cannot_take_a_name_that_others_use(tenant):
    def make(name, private):
        return tenant.post("/v1/templates", json={"name": name, "from_scope": scope.id, "private": private})

    scope = tenant.scope()
    for name, private in ("app", False), ("own", True):
        expect(make(name, private), 201)
        problem(make(name, not private), 409, "conflict")
        assert expect(make(name, private), 201)["version"] == 2
    assert (
        tenant.with_key(role="agent", subject="ada").scope(template="app").record["template"]["version"] == 2
    )
