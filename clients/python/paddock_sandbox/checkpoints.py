"""Checkpoints: all of a scope's own files at one moment."""

from collections.abc import AsyncGenerator
from dataclasses import dataclass
from datetime import datetime

from ._operation import Mode, Resource, iteration, operation
from ._session import Call, Session, idempotent, segment
from .models import Record
from .snapshots import JOB_SECONDS


@dataclass(frozen=True)
class Checkpoint(Record):
    id: str
    scope_id: str
    automatic: bool
    taken_at: datetime
    size_bytes: int


@dataclass(frozen=True)
class Setback(Record):
    """How far back a recovery went. What was written from `lost_since` on may be missing; None if nothing is."""

    lost_since: datetime | None
    checkpoint_id: str | None
    checkpoint_taken_at: datetime | None


@dataclass(frozen=True)
class Recovery(Setback):
    scope_id: str
    snapshot_id: str | None
    snapshot_created_at: datetime | None

    @property
    def memories(self) -> Setback | None:
        """None unless the subject's memories had unsaved changes too."""
        return Setback.parse(self.raw["memories"]) if self.raw.get("memories") else None


class Checkpoints(Resource[Mode]):
    def __init__(self, session: Session, scope_path: str) -> None:
        super().__init__(session)
        self._scope_path = scope_path

    @operation
    async def create(self, *, idempotency_key: str | None = None) -> Checkpoint:
        """Takes one now, which is kept until it is deleted."""
        headers = idempotent(idempotency_key)
        call = Call("POST", f"{self._scope_path}/checkpoints", headers=headers, held=JOB_SECONDS)
        return Checkpoint.parse(await self._session.json(call))

    @iteration
    async def list(self) -> AsyncGenerator[Checkpoint, None]:
        """Newest first, with the automatic ones."""
        async for item in self._session.pages(f"{self._scope_path}/checkpoints"):
            yield Checkpoint.parse(item)

    @operation
    async def get(self, id: str) -> Checkpoint:
        return Checkpoint.parse(await self._session.json(Call("GET", f"/v1/checkpoints/{segment(id)}")))

    @operation
    async def restore(self, id: str, *, idempotency_key: str | None = None) -> None:
        """Puts all of the scope's files back, and ends its processes. Raises `Conflict` while a command runs."""
        body, headers = {"checkpoint_id": id}, idempotent(idempotency_key)
        await self._session.fetch(
            Call("POST", f"{self._scope_path}/restore", json=body, headers=headers, safe=False)
        )

    @operation
    async def delete(self, id: str) -> None:
        await self._session.fetch(Call("DELETE", f"/v1/checkpoints/{segment(id)}", headers=idempotent()))
