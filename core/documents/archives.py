"""Opening zip and gzip files within the limits. Nothing is ever unpacked under a member's own name."""

import gzip
import zipfile
import zlib
from contextlib import suppress
from typing import BinaryIO, cast

from ..errors import WiremarkError
from .limits import PART_BYTES, ZIP_INDEX_BYTES, Allowance, too_large

OLE = b"\xd0\xcf\x11\xe0"


def open_zip(stream: BinaryIO, allowance: Allowance) -> zipfile.ZipFile:
    """Members' stated sizes can be trusted: zipfile stops reading a member there."""
    stream.seek(0)
    if stream.read(4) == OLE:
        raise WiremarkError("locked with a password, or in the Office format of before 2007; save it anew")
    # zipfile has no public way to learn the size of the index before it loads all of it.
    end = zipfile._EndRecData(stream)  # type: ignore[attr-defined]
    if end and end[zipfile._ECD_SIZE] > ZIP_INDEX_BYTES:  # type: ignore[attr-defined]
        raise too_large("the archive's list of files", ZIP_INDEX_BYTES)
    archive = zipfile.ZipFile(stream)
    allowance.spend(sum(member.file_size for member in archive.infolist()))
    return archive


def open_member(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> BinaryIO:
    if member.flag_bits & 1:
        raise WiremarkError("locked with a password; unpack it first")
    # zipfile bounds the memory of no other method.
    if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise WiremarkError("compressed with a method other than deflate; unpack it first")
    return cast(BinaryIO, archive.open(member))


def open_gzip(stream: BinaryIO, allowance: Allowance) -> tuple[BinaryIO, int]:
    """The content and its size. gzip states no reliable size, so it is measured before any row is given."""
    size = 0
    # What comes before a damaged place can still be read, and the damage is reported when it is reached.
    with (
        gzip.GzipFile(fileobj=stream, mode="rb") as content,
        suppress(EOFError, zlib.error, gzip.BadGzipFile),
    ):
        while block := content.read(PART_BYTES):
            size += len(block)
            Allowance.of(stream.tell()).spend(size)
            allowance.spend(len(block))
    stream.seek(0)
    return cast(BinaryIO, gzip.GzipFile(fileobj=stream, mode="rb")), size
