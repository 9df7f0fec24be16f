"""What sandboxes have used, and recent samples of one."""

from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from .models import Record

Grouping = Literal["subject", "scope", "hour", "day"]


def period(since: datetime | None, until: datetime | None) -> dict[str, str]:
    """A time with no zone is local, as elsewhere in Python."""
    return {name: time.astimezone().isoformat() for name, time in (("from", since), ("to", until)) if time}


@dataclass(frozen=True)
class Usage(Record):
    # Those of these four that it is not grouped by are None. `hour` is in RFC 3339, and `day` YYYY-MM-DD.
    subject: str | None
    scope_id: str | None
    hour: str | None
    day: str | None
    cpu_seconds: float
    memory_mb_seconds: float
    sandbox_seconds: float
    stored_bytes: int
    bytes_sent: int
    bytes_received: int
    commands: int
    memory_kills: int


@dataclass(frozen=True)
class Sample(Record):
    taken_at: datetime
    cpus_used: float
    cpus: float
    memory_bytes: int
    cache_bytes: int
    memory_limit_bytes: int
    processes: int | None
    disk_bytes: int
    disk_limit_bytes: int
