"""What may be missing after a host was destroyed: what a recovery announced, unless it was said to be saved."""

from datetime import datetime
from typing import NamedTuple

from .clients import Ledger, Write
from .fleet import Fleet

EVENTS = """select type, scope_id, subject, data, extract(epoch from created_at)::float8 as told from (
                select type, scope_id, subject, data, created_at from paddock.events
                union all select type, scope_id, subject, data, created_at from paddock.new_events) as e
            where type = any (%s)"""


class Setback(NamedTuple):
    """What was written to the disk between these times of day was announced as lost."""

    disk: str  # a scope's id, or the subject whose memories it is
    since: float
    told: float


def setbacks(fleet: Fleet) -> list[Setback]:
    return [
        Setback(each["scope_id"] or each["subject"], datetime.fromisoformat(since).timestamp(), each["told"])
        for each in fleet.sql(EVENTS, ["scope.recovered", "subject.memories_recovered"])
        if (since := each["data"]["lost_since"])
    ]


def judge_missing(ledger: Ledger, announced: list[Setback], write: Write) -> str | None:
    """The kind of violation that it is for this write to be missing, or None."""
    excuses = [
        each.told
        for each in announced
        if each.disk == write.disk and each.since <= write.acked and write.asked <= each.told
    ]
    # Once a loss has been announced, "saved" no longer speaks of what was lost.
    first_told = min(excuses, default=float("inf"))
    if any(
        each.disk == write.disk and write.acked < each.asked and each.answered < first_told
        for each in ledger.saved
    ):
        return "lost although saved"
    return None if excuses else "lost in silence"
