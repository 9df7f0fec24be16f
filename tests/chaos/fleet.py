"""PostgreSQL, servers and workers on separate hosts, with verified TLS on every link."""

import contextlib
import hashlib
import shutil
import tempfile
import uuid
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx

from harness import BUILD, ROOT, Client, eventually, expect, run, sql
from harness.leftovers import Footprint
from harness.programs import assert_sanitizers_quiet, read_env

from .authority import Authority
from .disk import Disk
from .network import ROUTER, Network, shell
from .nodes import Database, Node
from .origin import Origin

POOL, POOL_BURST = 2, 4
WORKER_MB = 600


class Fleet(contextlib.ExitStack):
    """Running for the length of a `with` block, which puts the calling thread on the fleet's network.

    `pins` are names that lead to `origin`. With `small_disks`, each host's state is on a disk that can be filled.
    Those disks have room for what the clients store during `faults` faults.
    """

    def __init__(self, servers=2, workers=2, pins=(), small_disks=False, keep_logs=None, faults=0):
        super().__init__()
        self.faults = faults
        self.counts, self.pins, self.small_disks, self.keep_logs = (
            (servers, workers),
            pins,
            small_disks,
            keep_logs,
        )
        self.disks, self.nodes = {}, []

    def __enter__(self):
        with contextlib.ExitStack() as undo:
            undo.callback(self.close)
            self.dir = Path(tempfile.mkdtemp(prefix="paddock-fleet-", dir="/tmp"))
            self.dir.chmod(0o755)
            self.footprint = Footprint(self.dir)
            self.callback(self._remove)
            self.network = self.enter_context(Network())
            # Its threads outlast the programs, which would die with the thread that started them.
            self.threads = self.enter_context(ThreadPoolExecutor(32))
            self.origin = self.enter_context(Origin())
            self.authority = Authority(self.dir, "authority")
            self._start_database()
            shutil.chown(self._disk("store", 200 + self.faults // 2), "nobody")
            self.servers = [self._start_server(f"server-{n + 1}") for n in range(self.counts[0])]
            self.workers = [self._start_worker(f"worker-{n + 1}") for n in range(self.counts[1])]
            self._seed()
            undo.pop_all()
        return self

    def _remove(self):
        for log in self.dir.glob("*.log") if self.keep_logs else ():
            shutil.copy(log, self.keep_logs)
        output = "".join(node.output() for node in self.nodes if node.process)
        try:
            eventually(lambda: not self.footprint.left(), 20)
        finally:
            left = self.footprint.left()
            shutil.rmtree(self.dir)
            assert not left, left
        assert_sanitizers_quiet(output)

    def _disk(self, name, megabytes):
        if self.small_disks:
            self.disks[name] = self.enter_context(Disk(self.dir / name, megabytes))
        (self.dir / name).mkdir(exist_ok=True)
        return self.dir / name

    def add(self, node):
        self.nodes.append(node)
        self.callback(node.stop)
        node.start()
        return node

    def _start_database(self):
        self._disk("database", 400 + self.faults // 4)
        self.database = Database("database", self.network.host(), self.dir, self.authority)
        self.database.create()
        self.add(self.database).await_ready()
        done = run("paddock", "init", "--dir", self.dir, env={"PADDOCK_DATABASE_URL": self.database.url})
        assert done.returncode == 0, done.stderr
        self.sql("delete from paddock.workers")
        self.operator_key = read_env(self.dir / "operator.env")["PADDOCK_OPERATOR_KEY"]

    def _node(self, name, program, port, flags, env):
        host = self.network.host()
        env |= self.authority.serving(host.address)
        env |= {"PADDOCK_CA_FILE": self.authority.file, "PADDOCK_LISTEN": f"{host.address}:{port}"}
        node = Node(name, host, self.dir, [BUILD / program, *flags], env)
        node.url = f"https://{host.address}:{port}"
        return node

    def _start_server(self, name):
        flags = ["--user=nobody", "--connections=4", f"--store={self.dir}/store/objects"]
        return self.add(self._node(name, "paddock-server", 7420, flags, read_env(self.dir / "server.env")))

    def _start_worker(self, name):
        key, state = uuid.uuid4().hex * 2, self._disk(name, WORKER_MB + self.faults // 25) / "state"
        self.sql("select paddock.add_worker(%s, %s)", name, hashlib.sha256(key.encode()).hexdigest())
        flags = [
            f"--state-dir={state}",
            f"--pool={POOL}",
            f"--pool-burst={POOL_BURST}",
            *(f"--pin={pin}={ROUTER}:{self.origin.port}" for pin in self.pins),
        ]
        env = {"PADDOCK_WORKER_KEY": key, "PADDOCK_SERVER": ",".join(server.url for server in self.servers)}
        worker = self._node(name, "paddock-worker", 7421, flags, env)
        worker.state = state
        worker.cgroup_prefix = f"/paddock-{hashlib.sha256(bytes(state)).hexdigest()[:8]}-"
        self.callback(shell, BUILD / "paddock-worker", f"--state-dir={state}", "--stop-sandboxes")
        return self.add(worker)

    def _seed(self):
        source = shell(ROOT / "deploy/images/busybox.sh", self.dir / "busybox").strip()
        self.await_ready()
        operator = self.client(self.operator_key)
        expect(operator.post("/v1/images", json={"name": "busybox", "source": source, "default": True}))
        eventually(lambda: not self.sql("select 1 from paddock.workers where cardinality(images) = 0"), 180)
        self.key = expect(operator.post("/v1/tenants", json={"name": "chaos"}), 201)["key"]
        # The default quota is larger than the database's whole disk here.
        greedy = {"name": "greedy", "quotas": {"max_output_stored_bytes": 16 << 20}}
        self.greedy_key = expect(operator.post("/v1/tenants", json=greedy), 201)["key"]

    def client(self, key=None, server=0):
        """The tenant's admin, unless a key is given."""
        return Client(self.servers[server].url, key or self.key, verify=self.authority.context)

    def sql(self, query, *values):
        return sql(self.database.url, query, *values)

    def megabytes(self, which: str) -> dict[str, int]:
        """What is "used" or "free" on each small disk."""
        return {name: getattr(shutil.disk_usage(disk.path), which) >> 20 for name, disk in self.disks.items()}

    def is_ready(self, server):
        with contextlib.suppress(httpx.TransportError):
            return httpx.get(
                f"{server.url}/readyz", verify=self.authority.context, trust_env=False
            ).is_success

    def await_ready(self):
        """Returns when each server has its database and each worker has been in touch anew."""
        self.database.await_ready()
        eventually(lambda: all(map(self.is_ready, self.servers)), 180)
        query = "select 1 from paddock.workers where seen_at is null or seen_at < %s"
        now = self.sql("select now()")[0]["now"]
        eventually(lambda: not self.sql(query, now), 180)
