"""Gives each user's thread a scope, and holds a lease on it from `acquire` until `release` or disuse."""

import threading
import uuid
import weakref
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, cast

from .. import errors
from .._session import log
from .._transport import Sync
from ..client import Client
from ..lease import Lease
from ..models import Network, ScopeInfo, ScopeSettings
from ..scope import Scope
from . import outputs, skills
from .cards import Cards
from .sandbox import USER_DATA, Sandbox
from .settings import Host, Settings


@dataclass(frozen=True)
class _Held:
    sandbox: Sandbox
    lease: Lease[Sync]
    user_id: str
    # None for a sandbox that belongs to no thread, and so ends with its release.
    thread_id: str | None
    ended: threading.Event = field(default_factory=threading.Event)


class Provider:
    uses_thread_data_mounts = False
    needs_upload_permission_adjustment = False
    supports_agent_skill_isolation = True
    sandbox_class = Sandbox
    # DeerFlow's upload route acquires a sandbox and never releases it, and nor does a run that fails.
    lapse_seconds: float = 120

    def __init__(self, settings: Settings, host: Host) -> None:
        self._settings = settings
        self._host = host
        self._client = Client(settings.url, settings.key)
        self._cards = Cards(self._client)
        self._held: dict[str, _Held] = {}
        self._lock = threading.Lock()
        self._turns: weakref.WeakValueDictionary[tuple[str, str | None], threading.RLock] = (
            weakref.WeakValueDictionary()
        )

    def acquire(self, thread_id: str | None = None, *, user_id: str | None = None) -> str:
        user_id = user_id or self._host.current_user()
        with self._turn(user_id, thread_id):
            for held in list(self._held.values()):
                if thread_id and (held.user_id, held.thread_id) == (user_id, thread_id):
                    if self.get(held.sandbox.id):
                        return held.sandbox.id
                    self._drop(held.sandbox.id)
            skills.store_categories(self._client, user_id, self._host.skills(user_id))
            scope, info = self._open(thread_id, user_id)
            sandbox = self.sandbox_class(
                scope, self._host, self._settings.command_seconds, lambda: self._drop(scope.id)
            )
            sandbox.skills_root = skills.root(info.skills)
            for name in ("workspace", "uploads", "outputs"):
                scope.files.mkdir(f"{USER_DATA}/{name}")
            lease = scope.lease()
            lease.acquire()
            sandbox.note_use()
            held = self._held[scope.id] = _Held(sandbox, lease, user_id, thread_id)
            threading.Thread(target=self._lapse, args=[held], name="paddock-lapse", daemon=True).start()
            return scope.id

    def get(self, sandbox_id: str) -> Sandbox | None:
        with self._lock:
            held = self._held.get(sandbox_id)
            if not held or held.lease.lost:
                return None
            held.sandbox.note_use()
            return held.sandbox

    def get_scoped(self, sandbox_id: str, *, thread_id: str, user_id: str) -> Sandbox | None:
        held = self._held.get(sandbox_id)
        return (
            self.get(sandbox_id) if held and (held.user_id, held.thread_id) == (user_id, thread_id) else None
        )

    def release(self, sandbox_id: str) -> None:
        """Lets the sandbox park. The thread's files stay for its next turn."""
        if held := self._held.pop(sandbox_id, None):
            self._finish(held)

    def sync_agent_skills(self, sandbox_id: str, *, thread_id: str, user_id: str, projection: Any) -> None:
        sandbox = self.get_scoped(sandbox_id, thread_id=thread_id, user_id=user_id)
        if not sandbox:
            raise errors.NotFound(f"sandbox {sandbox_id} is not held for this user and thread")
        names = skills.store_view(self._client, user_id, projection)
        sandbox.scope.update(skills=names)
        sandbox.skills_root = skills.root(names)

    def sandbox_network_mode(self) -> str:
        # DeerFlow looks for approvals only in this mode. In any other, Paddock just raises none.
        return "allowlist"

    def sandbox_network_temporary_grant_ttl(self) -> int:
        return self._cards.grant_seconds

    def consume_network_policy_events(self, sandbox_id: str) -> list[dict[str, object]]:
        try:
            return self._cards.claim(sandbox_id)
        except errors.PaddockError as error:
            # Raising would lose the result of the tool call. The approval waits for the next one.
            log.warning("could not read the approvals of scope %s: %s", sandbox_id, error)
            return []

    def deny_pending_network_policy_events(self, sandbox_id: str) -> bool:
        try:
            self._cards.deny_unshown(sandbox_id)
        except errors.PaddockError as error:
            log.warning("could not deny the approvals of scope %s: %s", sandbox_id, error)
            return False
        return True

    def decide_network_policy_request(self, sandbox_id: str, request_id: str, decision: str) -> bool:
        return self._cards.decide(sandbox_id, request_id, decision)

    def reset(self) -> None:
        for sandbox_id in list(self._held):
            self.release(sandbox_id)

    def shutdown(self) -> None:
        self.reset()
        self._client.close()

    def _turn(self, user_id: str, thread_id: str | None) -> "threading.RLock":
        """Parallel tool calls of one thread acquire one after another; other threads do not wait."""
        with self._lock:
            return self._turns.setdefault((user_id, thread_id), threading.RLock())

    def _open(self, thread_id: str | None, user_id: str) -> tuple[Scope[Sync], ScopeInfo]:
        if self._client.tenant().isolation == "legacy":
            raise errors.ConfigurationError(
                "DeerFlow needs a scope for each thread: set the tenant's isolation to optional or required"
            )
        known = self._client.scopes(subject=user_id, thread_id=thread_id) if thread_id else ()
        for info in known:
            if info.state in ("provisioning", "active"):
                scope = self._client.scope(info.id, owner_id=info.primary_owner_id, thread_id=info.thread_id)
                with suppress(errors.ScopeDeleted):
                    self._apply_network(scope, info)
                    return scope, scope.update(env={**self._settings.scope["env"]})
        settings: ScopeSettings = {**self._settings.scope, "skills": skills.CATEGORIES}
        if not thread_id:
            settings.setdefault("ttl_seconds", 86400)
        scope = self._client.create_scope(thread_id or str(uuid.uuid4()), subject=user_id, **settings)
        return scope, scope.info()

    def _apply_network(self, scope: Scope[Sync], info: ScopeInfo) -> None:
        """A `platform` key may only narrow. A thread made under stricter settings keeps them, and works on."""
        current: dict[str, Any] = dict(info.network)
        wanted: dict[str, Any] = dict(self._settings.network)
        for name, value in wanted.items():
            if current.get(name) == value:
                continue
            try:
                scope.update(network=cast(Network, {name: value}))
            except errors.Forbidden as error:
                log.warning("scope %s keeps its stricter network.%s: %s", scope.id, name, error)
                if name == "allow":
                    scope.update(network={"allow": [rule for rule in value if rule in current[name]]})
                elif name == "deny":
                    scope.update(network={"deny": sorted({*value, *current[name]})})

    def _lapse(self, held: _Held) -> None:
        """Releases a sandbox that nothing uses. A turn that goes on acquires it again at its next tool call."""
        while not held.ended.wait(self.lapse_seconds - held.sandbox.unused_seconds()):
            with self._lock:
                if held.sandbox.unused_seconds() < self.lapse_seconds:
                    continue
                if held.thread_id and self._held.get(held.sandbox.id) is held:
                    self._held.pop(held.sandbox.id, None)
            if held.thread_id:
                self._finish(held)
            else:  # it could not be found again, so it stays, without its lease
                held.lease.release()
            return

    def _finish(self, held: _Held) -> None:
        held.ended.set()
        try:
            if held.thread_id:
                outputs.copy_to_host(
                    held.sandbox.scope, self._host.outputs_folder(held.thread_id, held.user_id)
                )
            else:
                held.sandbox.scope.delete()
        except errors.PaddockError as error:
            log.warning("could not finish with scope %s: %s", held.sandbox.id, error)
        finally:
            held.lease.release()

    def _drop(self, sandbox_id: str) -> None:
        if held := self._held.pop(sandbox_id, None):
            held.ended.set()
            held.lease.release()
