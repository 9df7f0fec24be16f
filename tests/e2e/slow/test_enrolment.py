"""A host that is given only an enrolment token and the servers' authority becomes a worker."""

import contextlib
import hashlib
import json
import signal
import socket
import ssl
import uuid

import httpx
import pytest

from chaos.fleet import Fleet
from chaos.network import shell
from chaos.nodes import Node
from fake_guest import frame
from harness import BUILD, eventually, expect, problem, run
from harness.programs import PROTOCOL
from proxy_client import read_head

TOKENS = "/v1/enrolment-tokens"


@pytest.fixture(scope="module")
def fleet():
    """Its one worker has a key and a certificate from the operator."""
    with Fleet(servers=1, workers=1) as fleet:
        yield fleet


@pytest.fixture
def operator(fleet):
    with fleet.client(fleet.operator_key) as client:
        yield client


@pytest.fixture
def token(operator):
    return expect(operator.post(TOKENS, json={"name": "nodes"}), 201)


@pytest.fixture
def new_host(fleet, operator):
    """Starts a worker that is so roomy that it gets every new scope."""

    def start(token, name, **more):
        host, state = fleet.network.host(), fleet.dir / uuid.uuid4().hex
        env = {
            "PADDOCK_ENROLMENT_TOKEN": f" {token}\r\n",
            "PADDOCK_WORKER_NAME": name,
            "PADDOCK_SERVER": fleet.servers[0].url,
            "PADDOCK_CA_FILE": fleet.authority.file,
            "PADDOCK_LISTEN": f"{host.address}:7421",
        } | more
        argv = [BUILD / "paddock-worker", f"--state-dir={state}", "--capacity=3000", "--pool=0"]
        node = Node(state.name, host, fleet.dir, argv, env)
        node.url, node.state = f"https://{host.address}:7421", state
        cleanup.callback(remove, node)
        return fleet.add(node)

    def remove(node):
        assert node.stop() == 0
        shell(*node.argv, "--stop-sandboxes")
        if worker := record(operator, node):
            expect(operator.delete(f"/v1/workers/{worker['id']}"), 204)

    with contextlib.ExitStack() as cleanup:
        yield start


def workers(operator):
    return expect(operator.get("/v1/workers"))["items"]


def record(operator, node):
    return next((worker for worker in workers(operator) if worker["url"] == node.url), None)


def joined(operator, node):
    return eventually(lambda: (worker := record(operator, node)) and worker["images"] and worker, 180)


@contextlib.contextmanager
def logging(node, text):
    """After the block, waits for the node to have logged this once more."""
    logged = len(node.output())
    yield
    eventually(lambda: text in node.output()[logged:])


def await_sync(operator, node):
    """For a worker that was just restarted. The first to arrive may be from before that."""
    for _ in range(2):
        seen = (record(operator, node) or {}).get("seen_at")
        eventually(lambda seen=seen: (worker := record(operator, node)) and worker["seen_at"] != seen)


def enrol(fleet, token, **body):
    return post(fleet, "enrol", token, body)


def post(fleet, route, token, body):
    headers = {"Paddock-Protocol": str(PROTOCOL)} | ({"Authorization": f"Bearer {token}"} if token else {})
    return httpx.post(
        f"{fleet.servers[0].url}/internal/{route}",
        content=frame(body),
        headers=headers,
        verify=fleet.authority.context,
        trust_env=False,
    )


def test_a_host_joins_serves_and_is_the_same_worker_after_a_restart(fleet, operator, token, new_host):
    node = new_host(token["key"], "Node-A.example")
    worker = joined(operator, node)
    assert (worker["name"], worker["enrolment_token_id"]) == ("node-a.example", token["id"])
    served = ssl.PEM_cert_to_DER_cert(ssl.get_server_certificate((node.host.address, 7421)))
    assert worker["certificate_sha256"] == hashlib.sha256(served).hexdigest()
    [row] = fleet.sql("select * from paddock.audit where resource = %s", f"/v1/workers/{worker['id']}")
    assert (row["operation"], str(row["key_id"])) == ("worker_enrol", token["id"])

    scope = fleet.client().scope()
    expect(scope.put("/files", params={"path": "/workspace/file"}, content=b"kept"))
    assert scope.sh("cat file") == "kept"
    assert record(operator, node)["sandboxes"] == 1
    key = (node.state / "worker.key").read_text()
    assert all((node.state / name).stat().st_mode & 0o077 == 0 for name in ("worker.key", "tls.pem"))
    assert all(secret not in each.output() for secret in (key, token["key"]) for each in fleet.nodes)

    expect(operator.delete(f"{TOKENS}/{token['id']}"), 204)
    node.stop(signal.SIGKILL)
    del node.env["PADDOCK_ENROLMENT_TOKEN"]
    with logging(node, "in touch with a server"):
        node.start()
    assert scope.sh("cat file") == "kept"
    again = record(operator, node)
    assert (again["id"], again["certificate_sha256"]) == (worker["id"], worker["certificate_sha256"])
    expect(scope.delete())


def test_a_server_accepts_only_the_certificate_that_the_worker_announced(fleet, operator, token, new_host):
    """The other one is valid for the address, and signed by the authority that the server trusts."""
    node = new_host(token["key"], "announced")
    worker = joined(operator, node)
    scope = fleet.client().scope()
    scope.sh("true")
    fleet.sql("""
        create function public.keep() returns trigger language plpgsql as
            'begin new.certificate_sha256 := old.certificate_sha256; return new; end';
        create trigger keep before update on paddock.workers for each row execute function public.keep()""")
    with node.changed(**fleet.authority.serving(node.host.address)):
        await_sync(operator, node)
        refused = problem(
            scope.post("/commands", json={"command": "touch reached"}), 503, "worker_unavailable"
        )
        assert "not the one that it announced" in refused["detail"]
        fleet.sql("drop function public.keep cascade")
        eventually(lambda: record(operator, node)["certificate_sha256"] is None)
        assert scope.sh("ls") == ""
        node.stop()
        (node.state / "tls.pem").unlink()
    eventually(
        lambda: record(operator, node)["certificate_sha256"] not in (None, worker["certificate_sha256"])
    )
    assert scope.sh("echo renewed") == "renewed\n"
    expect(scope.delete())


def test_a_token_neither_takes_over_a_worker_nor_undoes_a_revocation(fleet, operator, token, new_host):
    node = new_host(token["key"], "worker-1")
    worker = joined(operator, node)
    assert worker["name"] == f"worker-1-{worker['id'][:8]}"
    first = record(operator, fleet.workers[0])
    assert (first["name"], first["certificate_sha256"]) == ("worker-1", None)
    eventually(lambda: record(operator, fleet.workers[0])["seen_at"] != first["seen_at"])

    expect(operator.delete(f"/v1/workers/{worker['id']}"), 204)
    node.stop()
    count = len(workers(operator))
    with logging(node, "revoked"):
        node.start()
    assert len(workers(operator)) == count and record(operator, node)["state"] == "revoked"


def test_only_a_live_token_enrols_and_it_opens_nothing_else(fleet, operator, token, new_host):
    good = {"name": "by-hand", "key_hash": "a" * 64}
    count = len(workers(operator))
    for key in None, fleet.key, fleet.operator_key, fleet.workers[0].env["PADDOCK_WORKER_KEY"]:
        problem(enrol(fleet, key, **good), 401, "unauthenticated")
    for change in {"name": "a b"}, {"name": "a" * 120}, {"name": 1}, {"name": "a" * 2000}, {"key_hash": "xy"}:
        problem(enrol(fleet, token["key"], **good | change), 400, "invalid_request")
    with fleet.client(token["key"]) as holder:
        problem(holder.get("/v1/workers"), 401, "unauthenticated")
        assert holder.send(holder.build_request("POST", "/internal/sync")).status_code == 401
    assert len(workers(operator)) == count

    made = enrol(fleet, token["key"], **good).json()
    assert enrol(fleet, token["key"], **good).json() == made and made["name"] == "by-hand"
    expect(operator.delete(f"/v1/workers/{made['id']}"), 204)

    fleet.sql("update paddock.enrolment_tokens set expires_at = now() where id = %s", token["id"])
    # The refusal is logged although another failure came first.
    node = new_host(token["key"], "late", PADDOCK_SERVER=f"http://127.0.0.1:1,{fleet.servers[0].url}")
    eventually(lambda: "unknown, deleted or expired" in node.output())
    assert len(workers(operator)) == count + 1
    fleet.sql("update paddock.enrolment_tokens set expires_at = null where id = %s", token["id"])
    assert joined(operator, node)["name"] == "late"


def test_the_operator_manages_tokens(fleet, operator):
    env = {
        "PADDOCK_URL": fleet.servers[0].url,
        "PADDOCK_OPERATOR_KEY": fleet.operator_key,
        "PADDOCK_CA_FILE": fleet.authority.file,
    }

    def cli(*args):
        done = run("paddock", "enrolment-token", *args, env=env)
        assert done.returncode == 0, done.stderr
        return done.stdout

    made = json.loads(cli("create", "Spare", "--expires-at=2099-01-01T00:00:00Z", "--json"))
    key = made.pop("key")
    assert made["name"] == "spare" and json.loads(cli("get", made["id"], "--json")) == made
    assert made["id"] in cli("list")
    cli("delete", made["id"])
    problem(operator.get(f"{TOKENS}/{made['id']}"), 404, "not_found")
    problem(enrol(fleet, key, name="late", key_hash="b" * 64), 401, "unauthenticated")

    once = {"json": {"name": "once"}, "headers": {"Idempotency-Key": "once"}}
    first = expect(operator.post(TOKENS, **once), 201)
    assert first.pop("key") and expect(operator.post(TOKENS, **once)) == first
    problem(
        operator.post(TOKENS, json={"name": "old", "expires_at": "2001-01-01T00:00:00Z"}),
        400,
        "invalid_request",
    )


def test_a_worker_says_what_it_lacks(tmp_path):
    flags = [f"--state-dir={tmp_path}", "--server=http://127.0.0.1:1"]
    assert "PADDOCK_ENROLMENT_TOKEN" in run("paddock-worker", *flags).stderr
    for name in "a b", "-a", "a" * 120:
        done = run("paddock-worker", *flags, f"--name={name}", env={"PADDOCK_ENROLMENT_TOKEN": "x"})
        assert done.returncode == 2 and "--name" in done.stderr


@contextlib.contextmanager
def open_link(node, token):
    """Gives a function that pokes the worker on one link, and returns the head of its answer."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    with context.wrap_socket(socket.create_connection((node.host.address, 7421), timeout=60)) as link:
        link.sendall(
            f"GET /internal/link HTTP/1.1\r\nHost: worker\r\nAuthorization: Bearer {token}\r\n"
            f"Paddock-Protocol: {PROTOCOL}\r\nConnection: Upgrade\r\nUpgrade: paddock-link\r\n\r\n".encode()
        )
        assert read_head(link).startswith("HTTP/1.1 101")

        def poke():
            link.sendall(frame({"route": "/poke", "body": {}}))
            return json.loads(answers.read(int.from_bytes(answers.read(8)[:4], "big")))

        with link.makefile("rb") as answers:
            yield poke


def test_a_new_key_shuts_out_whoever_had_the_old_one(fleet, operator, token, new_host):
    node = new_host(token["key"], "rekeyed")
    worker = joined(operator, node)
    old_key = (node.state / "worker.key").read_text()
    sync = {"url": node.url, "capacity": 3000, "certificate_sha256": worker["certificate_sha256"]}
    old_token = post(fleet, "sync", old_key, sync | {"images": worker["images"]}).json()["token"]

    def status_with_old_token():
        """A worker says 404 for this path only to a caller that it accepts."""
        headers = {"Paddock-Protocol": str(PROTOCOL), "Authorization": f"Bearer {old_token}"}
        return httpx.get(f"{node.url}/other", headers=headers, verify=False, trust_env=False).status_code

    assert status_with_old_token() == 404
    with open_link(node, old_token) as poke:
        assert poke() == {}
        new_key = expect(operator.post(f"/v1/workers/{worker['id']}/keys"), 201)["key"]
        eventually(lambda: status_with_old_token() == 503)
        assert "worker_unavailable" in json.dumps(poke())
    with node.changed(PADDOCK_WORKER_KEY=new_key):
        await_sync(operator, node)
        assert status_with_old_token() == 401
        scope = fleet.client().scope()
        assert scope.sh("echo hello") == "hello\n" and record(operator, node)["sandboxes"] == 1
        expect(scope.delete())
        logged = len(node.output())
    eventually(lambda: "revoked" in node.output()[logged:])


def pokes(fleet, worker):
    """What a server would be told to call, to give this worker an order."""
    query = "select paddock.poke(%s), current_setting('paddock.effects', true) as effects"
    return (fleet.sql(query, worker["id"])[0]["effects"] or "").split()


@pytest.fixture
def by_hand(operator):
    """A worker that the test itself speaks for. It has no image, so it gets no scope."""
    worker = expect(operator.post("/v1/workers", json={"name": uuid.uuid4().hex}), 201)
    yield worker
    expect(operator.delete(f"/v1/workers/{worker['id']}"), 204)


@pytest.mark.parametrize("method, path", [("POST", "/keys"), ("DELETE", "")], ids=["rekey", "revoke"])
def test_servers_do_not_call_the_address_that_an_ended_key_announced(fleet, operator, by_hand, method, path):
    """A call would take the new key's token there, or a scope's policy with its secrets."""
    sync = {"url": "https://127.0.0.1:1/", "capacity": 1, "certificate_sha256": "c" * 64}
    assert post(fleet, "sync", by_hand["key"], sync).is_success
    [poke] = pokes(fleet, by_hand)
    assert poke.endswith(f":https://127.0.0.1:1#{'c' * 64}")

    assert operator.request(method, f"/v1/workers/{by_hand['id']}{path}").is_success
    assert post(fleet, "sync", by_hand["key"], sync).status_code == 401
    assert pokes(fleet, by_hand) == []
    query = """select paddock.worker_address(id) ->> 'url' as url, paddock.takes_scopes(w)
               from paddock.workers w where id = %s"""
    assert fleet.sql(query, by_hand["id"]) == [{"url": None, "takes_scopes": False}]


def test_an_address_that_would_lose_its_certificate_is_refused(fleet, by_hand):
    good = "https://127.0.0.1:1"
    for url in f"{good} scope:other", f"{good}#", "http://127.0.0.1:1", f"{good}/{'a' * 2048}":
        sync = {"url": url, "capacity": 1, "certificate_sha256": "c" * 64}
        assert "--url" in problem(post(fleet, "sync", by_hand["key"], sync), 400, "invalid_request")["detail"]
    assert pokes(fleet, by_hand) == []
