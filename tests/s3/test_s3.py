"""Snapshots in a real S3 service: SeaweedFS, on a network with only loopback. `make test-s3` runs it."""

import contextlib
import json
import os
import shutil
import socket
import subprocess
from pathlib import Path

import httpx
import pytest

from harness import Stack, eventually, expect, problem
from workspaces import changes, entries, fingerprint, fork, merge, restore, snap

ACCESS_KEY, SECRET_KEY = "paddock-test", "a/secret+of=this test"
BUCKET = "http://127.0.0.1:8333/snapshots"
FILER = "http://127.0.0.1:8888/buckets/snapshots"
SETTINGS = {
    "PADDOCK_STORE": f"{BUCKET}/prefix/",
    "PADDOCK_STORE_ACCESS_KEY": ACCESS_KEY,
    "PADDOCK_STORE_SECRET_KEY": SECRET_KEY,
}


def signed_put(url):
    command = ["curl", "-fsm10", "--noproxy", "*", "--aws-sigv4", "aws:amz:us-east-1:s3", "-XPUT", "-K-", url]
    config = f'user = "{ACCESS_KEY}:{SECRET_KEY}"\nheader = "x-amz-content-sha256: UNSIGNED-PAYLOAD"\n'
    return subprocess.run(command, input=config, text=True, capture_output=True, check=False).returncode == 0


@pytest.fixture(scope="module")
def stack(tmp_path_factory):
    assert [name for _, name in socket.if_nameindex() if name.startswith(("eth", "en", "wl"))] == [], (
        "run `make test-s3`"
    )
    weed = shutil.which("weed")
    assert weed, "SeaweedFS's `weed` is not on PATH: run `make test-s3`"
    folder = tmp_path_factory.mktemp("s3")
    identity = {
        "name": "test",
        "credentials": [{"accessKey": ACCESS_KEY, "secretKey": SECRET_KEY}],
        "actions": ["Admin"],
    }
    (folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
    flags = [
        "-ip=127.0.0.1",
        "-dir=.",
        "-s3",
        "-s3.config=s3.json",
        "-volume.max=40",
        "-master.volumeSizeLimitMB=64",
    ]
    with contextlib.ExitStack() as cleanup:
        log = cleanup.enter_context((folder / "weed.log").open("w"))
        service = cleanup.enter_context(
            subprocess.Popen([weed, "server", *flags], cwd=folder, stdout=log, stderr=log)
        )
        cleanup.callback(service.kill)
        eventually(lambda: signed_put(BUCKET), 120)
        stack = Stack(folder / "stack", env=SETTINGS)
        cleanup.callback(stack.stop)
        yield stack.start()


def objects(tenant):
    """Their contents, read past S3 through the service's own file interface."""
    with httpx.Client(base_url=f"{FILER}/prefix/{tenant.id}/", trust_env=False) as filer:
        listing = filer.get("", headers={"Accept": "application/json"})
        found = (listing.json()["Entries"] or []) if listing.is_success else []
        return [filer.get(Path(entry["FullPath"]).name).content for entry in found]


def test_the_whole_round_in_a_bucket(stack):
    tenant = stack.tenant()
    scope, secret = tenant.scope(), os.urandom(5000)
    scope.sh("head -c 20000000 /dev/urandom > big; seq 20 > text")
    expect(scope.put("/files", params={"path": "/workspace/secret"}, content=secret))
    first, tree = snap(scope), fingerprint(scope)
    assert [item["path"] for item in entries(tenant, first)] == ["big", "secret", "text"]
    assert any(secret in data for data in objects(tenant))
    assert httpx.get(f"{BUCKET}/prefix/{tenant.id}/", trust_env=False).status_code == 403
    assert SECRET_KEY not in Path(f"/proc/{stack.pid('worker')}/environ").read_text()

    child = fork(scope, first)
    assert fingerprint(child) == tree
    child.sh("sed -i s/^2$/two/ text; rm secret")
    scope.sh("echo 21 >> text")
    assert changes(child) == {"text": "modified", "secret": "deleted"}
    expect(merge(scope, child), 200)
    second, merged = snap(scope), fingerprint(scope)
    expect(restore(scope, first), 200)
    assert fingerprint(scope) == tree

    expect(child.delete(), 204)
    expect(scope.delete(), 204)  # its checkpoints have the secret too
    expect(tenant.delete(f"/v1/snapshots/{first['id']}"), 204)
    eventually(lambda: not any(secret[:32] in data for data in objects(tenant)))
    assert fingerprint(fork(scope, second)) == merged
    expect(stack.operator.delete(f"/v1/tenants/{tenant.id}"), 204)
    eventually(lambda: not objects(tenant))


def test_a_wrong_secret_is_reported(stack):
    tenant = stack.tenant()
    scope = tenant.scope()
    scope.sh("touch f")
    path = f"/v1/snapshots/{snap(scope)['id']}/entries"
    with stack.second_server(env={"PADDOCK_STORE_SECRET_KEY": "wrong"}) as server:
        response = httpx.get(server.url + path, headers=tenant.headers, trust_env=False)
    assert "403" in problem(response, 503, "store_unavailable")["detail"]
