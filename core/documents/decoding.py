"""Bytes to text, refusing what would come out garbled."""

import codecs
import io
import re
from typing import BinaryIO

from ..errors import WiremarkError
from .limits import PART_BYTES

# Other single-byte encodings can't be told from Windows-1252 on mostly English text, so they need the option.
GUESSED = ["utf_8", "utf_16", "utf_32", "cp1252"]
ADVICE = "give the file's encoding as the encoding option, or save it as UTF-8"
UNDECODED = f"holds bytes that don't fit the file's encoding; {ADVICE}"
CONTROL = bytes([*range(9), *range(14, 27), *range(28, 32)])
# How UTF-8 looks when it is read as a Western encoding, and how other alphabets and Mac quotes do.
MISREAD_UTF8 = re.compile("â[€\x80]|Ã[\xa1-\xbf]|ï»¿")
MISREAD_OTHER = re.compile("[À-ÿ]{4}|(?:[‚ƒ„ˆ‰Š‹Œ][^ ]){3}|[a-z]Õ[a-z ]")

# In a table, a bad byte becomes this mark, so that only its own row fails.
BAD_BYTE = "\udcff"
codecs.register_error("wiremark.mark", lambda error: (BAD_BYTE, error.end))


class Binary(WiremarkError):
    def __init__(self) -> None:
        super().__init__(f"holds binary data, or text in an unusual encoding; if it is text, {ADVICE}")


def guess(data: bytes) -> str | None:
    """The encoding that a byte-order mark names, or else the first of `GUESSED` that fits every byte."""
    from charset_normalizer import from_bytes

    # Its judgement of how natural a text looks is turned off. It is slow, and disguised text looks unnatural.
    found = from_bytes(
        data, steps=1, chunk_size=1, threshold=99, cp_isolation=GUESSED, preemptive_behaviour=False
    ).best()
    return codecs.lookup(found.encoding).name if found is not None else None


def _control_share(text: str) -> float:
    sample = text[:PART_BYTES].encode(errors="replace")
    return 1 - len(sample.translate(None, CONTROL)) / len(sample) if sample else 0


def _garbled(text: str, encoding: str, guessed: bool) -> bool:
    if encoding.startswith("utf"):
        return False
    return bool(MISREAD_UTF8.search(text) or (guessed and MISREAD_OTHER.search(text)))


def decode(data: bytes, given: str | None) -> tuple[str, str]:
    """The text, and the encoding that turns it into the same bytes again."""
    encoding = given or guess(data)
    if encoding is None:
        raise Binary
    if encoding == "utf-8" and data.startswith(codecs.BOM_UTF8):
        encoding = "utf-8-sig"
    # Python writes "utf-16" little-endian, so a big-endian mark has to stay in the text.
    if encoding in ("utf-16", "utf-32") and data.startswith((codecs.BOM_UTF16_BE, codecs.BOM_UTF32_BE)):
        encoding += "-be"
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError as error:
        raise WiremarkError(f"byte {error.start + 1:,} is not valid {encoding}; {ADVICE}") from None
    if _control_share(text) > 0.02:
        raise Binary
    if _garbled(text, encoding, not given):
        raise WiremarkError(f"comes out garbled as {encoding}: its encoding is another, or mixed; {ADVICE}")
    return text, encoding


def stream_encoding(stream: BinaryIO, given: str | None) -> str:
    """A table's encoding, judged by its start. In doubt it is UTF-8, which makes the bad rows fail."""
    head = stream.read(PART_BYTES)
    stream.seek(0)
    if len(head) == PART_BYTES:
        # After four ASCII bytes, no character is half done in any of the encodings.
        head = head[: next((n for n in range(len(head), 0, -4) if head[n - 4 : n].isascii()), 0)]
    encoding = given or guess(head) or "utf-8"
    text = head.decode(encoding, "replace")
    if _control_share(text[:200]) > 0.05:
        raise Binary
    return "utf-8-sig" if encoding == "utf-8" or _garbled(text, encoding, not given) else encoding


class Text(io.TextIOWrapper):
    """Reads a stream as text with line ends kept, and leaves it open."""

    def __init__(self, stream: BinaryIO, encoding: str) -> None:
        super().__init__(stream, encoding, "wiremark.mark", newline="")

    def close(self) -> None:
        pass
