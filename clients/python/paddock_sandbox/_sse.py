"""Parses server-sent events."""

from collections.abc import Iterator
from dataclasses import dataclass


@dataclass(frozen=True)
class Event:
    name: str
    data: bytes
    id: bytes | None


class Parser:
    """Gives only whole events, so that one cut by a dropped connection is asked for again."""

    def __init__(self) -> None:
        self._rest = b""
        self._fields: dict[bytes, bytes] = {}

    def feed(self, chunk: bytes) -> Iterator[Event]:
        *lines, self._rest = (self._rest + chunk).split(b"\n")
        for line in lines:
            name, colon, value = line.removesuffix(b"\r").partition(b":")
            value = value.removeprefix(b" ")
            if name == b"data" and name in self._fields:
                self._fields[name] += b"\n" + value
            elif name:
                self._fields[name] = value
            elif not colon:
                fields, self._fields = self._fields, {}
                if b"data" in fields:
                    yield Event(fields.get(b"event", b"message").decode(), fields[b"data"], fields.get(b"id"))
