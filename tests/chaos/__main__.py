"""`make chaos`: a long run, with its result on standard output."""

import argparse
import collections
import os
import random
import shutil
import signal
import subprocess
import sys
import time

from harness import BUILD
from harness.postgres import PROGRAMS

from . import trial
from .checker import Checker
from .deck import KINDS
from .schedule import Schedule

parser = argparse.ArgumentParser(
    prog="make chaos ARGS=", description="Inflicts faults on a fleet, then checks it."
)
parser.add_argument("--faults", type=int, default=500, help="how many (500)")
parser.add_argument(
    "--seed", type=int, default=random.randrange(10**6), help="repeats a run's order of faults"
)
parser.add_argument("--only", nargs="+", default=(), choices=KINDS, metavar="KIND", help=", ".join(KINDS))
parser.add_argument("--minutes", type=float, default=0, help="paces the faults to take about this long")
options = parser.parse_args()
os.environ["PATH"] += ":/usr/sbin:/sbin"
signal.signal(signal.SIGTERM, signal.default_int_handler)
logs, began = BUILD / "chaos", time.monotonic()
shutil.rmtree(logs, ignore_errors=True)
logs.mkdir()


def on_round(begun, faults):
    print(f"{time.strftime('%T', time.gmtime())} {begun:5} {', '.join(map(str, faults))}", flush=True)


def stop_early(*_):
    """A second signal ends the run with no result."""
    schedule.stop.set()
    for number in signal.SIGINT, signal.SIGTERM:
        signal.signal(number, signal.default_int_handler)


def keep_evidence(fleet, ledger):
    """The times of the faults, and the database but for commands' output."""
    (logs / "faults.log").write_text("".join(f"{a:.3f} {b:.3f} {fault}\n" for fault, a, b in ledger.faults))
    flags = ["--exclude-table-data=paddock.command_events", f"--file={logs}/database.sql"]
    subprocess.run([PROGRAMS / "pg_dump", *flags, fleet.database.url])


def show(title, counts):
    print(f"{title}: {', '.join(f'{name} {count}' for name, count in sorted(counts.items()))}")


print(f"seed {options.seed}; the programs' logs will be in {logs}", flush=True)
schedule = Schedule(options.seed, options.faults, options.only, 60 * options.minutes, on_round)
with trial.new_fleet(keep_logs=logs, faults=options.faults) as fleet:
    for number in signal.SIGINT, signal.SIGTERM:
        signal.signal(number, stop_early)
    ledger = trial.run(fleet, schedule)
    lasted = time.monotonic() - began
    print(f"{len(ledger.faults)} faults in {lasted:.0f} s; checking", flush=True)
    checker = Checker(fleet, ledger)
    violations = checker.check()
    keep_evidence(fleet, ledger)
    show("megabytes in use", fleet.megabytes("used"))
    violations += checker.leaks()
    show("faults", collections.Counter(fault.kind for fault, _, _ in ledger.faults))
    show("rounds", schedule.rounds)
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
    print(f"disks that said they lost writes: {len(checker.damages)}")
    show("failed", checker.failures)
    show("requests repeated", ledger.retries)
    print(f"connections: {len(fleet.origin.visits)}", *violations, sep="\n")
    result = f"{len(ledger.faults)} faults, {len(violations)} violations in {time.monotonic() - began:.0f} s"
    print(f"seed {options.seed}: {result}", flush=True)
sys.exit(bool(violations))
