"""A tenant that takes all it can. Each method is one kind of greed, and returns when that is at its worst."""

import concurrent.futures
import contextlib
import time
import uuid

from harness import expect

from .clients import Caller, Ledger

SCOPES, SNAPSHOTS, FLOODS = 24, 12, 8


class Greedy(Caller):
    """It may be refused, so it has a ledger of its own."""

    is_greedy = True

    def __init__(self, fleet, pool):
        super().__init__(fleet, Ledger(), 0, key=fleet.greedy_key)
        self.pool, self.scopes, self.snapshots_asked = pool, [], []

    def _scope(self):
        self.scopes.append(scope := self.new_scope())
        return scope

    def _run(self, scope, script, background=False):
        body = {"command": script, "background": background}
        return self.call("POST", f"/v1/scopes/{scope}/commands", json=body).json()

    def _fill_a_worker(self):
        """It has two minutes, and up to three more for commands that are lost, as when their host is destroyed."""
        scope, records, deadline, excused = self._scope(), [], time.monotonic() + 120, 0.0
        while (asked := time.monotonic()) < deadline + min(excused, 180):
            records.append(self._run(scope, "dd if=/dev/zero bs=1M >>big"))
            if "No space left" in records[-1].get("stderr", "") or "no more room" in str(records[-1]):
                self._run(
                    scope, "while sleep 0.1; do dd if=/dev/zero bs=1M >>big; done 2>&-", background=True
                )
                return
            if records[-1].get("state") == "lost":
                excused += time.monotonic() - asked
            time.sleep(0.1)
        raise AssertionError(f"the greedy tenant never ran out of room: {records[-3:]}")

    def disks(self):
        """A new scope goes to the worker that has the most room, so each gets its turn."""
        for _ in self.fleet.workers:
            self._fill_a_worker()

    def output(self):
        scope = self._scope()
        self._run(scope, "true")
        for _ in range(FLOODS):
            self._run(scope, "yes | head -c 4000000", background=True)

    def sandboxes(self):
        list(self.pool.map(lambda _: self._run(self._scope(), "sleep 900", background=True), range(SCOPES)))

    def snapshots(self):
        def prepare(_):
            self._run(scope := self._scope(), f"echo {uuid.uuid4()} >new; truncate -s 64M hole")
            return scope

        self.snapshots_asked = [
            self.pool.submit(self.call, "POST", f"/v1/scopes/{scope}/snapshots")
            for scope in list(self.pool.map(prepare, range(SNAPSHOTS)))
        ]

    def give_back(self):
        """The scopes go first, since one that was recovered may rest on its snapshot."""
        concurrent.futures.wait(self.snapshots_asked)
        for scope in self.scopes:
            expect(self.call("DELETE", f"/v1/scopes/{scope}"), 204, 410)
        for answer in (asked.result() for asked in self.snapshots_asked):
            if answer.is_success:
                expect(self.call("DELETE", f"/v1/snapshots/{answer.json()['id']}"), 204, 404)


KINDS = ["disks", "output", "sandboxes", "snapshots"]


@contextlib.contextmanager
def at_its_worst(fleet, ledger, kind):
    with concurrent.futures.ThreadPoolExecutor(SNAPSHOTS) as pool:
        greedy = Greedy(fleet, pool)
        try:
            getattr(greedy, kind)()
            yield
        finally:
            greedy.give_back()
            ledger.surprises += greedy.ledger.surprises
