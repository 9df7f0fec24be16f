"""Decorators that make one `async def` a plain method on a sync object and a coroutine on an async one."""

from __future__ import annotations

import functools
from collections.abc import AsyncGenerator, Callable, Coroutine, Generator
from typing import Any, Concatenate, Generic, ParamSpec, Self, TypeVar, overload

from ._session import Session
from ._transport import Async, Sync, Transport, finish

P = ParamSpec("P")
T = TypeVar("T")
Mode = TypeVar("Mode", bound=Transport)


class Resource(Generic[Mode]):
    """Something in the API. `Mode` is `Sync` or `Async`."""

    def __init__(self, session: Session) -> None:
        self._session = session


class operation(Generic[P, T]):
    """A call with one result."""

    def __init__(self, method: Callable[Concatenate[Any, P], Coroutine[Any, Any, T]]) -> None:
        self._method = method
        self.__doc__ = method.__doc__

    @overload
    def __get__(self, resource: None, owner: type) -> Self: ...
    @overload
    def __get__(self, resource: Resource[Sync], owner: type) -> Callable[P, T]: ...
    @overload
    def __get__(self, resource: Resource[Async], owner: type) -> Callable[P, Coroutine[Any, Any, T]]: ...
    def __get__(self, resource: Resource[Any] | None, owner: type) -> Any:
        if resource is None:
            return self
        bound = self._method.__get__(resource)
        if isinstance(resource._session.transport, Async):
            return bound
        return functools.wraps(bound)(lambda *args, **kwargs: finish(bound(*args, **kwargs)))


class iteration(Generic[P, T]):
    """A call whose results come one by one."""

    def __init__(self, method: Callable[Concatenate[Any, P], AsyncGenerator[T, None]]) -> None:
        self._method = method
        self.__doc__ = method.__doc__

    @overload
    def __get__(self, resource: None, owner: type) -> Self: ...
    @overload
    def __get__(self, resource: Resource[Sync], owner: type) -> Callable[P, Generator[T, None, None]]: ...
    @overload
    def __get__(self, resource: Resource[Async], owner: type) -> Callable[P, AsyncGenerator[T, None]]: ...
    def __get__(self, resource: Resource[Any] | None, owner: type) -> Any:
        if resource is None:
            return self
        bound = self._method.__get__(resource)
        if isinstance(resource._session.transport, Async):
            return bound
        return functools.wraps(bound)(lambda *args, **kwargs: _drain(bound(*args, **kwargs)))


def _drain(items: AsyncGenerator[T, None]) -> Generator[T, None, None]:
    try:
        while True:
            yield finish(items.asend(None))
    except StopAsyncIteration:
        return
    finally:
        finish(items.aclose())
