"""Usage as Paddock reports it, and as the kernel does."""

import json
from pathlib import Path

from harness import expect

MIB = 1024 * 1024
BURN = "while :; do :; done"


def usage(client, **params):
    return expect(client.get("/v1/usage", params=params))["items"]


def total(scope, name):
    return sum(item[name] for item in usage(scope.client, scope_id=scope.id))


def check_final_cpu(counted, burned):
    """`burned` is the kernel's count just before the sandbox was stopped. Ending its processes and unmounting its
    disk then take a little more, which is counted too, and which a test cannot read."""
    assert burned * 0.98 <= counted <= burned * 1.02 + 0.4


def samples(scope, **params):
    return expect(scope.get("/metrics", params=params))["items"]


class Kernel:
    """The cgroup of a scope's present container."""

    def __init__(self, worker_folder, scope):
        pid = json.loads((worker_folder / "run" / scope.id / "record.json").read_text())["pid"]
        lines = Path(f"/proc/{pid}/cgroup").read_text().split()
        self.paths = {name: line.split(":")[2] for line in lines for name in line.split(":")[1].split(",")}
        self.v1 = "memory" in self.paths

    def read(self, controller, v1_name, v2_name):
        folder = controller + self.paths[controller] if self.v1 else self.paths[""]
        return Path(f"/sys/fs/cgroup/{folder}/{v1_name if self.v1 else v2_name}").read_text().split()

    def cpu_seconds(self):
        words = self.read("cpuacct", "cpuacct.usage", "cpu.stat")
        return int(words[0]) / 1e9 if self.v1 else int(words[1]) / 1e6

    def memory_mb(self):
        words = self.read("memory", "memory.stat", "memory.stat")
        cache = {"active_file", "inactive_file", "slab_reclaimable"}
        cached = sum(int(value) for name, value in zip(words[::2], words[1::2], strict=True) if name in cache)
        return (int(self.read("memory", "memory.usage_in_bytes", "memory.current")[0]) - cached) / MIB
