"""Builds requests, turns failures into exceptions, and decides what may be sent again."""

from __future__ import annotations

import dataclasses
import json
import logging
import random
import time
import uuid
from collections.abc import AsyncGenerator, AsyncIterator, Mapping
from contextlib import aclosing, asynccontextmanager
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import quote, urlencode

import httpx

from . import _sse, errors
from ._transport import Content, Transport

log = logging.getLogger("paddock_sandbox")

# A held request ends before the idle limit of common proxies.
HOLD_SECONDS = 25.0

_UNDER_WAY_PAUSE_SECONDS = 0.5

_NEVER_SENT = (httpx.ConnectError, httpx.ConnectTimeout, httpx.PoolTimeout)

# The server gives these without asking what became of an earlier attempt.
_SHUT_OUT = (errors.Unauthenticated, errors.Forbidden, errors.StaleOwner, errors.ScopePaused)


def segment(name: str) -> str:
    """An id or a name as one part of a route. It can never lead to another route."""
    if name.strip() in ("", ".", ".."):
        raise errors.InvalidRequest(f"{name!r} is not an id or a name")
    return quote(name.strip(), safe="")


def present(**members: Any) -> dict[str, Any]:
    return {name: value for name, value in members.items() if value is not None}


def header(name: str, value: str) -> dict[str, bytes]:
    value = value.strip()
    if not value or any(character < " " or character == "\x7f" for character in value):
        raise errors.InvalidRequest(f"the value for {name} is empty or holds a control character")
    return {name: value.encode()}


def idempotent(key: str | None = None) -> dict[str, bytes]:
    return header("Idempotency-Key", key or str(uuid.uuid4()))


@dataclass(frozen=True)
class Call:
    method: str
    path: str
    query: Mapping[str, Any] = field(default_factory=dict)
    json: Mapping[str, Any] | None = None
    content: Content | None = None
    headers: Mapping[str, bytes] = field(default_factory=dict)
    # Whether carrying it out twice does no harm. If it would, the call has an Idempotency-Key.
    safe: bool = True
    # How long the server is asked to hold the answer.
    held: float = 0

    @property
    def streamed(self) -> bool:
        return not isinstance(self.content, bytes | str | None)


class Retries:
    """Paces the attempts at one call, for `retry_seconds` from the first failure."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self.reset()

    def reset(self) -> None:
        self._deadline: float | None = None
        self._pause = 0.05

    async def pause_or_raise(self, error: errors.PaddockError) -> None:
        now = time.monotonic()
        if self._deadline is None:
            self._deadline = now + self._session.retry_seconds
        pause = (error.retry_after or 0) + self._pause * random.uniform(0.5, 1)
        if now + pause > self._deadline:
            raise error
        log.debug("trying again in %.2f s: %s", pause, error)
        self._pause = min(self._pause * 2, 2)
        await self._session.transport.sleep(pause)


def passing(error: errors.PaddockError) -> bool:
    """Whether the same call may well succeed in a moment."""
    return (
        isinstance(error, errors.ConnectionFailed)
        or error.status in (502, 503, 504)
        or _turned_away(error)
        or (isinstance(error, errors.DatabaseUnavailable | errors.DatabaseTimeout | errors.WorkerUnavailable))
    )


def _turned_away(error: errors.PaddockError) -> bool:
    return isinstance(error, errors.RateLimited | errors.CutoverInProgress | errors.NoCapacity)


def _may_repeat(call: Call, error: errors.PaddockError) -> bool:
    if isinstance(error.__cause__, _NEVER_SENT):
        return not _bad_certificate(error.__cause__)
    return not call.streamed and (passing(error) or _under_way(error))


def _under_way(error: errors.PaddockError) -> bool:
    """Whether an earlier attempt at the same call is still at work."""
    return bool(error.problem.get("under_way"))


def _doubt(call: Call, error: errors.PaddockError) -> errors.PaddockError | None:
    """If this attempt may have made its change, what to raise unless a later one settles that."""
    if call.safe or _turned_away(error) or isinstance(error.__cause__, _NEVER_SENT):
        return None
    if isinstance(error, errors.ConnectionFailed | errors.UnexpectedResponse) or _under_way(error):
        return errors.OutcomeUnknown(f"{error}; see if it took effect before you repeat it")
    return error


def _bad_certificate(failure: BaseException) -> bool:
    return "CERTIFICATE_VERIFY_FAILED" in str(failure)


@dataclass(frozen=True)
class Session:
    transport: Transport
    url: str
    headers: Mapping[str, bytes] = field(repr=False)
    timeout: float
    retry_seconds: float

    def with_headers(self, headers: Mapping[str, bytes]) -> Session:
        return dataclasses.replace(self, headers={**self.headers, **headers})

    @asynccontextmanager
    async def open(self, call: Call) -> AsyncIterator[httpx.Response]:
        """One attempt. Gives a successful response whose body is still to be read."""
        try:
            response = await self.transport.send(self._request(call))
            try:
                if not response.is_success and response.status_code != 304:
                    raise self._refusal(response, await self.read(response))
                yield response
            finally:
                await self.transport.close(response)
        except httpx.RequestError as failure:
            cause = f"{call.method} {self.url}{call.path}: {str(failure) or type(failure).__name__}"
            if call.safe or not call.streamed or isinstance(failure, _NEVER_SENT):
                raise errors.ConnectionFailed(f"{cause}; check the URL and that the server runs") from failure
            raise errors.OutcomeUnknown(f"{cause}; see if it took effect before you repeat it") from failure

    async def read(self, response: httpx.Response, max_bytes: int | None = None) -> bytes:
        body = bytearray()
        async with aclosing(self.transport.chunks(response)) as chunks:
            async for chunk in chunks:
                body += chunk
                if max_bytes is not None and len(body) > max_bytes:
                    raise errors.TooLarge(f"the file is larger than the limit of {max_bytes} bytes")
        return bytes(body)

    async def fetch(self, call: Call, max_bytes: int | None = None) -> tuple[httpx.Headers, bytes]:
        """The whole answer, after as many attempts as are safe."""
        retries = Retries(self)
        doubt: errors.PaddockError | None = None
        while True:
            try:
                async with self.open(call) as response:
                    return response.headers, await self.read(response, max_bytes)
            except errors.PaddockError as error:
                if not _may_repeat(call, error):
                    if doubt and isinstance(error, _SHUT_OUT):
                        raise doubt from error
                    raise
                latest = _doubt(call, error)
                if doubt is None or isinstance(latest, errors.OutcomeUnknown):
                    doubt = latest
                if _under_way(error):
                    retries.reset()
                    await self.transport.sleep(_UNDER_WAY_PAUSE_SECONDS)
                    continue
                try:
                    await retries.pause_or_raise(error)
                except errors.PaddockError:
                    if doubt and doubt is not error:
                        raise doubt from error
                    raise

    async def json(self, call: Call) -> Any:
        _, body = await self.fetch(call)
        return self.parse(body)

    async def pages(self, path: str, **query: Any) -> AsyncGenerator[Any, None]:
        while True:
            page = await self.json(Call("GET", path, query))
            for item in page["items"]:
                yield item
            if page["next"] is None:
                return
            query["after"] = page["next"]

    async def events(self, response: httpx.Response) -> AsyncGenerator[_sse.Event, None]:
        """The server-sent events of a response. One called `error` is raised."""
        parser = _sse.Parser()
        async with aclosing(self.transport.chunks(response)) as chunks:
            async for chunk in chunks:
                for event in parser.feed(chunk):
                    if event.name == "error":
                        raise errors.from_problem(self.parse(event.data))
                    yield event

    def parse(self, body: bytes) -> Any:
        try:
            return json.loads(body)
        except ValueError:
            raise errors.UnexpectedResponse(
                f"{self.url} did not answer with JSON; is it Paddock's URL?"
            ) from None

    def _request(self, call: Call) -> httpx.Request:
        query = {k: str(v).lower() if isinstance(v, bool) else v for k, v in present(**call.query).items()}
        # The server takes an empty parameter for an absent one, so the call would be about everyone.
        for name in ("subject", "thread_id", "scope_id"):
            if query.get(name) == "":
                raise errors.InvalidRequest(f"{name} is empty; give a name, or None")
        # A file name that is not UTF-8 is held as os.fsdecode would hold it.
        encoded = urlencode(query, doseq=True, quote_via=quote, errors="surrogateescape")
        headers = {**self.headers, **call.headers}
        content: Any = self.transport.body(call.content) if call.streamed else call.content
        if call.json is not None:
            headers["Content-Type"] = b"application/json"
            content = json.dumps(call.json, ensure_ascii=False).encode(errors="backslashreplace")
        return self.transport.http.build_request(
            call.method,
            self.url + call.path + (f"?{encoded}" if encoded else ""),
            content=content,
            headers=[(name.encode(), value) for name, value in headers.items()],
            timeout=httpx.Timeout(self.timeout, read=self.timeout + call.held),
        )

    def _refusal(self, response: httpx.Response, body: bytes) -> errors.PaddockError:
        try:
            error = errors.from_problem(json.loads(body))
        except (ValueError, KeyError, TypeError):
            error = errors.UnexpectedResponse(
                f"{self.url} answered {response.status_code} without a problem document; "
                "check the URL and any proxy on the way"
            )
        error.status = response.status_code
        retry_after = response.headers.get("Retry-After", "")
        error.retry_after = float(retry_after) if retry_after.isdecimal() else None
        return error
