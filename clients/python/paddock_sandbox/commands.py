"""A command that has been started: its result, its events, and its input."""

import asyncio
import base64
import codecs
import time
from collections.abc import AsyncGenerator, Iterator
from contextlib import aclosing, contextmanager, suppress
from datetime import datetime
from typing import Any, Literal

from . import _sse, errors
from ._operation import Mode, Resource, iteration, operation
from ._session import HOLD_SECONDS, Call, Retries, Session, idempotent, passing, segment
from .models import Approval, CellError, CellResult, CommandFilters, CommandInfo, CommandResult, Output

_STDIN_BYTES = 1024 * 1024
_LASTING_SECONDS = 5


def filter_query(filters: CommandFilters) -> dict[str, Any]:
    """A time with no zone is local, as elsewhere in Python."""
    return {
        name: value.astimezone().isoformat() if isinstance(value, datetime) else value
        for name, value in filters.items()
    }


@contextmanager
def already_started(command_id: str) -> Iterator[None]:
    """For a call that both starts and awaits a command. An error that invites a repeat would run it twice."""
    try:
        yield
    except errors.PaddockError as error:
        if not passing(error):
            raise
        raise errors.OutcomeUnknown(
            f"command {command_id} was started, and may still run; wait for it by its id ({error})"
        ) from error


class Command(Resource[Mode]):
    def __init__(self, session: Session, id: str) -> None:
        super().__init__(session)
        self.id = id
        self._path = f"/v1/commands/{segment(id)}"

    def __repr__(self) -> str:
        return f"Command({self.id!r})"

    @operation
    async def wait(self, seconds: float | None = None) -> CommandResult:
        """Waits for the end. If `seconds` pass first, gives the output so far, in state `running`."""
        return await self._wait(seconds)

    @iteration
    async def events(self) -> AsyncGenerator[Output | Approval | CellResult | CellError | CommandInfo, None]:
        """All output, approvals and a cell's results from the start, and last the final record.

        After a dropped connection it goes on where it was, so no output is lost or given twice.
        """
        decoders = {name: codecs.getincrementaldecoder("utf-8")("replace") for name in ("stdout", "stderr")}
        async with aclosing(self._follow()) as events:
            async for event in events:
                document = self._session.parse(event.data)
                if event.name in decoders:
                    stream: Literal["stdout", "stderr"] = "stdout" if event.name == "stdout" else "stderr"
                    data = base64.b64decode(document["data"])
                    yield Output(stream, data, decoders[stream].decode(data))
                elif event.name == "approval":
                    yield Approval.parse(document)
                elif event.name == "result":
                    yield CellResult(document["data"], document["main"])
                elif event.name == "exception":
                    yield CellError.parse(document)
                elif event.name == "exit":
                    yield CommandInfo.parse(document)

    @operation
    async def write(
        self, data: str | bytes, *, close: bool = False, idempotency_key: str | None = None
    ) -> None:
        """Writes to the standard input of a command started with `open_stdin`."""
        await self._write(data.encode() if isinstance(data, str) else data, close, idempotency_key)

    @operation
    async def close_stdin(self) -> None:
        await self._write(b"", True, None)

    @operation
    async def signal(self, signal: str | int, *, idempotency_key: str | None = None) -> None:
        """Sends a signal, such as `"SIGINT"` or 2, to the process group."""
        body, headers = {"signal": signal}, idempotent(idempotency_key)
        await self._session.fetch(
            Call("POST", f"{self._path}/signal", json=body, headers=headers, safe=False)
        )

    @operation
    async def resize(self, cols: int, rows: int) -> None:
        await self._session.fetch(Call("POST", f"{self._path}/resize", json={"cols": cols, "rows": rows}))

    @operation
    async def cancel(self) -> CommandInfo:
        """Kills the command and all its descendants, or interrupts a cell."""
        return await self._cancel()

    async def _cancel(self) -> CommandInfo:
        return CommandInfo.parse(await self._session.json(Call("POST", f"{self._path}/cancel")))

    async def _wait_or_cancel(self) -> CommandResult:
        try:
            with already_started(self.id):
                return await self._wait(None)
        except (KeyboardInterrupt, asyncio.CancelledError):
            with suppress(errors.PaddockError):
                await self._cancel()
            raise

    async def _wait(self, seconds: float | None) -> CommandResult:
        deadline = time.monotonic() + (float("inf") if seconds is None else seconds)
        while True:
            held = round(max(0, min(HOLD_SECONDS, deadline - time.monotonic())), 3)
            call = Call("GET", self._path, {"wait": held, "encoding": "base64"}, held=held)
            result = CommandResult.parse(await self._session.json(call))
            if result.state != "running" or time.monotonic() >= deadline:
                return result

    async def _write(self, data: bytes, close: bool, key: str | None) -> None:
        for start in range(0, max(len(data), 1), _STDIN_BYTES):
            end = start + _STDIN_BYTES
            query = {"close": close and end >= len(data)}
            headers = idempotent(f"{key}/{start}" if key and start else key)
            await self._session.fetch(
                Call(
                    "POST", f"{self._path}/stdin", query, content=data[start:end], headers=headers, safe=False
                )
            )

    async def _follow(self) -> AsyncGenerator[_sse.Event, None]:
        retries = Retries(self._session)
        headers = {"Accept": b"text/event-stream"}
        while True:
            try:
                async with aclosing(self._connection(headers, retries)) as events:
                    async for event in events:
                        if event.id and event.id != headers.get("Last-Event-ID"):
                            headers["Last-Event-ID"] = event.id
                            retries.reset()
                        yield event
                        if event.name == "exit":
                            return
                raise errors.ConnectionFailed(f"the events of command {self.id} ended before the command did")
            except errors.PaddockError as error:
                if not passing(error):
                    raise
                await retries.pause_or_raise(error)

    async def _connection(
        self, headers: dict[str, bytes], retries: Retries
    ) -> AsyncGenerator[_sse.Event, None]:
        call = Call("GET", f"{self._path}/events", headers=headers, held=HOLD_SECONDS)
        async with self._session.open(call) as response, aclosing(self._session.events(response)) as events:
            opened = time.monotonic()
            try:
                async for event in events:
                    yield event
            finally:
                # A connection that lasted was a success, even if the command was silent throughout.
                if time.monotonic() - opened > _LASTING_SECONDS:
                    retries.reset()
