"""Usage under each runtime, in sleep, and across a move."""

import time
from datetime import UTC, datetime, timedelta

import pytest

import fleet
import sandboxes
from harness import eventually, expect
from metering import BURN, MIB, Kernel, check_final_cpu, samples, total
from paddock_sandbox import Client


def burn(folder, scope, seconds):
    """Gives the kernel's count afterwards."""
    scope.sh(f"({BURN}) >/dev/null 2>&1 & echo $! >pid")
    kernel = Kernel(folder, scope)
    eventually(lambda: kernel.cpu_seconds() > seconds, 120)
    scope.sh("kill $(cat pid)")
    return kernel.cpu_seconds()


@pytest.mark.parametrize("runtime", ["runc", "crun", "runsc"])
def test_cpu_and_memory_are_the_kernels(new_stack, runtime):
    stack = new_stack("--runtime", runtime)
    scope = stack.tenant().scope()
    hold = f"dd if=/dev/zero bs={200 * MIB} count=1 2>/dev/null | (head -c 1; sleep 600)"
    command = scope.run(hold, background=True)
    eventually(lambda: expect(scope.client.get(f"/v1/commands/{command['id']}"))["stdout"])
    held_at = datetime.now(UTC).isoformat()
    assert eventually(lambda: samples(scope, **{"from": held_at}))[0]["memory_bytes"] > 200 * MIB
    kernel = Kernel(stack.dir / "worker", scope)

    def totals():
        [row] = stack.sql(
            "select sum(memory_mb_seconds) as memory, sum(sandbox_seconds) as seconds from reporting.usage_hourly"
        )
        return row

    def memory_agrees():
        before = totals()
        after = eventually(lambda: (now := totals())["seconds"] > before["seconds"] + 4 and now)
        mean = (after["memory"] - before["memory"]) / (after["seconds"] - before["seconds"])
        assert mean == pytest.approx(kernel.memory_mb(), rel=0.02)
        return True

    eventually(memory_agrees)  # the first span may include some of the time before the memory was filled
    assert (samples(scope)[-1]["processes"] is None) == (runtime == "runsc")

    burned = burn(stack.dir / "worker", scope, 3)
    eventually(lambda: total(scope, "cpu_seconds") == pytest.approx(kernel.cpu_seconds(), rel=0.02))
    burned = burn(stack.dir / "worker", scope, burned + 1)
    expect(scope.post("/stop"))
    check_final_cpu(total(scope, "cpu_seconds"), burned)


def test_time_counts_while_it_is_awake_and_not_in_its_sleep(stack, scope):
    began = time.monotonic()
    scope.sh("sleep 600 >/dev/null 2>&1 & sleep 2")
    expect(scope.post("/pause", json={"keep_processes": True}))
    awake = time.monotonic() - began
    assert sandboxes.is_frozen(stack, scope)
    assert 2 <= eventually(lambda: (seconds := total(scope, "sandbox_seconds")) >= 2 and seconds) <= awake
    stack.kill("worker")
    stack.await_sync()
    began = time.monotonic()
    expect(scope.post("/resume"))
    scope.sh("sleep 1")
    expect(scope.post("/stop"))
    assert 3 <= total(scope, "sandbox_seconds") <= awake + time.monotonic() - began


def test_a_move_counts_each_workers_part_once(new_stack):
    stack = new_stack()
    scope = stack.tenant().scope()
    burned = burn(stack.dir / "worker", scope, 2)
    [first] = expect(stack.operator.get("/v1/workers"))["items"]
    other = fleet.Worker(stack, "other")
    other.start()
    try:
        expect(stack.operator.post(f"/v1/workers/{first['id']}/drain"))
        eventually(lambda: not sandboxes.folder(stack, scope).exists() and fleet.is_current(scope))
        burned += burn(other.dir, scope, 2)
        assert other.holds(scope)
        expect(scope.post("/stop"))
        check_final_cpu(total(scope, "cpu_seconds"), burned)
        expect(scope.delete())
        eventually(lambda: not other.holds(scope))
    finally:
        other.remove()


def test_a_kill_for_memory_is_counted_though_no_command_saw_it(tenant):
    scope = tenant.scope(limits={"memory_mb": 64})
    scope.sh(f"(sleep 1; dd if=/dev/zero of=/dev/null bs={200 * MIB} count=1) >/dev/null 2>&1 &")
    assert eventually(lambda: total(scope, "memory_kills")) == 1


def test_the_cli_and_the_sdk(stack, tenant):
    with Client(stack.url, tenant.key) as client:
        scope = client.create_scope("thread", subject="ann")
        scope.run("true")
        [sample] = eventually(lambda: scope.metrics(limit=1))
        assert sample.memory_bytes > 0 and scope.metrics(until=sample.taken_at - timedelta(hours=1)) == []
        [ann] = client.usage(group_by="subject", since=sample.taken_at - timedelta(hours=1))
        assert (ann.subject, ann.commands) == ("ann", 1)
    table = stack.cli("usage", "--group-by", "subject", key=tenant.key).stdout.splitlines()
    assert [line.split()[0].lower() for line in table] == ["subject", "ann"]
    shown = stack.cli("scope", "metrics", "--scope", scope.id, "--last", "1", key=tenant.key)
    assert len(shown.stdout.splitlines()) == 2, shown.stderr
