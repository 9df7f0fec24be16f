"""Who may set a scope's headers, and where a secret that one names can go. No sandbox runs here."""

import json

import pytest

from harness import expect, problem

VALUE = "never-shown-0123456789"
LITERAL = {"host": "api.test", "name": "X-Key", "value": VALUE}
NAMED = {"host": "api.test", "name": "X-Key", "secret": "token"}


def store(client, hosts, **fields):
    form = {"header": "x-key", "format": "{value}"}
    expect(client.put("/v1/secrets/token", json={"value": VALUE, "hosts": hosts} | form | fields))


def create(client, *headers, thread="t", **fields):
    return client.post("/v1/scopes", json={"thread_id": thread, "headers": headers} | fields)


def sent(stack, scope):
    """Whose secrets the scope's worker would be given."""
    (row,) = stack.sql(
        "select to_jsonb(paddock.headers_of(s)) as sent from paddock.scopes s where id = %s", scope["id"]
    )
    return [secret["subject"] for secret in row["sent"]]


def test_a_value_is_sealed_and_never_returned(stack, tenant):
    scope = expect(create(tenant, LITERAL), 201)
    assert scope["headers"] == [{"host": "api.test", "name": "X-Key", "secret": None, "format": None}]
    assert VALUE not in json.dumps(stack.sql("select headers from paddock.scopes where id = %s", scope["id"]))
    assert expect(create(tenant, LITERAL), 200)["id"] == scope["id"]
    problem(create(tenant, LITERAL | {"value": "other"}), 409, "conflict")


def test_an_agent_can_remove_headers_but_set_none(tenant):
    agent = tenant.with_key(role="agent")
    problem(create(agent, LITERAL), 403, "forbidden")
    path = f"/v1/scopes/{expect(create(tenant, LITERAL), 201)['id']}"
    problem(agent.patch(path, json={"headers": [LITERAL]}), 403, "forbidden")
    assert expect(agent.patch(path, json={"headers": []}))["headers"] == []


@pytest.mark.parametrize(
    "change",
    [
        {"name": "Host"},
        {"name": "X-HTTP-Method-Override"},
        {"value": "a\r\nB: c"},
        {"secret": "token"},
        {"sealed": "x"},
    ],
)
def test_a_header_that_could_change_the_request_is_refused(tenant, change):
    problem(create(tenant, LITERAL | change), 400, "invalid_request")


def test_a_secret_goes_only_to_its_own_hosts(stack, tenant):
    platform = tenant.with_key(role="platform")
    problem(create(platform, NAMED), 404, "not_found")
    store(tenant, ["api.test"])
    for host in "other.test", "*.api.test", "api.test:8443":
        problem(create(tenant, NAMED | {"host": host}), 403, "forbidden")
    scope = expect(create(platform, NAMED), 201)
    assert sent(stack, scope) == [""]
    for hosts in ["other.test"], []:
        store(tenant, hosts)
        assert sent(stack, scope) == []


def test_only_a_key_that_could_store_a_secret_with_no_hosts_chooses_one(stack, tenant):
    platform = tenant.with_key(role="platform", subject="ada")
    store(tenant, [])
    problem(create(platform, NAMED), 403, "forbidden")
    store(platform, [], subject="ada")
    scope = expect(create(platform, NAMED), 201)
    assert sent(stack, scope) == ["ada"]
    expect(platform.delete("/v1/secrets/token?subject=ada"), 204)
    assert sent(stack, scope) == []
    assert sent(stack, expect(create(tenant, NAMED, thread="admin's"), 201)) == [""]


def test_only_a_key_that_could_store_a_secret_puts_it_in_another_header(stack, tenant):
    platform, elsewhere = tenant.with_key(role="platform"), NAMED | {"name": "X-Amz-Meta-Note"}
    store(tenant, ["api.test"])
    problem(create(platform, elsewhere), 403, "forbidden")
    own = expect(create(platform, NAMED), 201)
    admins = expect(create(tenant, elsewhere, thread="admin's"), 201)
    assert expect(create(tenant, elsewhere, thread="admin's"), 200)["id"] == admins["id"]
    store(tenant, ["api.test"], header="Authorization")
    assert (sent(stack, own), sent(stack, admins)) == ([], [""])
    store(platform, ["api.test"], subject="ada")
    assert sent(stack, expect(create(platform, elsewhere, subject="ada"), 201)) == ["ada"]


def test_only_a_key_that_could_store_a_secret_changes_its_format(stack, tenant):
    platform, cookie = tenant.with_key(role="platform"), NAMED | {"name": "Cookie"}
    store(tenant, ["api.test"], header="Cookie", format="session={value}")
    problem(create(platform, cookie | {"format": "nickname={value}"}), 403, "forbidden")
    scope = expect(create(platform, cookie | {"format": "session={value}"}), 201)
    assert sent(stack, scope) == [""]
    expect(tenant.put("/v1/secrets/token", json={"value": VALUE, "hosts": ["api.test"], "basic_user": "git"}))
    assert sent(stack, scope) == []
    problem(create(platform, NAMED | {"name": "Authorization"}, thread="other"), 403, "forbidden")
