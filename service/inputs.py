"""What callers hand to a job, turned into parts."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import groupby
from typing import Any, BinaryIO

from ..core.documents import Document, Part, ReadOptions, plan, plan_documents, plan_stream, walk
from ..core.errors import WiremarkError
from ..core.generation.request import Message
from .operation import Model


class Text(Model, extra="forbid"):
    id: str | int | None = None
    """Without it, the item's number, from 1."""
    text: str


class Prompt(Model, extra="forbid", allow_inf_nan=False):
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
