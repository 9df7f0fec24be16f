"""Disks are sparse, and far larger than the file system under them. One tenant cannot fill that for another."""

import fcntl
import os
import re
import shutil
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import gates
import sandboxes
from chaos.disk import Disk
from harness import eventually, expect
from skill_tars import entry, put_skill
from workspaces import restore, snap

HOST_MB = 300
MIB = 1 << 20


@pytest.fixture(scope="module")
def host(tmp_path_factory):
    with Disk(tmp_path_factory.mktemp("host") / "state", HOST_MB) as disk:
        yield disk


@pytest.fixture(scope="module")
def stack(host, module_stack):
    return module_stack(elsewhere={"worker": host.path})


@pytest.fixture(autouse=True)
def _room_is_back(stack, host):
    """The last test's tenants have been deleted, and their disks erased."""
    eventually(lambda: not expect(stack.operator.get("/v1/workers"))["items"][0]["disks"])
    eventually(lambda: free_mb(host) > HOST_MB * 0.7)


@pytest.fixture
def _disks_stay(stack):
    """A crowded worker drops a disk some seconds after it is saved, and with it the room that it reserved."""
    [usual] = stack.sql("select pg_get_functiondef('paddock.drop_cold_disks'::regproc) as definition")
    stack.sql(
        "create or replace function paddock.drop_cold_disks(worker uuid, room jsonb) returns void"
        " language sql as ''"
    )
    yield
    stack.sql(usual["definition"])


def free_mb(host):
    return shutil.disk_usage(host.path).free / MIB


def disks_mb(host):
    """Unlike the free room, this does not change when a new worker makes its spare file."""
    return int(subprocess.run(["du", "-sm", host.path / "disks"], capture_output=True).stdout.split()[0])


def fill(scope, path):
    """Appends until a whole command gets nothing more, and gives the megabytes that were taken."""
    sizes = [None]
    while len(sizes) < 3 or sizes[-1] != sizes[-2]:
        record = scope.run(f"dd if=/dev/zero bs=1M count={HOST_MB + 100} >>{path}")
        assert record["exit_code"] == 1 and "No space left" in record["stderr"], record
        sizes.append(int(scope.sh(f"stat -c %s {path}")) // MIB)
    assert sizes[-1] < HOST_MB * 0.8
    return sizes[-1]


def pour(megabytes):
    """Shell text that prints this much quickly: a new random megabyte, over and over."""
    return f"{{ dd if=/dev/urandom of=seed bs=1M count=1 2>/dev/null && cat $(yes seed | head -n {megabytes}); }}"


def grow(scope, megabytes):
    """Makes `big` this large. On so small a host one burst can use up an offer before it has been topped up."""

    def is_whole():
        missing = megabytes - int(scope.sh("touch big; stat -c %s big")) // MIB
        if missing:
            scope.run(f"truncate -s {megabytes - missing}M big; {pour(missing)} >>big")
        return not missing

    eventually(is_whole)


def reserve(scope, megabytes: int, path: str) -> None:
    """Waits for room, since stopped disks hold some extra while they are unmounted and saved."""
    eventually(lambda: scope.run(f"fallocate -l {megabytes}M {path}")["exit_code"] == 0)


def assert_whole(stack, host, scope):
    expect(scope.post("/stop"))
    # A sandbox that died counts as stopped while its disk is still being unmounted, which ends with the lock.
    with (host.path / f"disks/{scope.id}.ext4").open() as disk:
        fcntl.flock(disk, fcntl.LOCK_EX)
        check = subprocess.run(["e2fsck", "-fn", disk.name], capture_output=True, text=True)
    assert check.returncode == 0, check.stdout


@pytest.mark.parametrize("path", ["/workspace/big", "/var/big", "/memories/big"])
def test_the_writer_is_refused_before_the_host_is_full(stack, host, new_tenant, path):
    greedy = new_tenant(quotas={"memories_mb": 1024}).scope(subject="greedy", memories=True)
    neighbour = new_tenant().scope()
    neighbour.sh("echo old >kept")
    greedy.sh("true")
    expect(greedy.post("/commands", json={"command": "mkdir -p /var; chmod 777 /var", "user": "root"}))

    taken = fill(greedy, path)
    assert taken > HOST_MB / 3
    greedy.sh("sync")
    assert free_mb(host) > 16

    neighbour.sh("echo new >kept; dd if=/dev/urandom of=more bs=1M count=8 2>/dev/null; md5sum more >sum")
    assert new_tenant().scope().sh("echo late >file; cat file") == "late\n"
    for scope in neighbour, greedy:
        assert_whole(stack, host, scope)
    assert neighbour.sh("cat kept; md5sum -c sum") == "new\nmore: OK\n"
    assert int(greedy.sh(f"stat -c %s {path}")) // MIB == taken
    greedy.sh(f"rm {path}")


def test_the_writer_can_delete_and_go_on_at_once(stack, host, tenant):
    scope = tenant.scope()
    third = fill(scope, "big") // 3
    scope.sh("sync")
    # A deleted file keeps the host's room until the journal commits, and the new ones do not wait for that.
    scope.sh(f"for i in 1 2 3 4; do rm big && {pour(third)} >big && sync big || exit; done")
    assert_whole(stack, host, scope)
    scope.sh(f"cat $(yes seed | head -n {third}) | md5sum >sum; md5sum <big | cmp - sum")


def test_skills_take_a_tenants_room_but_small_ones_never_keep_it_out(stack, host, tenant):
    scope = tenant.scope()
    fill(scope, "big")
    expect(scope.post("/stop"))
    for name, size in ("small", 8 * MIB), ("large", 10 * MIB):
        expect(put_skill(tenant, name, entry("zeros", bytes(size)), mode="w:gz"))
    refused = scope.run("true")
    assert refused["state"] == "failed" and "leave it out of the scope's skills" in refused["error"]
    expect(scope.patch(json={"skills": ["small"]}))
    assert scope.sh("rm big; wc -c </skills/small/zeros") == f"{8 * MIB}\n"


def test_a_tenant_gains_nothing_by_more_scopes(stack, host, new_tenant):
    greedy, refused = new_tenant(), None
    for _ in range(20):
        scope = greedy.scope()
        record = scope.run(f"dd if=/dev/zero of=big bs=1M count={HOST_MB}")
        if record["state"] == "failed":
            refused = record
            break
        expect(scope.post("/stop"))
    assert refused and "no more room" in refused["error"]
    stack.kill("worker")  # the next one must know who holds what
    before = disks_mb(host)
    greedy.scope().run(f"dd if=/dev/zero of=big bs=1M count={HOST_MB}; sync")
    assert disks_mb(host) < before + 20
    new_tenant().scope().sh("dd if=/dev/zero of=file bs=1M count=8 conv=fsync")


def test_room_that_is_only_reserved_counts(stack, host, new_tenant):
    greedy, neighbour = new_tenant().scope(), new_tenant().scope()
    assert greedy.run(f"fallocate -l {HOST_MB}M all")["exit_code"] != 0
    greedy.sh("rm -f all; fallocate -l 80M part")
    fill(neighbour, "big")
    greedy.sh("dd if=/dev/urandom of=part bs=1M count=80 iflag=fullblock conv=notrunc,fsync")
    neighbour.sh("sync")
    assert free_mb(host) > 0
    assert_whole(stack, host, greedy)


@pytest.mark.usefixtures("_disks_stay")
@pytest.mark.parametrize("folder", ["/workspace", "/memories"])
def test_reserved_room_still_counts_once_its_sandbox_has_stopped(stack, host, new_tenant, folder):
    """Or a tenant could reserve the same room in one scope after another, and then write to it in all."""
    greedy, hoards = new_tenant(quotas={"memories_mb": 1024}), []
    for number in range(HOST_MB // 25):
        scope = greedy.scope(subject=f"greedy{number}", memories=True)
        if number < 3:
            reserve(scope, 25, f"{folder}/part")
        elif scope.run(f"fallocate -l 25M {folder}/part")["exit_code"] != 0:
            break
        hoards.append(scope)
        expect(scope.post("/stop"))
        if number == 2:
            stack.kill("worker")  # the next one must know what is reserved
    assert len(hoards) <= 7
    for scope in hoards:
        scope.sh(f"dd if=/dev/zero of={folder}/part bs=1M count=25 conv=notrunc,fsync")
    new_tenant().scope().sh("dd if=/dev/zero of=file bs=1M count=8 conv=fsync")


@pytest.mark.usefixtures("_disks_stay")
def test_a_temporary_file_that_ends_with_its_sandbox_counts_no_longer(stack, host, new_tenant):
    tenant = new_tenant()
    for _ in range(6):  # together they would be more than the host has room for
        scope = tenant.scope()
        reserve(scope, 45, "scratch")
        scope.sh("exec 3<scratch && rm scratch && { setsid sleep 900 >/dev/null 2>&1 & }")
        expect(scope.post("/stop"))


def test_a_program_is_not_refused_room_as_its_sandbox_stops(stack, host, new_tenant):
    """Many would go on, and put an empty file in the place of a good one."""
    scope = new_tenant().scope()
    logging = "while printf %1024s >>log; do sleep 0.001; done; : >refused"
    scope.sh(f"setsid sh -c '{logging}' >/dev/null 2>&1 &")
    scope.sh("until [ -s log ]; do sleep 0.01; done")
    expect(scope.post("/stop"))
    assert scope.sh("ls").split() == ["log"]


def test_a_sandbox_that_grows_its_inode_tables_with_no_room_is_stopped(stack, host, new_tenant):
    greedy, neighbour = new_tenant().scope(), new_tenant().scope()
    # The folders keep their blocks, so that new files need none.
    greedy.sh("mkdir $(seq 9000)")
    fill(greedy, "big")
    record = greedy.run("for i in $(seq 16); do for d in [0-9]*; do : >$d/$i; done; sync; done; sleep 60")
    assert record["state"] == "lost" and "no more room" in stack.log("worker")
    neighbour.sh("dd if=/dev/zero of=file bs=1M count=2 conv=fsync")
    assert_whole(stack, host, greedy)


def test_a_process_in_the_background_keeps_its_room(stack, host, tenant):
    scope, other = tenant.scope(), tenant.scope()
    scope.sh("mkfifo go; (cat go; dd if=/dev/zero of=file bs=1M count=8; echo $? >done) >/dev/null 2>&1 &")
    other.sh("true")
    # A sandbox with no process is lent nothing, which shows that the worker has looked at both.
    eventually(lambda: not os.statvfs(sandboxes.proc(stack, other) / "root/workspace").f_bavail)
    workspace = sandboxes.proc(stack, scope) / "root/workspace"
    (workspace / "go").write_text("")
    assert eventually(lambda: (workspace / "done").exists() and (workspace / "done").read_text()) == "0\n"
    other.sh("echo awake >file")


def test_a_forks_base_is_not_unpacked_without_room(stack, host, new_tenant):
    tenant = new_tenant()
    scope = tenant.scope()
    grow(scope, 100)
    snapshot = expect(scope.post("/snapshots"), 201)
    fork = tenant.scope(from_snapshot=snapshot["id"])
    record = fork.run("true")
    assert record["state"] == "failed" and "no more room" in record["error"]
    scope.sh("rm big; sync")
    assert eventually(lambda: fork.sh("stat -c %s big")) == f"{100 * MIB}\n"


def test_restores_under_way_take_only_the_room_that_they_use(stack, host, tenant):
    writer, scopes = tenant.scope(), [tenant.scope() for _ in range(3)]
    writer.sh("echo old >file")
    snapshot = snap(writer)
    with ThreadPoolExecutor() as pool:
        # Each stands still with its new tree written, as it asks whether it may put that in place.
        with gates.Gate(stack, tenant, "snapshot_jobs", "update of tended_at") as gate:
            restores = []
            for scope in scopes:
                restores.append(pool.submit(restore, scope, snapshot))
                eventually(lambda: gate.waiting() >= len(restores))
            writer.sh("dd if=/dev/zero of=big bs=1M count=20")
        for answer in restores:
            expect(answer.result())
    assert [scope.sh("cat file") for scope in scopes] == ["old\n"] * 3


def test_a_writer_queues_little_ahead_of_its_neighbours(stack, scope):
    scope.run("while dd if=/dev/zero of=big bs=1M count=20 conv=fsync; do :; done", background=True)
    scope.sh("true")
    device = Path(f"/sys/block/loop{sandboxes.record(stack, scope)['devices'][0]}")
    seen = []

    def sample():
        seen.append(int((device / "inflight").read_text().split()[1]))
        return sum(map(bool, seen)) >= 5

    eventually(sample)
    assert max(seen) * int((device / "queue/max_sectors_kb").read_text()) <= 1024


def test_a_worker_starts_on_a_full_host_and_can_be_freed(stack, host, tenant):
    old = tenant.scope()
    grow(old, 100)
    expect(old.post("/stop"))
    authority = host.path / "authority.pem"

    def start_on_a_full_host():
        authority.unlink()  # as at a first start
        worker = stack.pid("worker")
        os.kill(worker, signal.SIGSTOP)
        # A new worker finds the last one's spare room free, so take that too.
        for descriptor in Path(f"/proc/{worker}/fd").iterdir():
            if re.fullmatch(rf"{host.path}/#\d+ \(deleted\)", os.readlink(descriptor)):
                os.truncate(descriptor, 0)
        with host.full():
            stack.kill("worker")
            if "is full" not in stack.log("worker"):
                return False  # a job of the last worker held room, and gave it back as it died
            assert tenant.scope().run("true")["state"] == "failed"
            assert not authority.exists()
            expect(old.delete(), 204)
            assert eventually(lambda: tenant.scope().sh("echo again")) == "again\n"
            assert "BEGIN CERTIFICATE" in authority.read_text()
            return True

    assert any(start_on_a_full_host() for _ in range(5))


def test_a_snapshot_is_taken_though_the_host_has_no_room_for_a_copy(stack, host, scope):
    for _ in range(5):
        scope.sh(f"head -c {20 * MIB} /dev/urandom >>big")
    snapshot = expect(scope.post("/snapshots"), 201)
    assert snapshot["bytes"] == 100 * MIB
    eventually(lambda: not any(host.path.glob("spool/*")))
    assert expect(scope.get("/changes", params={"against": snapshot["id"]}))["items"] == []


def test_a_tenant_that_has_had_its_fill_takes_no_part_of_the_offer(stack, host, new_tenant):
    greedy, neighbour = new_tenant().scope(), new_tenant().scope()
    fill(greedy, "big")
    greedy.sh("sync")
    greedy.run("sleep 600", background=True)
    margin_mb = 16
    eventually(
        lambda: int(neighbour.sh("df -m . | tail -1").split()[3]) > (free_mb(host) - margin_mb) / 3, 10
    )
