"""Which reader a file's name calls for."""

import re

from .items import Unread, skipped

_SUFFIXES = {
    "text": "txt text md markdown rst log",
    "html": "html htm xhtml",
    "pdf": "pdf",
    "office": "docx docm pptx pptm",
    "mail": "eml",
    "jsonl": "jsonl ndjson",
    "json": "json",
    "csv": "csv",
    "tsv": "tsv tab",
    "xlsx": "xlsx xlsm",
    "parquet": "parquet",
    "gzip": "gz",
    "zip": "zip",
}
FORMATS = {suffix: format for format, suffixes in _SUFFIXES.items() for suffix in suffixes.split()}
# A file with no type in its name is read if it turns out to hold text.
FORMATS[""] = "untyped"
DOCUMENTS = frozenset({"text", "untyped", "html", "pdf", "office", "mail"})
IMAGES = frozenset({"png", "jpg", "jpeg", "gif", "bmp", "tif", "tiff", "webp", "heic", "svg", "ico"})
SUFFIX = re.compile(r"(?<=[^/])\.((?!\d+$)[a-z0-9]{1,12})$")


def suffix_of(name: str) -> str:
    found = SUFFIX.search(name[-14:].lower())
    return found[1] if found else ""


def unsupported(source: str, suffix: str) -> Unread:
    reason = "an image" if suffix in IMAGES else f"the file type .{suffix} is not supported"
    return skipped(source, reason, suffix)
