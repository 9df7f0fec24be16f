"""One run: clients at work, faults, and time to recover."""

from harness import eventually

from .clients import PINS, SUBJECT, Caller, Ledger, working
from .fleet import Fleet
from .schedule import Schedule


def new_fleet(**options):
    return Fleet(pins=PINS, small_disks=True, **options)


def _open_scopes(fleet, ledger, seed):
    caller = Caller(fleet, ledger, seed)
    for _ in range(4):
        ledger.scopes.append(caller.new_scope())
        assert caller.start(ledger.scopes[-1], "true", background=False)["exit_code"] == 0
    hosts = fleet.sql("select distinct worker_id from paddock.sandboxes")
    assert len(hosts) == len(fleet.workers), "the scopes were not spread over the workers"
    ledger.quiet_scopes = [
        caller.new_scope(subject=SUBJECT, memories=True),
        *(caller.new_scope() for _ in range(3)),
    ]
    for scope in ledger.quiet_scopes:
        caller.upload(scope, "/tmp/first", b"saved")
        caller.checkpoint(scope)


def _await_each_kind_of_work(ledger: Ledger) -> None:
    def counts() -> list[int]:
        kinds = ledger.commands, ledger.files, ledger.decisions, ledger.snapshots, ledger.saved
        return [len(kind) for kind in kinds]

    before = counts()
    eventually(lambda: all(now > then for now, then in zip(counts(), before, strict=True)), 180)


def run(fleet: Fleet, schedule: Schedule) -> Ledger:
    """Gives the ledger of what was acknowledged."""
    ledger = Ledger()
    _open_scopes(fleet, ledger, schedule.seed)
    with working(fleet, ledger, schedule.seed), ledger.noting_failure("the run"):
        _await_each_kind_of_work(ledger)
        schedule.run(fleet, ledger)
        fleet.await_ready()
        _await_each_kind_of_work(ledger)
    return ledger
