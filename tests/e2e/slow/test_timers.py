"""Holds that outlast the worker's timers of 10 s. Nothing dies, so nothing may be lost."""

import os
import signal
from concurrent.futures import ThreadPoolExecutor

import gates
import sandboxes
from harness import eventually, expect, problem

MIB = 1 << 20


def test_no_clock_runs_against_a_frozen_sandbox(new_stack):
    """A guest that really does not answer is given up meanwhile, which shows that enough time has passed."""
    stack = new_stack()
    tenant, neighbour = stack.tenant(), stack.tenant()
    scope, stuck = tenant.scope(), neighbour.scope()
    scope.sh("touch file")
    bystander, cancelled = (scope.run("cat", open_stdin=True, background=True) for _ in range(2))
    hurried, endless = (
        scope.run("cat", open_stdin=True, background=True, timeout_seconds=10) for _ in range(2)
    )
    scope.sh("true")

    def finish(command):
        expect(tenant.post(f"/v1/commands/{command['id']}/stdin", content=b"ok", params={"close": True}))
        record = scope.wait(command)
        return record["state"], record["stdout"]

    with ThreadPoolExecutor() as pool:
        with gates.frozen(stack, scope, pool) as snapshot:
            pool.submit(tenant.post, f"/v1/commands/{cancelled['id']}/cancel")
            finished = pool.submit(finish, hurried)
            stuck.sh("true")
            guest = sandboxes.record(stack, stuck)["pid"]
            os.kill(guest, signal.SIGSTOP)
            ignored = stuck.run("true", background=True, timeout_seconds=1)

            large = {"command": "wc -c", "stdin": "x" * (8 * MIB), "background": True}
            waiting = [expect(scope.post("/commands", json=large)) for _ in range(31)]
            problem(scope.post("/commands", json=large), 429, "rate_limited")
            assert neighbour.scope().sh("wc -c", stdin=large["stdin"]) == f"{8 * MIB}\n"
            for command in waiting[1:]:
                expect(tenant.post(f"/v1/commands/{command['id']}/cancel"))

            assert stuck.wait(ignored)["state"] == "timed_out"
            eventually(lambda: not os.path.exists(f"/proc/{guest}/root"))
            assert sandboxes.is_frozen(stack, scope)
        expect(snapshot.result(), 201)
        assert finished.result() == ("exited", "ok")
    assert [scope.wait(each)["state"] for each in (cancelled, endless, waiting[0])] == [
        "cancelled",
        "timed_out",
        "exited",
    ]
    assert finish(bystander) == ("exited", "ok")
