"""A PDF's text layer, with the words put together again that its layout took apart."""

import ctypes
import re
import threading
from collections.abc import Iterator
from contextlib import closing
from itertools import pairwise
from typing import Any

import pypdfium2 as pdfium
import pypdfium2.raw as raw

from ..errors import WiremarkError
from .items import Item, skipped, storable
from .limits import TEXT_BYTES, too_large

# PDFium may not be called from two threads at once, even for different files.
LOCK = threading.Lock()
# PDFium takes out the line break after a hyphen and leaves this mark in its place.
SPLIT = "\ufffe"
LETTERS = re.compile(r"[^\W\d_]+")
PUNCTUATION = ".,;:!?()[]\"'“”‘’"
PAGE_NUMBER = re.compile(r"(?:page )?[-– ]*\d{1,4}(?: ?(?:of|/) ?\d{1,4})?[-– ]*", re.IGNORECASE)
# What a font without a character map comes out as.
UNMAPPED = re.compile("[\0-\x08\x0e-\x1f\x7f-\x9f\ue000-\uf8ff\ufffd]")
# A scanned page can carry a stamp or a page number as text.
STAMP_CHARACTERS = 100
STAMP_WORDS = 20


def pdf_text(source: str, data: bytes) -> tuple[str, list[Item]]:
    """The text, and items for the pages and attachments that weren't read."""
    with LOCK, closing(_open(data)) as pdf:
        pages, notes, unread = _pages(pdf)
        attachments = pdf.count_attachments()
    text = "\n".join([_rejoin(_run_together(pages)), *notes])
    if not text.strip() or (len(unread) == len(pages) and len(set(text.split())) < STAMP_WORDS):
        raise WiremarkError("the PDF has no readable text layer; if it is a scan, run OCR on it first")
    others: list[Item] = []
    if unread:
        numbers = ", ".join(map(str, unread[:20])) + (" and more" if len(unread) > 20 else "")
        reason = f"{len(unread)} of {len(pages)} pages are images or lack a readable text layer: {numbers}"
        others.append(skipped(storable(f"{source}#pages"), reason, "scanned pages"))
    if attachments:
        reason = f"files embedded in the PDF: {attachments}; save them on their own to scan them"
        others.append(skipped(storable(f"{source}#attachments"), reason, "embedded"))
    return text, others


def _open(data: bytes) -> Any:
    try:
        return pdfium.PdfDocument(data)
    except pdfium.PdfiumError as error:
        if error.err_code in (raw.FPDF_ERR_PASSWORD, raw.FPDF_ERR_SECURITY):
            raise WiremarkError("the PDF is locked with a password; save a copy without one") from None
        raise WiremarkError("the file is not a PDF, or is damaged or cut short") from None


def _pages(pdf: Any) -> tuple[list[str], list[str], list[int]]:
    """Each page's text, the comments and form entries, and the numbers of the pages that hide their text."""
    pages, notes, unread, size = [], [], [], 0
    for index in range(len(pdf)):
        with closing(pdf[index]) as page:
            text = page.get_textpage().get_text_range()
            if _unmapped(text):
                text = ""
            if len(text) < STAMP_CHARACTERS and _looks_scanned(page, text):
                unread.append(index + 1)
            found = list(_annotations(page))
        pages.append(text)
        notes += found
        if (size := size + len(text) + sum(map(len, found))) > TEXT_BYTES:
            raise too_large("the text", TEXT_BYTES)
    return pages, notes, unread


def _unmapped(text: str) -> bool:
    """A font without a character map gives glyph numbers, with a control code for each space."""
    odd = UNMAPPED.findall(text)
    return len(odd) > 0.3 * len(text) or sum(character < " " for character in odd) > 0.08 * len(text)


def _annotations(page: Any) -> Iterator[str]:
    for index in range(raw.FPDFPage_GetAnnotCount(page)):
        annotation = raw.FPDFPage_GetAnnot(page, index)
        kind = raw.FPDFAnnot_GetSubtype(annotation)
        key = b"V" if kind == raw.FPDF_ANNOT_WIDGET else b"Contents"
        size = raw.FPDFAnnot_GetStringValue(annotation, key, None, 0)
        buffer = (ctypes.c_ushort * (size // 2))()
        raw.FPDFAnnot_GetStringValue(annotation, key, buffer, size)
        raw.FPDFPage_CloseAnnot(annotation)
        if size > 2 and kind not in (raw.FPDF_ANNOT_LINK, raw.FPDF_ANNOT_POPUP):
            yield bytes(buffer)[:-2].decode("utf-16-le", "replace")


def _looks_scanned(page: Any, text: str) -> bool:
    if not text.strip():
        return bool(raw.FPDFPage_CountObjects(page))
    boxes = (image.get_bounds() for image in page.get_objects([raw.FPDF_PAGEOBJ_IMAGE]))
    area = sum((right - left) * (top - bottom) for left, bottom, right, top in boxes)
    return bool(area > page.get_width() * page.get_height() / 2)


def _run_together(pages: list[str]) -> str:
    """One text, without the page numbers and repeated running heads that would cut sentences."""
    seen: dict[int, set[str]] = {0: set(), -1: set()}
    texts = []
    for page in pages:
        lines = page.replace(SPLIT, SPLIT + "\r\n").strip().split("\r\n")
        for edge in seen if len(pages) > 1 else ():
            _drop_number(lines, edge)
            if (outermost := lines[edge]) in seen[edge] and len(lines) > 1:
                del lines[edge]
                _drop_number(lines, edge)
            seen[edge].add(outermost)
        text = "\n".join(lines)
        texts.append(text[:-1] + SPLIT if text.endswith("-") and text[-2:-1].isalpha() else text + "\n")
    return "".join(texts).replace(SPLIT + "\n", SPLIT).rstrip()


def _drop_number(lines: list[str], edge: int) -> None:
    if len(lines) > 1 and PAGE_NUMBER.fullmatch(lines[edge].strip()):
        del lines[edge]


def _rejoin(text: str) -> str:
    """A line-end hyphen belongs in "well-known" but not in "com-mittee". The rest of the text tells."""
    if SPLIT not in text:
        return text
    words = {word.strip(PUNCTUATION) for word in set(text.lower().split())}
    pieces = text.split(SPLIT)
    hyphens = ("-" * _is_compound(before, after, words) for before, after in pairwise(pieces))
    return pieces[0] + "".join(hyphen + piece for hyphen, piece in zip(hyphens, pieces[1:], strict=True))


def _is_compound(before: str, after: str, words: set[str]) -> bool:
    end, start = LETTERS.match(before[::-1]), LETTERS.match(after)
    if not end or not start:
        return True
    left, right = end[0][::-1], start[0]
    if (left + right).lower() in words:
        return False
    if right[0].isupper() and not (left + right).isupper():
        return True
    left, right = left.lower(), right.lower()
    return f"{left}-{right}" in words or (min(len(left), len(right)) > 3 and {left, right} <= words)
