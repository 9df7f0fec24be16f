"""A scope, as one of its owners uses it."""

from __future__ import annotations

import base64
import uuid
from collections.abc import AsyncGenerator, Sequence
from datetime import datetime
from typing import Any, Unpack

from . import errors
from ._operation import Mode, Resource, iteration, operation
from ._session import Call, Session, header, idempotent, present, segment
from .checkpoints import Checkpoints, Recovery
from .commands import Command, filter_query
from .contexts import CellOptions, Contexts
from .files import Files
from .lease import Lease
from .models import (
    CommandFilters,
    CommandInfo,
    CommandOptions,
    CommandResult,
    Found,
    Grant,
    Owner,
    OwnerKind,
    ScopeChanges,
    ScopeInfo,
)
from .services import Services
from .shares import Links, Previews
from .snapshots import JOB_SECONDS, Change, ChangeSelection, Snapshot
from .usage import Sample, period


def _changes(answer: dict[str, Any]) -> Found[Change]:
    return Found([Change.parse(item) for item in answer["items"]], answer["truncated"], 0)


def _change_query(selection: ChangeSelection) -> dict[str, Any]:
    query: dict[str, Any] = dict(selection)
    path = selection.get("path")
    if path and not path.isascii():
        query["path_base64"] = base64.b64encode(query.pop("path").encode(errors="surrogateescape")).decode()
    return query


class Scope(Resource[Mode]):
    """A scope's id, and the owner that its calls name. Making one does no I/O."""

    def __init__(
        self, session: Session, id: str, owner_id: str | None = None, thread_id: str | None = None
    ) -> None:
        if owner_id is not None and thread_id is not None:
            session = session.with_headers(
                header("Paddock-Owner", owner_id) | header("Paddock-Thread", thread_id)
            )
        elif owner_id is not None or thread_id is not None:
            raise errors.InvalidRequest("give both owner_id and thread_id, or neither")
        super().__init__(session)
        self.id = id
        self.owner_id = owner_id
        self.thread_id = thread_id
        self._path = f"/v1/scopes/{segment(id)}"
        self.files: Files[Mode] = Files(session, self._path)
        self.checkpoints: Checkpoints[Mode] = Checkpoints(session, self._path)
        self.contexts: Contexts[Mode] = Contexts(session, self._path)
        self.services: Services[Mode] = Services(session, self._path)
        self.previews: Previews[Mode] = Previews(session, self._path)
        self.links: Links[Mode] = Links(session, self._path)

    def __repr__(self) -> str:
        return f"Scope({self.id!r}, owner_id={self.owner_id!r}, thread_id={self.thread_id!r})"

    @operation
    async def info(self) -> ScopeInfo:
        return ScopeInfo.parse(await self._session.json(Call("GET", self._path)))

    @operation
    async def update(self, *, if_revision: int | None = None, **changes: Unpack[ScopeChanges]) -> ScopeInfo:
        """Changes settings. `env`, `limits` and `network` are merged, and None deletes a variable."""
        headers = idempotent() | ({} if if_revision is None else header("If-Match", f'"{if_revision}"'))
        call = Call("PATCH", self._path, json=changes, headers=headers, safe=if_revision is None)
        return ScopeInfo.parse(await self._session.json(call))

    @operation
    async def metrics(
        self, *, since: datetime | None = None, until: datetime | None = None, limit: int | None = None
    ) -> list[Sample]:
        """Recent samples, oldest first; with `limit`, that many of the newest. It wakes nothing."""
        call = Call("GET", f"{self._path}/metrics", {"limit": limit, **period(since, until)})
        return [Sample.parse(item) for item in (await self._session.json(call))["items"]]

    @operation
    async def stop(self) -> ScopeInfo:
        """Stops the sandbox and cancels its commands. The files stay."""
        return ScopeInfo.parse(
            await self._session.json(Call("POST", f"{self._path}/stop", headers=idempotent()))
        )

    @operation
    async def pause(self, *, keep_processes: bool = False) -> ScopeInfo:
        """Stops the sandbox, or with `keep_processes` freezes it.

        Until `resume`, the scope does not expire, and using it is `ScopePaused`."""
        body = {"keep_processes": keep_processes}
        call = Call("POST", f"{self._path}/pause", json=body, headers=idempotent())
        return ScopeInfo.parse(await self._session.json(call))

    @operation
    async def resume(self, *, ttl_seconds: int | None = None) -> ScopeInfo:
        """Ends a pause. A scope with a time to live then expires in `ttl_seconds`, by default its own."""
        call = Call(
            "POST", f"{self._path}/resume", json=present(ttl_seconds=ttl_seconds), headers=idempotent()
        )
        return ScopeInfo.parse(await self._session.json(call))

    @operation
    async def recover(self, *, empty: bool = False, idempotency_key: str | None = None) -> Recovery:
        """Gives up the changes that only a lost worker has. `empty` accepts that there may be no checkpoint."""
        headers = idempotent(idempotency_key)
        call = Call("POST", f"{self._path}/recover", json={"empty": empty}, headers=headers, safe=False)
        return Recovery.parse(await self._session.json(call))

    @operation
    async def delete(self) -> None:
        await self._session.fetch(Call("DELETE", self._path, headers=idempotent()))

    @operation
    async def add_owner(self, thread_id: str, kind: OwnerKind = "subagent") -> Scope[Mode]:
        """Gives this scope as the new owner uses it. A new `primary` makes the old one stale."""
        call = Call(
            "POST", f"{self._path}/owners", json={"thread_id": thread_id, "kind": kind}, headers=idempotent()
        )
        owner = Owner.parse(await self._session.json(call))
        return Scope(self._session, self.id, owner.id, owner.thread_id)

    @iteration
    async def owners(self) -> AsyncGenerator[Owner, None]:
        async for item in self._session.pages(f"{self._path}/owners"):
            yield Owner.parse(item)

    @operation
    async def retire_owner(self, owner_id: str) -> None:
        await self._session.fetch(
            Call("DELETE", f"{self._path}/owners/{segment(owner_id)}", headers=idempotent())
        )

    def lease(self, holder: str | None = None, *, ttl_seconds: int = 120) -> Lease[Mode]:
        """A lease to use in `with`. Each has its own holder unless one is named."""
        return Lease(self._session, self._path, holder or str(uuid.uuid4()), ttl_seconds)

    @operation
    async def run(self, command: str | Sequence[str], **options: Unpack[CommandOptions]) -> CommandResult:
        """Runs shell text, or an argument list, to its end. A non-zero exit code is not an exception.

        If the wait is interrupted, or its task cancelled, the command is cancelled too.
        """
        started = await self._start(command, dict(options))
        return await started._wait_or_cancel()

    @operation
    async def start(self, command: str | Sequence[str], **options: Unpack[CommandOptions]) -> Command[Mode]:
        """Starts a command, which runs on whatever becomes of this client."""
        return await self._start(command, dict(options))

    @operation
    async def run_code(self, code: str, **options: Unpack[CellOptions]) -> CommandResult:
        """Runs a cell in a context that keeps its variables. What the code raises is the result's `exception`.

        If the wait is interrupted, or its task cancelled, the cell is interrupted too.
        """
        started = await self._start_code(code, dict(options))
        return await started._wait_or_cancel()

    @operation
    async def start_code(self, code: str, **options: Unpack[CellOptions]) -> Command[Mode]:
        """Starts a cell, which is a command. Its `events` bring its results as they come."""
        return await self._start_code(code, dict(options))

    def command(self, id: str) -> Command[Mode]:
        """A command that was started earlier, perhaps by another process."""
        return Command(self._session, id)

    @iteration
    async def commands(self, **filters: Unpack[CommandFilters]) -> AsyncGenerator[CommandInfo, None]:
        """Newest first."""
        async for item in self._session.pages(f"{self._path}/commands", **filter_query(filters)):
            yield CommandInfo.parse(item)

    @iteration
    async def grants(self) -> AsyncGenerator[Grant, None]:
        async for item in self._session.pages(f"{self._path}/grants"):
            yield Grant.parse(item)

    @operation
    async def snapshot(self, path: str | None = None, *, strict: bool = False) -> Snapshot:
        """Of /workspace, or a folder in it. To fork it, give its id to `create_scope` as `from_snapshot`."""
        body = present(path=path, strict=strict)
        call = Call("POST", f"{self._path}/snapshots", json=body, headers=idempotent(), held=JOB_SECONDS)
        return Snapshot.parse(await self._session.json(call))

    @operation
    async def changes(
        self, *, fold: int | None = None, **selection: Unpack[ChangeSelection]
    ) -> Found[Change]:
        """Since this fork's snapshot, or since the snapshot `against`.

        With `fold`, one item stands for each folder that would take more than that many.
        """
        query = _change_query(selection) | {"fold": fold}
        items: list[Change] = []
        while True:
            page = await self._session.json(Call("GET", f"{self._path}/changes", query, held=JOB_SECONDS))
            items += [Change.parse(item) for item in page["items"]]
            if not page.get("next"):
                return Found(items, page["truncated"], 0)
            query["after"] = page["next"]

    @operation
    async def diff(self, **selection: Unpack[ChangeSelection]) -> bytes:
        """The same changes, as a patch for `git apply`."""
        query, headers = _change_query(selection), header("Accept", "text/x-diff")
        _, patch = await self._session.fetch(
            Call("GET", f"{self._path}/changes", query, headers=headers, held=JOB_SECONDS)
        )
        return patch

    @operation
    async def merge(
        self, fork: Scope[Any] | str, *, dry_run: bool = False, idempotency_key: str | None = None
    ) -> Found[Change]:
        """Takes in a fork's changes, and gives what that changes here. After `MergeConflict`, nothing has."""
        body = {"from_scope": fork if isinstance(fork, str) else fork.id, "dry_run": dry_run}
        headers = idempotent(idempotency_key)
        call = Call("POST", f"{self._path}/merge", json=body, headers=headers, safe=dry_run, held=JOB_SECONDS)
        return _changes(await self._session.json(call))

    @operation
    async def restore(self, snapshot_id: str, *, idempotency_key: str | None = None) -> None:
        body, headers = {"snapshot_id": snapshot_id}, idempotent(idempotency_key)
        await self._session.fetch(
            Call("POST", f"{self._path}/restore", json=body, headers=headers, safe=False, held=JOB_SECONDS)
        )

    async def _start_code(self, code: str, options: dict[str, Any]) -> Command[Mode]:
        headers = idempotent(options.pop("idempotency_key", None))
        body = present(**options, code=code, background=True)
        call = Call("POST", f"{self._path}/code", json=body, headers=headers, safe=False)
        return Command(self._session, (await self._session.json(call))["id"])

    async def _start(self, command: str | Sequence[str], options: dict[str, Any]) -> Command[Mode]:
        headers = idempotent(options.pop("idempotency_key", None))
        body = present(**options, background=True, encoding="base64")
        body |= {"command": command} if isinstance(command, str) else {"argv": list(command)}
        if "stdin" in body:
            stdin = body["stdin"]
            body["stdin"] = base64.b64encode(stdin.encode() if isinstance(stdin, str) else stdin).decode()
        call = Call("POST", f"{self._path}/commands", json=body, headers=headers, safe=False)
        return Command(self._session, (await self._session.json(call))["id"])
