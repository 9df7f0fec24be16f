"""Checkpoints by the real clock, and on hosts that are short of room."""

import os
import random
import shutil
from concurrent.futures import ThreadPoolExecutor, wait

import pytest

import sandboxes
from chaos.disk import Disk
from fleet import Worker, checkpoint, checkpoints, is_current, save
from harness import eventually, expect, problem

MIB = 1 << 20


def test_scopes_are_saved_once_they_go_quiet(stack, tenant):
    plain, with_memories = tenant.scope(), tenant.scope(subject="a", memories=True)
    with_daemon, leased = tenant.scope(), tenant.scope()
    plain.sh("touch file")
    with_memories.sh("touch /memories/file")
    expect(leased.put("/lease", json={"ttl_seconds": 600}))
    leased.sh("touch file")
    with_daemon.sh("mkfifo /dev/shm/go; (cat /dev/shm/go; echo late > file; sleep 600) >/dev/null 2>&1 &")
    eventually(lambda: all(map(is_current, [plain, with_memories, leased])))
    assert expect(plain.get())["sandbox"]["state"] == "parked"

    eventually(lambda: checkpoints(with_daemon))
    os.close(os.open(sandboxes.proc(stack, with_daemon) / "root/dev/shm/go", os.O_WRONLY))  # not by a call
    eventually(lambda: len(checkpoints(with_daemon)) == 2, 120)
    assert not is_current(with_daemon)
    expect(with_daemon.post("/restore", json={"checkpoint_id": checkpoints(with_daemon)[0]["id"]}), 200)
    assert with_daemon.sh("cat file") == "late\n"


def test_what_the_last_worker_left_unsaved_is_saved(stack, scope):
    scope.sh("touch file")
    stack.kill("worker")
    eventually(lambda: is_current(scope))


def patiently(call):
    """A scope that is being drained says so for a moment."""
    answer = eventually(lambda: (got := call()).status_code not in (409, 503) and got)
    return expect(answer) if "json" in answer.headers.get("Content-Type", "") else answer


def wander(scope, seed):
    """Random calls, after each of which the files are what a model says."""
    chance, own, remembered, taken = random.Random(seed), None, None, []
    paths = "/tmp/own", f"/memories/{seed}" if scope.record["memories"] else None

    def write(path, text):
        patiently(lambda: scope.put("/files", params={"path": path}, content=text))
        return text

    own = write(paths[0], "first")
    for step in range(60):
        match chance.choice(["write", "write", "remember", "stop", "checkpoint", "restore", "snapshot"]):
            case "write":
                own = write(paths[0], f"own {step}")
            case "remember" if paths[1]:
                remembered = write(paths[1], f"remembered {step}")
            case "stop":
                patiently(lambda: scope.post("/stop"))
                if chance.random() < 0.5:
                    eventually(lambda: expect(scope.get())["checkpoint"] is not None)
            case "checkpoint":
                taken.append((patiently(lambda: scope.post("/checkpoints"))["id"], own))
            case "restore" if taken:
                wanted, own = chance.choice(taken)
                patiently(lambda wanted=wanted: scope.post("/restore", json={"checkpoint_id": wanted}))
            case "snapshot":
                patiently(lambda: scope.post("/snapshots"))
        for path, text in zip(paths, (own, remembered), strict=True):
            if text and chance.random() < 0.5:
                assert patiently(lambda path=path: scope.get("/files", params={"path": path})).text == text


def test_no_write_is_lost_among_stops_restores_drains_and_drops(new_stack):
    stack = new_stack()
    tenant, second = stack.tenant(), Worker(stack, "second")
    second.start()
    try:
        workers = [f"/v1/workers/{each['id']}" for each in expect(stack.operator.get("/v1/workers"))["items"]]
        scopes = [tenant.scope(subject="a", memories=number < 2) for number in range(4)]
        with ThreadPoolExecutor() as pool:
            walks = [pool.submit(wander, scope, seed) for seed, scope in enumerate(scopes)]
            while wait(walks, timeout=1).not_done:
                stack.sql(
                    "update paddock.disks set used_at = now() - interval '2 days'"
                    " where id in (select id from paddock.disks for no key update skip locked)"
                )
                expect(stack.operator.post(f"{workers[0]}/drain"))
                wait(walks, timeout=3)
                expect(stack.operator.post(f"{workers[0]}/resume"))
                workers.reverse()
        for walk in walks:
            walk.result()
        assert "deadlock" not in stack.log("postgres")
    finally:
        second.remove()


@pytest.fixture
def small(new_stack, tmp_path):
    """small(part, megabytes) gives a stack that has this part on so small a file system, and that one's folder."""
    made = []

    def start(part, megabytes):
        disk = Disk(tmp_path / part, megabytes).__enter__()
        disk.path.chmod(0o777)
        made.append((disk, new_stack(elsewhere={part: disk.path})))
        return made[0][1], disk.path

    yield start
    for disk, stack in made:
        stack.stop()
        disk.__exit__(None, None, None)


def test_one_tenant_cannot_fill_a_folder_store_for_the_others(small):
    stack, store = small("store", 200)
    greedy, modest = stack.tenant().scope(), stack.tenant().scope()
    for name in "one", "two":
        greedy.sh(f"echo {name} > file")
        save(greedy)
    assert [each["automatic"] for each in checkpoints(greedy)] == [True, True]
    for _ in range(30):
        greedy.sh(f"head -c {10 * MIB} /dev/urandom > file")
        if not (answer := greedy.post("/checkpoints")).is_success:
            break
    assert "no more room for this tenant" in problem(answer, 507, "disk_full")["detail"]
    assert not any(each["automatic"] for each in checkpoints(greedy))
    assert shutil.disk_usage(store).free > 25 * MIB
    modest.sh(f"head -c {10 * MIB} /dev/urandom > file")
    checkpoint(modest)


def test_a_worker_holds_more_scopes_than_its_disk_has_room_for(small):
    stack, _ = small("worker", 300)
    tenant, sums = stack.tenant(), {}

    def fill(scope):
        return scope.sh(f"head -c {30 * MIB} /dev/urandom > file && md5sum file")

    for scope in (tenant.scope() for _ in range(12)):
        sums[scope] = eventually(lambda scope=scope: fill(scope))
        save(scope)
    for scope, written in sums.items():
        assert eventually(lambda scope=scope: scope.sh("md5sum file")) == written
        save(scope)


COUNT_INTERRUPTIONS = """
import ctypes, os, select
wait, waiter, event = ctypes.CDLL(None).epoll_wait, select.epoll(), ctypes.create_string_buffer(64)
os.mkfifo("/dev/shm/ask")
asked = os.open("/dev/shm/ask", os.O_RDWR)
waiter.register(asked, select.EPOLLIN)
count = 0
while True:
    if wait(waiter.fileno(), event, 1, -1) < 0:
        count += 1
    else:
        os.read(asked, 99)
        with open("/dev/shm/answer", "w") as answer:
            print(count, file=answer)
"""


def test_saving_a_small_change_interrupts_no_system_call(tenant, debian):
    scope = tenant.scope(image=debian)
    expect(scope.put("/files", params={"path": "/workspace/count.py"}, content=COUNT_INTERRUPTIONS))
    scope.sh(
        "mkfifo /dev/shm/answer; python3 -B count.py >/dev/null 2>&1 & until [ -p /dev/shm/ask ]; do sleep 0.02; done"
    )

    def interruptions_after(change):
        scope.sh(change)
        checkpoint(scope)
        return int(scope.sh("echo >/dev/shm/ask; cat /dev/shm/answer"))

    interruptions_after("true")
    after_large = interruptions_after("head -c 9M /dev/urandom > large")
    assert after_large > 0
    assert interruptions_after("echo one > small") == interruptions_after("echo two > small") == after_large


@pytest.mark.parametrize("size", ["1", "9M"], ids=["read again", "known by its times"])
def test_a_write_through_a_mapping_is_saved(tenant, debian, size):
    scope = tenant.scope(image=debian)
    program = (
        "import mmap; f = open('f', 'r+b'); m = mmap.mmap(f.fileno(), 0)\n"
        "while True: m[:1] = open('/dev/shm/in', 'rb').read(); open('/dev/shm/out', 'w').close()"
    )
    scope.sh(f"head -c {size} /dev/urandom > f; mkfifo /dev/shm/in /dev/shm/out")
    command, taken = scope.run(["python3", "-c", program], background=True), {}
    for byte in "123":
        scope.sh(f"printf {byte} > /dev/shm/in; cat /dev/shm/out")
        taken[byte] = checkpoint(scope)
    expect(scope.post("/stop"))
    scope.wait(command)
    for byte, each in taken.items():
        expect(scope.post("/restore", json={"checkpoint_id": each["id"]}))
        assert scope.sh("head -c 1 f") == byte
