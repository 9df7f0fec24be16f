"""What each fault does to the fleet."""

import contextlib
import json
import os
import signal
import time
from pathlib import Path

from harness import eventually

from . import greed
from .clients import Ledger
from .deck import DESTRUCTIONS, SNAPSHOT, Fault
from .destruction import destroyed
from .fleet import Fleet
from .network import ROUTER
from .nodes import IN_TOUCH, Node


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
            with contextlib.suppress(OSError):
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
    if name == SNAPSHOT:
        return _stopped([_snapshot_job(fleet)])
    if "its guests" in fault.targets:
        return _stopped([nodes[name].process.pid, *_guests(nodes[name])])
    if fault.kind in ("pause", "stall"):
        return _paused(nodes[name])
    return _down(nodes[name], signal.SIGKILL if fault.kind == "kill" else signal.SIGTERM)


def _await_start(fleet: Fleet, node: Node) -> None:
    if node is fleet.database:
        return node.await_ready()
    sign = IN_TOUCH if node in fleet.workers else '"listening"'
    eventually(lambda: sign in node.latest_output() or not node.running, 180)


def inflict(fleet: Fleet, ledger: Ledger, fault: Fault, seconds: float, settle: bool) -> None:
    """Applies the fault and ends it. With `settle`, it then waits until its target is at work again."""
    with ledger.noting_failure(str(fault)):
        began = time.time()
        try:
            with _apply(fleet, ledger, fault):
                time.sleep(seconds)
        finally:
            ledger.faults.append((fault, began, time.time()))
        for node in fleet.nodes:
            if settle and fault.kind != "cut" and node.name == fault.targets[0]:
                _await_start(fleet, node)
