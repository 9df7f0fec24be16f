"""Previews and file links: URLs that reach one port or one file of a scope, with no key."""

from collections.abc import AsyncGenerator
from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal

from ._operation import Mode, Resource, iteration, operation
from ._session import Call, Session, idempotent, present, segment
from .models import Record


@dataclass(frozen=True)
class Share(Record):
    """`url` is a secret, and is None for a key that could not have made it."""

    id: str
    scope_id: str
    url: str | None = field(repr=False)
    expires_at: datetime
    created_at: datetime


@dataclass(frozen=True)
class Preview(Share):
    port: int
    public: bool


@dataclass(frozen=True)
class Link(Share):
    path: str
    method: Literal["GET", "PUT"]
    max_bytes: int | None


class Previews(Resource[Mode]):
    def __init__(self, session: Session, scope_path: str) -> None:
        super().__init__(session)
        self._path = f"{scope_path}/previews"

    @operation
    async def create(
        self,
        port: int,
        *,
        public: bool = False,
        expires_seconds: int | None = None,
        idempotency_key: str | None = None,
    ) -> Preview:
        """Opening its `url` is all that a browser needs. It lasts an hour unless told otherwise."""
        body = present(port=port, public=public, expires_seconds=expires_seconds)
        call = Call("POST", self._path, json=body, headers=idempotent(idempotency_key))
        return Preview.parse(await self._session.json(call))

    @iteration
    async def list(self) -> AsyncGenerator[Preview, None]:
        async for item in self._session.pages(self._path):
            yield Preview.parse(item)

    @operation
    async def get(self, id: str) -> Preview:
        return Preview.parse(await self._session.json(Call("GET", f"/v1/previews/{segment(id)}")))

    @operation
    async def delete(self, id: str) -> None:
        """Ends it at once, with its open connections."""
        await self._session.fetch(Call("DELETE", f"/v1/previews/{segment(id)}", headers=idempotent()))


class Links(Resource[Mode]):
    def __init__(self, session: Session, scope_path: str) -> None:
        super().__init__(session)
        self._path = f"{scope_path}/links"

    @operation
    async def create(
        self,
        path: str,
        *,
        method: Literal["GET", "PUT"] = "GET",
        max_bytes: int | None = None,
        expires_seconds: int | None = None,
        idempotency_key: str | None = None,
    ) -> Link:
        """A download or, with "PUT", an upload of at most `max_bytes` (100 MiB). It lasts an hour by default."""
        body = present(path=path, method=method, max_bytes=max_bytes, expires_seconds=expires_seconds)
        call = Call("POST", self._path, json=body, headers=idempotent(idempotency_key))
        return Link.parse(await self._session.json(call))

    @iteration
    async def list(self) -> AsyncGenerator[Link, None]:
        async for item in self._session.pages(self._path):
            yield Link.parse(item)

    @operation
    async def get(self, id: str) -> Link:
        return Link.parse(await self._session.json(Call("GET", f"/v1/links/{segment(id)}")))

    @operation
    async def delete(self, id: str) -> None:
        """Ends it at once, with its transfers."""
        await self._session.fetch(Call("DELETE", f"/v1/links/{segment(id)}", headers=idempotent()))
