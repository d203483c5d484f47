"""A bounded piece of reading that can be handed to another process."""

import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, Literal

import orjson

from ..scores import Verdict
from .items import Document, Item, Unread, well_formed
from .limits import PART_BYTES, PART_ROWS


@dataclass(slots=True)
class Part:
    form: Literal["file", "lines", "items"]
    """A whole document file, some lines of JSON Lines, or items that were read while planning."""
    count: int
    """Exact, except that a file's attachments and unread pages add items to its one."""
    size: int
    source: str = ""
    format: str = ""
    line: int = 1
    depth: int = 0
    """How many archives and messages lie around it."""
    location: str | None = None
    """Where the bytes are, from `start`, unless they are in `data`."""
    start: int = 0
    stamp: str = ""
    """The size and time that the file at `location` had when it was planned."""
    data: bytes = field(default=b"", repr=False)

    def dump(self) -> bytes:
        head = [self.form, self.count, self.size, self.source, self.format, self.line, self.depth]
        # Unlike orjson, json keeps the surrogates by which Python spells a file name that isn't UTF-8.
        return json.dumps([*head, self.location, self.start, self.stamp]).encode() + b"\n" + self.data

    @classmethod
    def load(cls, dumped: bytes) -> "Part":
        head, _, data = dumped.partition(b"\n")
        part = cls(*json.loads(head))
        part.data = data
        return part


def pack(items: Iterable[Item]) -> Iterator[Part]:
    rows: list[bytes] = []
    size = 0
    for item in items:
        rows.append(orjson.dumps(_values(item)))
        size += len(rows[-1])
        if size >= PART_BYTES or len(rows) >= PART_ROWS:
            yield Part("items", len(rows), size, data=b",".join(rows))
            rows, size = [], 0
    if rows:
        yield Part("items", len(rows), size, data=b",".join(rows))


def _values(item: Item) -> list[Any]:
    if isinstance(item, Unread):
        return [False, item.id, item.source, item.line, item.verdict.value, item.reason, item.kind]
    # orjson has no integers beyond 64 bits.
    fields = None if item.fields is None else json.dumps(item.fields, default=str)
    text = well_formed(item.text)
    return [True, item.id, item.source, item.line, text, item.file_sha256, fields, item.encoding]


def unpack(data: bytes) -> list[Item]:
    items: list[Item] = []
    for is_document, id, source, line, *rest in orjson.loads(b"[%b]" % data):
        if is_document:
            text, digest, fields, encoding = rest
            items.append(Document(id, text, source, line, digest, fields and json.loads(fields), encoding))
        else:
            items.append(Unread(id, source, line, Verdict(rest[0]), rest[1], rest[2]))
    return items
