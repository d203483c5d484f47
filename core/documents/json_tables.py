"""JSON Lines and JSON."""

import json
import re
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import Any, BinaryIO, TextIO

import orjson

from ..errors import WiremarkError
from .decoding import BAD_BYTE, UNDECODED
from .items import Document, Item, checked, default_id, storable
from .limits import PART_BYTES, PART_ROWS, TEXT_BYTES, too_large
from .options import ReadOptions
from .rows import JSON, Record, Table, find, has_text, row_item

SEPARATORS = re.compile(r"[\s,\ufeff]*")
EMPTY: tuple[Any, ...] = ({}, [], None)


def line_blocks(stream: BinaryIO) -> Iterator[tuple[int, int, list[bytes] | None]]:
    """Each block's offset, first line number and lines. None stands for one line that is past the limit."""
    start, line = 0, 1
    while block := stream.read(PART_BYTES):
        tail = stream.readline(TEXT_BYTES)
        lines = (block + tail).splitlines(keepends=True)
        overlong = len(lines.pop()) if len(tail) == TEXT_BYTES else 0
        for first in range(0, len(lines), PART_ROWS):
            some = lines[first : first + PART_ROWS]
            yield start, line, some
            start, line = start + sum(map(len, some)), line + len(some)
        if overlong:
            yield start, line, None
            while tail and not tail.endswith(b"\n"):
                tail = stream.readline(PART_BYTES)
                overlong += len(tail)
            start, line = start + overlong, line + 1


def is_blank(line: bytes) -> bool:
    return line[:1] != b"{" and not line.strip(b" \t\r\n\x1a\xef\xbb\xbf")


def parse_line(line: bytes) -> Any:
    """The line's value with its numbers as typed, or the error."""
    try:
        return JSON.decode(line.decode("utf-8-sig"))
    except UnicodeDecodeError:
        return WiremarkError(UNDECODED)
    except json.JSONDecodeError as error:
        return WiremarkError(f"not valid JSON at column {error.pos + 1}: {error.msg.removesuffix(' at')}")
    except (ValueError, RecursionError) as error:
        return error


def read_lines(source: str, first: int, data: bytes, options: ReadOptions) -> list[Item]:
    text_key, id_key = options.text_names[0], options.id_column or "id"
    items: list[Item] = []
    for number, line in enumerate(data.splitlines(), first):
        try:
            row = orjson.loads(line)
        except orjson.JSONDecodeError:
            # json also takes NaN and lone surrogates, and its errors don't quote the line.
            if not is_blank(line):
                items.append(row_item(source, number, parse_line(line), options))
            continue
        if type(row) is dict and not options.keep_fields:
            text, id = row.get(text_key), row.get(id_key)
            if type(text) is str and (type(id) is int or (type(id) is str and id.strip())):
                items.append(checked(Document(storable(str(id)), text, source, number)))
                continue
            if type(text) is str and len(row) == 1:
                items.append(checked(Document(default_id(source, number), text, source, number)))
                continue
            # orjson forgets how a fraction was typed, and turns very large integers into floats.
            if type(row.get(find(row, id_key))) is not float:
                items.append(row_item(source, number, row, options))
                continue
        items.append(row_item(source, number, parse_line(line), options))
    return items


def line_records(blocks: Iterable[tuple[int, int, list[bytes] | None]]) -> Iterator[Record]:
    for _, first, lines in blocks:
        if lines is None:
            yield first, too_large("the line", TEXT_BYTES)
        else:
            yield from ((n, parse_line(line)) for n, line in enumerate(lines, first) if not is_blank(line))


def record_table(source: str, records: Iterator[Record], options: ReadOptions) -> Table:
    """Looks ahead, as far as one part, for a record that has the text and the id."""
    head: list[Record] = []
    columns: dict[str, None] = {}
    size = 0
    for record in islice(records, PART_ROWS):
        head.append(record)
        if isinstance(record[1], str):
            return Table(source, chain(head, records), None)
        if isinstance(record[1], dict):
            columns |= dict.fromkeys(record[1])
        size += len(str(record[1]))
        if size > PART_BYTES or (has_text(columns, options) and options.id_column in (None, *columns)):
            break
    broken = all(isinstance(row, Exception) for _, row in head)
    return Table(source, chain(head, records), list(columns), broken or has_text(columns, options))


def json_records(text: TextIO, options: ReadOptions) -> Iterator[Record]:
    """The numbered elements of an array, or of the lists in an object like {"documents": [...]}."""
    number = 0
    for value in _values(text):
        for row in _unwrapped(value, options):
            number += 1
            if row not in EMPTY:
                yield number, row


def _unwrapped(value: Any, options: ReadOptions) -> list[Any]:
    if not isinstance(value, dict) or has_text(value, options):
        return [value]
    rows = []
    for inner in value.values():
        if isinstance(inner, list) and any(isinstance(row, dict) and has_text(row, options) for row in inner):
            rows += inner
    return rows or [value]


def _values(text: TextIO) -> Iterator[Any]:
    """Streams the values of a top-level array, or values that simply follow each other."""
    buffer, at, lines, in_array = "", 0, 1, False
    ended = False
    while True:
        at = SEPARATORS.match(buffer, at).end()  # type: ignore[union-attr]
        if buffer.startswith("]" if in_array else "[", at):
            at, in_array = at + 1, not in_array
            continue
        try:
            value, end = JSON.raw_decode(buffer, at)
            # A number at the buffer's end may go on.
            if ended or end + 2 < len(buffer):
                yield WiremarkError(UNDECODED) if buffer.find(BAD_BYTE, at, end) >= 0 else value
                at = end
                continue
        except json.JSONDecodeError as error:
            if ended and at == len(buffer) and not in_array:
                return
            cut_off = error.pos > len(buffer) - 10 or error.msg.startswith("Unterminated")
            if ended or not cut_off:
                where = f"line {lines + error.lineno - 1}: {error.msg.removesuffix(' at')}"
                yield WiremarkError(f"not valid JSON at {where}; nothing after it was read")
                return
        if len(buffer) - at > TEXT_BYTES:
            raise too_large("one JSON value", TEXT_BYTES)
        more = text.read(max(PART_BYTES, min(len(buffer) - at, 16 * PART_BYTES)))
        lines += buffer.count("\n", 0, at)
        buffer, at, ended = buffer[at:] + more, 0, not more
