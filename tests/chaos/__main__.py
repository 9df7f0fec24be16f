"""`make chaos`: a long run, with its result on standard output."""

import argparse
import collections
import os
import random
import shutil
import signal
import sys
import time

from harness import BUILD

from . import trial
from .checker import Checker

parser = argparse.ArgumentParser(
    prog="make chaos ARGS=", description="Inflicts faults on a fleet, then checks it."
)
parser.add_argument("--faults", type=int, default=500, help="how many (500)")
parser.add_argument(
    "--seed", type=int, default=random.randrange(10**6), help="repeats a run's order of faults"
)
parser.add_argument("--only", nargs="+", default=(), metavar="KIND", help="such as destroy, replace or kill")
options = parser.parse_args()
os.environ["PATH"] += ":/usr/sbin:/sbin"
signal.signal(signal.SIGTERM, signal.default_int_handler)
logs, kinds, began = BUILD / "chaos", collections.Counter(), time.monotonic()
shutil.rmtree(logs, ignore_errors=True)
logs.mkdir()


def on_round(faults, seconds):
    kinds.update(fault.kind for fault in faults)
    names = ", ".join(f"{fault.kind} {' and '.join(fault.targets)}" for fault in faults)
    print(f"{time.strftime('%T', time.gmtime())} {kinds.total():4} {names} for {seconds:.1f} s", flush=True)


def show(title, counts):
    print(f"{title}: {', '.join(f'{name} {count}' for name, count in sorted(counts.items()))}")


print(f"seed {options.seed}; the programs' logs will be in {logs}", flush=True)
with trial.new_fleet(keep_logs=logs) as fleet:
    ledger = trial.run(fleet, options.seed, options.faults, on_round, options.only)
    checker = Checker(fleet, ledger)
    violations = checker.check() + checker.leaks()
    show("faults", kinds)
    show(
        "acknowledged",
        {
            kind: len(getattr(ledger, kind))
            for kind in ("commands", "files", "decisions", "snapshots", "saved", "deleted")
        },
    )
    show("commands", checker.outcomes)
    show("files", checker.files_found)
    print(f"disks set back: {len(checker.setbacks)}")
    reasons = fleet.sql(
        "select left(error, 60) as why, count(*) from paddock.commands where state = 'failed' group by 1"
    )
    show("failed", {row["why"]: row["count"] for row in reasons})
    show("requests repeated", ledger.retries)
    print(f"connections: {len(fleet.origin.visits)}", *violations, sep="\n")
    print(f"seed {options.seed}: {len(violations)} violations in {time.monotonic() - began:.0f} s")
sys.exit(bool(violations))
