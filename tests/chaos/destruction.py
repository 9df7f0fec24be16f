"""A worker's host is destroyed, with all its disks, and the operator recovers what waited for it."""

import contextlib
import shutil
import signal
import time
from collections.abc import Iterator

from harness import BUILD, eventually, expect

from .clients import Caller, Ledger
from .fleet import Fleet
from .network import shell
from .nodes import Node

WAITING = """select w.id from paddock.workers w join paddock.disks d on d.worker_id = w.id
             where w.name = %s and d.changed_at < to_timestamp(%s) limit 1"""


@contextlib.contextmanager
def destroyed(fleet: Fleet, ledger: Ledger, worker: Node, replaced: bool) -> Iterator[None]:
    worker.stop(signal.SIGKILL)
    shell(BUILD / "paddock-worker", f"--state-dir={worker.state}", "--stop-sandboxes")
    ledger.destroyed |= {disk.stem: time.time() for disk in worker.state.glob("disks/*.ext4")}
    shutil.rmtree(worker.state)
    ended = time.time()
    if replaced:
        worker.start()
    yield
    fleet.database.await_ready()
    operator = Caller(fleet, ledger, 0, key=fleet.operator_key)

    def recovered() -> bool:
        waiting = fleet.sql(WAITING, worker.name, ended if replaced else time.time())
        for each in waiting:
            # 409 until the worker has been silent for long enough, or has found its disks missing.
            expect(operator.call("POST", f"/v1/workers/{each['id']}/recover", json={"empty": True}), 200, 409)
            time.sleep(0.5)
        return not waiting

    eventually(recovered, 180)
    if not replaced:
        worker.start()
