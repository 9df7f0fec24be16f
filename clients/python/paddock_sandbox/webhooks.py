"""Webhooks: URLs to which the tenant's events are posted."""

from collections.abc import AsyncGenerator, Sequence
from dataclasses import dataclass, field
from datetime import datetime

from ._operation import Mode, Resource, iteration, operation
from ._session import Call, idempotent, present, segment
from .models import Record


@dataclass(frozen=True)
class Webhook(Record):
    id: str
    url: str
    types: list[str]
    enabled: bool
    disabled_reason: str | None
    failing_since: datetime | None
    last_error: str | None
    last_delivered_at: datetime | None
    expires_at: datetime | None
    created_at: datetime
    # Only `create` gives it. A Standard Webhooks library checks signatures with it.
    secret: str | None = field(repr=False)


@dataclass(frozen=True)
class Delivery(Record):
    """One attempt to deliver an event."""

    event_id: str
    type: str
    attempt: int
    delivered: bool
    status: int | None
    error: str | None
    seconds: float
    attempted_at: datetime


class Webhooks(Resource[Mode]):
    """These need an admin's key."""

    @operation
    async def create(self, url: str, *, types: Sequence[str] | None = None) -> Webhook:
        """It gets the events from now on that match `types`, such as `["approval.*"]`; by default all."""
        body = present(url=url, types=types)
        while True:
            call = Call("POST", "/v1/webhooks", json=body, headers=idempotent(), safe=False)
            made = Webhook.parse(await self._session.json(call))
            if made.secret:
                return made
            # The first answer was lost, and the secret with it.
            await self._session.fetch(Call("DELETE", f"/v1/webhooks/{made.id}", headers=idempotent()))

    @operation
    async def get(self, id: str) -> Webhook:
        return Webhook.parse(await self._session.json(Call("GET", f"/v1/webhooks/{segment(id)}")))

    @operation
    async def update(
        self, id: str, *, types: Sequence[str] | None = None, enabled: bool | None = None
    ) -> Webhook:
        """`enabled=True` has it tried at once, from the first event that it has not had."""
        body = present(types=types, enabled=enabled)
        call = Call("PATCH", f"/v1/webhooks/{segment(id)}", json=body, headers=idempotent())
        return Webhook.parse(await self._session.json(call))

    @operation
    async def delete(self, id: str) -> None:
        await self._session.fetch(Call("DELETE", f"/v1/webhooks/{segment(id)}", headers=idempotent()))

    @iteration
    async def deliveries(self, id: str) -> AsyncGenerator[Delivery, None]:
        """Its last 1,000 attempts, newest first."""
        async for item in self._session.pages(f"/v1/webhooks/{segment(id)}/deliveries"):
            yield Delivery.parse(item)

    @iteration
    async def list(self) -> AsyncGenerator[Webhook, None]:
        async for item in self._session.pages("/v1/webhooks"):
            yield Webhook.parse(item)
