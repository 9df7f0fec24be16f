"""SQL from a test, and a throwaway cluster for tests that need no stack or an external database."""

import functools
import shutil
import signal
import subprocess
import tempfile
import uuid
from pathlib import Path

import psycopg
from psycopg.rows import dict_row
from psycopg.types.string import TextLoader

from .programs import ROOT, environment, eventually, free_port
from .templates import copy, template

PROGRAMS = max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), key=lambda path: float(path.parts[4])).parent
NEWEST = ROOT / "build/postgresql/bin"  # from `deploy/setup.sh postgres`


def sql(url, query, *values):
    """Runs statements with `%s` for each value, and gives the rows as dicts. UUIDs come as strings."""
    with psycopg.connect(url, autocommit=True, row_factory=dict_row) as connection:
        connection.adapters.register_loader("uuid", TextLoader)
        cursor = connection.execute(query, values or None)
        while cursor.nextset():
            pass
        return cursor.fetchall() if cursor.description else []


def _spawn(programs, folder, program, *args):
    become = ["setpriv", "--reuid=postgres", "--regid=postgres", "--clear-groups", "--pdeathsig=INT"]
    if programs != PROGRAMS:  # they may be in a home folder that is closed to that user
        may_read = "+dac_read_search"
        become += [f"--inh-caps={may_read}", f"--ambient-caps={may_read}", "--securebits=+no_setuid_fixup"]
    with (folder / "log").open("a") as log:
        argv = [*become, programs / program, "-Ddata", *args]
        return subprocess.Popen(argv, cwd=folder, env=environment(), stdout=log, stderr=log)


def _new_folder():
    """Under /tmp, which the user postgres can reach."""
    folder = Path(tempfile.mkdtemp(prefix="paddock-postgres-", dir="/tmp"))
    shutil.chown(folder, "postgres")
    return folder


def _make_cluster(programs, target):
    folder = _new_folder()
    try:
        (folder / "password").write_text(uuid.uuid4().hex)
        shutil.chown(folder / "password", "postgres")
        flags = ["--no-sync", "--auth=scram-sha-256", "--pwfile=password", "-EUTF8", "--locale=C.UTF-8"]
        assert _spawn(programs, folder, "initdb", *flags).wait(120) == 0, (folder / "log").read_text()
        with (folder / "data/postgresql.conf").open("a") as settings:
            settings.write("fsync = off\n")
        copy(folder, target)
    finally:
        shutil.rmtree(folder)


def role(url, kind):
    """The name that paddock_owner, paddock_tenant or paddock_reporting has in this database."""
    (row,) = sql(url, "select nspowner::regrole::text as name from pg_namespace where nspname = 'paddock'")
    return row["name"].removesuffix("owner") + kind


class Postgres:
    """Running for the length of a `with` block, on loopback, with a password of its own and fsync off."""

    def __init__(self, programs=PROGRAMS):
        self.programs = programs

    def __enter__(self):
        name = "cluster" if self.programs == PROGRAMS else "newest-cluster"
        cluster = template(name, functools.partial(_make_cluster, self.programs))
        self.dir, self.port, self.password = _new_folder(), free_port(), (cluster / "password").read_text()
        copy(cluster, self.dir)
        self.start()
        password = uuid.uuid4().hex
        sql(self.url(), f"alter role postgres password '{password}'")
        self.password = password
        return self

    def __exit__(self, *_):
        self.stop()
        shutil.rmtree(self.dir)

    def start(self, addresses="127.0.0.1"):
        self.process = _spawn(
            self.programs, self.dir, "postgres", f"-p{self.port}", f"-h{addresses}", f"-k{self.dir}"
        )
        url = f"{self.url()}?host={self.dir}"
        eventually(lambda: psycopg.pq.PGconn.ping(url.encode()) == psycopg.pq.Ping.OK)

    def clone(self):
        """A copy of a stopped cluster, with the same port and password. The caller removes its folder."""
        other = Postgres(self.programs)
        other.dir, other.port, other.password = _new_folder(), self.port, self.password
        copy(self.dir, other.dir)
        return other

    def stop(self):
        self.process.send_signal(signal.SIGINT)
        self.process.wait(60)

    def url(self, database="postgres", user="postgres"):
        return f"postgresql://{user}:{self.password}@127.0.0.1:{self.port}/{database}"

    def database(self, owner="postgres", name=None):
        """The owner's URL of a new, empty database. A new owner is a hosted service's: CREATEROLE, and no more."""
        name = name or f"test_{uuid.uuid4().hex[:12]}"
        if not sql(self.url(), "select 1 from pg_roles where rolname = %s", owner):
            sql(self.url(), f"create role {owner} login createrole password '{self.password}'")
        sql(self.url(), f"create database {name} owner {owner}")
        return self.url(name, owner)
