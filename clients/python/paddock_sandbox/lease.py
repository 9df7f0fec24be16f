"""A lease that renews itself, and so keeps a scope's sandbox running."""

from __future__ import annotations

from . import errors
from ._operation import Mode, Resource, operation
from ._session import Call, Session, log, passing
from ._transport import Async, Stop, Sync, finish


class Lease(Resource[Mode]):
    """Use it in `with`, or `async with`. It is renewed every third of its life until it is released."""

    def __init__(self, session: Session, scope_path: str, holder: str, ttl_seconds: int) -> None:
        super().__init__(session)
        self.holder = holder
        # Why renewing has stopped for good: the scope was deleted, say. Other calls then fail likewise.
        self.lost: errors.PaddockError | None = None
        self._put = Call("PUT", f"{scope_path}/lease", json={"holder": holder, "ttl_seconds": ttl_seconds})
        self._interval = ttl_seconds / 3
        self._stop: Stop | None = None

    @operation
    async def acquire(self) -> None:
        """Takes the lease, and starts the sandbox."""
        await self._acquire()

    @operation
    async def release(self) -> None:
        await self._release()

    def __enter__(self: Lease[Sync]) -> Lease[Sync]:
        self._require(Sync, "async with")
        finish(self._acquire())
        return self

    def __exit__(self, *exception: object) -> None:
        finish(self._release())

    async def __aenter__(self: Lease[Async]) -> Lease[Async]:
        self._require(Async, "with")
        await self._acquire()
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self._release()

    def _require(self, mode: type, statement: str) -> None:
        if not isinstance(self._session.transport, mode):
            raise TypeError(f"use this client's leases in `{statement}`")

    async def _acquire(self) -> None:
        await self._halt()
        await self._session.fetch(self._put)
        self.lost = None
        self._stop = self._session.transport.repeat(self._interval, self._renew)

    async def _renew(self) -> bool:
        try:
            await self._session.fetch(self._put)
        except errors.PaddockError as error:
            log.warning("could not renew the lease at %s: %s", self._put.path, error)
            if not passing(error) and (error.status or 0) < 500 and error.status != 429:
                self.lost = error
        return self.lost is None

    async def _halt(self) -> None:
        stop, self._stop = self._stop, None
        if stop:
            await stop()

    async def _release(self) -> None:
        await self._halt()
        try:
            await self._session.fetch(Call("DELETE", self._put.path, {"holder": self.holder}))
        except errors.PaddockError as error:
            # It runs out by itself, and failing here would hide the outcome of the work that it covered.
            if not isinstance(error, errors.ScopeDeleted | errors.StaleOwner):
                log.warning("could not release the lease at %s: %s", self._put.path, error)
