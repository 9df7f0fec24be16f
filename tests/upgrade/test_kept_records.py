"""After an upgrade, each record says what it said, and keys, roles, quotas and locks act as they did."""

import json

import psycopg
import pytest

import inventory
from harness import eventually, expect, problem, sql


@pytest.mark.parametrize("kind", inventory.KINDS)
def test_every_record_says_what_it_said(upgrade, kind):
    before, after = upgrade.before[kind], upgrade.after[kind]
    assert before, "the release stored none of these, so nothing is tested"
    if kind == "callers":  # a built-in role may gain actions
        after = [
            new | {"actions": [action for action in old["actions"] if action in new["actions"]]}
            for old, new in zip(before, after, strict=True)
        ]
    if kind == "tenants":  # that one's quota is raised, to hold its output
        before = [tenant for tenant in before if tenant["name"] != "full"]
    if kind == "roles":
        before = [role for role in before if not role["builtin"]]
    assert [old for old in before if not any(inventory.holds(new, old) for new in after)] == []


def test_a_scope_from_before_has_sudo_off(stored):
    assert expect(stored.bobs.get())["sudo"] is False
    expect(stored.bobs.post("/stop"))
    assert "turned off" in stored.bobs.run("sudo id")["stderr"]


def test_tenants_see_nothing_of_each_other(stored):
    problem(stored.globex.get(stored.anns.path), 404, "not_found")
    problem(stored.globex.get(f"/v1/snapshots/{stored.snapshot['id']}"), 404, "not_found")
    assert [scope["id"] for scope in expect(stored.globex.get("/v1/scopes"))["items"]] == [stored.strict.id]


@pytest.mark.parametrize(
    ("role", "may_run", "may_make_scopes"),
    [
        ("platform", True, True),
        ("agent", True, True),
        ("approver", False, False),
        ("viewer", False, False),
        ("runner", True, False),
    ],
)
def test_a_key_may_do_what_its_role_allows(stored, role, may_run, may_make_scopes):
    key = stored.keys[role]
    expect(key.post(f"{stored.bobs.path}/commands", json={"command": "true"}), *([] if may_run else [403]))
    expect(key.post("/v1/scopes", json={"thread_id": role}), 201 if may_make_scopes else 403)


@pytest.mark.parametrize("binding", ["subject", "scope", "owner"])
def test_a_bound_key_reaches_only_its_own(stored, binding):
    key = stored.keys[binding]
    ran = expect(key.post(f"{stored.anns.path}/commands", json={"command": "true"}))
    owner = stored.helper["id"] if binding == "owner" else stored.anns.record["primary_owner_id"]
    assert (ran["exit_code"], ran["owner_id"]) == (0, owner)
    problem(key.get(stored.bobs.path), 404, "not_found")


def test_a_revoked_key_stays_revoked(stored):
    problem(stored.keys["revoked"].get("/v1/whoami"), 401, "unauthenticated")


def test_a_subjects_role_still_binds(stored):
    problem(stored.acme.post("/v1/scopes", json={"thread_id": "one", "subject": "vera"}), 403, "forbidden")


def test_quotas_still_bind(stored):
    problem(stored.globex.post("/v1/scopes", json={"thread_id": "second"}), 429, "quota_exceeded")
    assert stored.strict.run("true", stored.strict_owner, timeout_seconds=0)["timeout_seconds"] == 120


def test_required_isolation_still_wants_the_owner(stored):
    assert stored.strict.post("/commands", json={"command": "true"}).is_client_error
    assert stored.strict.sh("cat note", headers=stored.strict_owner) == "strict\n"


def test_legacy_isolation_still_gives_the_shared_scope(stored):
    assert stored.initech.scope().sh("cat note") == "shared\n"


def test_a_paused_scope_stays_paused_until_it_is_resumed(stored):
    problem(stored.paused.post("/commands", json={"command": "true"}), 409, "scope_paused")
    expect(stored.paused.post("/resume"))
    assert stored.paused.sh("cat note") == "paused\n"


def test_a_deleted_scope_stays_deleted(stored):
    problem(stored.deleted.post("/commands", json={"command": "true"}), 410, "scope_deleted")


def test_a_lock_is_still_held_and_its_token_goes_on_rising(stored):
    second = {"operation_id": "second", "ttl_seconds": 3600}
    expect(stored.acme.put("/v1/locks/job", json=second), 409)
    expect(stored.acme.delete("/v1/locks/job", params={"operation_id": "first"}))
    assert (
        expect(stored.acme.put("/v1/locks/job", json=second))["fencing_token"] > stored.lock["fencing_token"]
    )


def test_the_feed_goes_on_from_an_old_cursor(stored, upgrade):
    made = stored.acme.scope()

    def feed():
        items, _ = inventory.pages(stored.acme, "/v1/events", upgrade.feed_cursor)
        return made.id in [event["scope_id"] for event in items] and items

    ids = [event["id"] for event in eventually(feed)]
    everything = [event["id"] for event in inventory.pages(stored.acme, "/v1/events")[0]]
    earlier = everything[: everything.index(ids[0])]
    assert earlier[-1] == upgrade.feed_cursor and everything[len(earlier) :][: len(ids)] == ids


def test_the_audit_log_goes_on(stored):
    refused = stored.keys["viewer"].delete(stored.bobs.path)
    query = {"decision": "deny", "action": "scope:write", "scope_id": stored.bobs.id}
    rows = expect(stored.acme.get("/v1/audit", params=query))["items"]
    assert [row["request_id"] for row in rows] == [refused.headers["Request-Id"]]


def test_a_dashboard_login_sees_its_tenant_and_no_more(stored):
    query = "select distinct tenant from reporting.scopes"
    assert sql(stored.acme_login, query) == [{"tenant": "acme"}]
    assert {row["tenant"] for row in sql(stored.everyone_login, query)} >= {"acme", "globex", "initech"}
    with pytest.raises(psycopg.errors.InsufficientPrivilege):
        sql(stored.acme_login, "select * from paddock.keys")


def test_dashboard_logins_are_still_listed(stored):
    assert json.loads(stored.host.paddock("dashboard-user", "list", "--json")) == stored.logins


def test_a_users_own_view_on_reporting_shows_old_rows_and_new(stored):
    old, new = stored.commands["text"], stored.bobs.run("exit 7")
    assert {row["id"] for row in sql(stored.acme_login, "select * from mine.failures")} == {
        old["id"],
        new["id"],
    }


def test_a_new_tenant_can_be_made_and_used(stored):
    scope = stored.host.tenant("newcomer").scope()
    assert scope.sh("echo hello") == "hello\n"
