"""Snapshots of workspaces. `Scope` takes, compares, merges and restores them; this reads and deletes them."""

from collections.abc import AsyncGenerator, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Literal, TypedDict

from ._operation import Mode, Resource, iteration, operation
from ._session import Call, idempotent, segment
from .models import Record

# How long a worker may take over one snapshot, comparison, merge or restore.
JOB_SECONDS = 6300.0


@dataclass(frozen=True)
class Snapshot(Record):
    id: str
    scope_id: str
    subject: str | None
    revision: str
    schema_version: int
    root: str
    config_revision: str
    grant_revision: str
    git_revision: str | None
    git_index_revision: str | None
    git_error: str | None
    skipped: list[str]
    entries: int
    bytes: int
    created_at: datetime


@dataclass(frozen=True)
class SnapshotEntry(Record):
    path: str
    kind: Literal["directory", "regular", "symlink", "missing"]
    mode: int
    size: int
    content_digest: str | None
    symlink_target: str | None
    git_state: Literal["none", "tracked", "untracked"]
    dirty: bool


@dataclass(frozen=True)
class Change(Record):
    path: str
    change: Literal["added", "modified", "deleted"]
    kind: Literal["directory", "regular", "symlink"]
    mode: int | None = None
    symlink_target: str | None = None
    # What a modified path had, where that differs.
    old_kind: Literal["directory", "regular", "symlink"] | None = None
    old_mode: int | None = None
    old_symlink_target: str | None = None
    # How many changes in this folder the item stands for.
    folded: int | None = None


class ChangeSelection(TypedDict, total=False):
    against: str | None
    path: str | None
    # Patterns, as in a .gitignore.
    exclude: str | Sequence[str] | None
    gitignore: bool | None


class Snapshots(Resource[Mode]):
    @iteration
    async def list(
        self, *, scope_id: str | None = None, subject: str | None = None
    ) -> AsyncGenerator[Snapshot, None]:
        """Newest first."""
        async for item in self._session.pages("/v1/snapshots", scope_id=scope_id, subject=subject):
            yield Snapshot.parse(item)

    @operation
    async def get(self, id: str) -> Snapshot:
        return Snapshot.parse(await self._session.json(Call("GET", f"/v1/snapshots/{segment(id)}")))

    @iteration
    async def entries(self, id: str) -> AsyncGenerator[SnapshotEntry, None]:
        async for item in self._session.pages(f"/v1/snapshots/{segment(id)}/entries"):
            yield SnapshotEntry.parse(item)

    @operation
    async def delete(self, id: str) -> None:
        """Raises `Conflict` while a fork rests on it."""
        await self._session.fetch(Call("DELETE", f"/v1/snapshots/{segment(id)}", headers=idempotent()))
