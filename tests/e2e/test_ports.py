"""Tunnels to a port on a sandbox's loopback."""

import contextlib
import random
import socket
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlsplit

from harness import eventually, expect, problem

UPGRADE = {"Connection": "Upgrade", "Upgrade": "paddock-tunnel"}


def serve(scope, command, port):
    scope.run(command, background=True)
    eventually(lambda: f":{port} " in scope.sh("netstat -ltn"))


def tunnel(stack, key, scope, port, early=b""):
    url = urlsplit(stack.url)
    connection = socket.create_connection((url.hostname, url.port), timeout=30)
    headers = {"Host": "test", "Authorization": f"Bearer {key}", **UPGRADE}
    lines = [
        f"GET {scope.path}/ports/{port} HTTP/1.1",
        *(f"{name}: {value}" for name, value in headers.items()),
    ]
    connection.sendall("\r\n".join([*lines, "", ""]).encode() + early)
    head = b""
    while not head.endswith(b"\r\n\r\n") and (byte := connection.recv(1)):
        head += byte
    assert head.startswith(b"HTTP/1.1 101"), head
    return connection


def read_to_end(connection):
    with connection.makefile("rb") as stream:
        return stream.read()


def test_a_web_server_in_the_sandbox_answers(stack, tenant, scope):
    scope.sh("echo hello > index.html")
    serve(scope, "httpd -f -p 127.0.0.1:8000", 8000)
    with tunnel(stack, tenant.key, scope, 8000, early=b"GET / HTTP/1.0\r\n\r\n") as connection:
        assert read_to_end(connection).endswith(b"\r\n\r\nhello\n")
    problem(tenant.scope().get("/ports/8000", headers=UPGRADE), 409, "conflict")


def test_bytes_and_half_closes_pass_both_ways(stack, tenant, scope):
    serve(scope, "nc -l -p 7000 -e sh -c 'cat; echo bye'", 7000)
    content = random.Random(1).randbytes(8 << 20)
    with tunnel(stack, tenant.key, scope, 7000) as connection, ThreadPoolExecutor() as pool:
        echoed = pool.submit(read_to_end, connection)
        connection.sendall(content)
        connection.shutdown(socket.SHUT_WR)
        assert echoed.result() == content + b"bye\n"


def test_refusals(tenant, scope):
    problem(scope.get("/ports/8000"), 400, "invalid_request")
    for port in ("0", "65536", "http"):
        assert scope.get(f"/ports/{port}", headers=UPGRADE).status_code in (400, 404)
    problem(tenant.with_key(role="viewer").get(f"{scope.path}/ports/8000", headers=UPGRADE), 403, "forbidden")


def test_a_tunnel_ends_with_its_key_or_its_sandbox(stack, tenant, scope):
    serve(scope, "nc -ll -p 7000 -e cat", 7000)
    key = tenant.post("/v1/keys", json={"role": "agent"}).json()
    with tunnel(stack, key["key"], scope, 7000) as revoked, tunnel(stack, tenant.key, scope, 7000) as other:
        tenant.delete(f"/v1/keys/{key['id']}").raise_for_status()
        assert read_to_end(revoked) == b""
        other.sendall(b"x")
        assert other.recv(1) == b"x"
        scope.post("/stop").raise_for_status()
        assert read_to_end(other) == b""


def test_an_open_tunnel_holds_the_sandbox_up(stack, tenant):
    held, idle = tenant.scope(), tenant.scope(idle_seconds=1)
    held.sh("nc -ll -p 7000 -e cat > /dev/null 2>&1 &")
    eventually(lambda: ":7000 " in held.sh("netstat -ltn"))
    with tunnel(stack, tenant.key, held, 7000) as connection:
        tenant.patch(held.path, json={"idle_seconds": 1}).raise_for_status()
        idle.sh("true")
        eventually(lambda: idle.get("").json()["sandbox"]["state"] == "stopped")
        connection.sendall(b"x")
        assert connection.recv(1) == b"x"
    eventually(lambda: held.get("").json()["sandbox"]["asleep"])


def test_idle_tunnels_hold_up_no_file_call_and_start_no_process(stack, tenant, scope):
    serve(scope, "nc -ll -p 7000 -e cat", 7000)
    with contextlib.ExitStack() as held:
        for _ in range(70):
            connection = held.enter_context(tunnel(stack, tenant.key, scope, 7000, early=b"x"))
            assert connection.recv(1) == b"x"
        assert int(scope.sh("ps -o comm | grep -cvw -e cat -e nc")) < 10
        expect(scope.post("/files/stat", json={"path": "/workspace"}))
