"""A worker's host is destroyed, with all its disks, and the operator recovers what waited for it."""

import contextlib
import shutil
import signal
import time
from collections.abc import Iterator

import httpx
import psycopg

from harness import BUILD, eventually, expect

from .clients import Caller, Ledger
from .fleet import Fleet
from .network import shell
from .nodes import Node

# A worker's last request to open a disk can arrive after its death.
WAITING = """select w.id, d.id as disk, d.state from paddock.workers w join paddock.disks d on d.worker_id = w.id
             where w.name = %s and d.changed_at is not null"""


def _visit(fleet: Fleet, scopes: list[str]) -> None:
    """A worker may take a minute to miss a disk that nobody asks for."""
    for key in (fleet.key, fleet.greedy_key) if scopes else ():
        with fleet.client(key) as client, contextlib.suppress(httpx.TransportError):
            for scope in scopes:
                client.get(f"/v1/scopes/{scope}/files", params={"path": "/tmp/first"}, timeout=2)


@contextlib.contextmanager
def destroyed(fleet: Fleet, ledger: Ledger, worker: Node, replaced: bool) -> Iterator[None]:
    worker.stop(signal.SIGKILL)
    shell(BUILD / "paddock-worker", f"--state-dir={worker.state}", "--stop-sandboxes")
    ledger.destroyed |= {disk.stem: time.time() for disk in worker.state.glob("disks/*.ext4")}
    shutil.rmtree(worker.state)
    if replaced:
        worker.start()
    yield
    began = time.monotonic()
    operator = Caller(fleet, ledger, 0, key=fleet.operator_key)

    def recovered() -> bool:
        present = {disk.stem for disk in worker.state.glob("*/*.ext4")}
        try:
            waiting = [each for each in fleet.sql(WAITING, worker.name) if each["disk"] not in present]
        except psycopg.OperationalError:  # another fault has the database
            return False
        if replaced and time.monotonic() > began + 3:
            _visit(fleet, [each["disk"] for each in waiting if each["state"] != "missing"])
        for each in waiting[:1]:
            # 409 until the worker has been silent for long enough, or has found its disks missing.
            expect(operator.call("POST", f"/v1/workers/{each['id']}/recover", json={"empty": True}), 200, 409)
            time.sleep(0.5)
        return not waiting

    try:
        eventually(recovered, 180)
    finally:
        if not replaced:
            worker.start()
