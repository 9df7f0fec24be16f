"""Finds the scope for a LangGraph run from its `configurable`, and says what to put there."""

import threading
from collections import OrderedDict
from collections.abc import Callable, Mapping
from typing import Any

from . import errors
from ._transport import Sync
from .client import Client
from .models import ScopeInfo, ScopeSettings, Tenant
from .scope import Scope

SCHEMA_VERSION = 1
_REMEMBERED_THREADS = 4096

Subject = str | Callable[[Mapping[str, Any]], str | None] | None


class ScopeClaimError(errors.PaddockError):
    """The run's config does not name a scope that it may use. No scope was made."""

    code = "scope_claim"


def thread_metadata(scope: ScopeInfo, tenant: Tenant) -> dict[str, Any]:
    """What a trusted caller stores on the thread, and passes in each run's `configurable`."""
    return {
        "workspace_schema_version": SCHEMA_VERSION,
        "workspace_scope_id": scope.id,
        "workspace_status": scope.state,
        "workspace_scope_owner_id": scope.primary_owner_id,
        "workspace_scope_revision": scope.revision,
        "workspace_deployment_id": tenant.id,
    }


def claim(configurable: Mapping[str, Any], name: str) -> str | None:
    """A claim as text: ids also come as UUID objects or numbers."""
    value = configurable.get(name)
    return None if value is None else str(value).strip()


class Resolver:
    def __init__(self, client: Client, subject: Subject, settings: ScopeSettings) -> None:
        self._client = client
        self._subject = subject
        self._settings = settings
        self._tenant: Tenant | None = None
        self._lock = threading.Lock()
        self._scopes: OrderedDict[tuple[str, str | None, str], Scope[Sync]] = OrderedDict()

    def resolve(self, configurable: Mapping[str, Any]) -> Scope[Sync]:
        thread_id = claim(configurable, "thread_id")
        if not thread_id:
            raise ScopeClaimError("the run has no thread: pass config={'configurable': {'thread_id': ...}}")
        names = ("workspace_scope_id", "workspace_scope_owner_id", "workspace_deployment_id")
        scope_id, owner_id, deployment = claims = [claim(configurable, name) for name in names]
        if all(each is None for each in claims):
            return self._by_thread(thread_id, configurable)
        if not scope_id or not owner_id:
            raise ScopeClaimError(
                f"the run's claims are partial: {names[1] if scope_id else names[0]} is missing"
            )
        if claim(configurable, "workspace_schema_version") not in (None, str(SCHEMA_VERSION)):
            raise ScopeClaimError(f"this client knows only workspace_schema_version {SCHEMA_VERSION}")
        if deployment is not None:
            tenant = self._tenant = self._tenant or self._client.tenant()
            if deployment.lower() not in (tenant.id, tenant.name):
                raise ScopeClaimError("workspace_deployment_id is not the tenant of this client's key")
        return self._client.scope(scope_id, owner_id=owner_id, thread_id=thread_id)

    def forget(self, scope: Scope[Sync]) -> bool:
        """Drops a scope that is gone. Says if it was found by thread, and so can be made anew."""
        with self._lock:
            keys = [key for key, known in self._scopes.items() if known.id == scope.id]
            for key in keys:
                del self._scopes[key]
        return bool(keys)

    def _by_thread(self, thread_id: str, configurable: Mapping[str, Any]) -> Scope[Sync]:
        # Asked each time, so that a tenant's change to `required` binds the agents that are already running.
        isolation = self._client.tenant().isolation
        if isolation == "required":
            raise ScopeClaimError(
                "the tenant's isolation is `required`: "
                "pass workspace_scope_id and workspace_scope_owner_id in the run's configurable"
            )
        subject = self._subject(configurable) if callable(self._subject) else self._subject
        key = (isolation, subject, thread_id)
        with self._lock:
            scope = self._scopes.get(key)
        scope = scope or self._client.create_scope(thread_id, subject=subject, **self._settings)
        with self._lock:
            self._scopes[key] = scope
            self._scopes.move_to_end(key)
            if len(self._scopes) > _REMEMBERED_THREADS:
                self._scopes.popitem(last=False)
        return scope
