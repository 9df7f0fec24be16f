"""Programs that are told to stop, as a pod is: a worker with --save-on-stop, and a server with busy clients."""

import re
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import httpx
import psycopg
import pytest

from fleet import Worker, announced, is_current
from harness import eventually, expect, problem


@pytest.fixture(scope="module")
def stack(module_stack):
    return module_stack()


@pytest.fixture
def worker(stack, request):
    worker = Worker(stack, re.sub(r"\W", "", request.node.name)[:60])
    yield worker
    worker.remove()


def begin_leaving(worker):
    worker.process.send_signal(signal.SIGTERM)
    eventually(lambda: worker.record()["leaving"])


def has_left(worker):
    assert worker.process.wait(180) == 0
    return '"every scope is saved"' in worker.process.output()


def gauge(stack, name):
    return int(re.search(rf"^paddock_{name} (\d+)$", stack.operator.get("/metrics").text, re.M)[1])


def test_every_kind_of_scope_is_saved_and_goes_on_elsewhere(stack, tenant, worker):
    worker.start("--save-on-stop=3600")
    idle, serving, paused, busy = (tenant.scope() for _ in range(4))
    remembering = tenant.scope(subject="ann", memories=True)
    scopes = idle, serving, paused, busy, remembering
    for scope in scopes:
        scope.sh(f"echo {scope.id} >file")
        assert worker.holds(scope)
    remembering.sh("echo ann >/memories/name")
    expect(serving.put("/services/web", json={"command": "httpd -f -p 8000", "port": 8000}))
    paused.sh("sleep 1000 >/dev/null 2>&1 &")
    expect(paused.post("/pause", json={"keep_processes": True}))
    command = busy.run("until [ -e go ]; do sleep 0.1; done; echo late >late", background=True)

    begin_leaving(worker)
    eventually(lambda: is_current(idle))
    fresh = tenant.scope()
    fresh.sh("true")
    assert not worker.holds(fresh) and worker.process.poll() is None
    expect(busy.put("/files", params={"path": "/workspace/go"}, content=b""))
    assert busy.wait(command)["exit_code"] == 0
    assert has_left(worker) and worker.record()["unsaved_disks"] == 0

    worker.wipe()
    expect(paused.post("/resume"))
    for scope in scopes:
        assert scope.sh("cat file") == f"{scope.id}\n" and not worker.holds(scope)
    assert busy.sh("cat late") == "late\n" and remembering.sh("cat /memories/name") == "ann\n"
    assert announced(tenant, "scope.unavailable") == []


def test_a_command_that_does_not_end_is_cancelled_and_its_files_are_saved(tenant, worker):
    """The only worker that it could use is being replaced, and keeps its disk."""
    worker.start("--save-on-stop=60")
    [own] = [
        each
        for each in expect(worker.stack.operator.get("/v1/workers"))["items"]
        if each["state"] == "up" and each["id"] != worker.id
    ]
    scope = tenant.scope()
    command = scope.run("echo begun >file; sleep 1000", background=True, timeout_seconds=900)
    eventually(lambda: scope.sh("cat file || true") == "begun\n")
    expect(worker.stack.operator.post(f"/v1/workers/{own['id']}/drain"))
    try:
        begin_leaving(worker)
        assert scope.wait(command)["state"] == "cancelled"
        assert has_left(worker) and is_current(scope)
        # However long this takes, it is not yet gone.
        worker.stack.sql("update paddock.workers set seen_at = now() + '1 hour' where id = %s", worker.id)
        refused = scope.post("/commands", json={"command": "true"})
        assert "being replaced" in problem(refused, 503, "worker_unavailable")["detail"]
        worker.start()
        assert not worker.record()["leaving"]
        assert scope.sh("cat file") == "begun\n" and worker.holds(scope)
    finally:
        expect(worker.stack.operator.post(f"/v1/workers/{own['id']}/resume"))


@pytest.mark.parametrize("seconds, cause", [(1, "is up"), (3600, "told to stop again")])
def test_what_cannot_be_saved_stays_on_the_worker(stack, tenant, worker, seconds, cause):
    worker.start(f"--save-on-stop={seconds}")
    scope = tenant.scope()
    stack.sql("""
        create function public.refuse() returns trigger language plpgsql as 'begin raise ''no room''; end';
        create trigger refuse before insert on paddock.snapshot_jobs for each row execute function public.refuse()""")
    try:
        scope.sh("echo kept >file")
        worker.process.send_signal(signal.SIGTERM)
        if seconds > 1:
            eventually(lambda: worker.record()["leaving"])
            worker.process.send_signal(signal.SIGTERM)
        assert worker.process.wait(180) == 0
    finally:
        stack.sql("drop function public.refuse cascade")
    assert cause in worker.process.output() and not is_current(scope)
    worker.start()
    assert scope.sh("cat file") == "kept\n"


def test_a_worker_that_has_left_for_good_is_not_waited_for(stack, tenant, worker):
    worker.start("--save-on-stop=3600")
    kept, deleted = tenant.scope(), tenant.scope()
    for scope in kept, deleted:
        scope.sh("echo kept >file")
    begin_leaving(worker)
    assert has_left(worker)
    worker.wipe()
    with ThreadPoolExecutor() as pool:
        deletion = pool.submit(deleted.delete)
        eventually(lambda: stack.sql("select 1 from paddock.sandboxes where state = 'deleting'"))
        stack.sql(
            "update paddock.workers set seen_at = now() - interval '11 minutes' where id = %s", worker.id
        )
        expect(deletion.result())
    eventually(lambda: not worker.holds(deleted) and worker.record()["disks"] == 0)
    assert gauge(stack, "workers_down") == 0
    assert kept.sh("cat file") == "kept\n"


def test_the_number_of_workers_wanted_follows_places_and_memory(stack, scope):
    scope.sh("true")

    def wanted(capacity, free_mb):
        """For one worker of 1,000 MiB, on which this scope's sandbox alone is awake."""
        with psycopg.connect(stack.database_url) as database, database.transaction(force_rollback=True):
            database.execute(
                "update paddock.workers set capacity = %s, most_memory_mb = 1000, free_memory_mb = %s",
                [capacity, free_mb],
            )
            database.execute(
                "update paddock.sandboxes set processes = 'asleep' where scope_id <> %s", [scope.id]
            )
            return database.execute("select paddock.workers_wanted()").fetchone()[0]

    assert [wanted(2, 1000), wanted(1, 1000), wanted(100, 400), wanted(100, 200)] == [1, 2, 1, 2]
    assert gauge(stack, "workers_wanted") >= 1


def test_a_stopping_server_cuts_no_request_of_a_client_that_keeps_its_connection(stack, tenant):
    """The client is told to close, and then finds the port closed, so it knows that nothing was sent."""
    answered = threading.Event()

    def ask(url):
        with httpx.Client(trust_env=False, timeout=60) as client, pytest.raises(httpx.ConnectError):
            while True:
                last = client.get(f"{url}/healthz")
                answered.set()
        return last.headers.get("connection")

    with stack.second_server("--grace-seconds=60") as server, ThreadPoolExecutor() as pool:
        with tenant.stream("GET", f"{server.url}/v1/events", headers={"Accept": "text/event-stream"}):
            asking = pool.submit(ask, server.url)
            assert answered.wait(60)
            server.send_signal(signal.SIGTERM)
            assert asking.result() == "close"
        assert server.wait(180) == 0
