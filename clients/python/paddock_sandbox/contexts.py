"""The contexts in which a scope's cells of code run."""

from collections.abc import AsyncGenerator
from dataclasses import dataclass
from datetime import datetime
from typing import TypedDict

from ._operation import Mode, Resource, iteration, operation
from ._session import Call, Session, idempotent, segment
from .models import Record


class CellOptions(TypedDict, total=False):
    language: str | None
    context: str | None
    cwd: str | None
    user: str | None
    env: dict[str, str] | None
    timeout_seconds: float | None
    max_output_bytes: int | None
    interactive: bool
    idempotency_key: str | None


@dataclass(frozen=True)
class Context(Record):
    name: str
    language: str
    cwd: str
    user: str | None
    created_at: datetime
    restarted_at: datetime | None


class Contexts(Resource[Mode]):
    """A context is made by the first cell that names it."""

    def __init__(self, session: Session, scope_path: str) -> None:
        super().__init__(session)
        self._path = f"{scope_path}/contexts"

    @iteration
    async def list(self) -> AsyncGenerator[Context, None]:
        async for item in self._session.pages(self._path):
            yield Context.parse(item)

    @operation
    async def get(self, name: str) -> Context:
        return Context.parse(await self._session.json(Call("GET", f"{self._path}/{segment(name)}")))

    @operation
    async def restart(self, name: str) -> Context:
        """Kills its kernel and cancels its cells. The next cell starts with no variables."""
        call = Call("POST", f"{self._path}/{segment(name)}/restart", headers=idempotent(), safe=False)
        return Context.parse(await self._session.json(call))

    @operation
    async def delete(self, name: str) -> None:
        await self._session.fetch(Call("DELETE", f"{self._path}/{segment(name)}", headers=idempotent()))
