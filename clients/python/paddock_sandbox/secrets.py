"""Secrets: credentials that the proxy adds to a scope's requests, and that its sandbox cannot read."""

from collections.abc import AsyncGenerator, Sequence

from ._operation import Mode, Resource, iteration, operation
from ._session import Call, idempotent, present, segment
from .models import Secret


class Secrets(Resource[Mode]):
    """Without `subject`, a call is about the tenant's secret. A subject's shadows the tenant's."""

    @operation
    async def put(
        self,
        name: str,
        value: str,
        *,
        hosts: Sequence[str],
        header: str | None = None,
        format: str | None = None,
        basic_user: str | None = None,
        env: str | None = None,
        metadata: dict[str, str] | None = None,
        subject: str | None = None,
    ) -> Secret:
        """Stores or replaces it. When this returns, running sandboxes use the new one."""
        body = present(
            value=value,
            hosts=hosts,
            header=header,
            format=format,
            basic_user=basic_user,
            env=env,
            metadata=metadata,
            subject=subject,
        )
        call = Call("PUT", f"/v1/secrets/{segment(name)}", json=body, headers=idempotent())
        return Secret.parse(await self._session.json(call))

    @operation
    async def get(self, name: str, *, subject: str | None = None) -> Secret:
        return Secret.parse(
            await self._session.json(Call("GET", f"/v1/secrets/{segment(name)}", {"subject": subject}))
        )

    @iteration
    async def list(self, *, subject: str | None = None) -> AsyncGenerator[Secret, None]:
        """With `subject`, that subject's and the tenant's."""
        async for item in self._session.pages("/v1/secrets", subject=subject):
            yield Secret.parse(item)

    @operation
    async def delete(self, name: str, *, subject: str | None = None) -> None:
        await self._session.fetch(
            Call("DELETE", f"/v1/secrets/{segment(name)}", {"subject": subject}, headers=idempotent())
        )
