"""The manual's own lines for backup and restore, and installations that share a cluster.

An administrator is either the superuser postgres, or a database's owner with CREATEROLE, as on a hosted service.
slow/test_newest_postgres.py runs these tests again on the newest PostgreSQL.
"""

import contextlib
import json
import os
import re
import shutil
import subprocess
from urllib.parse import urlsplit

import psycopg
import pytest
from psycopg.conninfo import conninfo_to_dict, make_conninfo

from fleet import save
from harness import BUILD, ROOT, Postgres, eventually, expect, role, sql
from harness.postgres import PROGRAMS
from harness.programs import environment
from installation import Installation

MANUAL = (ROOT / "docs/operations.md").read_text().split("# Backup and restore\n")[1].split("\n## ")[0]
BACKUP, RESTORE = re.findall(r"```sh\n(.*?)```", MANUAL, re.S)
BUSYBOX = ROOT / "deploy/images/busybox.sh"

IN_USE = """
    insert into paddock.tenants (name) values ('acme'), ('globex');
    insert into paddock.locks (tenant_id, name, operation_id, expires_at)
    select id, name, '', now() from paddock.tenants
"""
USERS_OWN = """
    create role "An analyst's" login;
    grant usage on schema reporting to "An analyst's";
    grant select on reporting.locks to "An analyst's";
    create view reporting.plain as select name from reporting.locks;
    create materialized view public.kept as select name from reporting.locks
"""


@pytest.fixture(scope="module")
def programs():
    return PROGRAMS


@pytest.fixture(scope="module")
def cluster(programs):
    with Postgres(programs) as cluster:
        yield cluster


@pytest.fixture
def new_cluster(programs):
    with Postgres(programs) as cluster:
        yield cluster


@pytest.fixture
def attempt(programs, tmp_path):
    """Runs a block of the manual, with the installation's folder for the host's root."""

    def attempt(script, site):
        url = urlsplit(site.database_url)
        env = {"PGHOST": url.hostname, "PGPORT": url.port, "PGDATABASE": url.path[1:]}
        env |= {"PGUSER": url.username, "PGPASSWORD": url.password}
        env["PATH"] = f"{BUILD}:{programs}:{os.environ['PATH']}"
        script = re.sub(" (/etc|/var/lib)/paddock", rf" {site.root}\1/paddock", script)
        script = script.replace("chown -R paddock:", "chown -R root:")
        assert " /" not in script.replace(f" {site.root}/", "")
        if site.settings.exists():
            (site.data / "store").mkdir(parents=True, exist_ok=True)
        return subprocess.run(
            ["sh", "-ec", script], cwd=tmp_path, env=environment(env), capture_output=True, text=True
        )

    return attempt


def assert_went_well(done):
    assert done.returncode == 0, done.stderr
    # Which rights a superuser had withheld, another administrator is told that it cannot.
    assert not [line for line in done.stderr.splitlines() if "pg_advisory" not in line.replace("_try", "")]


@pytest.fixture
def restore(attempt, tmp_path):
    """Gives the installation that is restored into this database."""

    def restore(url):
        new = Installation(tmp_path / "new", url)
        assert_went_well(done := attempt(RESTORE, new))
        name, value = done.stdout.splitlines()[-1].split("=", 1)
        new.change("server", **{name: value}, PADDOCK_STORE=new.data / "store")
        return new

    return restore


@pytest.fixture
def move(attempt, restore):
    def move(old, url):
        assert_went_well(attempt(BACKUP, old))
        return restore(url)

    return move


def privileges(url):
    return sql(
        url,
        """select array(select distinct unnest(setconfig) from pg_db_role_setting where setdatabase = d.oid order by 1),
                  has_database_privilege('public', d.oid, 'temporary') as temporary,
                  has_function_privilege('public', 'pg_advisory_lock(bigint)', 'execute') as locks
           from pg_database d where datname = current_database()""",
    )


def counts(cluster, url):
    """How many rows some tables have that a restore leaves alone, as a superuser sees them."""
    tables = "tenants", "keys", "scopes", "owners", "commands", "command_events", "snapshots", "images"
    query = ", ".join(f"(select count(*) from paddock.{table}) as {table}" for table in tables)
    return sql(cluster.url(urlsplit(url).path[1:]), f"select {query}")


def objects(site):
    return {path.name for path in site.data.glob("store/*/*")}


@contextlib.contextmanager
def in_place_of(old, new):
    """Runs the restored installation where the old one was, with an empty worker."""
    # Its images were added by their paths.
    shutil.rmtree(old.data)
    old.data.symlink_to(new.data)
    new.port, new.url = old.port, old.url
    with new.server():
        [worker] = json.loads(new.operate("worker", "list", "--json"))["items"]
        assert worker["state"] == "revoked"
        key = json.loads(new.operate("worker", "rekey", worker["name"], "--json"))["key"]
        new.change("worker", PADDOCK_WORKER_KEY=key)
        assert not (new.data / "worker").exists()
        with new.worker():
            new.await_worker()
            eventually(lambda: json.loads(new.operate("worker", "get", worker["id"], "--json"))["images"])
            yield


def elsewhere(login, url):
    """The same login, at another database."""
    return make_conninfo(login, **{key: conninfo_to_dict(url)[key] for key in ("port", "dbname")})


def assert_shut_out(login, url):
    for statement in (
        "table paddock.tenants",
        "table reporting.locks",
        "select api.hello('{}', null)",
        *(f"set role {role(url, kind)}" for kind in ("owner", "tenant", "reporting")),
    ):
        with pytest.raises(psycopg.errors.InsufficientPrivilege):
            sql(elsewhere(login, url), statement)


@pytest.mark.parametrize("administrator", ["postgres", "keeper"])
def test_backup_and_restore_on_another_cluster(cluster, new_cluster, move, tmp_path, administrator):
    old = Installation(tmp_path / "old", cluster.database(administrator)).init()
    # A cluster in use is far ahead of a new one in its transaction numbers.
    sql(
        old.database_url,
        "do $$ begin for i in 1..5000 loop perform pg_current_xact_id(); commit; end loop; end $$",
    )
    with old.server(), old.worker():
        old.await_worker()
        tenant = old.first_tenant(BUSYBOX)
        scope = tenant.scope(env={"TOKEN": "sealed"}, limits={"disk_mb": 64})
        scope.sh("echo first >note")
        scope.sh("echo installed >/etc/extra && chown 7:8 /etc/extra", user="root")
        snapshot = expect(scope.post("/snapshots", json={}))
        command = scope.run("echo second >note && echo recorded")
        save(scope)
        cursor = expect(tenant.get("/v1/events?after=now"))["next"]
        new = move(old, new_cluster.database(administrator, urlsplit(old.database_url).path[1:]))

    assert privileges(new.database_url) == privileges(old.database_url)
    assert counts(new_cluster, new.database_url) == counts(cluster, old.database_url)
    with in_place_of(old, new):
        assert scope.wait(command)["stdout"] == "recorded\n"
        assert scope.sh("echo $TOKEN; cat note; stat -c %u:%g /etc/extra") == "sealed\nsecond\n7:8\n"
        expect(scope.post("/restore", json={"snapshot_id": snapshot["id"]}))
        assert scope.sh("cat note") == "first\n"
        fresh = tenant.scope()
        events = expect(tenant.get("/v1/events", params={"after": cursor}))["items"]
        assert [event["scope_id"] for event in events if event["type"] == "scope.created"] == [fresh.id]


def test_dashboards_and_users_views_come_back_under_other_names(cluster, new_cluster, move, tmp_path):
    old = Installation(tmp_path / "old", cluster.database("keeper")).init()
    sql(old.database_url, f"{IN_USE}; {USERS_OWN}")
    board = old.paddock("dashboard-user", "create", "--tenant=acme", "Ann's board").strip()
    sql(
        board,
        """set default_transaction_read_only = off; commit;
        alter role current_user set search_path = reporting, "a;b'" """,
    )

    new = move(old, new_cluster.database("heir"))
    with pytest.raises(psycopg.OperationalError, match="password"):
        sql(elsewhere(board, new.database_url), "select")
    rekeyed = new.paddock("dashboard-user", "rekey", "Ann's board").strip()
    assert sql(rekeyed, "select name from locks") == [{"name": "acme"}]
    settings = "select rolconnlimit, rolconfig from pg_roles where rolname = user"
    assert sql(rekeyed, settings) == sql(board, settings)
    for view in "reporting.plain", "public.kept":
        assert len(sql(new.database_url, f"table {view}")) == 2
    can = "select has_table_privilege('An analyst''s', 'reporting.locks', 'select') as can"
    assert sql(new.database_url, can) == [{"can": True}]
    sql(new.database_url, "update paddock.installation set routines = 'of another version'")
    assert "routines installed" in new.paddock("migrate")
    with new.server():
        assert "globex" in new.operate("tenant", "list")


def test_a_superusers_backup_moves_to_a_hosted_service_with_its_passwords(
    cluster, new_cluster, move, tmp_path
):
    old = Installation(tmp_path / "old", cluster.database()).init()
    sql(old.database_url, IN_USE)
    board = old.paddock("dashboard-user", "create", "--tenant=globex").strip()
    new = move(old, new_cluster.database("keeper"))
    assert sql(elsewhere(board, new.database_url), "select name from locks") == [{"name": "globex"}]


def test_a_copy_beside_the_original_gets_its_own_roles(cluster, move, attempt, tmp_path):
    old = Installation(tmp_path / "old", cluster.database("keeper")).init()
    sql(old.database_url, IN_USE)
    board = old.paddock("dashboard-user", "create", "shared").strip()
    new = move(old, cluster.database("keeper"))
    assert "keeps its rights in the database" in new.attempt("dashboard-user", "drop", "shared").stderr
    assert_shut_out(board, new.database_url)
    assert len(sql(board, "table locks")) == 2
    assert role(new.database_url, "owner") != role(old.database_url, "owner")
    for one, other in (old, new), (new, old):
        assert_shut_out(one.env("server")["PADDOCK_DATABASE_URL"], other.database_url)
        assert "unchanged" in one.paddock("migrate")
        with one.server():
            assert "globex" in one.operate("tenant", "list")
    assert "holds an installation already" in attempt(RESTORE, new).stderr


def test_a_restore_opens_nothing_to_a_strangers_login(cluster, new_cluster, attempt, tmp_path):
    old = Installation(tmp_path / "old", cluster.database("keeper")).init()
    old.paddock("dashboard-user", "create", "grafana")
    assert attempt(BACKUP, old).returncode == 0
    new = Installation(tmp_path / "new", new_cluster.database("keeper"))
    sql(new_cluster.url(), "create role grafana login")
    done = attempt(RESTORE, new)
    assert done.returncode != 0 and "a role grafana of its own" in done.stderr
    assert sql(new.database_url, "select nspname from pg_namespace where nspname = 'paddock'") == []


def test_two_installations_in_one_cluster_are_apart(cluster, tmp_path):
    sites = [Installation(tmp_path / name, cluster.database(name)).init() for name in ("first", "second")]
    for one, other in sites, sites[::-1]:
        board = one.paddock("dashboard-user", "create").strip()
        for login in one.database_url, one.env("server")["PADDOCK_DATABASE_URL"], board:
            assert_shut_out(login, other.database_url)
        # Before version 16, CREATEROLE may join any role.
        if int(sql(board, "show server_version_num")[0]["server_version_num"]) >= 160000:
            with pytest.raises(psycopg.errors.InsufficientPrivilege):
                sql(one.database_url, f"grant {role(other.database_url, 'owner')} to current_user")
