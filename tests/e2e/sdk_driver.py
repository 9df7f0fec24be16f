"""Lets one test drive either the sync or the async client."""

import asyncio
import contextlib
import inspect
import threading

from paddock_sandbox import AsyncClient, Client


class Driver:
    """Makes clients of one kind, and waits for what their methods give."""

    def __init__(self, kind):
        self.kind = kind
        self.clients = []
        self.loop = asyncio.new_event_loop()
        self.thread = threading.Thread(target=self.loop.run_forever)
        self.thread.start()

    def client(self, url, key, **options):
        self.clients.append(self.kind(url, key, **options))
        return self.clients[-1]

    def __call__(self, value):
        assert inspect.isawaitable(value) == (self.kind is AsyncClient)
        if self.kind is Client:
            return value

        async def wait():
            return await value

        return asyncio.run_coroutine_threadsafe(wait(), self.loop).result(60)

    def each(self, items):
        if self.kind is Client:
            yield from items
            return
        try:
            while (item := self(anext(items, None))) is not None:
                yield item
        finally:
            if self.loop.is_running():
                self(items.aclose())

    @contextlib.contextmanager
    def within(self, manager):
        sync = self.kind is Client
        value = self(manager.__enter__() if sync else manager.__aenter__())
        try:
            yield value
        finally:
            self((manager.__exit__ if sync else manager.__aexit__)(None, None, None))

    def close(self):
        for client in self.clients:
            self(client.close())
        self.loop.call_soon_threadsafe(self.loop.stop)
        self.thread.join()
        self.loop.close()
