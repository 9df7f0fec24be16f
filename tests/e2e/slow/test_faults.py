"""A short run of the fault harness, faults planted for its checker, and a worker that is cut off."""

import collections
import itertools
import json
import os
import signal
import socket
import time

from chaos import trial
from chaos.checker import Checker
from chaos.clients import ASKED, RULED, Caller, User
from chaos.deck import DECK, KINDS, deal
from chaos.fleet import Fleet
from chaos.network import ROUTER, shell
from chaos.schedule import Schedule
from fleet import checkpoint, save
from harness import Scope, eventually, expect

SEED = 1


def test_a_seed_fixes_the_deal_and_a_long_run_has_many_of_the_slow_faults():
    first, again, other = (list(itertools.islice(deal(seed), 10_000)) for seed in (SEED, SEED, 2))
    assert first == again != other
    kinds = collections.Counter(fault.kind for fault in first)
    assert kinds["stall"] > 30 and kinds["destroy"] + kinds["replace"] > 100 and kinds["greed"] > 100


def test_nothing_is_lost_and_planted_faults_are_found():
    with trial.new_fleet() as fleet:
        ledger = trial.run(fleet, Schedule(SEED, len(DECK)))
        assert sorted({fault.kind for fault, _, _ in ledger.faults}) == KINDS
        checker = Checker(fleet, ledger)
        assert checker.check() == []
        assert checker.files_found["there, after its disk was destroyed"] and checker.setbacks

        expected = plant(fleet, ledger)
        found = Checker(fleet, ledger, patience=0).check()
        assert {violation.partition(":")[0] for violation in found} == expected

        held = fleet.workers[0].state / "held"
        held.write_bytes(bytes(4096))
        device = shell("losetup", "--find", "--show", held).strip()
        try:
            assert f"leaked: loop device {device[5:]}" in Checker(fleet, ledger, patience=0).leaks()
        finally:
            shell("losetup", "--detach", device)
        assert Checker(fleet, ledger).leaks() == []


def plant(fleet, ledger):
    """Does, behind the clients' backs, what a faulty fleet would. Gives the kinds of violation to expect."""
    client = fleet.client()
    scopes = {id: Scope(client, {"id": id}) for id in ledger.scopes}
    command = next(
        each
        for each in ledger.commands
        if each.marker in scopes[each.scope].sh("cat runs; true")
        and scopes[each.scope].wait(vars(each))["stderr"]
    )
    scope = scopes[command.scope]
    scope.run(command.script)
    fleet.sql("delete from paddock.command_events where command_id = %s", command.id)
    command.answered = command.streamed = None

    plant_losses(fleet, ledger)
    fleet.sql("delete from paddock.approvals where id = %s", next(iter(ledger.decisions)))

    expect(client.delete(f"/v1/snapshots/{next(iter(ledger.snapshots))}"), 204)

    name = next(name for name in ASKED if (scope.id, name) not in ledger.allowed_at)
    expect(scope.patch(json={"network": {"mode": "allowlist", "allow": [name]}}), 200)
    eventually(lambda: scope.run(f"wget -qO- http://{name}/{scope.id}", interactive=False)["exit_code"] == 0)
    scope.run("sleep 1000", background=True)

    victim = client.scope()
    doomed = victim.run("sleep 1000", background=True)
    victim.sh("true")
    record = worker_of(fleet, victim).state / "run" / victim.id / "record.json"
    os.kill(json.loads(record.read_text())["pid"], signal.SIGKILL)
    victim.wait(doomed)
    expect(victim.delete(), 204)

    garbled = "update paddock.commands set state = 'failed', error = %s where id = %s"
    fleet.sql(garbled, " (\x7f", scope.run("true")["id"])
    ledger.cut_short[scope.run("true")["id"]] = "timed_out"
    ledger.faults = [each for each in ledger.faults if each[0].kind != "fill" or each[2] < time.time() - 2]
    fleet.sql("""update paddock.tenants set quotas = quotas || '{"max_scopes": 1}'""")
    Caller(fleet, ledger, 0).call("POST", "/v1/scopes", json={"thread_id": "one too many"})
    fleet.sql("""update paddock.tenants set quotas = quotas || '{"max_scopes": null}'""")
    return {
        "lost without cause",
        "wrong end",
        "refused",
        "unexplained",
        "ran twice",
        "wrong outcome",
        "lost although saved",
        "lost in silence",
        "set back without cause",
        "missing snapshot",
        "missing decision",
        "connected without leave",
        "stuck",
    }


def plant_losses(fleet, ledger):
    """One scope is rolled back with no word. The other says that it is saved, and then that it has lost that."""
    user, client = User(fleet, ledger, 0), fleet.client()
    silent, boastful = (Scope(client, {"id": id}) for id in ledger.quiet_scopes[1:3])
    before = {scope: checkpoint(scope) for scope in (silent, boastful)}
    for scope in before:
        user.upload(scope.id, "/tmp/planted", b"acknowledged")
    expect(silent.post("/restore", json={"checkpoint_id": before[silent]["id"]}))

    save(boastful)
    user.look_at_checkpoints()
    ledger.saved = [each for each in ledger.saved if each.disk != silent.id]
    fleet.sql(
        """update paddock.disks set checkpoint_id = %s, state = 'missing', changed_at = %s where id = %s""",
        before[boastful]["id"],
        before[boastful]["taken_at"],
        boastful.id,
    )
    assert expect(boastful.post("/recover"))["lost_since"]


def test_silence_ends_connections_under_grants_and_frees_a_sandbox_from_a_vanished_client():
    """Both take half a minute, so they share the wait."""
    with Fleet(servers=1, workers=2, pins=[RULED, ASKED[0]]) as fleet:
        client, [server] = fleet.client(), fleet.servers
        granted = client.scope(network={"mode": "allowlist", "allow": [RULED]})
        for name in RULED, ASKED[0]:
            granted.run(f"wget -qO- http://{name}/hold", background=True)
        [approval] = eventually(lambda: expect(client.get("/v1/approvals?state=pending"))["items"])
        expect(client.post(f"/v1/approvals/{approval['id']}/decision", json={"decision": "allow_sandbox"}))
        eventually(lambda: len(fleet.origin.visits) == 2)

        tunnelled = client.scope()
        tunnelled.run("nc -ll -p 7000 -e cat", background=True)
        eventually(lambda: ":7000 " in tunnelled.sh("netstat -ltn"))
        worker = worker_of(fleet, granted)
        assert worker is not worker_of(fleet, tunnelled)

        def is_busy():
            return fleet.sql("select busy from paddock.sandboxes where scope_id = %s", tunnelled.id)[0][
                "busy"
            ]

        with tunnel(fleet, tunnelled, 7000):
            eventually(is_busy)
            with (
                fleet.network.cut(ROUTER, server.host.address),
                fleet.network.cut(worker.host.address, server.host.address),
            ):
                eventually(lambda: fleet.origin.ended, 180)
                eventually(lambda: not is_busy(), 180)
                assert fleet.origin.ended == [ASKED[0]]  # what rests on a rule goes on

        fleet.await_ready()
        eventually(lambda: granted.run(f"wget -qO- http://{ASKED[0]}/again")["stdout"] == "hello\n")


def worker_of(fleet, scope):
    query = (
        "select name from paddock.workers w join paddock.sandboxes on worker_id = w.id where scope_id = %s"
    )
    return next(node for node in fleet.workers if [{"name": node.name}] == fleet.sql(query, scope.id))


def tunnel(fleet, scope, port):
    address = fleet.servers[0].host.address
    connection = fleet.authority.context.wrap_socket(
        socket.create_connection((address, 7420)), server_hostname=address
    )
    connection.sendall(
        f"GET {scope.path}/ports/{port} HTTP/1.1\r\nHost: test\r\nAuthorization: Bearer {fleet.key}\r\n"
        "Connection: Upgrade\r\nUpgrade: paddock-tunnel\r\n\r\n".encode()
    )
    assert connection.recv(4096).startswith(b"HTTP/1.1 101")
    return connection
