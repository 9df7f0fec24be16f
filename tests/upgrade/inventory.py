"""Every record that the API and the dashboards show of what was stored, to be read before and after an upgrade."""

from harness import expect, sql

OF_THE_OPERATOR = ["tenants", "images", "workers"]
OF_A_TENANT = [
    "keys",
    "roles",
    "subjects",
    "locks",
    "scopes",
    "scopes?state=deleted",
    "commands",
    "skills",
    "approvals",
    "snapshots",
    "audit",
    "events",
]
OF_A_SCOPE = ["owners", "grants"]
VIEWS = [
    f"reporting.{view}"
    for view in ["commands", "approvals", "grants", "egress", "authorization_decisions", "locks"]
]
KINDS = [*OF_THE_OPERATOR, *OF_A_TENANT, *OF_A_SCOPE, *VIEWS, "settings", "callers"]
# These say what is going on at the moment, and not what was stored.
MOMENTARY = {"sandbox", "sandboxes", "seen_at", "running_commands"}


def pages(client, path, after=None):
    """All of a list's items, and its last cursor. The feed of events always has one."""
    items = []
    while True:
        page = expect(client.get(path + ("&" if "?" in path else "?") + (f"after={after}" if after else "")))
        items += page["items"]
        if not (page["items"] and page["next"]):
            return items, page["next"]
        after = page["next"]


def take(stored):
    """The records of each of KINDS, but for commands that are running."""
    tenants = stored.acme, stored.globex, stored.initech
    found = {kind: pages(stored.host.operator, f"/v1/{kind}")[0] for kind in OF_THE_OPERATOR}
    for kind in OF_A_TENANT:
        found[kind] = [item for tenant in tenants for item in pages(tenant, f"/v1/{kind}")[0]]
    for kind in OF_A_SCOPE:
        scopes = stored.anns, *stored.askers.values()
        found[kind] = [item for scope in scopes for item in pages(scope.client, f"{scope.path}/{kind}")[0]]
    for view in VIEWS:
        found[view] = sql(stored.everyone_login, f"select * from {view}")
    found["settings"] = [expect(tenant.get("/v1/tenant")) for tenant in tenants]
    found["callers"] = [
        expect(key.get("/v1/whoami")) for name, key in stored.keys.items() if name != "revoked"
    ]
    return {
        kind: [
            {field: value for field, value in item.items() if field not in MOMENTARY}
            for item in items
            if item.get("state") != "running"
        ]
        for kind, items in found.items()
    }


def holds(new, old):
    """Whether a record says all that it said. It may have gained fields."""
    if isinstance(old, dict) and isinstance(new, dict):
        return all(field in new and holds(new[field], value) for field, value in old.items())
    return new == old
