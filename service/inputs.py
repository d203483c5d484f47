"""What callers hand to a job, turned into parts."""

import io
import os
import struct
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import groupby
from typing import Any, BinaryIO

from ..core.documents import Document, Part, ReadOptions, plan, plan_documents, plan_stream, storable, walk
from ..core.documents.limits import FILE_BYTES, MB, PART_ROWS
from ..core.errors import WiremarkError
from ..core.generation.request import Message
from .operation import Options

LENGTH = struct.Struct("<I")


class Text(Options):
    id: str | int | None = None
    """Without it, the item's number, from 1."""
    text: str


class Prompt(Options):
    """A prompt or messages. The options that it leaves out are the job's."""

    id: str | int | None = None
    prompt: str | None = None
    messages: list[Message] | None = None
    system: str | None = None
    seed: int | None = None
    max_new_tokens: int | None = None
    min_new_tokens: int | None = None
    stop: list[str] | None = None
    temperature: float | None = None
    top_k: int | None = None
    top_p: float | None = None


@dataclass(frozen=True)
class Upload:
    """A seekable stream, whose name tells its format."""

    name: str
    stream: BinaryIO


@dataclass(frozen=True)
class Location:
    """A file, a folder or an fsspec URL, as typed."""

    path: str


Input = str | Text | Prompt | os.PathLike[str] | Location | Upload
"""A `str` is always a text or a prompt, never a file's name."""


def parts(inputs: Iterable[Input], options: ReadOptions, *, carry: bool) -> Iterator[Part]:
    numbered = enumerate(inputs, 1)
    for in_memory, run in groupby(numbered, lambda pair: isinstance(pair[1], str | Text | Prompt)):
        if in_memory:
            yield from plan_documents(_document(number, given) for number, given in run)
            continue
        for _, given in run:
            if isinstance(given, Upload):
                yield from plan_stream(given.name, given.stream, options)
            elif isinstance(given, Location | os.PathLike):
                for file in walk(given.path if isinstance(given, Location) else os.fspath(given), options):
                    yield from plan(file, options, carry=carry)
            else:
                raise WiremarkError(f"an input is a {type(given).__name__}; give a str, Text, Prompt or Path")


def _document(number: int, given: Any) -> Document:
    if isinstance(given, str):
        return Document(str(number), given, "")
    id = str(number if given.id is None else given.id)
    if isinstance(given, Text):
        return Document(id, given.text, "")
    return Document(id, given.prompt or "", "", fields=given.model_dump(exclude={"id"}, exclude_none=True))


def framed(records: Iterable[bytes]) -> Iterator[bytes]:
    """The body in which the HTTP client sends a job's spec and then its parts."""
    buffer = io.BytesIO()
    for record in records:
        buffer.writelines((LENGTH.pack(len(record)), record))
        if buffer.tell() >= MB:
            yield buffer.getvalue()
            buffer = io.BytesIO()
    yield buffer.getvalue() + LENGTH.pack(0)


def unframed(stream: BinaryIO) -> Iterator[bytes]:
    while (head := stream.read(LENGTH.size)) != LENGTH.pack(0):
        length = LENGTH.unpack(head)[0] if len(head) == LENGTH.size else -1
        if not 0 < length <= FILE_BYTES + MB or len(record := stream.read(length)) < length:
            raise WiremarkError("the request's body is cut short or was not written by Wiremark's client")
        yield record


def received_part(record: bytes) -> Part:
    """A part from a caller, who must not be able to name a file of the server's."""
    try:
        part = Part.load(record)
        sound = part.location is None and type(part.count) is int and 0 < part.count <= PART_ROWS
        sound = sound and type(part.size) is int and 0 <= part.size <= len(record)
        sound = sound and part.form in ("file", "lines", "items") and storable(part.source) == part.source
    except (ValueError, TypeError, AttributeError, RecursionError):
        sound = False
    if not sound:
        raise WiremarkError("the request holds a part that Wiremark's client did not write")
    return part
