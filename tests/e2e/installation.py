"""A server and a worker as an operator sets them up, with a folder standing in for the host's root."""

import contextlib
import json
import subprocess

from harness import BUILD, Client, Daemon, Tenant, eventually, expect, free_port, run
from harness.programs import read_env


class Installation:
    def __init__(self, root, database_url, programs=BUILD):
        self.root, self.database_url, self.programs = root, database_url, programs
        self.settings, self.data = root / "etc/paddock", root / "var/lib/paddock"
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"

    def env(self, name):
        return read_env(self.settings / f"{name}.env")

    def change(self, name, **settings):
        lines = (f"{variable}={value}\n" for variable, value in (self.env(name) | settings).items())
        (self.settings / f"{name}.env").write_text("".join(lines))

    def attempt(self, *args, **env):
        defaults = {"PADDOCK_DATABASE_URL": self.database_url, "PADDOCK_URL": self.url}
        return run(self.programs / "paddock", *args, env=defaults | env, cwd="/")

    def paddock(self, *args, **env):
        done = self.attempt(*args, **env)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    def init(self):
        self.paddock("init", "--dir", self.settings, "--server", self.url)
        self.change("server", PADDOCK_STORE=self.data / "store")
        return self

    def operate(self, *args):
        return self.paddock(*args, PADDOCK_OPERATOR_KEY=self.env("operator")["PADDOCK_OPERATOR_KEY"])

    def first_tenant(self, recipe):
        source = subprocess.check_output([recipe, self.data / "images/first"], text=True, cwd="/")
        self.operate("image", "add", "first", source.strip(), "--default")
        return Tenant(self.url, json.loads(self.operate("tenant", "create", "acme", "--json")))

    def _start(self, name, *flags):
        program = self.programs / f"paddock-{name}"
        return Daemon(program, *flags, log=self.root / f"{name}.log", env=self.env(name))

    @contextlib.contextmanager
    def server(self, *flags):
        with self._start("server", f"--listen=127.0.0.1:{self.port}", *flags) as server:
            server.wait_for_port(self.port)
            server.wait_until(lambda: Client(self.url).get("/readyz").is_success)
            yield server

    @contextlib.contextmanager
    def worker(self, *flags):
        state = f"--state-dir={self.data}/worker"
        self.change("worker", PADDOCK_SERVER=self.url)
        try:
            with self._start("worker", state, "--listen=127.0.0.1:0", *flags) as worker:
                yield worker
        finally:
            stopped = run(self.programs / "paddock-worker", state, "--stop-sandboxes")
            assert stopped.returncode == 0, stopped.stderr

    def await_worker(self):
        operator = Client(self.url, self.env("operator")["PADDOCK_OPERATOR_KEY"])

        def seen():
            return expect(operator.get("/v1/workers"))["items"][0]["seen_at"]

        before = seen()
        eventually(lambda: seen() != before)
