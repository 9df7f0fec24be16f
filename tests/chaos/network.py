"""Hosts in network namespaces, joined by a router that has no route out."""

import contextlib
import ctypes
import os
import subprocess

from harness import eventually

CLONE_NEWNET = 0x40000000
ROUTER = "192.0.2.1"  # a range that is kept for documentation
LIBC = ctypes.CDLL(None, use_errno=True)
RULES = """
table ip chaos {
    set cut { type ipv4_addr . ipv4_addr; }
    chain arriving { type filter hook prerouting priority 0; ip saddr . ip daddr @cut drop; }
    chain leaving { type filter hook postrouting priority 0; ip saddr . ip daddr @cut drop; }
}
"""


def shell(*argv, text=None):
    done = subprocess.run(list(map(str, argv)), input=text, text=True, capture_output=True, process_group=0)
    assert done.returncode == 0, f"{argv}: {done.stderr}"
    return done.stdout


def _check(result):
    if result:
        raise OSError(ctypes.get_errno(), "cannot change network namespace")


class Host:
    def __init__(self, number):
        self.address = f"192.0.2.{number}"
        self.holder = subprocess.Popen(
            ["unshare", "--net", "sh", "-c", "echo; read -r _"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            process_group=0,
        )
        self.holder.stdout.readline()
        self.enter = ["nsenter", f"--net=/proc/{self.holder.pid}/ns/net"]
        outside = f"""link add name host{number} type veth peer name eth0 netns {self.holder.pid}
            address add {ROUTER} peer {self.address} dev host{number}
            link set dev host{number} up"""
        inside = f"""link set dev lo up
            address add {self.address} peer {ROUTER} dev eth0
            link set dev eth0 up
            route add 192.0.2.0/24 via {ROUTER}"""
        shell("ip", "-batch", "-", text=outside + "\n")
        shell(*self.enter, "ip", "-batch", "-", text=inside + "\n")
        eventually(lambda: "state UP" in shell("ip", "link", "show", "dev", f"host{number}"))


class Network(contextlib.ExitStack):
    """Inside a `with` block this thread, and the threads and programs that it starts, are on the router."""

    def __enter__(self):
        home = os.open("/proc/thread-self/ns/net", os.O_RDONLY)
        self.callback(os.close, home)
        _check(LIBC.unshare(CLONE_NEWNET))
        self.callback(lambda: _check(LIBC.setns(home, CLONE_NEWNET)))
        self.hosts = []
        shell("ip", "link", "set", "dev", "lo", "up")
        shell("sysctl", "-w", "net.ipv4.ip_forward=1")
        shell("nft", "-f", "-", text=RULES)
        return self

    def host(self):
        self.hosts.append(Host(10 + len(self.hosts)))
        self.callback(self.hosts[-1].holder.communicate)
        return self.hosts[-1]

    @contextlib.contextmanager
    def cut(self, one, other):
        """Packets between two addresses vanish, and neither side is told."""
        pairs = f"{{ {one} . {other}, {other} . {one} }}"
        shell("nft", f"add element ip chaos cut {pairs}")
        try:
            yield
        finally:
            shell("nft", f"delete element ip chaos cut {pairs}")
