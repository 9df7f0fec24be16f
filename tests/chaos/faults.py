"""The faults, and the seeded order in which they come."""

import contextlib
import itertools
import random
import signal
import socket
import time
from typing import NamedTuple
from urllib.parse import urlsplit

from harness import eventually

from .network import ROUTER


class Fault(NamedTuple):
    kind: str
    targets: tuple


def rounds(fleet, seed, count):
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
    hand = []
    while count:
        faults, size = [], min(count, chance.randint(1, 4))
        while len(faults) < size:
            hand = hand or chance.sample(deck, len(deck))
            fault = Fault(hand[-1][0], chance.choice(hand[-1][1]))
            if any(fault.targets == other.targets for other in faults):
                break
            faults.append(fault)
            hand.pop()
        count -= len(faults)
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


def _listens(worker):
    with socket.socket() as probe:
        return probe.connect_ex((worker.host.address, urlsplit(worker.url).port)) == 0


def _apply(fleet, fault):
    nodes = {node.name: node for node in fleet.nodes}
    if fault.kind == "cut":
        return fleet.network.cut(
            *(nodes[name].host.address if name in nodes else ROUTER for name in fault.targets)
        )
    [name] = fault.targets
    if fault.kind == "fill":
        if nodes.get(name) in fleet.workers:  # its trial sandbox needs room, so it would refuse to start
            eventually(lambda: _listens(nodes[name]))
        return fleet.disks[name].full()
    if fault.kind == "pause":
        return _paused(nodes[name])
    return _down(nodes[name], signal.SIGKILL if fault.kind == "kill" else signal.SIGTERM)


def inflict(fleet, ledger, faults, seconds):
    """Applies the faults, ends them, and waits until the clients get on again."""
    with contextlib.ExitStack() as active:
        # A program may not finish stopping until the other faults are over, so it is waited for last.
        for fault in sorted(faults, key=lambda fault: fault.kind != "restart"):
            active.enter_context(_apply(fleet, fault))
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
