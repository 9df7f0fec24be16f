"""What the tests of snapshots share."""

import base64
import hashlib
import json
from pathlib import Path

from harness import expect

RANDOM_TREE = (Path(__file__).parent / "random_tree.py").read_text()
GIT = "git init -q -b main . && git config user.name T && git config user.email t@example.com"


def snap(scope, **body):
    return expect(scope.post("/snapshots", json=body), 201)


def entries(client, snapshot, **params):
    items = []
    while True:
        page = expect(client.get(f"/v1/snapshots/{snapshot['id']}/entries", params=params), 200)
        items += page["items"]
        if not page["next"]:
            return items
        params["after"] = page["next"]


def exact(item, name):
    """A name's bytes."""
    if f"{name}_base64" in item:
        return base64.b64decode(item[f"{name}_base64"])
    return (item[name] or "").encode()


def revision(snapshot, items):
    """Computed as docs/snapshots.md says, from the listed entries alone."""
    names = [
        "schema_version",
        "root",
        "config_revision",
        "grant_revision",
        "git_revision",
        "git_index_revision",
    ]
    parts = [str(snapshot[name] or "").encode() for name in names]
    for item in items:
        parts += [
            exact(item, "path"),
            exact(item, "kind"),
            b"%d" % item["mode"],
            exact(item, "content_digest"),
        ]
        parts += [
            exact(item, "symlink_target"),
            exact(item, "git_state"),
            b"true" if item["dirty"] else b"false",
        ]
    return (
        "sha256:"
        + hashlib.sha256(b"".join(len(part).to_bytes(8, "big") + part for part in parts)).hexdigest()
    )


def fork(scope, snapshot=None, **fields):
    return scope.client.scope(from_snapshot=(snapshot or snap(scope))["id"], **fields)


def changes(scope, **params):
    return {
        item["path"]: item["change"] for item in expect(scope.get("/changes", params=params), 200)["items"]
    }


def patch(scope, **params):
    response = scope.get("/changes", params=params, headers={"Accept": "text/x-diff"})
    expect(response, 200)
    return response.content


def merge(scope, source, **body):
    return scope.post("/merge", json={"from_scope": source.id} | body)


def restore(scope, snapshot):
    return scope.post("/restore", json={"snapshot_id": snapshot["id"]})


def grow(scope, seed, steps):
    """Makes random changes. The image must have Python."""
    scope.sh(["python3", "-", "grow", str(seed), str(steps)], stdin=RANDOM_TREE, user="root")


def describe(scope):
    """All that the workspace holds, as its sandbox sees it."""
    return json.loads(scope.sh(["python3", "-", "describe"], stdin=RANDOM_TREE, user="root"))


def fingerprint(scope):
    """The same in short, for any image."""
    return scope.sh("find . -exec stat -c '%n %f' {} + | sort; find . -type f -exec sha256sum {} + | sort")


def stored_bytes(stack, tenant):
    query = "select coalesce(sum(size), 0) as n from paddock.blobs where tenant_id = %s"
    return int(stack.sql(query, tenant.id)[0]["n"])


def packs(stack, tenant):
    return sorted((stack.dir / "store" / tenant.id).glob("*"))


def in_store(stack, tenant, needle):
    for pack in packs(stack, tenant):
        try:
            if needle in pack.read_bytes():
                return True
        except FileNotFoundError:
            return in_store(stack, tenant, needle)
    return False
