"""The store in a bucket that fails as S3's manual says it may, and its credentials."""

import tempfile
from pathlib import Path

import pytest

from bucket import ROLE, Bucket
from harness import Client, eventually, expect, free_port, problem, run
from workspaces import entries, restore, snap

KEYS = {
    "PADDOCK_STORE_ACCESS_KEY": "ASIAFIXED",
    "PADDOCK_STORE_SECRET_KEY": "a/secret+",
    "PADDOCK_STORE_SESSION_TOKEN": "a/token+==",
}
NO_KEYS = dict.fromkeys(
    [*KEYS, "AWS_ACCESS_KEY_ID", "AWS_WEB_IDENTITY_TOKEN_FILE", "AWS_SHARED_CREDENTIALS_FILE"], ""
)
WORKS = "the store's bucket works"


def accept_keys(bucket):
    key, secret, token = KEYS.values()
    bucket.keys[key] = secret, token


@pytest.fixture(scope="module")
def bucket():
    with Bucket() as server:
        accept_keys(server)
        yield server


@pytest.fixture(scope="module")
def stack(bucket, module_stack):
    stack = module_stack(env=KEYS | {"PADDOCK_STORE": f"{bucket.url}/bucket/prefix"})
    yield stack
    stack.stop()


@pytest.fixture
def snapshot(scope):
    scope.sh("echo kept > f")
    return snap(scope)


@pytest.fixture
def secret_file():
    """Where a server that has given up root can read it."""
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        Path(folder).chmod(0o755)
        yield Path(folder, "secret")


def test_the_probe_leaves_nothing_and_the_worker_gets_no_key(stack, bucket):
    eventually(lambda: WORKS in stack.log("server"))
    assert not [path for path in bucket.objects if "/probe/" in path]
    environment = Path(f"/proc/{stack.pid('worker')}/environ").read_text()
    assert not [name for name in KEYS if name in environment]


@pytest.mark.parametrize(
    "faults",
    [[(408, None), (429, None)], [(400, "RequestTimeout"), (503, "SlowDown")], [(500, "InternalError")]],
    ids=str,
)
def test_failures_that_pass_are_retried(tenant, scope, bucket, faults):
    scope.sh("echo kept > f")
    bucket.faults = {"PUT": [*faults]}
    made = snap(scope)
    scope.sh("rm f")
    for read in lambda: expect(restore(scope, made), 200), lambda: entries(tenant, made):
        bucket.faults["GET"] = [*faults]
        assert read()
        assert bucket.faults == {"PUT": [], "GET": []}
    assert scope.sh("cat f") == "kept\n"


def test_a_failure_that_lasts_is_not_retried_and_keeps_its_code(tenant, scope, bucket, snapshot):
    # Erasing the packs of earlier tests could use up the faults.
    eventually(lambda: all(tenant.id in path for path in list(bucket.objects)))
    scope.sh("echo newer > f")
    bucket.faults = {"PUT": [(403, "AllAccessDisabled")], "GET": [(403, "InvalidObjectState")]}
    assert "403 AllAccessDisabled" in problem(scope.post("/snapshots"), 503, "store_unavailable")["detail"]
    refusal = problem(tenant.get(f"/v1/snapshots/{snapshot['id']}/entries"), 503, "store_unavailable")
    assert "403 InvalidObjectState" in refusal["detail"]


def test_the_probe_says_what_is_wrong(stack, bucket):
    for env, said in [
        (
            {"PADDOCK_STORE_SECRET_KEY": "mistyped"},
            "403 SignatureDoesNotMatch to a PUT: correct the secret key",
        ),
        ({"PADDOCK_STORE": f"{bucket.url}/missing"}, "404 NoSuchBucket to a PUT: make the bucket"),
    ]:
        with stack.second_server(env=env) as server:
            server.wait_until(lambda server=server, said=said: said in server.output())
        assert not [
            secret for secret in ("mistyped", "a/secret", "token+", "X-Amz") if secret in server.output()
        ]


def test_commands_are_served_while_the_bucket_is_away(stack, tenant, scope):
    port = free_port()
    with stack.second_server(env={"PADDOCK_STORE": f"http://127.0.0.1:{port}/bucket"}) as server:
        server.wait_until(lambda: "snapshots will fail: it cannot be reached" in server.output())
        ran = Client(server.url, tenant.key).post(f"{scope.path}/commands", json={"command": "echo up"})
        assert expect(ran)["stdout"] == "up\n"
        late = Bucket(port)
        accept_keys(late)
        with late:
            server.wait_until(lambda: WORKS in server.output())


def can_read(server, tenant, snapshot):
    with Client(server.url, tenant.key) as client:
        return client.get(f"/v1/snapshots/{snapshot['id']}/entries").is_success


def test_a_credentials_file_is_read_again(stack, tenant, bucket, snapshot, secret_file):
    def write_new_key():
        key, secret, token, _ = bucket.issue("Token").values()
        text = f"[default]\naws_access_key_id = no\n\n[store]\r\n# rotated\naws_access_key_id = {key}\r\n"
        secret_file.write_text(f"{text}aws_secret_access_key={secret}\naws_session_token = {token}\n")
        return key

    first = write_new_key()
    env = NO_KEYS | {"AWS_SHARED_CREDENTIALS_FILE": str(secret_file), "AWS_PROFILE": "store"}
    with stack.second_server(env=env) as server:
        assert can_read(server, tenant, snapshot)
        bucket.keys[first] = None, None
        assert not can_read(server, tenant, snapshot)
        write_new_key()
        eventually(lambda: can_read(server, tenant, snapshot))


@pytest.mark.parametrize("source", ["sts", "container"])
def test_temporary_credentials_are_replaced_before_they_expire(
    stack, tenant, bucket, snapshot, secret_file, source
):
    env = {
        "sts": {"AWS_WEB_IDENTITY_TOKEN_FILE": str(secret_file), "AWS_ROLE_ARN": ROLE},
        "container": {"AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE": str(secret_file)},
    }[source]
    env |= {
        "AWS_ENDPOINT_URL_STS": f"{bucket.url}/sts",
        "AWS_CONTAINER_CREDENTIALS_FULL_URI": f"{bucket.url}/container",
    }
    secret_file.write_text("stale.identity\n")
    bucket.identity, bucket.lifetime, bucket.issued = "fresh.identity+", 3, []
    with stack.second_server(env=NO_KEYS | env) as server:
        said = {"sts": "the answer was 400 InvalidIdentityToken", "container": "the answer was 401"}[source]
        server.wait_until(lambda: said in server.output())
        assert not can_read(server, tenant, snapshot)
        secret_file.write_text("fresh.identity+\n")
        eventually(lambda: bucket.issued)
        bucket.lifetime = 3600
        eventually(lambda: len(bucket.issued) > 1)
        bucket.keys[bucket.issued[0]] = None, None
        eventually(lambda: can_read(server, tenant, snapshot))
    assert not [secret for secret in (".identity", "secret/", "token/") if secret in server.output()]


def test_a_bucket_with_no_credentials_is_refused_at_start(stack):
    env = stack.server_env() | NO_KEYS | {"AWS_CONTAINER_CREDENTIALS_FULL_URI": ""}
    refused = run("paddock-server", "--listen=127.0.0.1:0", env=env)
    assert refused.returncode == 1 and "AWS_WEB_IDENTITY_TOKEN_FILE" in refused.stderr
