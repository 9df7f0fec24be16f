"""SQL from a test, and a throwaway cluster for tests that need no stack or an external database."""

import shutil
import signal
import subprocess
import tempfile
import uuid
from pathlib import Path

import psycopg
from psycopg.rows import dict_row
from psycopg.types.string import TextLoader

from .programs import environment, eventually, free_port

PROGRAMS = max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), key=lambda path: float(path.parts[4])).parent


def sql(url, query, *values):
    """Runs statements with `%s` for each value, and gives the rows as dicts. UUIDs come as strings."""
    with psycopg.connect(url, autocommit=True, row_factory=dict_row) as connection:
        connection.adapters.register_loader("uuid", TextLoader)
        cursor = connection.execute(query, values or None)
        while cursor.nextset():
            pass
        return cursor.fetchall() if cursor.description else []


class Postgres:
    """Running for the length of a `with` block, on loopback, with passwords."""

    def __enter__(self):
        self.dir = Path(tempfile.mkdtemp(prefix="paddock-postgres-", dir="/tmp"))
        self.port, self.password = free_port(), uuid.uuid4().hex
        (self.dir / "password").write_text(self.password)
        for path in self.dir, self.dir / "password":
            shutil.chown(path, "postgres")
        flags = ["--no-sync", "--auth=scram-sha-256", "--pwfile=password", "-EUTF8", "--locale=C.UTF-8"]
        assert self._spawn("initdb", *flags).wait(120) == 0, (self.dir / "log").read_text()
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()
        shutil.rmtree(self.dir)

    def _spawn(self, program, *args):
        become = ["setpriv", "--reuid=postgres", "--regid=postgres", "--clear-groups", "--pdeathsig=INT"]
        with (self.dir / "log").open("a") as log:
            argv = [*become, PROGRAMS / program, "-Ddata", *args]
            return subprocess.Popen(argv, cwd=self.dir, env=environment(), stdout=log, stderr=log)

    def start(self):
        self.process = self._spawn(
            "postgres", f"-p{self.port}", "-h127.0.0.1", f"-k{self.dir}", "--fsync=off"
        )
        eventually(lambda: psycopg.pq.PGconn.ping(self.url().encode()) == psycopg.pq.Ping.OK)

    def stop(self):
        self.process.send_signal(signal.SIGINT)
        self.process.wait(60)

    def url(self, database="postgres", user="postgres"):
        return f"postgresql://{user}:{self.password}@127.0.0.1:{self.port}/{database}"

    def database(self):
        """The superuser's URL of a new, empty database."""
        name = f"test_{uuid.uuid4().hex[:12]}"
        sql(self.url(), f"create database {name}")
        return self.url(name)
