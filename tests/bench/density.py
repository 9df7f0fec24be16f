"""Measures what many sandboxes, many parked calls and many commands cost. Each part has a stack of its own."""

import argparse
import contextlib
import json
import os
import re
import resource
import socket
import statistics
import time
from pathlib import Path

import results
from results import row
from rig import Rig, eventually, expect, load, warm_scopes

IDLE_SECONDS = 30  # the longest period of the worker's chores


def kibibytes(path):
    return {name: int(size) for name, size in re.findall(r"(\S+):\s+(\d+) kB", Path(path).read_text())}


def host_memory():
    """MiB in use on the whole host: without the page cache, and with it."""
    os.sync()
    info = kibibytes("/proc/meminfo")
    # Free pages on the cores' own lists are missing from MemFree.
    listed = sum(map(int, re.findall(r"count:\s+(\d+)", Path("/proc/zoneinfo").read_text())))
    used = info["MemTotal"] - info["MemFree"] - listed * resource.getpagesize() // 1024
    return (used - info["Active(file)"] - info["Inactive(file)"]) / 1024, used / 1024


def guests(stack):
    records = (json.loads(path.read_text()) for path in stack.dir.glob("worker/run/*/record.json"))
    return [record["pid"] for record in records if "pid" in record]


def cpu_seconds(pids):
    """By process, of these, their children, and the kernel's threads."""
    chosen, seconds = {2, *pids}, {}
    for process in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            parent = int((process / "stat").read_text().rpartition(")")[2].split()[1])
            if int(process.name) in chosen or parent in chosen:
                seconds[process.name] = int((process / "schedstat").read_text().split()[0]) / 1e9
    return seconds


def idle_percent(pids, seconds):
    before = cpu_seconds(pids)
    time.sleep(seconds)
    return sum(spent - before.get(pid, 0) for pid, spent in cpu_seconds(pids).items()) / seconds * 100


def warm_ms(rig, tenant, scope):
    return statistics.median(load(tenant, f"--count={rig.scaled(1000)}", "command", scope)["ms"])


def sandboxes(rig):
    more, seconds = 2 * rig.scaled(495), rig.scaled(IDLE_SECONDS)
    bare_kernel = idle_percent([], seconds)
    stack = rig.start_stack("stack", f"--capacity={2 * more}")
    tenant = stack.tenant()
    scope = warm_scopes(tenant, 10)[0]
    few_ms, before = warm_ms(rig, tenant, scope), host_memory()
    load(tenant, "--cold", "--threads=2", f"--count={more // 2}", "new-scope")
    held, with_cache = ((after - first) / more for after, first in zip(host_memory(), before, strict=True))
    # The newest scopes' first checkpoints are still to come, and are work, not idleness.
    eventually(lambda: not stack.sql("select 1 from reporting.disks where not saved"), 120)
    os.sync()
    idle = idle_percent([*map(stack.pid, ("server", "worker", "postgres")), *guests(stack)], seconds)
    many_ms = warm_ms(rig, tenant, scope)
    assert len(guests(stack)) >= more + 10
    return [
        row("1,000 sandboxes: MiB each, with the kernel's memory", held, "at most", 3),
        row("1,000 sandboxes: MiB each, with the page cache too", with_cache),
        row("1,000 sandboxes: idle CPU, % of a core", idle - bare_kernel, "at most", 1),
        row("the kernel's threads with no Paddock, which that leaves out", bare_kernel),
        row("1,000 sandboxes: warm command / the same with ten", many_ms / few_ms, "at most", 1.2),
    ]


def sleepers(rig):
    count, seconds = rig.scaled(1000), rig.scaled(IDLE_SECONDS)
    stack = rig.start_stack("stack", f"--capacity={2 * count}")
    tenant = stack.tenant()
    scopes = [tenant.scope(idle_seconds=3600) for _ in range(count)]
    for scope in scopes:
        scope.sh("sleep 9999 >/dev/null 2>&1 &")
    paddock = list(map(stack.pid, ("server", "worker", "postgres")))

    def command_ms(scope):
        began = time.perf_counter()
        scope.sh("true")
        return (time.perf_counter() - began) * 1000

    bare_kernel = idle_percent([], seconds)
    watched = idle_percent(paddock, seconds) - bare_kernel
    for scope in scopes:
        expect(scope.patch(json={"idle_seconds": 0}))
    eventually(lambda: not stack.sql("select 1 from reporting.sandboxes where processes <> 'asleep'"))
    asleep = idle_percent(paddock, seconds) - bare_kernel
    waking, warm = zip(*((command_ms(scope), command_ms(scope)) for scope in scopes[:100]), strict=True)
    return [
        row("1,000 sandboxes with a quiet process: idle CPU, % of a core", watched),
        row("1,000 sleepers: idle CPU, % of a core", asleep, "at most", 2),
        row("a command that wakes a sleeper, ms", statistics.median(waking)),
        row("that / a warm command", statistics.median(waking) / statistics.median(warm), "at most", 2),
    ]


def parked(rig):
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    stack = rig.start_stack("stack")
    tenant = stack.tenant()

    def park(path, accept):
        connection = rig.enter_context(socket.create_connection(("127.0.0.1", tenant.base_url.port), 60))
        headers = f"Host: {stack.listen}\r\nAuthorization: Bearer {tenant.key}\r\nAccept: {accept}"
        connection.sendall(f"GET {path} HTTP/1.1\r\n{headers}\r\n\r\n".encode())
        return connection

    polls = [park("/v1/approvals?state=pending&wait=60", "application/json") for _ in range(rig.scaled(2500))]
    streams = [park("/v1/events", "text/event-stream") for _ in polls]
    for stream in streams:
        assert stream.recv(4096).startswith(b"HTTP/1.1 200")
    expect(tenant.get("/v1/approvals"))  # a tenant's calls are served in order
    peak = kibibytes(f"/proc/{stack.pid('server')}/status")["VmHWM"] / 1024
    for poll in polls:
        poll.setblocking(False)
        with contextlib.suppress(BlockingIOError):
            raise SystemExit(f"a long poll was not parked: {poll.recv(4096)}")
    return [row("5,000 parked long polls and streams: the server's peak MiB", peak, "at most", 200)]


def growth(rig):
    stack = rig.start_stack("stack")
    tenant = stack.tenant()
    scopes = warm_scopes(tenant, 16)

    def after(commands):
        load(tenant, "--cold", "--threads=16", f"--count={rig.scaled(commands / 16)}", "command", *scopes)
        ms, pids = warm_ms(rig, tenant, scopes[0]), [stack.pid("server"), stack.pid("worker"), *guests(stack)]
        return {
            "MiB of the server, worker and guests": sum(
                kibibytes(f"/proc/{pid}/status")["RssAnon"] for pid in pids
            )
            / 1024,
            "their descriptors": sum(len(os.listdir(f"/proc/{pid}/fd")) for pid in pids),
            "warm command, ms": ms,
        }

    early, late, rows = after(20_000), after(180_000), []
    for name, value in late.items():
        rows.append(row(f"200,000 commands: {name}", value))
        rows.append(
            row(f"200,000 commands: {name} / the same after 20,000", value / early[name], "at most", 1.2)
        )
    return rows


def main():
    parts = {part.__name__: part for part in (sandboxes, sleepers, parked, growth)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(parts)}; all if none is named")
    parser.add_argument(
        "--scale", type=float, default=1, help="multiplies the work; the results are not saved"
    )
    options = parser.parse_args()
    if set(options.parts) - set(parts):
        parser.error(f"the parts are {', '.join(parts)}")
    for name in options.parts or parts:
        with Rig(options.scale) as rig:
            rows = parts[name](rig)
            print(results.density_table(rows), flush=True)
            results.save("density", rows, options.scale)


if __name__ == "__main__":
    main()
