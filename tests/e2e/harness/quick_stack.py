"""A stack that starts from templates, for the tests that are not about a first start or about durability."""

import secrets
import shutil
import subprocess

from .postgres import Postgres, sql
from .programs import ROOT, run
from .stack import Stack
from .templates import copy, template


def _make_stack(folder):
    """Leaves a migrated cluster and the busybox layout where `paddock dev` looks for them."""
    with Postgres() as postgres:
        sql(postgres.url(), "create database paddock")
        migrated = run("paddock", "migrate", env={"PADDOCK_DATABASE_URL": postgres.url("paddock")})
        assert migrated.returncode == 0, migrated.stderr
        postgres.stop()
        (folder / "postgres").mkdir(mode=0o700)
        shutil.chown(folder / "postgres", "postgres", "postgres")
        subprocess.run(["mv", postgres.dir / "data", folder / "postgres"], check=True)
    (folder / "secrets").touch(0o600)
    (folder / "secrets").write_text(f"POSTGRES_PASSWORD={postgres.password}\n")
    subprocess.check_output([ROOT / "deploy/images/busybox.sh", folder / "busybox"])


class QuickStack(Stack):
    """Its cluster is a copy, with fsync off. Its keys, tenants and worker are its own."""

    def __init__(self, folder, *flags, env=None):
        super().__init__(folder, *flags, env=env)
        copy(template("stack", _make_stack), self.dir)
        with (self.dir / "secrets").open("a") as saved:
            for name in "PADDOCK_OPERATOR_KEY", "PADDOCK_WORKER_KEY":
                print(f"{name}=pk_{secrets.token_hex(32)}", file=saved)
            for name in "PADDOCK_SEALING_KEY", "SERVER_PASSWORD":
                print(f"{name}={secrets.token_hex(32)}", file=saved)

    def _add_cached(self, name, source):
        """One worker in a run unpacks it. The others find it in their stores, as hard links, and keep that."""
        stored = self.dir / "worker/images" / source.rpartition(":")[2]
        add = super()._add_cached

        def unpack(folder):
            add(name, source)
            copy(stored, folder, "--link")

        unpacked = template(name, unpack)
        if not stored.exists():
            copy(unpacked, stored, "--link")
            add(name, source)
