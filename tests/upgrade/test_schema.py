"""A released database, once migrated, has the same schema as a fresh one: objects, owners, grants and comments."""

import difflib
import subprocess
import sys
from pathlib import Path

import psycopg
import pytest

sys.path.insert(0, str(Path(__file__).parents[1] / "e2e"))

from harness import ROOT, Postgres, role, run, sql
from harness.postgres import PROGRAMS

RELEASE = "a98e397"

# What an installation adds to the schema: logins, and a user's view on each of the released reporting views.
IN_USE = """
    select paddock.allow_server('servers'), paddock.allow_dashboard('board', null);
    grant select on reporting.scopes to analyst;
    create schema mine;
    create materialized view mine.workers as select name from reporting.workers;
    create view mine.tenants as
        select tenant from reporting.scopes union select tenant from reporting.sandboxes
        union select tenant from reporting.commands union select tenant from reporting.approvals
        union select tenant from reporting.grants union select tenant from reporting.egress
        union select tenant from reporting.authorization_decisions union select tenant from reporting.locks
        union select tenant from reporting.usage_daily
"""


def git(*args):
    return subprocess.check_output(["git", "-c", f"safe.directory={ROOT}", "-C", ROOT, *args], text=True)


def migrate_as_the_release_did(url):
    with psycopg.connect(url) as connection:
        connection.execute(
            "create table public.paddock_migrations ("
            "version int primary key, name text not null, applied_at timestamptz not null default now())"
        )
        for version, path in enumerate(git("ls-tree", "--name-only", RELEASE, "migrations/").split(), 1):
            connection.execute(git("show", f"{RELEASE}:{path}"))
            connection.execute("reset role")
            connection.execute("insert into paddock_migrations values (%s, %s)", (version, Path(path).name))
            connection.commit()
    assert version == 28


def migrate(url):
    done = run("paddock", "migrate", env={"PADDOCK_DATABASE_URL": url})
    assert done.returncode == 0, done.stderr


@pytest.fixture
def programs():
    """PostgreSQL's. tests/e2e/slow/test_newest_postgres.py runs these tests again with the newest."""
    return PROGRAMS


def dump(programs, url):
    text = subprocess.check_output([programs / "pg_dump", "--schema-only", url], text=True)
    text = text.replace(role(url, ""), "OWN_ROLE_")
    # psql's own commands hold a key that differs from one dump to the next.
    return [line for line in text.splitlines() if not line.startswith("\\")]


@pytest.mark.parametrize("administrator", ["postgres", "keeper"])
def test_a_released_database_upgrades_to_the_schema_of_a_fresh_one(programs, administrator):
    with Postgres(programs) as cluster:
        sql(cluster.url(), f"create role keeper login createrole password '{cluster.password}'")
        for name in "upgraded", "fresh":
            sql(cluster.url(), f"create database {name} owner {administrator}")
        upgraded, fresh = cluster.url("upgraded", administrator), cluster.url("fresh", administrator)
        sql(fresh, "create role servers login; create role board login; create role analyst")

        migrate_as_the_release_did(upgraded)
        sql(upgraded, IN_USE)
        migrate(upgraded)
        migrate(fresh)
        sql(fresh, IN_USE)

        actual, wanted = dump(programs, cluster.url("upgraded")), dump(programs, cluster.url("fresh"))
        assert any(
            line.startswith("GRANT ALL ON FUNCTION api.call(") and "servers" in line for line in actual
        )
        difference = "\n".join(difflib.unified_diff(wanted, actual, "fresh", "upgraded", lineterm=""))
        assert not difference, difference
        seeded = "select * from paddock.actions order by name"
        assert sql(upgraded, seeded) == sql(fresh, seeded)


def test_released_installations_that_shared_their_roles_come_apart(programs):
    with Postgres(programs) as cluster:
        urls = {owner: cluster.database(owner, owner) for owner in ("first", "second")}
        migrate_as_the_release_did(urls["first"])
        # From version 16 on, the release's second installation needed this.
        sql(
            cluster.url(),
            "grant paddock_owner, paddock_tenant, paddock_reporting to second with admin option",
        )
        migrate_as_the_release_did(urls["second"])
        for owner, url in urls.items():
            sql(
                url,
                f"""insert into paddock.tenants (name) values ('{owner}'), ('hidden');
                insert into paddock.locks (tenant_id, name, operation_id, expires_at)
                select id, name, '', now() from paddock.tenants;
                create role {owner}_board login password '{cluster.password}';
                select paddock.allow_dashboard('{owner}_board', '{owner}');
                create view public.mine as select name from reporting.locks;
                grant select on public.mine to {owner}_board""",
            )
        assert len(sql(cluster.url("first", "second"), "table paddock.tenants")) == 2

        for owner, other in ("first", "second"), ("second", "first"):
            migrate(urls[owner])
            assert len(sql(urls[owner], "table public.mine")) == 2
            for board in urls:
                assert sql(cluster.url(board, f"{board}_board"), "table public.mine") == [{"name": board}]
            for relation in "paddock.tenants", "reporting.locks":
                with pytest.raises(psycopg.errors.InsufficientPrivilege):
                    sql(cluster.url(owner, other), f"table {relation}")
        sql(cluster.url(), "drop role paddock_owner, paddock_tenant, paddock_reporting")
