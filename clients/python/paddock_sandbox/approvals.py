"""Requests to reach a host or to send it something, the decisions on them, and the grants that follow."""

from collections.abc import AsyncGenerator
from typing import Literal

from ._operation import Mode, Resource, iteration, operation
from ._session import HOLD_SECONDS, Call, idempotent, present, segment
from .models import Approval, ApprovalState, Decision


class Approvals(Resource[Mode]):
    @iteration
    async def list(
        self,
        *,
        state: ApprovalState | None = None,
        scope_id: str | None = None,
        subject: str | None = None,
        kind: Literal["host", "request"] | None = None,
        order: Literal["created", "decided"] | None = None,
    ) -> AsyncGenerator[Approval, None]:
        """Newest first. With `order="decided"`, only the decided ones, the latest decision first."""
        async for item in self._session.pages(
            "/v1/approvals", state=state, scope_id=scope_id, subject=subject, kind=kind, order=order
        ):
            yield Approval.parse(item)

    @iteration
    async def watch(
        self, *, scope_id: str | None = None, subject: str | None = None
    ) -> AsyncGenerator[Approval, None]:
        """Each pending approval once, oldest first, then each new one as it is raised. It never ends."""
        query = {"state": "pending", "scope_id": scope_id, "subject": subject, "limit": 1000}
        seen: set[str] = set()
        unchanged: dict[str, bytes] = {}
        while True:
            call = Call(
                "GET", "/v1/approvals", query | {"wait": HOLD_SECONDS}, headers=unchanged, held=HOLD_SECONDS
            )
            headers, body = await self._session.fetch(call)
            if not body:
                continue
            unchanged = {"If-None-Match": headers["ETag"].encode()}
            page = self._session.parse(body)
            if page["next"]:
                page["items"] += [
                    item async for item in self._session.pages(call.path, **query, after=page["next"])
                ]
            for item in reversed(page["items"]):
                if item["id"] not in seen:
                    yield Approval.parse(item)
            seen = {item["id"] for item in page["items"]}

    @operation
    async def get(self, id: str) -> Approval:
        return Approval.parse(await self._session.json(Call("GET", f"/v1/approvals/{segment(id)}")))

    @operation
    async def decide(
        self,
        id: str,
        decision: Decision,
        *,
        scope_id: str | None = None,
        path: str | None = None,
        reason: str | None = None,
        on_behalf_of: str | None = None,
        only_if_pending: bool = False,
    ) -> Approval:
        """With `scope_id`, an approval of any other scope is `ApprovalStale`. With `only_if_pending`,
        one that was decided before is `AlreadyDecided`, even if the two decisions agree.

        `path` is checked as `scope_id` is. With `scope_id`, a lasting yes to a request needs it.
        `on_behalf_of` names the person for whom a bot decides."""
        body = present(
            decision=decision,
            scope_id=scope_id,
            path=path,
            reason=reason,
            on_behalf_of=on_behalf_of,
            only_if_pending=only_if_pending or None,
        )
        return Approval.parse(
            await self._session.json(
                Call("POST", f"/v1/approvals/{segment(id)}/decision", json=body, headers=idempotent())
            )
        )

    @operation
    async def revoke_grant(self, grant_id: str) -> None:
        """Ends a grant, and the connections under it."""
        await self._session.fetch(Call("DELETE", f"/v1/grants/{segment(grant_id)}", headers=idempotent()))
