"""Limits fit real work, a tenant chooses their defaults, and a command's record says which were hit."""

import os

import pytest

from command_line import Cli
from harness import eventually, expect, problem

THREADS = """
import threading
go = threading.Event()
try:
    for count in range(100):
        threading.Thread(target=go.wait).start()
except RuntimeError:
    print(count)
go.set()
"""


def test_a_pipeline_that_loses_a_process_to_memory_says_so(tenant):
    scope = tenant.scope(limits={"memory_mb": 32})
    record = scope.run("tail /dev/zero | tail -1")
    assert (record["exit_code"], record["oom_killed"], record["limits_hit"]) == (0, False, ["memory"])
    assert record["notice"] == "The sandbox ran out of memory, and a process was killed."
    assert expect(tenant.get(f"/v1/commands/{record['id']}"))["limits_hit"] == ["memory"]
    record = scope.run("kill -9 $$")
    assert (record["limits_hit"], record["notice"]) == ([], None)


@pytest.mark.parametrize("user", ["user", "root"])
def test_threads_that_were_refused_are_told_of_after_they_are_gone(tenant, debian, user):
    scope = tenant.scope(image=debian, limits={"pids": 20})
    for _ in range(2):
        record = scope.run(["python3", "-Sc", THREADS], user=user)
        assert (record["exit_code"], record["stdout"], record["limits_hit"]) == (0, "19\n", ["pids"])
    assert scope.run("false")["limits_hit"] == []


def test_a_sandbox_full_of_processes_says_so_and_can_be_emptied(tenant):
    scope = tenant.scope(limits={"pids": 16})
    for _ in range(2):
        assert scope.run("for i in $(seq 50); do sleep 600 & done")["limits_hit"] == ["pids"]
    assert scope.run("kill -9 -1")["limits_hit"] == []
    eventually(lambda: scope.run("true | true | true")["exit_code"] == 0)


def test_a_full_disk_is_told_to_those_whom_it_hurts(tenant):
    scope = tenant.scope(limits={"disk_mb": 16})
    assert scope.run("echo small >file; echo note >&2")["limits_hit"] == []
    assert scope.run("cat /dev/zero >big 2>/dev/null; true")["limits_hit"] == ["disk"]
    assert scope.run("ls")["limits_hit"] == []
    assert scope.run("cat /dev/zero >more")["limits_hit"] == ["disk"]
    assert scope.run("rm big more")["limits_hit"] == []

    tidy = scope.run("cat /dev/zero >big; read go; rm big", open_stdin=True, background=True)
    path = f"/v1/commands/{tidy['id']}"
    eventually(lambda: "No space" in expect(tenant.get(path))["stderr"])
    expect(tenant.post(f"{path}/stdin", content=b"\n"), 204)
    assert scope.wait(tidy)["limits_hit"] == ["disk"]


def test_dropped_output_is_a_limit(scope):
    assert scope.run("seq 40000", max_output_bytes=1000)["limits_hit"] == ["output"]


@pytest.mark.parametrize(
    ("profile", "memory_mb", "shm_mb"), [("standard", 1024, 512), ("strict", 600, 300), ("strict", 64, 16)]
)
def test_shared_memory_follows_memory(tenant, profile, memory_mb, shm_mb):
    scope = tenant.scope(profile=profile, limits={"memory_mb": memory_mb})
    assert int(scope.sh("df -m /dev/shm").split()[-5]) == shm_mb


def test_programs_count_the_scopes_processors(tenant, debian):
    host = len(os.sched_getaffinity(0))
    script = (
        "nproc; getconf _NPROCESSORS_ONLN; python3 -Sc 'import os; print(os.cpu_count())'; echo $GOMAXPROCS"
    )
    for cpus, seen in (0.5, 1), (1.5, min(2, host)), (16, min(16, host)):
        assert tenant.scope(image=debian, limits={"cpus": cpus}).sh(script).split() == [str(seen)] * 4
    assert tenant.scope(image=debian, env={"OMP_NUM_THREADS": "7"}).sh("nproc") == "7\n"


def test_a_tenants_defaults_reach_its_new_scopes_alone(stack, tenant, new_tenant):
    before = tenant.scope()
    defaults = {"limits": {"memory_mb": 300}, "env": {"A": "hush-a", "B": "b"}, "idle_seconds": 77}
    expect(tenant.patch("/v1/tenant", json={"defaults": defaults}))
    answer = tenant.patch("/v1/tenant", json={"defaults": {"limits": {"pids": 99}, "ttl_seconds": 5000}})
    limits = {"cpus": 1, "memory_mb": 300, "pids": 99, "disk_mb": 4096}
    shown = {"limits": limits, "env_names": ["A", "B"], "idle_seconds": 77, "ttl_seconds": 5000}
    assert expect(answer)["defaults"] == shown
    assert "hush" not in str(stack.sql("select env from paddock.tenant_defaults"))

    scope = tenant.scope(env={"B": "own"}, limits={"cpus": 2})
    record = expect(scope.get())
    assert (record["limits"], record["idle_seconds"]) == (limits | {"cpus": 2}, 77) and record["expires_at"]
    assert scope.sh("echo $A $B") == "hush-a own\n"
    assert expect(tenant.scope(ttl_seconds=None).get())["expires_at"] is None
    for untouched in before, new_tenant().scope():
        assert untouched.sh("echo $A") == "\n"
        assert expect(untouched.get())["limits"]["pids"] == 1024

    cli = Cli(stack.url, tenant.key)
    changed = cli.json("tenant", "set", "--pids", "null", "--unset", "A", "--env", "C=c", "--ttl", "null")
    reset = {"limits": limits | {"pids": 1024}, "env_names": ["B", "C"], "ttl_seconds": None}
    assert changed["defaults"] == shown | reset


def test_defaults_stay_within_the_quotas(operator, tenant):
    problem(tenant.patch("/v1/tenant", json={"defaults": {"limits": {"cpus": 17}}}), 429, "quota_exceeded")
    large = {f"V{i}": "x" * 130000 for i in range(4)}
    problem(tenant.patch("/v1/tenant", json={"defaults": {"env": large}}), 413, "too_large")
    expect(tenant.patch("/v1/tenant", json={"defaults": {"limits": {"cpus": 8}}}))
    expect(operator.patch(f"/v1/tenants/{tenant.id}", json={"quotas": {"max_cpus": 2}}))
    assert expect(tenant.scope().get())["limits"]["cpus"] == 2


def test_the_shared_scope_takes_no_default_lifetime(tenant):
    expect(tenant.patch("/v1/tenant", json={"isolation": "legacy", "defaults": {"ttl_seconds": 5000}}))
    assert expect(tenant.scope().get())["expires_at"] is None
