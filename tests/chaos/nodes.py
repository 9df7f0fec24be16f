"""The programs of a fleet, each on a host of its own."""

import contextlib
import os
import shutil
import signal
import subprocess
import uuid
from pathlib import Path

import psycopg

from harness import eventually
from harness.leftovers import alive
from harness.postgres import PROGRAMS
from harness.programs import environment

from .network import shell

IN_TOUCH = "in touch with a server"  # what a worker logs once it is at work
AS_POSTGRES = ["setpriv", "--reuid=postgres", "--regid=postgres", "--clear-groups", "--reset-env"]


class Node:
    """`argv` and `env` may be changed between one start and the next.

    It has a process group of its own, so that Ctrl-C reaches only the harness. It dies with the thread that started it.
    """

    stop_signal = signal.SIGTERM

    def __init__(self, name, host, folder, argv, env=None):
        self.name, self.host, self.argv, self.env = name, host, argv, env or {}
        self.log, self.process = folder / f"{name}.log", None

    def start(self):
        argv = [*self.host.enter, "setpriv", "--pdeathsig=KILL", *self.argv]
        with self.log.open("ab") as log:
            self.log_start = log.tell()
            self.process = subprocess.Popen(
                argv,
                env=environment(self.env),
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                cwd="/",
                process_group=0,
            )
        self.process.stdin.close()

    @property
    def running(self):
        return self.process is not None and self.process.poll() is None

    def output(self):
        return self.log.read_text(errors="replace")

    def latest_output(self) -> str:
        """Since it was last started."""
        with self.log.open("rb") as log:
            log.seek(self.log_start)
            return log.read().decode(errors="replace")

    def send(self, how):
        self.process.send_signal(how)

    def stop(self, how=None):
        """Gives its exit status."""
        if self.running:
            self.send(how or self.stop_signal)
        return self.process and self.process.wait(180)

    @contextlib.contextmanager
    def changed(self, **env):
        """Runs it with other settings for a while."""
        usual = self.env
        try:
            self._restart(usual | env)
            yield
        finally:
            self._restart(usual)

    def _restart(self, env):
        self.stop()
        self.env = env
        self.start()


class Database(Node):
    """PostgreSQL with fsync on. It takes only TLS."""

    stop_signal = signal.SIGINT

    def __init__(self, name, host, folder, authority):
        self.data, self.authority = folder / name / "postgres", authority
        self.data.mkdir(parents=True, mode=0o700)
        certificate, key = authority.issue(host.address)
        for path in self.data, key:
            shutil.chown(path, "postgres")
        settings = [f"--ssl_cert_file={certificate}", f"--ssl_key_file={key}", "--ssl=on", "--fsync=on"]
        # Little spare log, so that a full disk is soon felt.
        settings += [
            "--min_wal_size=2MB",
            "--max_wal_size=8MB",
            "--wal_keep_size=4MB",
            "--shared_buffers=32MB",
        ]
        argv = [*AS_POSTGRES, "--pdeathsig=QUIT", PROGRAMS / "postgres", "-D", self.data, "-h", host.address]
        super().__init__(name, host, folder, [*argv, "-k", "", *settings])

    def create(self):
        self.password = uuid.uuid4().hex
        secret = self.data.with_name("password")
        secret.write_text(self.password)
        shutil.chown(secret, "postgres")
        flags = ["--no-sync", f"--pwfile={secret}", "-EUTF8", "--locale=C.UTF-8", "--wal-segsize=1"]
        shell(*AS_POSTGRES, PROGRAMS / "initdb", "-D", self.data, "--auth=scram-sha-256", *flags)
        rules = (f"hostssl {what} all 192.0.2.0/24 scram-sha-256\n" for what in ("all", "replication"))
        (self.data / "pg_hba.conf").write_text("".join(rules))

    def copy(self, primary):
        """Makes it a streaming standby."""
        self.password = primary.password
        flags = ["--write-recovery-conf", "--checkpoint=fast", "--no-sync", "--dbname", primary.url]
        shell(*AS_POSTGRES, PROGRAMS / "pg_basebackup", "-D", self.data, *flags)

    @property
    def url(self):
        trust = f"sslmode=verify-full&sslrootcert={self.authority.file}"
        return f"postgresql://postgres:{self.password}@{self.host.address}:5432/postgres?{trust}"

    def await_ready(self):
        def ready():
            if not self.running:  # it gives up if its disk is full while it recovers
                self.start()
            return psycopg.pq.PGconn.ping(self.url.encode()) == psycopg.pq.Ping.OK

        eventually(ready, 180)

    def send(self, how):
        """A kill or a pause takes every process of the cluster, as if it came to the whole host."""
        if how == self.stop_signal or not self.running:
            return super().send(how)
        super().send(signal.SIGSTOP)
        children = list(
            map(int, Path(f"/proc/{self.process.pid}/task/{self.process.pid}/children").read_text().split())
        )
        for pid in children:
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, how)
        super().send(how)
        if how == signal.SIGKILL:
            eventually(lambda: not any(map(alive, children)))
