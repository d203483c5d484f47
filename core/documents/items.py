"""What becomes of an input: a document, or a statement of why it wasn't read."""

import hashlib
import re
from dataclasses import dataclass
from typing import Any

from ..errors import WiremarkError
from ..scores import Verdict
from .limits import TEXT_BYTES, too_large

# PostgreSQL can index values of up to 2,704 bytes.
LABEL_BYTES = 1000
SURROGATE = re.compile("[\ud800-\udfff]")


@dataclass(slots=True)
class Document:
    id: str
    text: str
    source: str
    line: int | None = None
    file_sha256: str | None = None
    """Set where the document is a whole file."""
    fields: dict[str, Any] | None = None
    """A row's other fields, with `keep_fields`."""
    encoding: str | None = None
    """Set for plain text files, where `text.encode(encoding)` gives back the file's bytes."""


@dataclass(slots=True)
class Unread:
    id: str
    source: str
    line: int | None
    verdict: Verdict
    reason: str
    kind: str
    """What to count it under: a file type such as "png", or "excluded", "link", "folder" or "error"."""


Item = Document | Unread


def storable(label: str) -> str:
    """The label in a form that any database takes. Long labels stay distinct by a hash at their end."""
    if len(label) <= LABEL_BYTES // 4 and label.isprintable():
        return label
    data = label.replace("\0", "\\x00").encode(errors="backslashreplace")
    if len(data) <= LABEL_BYTES:
        return data.decode()
    return f"{data[: LABEL_BYTES - 17].decode(errors='ignore')}~{hashlib.sha256(data).hexdigest()[:16]}"


def default_id(source: str, line: int | None) -> str:
    return source if line is None else storable(f"{source}:{line}")


def skipped(source: str, reason: str, kind: str) -> Unread:
    return Unread(source, source, None, Verdict.SKIPPED, storable(reason), storable(kind))


def failed(source: str, problem: str | Exception, line: int | None = None, id: str | None = None) -> Unread:
    reason = problem if isinstance(problem, str) else explain(problem)
    return Unread(id or default_id(source, line), source, line, Verdict.ERROR, storable(reason), "error")


def explain(error: Exception) -> str:
    if isinstance(error, WiremarkError):
        return str(error)
    if isinstance(error, OSError) and error.errno:
        return f"can't be read: {error.strerror}"
    if isinstance(error, MemoryError):
        return "needs more memory to read than there is; split it"
    if isinstance(error, RecursionError):
        return "nested too deeply to be read"
    # Libraries' own messages can quote the document.
    return f"can't be read: it is damaged, cut short or not what its name says ({type(error).__name__})"


def well_formed(text: str) -> str:
    """Tokenizers refuse lone surrogates. Each becomes one U+FFFD, so offsets hold."""
    try:
        text.encode()
    except UnicodeEncodeError:
        return SURROGATE.sub("\ufffd", text)
    return text


def checked(document: Document) -> Item:
    """The document, or an error if it is empty or too large."""
    text = document.text
    if len(text) > TEXT_BYTES:
        return failed(document.source, too_large("the text", TEXT_BYTES), document.line, document.id)
    if (not text or text.isspace()) and not (document.fields and document.fields.get("messages")):
        return failed(document.source, "the text is empty", document.line, document.id)
    return document
