"""A text saved in each format, with the layout that real files of that format have."""

import csv
import gzip
import html
import io
import json
import textwrap
import zipfile
from collections.abc import Callable, Iterator
from email.message import EmailMessage
from typing import Any


def _saved(save: Callable[[io.BytesIO], Any]) -> bytes:
    save(buffer := io.BytesIO())
    return buffer.getvalue()


def _hyphenated(text: str, width: int) -> Iterator[str]:
    """Lines filled to the brim: a word that doesn't fit is broken wherever it can be."""
    line = ""
    for word in text.split():
        room = width - len(line) - 2
        if len(word) <= room + 1 or not line:
            line = f"{line} {word}".lstrip()
        elif 2 <= room <= len(word) - 3 and word[room - 2 : room + 2].isalpha():
            yield f"{line} {word[:room]}-"
            line = word[room:]
        else:
            yield line
            line = word
    yield line


def pdf(text: str, width: int = 45, lines_per_page: int = 12) -> bytes:
    """A narrow column on short pages, each with a running head and a number."""
    from reportlab.pdfgen.canvas import Canvas

    canvas = Canvas(None)
    lines = list(_hyphenated(text, width))
    for number, first in enumerate(range(0, len(lines), lines_per_page), 1):
        canvas.drawString(72, 800, "Quarterly report")
        for row, line in enumerate(lines[first : first + lines_per_page]):
            canvas.drawString(72, 760 - 14 * row, line)
        canvas.drawString(290, 40, str(number))
        canvas.showPage()
    return bytes(canvas.getpdfdata())


def _runs(paragraph: str) -> list[str]:
    """Editing leaves a paragraph in runs that begin and end inside words."""
    return [paragraph[at : at + 37] for at in range(0, len(paragraph), 37)]


def docx(text: str) -> bytes:
    from docx import Document

    document = Document()
    for line in text.splitlines():
        paragraph = document.add_paragraph()
        for index, run in enumerate(_runs(line)):
            paragraph.add_run(run).bold = index % 3 == 1
    return _saved(document.save)


def pptx(text: str) -> bytes:
    from pptx import Presentation

    deck = Presentation()
    for piece in textwrap.wrap(text, 400, break_on_hyphens=False):
        deck.slides.add_slide(deck.slide_layouts[1]).placeholders[1].text = piece
    return _saved(deck.save)


def page(text: str) -> bytes:
    tags = ("span", "b", "a")
    body = "".join(
        "<p>"
        + "".join(f"<{tags[i % 3]}>{html.escape(run)}</{tags[i % 3]}>" for i, run in enumerate(_runs(line)))
        for line in text.splitlines()
    )
    return f"<!doctype html><style>p {{margin: 0}}</style><script>let a = 1</script>{body}".encode()


def mail(text: str) -> bytes:
    message = EmailMessage()
    message["From"], message["Subject"] = "sender@example.com", "Report"
    message.set_content(text, cte="quoted-printable")
    return bytes(message)


def _delimited(text: str, delimiter: str) -> bytes:
    csv.writer(buffer := io.StringIO(), delimiter=delimiter).writerows([["id", "text"], ["1", text]])
    return buffer.getvalue().encode()


def xlsx(text: str) -> bytes:
    import openpyxl

    book = openpyxl.Workbook()
    for row in (["id", "text"], [1, text]):
        book.worksheets[0].append(row)
    book.worksheets[0]["B2"].data_type = "s"
    return _saved(book.save)


def parquet(text: str) -> bytes:
    import pyarrow.parquet

    return _saved(lambda out: pyarrow.parquet.write_table(pyarrow.table({"id": [1], "text": [text]}), out))


def zipped(members: dict[str, bytes]) -> bytes:
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in members.items():
            archive.writestr(name, data)
    return buffer.getvalue()


WRITERS: dict[str, Callable[[str], bytes]] = {
    "txt": str.encode,
    "md": lambda text: textwrap.fill(text, 72, break_on_hyphens=False, break_long_words=False).encode(),
    "html": page,
    "pdf": pdf,
    "docx": docx,
    "pptx": pptx,
    "eml": mail,
    "json": lambda text: json.dumps([{"id": 1, "text": text}], indent=2).encode(),
    "jsonl": lambda text: json.dumps({"id": 1, "text": text}).encode(),
    "csv": lambda text: _delimited(text, ","),
    "tsv": lambda text: _delimited(text, "\t"),
    "xlsx": xlsx,
    "parquet": parquet,
    "txt.gz": lambda text: gzip.compress(text.encode()),
    "zip": lambda text: zipped({"report.pdf": pdf(text)}),
}
