"""TLS on every link, between hosts in network namespaces that have no route out."""

import contextlib
import random
import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from chaos.authority import Authority
from chaos.fleet import Fleet
from chaos.network import ROUTER
from fake_guest import frame
from harness import BUILD, PROTOCOL, Scope, eventually, expect, free_port, problem, run
from harness.programs import environment
from paddock_sandbox import Client as SdkClient
from paddock_sandbox.errors import ConfigurationError
from previewing import PORT, Visitor, make_preview
from proxy_client import read_head, read_rest

PLAIN = {"PADDOCK_TLS_CERTIFICATE": None, "PADDOCK_TLS_KEY": None}
WAIVER = {"PADDOCK_ALLOW_PLAINTEXT": "1"}
CONTENT = random.Random(1).randbytes(6 << 20)


@pytest.fixture(scope="module")
def fleet():
    with Fleet(servers=1, workers=1) as fleet:
        yield fleet


@pytest.fixture(scope="module")
def stranger(fleet):
    return Authority(fleet.dir, "stranger")


@pytest.fixture
def scope(fleet):
    fleet.await_ready()
    return fleet.client().scope()


@pytest.fixture(params=["another authority", "another host"])
def wrong_certificate(request, fleet, stranger):
    """Gives a node's settings."""
    if request.param == "another host":
        return lambda node: fleet.authority.serving(ROUTER)
    return lambda node: stranger.serving(node.host.address)


def cli_settings(fleet):
    return {
        "PADDOCK_URL": fleet.servers[0].url,
        "PADDOCK_KEY": fleet.key,
        "PADDOCK_CA_FILE": fleet.authority.file,
    }


def refusal(node, **env):
    """What a second copy of the node says as it refuses to start."""
    state = [f"--state-dir={node.state}-refused"] if hasattr(node, "state") else []
    argv, env = [*node.host.enter, *node.argv, *state], environment(node.env | env)
    done = subprocess.run(argv, env=env, input="", capture_output=True, text=True, timeout=120)
    assert done.returncode in (1, 2), done
    return done.stderr


def test_commands_and_files_pass(scope):
    expect(scope.put("/files", params={"path": "/workspace/big"}, content=CONTENT), 200)
    assert scope.get("/files", params={"path": "/workspace/big"}).content == CONTENT
    assert b"".join(event.bytes for event in scope.stream("cat big") if event.event == "stdout") == CONTENT
    assert expect(scope.post("/files/stat", json={"path": "/workspace/big"}))["size"] == len(CONTENT)


def test_a_link_serves_on_after_an_answer_of_any_size(scope):
    for size in 5000, 20_000, 30_000, 100_000:
        expect(scope.put("/files", params={"path": "/workspace/file"}, content=CONTENT[:size]), 200)
        assert scope.get("/files", params={"path": "/workspace/file"}).content == CONTENT[:size]


def test_a_worker_that_stops_says_so_on_its_idle_links(fleet):
    [worker] = fleet.workers
    [record] = fleet.sql("select url, runtime, capacity, images from paddock.workers")
    with fleet.client(worker.env["PADDOCK_WORKER_KEY"]) as client:
        sync = client.post(
            "/internal/sync", content=frame(record), headers={"Paddock-Protocol": str(PROTOCOL)}
        )
    fleet.await_ready()
    address = worker.host.address
    plain = socket.create_connection((address, httpx.URL(worker.url).port), timeout=60)
    with fleet.authority.context.wrap_socket(plain, server_hostname=address) as link:
        link.sendall(
            f"GET /internal/link HTTP/1.1\r\nHost: worker\r\nAuthorization: Bearer {expect(sync)['token']}\r\n"
            f"Paddock-Protocol: {PROTOCOL}\r\nConnection: Upgrade\r\nUpgrade: paddock-link\r\n\r\n".encode()
        )
        assert read_head(link).startswith("HTTP/1.1 101")
        worker.stop()
        worker.start()
        assert b'"closing":true' in read_rest(link)


def test_the_cli_runs_commands_and_a_tunnel_passes_bytes_and_the_far_end(fleet, scope):
    env, port = cli_settings(fleet), free_port()
    assert run("paddock", "run", "--scope", scope.id, "--", "echo", "hello", env=env).stdout == "hello\n"
    scope.run(f"nc -ll -p 7000 -e sh -c 'head -c {len(CONTENT)} >got; cat got'", background=True)
    eventually(lambda: ":7000 " in scope.sh("netstat -ltn"))
    with forwarding(fleet, scope, 7000, port) as connection:
        connection.sendall(CONTENT)
        assert connection.makefile("rb").read() == CONTENT


def test_a_tunnel_passes_a_half_close(fleet, scope):
    scope.run("nc -ll -p 7000 -e sh -c 'wc -c; echo bye'", background=True)
    eventually(lambda: ":7000 " in scope.sh("netstat -ltn"))
    with forwarding(fleet, scope, 7000, free_port()) as connection:
        connection.sendall(CONTENT)
        connection.shutdown(socket.SHUT_WR)
        assert connection.makefile("rb").read() == b"%d\nbye\n" % len(CONTENT)


def test_a_preview_passes_and_its_url_has_tls(fleet, scope):
    [server] = fleet.servers
    expect(scope.put("/files", params={"path": "/workspace/big"}, content=CONTENT), 200)
    expect(scope.put("/services/web", json={"command": f"httpd -f -p {PORT}", "port": PORT}))
    with server.changed(PADDOCK_PREVIEW_DOMAIN="previews.test"):
        fleet.await_ready()
        url = make_preview(Scope(fleet.client(), scope.record))["url"]
        assert url.startswith("https://") and Visitor(url, server.url).get("/big").content == CONTENT


@contextlib.contextmanager
def forwarding(fleet, scope, remote, local):
    argv = [BUILD / "paddock", "forward", "--scope", scope.id, f"{local}:{remote}"]
    with (
        subprocess.Popen(argv, env=environment(cli_settings(fleet))) as forwarder,
        socket.socket() as connection,
    ):
        try:
            eventually(lambda: connection.connect_ex(("127.0.0.1", local)) == 0)
            connection.settimeout(60)
            yield connection
        finally:
            forwarder.terminate()


def test_clients_and_workers_refuse_a_servers_wrong_certificate(fleet, wrong_certificate):
    [server], [worker] = fleet.servers, fleet.workers
    worker.stop()
    with server.changed(**wrong_certificate(server)):
        eventually(
            lambda: "PADDOCK_CA_FILE" in run("paddock", "scope", "list", env=cli_settings(fleet)).stderr
        )
        seen, logged = fleet.sql("select seen_at from paddock.workers"), len(worker.output())
        worker.start()
        eventually(lambda: "certificate" in worker.output()[logged:])
        assert fleet.sql("select seen_at from paddock.workers") == seen


def assert_worker_is_refused(scope, cause):
    """For a call and for a stream. Each is retried for a while."""
    with ThreadPoolExecutor() as pool:
        call = pool.submit(scope.post, "/commands", json={"command": "touch reached"})
        stream = pool.submit(scope.put, "/files", params={"path": "/workspace/reached"}, content=b"")
    for answer in call, stream:
        assert cause in problem(answer.result(), 503, "worker_unavailable")["detail"]


def test_a_server_refuses_a_workers_wrong_certificate(fleet, scope, wrong_certificate):
    [worker] = fleet.workers
    with worker.changed(**wrong_certificate(worker)):
        fleet.await_ready()
        assert_worker_is_refused(scope, "certificate")
    assert scope.sh("ls") == ""


def test_a_server_refuses_the_databases_wrong_certificate(fleet, stranger):
    [server] = fleet.servers
    url = server.env["PADDOCK_DATABASE_URL"].replace("authority.pem", stranger.file.name)
    with server.changed(PADDOCK_DATABASE_URL=url):
        eventually(lambda: "certificate verify failed" in server.output())
        assert not fleet.is_ready(server)


def test_off_loopback_nothing_listens_in_plaintext(fleet):
    """A worker with no certificate makes its own: see slow/test_enrolment.py."""
    assert "--allow-plaintext" in refusal(fleet.servers[0], **PLAIN)
    for node in fleet.servers + fleet.workers:
        with pytest.raises(httpx.TransportError):
            httpx.get(node.url.replace("https:", "http:"), trust_env=False)


def test_off_loopback_nothing_dials_in_plaintext(fleet, monkeypatch):
    [server], [worker] = fleet.servers, fleet.workers
    url = server.url.replace("https:", "http:")
    assert "--allow-plaintext" in refusal(worker, PADDOCK_SERVER=url)
    assert "PADDOCK_ALLOW_PLAINTEXT" in run("paddock", "scope", "list", env={"PADDOCK_URL": url}).stderr
    with pytest.raises(ConfigurationError, match="PADDOCK_ALLOW_PLAINTEXT"):
        SdkClient(url, fleet.key)
    monkeypatch.setenv("PADDOCK_ALLOW_PLAINTEXT", "1")
    SdkClient(url, fleet.key).close()

    for mode in "disable", "prefer", "require":
        database = fleet.database.url.replace("verify-full", mode)
        assert "sslmode=verify-full" in refusal(server, PADDOCK_DATABASE_URL=database)
        assert "sslmode=verify-full" in refusal(server, PADDOCK_LISTEN_DATABASE_URL=database)
        assert (
            "sslmode=verify-full" in run("paddock", "migrate", env={"PADDOCK_DATABASE_URL": database}).stderr
        )
    assert run("paddock", "migrate", env={"PADDOCK_DATABASE_URL": database} | WAIVER).returncode == 0


def test_a_workers_waiver_is_not_the_servers(fleet, scope):
    [server], [worker] = fleet.servers, fleet.workers
    url = server.url.replace("https:", "http:")
    with worker.changed(**PLAIN, **WAIVER):
        fleet.await_ready()
        assert_worker_is_refused(scope, "--allow-plaintext")
    with server.changed(**PLAIN, **WAIVER), worker.changed(**PLAIN, **WAIVER, PADDOCK_SERVER=url):
        env = cli_settings(fleet) | WAIVER | {"PADDOCK_URL": url}
        eventually(lambda: run("paddock", "run", "--", "echo", "hello", env=env).stdout == "hello\n")
        assert run("paddock", "ls", "/", env=env).returncode == 0
