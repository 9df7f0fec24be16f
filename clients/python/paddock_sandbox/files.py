"""A scope's files. Paths are absolute, as the sandbox sees them, and are used as the sandbox's user."""

import base64
import copy
import json
from collections.abc import AsyncGenerator, Callable, Mapping, Sequence
from contextlib import aclosing
from typing import Any, Self, TypeVar

import httpx

from . import _text, errors
from ._operation import Mode, Resource, iteration, operation
from ._session import HOLD_SECONDS, Call, Retries, Session, idempotent, passing, present
from ._transport import Content
from .models import Entry, FileEvent, FileInfo, Found, Lines, Match, Record

T = TypeVar("T")
R = TypeVar("R", bound=Record)


def _found(kind: type[R], answer: Any) -> Found[R]:
    return Found(
        [kind.parse(item) for item in answer["items"]], answer["truncated"], answer.get("unreadable", 0)
    )


def _as_bytes_if_needed(members: dict[str, Any]) -> dict[str, Any]:
    """JSON cannot hold a name that is not UTF-8, so it travels in base64."""
    for name in members.keys() & {"path", "from", "to"}:
        if any("\udc80" <= character <= "\udcff" for character in members[name]):
            raw = members.pop(name).encode(errors="surrogateescape")
            members[f"{name}_base64"] = base64.b64encode(raw).decode()
    return members


class Files(Resource[Mode]):
    def __init__(self, session: Session, scope_path: str) -> None:
        super().__init__(session)
        self._path = f"{scope_path}/files"
        self._archive = f"{scope_path}/archive"
        self._elevate: bool | None = None

    def elevated(self) -> Self:
        """The same calls, which reach wherever root's would if the scope has `sudo`. The user owns what they make."""
        files = copy.copy(self)
        files._elevate = True
        return files

    @operation
    async def write(
        self,
        path: str,
        content: Content,
        *,
        append: bool = False,
        mode: int | None = None,
        metadata: Mapping[str, str] | None = None,
        idempotency_key: str | None = None,
    ) -> FileInfo:
        """Writes atomically and makes the parents. A file object or an iterable is streamed.

        A `str` is written as UTF-8, but appended to a UTF-16 or UTF-32 file in that encoding.
        `metadata` replaces the file's.
        """
        query = {"path": path, "append": append, "mode": None if mode is None else f"{mode:04o}"}
        if metadata is not None:
            query["metadata"] = json.dumps(dict(metadata), ensure_ascii=False, separators=(",", ":"))
        if append and isinstance(content, str):
            query["text"] = True
        headers = idempotent(idempotency_key) if append or idempotency_key else {}
        call = self._call("PUT", self._path, query, content=content, headers=headers, safe=not append)
        return FileInfo.parse(await self._session.json(call))

    @operation
    async def read_bytes(self, path: str, *, max_bytes: int | None = None) -> bytes:
        """The whole file. Raises `TooLarge` as soon as more than `max_bytes` have come."""
        _, body = await self._session.fetch(self._call("GET", self._path, {"path": path}), max_bytes)
        return body

    @operation
    async def read_text(self, path: str, *, encoding: str | None = None, max_bytes: int | None = None) -> str:
        """The whole file: by default as UTF-16 or UTF-32 if it has such a mark, and otherwise as UTF-8."""
        _, body = await self._session.fetch(self._call("GET", self._path, {"path": path}), max_bytes)
        if encoding is None and (wide := _text.wide_encoding(body)):
            return body.decode(wide).removeprefix(_text.MARK)
        return body.decode(encoding or "utf-8")

    @operation
    async def read_lines(self, path: str, *, offset: int = 0, limit: int = 2000) -> Lines:
        return Lines.parse(await self._post("read", path=path, offset=offset, limit=limit))

    @iteration
    def download(self, path: str) -> AsyncGenerator[bytes, None]:
        """The file in pieces, for one that should not be held in memory."""
        return self._stream(self._call("GET", self._path, {"path": path}), self._session.transport.chunks)

    @iteration
    def download_archive(self, path: str, *, gzip: bool = False) -> AsyncGenerator[bytes, None]:
        """A folder as a tar, in pieces."""
        call = self._call("GET", self._archive, {"path": path, "gzip": gzip})
        return self._stream(call, self._session.transport.chunks)

    @operation
    async def upload_archive(self, path: str, tar: Content) -> None:
        """Unpacks a tar, plain or gzip, into a folder."""
        await self._session.fetch(self._call("PUT", self._archive, {"path": path}, content=tar))

    @operation
    async def edit(
        self, path: str, old: str, new: str, *, replace_all: bool = False, idempotency_key: str | None = None
    ) -> int:
        """Replaces text atomically, and gives the number of places."""
        answer = await self._change(
            "edit", idempotency_key, path=path, old=old, new=new, replace_all=replace_all
        )
        return int(answer["occurrences"])

    @operation
    async def stat(self, path: str) -> FileInfo:
        return FileInfo.parse(await self._post("stat", path=path))

    @operation
    async def mkdir(self, path: str) -> FileInfo:
        return FileInfo.parse(await self._post("mkdir", path=path))

    @operation
    async def move(self, source: str, target: str, *, idempotency_key: str | None = None) -> FileInfo:
        return FileInfo.parse(await self._change("move", idempotency_key, **{"from": source, "to": target}))

    @operation
    async def delete(self, path: str, *, recursive: bool = False, idempotency_key: str | None = None) -> None:
        query = {"path": path, "recursive": recursive}
        await self._session.fetch(
            self._call("DELETE", self._path, query, headers=idempotent(idempotency_key))
        )

    @operation
    async def list(self, path: str, *, depth: int = 1) -> Found[FileInfo]:
        answer = await self._post("list", path=path, depth=depth)
        return _found(FileInfo, answer)

    @operation
    async def glob(
        self,
        path: str,
        pattern: str,
        *,
        include_dirs: bool = False,
        exclude: Sequence[str] | None = None,
        max_results: int | None = None,
    ) -> Found[Entry]:
        """Paths below `path`. A pattern with no slash matches a base name at any depth."""
        answer = await self._post(
            "glob",
            path=path,
            pattern=pattern,
            include_dirs=include_dirs,
            exclude=exclude,
            max_results=max_results,
        )
        return _found(Entry, answer)

    @operation
    async def grep(
        self,
        path: str,
        pattern: str,
        *,
        glob: str | None = None,
        literal: bool = False,
        case_sensitive: bool = True,
        exclude: Sequence[str] | None = None,
        max_results: int | None = None,
    ) -> Found[Match]:
        """Matching lines of the text files below `path`, or of that one file."""
        answer = await self._post(
            "grep",
            path=path,
            pattern=pattern,
            glob=glob,
            literal=literal,
            case_sensitive=case_sensitive,
            exclude=exclude,
            max_results=max_results,
        )
        return _found(Match, answer)

    @iteration
    async def watch(
        self, path: str, *, recursive: bool = False, entries: bool = False
    ) -> AsyncGenerator[FileEvent, None]:
        """`ready` once the folder is watched, then each change in it, and last `gone` if it goes.

        A watch that breaks raises, since changes may have been missed: list the folder again.
        With `entries`, an event about a file that is still there has its record as `entry`.
        """
        query = {"path": path, "recursive": recursive, "entries": entries or None}
        call = self._call("GET", f"{self._path}/watch", query, held=HOLD_SECONDS)
        async with aclosing(self._stream(call, self._session.events)) as events:
            async for event in events:
                yield FileEvent.parse({"path": path, **self._session.parse(event.data), "type": event.name})
                if event.name == "gone":
                    return
        raise errors.ConnectionFailed(f"the watch of {path} was cut short; list it, and watch again")

    def _call(self, method: str, path: str, query: Mapping[str, Any] | None = None, **members: Any) -> Call:
        return Call(method, path, {**(query or {}), "elevate": self._elevate}, **members)

    async def _post(self, name: str, **members: Any) -> Any:
        body = _as_bytes_if_needed(present(**members))
        return await self._session.json(self._call("POST", f"{self._path}/{name}", json=body))

    async def _change(self, name: str, key: str | None, **members: Any) -> Any:
        body = _as_bytes_if_needed(members)
        call = self._call("POST", f"{self._path}/{name}", json=body, headers=idempotent(key), safe=False)
        return await self._session.json(call)

    async def _stream(
        self, call: Call, read: Callable[[httpx.Response], AsyncGenerator[T, None]]
    ) -> AsyncGenerator[T, None]:
        # Not resumed once begun: two halves could make a file that never was, or hide a change between them.
        retries = Retries(self._session)
        begun = False
        while True:
            try:
                async with self._session.open(call) as response, aclosing(read(response)) as items:
                    async for item in items:
                        begun = True
                        yield item
                return
            except errors.PaddockError as error:
                if begun or not passing(error):
                    raise
                await retries.pause_or_raise(error)
