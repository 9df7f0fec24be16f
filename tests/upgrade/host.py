"""A host on which an operator has installed a release, and what the operator does to upgrade it."""

import contextlib
import filecmp
import json
import shutil
import subprocess
import tempfile
from pathlib import Path

import sandboxes
from harness import BUILD, Client, Daemon, eventually, expect, free_port, run
from harness.leftovers import Footprint
from installation import Installation

PROGRAMS = ["paddock", "paddock-server", "paddock-worker", "paddock-guest"]


class Host(Installation):
    """The release's server and worker run, with its BusyBox image, for the length of a `with` block."""

    def __init__(self, release, database_url, *worker_flags):
        root = Path(tempfile.mkdtemp(prefix="paddock-upgrade-", dir="/tmp"))
        super().__init__(root, database_url, programs=root / "bin")
        self.release, self.dir = release, self.data
        self.worker_flags = [f"--state-dir={self.data}/worker", *worker_flags]
        self.worker_port, self.daemons, self.footprint = free_port(), {}, Footprint(root)
        self.serves_release = True

    def __enter__(self):
        with contextlib.ExitStack() as cleanup:
            cleanup.push(self.__exit__)
            self._set_up()
            cleanup.pop_all()
        return self

    def _set_up(self):
        self.root.chmod(0o755)
        self.programs.mkdir()
        self.install(self.release.programs)
        self.init()
        subprocess.run(["install", "-d", "-m700", "-onobody", self.data / "store"], check=True)
        self.operator = self.client(self.env("operator")["PADDOCK_OPERATOR_KEY"])
        self.start_server()
        self.start_worker()
        self.await_worker()
        recipe = [self.release.tree / "deploy/images/busybox.sh", self.data / "images/busybox"]
        self.image_source = subprocess.check_output(recipe, text=True).strip()
        self.operate("image", "add", "busybox", self.image_source, "--default")

    def __exit__(self, *_):
        """Fails if a program does not end well, or if anything is left on the host."""
        with contextlib.ExitStack() as cleanup:
            cleanup.callback(self._remove)
            for name in list(self.daemons):
                cleanup.callback(self.stop, name)

    def _remove(self):
        stopped = run(self.programs / "paddock-worker", self.worker_flags[0], "--stop-sandboxes")
        assert stopped.returncode == 0, stopped.stderr

        def nothing_is_left():
            assert self.footprint.left() == []
            return True

        eventually(nothing_is_left, 10)  # the kernel frees a loop device a moment later
        shutil.rmtree(self.root)

    def install(self, build):
        """As dpkg does: each new file takes an old one's name, and what is running keeps the old file."""
        for name in PROGRAMS:
            shutil.copy(build / name, self.programs / f"{name}.new")
            (self.programs / f"{name}.new").rename(self.programs / name)

    def _launch(self, name, port, *flags):
        program, log = self.programs / f"paddock-{name}", self.root / f"{name}.log"
        daemon = Daemon(program, f"--listen=127.0.0.1:{port}", *flags, log=log, env=self.env(name))
        self.daemons[name] = daemon
        daemon.wait_for_port(port)
        return daemon

    def start_server(self):
        self.serves_release = not _is_todays(self.programs / "paddock-server", "paddock-server")
        server = self._launch("server", self.port, "--user=nobody")
        server.wait_until(lambda: self.operator.get("/readyz").is_success)

    def start_worker(self):
        self._launch("worker", self.worker_port, *self.worker_flags)

    def stop(self, name):
        daemon = self.daemons.pop(name)
        self.footprint.note(daemon.pid)
        daemon.stop()

    def log(self, name):
        return (self.root / f"{name}.log").read_text(errors="replace")

    def await_worker(self):
        """Returns when the worker has been in touch again."""

        def seen():
            return expect(self.operator.get("/v1/workers"))["items"][0]["seen_at"]

        before = seen()
        self.daemons["worker"].wait_until(lambda: seen() != before, 60)

    def upgrade(self):
        """Follows "Upgrades" in docs/operations.md, and yields the name of each state that the host is left in."""
        self.install(BUILD)
        self.stop("worker")
        yield "no worker"
        self.start_worker()
        yield "new worker"
        self.paddock("migrate")
        yield "new schema"
        self.stop("server")
        yield "no server"
        self.start_server()
        self.await_worker()
        yield "new server"

    def client(self, key):
        """Its answers are checked against today's OpenAPI document once today's server gives them."""
        client = Client(self.url, key)
        checks = client.event_hooks["response"]

        def check_unless_from_the_release(response):
            for check in [] if self.serves_release else checks:
                check(response)

        client.event_hooks = {"response": [check_unless_from_the_release]}
        return client

    def tenant(self, name):
        """A client with a new tenant's first key; the tenant's id is `id`."""
        record = json.loads(self.operate("tenant", "create", name, "--json"))
        client = self.client(record["key"])
        client.id = record["id"]
        return client

    def has_todays_guest(self, scope):
        """Whether the scope's sandbox, which must be running, has today's guest as its first process."""
        return _is_todays(sandboxes.proc(self, scope) / "exe", "paddock-guest")


def _is_todays(file, program):
    filecmp.clear_cache()
    return filecmp.cmp(file, BUILD / program, shallow=False)
