"""The proxy's own listener in a sandbox, which takes over from the guest after the first connection."""

import contextlib
import os
import signal
import socket
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import sandboxes
from chaos.network import CLONE_NEWNET, LIBC
from fake_guest import FakeGuest, await_hang_up, frame, receive
from harness import eventually, expect
from origins import Web
from proxy_client import dial, get, get_request, read_response, read_rest, rows

HELLO = "hello from web.test\n"
FETCH = "wget -qO- http://web.test/"
BOTH_SHUT = "09", "0B"  # LAST_ACK and CLOSING, in /proc/net/tcp
NETWORK = {"mode": "allowlist", "allow": ["web.test"], "approval": "deny"}


@pytest.fixture(scope="module")
def stack(module_stack):
    with Web() as web:
        yield module_stack(*web.pins("web.test"))


def proxy_listens(stack, scope):
    table = Path(f"/proc/{sandboxes.record(stack, scope)['pid']}/net/tcp").read_text()
    sockets = {
        f"socket:[{fields[9]}]"
        for fields in map(str.split, table.splitlines())
        if fields[1] == "0C00007F:0C38"
    }
    return sockets & proxy_sockets(stack)


def proxy_sockets(stack):
    found = set()
    for link in Path(f"/proc/{stack.proxy_pid()}/fd").iterdir():
        with contextlib.suppress(FileNotFoundError):  # it has just been closed
            found.add(os.readlink(link))
    return found


def socket_inside(pid):
    """Only the thread that makes it enters the sandbox's network."""

    def make():
        with open(f"/proc/{pid}/ns/net") as network:
            assert LIBC.setns(network.fileno(), CLONE_NEWNET) == 0
        return socket.socket()

    with ThreadPoolExecutor(1) as thread:
        return thread.submit(make).result()


def bring_listener(stack, scope):
    """Gives how many connections that took."""
    made = []

    def connected():
        made.append(get(scope, "web.test"))
        return proxy_listens(stack, scope)

    eventually(connected)
    return len(made)


@pytest.fixture
def scope(tenant):
    return tenant.scope(network=NETWORK)


def test_connections_do_not_need_the_guest(stack, scope):
    bring_listener(stack, scope)
    command = scope.run(f"{FETCH}; until [ -e go ]; do sleep 0.05; done; {FETCH}; {FETCH}", background=True)
    count = "select count(*) as n from reporting.egress where command_id = %s"
    eventually(lambda: stack.sql(count, command["id"])[0]["n"] == 1)
    guest = sandboxes.record(stack, scope)["pid"]
    os.kill(guest, signal.SIGSTOP)
    try:
        with dial(scope) as channel:
            channel.sendall(get_request("web.test").encode())
            assert read_response(channel).text == HELLO
    finally:
        os.kill(guest, signal.SIGCONT)
    scope.sh("touch go")
    assert scope.wait(command)["stdout"] == HELLO * 3


def test_each_connection_is_its_own_commands(stack, scope):
    earlier = bring_listener(stack, scope)
    first = scope.run(f"{FETCH}; {FETCH}; read go; {FETCH}", background=True, open_stdin=True)
    rows(stack, scope, earlier + 2)
    second = scope.run(f"{FETCH}; wget -qO- http://other.test/")
    expect(scope.client.post(f"/v1/commands/{first['id']}/stdin", content=b"\n"), 204)
    assert scope.wait(first)["refusals"] == []
    assert [refusal["host"] for refusal in second["refusals"]] == ["other.test"]
    assert get(scope, "web.test").text == HELLO
    owners = [row["command_id"] for row in rows(stack, scope, earlier + 6)[earlier:]]
    assert owners == [first["id"], first["id"], second["id"], second["id"], first["id"], None]


def test_only_an_interactive_command_asks_a_person(stack, tenant):
    scope = tenant.scope(network={"allow": ["web.test"], "hold_seconds": 0})
    bring_listener(stack, scope)
    for interactive, reason in (False, "not_interactive"), (True, "approval_pending"):
        [refusal] = scope.run("wget -qO- http://other.test/", interactive=interactive)["refusals"]
        assert refusal["reason"] == reason


def test_the_sandboxs_own_addresses_stay_local(stack, scope):
    scope.sh("head -c 3000000 /dev/urandom >page; httpd -p 8000")
    earlier = bring_listener(stack, scope)
    scope.sh("for host in 127.0.0.2 app.localhost; do wget -qO- http://$host:8000/page | cmp - page; done")
    closed = scope.run("wget -qO- http://app.localhost:8001/")
    assert closed["notice"].endswith("nothing in the sandbox listens on that port.")
    assert rows(stack, scope, earlier + 1)[-1]["command_id"] == closed["id"]


def test_a_connection_keeps_its_place_until_its_client_has_read_it(stack, scope):
    """Or else a sandbox could leave any number of closed sockets, with full buffers, for the host to pay for."""
    scope.sh("head -c 200000 /dev/urandom >page; httpd -p 8000")
    bring_listener(stack, scope)
    pid = sandboxes.record(stack, scope)["pid"]

    def ending():
        rows = map(str.split, Path(f"/proc/{pid}/net/tcp").read_text().splitlines())
        return [f"socket:[{row[9]}]" for row in rows if row[1] == "0100007F:0C38" and row[3] in BOTH_SHUT]

    with socket_inside(pid) as client:
        client.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
        client.settimeout(60)
        client.connect(("127.0.0.1", 3128))
        client.sendall(b"CONNECT 127.0.0.2:8000 HTTP/1.1\r\n\r\nGET /page HTTP/1.0\r\n\r\n")
        client.shutdown(socket.SHUT_WR)
        eventually(ending)
        assert get(scope, "web.test").text == HELLO
        held = set(ending()) & proxy_sockets(stack)
        assert held
        assert read_rest(client).endswith(scope.get("/files", params={"path": "/workspace/page"}).content)
    eventually(lambda: not held & proxy_sockets(stack))


def test_it_returns_after_the_proxy_or_the_worker_and_goes_with_the_sandbox(stack, scope):
    bring_listener(stack, scope)
    for harm in stack.harm_proxy, lambda: stack.kill("worker"):
        harm()
        bring_listener(stack, scope)
        assert scope.sh(FETCH) == HELLO
    listener = proxy_listens(stack, scope)
    expect(scope.post("/stop"))
    eventually(lambda: not listener & proxy_sockets(stack))


def test_a_guest_is_not_believed(stack, tenant, new_tenant):
    foreign = new_tenant().scope().run("sleep 600", background=True)
    fake = FakeGuest(stack, tenant)
    link = fake.dial(type="listen")
    eventually(lambda: proxy_listens(stack, fake.scope))
    for claimed in foreign["id"], fake.command["id"]:
        with dial(fake.scope) as channel:
            assert receive(link)["op"] == "owner"
            link.sendall(frame({"type": "owner", "command_id": claimed}))
            channel.sendall(get_request("127.128.0.1").encode())
            assert read_response(channel).refusal == "ip_literal"
    assert [row["command_id"] for row in rows(stack, fake.scope, 2)] == [None, fake.command["id"]]
    link.sendall(frame({"type": "owner", "command_id": fake.command["id"], "sole": True}))
    await_hang_up(link)
    eventually(lambda: not proxy_listens(stack, fake.scope))
    os.kill(fake.record["pid"], signal.SIGCONT)
