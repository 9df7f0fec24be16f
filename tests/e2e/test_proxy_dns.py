"""Resolution and the address guard. The stack, its name server and every address that a name leads to are in a
network namespace of this file's own, which has no route out."""

import contextlib
import ctypes
import os
import subprocess
import threading
from pathlib import Path

import pytest

from harness import eventually, expect
from origins import Dns, Web
from proxy_client import dial, get, get_request, read_response, rows
from receiver import Receiver, announce, attempts, subscribe

CLONE_NEWNET = 0x40000000
A, AAAA = 1, 28
# These only look public, private and so on. Each has a local route in the namespace, but belongs to no interface.
PUBLIC, PUBLIC_SIX, CLOSED, FLEET, NAME_SERVER = "11.0.0.1", "2a00::1", "11.0.0.2", "11.9.0.1", "11.0.0.53"
WORKER, WORKER_SIX = "11.0.0.9", "2a00::9"  # on an interface that leads nowhere, as a host's own address is
BALANCER = "11.1.0.10"  # within a prefix on the loopback interface, as with direct server return
INTERNAL = [
    "10.7.7.7",
    "172.16.7.7",
    "192.168.7.7",
    "100.64.7.7",
    "169.254.7.7",
    "fd07::7",
    "64:ff9b::a07:707",
]


@pytest.fixture(scope="module")
def namespace():
    """Moves this thread, and so every thread and process that it starts."""
    libc = ctypes.CDLL(None, use_errno=True)
    with open("/proc/thread-self/ns/net") as outside:
        assert libc.unshare(CLONE_NEWNET) == 0, os.strerror(ctypes.get_errno())
        try:
            addresses = [PUBLIC, PUBLIC_SIX, CLOSED, FLEET, NAME_SERVER, *INTERNAL]
            Path("/proc/sys/net/ipv6/ip_nonlocal_bind").write_text("1")
            script = "link set lo up\n" + "".join(f"route add local {a} dev lo\n" for a in addresses)
            script += "address add 11.1.0.1/24 dev lo\n"
            script += f"link add own type veth peer name other\naddress add {WORKER} dev own\n"
            script += f"address add {WORKER_SIX} dev own nodad\n"
            subprocess.run(["ip", "-batch", "-"], input=script, text=True, check=True)
            assert subprocess.check_output(["ip", "route"]) == b""
            yield
        finally:
            assert libc.setns(outside.fileno(), CLONE_NEWNET) == 0


@pytest.fixture(scope="module")
def dns(namespace):
    with Dns((NAME_SERVER, 53), tcp=True) as server:
        yield server


@pytest.fixture(scope="module")
def public(namespace):
    with Web((PUBLIC, 80)) as server, Web((PUBLIC_SIX, 80)):
        yield server


@pytest.fixture(scope="module")
def forbidden(namespace):
    """Listens on every address that no sandbox may reach, and fails if one did."""
    with contextlib.ExitStack() as cleanup:
        servers = [
            cleanup.enter_context(Web((address, 80))) for address in [*INTERNAL, FLEET, "127.0.0.1", "::1"]
        ]
        yield
        assert [server.server_address for server in servers if server.connections] == []


@pytest.fixture(scope="module")
def stack(dns, public, forbidden, module_stack, tmp_path_factory):
    resolv_conf = tmp_path_factory.mktemp("dns") / "resolv.conf"
    resolv_conf.write_text(f"search corp.test\noptions ndots:5\nnameserver {NAME_SERVER}\n")
    stack = module_stack(env={"PADDOCK_RESOLV_CONF": resolv_conf, "PADDOCK_BLOCKS": "11.9.0.0/16"})
    yield stack
    stack.stop()


@pytest.fixture
def scope(tenant):
    return tenant.scope(network={"mode": "open"})


def test_public_names_are_reached(stack, scope, dns):
    dns.zone |= {"four.test": [PUBLIC], "six.test": [PUBLIC_SIX], "second.test": [CLOSED, PUBLIC]}
    for name in "four.test", "six.test", "second.test":
        assert get(scope, name).text == f"hello from {name}\n"
    found = [(row["reason"], row["address"]) for row in rows(stack, scope, 3)]
    assert found == [("open", PUBLIC), ("open", PUBLIC_SIX), ("open", PUBLIC)]


def test_one_answer_that_is_not_public_refuses_the_name(tenant, dns, public):
    scope, before = (
        tenant.scope(network={"mode": "allowlist", "allow": ["bad.test", "localhost"]}),
        public.connections,
    )
    for address in [*INTERNAL, "127.0.0.1", "::1", "::ffff:10.7.7.7", FLEET, WORKER, WORKER_SIX, BALANCER]:
        for answers in [address], [PUBLIC] * 5 + [address, PUBLIC_SIX]:
            dns.zone["bad.test"] = answers
            refused = get(scope, "bad.test")
            assert (refused.status, refused.refusal) == (
                403,
                "blocked_address" if address in (FLEET, WORKER, WORKER_SIX, BALANCER) else "private_address",
            )
            assert address not in refused.text
    assert get(scope, "localhost").refusal == "private_address"
    assert public.connections == before


def test_a_name_that_rebinds_is_resolved_once_for_each_connection(scope, dns):
    answers = iter([PUBLIC])
    dns.zone["rebind.test"] = lambda kind: [next(answers, INTERNAL[0])] if kind == A else []
    assert get(scope, "rebind.test").status == 200
    assert sorted(kind for name, kind in dns.asked if name == "rebind.test") == [A, AAAA]
    assert get(scope, "rebind.test").refusal == "private_address"


def test_large_answers_come_by_edns_or_tcp_and_are_checked_to_their_end(scope, dns):
    for count, transport in (60, "udp"), (2000, "tcp"):
        name = f"{transport}.test"
        dns.zone[name] = [PUBLIC] * count
        assert get(scope, name).status == 200
        assert ((name, A) in dns.over_tcp) == (transport == "tcp")
        dns.zone[name] = [PUBLIC] * count + [INTERNAL[0]]
        assert get(scope, name).refusal == "private_address"


def test_a_cached_answer_is_checked_again(scope, dns):
    dns.zone |= {"kept.test": [PUBLIC], "kept-bad.test": [PUBLIC, "fd07::7"]}
    dns.ttls |= {"kept.test": 60, "kept-bad.test": 60}
    for _ in range(2):
        assert get(scope, "kept.test").status == 200
        assert get(scope, "kept-bad.test").refusal == "private_address"
    assert (dns.asked.count(("kept.test", A)), dns.asked.count(("kept-bad.test", A))) == (1, 1)


def test_search_domains_play_no_part(scope, dns):
    dns.zone["wiki.corp.test"] = [PUBLIC]
    missing = get(scope, "wiki")
    assert (missing.status, missing.refusal) == (502, "name_not_found")
    assert {name for name, _ in dns.asked if "wiki" in name} == {"wiki"}


def test_an_approval_comes_before_the_lookup_and_does_not_beat_the_guard(tenant, dns):
    dns.zone["approved.test"] = [INTERNAL[0]]
    with dial(tenant.scope()) as channel:
        channel.sendall(get_request("approved.test").encode())
        [approval] = expect(tenant.get("/v1/approvals?state=pending&wait=30"))["items"]
        assert ("approved.test", A) not in dns.asked
        expect(tenant.post(f"/v1/approvals/{approval['id']}/decision", json={"decision": "allow_sandbox"}))
        assert read_response(channel).refusal == "private_address"


def test_a_slow_lookup_holds_up_nothing_else(scope, dns):
    released = threading.Event()
    dns.zone |= {"slow.test": lambda _: [PUBLIC] * released.wait(60), "quick.test": [PUBLIC]}
    with dial(scope) as slow, dial(scope) as cancelled:
        slow.sendall(get_request("slow.test").encode())
        cancelled.sendall(get_request("slow.test:81").encode())
        eventually(lambda: dns.asked.count(("slow.test", A)) >= 2)
        assert get(scope, "quick.test").status == 200
        expect(scope.patch(json={"network": {"deny": ["slow.test:81"]}}))
        assert read_response(cancelled).refusal == "denied_by_rule"
        released.set()
        assert read_response(slow).status == 200


def test_a_program_that_ignores_the_proxy_reaches_no_address_and_no_name_server(scope, dns, public):
    dns.zone["direct.test"], before = [PUBLIC], public.connections
    assert "unreachable" in scope.run(f"wget -Y off -qO- http://{PUBLIC}/")["stderr"]
    assert scope.run(f"nslookup direct.test {NAME_SERVER}")["exit_code"] != 0
    assert ("direct.test", A) not in dns.asked
    assert public.connections == before
    assert scope.sh("wget -Y off -qO- http://direct.test/") == "hello from direct.test\n"


def test_a_name_server_that_does_not_know_edns_still_serves(stack, scope, dns):
    dns.zone["old.test"], dns.knows_edns = [PUBLIC_SIX], False
    try:
        assert get(scope, "old.test").status == 200
    finally:
        dns.knows_edns = True
        stack.kill("worker")  # it would go on without EDNS


def test_each_delivery_of_a_webhook_is_judged_as_a_connection_is(tenant, dns):
    refused = dict.fromkeys([FLEET, WORKER, BALANCER], "blocked_address") | dict.fromkeys(
        INTERNAL, "private_address"
    )
    dns.zone |= {f"hook{n}.test": [PUBLIC, address] for n, address in enumerate(refused)}
    dns.zone |= {"moving.test": [CLOSED, PUBLIC], "hook-six.test": [PUBLIC_SIX]}
    with Receiver((PUBLIC, 0)) as receiver:
        hooks = [subscribe(tenant, f"http://hook{n}.test/") for n in range(len(refused))]
        six, moving = (
            subscribe(tenant, "http://hook-six.test/"),
            subscribe(tenant, f"http://moving.test:{receiver.port}/"),
        )
        announce(tenant, "a")
        errors = [
            eventually(lambda hook=hook: attempts(tenant, hook))[0]["error"] for hook in [*hooks, six, moving]
        ]
        assert errors == [*refused.values(), None, None]
        dns.zone["moving.test"] = ["127.0.0.1"]
        announce(tenant, "b")
        assert eventually(lambda: attempts(tenant, moving)[1:])[0]["error"] == "private_address"
        assert receiver.names("/") == ["a"]
