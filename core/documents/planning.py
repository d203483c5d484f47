"""Cutting files into parts."""

import io
import re
import shutil
import stat
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain, islice
from typing import BinaryIO

from ..errors import WiremarkError
from ..spool import Spool
from . import grids, json_tables
from .archives import open_gzip, open_member, open_zip
from .decoding import Binary, Text, stream_encoding
from .formats import DOCUMENTS, FORMATS, suffix_of, unsupported
from .globs import left_out
from .input import Input
from .items import Document, checked, failed, skipped, storable
from .limits import FILE_BYTES, NESTING, TEXT_BYTES, Allowance, too_large
from .options import ReadOptions
from .part import Part, pack
from .storage import open_unchanged, stamp
from .table_planning import json_lines_parts, table_items
from .walking import File, walk

# Arrays of records are often saved under the name of JSON Lines.
ARRAY = re.compile(rb"(?:\xef\xbb\xbf)?\s*\[\s*\{")


def plan(file: File, options: ReadOptions, *, carry: bool) -> Iterator[Part]:
    """A file's parts. With `carry` they hold their bytes, and otherwise refer to the file where they can."""
    if file.problem:
        yield from pack([file.problem])
        return
    # A name that was too long to store has lost its end.
    filename = file.name if len(file.name) < 200 else file.location
    found = Input(file.name, filename, file.size, options, Allowance.of(file.size), file.in_folder)
    found.location, found.stamp = None if carry else file.location, stamp(file.size, file.mtime)
    found.relative = file.relative if file.in_folder else ""
    parts = _file_parts(found, file.location)
    head = list(islice(parts, 2))
    if len(head) == 1 and head[0].form == "items" and head[0].count == 1:
        # Most often the reason why the file can't be read, so `replan` must be able to find it.
        head[0].source, head[0].location = file.name, found.location
    yield from chain(head, parts)


def _file_parts(found: Input, location: str) -> Iterator[Part]:
    try:
        if (parts := _unopened(found)) is not None:
            yield from parts
            return
        with open_unchanged(location, found.stamp) as stream:
            yield from plan_input(found, stream)
    except Exception as error:
        yield from pack([failed(found.source, error)])


def replan(part: Part, options: ReadOptions) -> Iterable[Part]:
    """What stands for a part now that its file may have been mended. Nothing, if its rows have moved."""
    if part.location is None:
        return [part]
    try:
        file = next(walk(part.location, options))
    except (WiremarkError, StopIteration):
        return []
    parts = plan(replace(file, name=part.source), options, carry=False)
    if part.form != "lines":
        return parts
    return islice(
        (new for new in parts if (new.form, new.line, new.count) == ("lines", part.line, part.count)), 1
    )


def plan_stream(name: str, stream: BinaryIO, options: ReadOptions) -> Iterator[Part]:
    """The parts of a seekable upload, or of standard input, whose name is "-"."""
    size = stream.seek(0, io.SEEK_END)
    stream.seek(0)
    filename = _standard_input_name(stream, options) if name == "-" else name
    return plan_input(Input(storable(name), filename, size, options, Allowance.of(size)), stream)


def plan_documents(documents: Iterable[Document]) -> Iterator[Part]:
    return pack(checked(replace(d, id=storable(d.id), source=storable(d.source))) for d in documents)


def _standard_input_name(stream: BinaryIO, options: ReadOptions) -> str:
    try:
        text = Text(stream, stream_encoding(stream, options.encoding))
    except Binary:
        return "input.txt"
    first = next((line for line in iter(lambda: text.readline(TEXT_BYTES), "") if line.strip()), "")
    stream.seek(0)
    is_object = isinstance(json_tables.parse_line(first.encode(errors="replace")), dict)
    return "input.jsonl" if is_object else "input.txt"


def _unopened(found: Input) -> Iterable[Part] | None:
    """The parts, where the name and the size are enough to tell them."""
    if (inner := suffix_of(found.filename.lower().removesuffix(".gz"))) not in FORMATS:
        return pack([unsupported(found.source, inner)])
    format = FORMATS[suffix_of(found.filename)]
    if found.in_folder and found.filename.rpartition("/")[2].startswith(("._", "~$")):
        return pack([skipped(found.source, "a helper file left by macOS or Office", "helper")])
    if found.depth > NESTING:
        raise WiremarkError(f"lies inside more than the limit of {NESTING} archives or messages; unpack it")
    if found.size == 0:
        raise WiremarkError("the file is empty")
    if format not in DOCUMENTS:
        return None
    limit = TEXT_BYTES if format in ("text", "untyped", "html") else FILE_BYTES
    if found.size > limit:
        raise too_large("the file", limit)
    if found.location is None:
        return None
    return [Part("file", 1, found.size, found.source, format, location=found.location, stamp=found.stamp)]


def plan_input(found: Input, stream: BinaryIO) -> Iterator[Part]:
    try:
        parts = _unopened(found)
        yield from _opened(found, stream) if parts is None else parts
    except Exception as error:
        yield from pack([failed(found.source, error)])


def _opened(found: Input, stream: BinaryIO) -> Iterator[Part]:
    format = FORMATS[suffix_of(found.filename)]
    if format == "jsonl":
        format = "json" if ARRAY.match(stream.read(100)) else format
        stream.seek(0)
    if format in DOCUMENTS:
        data = stream.read(found.size + 1)
        yield Part("file", 1, len(data), found.source, format, depth=found.depth, data=data)
    elif format == "gzip":
        content, size = open_gzip(stream, found.allowance)
        yield from plan_input(found.member(found.source, found.filename[:-3], size, found.in_folder), content)
    elif format == "jsonl":
        yield from json_lines_parts(found, stream)
    elif format in ("json", "csv", "tsv"):
        text = Text(stream, stream_encoding(stream, found.options.encoding))
        if format == "json":
            records = json_tables.json_records(text, found.options)
            table = json_tables.record_table(found.source, records, found.options)
        else:
            table = grids.csv_table(found.source, text, found.options, "," if format == "csv" else "\t")
        yield from pack(table_items(found, [table], stream))
    elif found.depth == 0:
        yield from _random_access(found, format, stream)
    else:
        # Each backward seek in a compressed stream would unpack it again from its start.
        with Spool() as copy:
            shutil.copyfileobj(stream, copy)
            yield from _random_access(found, format, copy.reader())


def _random_access(found: Input, format: str, stream: BinaryIO) -> Iterator[Part]:
    if format == "zip":
        return _zip_members(found, stream)
    arguments = found.source, stream, found.options, found.allowance
    tables = grids.xlsx_tables(*arguments) if format == "xlsx" else [grids.parquet_table(*arguments)]
    return pack(table_items(found, tables, stream))


def _zip_members(found: Input, stream: BinaryIO) -> Iterator[Part]:
    with open_zip(stream, found.allowance) as archive:
        members = [member for member in archive.infolist() if not member.filename.endswith("/")]
        if not members:
            raise WiremarkError("the archive is empty")
        for member in members:
            name = member.filename
            inner = found.member(f"{found.source}/{name}", name, member.file_size, in_folder=True)
            inner.relative = f"{found.relative}/{name}".lstrip("/")
            problem = left_out(inner.source, inner.relative, found.options)
            if stat.S_ISLNK(member.external_attr >> 16):
                problem = skipped(inner.source, "a link inside an archive", "link")
            if problem:
                yield from pack([problem])
                continue
            try:
                with open_member(archive, member) as content:
                    yield from plan_input(inner, content)
            except Exception as error:
                yield from pack([failed(inner.source, error)])
