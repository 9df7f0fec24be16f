"""Each way of doing a piece of work, Paddock's and the others'.

A method sets one up and gives a function that takes one round's turn, whose result is as `rig.load`'s.
"""

import functools
import itertools
import json
import os
import random
import re
import socket
from pathlib import Path

from agent import Agent, upload_tree
from calls import Calls
from inspection import Inspection
from peers import Peers
from previews import Previews
from rig import BUILD, bulk, eventually, expect, free_port, load, load_argv, output, warm_scopes
from starts import Starts

ORIGIN = "origin.test"
TUNNEL = "/workspace/tunnel"
PATTERN = r"needle_[0-9]+\("
# Without tcp_nopush a small answer is two packets, and tinyproxy holds the second for a delayed ACK.
NGINX = """daemon off; master_process off; pid {0}/nginx.pid; error_log stderr; events {{}}
http {{
    access_log off; sendfile on; tcp_nopush on; client_max_body_size 0;
    client_body_temp_path {0}/body; proxy_temp_path {0}/body; fastcgi_temp_path {0}/body;
    uwsgi_temp_path {0}/body; scgi_temp_path {0}/body;
    server {{ listen 127.0.0.1:{1}; root {0}; dav_methods PUT; }}
}}
"""
TINYPROXY = "Listen 127.0.0.1\nPort {0}\nConnectPort {1}\nMaxClients 512\nTimeout 60\nLogLevel Critical\n"


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


class Contestants:
    def __init__(self, rig):
        self.rig, self.origin_port, self.numbers = rig, free_port(), itertools.count()
        self.stack = rig.start_stack("stack", f"--pin={ORIGIN}=127.0.0.1:{self.origin_port}")
        self.tenant = self.stack.tenant()
        self.peers = Peers(rig.folder, self.stack.dir / "busybox", rig)
        # The peers reach the database over the same kind of socket as the server.
        place = self.stack.server_env()["PADDOCK_DATABASE_URL"].rpartition("@")[2]
        self.database = f"{self.stack.database_url.rpartition('@')[0]}@{place}"

    def load(self, count, *arguments, tenant=None):
        return lambda: load(tenant or self.tenant, f"--count={self.rig.scaled(count)}", *arguments)

    def spawn(self, count, argv, *flags, kind="spawn", prefix=()):
        argv = [*prefix, BUILD / "bench/load", f"--count={self.rig.scaled(count)}", *flags, kind, "--", *argv]
        return lambda: json.loads(output(*argv, env={"PADDOCK_DATABASE_URL": self.database}))

    # Commands

    def commands(self, count, scopes=1):
        return self.load(count, f"--threads={scopes}", "command", *warm_scopes(self.tenant, scopes))

    def cells_beyond_the_kernel(self, count):
        scope = self.tenant.scope(image=self.stack.analysis)
        scope.cell("1 + 1")
        through_paddock = self.load(count, "cell", scope.id)
        script = Path(__file__).with_name("bare_kernel.py").read_text()

        def turn():
            own_ms = float(scope.sh(["python", "-c", script, str(self.rig.scaled(count))]))
            taken = through_paddock()
            return taken | {"ms": [ms - own_ms for ms in taken["ms"]]}

        return turn

    def flooded_commands(self):
        quiet, noisy = self.commands(100), self.stack.tenant(quotas={"requests_per_second": 20})
        flood = load_argv(noisy, "--threads=32", "--count=1000000", "flood", *warm_scopes(noisy, 1))

        def turn():
            with self.rig.background(flood, {"PADDOCK_KEY": noisy.key}):
                eventually(lambda: noisy.get("/v1/whoami").status_code == 429)
                return quiet()

        return turn

    @functools.cached_property
    def calls(self):
        return Calls(self.rig, self.stack)

    @functools.cached_property
    def release_calls(self):
        return Calls(self.rig, self.rig.start_stack("release", release=True))

    # Scopes

    def starts(self, *flags, release=False):
        """On a stack of its own, whose pool has seen nothing else."""
        return Starts(self.rig, self.rig.start_stack(f"starts-{next(self.numbers)}", *flags, release=release))

    @functools.cached_property
    def crowd(self):
        """One of 10,000 scopes of a tenant."""
        stack = self.rig.start_stack("crowd")
        model = stack.tenant().scope()
        bulk.fill(stack, model, 1, max(20, self.rig.scaled(10_000)))
        return model

    def crowd_reads(self, path):
        return self.load(200, "get", path, tenant=self.crowd.client)

    @functools.cached_property
    def agent(self):
        return Agent(self, ORIGIN)

    # Approvals

    def decisions(self):
        scope = self.tunnel_scope(allow=[])
        measure = self.load(10, "decide", scope.id, TUNNEL, ORIGIN)

        def turn():
            result = measure()
            for grant in expect(scope.get("/grants"))["items"]:
                expect(self.tenant.delete(f"/v1/grants/{grant['id']}"))
            self.stack.await_sync()
            return result

        return turn

    def approval_reads(self):
        self.tunnel_scope(allow=[]).run([TUNNEL, "held", "3128", f"{ORIGIN}:81"], interactive=False)
        approval = expect(self.tenant.get("/v1/approvals"))["items"][0]
        return self.load(100, "--threads=32", "get", f"/v1/approvals/{approval['id']}")

    def pgbench(self):
        output("pgbench", "--initialize", "--quiet", self.database)
        flags = ["--select-only", "--no-vacuum", "--client=32", f"--jobs={os.cpu_count()}"]

        def turn():
            text = output("pgbench", *flags, f"--transactions={self.rig.scaled(400)}", self.database)
            return {"ms": [], "per_second": float(re.search(r"tps = ([\d.]+)", text)[1])}

        return turn

    # Tunnels

    def serve(self, port, config, *argv):
        path = self.rig.folder / f"{port}.conf"
        path.write_text(config)
        self.rig.enter_context(self.rig.background([*argv, "-c", path]))
        eventually(lambda: is_listening(port))

    @functools.cached_property
    def site(self):
        """The folder that nginx serves."""
        site, block = self.rig.folder / "site", os.urandom(2**20)
        site.mkdir()
        (site / "small").write_text("hello\n")
        with (site / "large").open("wb") as large:
            large.writelines(block for _ in range(self.rig.scaled(1024)))
            os.fsync(large)
        self.serve(self.origin_port, NGINX.format(site, self.origin_port), "/usr/sbin/nginx", "-e", "stderr")
        return site

    @functools.cached_property
    def tinyproxy_port(self):
        port = free_port()
        self.serve(port, TINYPROXY.format(port, self.origin_port), "tinyproxy", "-d")
        return port

    def roomy_scope(self, tenant=None, **fields):
        """As free to use the cores and the page cache as its peer is."""
        limits = {"cpus": min(16, os.cpu_count()), "memory_mb": 4096, "disk_mb": 8192}
        return (tenant or self.tenant).scope(limits=limits, **fields)

    def tunnel_scope(self, allow):
        assert self.site
        scope = self.roomy_scope(network={"mode": "allowlist", "allow": allow})
        program = (BUILD / "bench/tunnel").read_bytes()
        expect(scope.put("/files", params={"path": TUNNEL, "mode": "755"}, content=program))
        return scope

    def tunnels(self, name, count):
        scope = self.tunnel_scope(allow=[f"{ORIGIN}:81"])
        argv = [TUNNEL, "get", "3128", f"{ORIGIN}:81", f"/{name}", str(self.rig.scaled(count))]
        return lambda: json.loads(scope.sh(argv))

    def tinyproxy(self, name, count):
        assert self.site
        argv = [
            "get",
            self.tinyproxy_port,
            f"127.0.0.1:{self.origin_port}",
            f"/{name}",
            self.rig.scaled(count),
        ]
        return lambda: json.loads(output(BUILD / "bench/tunnel", *argv))

    @functools.cached_property
    def inspection(self):
        return Inspection(self)

    @functools.cached_property
    def previews(self):
        return Previews(self)

    # Files

    def curl(self, url, upload):
        header = self.rig.folder / "header"
        header.write_text(f"Authorization: Bearer {self.tenant.key}\n")
        argv = ["curl", "-qsSf", "--noproxy", "*", "-o", "/dev/null", "-H", f"@{header}", url]
        measure = self.spawn(1, argv + (["-T", self.site / "large"] if upload else []), "--cold")

        def turn():
            result = measure()
            output("sync", "--file-system", self.site)  # or the next contestant would pay for these writes
            return result

        return turn

    @functools.cached_property
    def file_url(self):
        url = f"{self.stack.url}{self.roomy_scope().path}/files?path=/workspace/large"
        self.curl(url, upload=True)()
        return url

    def nginx(self, upload):
        assert self.site
        return self.curl(f"http://127.0.0.1:{self.origin_port}/{'copy' if upload else 'large'}", upload)

    @functools.cached_property
    def tree(self):
        """7,000 files of 1 to 20 KB that look like source code. One in 200 holds a match."""
        dice, top = random.Random(1), self.rig.folder / "tree"
        words = ["".join(dice.choices("etaoinshrdlucmfp_", k=dice.randint(2, 10))) for _ in range(2000)]
        lines = ["    {} = {}({}, {});\n".format(*dice.choices(words, k=4)) for _ in range(20_000)]
        for index in range(self.rig.scaled(7000)):
            path, first = top / f"{index // 700}/{index // 20}/{index}.c", dice.randrange(19_000)
            path.parent.mkdir(parents=True, exist_ok=True)
            match = "" if index % 200 else f"needle_{index}();\n"
            path.write_text("".join(lines[first : first + dice.randint(30, 600)]) + match)
        return top

    def ripgrep_argv(self):
        return ["rg", "-uu", "-j1", "--line-number", PATTERN, self.tree]

    def grep(self):
        scope = self.roomy_scope()
        upload_tree(scope, self.tree)
        query = {"path": "/workspace/tree", "pattern": PATTERN}
        found = expect(scope.post("/files/grep", json=query))["items"]
        assert len(found) == len(output(*self.ripgrep_argv()).splitlines()), found
        scope.sh("sync")
        return self.load(3, "post", f"{scope.path}/files/grep", json.dumps(query))
