"""Cutting tables into items, and JSON Lines into ranges that workers read for themselves."""

import hashlib
import io
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import BinaryIO, cast

from ..errors import WiremarkError
from . import json_tables
from .decoding import Text, stream_encoding
from .input import Input
from .items import Document, Item, failed
from .limits import TEXT_BYTES, Allowance, too_large
from .part import Part, pack
from .rows import Table


def table_items(found: Input, tables: Iterable[Table], stream: BinaryIO) -> Iterator[Item]:
    """Errors become items here, so that the rows before them are kept and later sheets are read."""
    last: Item | None = None
    # XLSX and Parquet store a repeated text once, which is a way to expand too.
    allowance = Allowance.of(found.size)
    try:
        tables = list(tables)
        # A sheet of notes beside the data is no sign that the text column was misnamed.
        lenient = found.in_folder or any(table.has_text for table in tables)
        for table in tables:
            try:
                for last in table.items(found.options, found.in_folder if table.has_text else lenient):
                    allowance.spend(len(last.text) if isinstance(last, Document) else 0)
                    if isinstance(last, Document) and last.line is None:
                        stream.seek(0)
                        last.file_sha256 = hashlib.file_digest(stream, "sha256").hexdigest()  # type: ignore[call-overload]
                    yield last
            except Exception as error:
                same = last and last.source == table.source
                yield (last := _stopped(table.source, error, last.line if last and same else None))
    except Exception as error:
        yield (last := failed(found.source, error))
    if last is None:
        yield failed(found.source, "the table is empty")


def _stopped(source: str, error: Exception, line: int | None) -> Item:
    problem = failed(source, error)
    if line:
        problem.reason += f"; nothing after line {line} was read"
    return problem


def json_lines_parts(found: Input, original: BinaryIO) -> Iterator[Part]:
    options, stream, location = found.options, original, found.location
    encoding = stream_encoding(stream, options.encoding)
    if encoding != "utf-8-sig":
        stream, location = cast(BinaryIO, io.BufferedReader(_Utf8(Text(stream, encoding)))), None
    blocks = json_tables.line_blocks(stream)
    head = next(
        (block for block in blocks if not block[2] or not all(map(json_tables.is_blank, block[2]))), None
    )
    if head is None:
        raise WiremarkError("the table is empty")
    table = json_tables.record_table(found.source, json_tables.line_records([head]), options)
    if not table.has_text:
        table.records = json_tables.line_records(chain([head], blocks))
        yield from pack(table_items(found, [table], original))
        return
    table.check_id_column(options, found.in_folder)
    last = None
    try:
        for start, line, lines in chain([head], blocks):
            if lines is None:
                yield from pack([failed(found.source, too_large("the line", TEXT_BYTES), line)])
            elif count := len(lines) - sum(map(json_tables.is_blank, lines)):
                size, data = sum(map(len, lines)), b"" if location else b"".join(lines)
                yield Part(
                    "lines", count, size, found.source, "", line, 0, location, start, found.stamp, data
                )
                last = line + len(lines) - 1
    except Exception as error:
        yield from pack([_stopped(found.source, error, last)])


class _Utf8(io.RawIOBase):
    """Text as UTF-8 bytes, in which bad bytes stay bad."""

    def __init__(self, text: Text) -> None:
        self.text = text

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: memoryview) -> int:  # type: ignore[override]
        data = self.text.read(len(buffer) // 4).encode(errors="surrogatepass")
        buffer[: len(data)] = data
        return len(data)
