"""A PDF's text layer, with the words put together again that its layout took apart."""

import re
import threading
from contextlib import closing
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
SPLIT_WORD = re.compile(rf"\b(\w+){SPLIT}(?=(\w+))")
WORD = re.compile(rf"[\w{SPLIT}-]+")
PAGE_NUMBER = re.compile(r"(?:page )?[-– ]*\d{1,4}(?: ?(?:of|/) ?\d{1,4})?[-– ]*", re.IGNORECASE)
# What a font without a character map comes out as.
UNMAPPED = re.compile("[\0-\x08\x0e-\x1f\x7f-\x9f\ue000-\uf8ff\ufffd]")
# A scanned page can carry a stamp or a page number as text.
STAMP_CHARACTERS = 100


def pdf_text(source: str, data: bytes) -> tuple[str, list[Item]]:
    """The text, and an item for the pages that couldn't be read."""
    with LOCK:
        pages, unread = _pages(data)
    text = _rejoin(_run_together(pages))
    if not text.strip() or (len(unread) == len(pages) and len(set(text.split())) < 20):
        raise WiremarkError("the PDF has no readable text layer; if it is a scan, run OCR on it first")
    if not unread:
        return text, []
    numbers = ", ".join(map(str, unread[:20])) + (" and more" if len(unread) > 20 else "")
    reason = f"{len(unread)} of {len(pages)} pages are images or lack a readable text layer: {numbers}"
    return text, [skipped(storable(f"{source}#pages"), reason, "scanned pages")]


def _pages(data: bytes) -> tuple[list[str], list[int]]:
    try:
        pdf = pdfium.PdfDocument(data)
    except pdfium.PdfiumError as error:
        if error.err_code in (raw.FPDF_ERR_PASSWORD, raw.FPDF_ERR_SECURITY):
            raise WiremarkError("the PDF is locked with a password; save a copy without one") from None
        raise WiremarkError("the file is not a PDF, or is damaged or cut short") from None
    pages, unread, size = [], [], 0
    with closing(pdf):
        for index in range(len(pdf)):
            with closing(pdf[index]) as page:
                text = page.get_textpage().get_text_range()
                if len(UNMAPPED.findall(text)) * 5 > len(text):
                    text = ""
                if len(text) < STAMP_CHARACTERS and _looks_scanned(page, text):
                    unread.append(index + 1)
            pages.append(text)
            if (size := size + len(text)) > TEXT_BYTES:
                raise too_large("the text", TEXT_BYTES)
    return pages, unread


def _looks_scanned(page: Any, text: str) -> bool:
    if not text.strip():
        return bool(raw.FPDFPage_CountObjects(page))
    boxes = (image.get_bounds() for image in page.get_objects([raw.FPDF_PAGEOBJ_IMAGE]))
    area = sum((right - left) * (top - bottom) for left, bottom, right, top in boxes)
    return bool(area > page.get_width() * page.get_height() / 2)


def _run_together(pages: list[str]) -> str:
    """One text, without the page numbers and repeated running heads that would cut sentences."""
    seen: set[str] = set()
    texts = []
    for page in pages:
        lines = page.strip().splitlines()
        for edge in (0, -1) * 2 if len(pages) > 1 else ():
            if len(lines) > 1 and (PAGE_NUMBER.fullmatch(lines[edge].strip()) or lines[edge] in seen):
                del lines[edge]
        seen.update(lines[:1] + lines[-1:])
        text = "\n".join(lines)
        texts.append(text[:-1] + SPLIT if text.endswith("-") and text[-2:-1].isalpha() else text + "\n")
    return "".join(texts).rstrip()


def _rejoin(text: str) -> str:
    """A line-end hyphen belongs in "well-known" but not in "com-mittee". The rest of the text tells."""
    if SPLIT not in text:
        return text
    words = set(WORD.findall(text.lower()))

    def join(found: re.Match[str]) -> str:
        left, right = found[1].lower(), found[2].lower()
        if left + right in words:
            return found[1]
        same_case = found[2][0].islower() or (found[1] + found[2]).isupper()
        both_words = min(len(left), len(right)) > 3 and left in words and right in words
        compound = f"{left}-{right}" in words or both_words or not (left[-1].isalpha() and same_case)
        return found[1] + "-" * compound

    return SPLIT_WORD.sub(join, text).replace(SPLIT, "-")
