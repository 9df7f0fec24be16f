"""The two clients. They have the same methods; those of `AsyncClient` are awaited."""

import os
import re
from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator
from datetime import datetime
from typing import Generic, Self, TypeVar, Unpack

import httpx

from . import errors
from ._operation import Mode, Resource, iteration, operation
from ._session import HOLD_SECONDS, Call, Session, header, idempotent, present
from ._transport import Async, Sync, Transport
from .approvals import Approvals
from .commands import filter_query
from .models import Caller, CommandFilters, CommandInfo, Event, ScopeInfo, ScopeSettings, ScopeState, Tenant
from .scope import Scope
from .secrets import Secrets
from .skills import Skills
from .snapshots import Snapshots
from .templates import Templates
from .usage import Grouping, Usage, period
from .webhooks import Webhooks

Http = TypeVar("Http", bound=httpx.Client | httpx.AsyncClient)

# Each command that is waited for holds a connection, so httpx's default of 100 would be a limit on commands.
_LIMITS = httpx.Limits(max_connections=4096, max_keepalive_connections=64)


def _setting(given: str | None, name: str) -> str:
    value = (os.environ.get(name, "") if given is None else given).strip()
    if not value:
        raise errors.ConfigurationError(
            f"set {name}, or pass {name.removeprefix('PADDOCK_').lower()}= to the client"
        )
    return value


def _url(given: str | None) -> str:
    url = _setting(given, "PADDOCK_URL").rstrip("/")
    if not re.fullmatch(r"https?://(\[[0-9a-f:.]+\]|[\w.-]+)(:\d{1,5})?(/[^\s?#]*)?", url, re.IGNORECASE):
        raise errors.ConfigurationError("Paddock's URL must look like https://HOST or http://HOST:PORT")
    secure = re.match(r"https:|http://(localhost|127(\.\d+){3}|\[::1\])(:|/|$)", url, re.IGNORECASE)
    waived = os.environ.get("PADDOCK_ALLOW_PLAINTEXT", "").strip().lower() in ("1", "true", "yes", "on")
    if not secure and not waived:
        raise errors.ConfigurationError(
            "Paddock's URL is not on loopback, and would get the key unencrypted; "
            "use https://, or set PADDOCK_ALLOW_PLAINTEXT=1"
        )
    return url


def _authorization(given: str | None) -> dict[str, bytes]:
    key = _setting(given, "PADDOCK_KEY")
    # Checked here because httpx would quote a bad header's value in its error.
    if not re.fullmatch(r"[!-~]+", key):
        raise errors.ConfigurationError("Paddock's key holds a space or a stray character; copy it again")
    return {"Authorization": f"Bearer {key}".encode()}


class _Client(Resource[Mode], Generic[Mode, Http], ABC):
    _http: Http

    def __init__(
        self,
        url: str | None = None,
        key: str | None = None,
        *,
        timeout: float = 60,
        retry_seconds: float = 15,
        lock_operation: str | None = None,
        http: Http | None = None,
    ) -> None:
        headers = _authorization(key)
        if lock_operation is not None:
            headers |= header("Paddock-Lock-Operation", lock_operation)
        url = _url(url)
        super().__init__(Session(self._open(http), url, headers, timeout, retry_seconds))
        self.approvals: Approvals[Mode] = Approvals(self._session)
        self.secrets: Secrets[Mode] = Secrets(self._session)
        self.skills: Skills[Mode] = Skills(self._session)
        self.snapshots: Snapshots[Mode] = Snapshots(self._session)
        self.templates: Templates[Mode] = Templates(self._session)
        self.webhooks: Webhooks[Mode] = Webhooks(self._session)

    @abstractmethod
    def _open(self, http: Http | None) -> Transport:
        """Keeps `http`, or a new one, as `_http`."""

    @operation
    async def whoami(self) -> Caller:
        return Caller.parse(await self._session.json(Call("GET", "/v1/whoami")))

    @operation
    async def tenant(self) -> Tenant:
        return Tenant.parse(await self._session.json(Call("GET", "/v1/tenant")))

    @operation
    async def set_auto_recover(self, seconds: int | None) -> Tenant:
        """Has the tenant's scopes recovered this long after their worker fell silent. None waits for `recover`."""
        call = Call("PATCH", "/v1/tenant", json={"auto_recover_seconds": seconds}, headers=idempotent())
        return Tenant.parse(await self._session.json(call))

    @operation
    async def set_public_ports(self, public: bool) -> Tenant:
        """Says whether the hosts that E2B's `get_host` names answer with no token."""
        call = Call("PATCH", "/v1/tenant", json={"public_ports": public}, headers=idempotent())
        return Tenant.parse(await self._session.json(call))

    @operation
    async def create_scope(
        self, thread_id: str, *, subject: str | None = None, **settings: Unpack[ScopeSettings]
    ) -> Scope[Mode]:
        """Makes the thread's scope, or finds the one that it has. Gives it as its primary owner uses it."""
        body = present(thread_id=thread_id, subject=subject, **settings)
        info = ScopeInfo.parse(
            await self._session.json(Call("POST", "/v1/scopes", json=body, headers=idempotent()))
        )
        # A thread that has handed its scope over must be refused as stale, and not pass for the new primary.
        thread = info.primary_thread_id if info.shared else info.thread_id
        return Scope(self._session, info.id, info.primary_owner_id, thread)

    def scope(self, id: str, *, owner_id: str | None = None, thread_id: str | None = None) -> Scope[Mode]:
        """A scope by its id, with no I/O. The ids are claims, which the server checks at each call."""
        return Scope(self._session, id, owner_id, thread_id)

    @iteration
    async def scopes(
        self, *, subject: str | None = None, thread_id: str | None = None, state: ScopeState | None = None
    ) -> AsyncGenerator[ScopeInfo, None]:
        """Newest first."""
        async for item in self._session.pages(
            "/v1/scopes", subject=subject, thread_id=thread_id, state=state
        ):
            yield ScopeInfo.parse(item)

    @iteration
    async def commands(
        self,
        *,
        subject: str | None = None,
        thread_id: str | None = None,
        scope_id: str | None = None,
        **filters: Unpack[CommandFilters],
    ) -> AsyncGenerator[CommandInfo, None]:
        """Newest first, and of deleted scopes too."""
        async for item in self._session.pages(
            "/v1/commands", subject=subject, thread_id=thread_id, scope_id=scope_id, **filter_query(filters)
        ):
            yield CommandInfo.parse(item)

    @iteration
    async def usage(
        self,
        *,
        group_by: Grouping | None = None,
        since: datetime | None = None,
        until: datetime | None = None,
        subject: str | None = None,
        scope_id: str | None = None,
    ) -> AsyncGenerator[Usage, None]:
        """What was used in the whole UTC hours that the period touches; by default, in the last 30 days."""
        async for item in self._session.pages(
            "/v1/usage", group_by=group_by, subject=subject, scope_id=scope_id, **period(since, until)
        ):
            yield Usage.parse(item)

    @iteration
    async def events(
        self, *, after: str | None = None, scope_id: str | None = None, subject: str | None = None
    ) -> AsyncGenerator[Event, None]:
        """The tenant's changes, oldest first, then each new one. It never ends, and misses none.

        `after` is the id of an earlier event, or `"now"` for the moment when iterating begins.
        """
        query = {"after": after, "scope_id": scope_id, "subject": subject}
        # The first call is not held: a repeat of it would move "now", and skip what came in between.
        held = 0.0
        while True:
            page = await self._session.json(Call("GET", "/v1/events", query | {"wait": held}, held=held))
            for item in page["items"]:
                yield Event.parse(item)
            query["after"], held = page["next"], HOLD_SECONDS


class Client(_Client[Sync, httpx.Client]):
    """A client that any number of threads may share.

    `url` and `key` default to PADDOCK_URL and PADDOCK_KEY. `timeout` bounds each silence on a connection,
    and not a command. `retry_seconds` is how long a failing call is tried again. `lock_operation` names the
    holder of the `workspace-cutover` lock. `http` brings your own TLS or proxy settings, and is closed with
    the client.
    """

    def _open(self, http: httpx.Client | None) -> Transport:
        self._http = http or httpx.Client(limits=_LIMITS)
        return Sync(self._http)

    def close(self) -> None:
        self._http.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


class AsyncClient(_Client[Async, httpx.AsyncClient]):
    """`Client` for asyncio. Use it on one event loop."""

    def _open(self, http: httpx.AsyncClient | None) -> Transport:
        self._http = http or httpx.AsyncClient(limits=_LIMITS)
        return Async(self._http)

    async def close(self) -> None:
        await self._http.aclose()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close()
