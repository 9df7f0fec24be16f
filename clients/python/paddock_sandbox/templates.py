"""Templates: prepared scopes that others start from. Give a name to `create_scope` as `template`."""

from collections.abc import AsyncGenerator
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from ._operation import Mode, Resource, iteration, operation
from ._session import Call, idempotent, present, segment
from .models import Limits, Network, Record
from .scope import Scope
from .snapshots import JOB_SECONDS


@dataclass(frozen=True)
class Template(Record):
    id: str
    name: str
    version: int
    subject: str | None
    from_scope: str | None
    image: dict[str, str]
    profile: str
    sudo: bool
    limits: Limits
    network: Network
    variables: list[str]
    services: list[str]
    size_bytes: int
    fetched: bool
    private: bool
    expires_at: datetime | None
    created_at: datetime


class Templates(Resource[Mode]):
    """A `name` is a template's name, `name@version`, or its id. A subject's own needs `subject`, or its id."""

    @operation
    async def create(
        self,
        name: str,
        from_scope: Scope[Any] | str,
        *,
        env: dict[str, str] | None = None,
        keep_env: bool | None = None,
        private: bool | None = None,
        ttl_seconds: int | None = None,
        idempotency_key: str | None = None,
    ) -> Template:
        """The same name again is a new version. It has the scope's variables only with `keep_env`."""
        scope_id = from_scope if isinstance(from_scope, str) else from_scope.id
        body = present(
            name=name,
            from_scope=scope_id,
            env=env,
            keep_env=keep_env,
            private=private,
            ttl_seconds=ttl_seconds,
        )
        call = Call("POST", "/v1/templates", json=body, headers=idempotent(idempotency_key), held=JOB_SECONDS)
        return Template.parse(await self._session.json(call))

    @iteration
    async def list(
        self, *, name: str | None = None, subject: str | None = None
    ) -> AsyncGenerator[Template, None]:
        """Every version, newest first. With `subject`, its own and the tenant's."""
        async for item in self._session.pages("/v1/templates", name=name, subject=subject):
            yield Template.parse(item)

    @operation
    async def get(self, name: str, *, subject: str | None = None) -> Template:
        """A name alone gives its newest version."""
        call = Call("GET", f"/v1/templates/{segment(name)}", {"subject": subject})
        return Template.parse(await self._session.json(call))

    @operation
    async def delete(self, name: str, *, subject: str | None = None) -> None:
        """A name alone deletes all of its versions. Scopes that started from them go on."""
        await self._session.fetch(
            Call("DELETE", f"/v1/templates/{segment(name)}", {"subject": subject}, headers=idempotent())
        )
