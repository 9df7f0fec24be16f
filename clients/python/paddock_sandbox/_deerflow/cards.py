"""The hooks behind DeerFlow's approval card. A sandbox id is a scope's id, a request id an approval's."""

import threading
from datetime import UTC, datetime
from typing import cast

from .. import errors
from ..client import Client
from ..models import Approval, Decision


class Cards:
    def __init__(self, client: Client) -> None:
        self._client = client
        self._lock = threading.Lock()
        # The approvals that have had their card, until they expire.
        self._shown: dict[str, datetime] = {}
        # For the card's label, which DeerFlow asks for just after a claim, and without naming the sandbox.
        self.grant_seconds = 300

    def claim(self, scope_id: str) -> list[dict[str, object]]:
        """The oldest request without a card. DeerFlow shows one card at a time and would drop any others."""
        pending = self._pending(scope_id)
        with self._lock:
            now = datetime.now(UTC)
            self._shown = {id: expiry for id, expiry in self._shown.items() if expiry > now}
            for approval in pending:
                if approval.id not in self._shown:
                    self._shown[approval.id] = approval.expires_at
                    self.grant_seconds = approval.temporary_seconds
                    return [{"request_id": approval.id, "host": approval.host, "port": approval.port}]
        return []

    def deny_unshown(self, scope_id: str) -> None:
        """A card that a person is looking at stays theirs to answer."""
        for approval in self._pending(scope_id):
            if approval.id not in self._shown:
                self.decide(scope_id, approval.id, "deny", "the run cannot ask a person")

    def decide(self, scope_id: str, request_id: str, decision: str, reason: str | None = None) -> bool:
        try:
            self._client.approvals.decide(
                request_id, cast(Decision, decision), scope_id=scope_id, reason=reason
            )
        except (
            errors.ApprovalStale,
            errors.AlreadyDecided,
            errors.NotFound,
            errors.ScopeDeleted,
            errors.InvalidRequest,
        ):
            return False
        return True

    def _pending(self, scope_id: str) -> list[Approval]:
        """A card shows only a host and a port, so an approval for a request is left to other deciders."""
        return list(self._client.approvals.list(state="pending", scope_id=scope_id, kind="host"))[::-1]
