"""One `paddock dev`, and what a test may do to it."""

import contextlib
import functools
import os
import re
import signal
import subprocess
import uuid
from pathlib import Path

import httpx
import psycopg

from .client import Client, Tenant, expect
from .leftovers import Footprint
from .postgres import sql
from .programs import ROOT, Daemon, assert_sanitizers_quiet, eventually, find, free_port, read_env, run

DEBIAN_LAYOUT = "/var/cache/paddock/images/debian"
CRASH = re.compile(r".*was ended by signal (4|6|7|8|11) .*")  # ILL, ABRT, BUS, FPE, SEGV


class Stack:
    """`flags` go to `paddock dev`; `env` goes to it and to its children."""

    program = "paddock"

    def __init__(self, folder, *flags, env=None):
        self.dir, self.flags, self.extra_env = Path(folder), flags, env
        self.process, self.listen, self.footprint = None, f"127.0.0.1:{free_port()}", Footprint(folder)
        self.proxy_faults = 0

    def start(self):
        """It listens on the same port each time, so that clients go on working."""
        self.dir.mkdir(parents=True, exist_ok=True)
        (self.dir / "env").unlink(missing_ok=True)
        flags = ["--dir", self.dir, "--listen", self.listen, *self.flags]
        self.process = Daemon(self.program, "dev", *flags, log=self.dir / "dev.log", env=self.extra_env)
        self.process.wait_until((self.dir / "env").exists)
        self.env = read_env(self.dir / "env")
        self.url, self.key = self.env["PADDOCK_URL"], self.env["PADDOCK_KEY"]
        self.operator_key, self.database_url = (
            self.env["PADDOCK_OPERATOR_KEY"],
            self.env["PADDOCK_DATABASE_URL"],
        )
        self.listen = self.url.removeprefix("http://")
        self.operator = self.client(self.operator_key)
        return self

    def stop(self, how=signal.SIGTERM):
        """Fails if anything crashed or leaked, or (but for SIGKILL) is left on the host."""
        process, self.process = self.process, None
        if process is None:
            return
        self.footprint.note(process.pid)
        process.stop(how)
        for log in self.dir.glob("*.log"):
            assert_sanitizers_quiet(log.read_text(errors="replace"))
        assert not CRASH.search(process.output()), process.output()
        replaced = re.findall(".*the proxy is being replaced.*", self.log("worker"))
        assert len(replaced) <= self.proxy_faults, replaced
        if how != signal.SIGKILL:
            eventually(self._assert_nothing_left, 10)  # the kernel frees a loop device a moment later

    def _assert_nothing_left(self):
        left = self.footprint.left()
        assert not left, left
        return True

    def restart(self):
        self.stop()
        return self.start()

    def pid(self, child):
        """Of `server`, `worker` or `postgres`; None while it is down."""
        with contextlib.suppress(FileNotFoundError):
            return int((self.dir / f"{child}.pid").read_text())

    def log(self, child):
        return (self.dir / f"{child}.log").read_text(errors="replace")

    def traces(self, some_id):
        """The files and folders that have it in their names."""
        return find(self.dir, f"*{some_id}*")

    def kill(self, child, how=signal.SIGKILL, wait=True):
        """Ends a child and, with `wait`, returns when its successor is at work."""
        old = eventually(lambda: self.pid(child))
        os.kill(old, how)
        if not wait:
            return
        self.process.wait_until(lambda: self.pid(child) not in (old, None))
        self.process.wait_until(self._ready)
        if child == "worker":
            self.await_sync()

    def proxy_pid(self):
        worker = self.pid("worker")
        for child in Path(f"/proc/{worker}/task/{worker}/children").read_text().split():
            with contextlib.suppress(OSError):
                if Path(f"/proc/{child}/cmdline").read_text() == "paddock-worker\0--proxy\0":
                    return int(child)

    def harm_proxy(self, how=signal.SIGKILL):
        """Returns when the worker has started another."""
        old = eventually(self.proxy_pid)
        self.proxy_faults += 1
        os.kill(old, how)
        eventually(lambda: self.proxy_pid() not in (old, None), 90)

    def _ready(self):
        with contextlib.suppress(httpx.TransportError):
            return self.operator.get("/readyz").is_success

    def await_sync(self):
        """Returns when the worker has been in touch again."""

        def seen():
            return [worker["seen_at"] for worker in expect(self.operator.get("/v1/workers"))["items"]]

        before = seen()
        eventually(lambda: seen() != before)

    def client(self, key=None):
        return Client(self.url, key)

    def tenant(self, **fields):
        body = {"name": f"test-{uuid.uuid4().hex[:12]}"} | fields
        return Tenant(self.url, expect(self.operator.post("/v1/tenants", json=body), 201))

    def sql(self, query, *values):
        """As the database's administrator."""
        return sql(self.database_url, query, *values)

    @contextlib.contextmanager
    def sweep_held(self):
        """No server sweeps for the length of a `with` block."""
        with psycopg.connect(self.database_url) as holder:
            holder.execute("select paddock.take_turn(%s, 'sweep')", [uuid.UUID(int=0)])
            yield

    def cli(self, *args, key=None, env=None, **options):
        """Runs `paddock` with this stack's env file, and gives the CompletedProcess."""
        return run("paddock", *args, env=self.env | {"PADDOCK_KEY": key or self.key} | (env or {}), **options)

    def add_image(self, name, source, **fields):
        """The image's record, once it is ready or has failed."""
        added = expect(self.operator.post("/v1/images", json={"name": name, "source": source} | fields))

        def settled():
            image = expect(self.operator.get(f"/v1/images/{added['id']}"))
            return image["state"] != "pulling" and image

        return eventually(settled, 300)

    @functools.cached_property
    def debian(self):
        """The name of the Debian starter image, which is added at first use."""
        source = subprocess.check_output([ROOT / "deploy/images/debian.sh", DEBIAN_LAYOUT], text=True)
        self._add_cached("debian", source.strip())
        return "debian"

    def _add_cached(self, name, source):
        image = self.add_image(name, source)
        assert image["state"] == "ready", image

    @functools.cached_property
    def programs(self):
        """The name of the image of large programs, which is added at first use. It is for the slow tests."""
        return self._add_prepared("programs")

    @functools.cached_property
    def analysis(self):
        """The same for the starter image with Jupyter kernels."""
        return self._add_prepared("analysis")

    def _add_prepared(self, name):
        index = Path(DEBIAN_LAYOUT).with_name(name) / "index.json"
        assert index.exists(), f"run deploy/setup.sh {name}"
        self._add_cached(name, f"oci:{index.parent}@{re.search('sha256:[0-9a-f]+', index.read_text())[0]}")
        return name

    def server_env(self):
        """The settings that this stack's server was given."""
        pairs = Path(f"/proc/{self.pid('server')}/environ").read_text().split("\0")
        return dict(pair.split("=", 1) for pair in pairs if pair.startswith("PADDOCK_"))

    @contextlib.contextmanager
    def second_server(self, *flags, env=None):
        """Another server on the same database: a Daemon with a `url`."""
        port = free_port()
        log, env = self.dir / f"server-{port}.log", self.server_env() | (env or {})
        with Daemon(
            "paddock-server", f"--listen=127.0.0.1:{port}", "--user=nobody", *flags, log=log, env=env
        ) as server:
            server.url = f"http://127.0.0.1:{port}"
            server.wait_for_port(port)
            with Client(server.url) as client:
                server.wait_until(lambda: client.get("/readyz").is_success)
            yield server
