"""A scope's services: commands that run whenever its sandbox does."""

from collections.abc import AsyncGenerator
from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from ._operation import Mode, Resource, iteration, operation
from ._session import Call, Session, idempotent, present, segment
from .models import Record


@dataclass(frozen=True)
class Service(Record):
    name: str
    command: str
    port: int | None
    state: Literal["starting", "running", "ready", "restarting", "stopped"]
    command_id: str | None
    restarts: int
    created_at: datetime


class Services(Resource[Mode]):
    def __init__(self, session: Session, scope_path: str) -> None:
        super().__init__(session)
        self._path = f"{scope_path}/services"

    @operation
    async def put(
        self,
        name: str,
        command: str,
        *,
        port: int | None = None,
        cwd: str | None = None,
        env: dict[str, str] | None = None,
        user: str | None = None,
        shell: Literal["sh", "bash", "auto"] | None = None,
    ) -> Service:
        """Starts it, or restarts it if the settings are new. `Scope.command(command_id)` has its output."""
        body = present(command=command, port=port, cwd=cwd, env=env, user=user, shell=shell)
        call = Call("PUT", f"{self._path}/{segment(name)}", json=body, headers=idempotent())
        return Service.parse(await self._session.json(call))

    @operation
    async def get(self, name: str, *, wait: float = 0) -> Service:
        """Waits up to `wait` seconds, at most 100, while it is starting or restarting."""
        call = Call("GET", f"{self._path}/{segment(name)}", {"wait": wait}, held=wait)
        return Service.parse(await self._session.json(call))

    @iteration
    async def list(self) -> AsyncGenerator[Service, None]:
        async for item in self._session.pages(self._path):
            yield Service.parse(item)

    @operation
    async def delete(self, name: str) -> None:
        await self._session.fetch(Call("DELETE", f"{self._path}/{segment(name)}", headers=idempotent()))
