"""Runs one pgTAP file as the superuser of a new, migrated database. :owner, :tenant and :reporting are its roles."""

import subprocess
import sys

from .postgres import PROGRAMS, Postgres, role, sql
from .programs import run

with Postgres() as postgres:
    url = postgres.database()
    migrated = run("paddock", "migrate", env={"PADDOCK_DATABASE_URL": url})
    if migrated.returncode:
        sys.exit(migrated.stderr)
    sql(url, "create extension pgtap")
    flags = [
        "--no-psqlrc",
        "--no-align",
        "--quiet",
        "--tuples-only",
        "--pset=pager=off",
        "--set=ON_ERROR_STOP=1",
        *(f"--set={kind}={role(url, kind)}" for kind in ("owner", "tenant", "reporting")),
    ]
    sys.exit(subprocess.run([PROGRAMS / "psql", *flags, "--file", sys.argv[1], url]).returncode)
