"""New scopes, one at a time and in bursts."""

import itertools
import json
import time
from pathlib import Path

from rig import Rig, Stack, Turn, eventually, expect, load

BURST = 50


def settle(stack: Stack) -> None:
    """Waits until the worker has run no job for a while, so that the next contestant does not pay for one."""
    worker = stack.pid("worker")
    children, quiet_since = Path(f"/proc/{worker}/task/{worker}/children"), time.monotonic()
    proxy = {str(stack.proxy_pid())}
    while time.monotonic() - quiet_since < 0.5:
        if set(children.read_text().split()) - proxy:
            quiet_since = time.monotonic()
        time.sleep(0.005)


class Starts:
    def __init__(self, rig: Rig, stack: Stack) -> None:
        self.rig, self.stack, self.tenant = rig, stack, stack.tenant()

    def start(self, fields: dict, *flags: str) -> dict:
        result = load(self.tenant, *flags, "new-scope", json.dumps(fields))
        settle(self.stack)
        return result

    def clear(self) -> None:
        for scope in expect(self.tenant.get("/v1/scopes", params={"limit": 100}))["items"]:
            expect(self.tenant.delete(f"/v1/scopes/{scope['id']}"), 204, 410)
        eventually(lambda: not self.stack.sql("select 1 from reporting.scopes where state = 'deleting'"))
        settle(self.stack)

    def singly(self, pause_ms: int = 200, **fields: object) -> Turn:
        def turn() -> dict:
            result = self.start(fields, f"--count={self.rig.scaled(4)}", f"--pause-ms={pause_ms}")
            self.clear()
            return result

        turn()  # shows the pool what kind of scope to keep ready
        return turn

    def from_template(self) -> Turn:
        scope = self.tenant.scope()
        scope.sh("seq 100000 > numbers")
        expect(self.tenant.post("/v1/templates", json={"name": "bench", "from_scope": scope.id}), 201)
        return self.singly(template="bench")

    def burst(self, fields: dict) -> dict:
        count = self.rig.scaled(BURST)
        result = self.start(fields, "--cold", "--count=1", f"--threads={count}")
        self.clear()
        return {"ms": [count / result["per_second"] * 1000]}

    def sudden_bursts(self) -> Turn:
        """Each is of scopes with other limits, of which the pool has seen only two, one after the other."""
        sizes = itertools.count(1000)

        def turn() -> dict:
            fields = {"limits": {"memory_mb": next(sizes)}}
            self.start(fields, "--count=1", "--pause-ms=200")
            return self.burst(fields)

        return turn

    def repeated_bursts(self) -> Turn:
        self.burst({})
        return lambda: self.burst({})
