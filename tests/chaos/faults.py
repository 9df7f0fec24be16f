"""The faults, and the seeded order in which they come."""

import contextlib
import itertools
import json
import os
import random
import signal
import time
from pathlib import Path
from typing import NamedTuple

from . import greed
from .destruction import destroyed
from .network import ROUTER

# A worker gives a guest 10 s to end a command, a dispatch 10 s to arrive, and a call 30 s to be answered.
LONG_SECONDS = [14, 14, 14, 35]
# The host stays away until its scopes are recovered, or an empty one takes its place at once.
DESTRUCTIONS = "destroy", "replace"


class Fault(NamedTuple):
    kind: str
    targets: tuple


def _clash(one, other):
    if "cut" in (one.kind, other.kind):
        return one.targets == other.targets
    if {one.kind, other.kind} & set(DESTRUCTIONS) and "greed" not in (one.kind, other.kind):
        # A recovery needs a worker that is left, and a stalled snapshot's job may be on either.
        return all(each.targets[0].startswith(("worker", "a snapshot")) for each in (one, other))
    return one.targets[0] == other.targets[0]


def rounds(fleet, seed, count, only=()):
    """Yields (faults that overlap, seconds that they last). Kinds are dealt like cards, so a short run has each."""
    chance = random.Random(seed)
    servers, workers = ([node.name for node in nodes] for nodes in (fleet.servers, fleet.workers))
    alone = [[(name,) for name in group] for group in (servers, workers, ["database"])]
    links = [list(itertools.product(servers, group)) for group in (workers, ["database"], ["clients"])]
    deck = [(kind, group) for kind in ("kill", "pause") for group in alone] + [
        ("cut", group) for group in links
    ]
    deck += [("kill", alone[0]), ("kill", alone[1]), ("restart", alone[0]), ("restart", alone[1])]
    deck += [("fill", alone[1]), ("fill", alone[2]), ("fill", [("store",)])]
    deck += [(kind, alone[1]) for kind in DESTRUCTIONS]
    deck += [("greed", [(kind,)]) for kind in greed.KINDS]
    deck += [
        ("stall", [*itertools.chain(*alone), *((name, "its guests") for name in workers), ("a snapshot",)])
    ]
    assert {kind for kind, _ in deck} >= set(only), f"the kinds are {sorted(dict(deck))}"
    deck, hand = [card for card in deck if card[0] in only or not only], []
    while count:
        faults, size = [], min(count, chance.randint(1, 4))
        while len(faults) < size:
            hand = hand or chance.sample(deck, len(deck))
            fault = Fault(hand[-1][0], chance.choice(hand[-1][1]))
            if any(_clash(fault, other) for other in faults):
                break
            faults.append(fault)
            hand.pop()
        count -= len(faults)
        if any(fault.kind == "stall" for fault in faults):
            yield faults, chance.choice(LONG_SECONDS)
        else:
            yield faults, chance.uniform(0.05, 0.6) if chance.random() < 0.98 else chance.uniform(3, 6)


@contextlib.contextmanager
def _down(node, how):
    node.send(how)
    try:
        yield
    finally:
        node.process.wait(180)
        node.start()


@contextlib.contextmanager
def _paused(node):
    node.send(signal.SIGSTOP)
    try:
        yield
    finally:
        node.send(signal.SIGCONT)


@contextlib.contextmanager
def _stopped(pids):
    with contextlib.ExitStack() as undo:
        for pid in pids:
            with contextlib.suppress(ProcessLookupError):
                undo.callback(os.close, pidfd := os.pidfd_open(pid))
                signal.pidfd_send_signal(pidfd, signal.SIGSTOP)
                undo.callback(_resume, pidfd)
        yield


def _resume(pidfd):
    with contextlib.suppress(ProcessLookupError):
        signal.pidfd_send_signal(pidfd, signal.SIGCONT)


def _guests(worker):
    for record in worker.state.glob("run/*/record.json"):
        with contextlib.suppress(OSError, KeyError):
            pid = json.loads(record.read_text())["pid"]
            if worker.cgroup_prefix in Path(f"/proc/{pid}/cgroup").read_text():
                yield pid


def _snapshot_job(fleet):
    """Waits for one that has its scope's disk mounted, and so its sandbox frozen."""
    deadline = time.monotonic() + 120
    while time.monotonic() < deadline:
        for pid in (worker.process.pid for worker in fleet.workers):
            for child in Path(f"/proc/{pid}/task/{pid}/children").read_text().split():
                if os.path.exists(f"/proc/{child}/root/run/paddock/view/disk"):
                    return int(child)
        time.sleep(0.002)
    raise AssertionError("no snapshot was taken for 120 s")


def _apply(fleet, ledger, fault):
    nodes = {node.name: node for node in fleet.nodes}
    if fault.kind == "cut":
        return fleet.network.cut(
            *(nodes[name].host.address if name in nodes else ROUTER for name in fault.targets)
        )
    name = fault.targets[0]
    if fault.kind == "greed":
        return greed.at_its_worst(fleet, ledger, name)
    if fault.kind in DESTRUCTIONS:
        return destroyed(fleet, ledger, nodes[name], replaced=fault.kind == "replace")
    if fault.kind == "fill":
        return fleet.disks[name].full()
    if name == "a snapshot":
        return _stopped([_snapshot_job(fleet)])
    if "its guests" in fault.targets:
        return _stopped([nodes[name].process.pid, *_guests(nodes[name])])
    if fault.kind in ("pause", "stall"):
        return _paused(nodes[name])
    return _down(nodes[name], signal.SIGKILL if fault.kind == "kill" else signal.SIGTERM)


def _rank(fault):
    """The first two need a fleet that works. A program may not finish stopping until the other faults are over, so
    it is waited for after them. So is a recovery."""
    return (
        fault.kind != "greed",
        fault.targets != ("a snapshot",),
        fault.kind not in DESTRUCTIONS,
        fault.kind != "restart",
    )


def inflict(fleet, ledger, faults, seconds):
    """Applies the faults, ends them, and waits until the clients get on again."""

    def note(fault, began):
        ledger.faults.append((fault, began, time.time()))

    with contextlib.ExitStack() as active:
        for fault in sorted(faults, key=_rank):
            active.callback(note, fault, time.time())
            active.enter_context(_apply(fleet, ledger, fault))
        time.sleep(seconds)
    fleet.database.await_ready()
    before, deadline = ledger.size(), time.monotonic() + 120
    while ledger.size() < before + 1:
        assert time.monotonic() < deadline, f"nothing was acknowledged for 120 s after {faults}"
        time.sleep(0.02)
    for node in fleet.servers + fleet.workers:
        if not node.running:
            ledger.surprises.append(
                f"{node.name} ended with {node.process.returncode}: {node.output()[-300:]}"
            )
            node.start()
