"""The only code that differs between the sync and the async client.

Everything else is written once, as coroutines over a `Transport`. `Sync` blocks where `Async` would suspend,
so a coroutine over it runs to its end in one step, with no event loop: see `_operation.py`.
"""

import asyncio
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator, AsyncIterable, AsyncIterator, Callable, Coroutine, Iterable
from typing import IO, Any, TypeVar

import httpx

T = TypeVar("T")
Content = bytes | str | IO[bytes] | Iterable[bytes] | AsyncIterable[bytes]
Step = Callable[[], Coroutine[Any, Any, bool]]
Stop = Callable[[], Coroutine[Any, Any, None]]

_CHUNK_BYTES = 256 * 1024


def finish(coroutine: Coroutine[Any, Any, T]) -> T:
    """Runs a coroutine that never suspends."""
    try:
        coroutine.send(None)
    except StopIteration as end:
        result: T = end.value
        return result
    coroutine.close()
    raise RuntimeError("a call of the sync client tried to suspend")


class Transport(ABC):
    http: httpx.Client | httpx.AsyncClient

    @abstractmethod
    async def send(self, request: httpx.Request) -> httpx.Response:
        """Returns when the headers have come. The caller closes the response."""

    @abstractmethod
    def chunks(self, response: httpx.Response) -> AsyncGenerator[bytes, None]: ...

    @abstractmethod
    async def close(self, response: httpx.Response) -> None: ...

    @abstractmethod
    async def sleep(self, seconds: float) -> None: ...

    @abstractmethod
    def body(self, content: Any) -> Iterable[bytes] | AsyncIterable[bytes]:
        """A file or an iterable, as httpx wants it."""

    @abstractmethod
    def repeat(self, seconds: float, step: Step) -> Stop:
        """Runs `step` in the background, after each pause, until it gives False or is stopped.

        Stopping waits for a step under way, so that none takes effect afterwards.
        """


class Sync(Transport):
    """Marks the objects of a `Client`, as in `Scope[Sync]`."""

    http: httpx.Client

    def __init__(self, http: httpx.Client) -> None:
        self.http = http

    async def send(self, request: httpx.Request) -> httpx.Response:
        return self.http.send(request, stream=True)

    async def chunks(self, response: httpx.Response) -> AsyncGenerator[bytes, None]:
        for chunk in response.iter_bytes():
            yield chunk

    async def close(self, response: httpx.Response) -> None:
        response.close()

    async def sleep(self, seconds: float) -> None:
        time.sleep(seconds)

    def body(self, content: Any) -> Iterable[bytes]:
        if hasattr(content, "read"):
            return iter(lambda: content.read(_CHUNK_BYTES), b"")
        return (chunk for chunk in content)

    def repeat(self, seconds: float, step: Step) -> Stop:
        stopped = threading.Event()

        def work() -> None:
            while not stopped.wait(seconds) and finish(step()):
                pass

        async def stop() -> None:
            stopped.set()
            thread.join()

        thread = threading.Thread(target=work, name="paddock-lease", daemon=True)
        thread.start()
        return stop


class Async(Transport):
    """Marks the objects of an `AsyncClient`, as in `Scope[Async]`."""

    http: httpx.AsyncClient

    def __init__(self, http: httpx.AsyncClient) -> None:
        self.http = http

    async def send(self, request: httpx.Request) -> httpx.Response:
        return await self.http.send(request, stream=True)

    async def chunks(self, response: httpx.Response) -> AsyncGenerator[bytes, None]:
        async for chunk in response.aiter_bytes():
            yield chunk

    async def close(self, response: httpx.Response) -> None:
        await response.aclose()

    async def sleep(self, seconds: float) -> None:
        await asyncio.sleep(seconds)

    async def body(self, content: Any) -> AsyncIterator[bytes]:
        if isinstance(content, AsyncIterable):
            async for chunk in content:
                yield chunk
        elif hasattr(content, "read"):
            while chunk := await asyncio.to_thread(content.read, _CHUNK_BYTES):
                yield chunk
        else:
            for chunk in content:
                yield chunk

    def repeat(self, seconds: float, step: Step) -> Stop:
        stopped = asyncio.Event()

        async def work() -> None:
            while True:
                try:
                    await asyncio.wait_for(stopped.wait(), seconds)
                    return
                except TimeoutError:
                    if not await step():
                        return

        async def stop() -> None:
            stopped.set()
            await task

        task = asyncio.create_task(work(), name="paddock-lease")
        return stop
