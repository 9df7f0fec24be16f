"""One run: clients at work, faults, and time to recover."""

from harness import eventually

from .clients import PINS, SUBJECT, Caller, Ledger, working
from .faults import inflict, rounds
from .fleet import Fleet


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


def run(fleet, seed, count, on_round=lambda faults, seconds: None, only=()):
    """Gives the ledger of what was acknowledged."""
    ledger = Ledger()
    _open_scopes(fleet, ledger, seed)
    with working(fleet, ledger, seed):
        for faults, seconds in rounds(fleet, seed, count, only):
            on_round(faults, seconds)
            inflict(fleet, ledger, faults, seconds)
        fleet.await_ready()
        eventually(
            lambda: (
                ledger.commands and ledger.files and ledger.decisions and ledger.snapshots and ledger.saved
            ),
            180,
        )
    return ledger
