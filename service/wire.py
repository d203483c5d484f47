"""The body in which the HTTP client sends a job: its spec, then its parts, each after its length.

Any caller can write one, so a part is taken only if planning a file could have given it.
"""

import re
import struct
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Annotated, Any, BinaryIO, Literal

from pydantic import AfterValidator, ConfigDict, Field, TypeAdapter

from ..core.documents import Document, Part, storable
from ..core.documents.formats import DOCUMENTS
from ..core.documents.items import checked
from ..core.documents.json_tables import is_blank
from ..core.documents.limits import FILE_BYTES, MB, NESTING, PART_ROWS, TEXT_BYTES
from ..core.documents.part import unpack
from ..core.errors import WiremarkError
from ..core.scores import Verdict
from ..core.spool import Spool
from .specs import Spec

LENGTH = struct.Struct("<I")
SPEC_BYTES = 4 * MB
HEAD_BYTES = 1 << 14
VALUE = rb'(?:"(?:[^"\\]++|\\.)*+"|\w++)'
ITEMS = re.compile(rb"(?:,?\[%b(?:,%b){6,7}+\]){1,%d}+" % (VALUE, VALUE, PART_ROWS))


def write(body: Spool, spec: Spec, parts: Iterable[Part]) -> None:
    for record in chain([spec.model_dump_json().encode()], map(Part.dump, parts), [b""]):
        body.write(LENGTH.pack(len(record)) + record)


def _record(body: BinaryIO, limit: int) -> bytes:
    head = body.read(LENGTH.size)
    length = LENGTH.unpack(head)[0] if len(head) == LENGTH.size else -1
    if length > limit:
        raise WiremarkError(f"a piece of the request is larger than the limit of {limit // MB} MB; split it")
    if length < 0 or len(record := body.read(length)) < length:
        raise WiremarkError("the request's body is cut short or was not written by Wiremark's client")
    return record


def read_spec(body: BinaryIO) -> bytes:
    return _record(body, SPEC_BYTES)


def read_parts(body: BinaryIO) -> Iterator[Part]:
    return iter(lambda: _part(_record(body, FILE_BYTES + MB)), None)


def _part(record: bytes) -> Part | None:
    if not record:
        return None
    try:
        if record.find(b"\n", 0, HEAD_BYTES) > 0 and _is_sound(part := Part.load(record)):
            return part
    except (ValueError, TypeError, IndexError, RecursionError):
        pass
    raise WiremarkError("the request holds a part that Wiremark's client did not write")


def _stored_as_is(label: str) -> str:
    if storable(label) != label:
        raise ValueError
    return label


Label = Annotated[str, AfterValidator(_stored_as_is)]
Line = Annotated[int, Field(ge=0, lt=1 << 53)]
Sha256 = Annotated[str, Field(pattern="^[0-9a-f]{64}$")]
STRICT = ConfigDict(strict=True)

# With no location, a caller can't name a file of the server's; with no verdict, can't forge a finding.
HEAD = TypeAdapter(tuple[int, int, Label, Line, Annotated[int, Field(ge=0, le=NESTING)], None], config=STRICT)
DOCUMENT = TypeAdapter(
    list[tuple[Label, str, Label, Line | None, Sha256 | None, dict[str, Any] | None, Label | None]],
    config=STRICT,
)
UNREAD = TypeAdapter(
    list[tuple[Label, Label, Line | None, Literal[Verdict.ERROR, Verdict.SKIPPED], Label, Label]],
    config=STRICT,
)


def _is_sound(part: Part) -> bool:
    HEAD.validate_python((part.count, part.size, part.source, part.line, part.depth, part.location))
    if not (0 < part.count <= PART_ROWS and 0 <= len(part.data) - part.size < part.count):
        return False
    if part.form == "file":
        limit = TEXT_BYTES if part.format in ("text", "untyped", "html") else FILE_BYTES
        return part.count == 1 and part.format in DOCUMENTS and part.size <= limit
    if part.form == "lines":
        if part.size > TEXT_BYTES + 2 * MB or max(map(part.data.count, (b"\n", b"\r"))) > PART_ROWS:
            return False
        return part.count == sum(not is_blank(line) for line in part.data.splitlines())
    return part.form == "items" and _items_are_sound(part)


def _items_are_sound(part: Part) -> bool:
    # Parsed, a run of tiny values would take thirty times its size.
    if part.size > 2 * MB and not ITEMS.fullmatch(part.data):
        return False
    items = unpack(part.data)
    documents = [item for item in items if isinstance(item, Document)]
    DOCUMENT.validate_python(
        [(d.id, d.text, d.source, d.line, d.file_sha256, d.fields, d.encoding) for d in documents]
    )
    UNREAD.validate_python(
        [(u.id, u.source, u.line, u.verdict, u.reason, u.kind) for u in items if not isinstance(u, Document)]
    )
    return len(items) == part.count and all(checked(document) is document for document in documents)
