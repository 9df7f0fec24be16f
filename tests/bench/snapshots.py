"""Measures snapshots beside Git, and forks beside `cp -a`, on the same trees."""

import argparse
import contextlib
import os
import random
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "e2e"))
from harness import Stack, expect

FILES, MEAN_BYTES = 7000, 36_000
PAIRS = [
    ("first snapshot", "first git add and write-tree", 0.35),
    ("unchanged snapshot", "unchanged git add and write-tree", 3),
    ("fork to output", "cp -a", 0.2),
    ("first fork to output", "cp -a", None),
]


def make_tree(folder, count):
    """Mostly small files and a few large ones, all different, which compress to about half."""
    rng = random.Random(1)
    for number in range(count):
        path = folder / f"p{number // 500}/d{number // 20}/f{number}.txt"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(rng.randbytes(int(rng.lognormvariate(-1.125, 1.5) * MEAN_BYTES / 2) + 8).hex())


def timed(work, rounds=1, after=lambda result: None):
    """The median, in milliseconds."""
    times = []
    for _ in range(rounds):
        os.sync()
        start = time.perf_counter()
        result = work()
        times.append((time.perf_counter() - start) * 1000)
        after(result)
    return statistics.median(times)


def measure(stack, folder, count, rounds):
    tree, copy = folder / "tree", folder / "copy"
    make_tree(tree, count)
    tenant = stack.tenant()
    scope = tenant.scope(limits={"disk_mb": 16384})
    with subprocess.Popen(["tar", "-cC", tree, "."], stdout=subprocess.PIPE) as tar:
        data = iter(lambda: tar.stdout.read(1 << 20), b"")
        expect(scope.put("/archive", params={"path": "/workspace"}, content=data, timeout=None))
    snapshots = []
    git_env = {"PATH": os.environ["PATH"], "GIT_DIR": str(folder / "git"), "GIT_WORK_TREE": str(tree)}

    def git(text="git add -A && git write-tree"):
        subprocess.run(["sh", "-c", text], cwd=tree, env=git_env, check=True, capture_output=True)

    def snapshot():
        snapshots.append(expect(scope.post("/snapshots", timeout=None), 201))

    def fork():
        child = tenant.scope(from_snapshot=snapshots[0]["id"], limits={"disk_mb": 4096})
        child.sh("ls")
        return child

    def stop(child):
        expect(child.post("/stop"))

    git("git init")
    figures = {
        "first snapshot": timed(snapshot),
        "first git add and write-tree": timed(git),
        "unchanged snapshot": timed(snapshot, rounds),
        "unchanged git add and write-tree": timed(git, rounds),
        "first fork to output": timed(fork, after=stop),
        "fork to output": timed(fork, rounds, stop),
        "cp -a": timed(
            lambda: subprocess.run(["cp", "-a", tree, copy], check=True), 3, lambda _: shutil.rmtree(copy)
        ),
    }
    print(f"\n{count} files, {snapshots[0]['bytes'] / 1e6:.0f} MB")
    for ours, theirs, bound in PAIRS:
        ratio = figures[ours] / figures[theirs]
        verdict = f"<= {bound:<5} {'met' if ratio <= bound else 'MISSED'}" if bound else "(unpacks the base)"
        print(
            f"{ours:22}{figures[ours]:8.0f} ms  {theirs:34}{figures[theirs]:8.0f} ms{ratio:7.2f}  {verdict}",
            flush=True,
        )
    return figures["fork to output"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "sizes", nargs="*", type=int, default=[1, 10], help="multiples of 7,000 files and 250 MB"
    )
    parser.add_argument("--rounds", type=int, default=9)
    options = parser.parse_args()
    forks = []
    for size in options.sizes:
        with contextlib.ExitStack() as cleanup:
            folder = Path(
                cleanup.enter_context(tempfile.TemporaryDirectory(prefix="paddock-bench-", dir="/var/tmp"))
            )
            stack = Stack(folder / "stack")
            cleanup.callback(stack.stop)
            forks.append(measure(stack.start(), folder, FILES * size, options.rounds))
    if len(forks) > 1:
        print(
            f"\na fork of the largest tree takes {forks[-1] / forks[0]:.2f} of the time of one of the smallest"
        )


if __name__ == "__main__":
    main()
