"""A backup that is taken while work goes on, and the hold that keeps the store whole for it."""
# ruff: noqa: F811

import contextlib
import itertools
import os
import threading
from concurrent.futures import ThreadPoolExecutor

import psycopg
from test_backup import (  # noqa: F401
    BACKUP,
    BUSYBOX,
    RESTORE,
    assert_went_well,
    attempt,
    cluster,
    in_place_of,
    objects,
    programs,
    restore,
)

from fleet import announced, checkpoint, is_current, save
from harness import eventually, expect, problem, sql
from installation import Installation
from templating import build
from workspaces import fork, snap

RESTORED = "PADDOCK_DATABASE_URL=postgresql:// paddock backup restored"
UNIQUE = "head -c 100000 /dev/urandom >noise"


@contextlib.contextmanager
def churning(scope):
    """Replaces the scope's files and its one checkpoint over and over. Gives the numbers that have been saved."""
    done, saved = threading.Event(), []

    def churn():
        last = None
        for number in itertools.takewhile(lambda _: not done.is_set(), itertools.count()):
            scope.sh(f"{UNIQUE}; md5sum noise >sum; echo {number} >number")
            taken = checkpoint(scope)
            saved.append(number)
            if last:
                expect(scope.client.delete(f"/v1/checkpoints/{last['id']}"), 204)
            last = taken

    with ThreadPoolExecutor() as pool:
        work = pool.submit(churn)
        try:
            eventually(lambda: saved or work.done())
            yield saved
        finally:
            done.set()
        work.result()


def test_a_backup_beside_work_and_deletions_is_restored_onto_an_empty_worker(
    cluster, attempt, restore, tmp_path
):
    old = Installation(tmp_path / "old", cluster.database("keeper")).init()
    with old.server(), old.worker(), ThreadPoolExecutor() as pool:
        old.await_worker()
        tenant = old.first_tenant(BUSYBOX)
        quiet, doomed, busy, new_one = (tenant.scope() for _ in range(4))
        changed = tenant.scope(subject="ann", memories=True)
        quiet.sh("echo quiet >file")
        forked = fork(quiet, snap(quiet))
        forked.sh("echo forked >>file")
        digest = doomed.sh(f"{UNIQUE}; md5sum noise")
        build(forked, "base", env={"MODE": "sealed"})
        changed.sh("echo saved | tee file >/memories/file")
        save(quiet, forked, doomed, changed)
        # Running commands keep these two from being saved for minutes.
        running = changed.run("echo unsaved | tee file >/memories/file; sleep 600", background=True)
        new_one.run("touch file; sleep 600", background=True)
        eventually(lambda: changed.sh("cat /memories/file") == "unsaved\n" and new_one.sh("ls"))

        os.mkfifo(tmp_path / "go")
        pausing = BACKUP.replace("\n  rsync", "\n  touch dumped; read _ <go; rsync")
        with churning(busy) as saved:
            saved_before = saved[-1]
            backup = pool.submit(attempt, pausing, old)
            eventually(
                lambda: (tmp_path / "dumped").exists() or backup.done() and backup.result().check_returncode()
            )
            try:
                before, rounds = objects(old), len(saved)
                expect(doomed.delete(), 204)
                later = tenant.scope()
                later.sh(UNIQUE)
                save(later)
                waiting = "select 1 from paddock.packs where erased < trimmed and abandoned_at is null"
                eventually(lambda: len(saved) > rounds + 2 and len(sql(old.database_url, waiting)) > 2)
            finally:
                (tmp_path / "go").write_text("\n")
            assert_went_well(backup.result())
        # What the hold kept is erased now.
        eventually(lambda: not sql(old.database_url, waiting))
        assert before - objects(old)
        refused = attempt(f"true | {RESTORED}", old)
        assert refused.returncode == 1 and "a server is connected" in refused.stderr

    new = restore(cluster.database("heir"))
    # The store as it is once the hold has ended would not have done.
    listing = "".join(f"2026-01-05 09:30:12 7 prefix/{tenant.id}/{name}\r\n" for name in objects(old))
    assert "lacks objects" in attempt(f"echo '{listing}' | {RESTORED}", new).stderr
    with in_place_of(old, new):
        assert is_current(quiet) and quiet.sh("cat file") == "quiet\n"
        assert forked.sh("cat file") == "quiet\nforked\n"
        assert tenant.scope(template="base").sh("cat file; echo $MODE") == "quiet\nforked\nsealed\n"
        assert doomed.sh("md5sum noise") == digest
        assert int(busy.sh("md5sum -s -c sum && cat number")) >= saved_before
        assert changed.sh("cat file /memories/file") == "saved\nsaved\n"
        assert new_one.sh("ls") == ""
        assert changed.wait(running)["state"] == "lost"
        problem(later.get(), 404, "not_found")

        set_back = {each["id"] for each in announced(tenant, "scope.recovered") if each["lost_since"]}
        assert set_back - {busy.id} == {changed.id, new_one.id}
        assert [each["subject"] for each in announced(tenant, "subject.memories_recovered")] == ["ann"]
        [restored] = announced(tenant, "tenant.restored")
        assert running["started_at"][:16] <= restored["lost_since"] < later.record["created_at"]

        # Also what was stored after the dump, of which the database knew nothing.
        new.operate("tenant", "delete", "acme")
        eventually(lambda: not objects(new))


def test_a_pack_that_was_leased_during_a_backup_is_collected_after_the_restore(
    cluster, attempt, restore, tmp_path
):
    old = Installation(tmp_path / "old", cluster.database("keeper")).init()
    with old.server(), old.worker():
        old.await_worker()
        tenant = old.first_tenant(BUSYBOX)
        scope = tenant.scope()
        scope.sh("touch file")
        save(scope)
        reserve = "insert into paddock.packs (tenant_id, trimmed) values (%s, 1) returning id"
        [leased] = sql(old.database_url, reserve, tenant.id)
        (old.data / "store" / tenant.id / leased["id"]).write_text("unwanted")
        assert_went_well(attempt(BACKUP, old))

    new = restore(cluster.database("heir"))
    assert leased["id"] in objects(new)
    with in_place_of(old, new):
        eventually(lambda: leased["id"] not in objects(new))
        assert scope.sh("ls") == "file\n"


def restore_without_the_missing(attempt, new):
    assert_went_well(
        done := attempt(RESTORE.replace("backup restored", "backup restored --allow-missing"), new)
    )
    name, value = done.stdout.splitlines()[-1].split("=", 1)
    new.change("server", **{name: value}, PADDOCK_STORE=new.data / "store")


def test_what_a_restored_store_lacks_is_stored_again(cluster, attempt, tmp_path):
    """And an offboarding that the dump caught halfway does not stop the restore."""
    old = Installation(tmp_path / "old", cluster.database("keeper")).init()
    work = "seq 200000 >numbers; touch -d @0 numbers ."
    with old.server(), old.worker():
        old.await_worker()
        tenant = old.first_tenant(BUSYBOX)
        first, leaving = tenant.scope(), tenant.scope(subject="ann", memories=True)
        first.sh(work)
        snap(first)
        save(first)
        lost = objects(old)
        leaving.run("touch file; sleep 600", background=True)
        eventually(lambda: leaving.sh("ls"))
        with psycopg.connect(old.database_url) as busy:  # the sweep passes over a scope that is in use
            busy.execute("select from paddock.scopes where id = %s for share", [leaving.id])
            expect(tenant.delete("/v1/subjects/ann"), 204)
            assert_went_well(attempt(BACKUP, old))

    for name in lost:
        (tmp_path / "store" / tenant.id / name).unlink()
    new = Installation(tmp_path / "new", cluster.database("heir"))
    restore_without_the_missing(attempt, new)
    with in_place_of(old, new):
        assert "store" in first.run("true")["error"]
        again = tenant.scope()
        digest = again.sh(f"{work}; md5sum numbers")
        assert fork(again, snap(again)).sh("md5sum numbers") == digest
        expect(again.post("/restore", json={"checkpoint_id": checkpoint(again)["id"]}))
        assert again.sh("md5sum numbers") == digest
        problem(leaving.get(), 410, "scope_deleted")


def test_a_checkpoint_is_whole_after_missing_objects_were_put_back(cluster, attempt, tmp_path):
    old = Installation(tmp_path / "old", cluster.database("keeper")).init()
    with old.server(), old.worker():
        old.await_worker()
        tenant = old.first_tenant(BUSYBOX)
        scope = tenant.scope()
        digest = scope.sh(f"{UNIQUE}; md5sum noise")
        save(scope)
        assert_went_well(attempt(BACKUP, old))

    late = {name: (tmp_path / "store" / tenant.id / name).read_bytes() for name in objects(old)}
    for name in late:
        (tmp_path / "store" / tenant.id / name).unlink()
    new = Installation(tmp_path / "new", cluster.database("heir"))
    restore_without_the_missing(attempt, new)
    for name, contents in late.items():
        (new.data / "store" / tenant.id / name).write_bytes(contents)
    with in_place_of(old, new):
        assert scope.sh("touch more; md5sum noise") == digest
        expect(scope.post("/restore", json={"checkpoint_id": checkpoint(scope)["id"]}))
        assert scope.sh("ls more; md5sum noise") == f"more\n{digest}"


def test_a_hold_ends_with_its_command_and_says_if_it_lapsed(cluster, tmp_path):
    site = Installation(tmp_path, cluster.database()).init()

    def hold(script):
        done = site.attempt("backup", "hold", "--", "sh", "-c", script)
        assert sql(site.database_url, "table paddock.backup_holds") == []
        return done

    assert hold("exit 7").returncode == 7
    assert hold("kill $PPID; exec sleep 600").returncode == 128 + 15
    with site.server():
        ask = 'psql "$PADDOCK_DATABASE_URL" -Atc'
        lapsed = hold(
            f"""{ask} "update paddock.backup_holds set expires_at = now()"
                while [ -n "$({ask} 'table paddock.backup_holds')" ]; do sleep 0.1; done"""
        )
    assert lapsed.returncode == 1 and "the hold lapsed" in lapsed.stderr
