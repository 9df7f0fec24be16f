"""More workers for a stack, and ways to wait for checkpoints."""

import json
import shutil
import signal

from harness import Daemon, eventually, expect, free_port, run


def is_current(scope):
    return (expect(scope.get())["checkpoint"] or {}).get("current", False)


def save(*scopes):
    """Stops them, and waits for the checkpoints that follow."""
    for scope in scopes:
        expect(scope.post("/stop"))
    eventually(lambda: all(map(is_current, scopes)))


def checkpoint(scope):
    return expect(scope.post("/checkpoints"), 201)


def checkpoints(scope):
    return expect(scope.get("/checkpoints"))["items"]


def announced(tenant, kind):
    """The data of the tenant's events of this type."""
    items = expect(tenant.get("/v1/events", params={"limit": 1000}))["items"]
    return [event["data"] for event in items if event["type"] == kind]


class Worker:
    """Beside the stack's own, and so roomy that it gets every new scope."""

    def __init__(self, stack, name):
        self.stack, self.dir, self.port = stack, stack.dir / name, free_port()
        made = json.loads(stack.cli("worker", "add", name, "--json").stdout)
        self.id, self.key, self.path = made["id"], made["key"], f"/v1/workers/{made['id']}"

    def start(self, *more_flags, await_images=True):
        flags = [
            *more_flags,
            f"--state-dir={self.dir}",
            f"--server={self.stack.url}",
            f"--listen=127.0.0.1:{self.port}",
            "--capacity=3000",
            "--pool=0",
        ]
        before = self.record()["seen_at"]
        self.process = Daemon(
            "paddock-worker", *flags, log=f"{self.dir}.log", env={"PADDOCK_WORKER_KEY": self.key}
        )
        self.process.wait_until(
            lambda: self.record()["seen_at"] != before and (self.record()["images"] or not await_images)
        )

    def vanish(self):
        self.process.stop(signal.SIGKILL)
        self.fall_silent()

    def fall_silent(self) -> None:
        """As after 15 s of silence. A heartbeat may still be on its way."""

        def silence():
            self.stack.sql(
                "update paddock.workers set seen_at = now() - interval '20 s' where id = %s", self.id
            )
            self.stack.await_sync()
            return self.record()["state"] == "down"

        eventually(silence)

    def wipe(self):
        """As if its host were new. It must not be running."""
        assert run("paddock-worker", f"--state-dir={self.dir}", "--stop-sandboxes").returncode == 0
        shutil.rmtree(self.dir)

    def remove(self):
        self.process.stop()
        assert run("paddock-worker", f"--state-dir={self.dir}", "--stop-sandboxes").returncode == 0
        expect(self.stack.operator.delete(self.path), 204)

    def record(self):
        return expect(self.stack.operator.get(self.path))

    def holds(self, scope):
        return self.stack.sql(
            "select 1 from reporting.sandboxes where scope_id = %s and worker_id = %s", scope.id, self.id
        )
