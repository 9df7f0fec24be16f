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


def dump(url):
    text = subprocess.check_output([PROGRAMS / "pg_dump", "--schema-only", url], text=True)
    text = text.replace(role(url, ""), "OWN_ROLE_")
    # psql's own commands hold a key that differs from one dump to the next.
    return [line for line in text.splitlines() if not line.startswith("\\")]


@pytest.mark.parametrize("administrator", ["postgres", "keeper"])
def test_a_released_database_upgrades_to_the_schema_of_a_fresh_one(administrator):
    with Postgres() as cluster:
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

        actual, wanted = dump(cluster.url("upgraded")), dump(cluster.url("fresh"))
        assert any(
            line.startswith("GRANT ALL ON FUNCTION api.call(") and "servers" in line for line in actual
        )
        difference = "\n".join(difflib.unified_diff(wanted, actual, "fresh", "upgraded", lineterm=""))
        assert not difference, difference
        seeded = "select * from paddock.actions order by name"
        assert sql(upgraded, seeded) == sql(fresh, seeded)
