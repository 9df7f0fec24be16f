"""Measures Paddock beside other ways to do the same work, on a private stack with fsync on.

The contestants take turns, round after round, so that a drift in the machine's speed falls on all alike.
To add a pair, add its two sides to `contestants` and a row to PAIRS.
"""

import argparse
import contextlib
import dataclasses
import json
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from peers import Peers

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "e2e"))
from harness import BUILD, Stack, eventually, expect
from harness.programs import environment

# (figure, of, figure, of, the bound on their ratio)
PAIRS = [
    ("median", "warm command", "median", "runc exec", "<=", 0.15),
    ("median", "warm command", "median", "crun exec", "<=", 1),
    ("median", "warm command", "median", "bwrap", "<=", 1),
    ("median", "podman run --rm", "median", "warm command", ">=", 70),
    ("median", "warm command", "median", "floor", "<=", 2.5),
    ("p99", "warm command", "median", "warm command", "<=", 4),
    ("median", "new scope", "median", "runc run", "<=", 2.5),
    ("per_second", "16 scopes", "per_second", "16 spawners", ">=", 0.25),
]


@dataclasses.dataclass
class Contestant:
    arguments: list  # load's
    count: int  # turns of each thread in a round
    threads: int = 1
    prefix: list = dataclasses.field(default_factory=list)
    env: dict = dataclasses.field(default_factory=dict)
    after_round: object = None
    ms: list = dataclasses.field(default_factory=list)
    rates: list = dataclasses.field(default_factory=list)

    def take_turn(self, stack, scale):
        flags = [
            f"--count={max(1, round(self.count * scale))}",
            f"--threads={self.threads}",
            f"--port={stack.url.rpartition(':')[2]}",
        ]
        argv = [*self.prefix, BUILD / "bench/load", *flags, *self.arguments]
        done = subprocess.run(argv, env=environment(self.env), input="", capture_output=True, text=True)
        if done.returncode:
            raise SystemExit(done.stderr)
        result = json.loads(done.stdout)
        self.ms += result["ms"]
        self.rates.append(result["per_second"])
        if self.after_round:
            self.after_round()

    def figures(self):
        ordered = sorted(self.ms)
        return {
            "median": statistics.median(ordered),
            "p99": ordered[int(len(ordered) * 0.99)],
            "per_second": statistics.median(self.rates),
            "samples": len(ordered),
        }


def commands(stack, scopes, count):
    tenant = stack.tenant(quotas={"requests_per_second": 100_000})
    warm = [tenant.scope() for _ in range(scopes)]
    for scope in warm:
        scope.sh("true")
    return Contestant(
        ["command", *(scope.id for scope in warm)], count, scopes, env={"PADDOCK_KEY": tenant.key}
    )


def new_scopes(stack):
    tenant = stack.tenant()

    def delete_them():
        for scope in expect(tenant.get("/v1/scopes"))["items"]:
            expect(tenant.delete(f"/v1/scopes/{scope['id']}"), 204, 410)
        eventually(lambda: not stack.sql("select 1 from reporting.scopes where state = 'deleting'"))

    return Contestant(["new-scope"], 5, env={"PADDOCK_KEY": tenant.key}, after_round=delete_them)


def contestants(stack, peers):
    """Each is set up only if it is chosen."""

    def spawn(argv, count, **fields):
        return Contestant(["spawn", "--", *argv], count, **fields)

    # The floor commits over the same kind of socket as the server.
    socket = stack.server_env()["PADDOCK_DATABASE_URL"].rpartition("@")[2]
    database = {"PADDOCK_DATABASE_URL": f"{stack.database_url.rpartition('@')[0]}@{socket}"}
    return {
        "warm command": lambda: commands(stack, 1, 200),
        "floor": lambda: Contestant(["floor", "--", *peers.bare()], 200, env=database),
        "runc exec": lambda: spawn(peers.exec("runc"), 15),
        "crun exec": lambda: spawn(peers.exec("crun"), 20, prefix=peers.prefix("crun")),
        "bwrap": lambda: spawn(peers.bwrap(), 20),
        "podman run --rm": lambda: spawn(peers.podman(), 3),
        "new scope": lambda: new_scopes(stack),
        "runc run": lambda: spawn(peers.runc_run(), 5),
        "16 scopes": lambda: commands(stack, 16, 50),
        "16 spawners": lambda: spawn(peers.bare(), 100, threads=16),
    }


def report(figures):
    print(f"\n{'':18}{'median ms':>10}{'p99 ms':>10}{'a second':>10}{'samples':>9}")
    for name, row in figures.items():
        print(f"{name:18}{row['median']:10.2f}{row['p99']:10.2f}{row['per_second']:10.0f}{row['samples']:9}")
    print(f"\n{'':58}{'ratio':>8}  target")
    for figure, name, other_figure, other, relation, bound in PAIRS:
        if name in figures and other in figures:
            ratio = figures[name][figure] / figures[other][other_figure]
            met = ratio <= bound if relation == "<=" else ratio >= bound
            title = f"{name} ({figure}) / {other} ({other_figure})"
            print(f"{title:58}{ratio:8.2f}  {relation} {bound:<5} {'met' if met else 'MISSED'}")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("names", nargs="*", help="only the contestants whose names hold one of these words")
    parser.add_argument("--rounds", type=int, default=10)
    parser.add_argument("--scale", type=float, default=1, help="multiplies the turns in a round")
    parser.add_argument("--json", type=Path, help="also write the figures to this file")
    options = parser.parse_args()

    with contextlib.ExitStack() as cleanup:
        # /tmp may be in memory, where a commit costs nothing.
        folder = Path(
            cleanup.enter_context(tempfile.TemporaryDirectory(prefix="paddock-bench-", dir="/var/tmp"))
        )
        stack = Stack(folder / "stack")
        cleanup.callback(stack.stop)
        stack.start()
        known = contestants(stack, Peers(folder, stack.dir / "busybox", cleanup))
        chosen = {
            name: make()
            for name, make in known.items()
            if any(word in name for word in options.names or [""])
        }
        if not chosen:
            parser.error(f"the contestants are: {', '.join(known)}")
        for number in range(options.rounds):
            print(f"round {number + 1} of {options.rounds}", file=sys.stderr)
            for contestant in chosen.values():
                contestant.take_turn(stack, options.scale)
    figures = {name: contestant.figures() for name, contestant in chosen.items()}
    report(figures)
    if options.json:
        options.json.write_text(json.dumps(figures, indent=2) + "\n")


if __name__ == "__main__":
    main()
