"""Measures Paddock beside other ways to do the same work, on a private stack with fsync on.

The contestants take turns, round after round, so that a drift in the machine's speed falls on all alike.
To add a pair, add its two sides to SMALL, HEAVY or BULK, and a row to PAIRS.
"""

import argparse
import statistics
import sys

import results
from contestants import Contestants
from rig import Rig

SMALL = {
    "warm": lambda c: c.commands(200),
    "the floor": lambda c: c.spawn(200, c.peers.bare(), kind="floor"),
    "`runc exec`": lambda c: c.spawn(10, c.peers.exec("runc")),
    "`crun exec`": lambda c: c.spawn(20, c.peers.exec("crun"), prefix=c.peers.prefix("crun")),
    "`bwrap`": lambda c: c.spawn(20, c.peers.bwrap()),
    "`podman run --rm`": lambda c: c.spawn(2, c.peers.podman()),
    "cell": lambda c: c.cells_beyond_the_kernel(200),
    "pooled": lambda c: c.starts().singly(),
    "pooled template": lambda c: c.starts().from_template(),
    "pooled memories": lambda c: c.starts().singly(subject="ada", memories=True),
    "cold": lambda c: c.starts("--worker-flag=--pool=0").singly(pause_ms=0),
    "`runc run`": lambda c: c.spawn(5, c.peers.runc_run()),
    "16 scopes": lambda c: c.commands(40, scopes=16),
    "bare spawns": lambda c: c.spawn(80, c.peers.bare(), "--threads=16"),
    "stat": lambda c: c.calls.stat(),
    "the release's stat": lambda c: c.release_calls.stat(),
    "read": lambda c: c.calls.read(),
    "the release's read": lambda c: c.release_calls.read(),
    "write": lambda c: c.calls.write(),
    "the release's write": lambda c: c.release_calls.write(),
    "lines": lambda c: c.calls.lines(),
    "the release's lines": lambda c: c.release_calls.lines(),
    "list": lambda c: c.crowd_reads("/v1/scopes?limit=20"),
    "one scope": lambda c: c.crowd_reads(c.crowd.path),
    "turn": lambda c: c.agent.turns(),
    "the host's turn": lambda c: c.agent.host_turns(),
    "reads": lambda c: c.approval_reads(),
    "`pgbench`": lambda c: c.pgbench(),
    "decision": lambda c: c.decisions(),
    "connections": lambda c: c.tunnels("small", 500),
    "tinyproxy's connections": lambda c: c.tinyproxy("small", 500),
    "inspected": lambda c: c.inspection.ours("small", 16, 1000),
    "nginx's requests": lambda c: c.inspection.nginx("small", 16, 1000),
    "preview": lambda c: c.previews.ours("small", 16, 2000),
    "nginx as a proxy": lambda c: c.previews.nginx("small", 16, 2000),
    "sleeping preview": lambda c: c.previews.sleepers(8),
    "grep": lambda c: c.grep(),
    "`rg -uu -j1`": lambda c: c.spawn(3, c.ripgrep_argv()),
    "flooded": lambda c: c.flooded_commands(),
}
# These go next: they leave much to write, which would slow the commits of those above.
HEAVY = {
    "output": lambda c: c.calls.output("application/json"),
    "the release's output": lambda c: c.release_calls.output("application/json"),
    "stream": lambda c: c.calls.output("text/event-stream"),
    "the release's stream": lambda c: c.release_calls.output("text/event-stream"),
    "burst": lambda c: c.starts().sudden_bursts(),
    "the release's burst": lambda c: c.starts(release=True).sudden_bursts(),
    "next burst": lambda c: c.starts().repeated_bursts(),
    "the release's next burst": lambda c: c.starts(release=True).repeated_bursts(),
    "syncs": lambda c: c.agent.chores("syncs"),
    "the host's syncs": lambda c: c.agent.host_chores("syncs"),
    "work": lambda c: c.agent.chores("all"),
    "the host's work": lambda c: c.agent.host_chores("all"),
}
# These go last and for fewer rounds: they are long, and their writes would slow the others' commits.
BULK = {
    "tunnel": lambda c: c.tunnels("large", 1),
    "tinyproxy": lambda c: c.tinyproxy("large", 1),
    "inspected stream": lambda c: c.inspection.ours("large", 1, 1),
    "nginx's stream": lambda c: c.inspection.nginx("large", 1, 1),
    "preview stream": lambda c: c.previews.ours("large", 1, 1),
    "nginx's proxied stream": lambda c: c.previews.nginx("large", 1, 1),
    "download": lambda c: c.curl(c.file_url, upload=False),
    "from nginx": lambda c: c.nginx(upload=False),
    "upload": lambda c: c.curl(c.file_url, upload=True),
    "to nginx": lambda c: c.nginx(upload=True),
}
# (title, ours, theirs, what is compared, the bound on the ratio)
PAIRS = [
    ("warm command / `runc exec`", "warm", "`runc exec`", "time", "at most", 0.11),
    ("warm command / `crun exec`", "warm", "`crun exec`", "time", "at most", 1),
    ("warm command / `bwrap`", "warm", "`bwrap`", "time", "at most", 1),
    (
        "warm command, times faster than `podman run --rm`",
        "warm",
        "`podman run --rm`",
        "speed",
        "at least",
        70,
    ),
    ("warm command / the floor", "warm", "the floor", "time", "at most", 2.5),
    ("warm command, p99 / median", "warm", "warm", "tail", "at most", 4),
    ("what a trivial cell adds to the kernel's time / warm command", "cell", "warm", "time", "at most", 1),
    ("new scope from the pool / `runc run`", "pooled", "`runc run`", "time", "at most", 0.25),
    (
        "new scope from the pool, of a template / `runc run`",
        "pooled template",
        "`runc run`",
        "time",
        "at most",
        0.25,
    ),
    (
        "new scope from the pool, with memories / `runc run`",
        "pooled memories",
        "`runc run`",
        "time",
        None,
        None,
    ),
    ("new scope with no pool / `runc run`", "cold", "`runc run`", "time", "at most", 2.5),
    ("50 new scopes in a sudden burst / the release", "burst", "the release's burst", "time", "at most", 0.5),
    (
        "50 new scopes in a repeated burst / the release",
        "next burst",
        "the release's next burst",
        "time",
        "at most",
        0.5,
    ),
    ("file call: a stat / the release", "stat", "the release's stat", "time", "at most", 0.35),
    ("file call: a 4 KiB read / the release", "read", "the release's read", "time", "at most", 0.35),
    (
        "file call: a 4 KiB write, synced / the release",
        "write",
        "the release's write",
        "time",
        "at most",
        0.6,
    ),
    (
        "8 MiB of output to a waiting client / the release",
        "output",
        "the release's output",
        "time",
        "at most",
        0.4,
    ),
    (
        "8 MiB of output to a streaming client / the release",
        "stream",
        "the release's stream",
        "time",
        "at most",
        0.4,
    ),
    ("a line each millisecond: WAL / the release", "lines", "the release's lines", "wal", "at most", 0.3),
    ("a line each millisecond: ms until seen, p99", "lines", "the release's lines", "delay", "at most", 50),
    ("listing 20 scopes / one scope by id", "list", "one scope", "time", "at most", 2.5),
    ("an agent's turn / the host", "turn", "the host's turn", "time", None, None),
    ("real work / the host", "work", "the host's work", "time", "at most", 1.2),
    ("200 small syncs alone / the host", "syncs", "the host's syncs", "time", None, None),
    ("commands a second over 16 scopes / bare spawns", "16 scopes", "bare spawns", "rate", "at least", 0.25),
    ("approvals read a second / `pgbench`", "reads", "`pgbench`", "rate", "at least", 0.3),
    ("decision to first byte / warm command", "decision", "warm", "time", "at most", 2),
    ("new tunnels a second / tinyproxy", "connections", "tinyproxy's connections", "rate", "at least", 1),
    ("tunnel throughput / tinyproxy", "tunnel", "tinyproxy", "bytes", "at least", 1),
    ("inspected requests a second / nginx", "inspected", "nginx's requests", "rate", "at least", 0.7),
    ("inspected throughput / nginx", "inspected stream", "nginx's stream", "bytes", "at least", 0.7),
    ("preview requests a second / nginx", "preview", "nginx as a proxy", "rate", "at least", 0.5),
    ("preview throughput / nginx", "preview stream", "nginx's proxied stream", "bytes", "at least", 0.5),
    ("preview of a sleeping sandbox / warm command", "sleeping preview", "warm", "time", "at most", 3),
    ("1 GiB download, speed / nginx", "download", "from nginx", "bytes", "at least", 0.35),
    ("1 GiB upload, speed / nginx", "upload", "to nginx", "bytes", "at least", 0.35),
    ("grep over 7,000 files / `rg -uu -j1`", "grep", "`rg -uu -j1`", "time", "at most", 1.5),
    ("warm command during a flood / without", "flooded", "warm", "time", "at most", 3),
]


def summarize(turns):
    ms = sorted(time for turn in turns for time in turn["ms"])
    times = {"median": statistics.median(ms), "p99": ms[int(len(ms) * 0.99)]} if ms else {}
    others = {name: statistics.median(turn[name] for turn in turns) for name in turns[0] if name != "ms"}
    return times | others | {"samples": len(ms)}


def race(contestants, makers, rounds):
    players = {name: make(contestants) for name, make in makers.items()}
    turns = {name: [] for name in players}
    for number in range(rounds if players else 0):
        print(f"round {number + 1} of {rounds}", file=sys.stderr)
        for name, take_turn in players.items():
            turns[name].append(take_turn())
    return {name: summarize(taken) for name, taken in turns.items()}


def describe(figures, kind, scale):
    if kind == "rate":
        return f"{results.number(figures['per_second'])} a second"
    if kind == "wal":
        return f"{results.number(figures['wal'])} bytes for each byte"
    if kind == "bytes":
        return f"{results.number(1024 * scale / figures['median'] * 1000)} MiB/s"
    return f"{results.number(figures['median'])} ms, p99 {results.number(figures['p99'])}"


def compare(pair, figures, scale):
    title, our_name, their_name, kind, relation, bound = pair
    ours, theirs = figures[our_name], figures[their_name]
    if kind == "rate":
        ratio = ours["per_second"] / theirs["per_second"]
    elif kind == "wal":
        ratio = ours["wal"] / theirs["wal"]
    elif kind == "delay":
        ratio = ours["p99"]
    elif kind in ("speed", "bytes"):
        ratio = theirs["median"] / ours["median"]
    else:
        ratio = ours["p99" if kind == "tail" else "median"] / theirs["median"]
    shown = {"ours": describe(ours, kind, scale), "theirs": describe(theirs, kind, scale)}
    return results.row(title, ratio, relation, bound, **shown, figures=[ours, theirs])


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("words", nargs="*", help="only the pairs whose titles hold one of these")
    parser.add_argument("--rounds", type=int, default=4)
    parser.add_argument(
        "--scale", type=float, default=1, help="multiplies the work; the results are not saved"
    )
    options = parser.parse_args()
    pairs = [pair for pair in PAIRS if any(word in pair[0] for word in options.words or [""])]
    if not pairs:
        parser.error("the pairs are:\n" + "\n".join(pair[0] for pair in PAIRS))

    names, figures = {name for pair in pairs for name in pair[1:3]}, {}
    with Rig(options.scale) as rig:
        contestants = Contestants(rig)
        for makers, rounds in (
            (SMALL, options.rounds),
            (HEAVY, options.rounds),
            (BULK, (options.rounds + 1) // 2),
        ):
            figures |= race(contestants, {name: makers[name] for name in makers if name in names}, rounds)
        rows = [compare(pair, figures, options.scale) for pair in pairs]
        print(results.pairs_table(rows))
        results.save("pairs", rows, options.scale)


if __name__ == "__main__":
    main()
