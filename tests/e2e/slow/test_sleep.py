"""Work outlives the call: a job keeps its sandbox awake, idle processes sleep, and a loss of them is told."""

import os
import signal
import uuid
from pathlib import Path

import pytest

import sandboxes
from harness import eventually, expect, problem

ASLEEP = {"state": "parked", "asleep": True}
STOPPED = {"state": "stopped", "asleep": False}
KEEP = {"keep_processes": True}
SPIN = "while :; do :; done"
APPEND = "while :; do echo x >>log; sleep 0.5; done"
TICK = "while :; do sleep 0.5; done"


def sandbox(scope):
    return expect(scope.get())["sandbox"]


def leave(scope, script="sleep 900"):
    """Leaves a job behind, and gives shell text that fails unless it is still there."""
    return "kill -0 " + scope.sh(f"({script}) >/dev/null 2>&1 & echo $!").strip()


def processes(stack, scope):
    return stack.sql(f"select processes from reporting.sandboxes where scope_id = '{scope.id}'")[0][
        "processes"
    ]


def put_to_sleep(stack, *scopes):
    for scope in scopes:
        expect(scope.patch(json={"idle_seconds": 0}))
    for scope in scopes:
        eventually(lambda scope=scope: sandbox(scope) == ASLEEP)
        assert sandboxes.is_frozen(stack, scope)
        expect(scope.patch(json={"idle_seconds": 600}))


def await_thawed(stack, scope):
    """An automatic checkpoint may freeze it for a moment."""
    eventually(lambda: not sandboxes.is_frozen(stack, scope))


def ended_well(record):
    assert record["exit_code"] == 0, record
    return record


def test_work_keeps_a_sandbox_awake_and_ticking_does_not(stack, tenant):
    limits = {"cpus": 0.2}
    computing, writing, ticking, empty = (tenant.scope(limits=limits) for _ in range(4))
    for scope, script in (computing, SPIN), (writing, APPEND), (ticking, TICK):
        leave(scope, script)
    # On a busy host, work can take longer to show than a new sandbox is given with no idle time.
    eventually(lambda: processes(stack, computing) == processes(stack, writing) == "working")
    for scope in computing, writing, ticking, empty:
        expect(scope.patch(json={"idle_seconds": 0}))
    empty.sh("true")
    eventually(lambda: sandbox(empty) == STOPPED)
    eventually(lambda: sandbox(ticking) == ASLEEP)
    for scope in computing, writing:
        eventually(lambda scope=scope: sandbox(scope) == {"state": "running", "asleep": False})
        await_thawed(stack, scope)
    assert "paddock_sleeping_sandboxes 1" in stack.operator.get("/metrics").text
    assert not empty.run("true")["restarted"]

    # Work counts only for as long as a command could run.
    expect(stack.operator.patch(f"/v1/tenants/{tenant.id}", json={"quotas": {"max_command_seconds": 1}}))
    for scope in computing, writing:
        eventually(lambda scope=scope: sandbox(scope) == ASLEEP)


def test_checkpoints_do_not_hide_a_slow_writers_work(stack, scope):
    """Each writes the journal out, so the writer's own commit, after five seconds, never comes."""
    leave(scope, APPEND)
    eventually(lambda: processes(stack, scope) == "working")
    for _ in range(6):
        expect(scope.post("/checkpoints"), 201)
        for _ in range(3):
            stack.await_sync()
            assert processes(stack, scope) == "working"


def test_any_call_wakes_a_sleeper_and_a_snapshot_leaves_it_asleep(stack, tenant):
    scopes = by_command, by_file, by_lease = [tenant.scope() for _ in range(3)]
    checks = [leave(scope) for scope in scopes]
    put_to_sleep(stack, *scopes)
    expect(by_command.post("/snapshots", json={}))
    assert sandbox(by_command) == ASLEEP and sandboxes.is_frozen(stack, by_command)

    by_command.sh("head -c 20000000 /dev/zero >large")  # its disk is lent room again
    expect(by_file.put("/files?path=/workspace/note", content=b"x"))
    expect(by_lease.put("/lease"))
    for scope, check in zip(scopes, checks, strict=True):
        assert not sandbox(scope)["asleep"]
        await_thawed(stack, scope)
        assert not ended_well(scope.run(check))["restarted"]


def test_a_service_sleeps_and_wakes_with_its_sandbox(stack, scope):
    web = {"command": "exec httpd -f -p 8000 -h /etc", "port": 8000}
    # The worker looks for processes before a slow guest has started the run.
    scope.sh("true")
    guest = sandboxes.record(stack, scope)["pid"]
    eventually(lambda: processes(stack, scope) == "none")
    os.kill(guest, signal.SIGSTOP)
    run = expect(scope.put("/services/web", json=web))["command_id"]
    eventually(lambda: processes(stack, scope) != "none")
    os.kill(guest, signal.SIGCONT)
    other = expect(scope.put("/services/other", json={"command": "sleep 900"}))["command_id"]
    put_to_sleep(stack, scope)
    assert not ended_well(scope.run("nc 127.0.0.1 8000 </dev/null"))["restarted"]
    assert expect(scope.get("/services/web"))["command_id"] == run

    put_to_sleep(stack, scope)
    expect(scope.delete("/services/other"), 204)
    assert scope.wait({"id": other})["state"] == "cancelled"

    # The service starts again first, and leaves the news for a command.
    expect(scope.post("/stop"))
    assert ended_well(scope.run("nc 127.0.0.1 8000 </dev/null"))["restarted"]


def test_a_sleeper_is_stopped_after_a_day_or_for_room_and_the_next_command_is_told(stack, new_tenant):
    tenant = new_tenant(quotas={"max_running_sandboxes": 3})
    old, evicted, empty, first, second, third = (tenant.scope() for _ in range(6))
    leave(old), leave(evicted)
    put_to_sleep(stack, old, evicted)
    stack.sql(
        f"update paddock.sandboxes set ordered_at = now() - interval '25 hours' where scope_id = '{old.id}'"
    )
    eventually(lambda: sandbox(old) == STOPPED)
    assert sandbox(evicted) == ASLEEP

    # One with nothing to lose gives way first, though it is the newer.
    empty.sh("true")
    expect(first.put("/lease")), expect(second.put("/lease"))
    assert (sandbox(empty), sandbox(evicted)) == (STOPPED, ASLEEP)
    expect(third.put("/lease"))
    assert sandbox(evicted) == STOPPED
    expect(third.delete("/lease"))
    for scope in evicted, old:
        assert [scope.run("true")["restarted"] for _ in range(2)] == [True, False]


def test_restarted_tells_of_each_loss_once(stack, scope):
    def restarted():
        return [ended_well(scope.run("true"))["restarted"] for _ in range(2)]

    assert restarted() == [False, False]
    expect(scope.post("/stop"))
    assert restarted() == [False, False]

    leave(scope)
    expect(scope.post("/stop"))
    expect(scope.put("/files?path=/workspace/note", content=b"x"))
    assert scope.run("true", background=True)["restarted"]
    assert restarted() == [False, False]

    leave(scope)
    expect(scope.patch(json={"limits": {"pids": 100}}))  # the next command does not wait for this stop
    assert restarted() == [True, False]

    leave(scope)
    os.kill(sandboxes.record(stack, scope)["pid"], signal.SIGKILL)
    eventually(lambda: sandbox(scope) == STOPPED)
    assert scope.run("true", cwd="/nowhere")["state"] == "failed"
    assert restarted() == [True, False]

    # As when the host restarts: the next worker finds the container gone.
    leave(scope)
    eventually(lambda: processes(stack, scope) != "none")
    pid = sandboxes.record(stack, scope)["pid"]
    os.kill(stack.pid("worker"), signal.SIGSTOP)
    os.kill(pid, signal.SIGKILL)
    stack.kill("worker")
    eventually(lambda: sandbox(scope) == STOPPED)
    assert restarted() == [True, False]


def test_a_pause_can_keep_processes_and_running_commands(stack, new_tenant):
    tenant = new_tenant(quotas={"max_running_commands": 2})
    scope, other = tenant.scope(), tenant.scope()
    check = leave(scope)
    reading, unwanted = (scope.run("cat", open_stdin=True, background=True) for _ in range(2))
    stdin = f"/v1/commands/{reading['id']}/stdin?close=true"
    paused = expect(scope.post("/pause", json=KEEP))
    assert paused["paused"] and paused["sandbox"] == ASLEEP and sandboxes.is_frozen(stack, scope)
    problem(scope.post("/commands", json={"command": "true"}), 409, "scope_paused")
    problem(tenant.post(stdin, content=b"early"), 409, "scope_paused")

    # Frozen commands leave the quota to others, and need it back to go on.
    blocker = other.run("sleep 900", background=True)
    problem(scope.post("/resume"), 429, "quota_exceeded")
    expect(tenant.post(f"/v1/commands/{blocker['id']}/cancel"))
    other.wait(blocker)

    stack.kill("worker")
    expect(tenant.post(f"/v1/commands/{unwanted['id']}/cancel"))
    assert scope.wait(unwanted)["state"] == "cancelled"
    eventually(lambda: sandbox(scope) == ASLEEP and sandboxes.is_frozen(stack, scope))

    assert expect(scope.post("/resume"))["sandbox"] == {"state": "running", "asleep": False}
    eventually(lambda: not sandboxes.is_frozen(stack, scope))
    expect(tenant.post(stdin, content=b"late"))
    assert ended_well(scope.wait(reading))["stdout"] == "late"
    assert not ended_well(scope.run(check))["restarted"]

    assert expect(other.post("/pause", json=KEEP))["sandbox"] == STOPPED  # it has nothing to keep
    assert expect(tenant.scope().post("/pause", json=KEEP))["sandbox"] == STOPPED


def test_a_boot_id_is_the_sandboxs_own_and_lasts_as_long_as_its_processes(tenant):
    path = "/proc/sys/kernel/random/boot_id"
    scope, strict = tenant.scope(), tenant.scope(profile="strict")
    first = scope.sh(f"cat {path}")
    assert first == f"{uuid.UUID(first.strip())}\n"
    leave(scope)
    expect(scope.post("/pause", json=KEEP))
    expect(scope.post("/resume"))
    assert scope.run(f"echo other >{path}", user="root")["exit_code"] == 1
    assert scope.sh(f"cat {path}") == first

    expect(scope.post("/pause"))
    expect(scope.post("/resume"))
    assert len({first, scope.sh(f"cat {path}"), strict.sh(f"cat {path}"), Path(path).read_text()}) == 4


def test_a_paused_sandbox_gives_way_though_it_has_commands(new_tenant):
    tenant = new_tenant(quotas={"max_running_sandboxes": 1})
    paused, other = tenant.scope(), tenant.scope()
    command = paused.run("sleep 900", background=True)
    expect(paused.post("/pause", json=KEEP))
    other.sh("true")
    assert paused.wait(command)["state"] == "cancelled"
    expect(paused.post("/resume"))
    assert paused.run("true")["restarted"]


@pytest.mark.parametrize("runtime", ["runc", "runsc"])
def test_sleep_outlasts_the_worker(stack, new_stack, runtime):
    if runtime == "runsc":
        stack = new_stack("--runtime=runsc")
    tenant = stack.tenant()
    woken, stopped, empty = tenant.scope(), tenant.scope(), tenant.scope(idle_seconds=0)
    check = leave(woken)
    leave(stopped)
    # The third comes from the pool, whose sandboxes are renamed as they are taken.
    eventually(lambda: len(sandboxes.blanks(stack)) >= 2)
    empty.sh("true")
    put_to_sleep(stack, woken, stopped)
    eventually(lambda: sandbox(empty) == STOPPED)
    assert not empty.run("true")["restarted"]

    stack.kill("worker")
    stack.await_sync()
    expect(woken.post("/snapshots", json={}))
    assert sandbox(woken) == ASLEEP and sandboxes.is_frozen(stack, woken)
    assert not ended_well(woken.run(f"{check} && echo x >file"))["restarted"]
    expect(stopped.post("/stop"))
    assert stopped.run("true")["restarted"]
