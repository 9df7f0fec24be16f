"""Measures snapshots, forks, checkpoints and templates beside Git, `cp -a` and `tar -x`, on the same trees.

The two sides of a pair take turns, and the host's disk is synced before each turn.
"""

import argparse
import functools
import os
import random
import shutil
import statistics
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import results
from rig import Rig, eventually, expect, load, output

FILES, MEAN_BYTES = 7000, 36_000
LIMITS = {"disk_mb": 16384}
QUIET_MS = 15_000  # a scope is saved no more often than this, unless a client asks
PATIENCE = 600


def make_tree(folder, count):
    """Mostly small files and a few large ones, all different, which compress to about half."""
    rng = random.Random(1)
    for number in range(count):
        path = folder / f"p{number // 500}/d{number // 20}/f{number}.txt"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(rng.randbytes(int(rng.lognormvariate(-1.125, 1.5) * MEAN_BYTES / 2) + 8).hex())


def timed(work):
    """In milliseconds."""
    os.sync()
    start = time.perf_counter()
    work()
    return (time.perf_counter() - start) * 1000


def medians(rounds, *turns):
    taken = [[turn() for turn in turns] for _ in range(rounds)]
    return [statistics.median(each) for each in zip(*taken, strict=True)]


def checkpoint(scope):
    return expect(scope.post("/checkpoints", timeout=None), 201)


def snapshot(scope):
    return expect(scope.post("/snapshots", timeout=None), 201)


def first_output(scope):
    """Gives the scope, which may have had to be fetched first."""
    body = {"argv": ["echo", "here"]}
    command = expect(scope.post("/commands", json=body, timeout=None))
    assert command["stdout"] == "here\n", command
    return scope


class Trees:
    """One tree, on the host and in a scope. Each part gives rows of results."""

    def __init__(self, rig, count, rounds):
        self.folder, self.count, self.rounds = rig.folder, count, rounds
        self.long_rounds = max(1, rounds // 3) if count > FILES else rounds
        self.tree, self.archive, self.copy = (rig.folder / name for name in ("tree", "tree.tar", "copy"))
        make_tree(self.tree, count)
        output("tar", "-cf", self.archive, "-C", self.tree, ".")
        self.stack = rig.start_stack("stack", "--worker-flag=--pool=0")

    def row(self, title, value, bound, ours, theirs=""):
        return results.row(
            f"{title}, {self.count:,} files", value, "at most", bound, ours=ours, theirs=theirs
        )

    def pair(self, title, bound, times):
        return self.row(title, times[0] / times[1], bound, *(f"{results.number(ms)} ms" for ms in times))

    def filled_scope(self):
        """Of a new tenant, so that the store has nothing of it."""
        scope = self.stack.tenant().scope(limits=LIMITS)
        with self.archive.open("rb") as archive:
            data = iter(lambda: archive.read(1 << 20), b"")
            expect(scope.put("/archive", params={"path": "/workspace"}, content=data, timeout=None))
        return scope

    @functools.cached_property
    def scope(self):
        scope = self.filled_scope()
        checkpoint(scope)
        return scope

    def packs(self, scope):
        return set((self.stack.dir / "store" / scope.client.id).glob("*"))

    def disk(self, scope):
        return self.stack.dir / f"worker/disks/{scope.id}.ext4"

    def delete(self, scope):
        expect(scope.delete(), 204)
        eventually(lambda: not self.disk(scope).exists(), PATIENCE)

    def edit(self):
        self.scope.sh("echo more >> p0/d0/f0.txt")

    def git(self, text="git add -A && git write-tree"):
        env = {
            "PATH": os.environ["PATH"],
            "GIT_DIR": str(self.folder / "git"),
            "GIT_WORK_TREE": str(self.tree),
        }
        subprocess.run(["sh", "-c", text], cwd=self.tree, env=env, check=True, capture_output=True)

    def copied(self, *argv):
        self.copy.mkdir()
        ms = timed(lambda: output(*argv))
        shutil.rmtree(self.copy)
        return ms

    def untar(self):
        return self.copied("tar", "-xf", self.archive, "-C", self.copy)

    def started(self, **fields):
        """The time from asking for a new scope to its first output."""
        made = []
        ms = timed(lambda: made.append(first_output(self.scope.client.scope(limits=LIMITS, **fields))))
        self.delete(*made)
        return ms

    def snapshots(self):
        def ours():
            if earlier := vars(self).pop("scope", None):
                expect(self.stack.operator.delete(f"/v1/tenants/{earlier.client.id}", timeout=None), 204)
                eventually(lambda: not self.packs(earlier) and not self.disk(earlier).exists(), PATIENCE)
            self.scope = self.filled_scope()
            os.sync()
            assert not self.packs(self.scope), "an automatic checkpoint came first"
            ms = timed(lambda: snapshot(self.scope))
            checkpoint(self.scope)  # or it would be taken during Git's turn
            return ms

        def theirs():
            shutil.rmtree(self.folder / "git", ignore_errors=True)
            self.git("git init")
            return timed(self.git)

        yield self.pair(
            "first snapshot / `git add -A && git write-tree`", 0.35, medians(self.long_rounds, ours, theirs)
        )
        again = medians(3 * self.rounds, lambda: timed(lambda: snapshot(self.scope)), lambda: timed(self.git))
        yield self.pair("unchanged snapshot / the same, unchanged", 3, again)
        shutil.rmtree(self.folder / "git")

    def frozen_ms(self):
        """How long the sandbox has been held still in all, as its guest is told."""
        total = self.stack.dir / f"worker/run/{self.scope.id}/socket/frozen"
        return int.from_bytes(total.read_bytes() if total.exists() else b"", sys.byteorder) / 1000

    def edits(self):
        def turn():
            self.edit()
            packs, frozen = self.packs(self.scope), self.frozen_ms()
            checkpoint(self.scope)
            added = sum(pack.stat().st_size for pack in self.packs(self.scope) - packs)
            assert added
            return added / 2**20, self.frozen_ms() - frozen

        self.scope.sh("sleep 3600 >/dev/null 2>&1 &")  # one with no process need not be held at all
        uploaded, held = map(max, zip(*(turn() for _ in range(self.rounds)), strict=True))
        yield self.row(
            "checkpoint after an edit: MiB uploaded", uploaded, 1, f"{results.number(uploaded * 1024)} KiB"
        )
        yield self.row("checkpoint after an edit: ms held still", held, 250, f"{results.number(held)} ms")
        self.scope.sh("(while :; do echo line >> log; sleep 0.01; done) >/dev/null 2>&1 &")
        (held,) = medians(self.rounds, lambda: turn()[1])
        assert held, "the guest is no longer told how long it was frozen"
        yield self.row("the same while a process writes", held, 250, f"{results.number(held)} ms")
        expect(self.scope.post("/stop"))
        checkpoint(self.scope)

    def commands(self):
        def batch():
            return load(self.scope.client, "--count=100", "command", self.scope.id)["ms"]

        def lost():
            self.edit()
            plain, during = batch(), []
            with ThreadPoolExecutor() as pool:
                taking = pool.submit(checkpoint, self.scope)
                while not taking.done():
                    during += batch()
                taking.result()
            return sum(during) - len(during) * statistics.mean(plain + batch())

        (ms,) = medians(self.rounds, lost)
        title = "warm commands with a checkpoint every 15 s / with none"
        yield self.row(title, 1 + ms / QUIET_MS, 1.05, f"{results.number(ms)} ms lost to each")
        checkpoint(self.scope)

    def waking(self):
        def wake():
            expect(self.scope.post("/stop"))
            checkpoint(self.scope)
            self.stack.sql(
                "update paddock.disks set used_at = now() - interval '2 days' where id = %s", self.scope.id
            )
            eventually(lambda: not self.disk(self.scope).exists(), PATIENCE)
            ms = timed(lambda: first_output(self.scope))
            checkpoint(self.scope)
            return ms

        yield self.pair(
            "waking on an empty worker / `tar -x`", 1.5, medians(self.long_rounds, wake, self.untar)
        )

    def forks(self):
        def forget(taken):
            eventually(lambda: self.scope.client.delete(f"/v1/snapshots/{taken['id']}").is_success)
            eventually(lambda: not any((self.stack.dir / "worker").glob("bases*/*")), PATIENCE)

        def first():
            self.edit()
            checkpoint(self.scope)
            taken = snapshot(self.scope)
            ms = self.started(from_snapshot=taken["id"])
            forget(taken)
            return ms

        yield self.pair(
            "a snapshot's first fork / `tar -x`", 1.5, medians(self.long_rounds, first, self.untar)
        )
        taken = snapshot(self.scope)
        self.started(from_snapshot=taken["id"])
        later = medians(self.rounds, lambda: self.started(from_snapshot=taken["id"]))
        copying = medians(self.long_rounds, lambda: self.copied("cp", "-aT", self.tree, self.copy))
        yield self.pair("a later fork / `cp -a`", 0.2, later + copying)
        forget(taken)

    def templates(self):
        body = {"name": "bench", "from_scope": self.scope.id}
        expect(self.scope.client.post("/v1/templates", json=body, timeout=None), 201)
        eventually(lambda: expect(self.scope.client.get("/v1/templates/bench"))["fetched"], PATIENCE)
        times = medians(5 * self.rounds, lambda: self.started(template="bench"), self.started)
        yield self.pair("a scope from a fetched template / a cold blank one", 1.2, times)


PARTS = ["snapshots", "edits", "commands", "waking", "forks", "templates"]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("parts", nargs="*", help=f"only these, of: {', '.join(PARTS)}")
    parser.add_argument(
        "--sizes", nargs="+", type=int, default=[1, 10], help="multiples of 7,000 files and 250 MB"
    )
    parser.add_argument(
        "--rounds", type=int, default=5, help="the long turns on larger trees get a third as many"
    )
    options = parser.parse_args()
    if set(options.parts) - set(PARTS):
        parser.error(f"the parts are: {', '.join(PARTS)}")
    rows = []
    for size in options.sizes:
        with Rig(1) as rig:
            trees = Trees(rig, FILES * size, options.rounds)
            for part in options.parts or PARTS:
                for row in getattr(trees, part)():
                    print(
                        f"{row['title']}: {results.number(row['value'])} ({row['ours']}; {row['theirs']})",
                        file=sys.stderr,
                    )
                    results.save("trees", [row], 1)
                    rows.append(row)
    print(results.pairs_table(rows))


if __name__ == "__main__":
    main()
