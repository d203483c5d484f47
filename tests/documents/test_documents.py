import codecs
import io
import random
import zipfile
from email.message import EmailMessage

import docx
import pptx
import pytest
from docx.oxml import parse_xml
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from reportlab.lib.utils import ImageReader
from reportlab.pdfgen.canvas import Canvas

from wiremark.core.documents import Document, ReadOptions, plan_stream, read
from wiremark.core.documents.formats import FORMATS
from wiremark.core.scores import Verdict
from wiremark.evaluation.benchmarks.writers import WRITERS, zipped

TEXT = (
    "The committee’s long-awaited recommendations concerning neighbourhood transportation were published "
    "yesterday, “without ceremony”, in the café where representatives traditionally congregate. "
) * 9
RUSSIAN = "Комитет опубликовал свои рекомендации вчера."


@pytest.mark.parametrize("suffix", WRITERS)
def test_every_format_gives_back_the_words(saved, suffix):
    [document] = saved(f"a.{suffix.upper()}", WRITERS[suffix](TEXT))
    assert document.text.removeprefix("Quarterly report").split() == TEXT.split()


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32", "cp1252", "big"])
def test_plain_text_can_be_written_back(saved, encoding):
    text = f"{TEXT}\r\nnext\rlast\n"
    data = codecs.BOM_UTF16_BE + text.encode("utf-16-be") if encoding == "big" else text.encode(encoding)
    [document] = saved("a.txt", data)
    assert document.text == "\ufeff" * (encoding == "big") + text
    assert document.text.encode(document.encoding) == data


@given(st.text(st.characters(exclude_categories=["Cc", "Cs"], exclude_characters="\ufeff"), min_size=1))
def test_utf8_is_never_taken_for_another_encoding(text):
    [part] = plan_stream("a.txt", io.BytesIO(f"{text}A".encode()), ReadOptions())
    [document] = read(part, ReadOptions())
    assert (document.text, document.encoding) == (f"{text}A", "utf-8")


@pytest.mark.parametrize(
    ("data", "encoding"),
    [
        (RUSSIAN.encode("cp1251"), None),
        (TEXT.encode("mac-roman"), None),
        (TEXT.encode("utf-16-le"), None),
        (TEXT.encode() + b"\xe9 and so on", None),
        (TEXT.encode(), "cp1252"),
        (TEXT.encode("cp1252"), "utf-8"),
        (random.Random(0).randbytes(3000), None),
        (random.Random(0).randbytes(3000), "latin-1"),
    ],
    ids=range(8),
)
def test_garbled_text_is_an_error(saved, data, encoding):
    assert "encoding" in saved("a.txt", data, encoding=encoding)[0].reason


def test_given_and_declared_encodings(saved):
    assert saved("a.txt", RUSSIAN.encode("cp1251"), encoding="windows-1251")[0].text == RUSSIAN
    assert saved("a.html", f'<meta charset="windows-1251">{RUSSIAN}'.encode("cp1251"))[0].text == RUSSIAN
    assert saved("a.html", f'<meta charset="windows-1251">{RUSSIAN}')[0].text == RUSSIAN


@pytest.mark.parametrize("suffix", [suffix for suffix in FORMATS if suffix])
def test_junk_never_passes_as_text(saved, suffix):
    for junk in (b"", random.Random(1).randbytes(4000), bytes(4000)):
        assert {item.verdict for item in saved(f"a.{suffix}", junk)} == {Verdict.ERROR}


@given(
    st.sampled_from(["pdf", "eml", "json", "csv", "parquet", "zip", "txt.gz"]),
    st.integers(),
)
def test_damage_is_always_accounted_for(suffix, seed):
    rng = random.Random(seed)
    data = bytearray(WRITERS[suffix](TEXT[:200]))
    data[rng.randrange(len(data))] = rng.randrange(256)
    parts = plan_stream(
        f"a.{suffix}", io.BytesIO(data[: rng.choice([len(data), len(data) // 2])]), ReadOptions()
    )
    items = [item for part in parts for item in read(part, ReadOptions())]
    assert items
    assert all(isinstance(item, Document) or "committee" not in item.reason for item in items)


def test_html_blocks_part_words_and_inline_tags_dont(saved):
    page = "<style>a{}</style><h1>One</h1>t<i>w</i>o&nbsp;&amp;<br>three<table><td>4<td>5</table><!-- no -->6"
    assert saved("a.html", page)[0].text.split() == ["One", "two", "&", "three", "4", "5", "6"]


def test_html_nesting_limit(saved):
    assert "nested deeper" in saved("a.html", "<div>" * 20_000)[0].reason
    assert len(saved("a.html", "<div>a</div>" * 20_000)[0].text.split()) == 20_000


def drawn(*pages, **settings):
    """A PDF whose pages are lists of lines, in which None is a picture over the whole page."""
    canvas = Canvas(None, **settings)
    for lines in pages:
        for row, line in enumerate(lines):
            if line is None:
                canvas.drawImage(ImageReader(Image.new("L", (8, 8))), 0, 0, 595, 842)
            else:
                canvas.drawString(72, 700 - 14 * row, line)
        canvas.showPage()
    return canvas.getpdfdata()


def test_pdf_hyphens(saved):
    lines = ["a well-known com-", "mittee of well-", "known Anglo-", "Saxon mem-"]
    [document] = saved("a.txt", drawn([*lines, "1"], ["bers met", "Page 2 of 2"]))
    assert document.text == "a well-known committee of well-known Anglo-Saxon members met"


def test_pdfs_that_hide_their_text(saved):
    assert "password" in saved("a.pdf", drawn(["words"], encrypt="secret"))[0].reason
    assert "no readable text layer" in saved("a.pdf", drawn([None]))[0].reason
    assert "no readable text layer" in saved("a.pdf", drawn([None, "Scanned with an app"]))[0].reason
    document, rest = saved("a.pdf", drawn(["A cover page"], [None], [], [None]))
    assert document.text == "A cover page"
    assert (rest.verdict, rest.reason[-4:]) == (Verdict.SKIPPED, "2, 4")


def test_pdf_forms_and_comments(saved):
    canvas = Canvas(None)
    canvas.drawString(72, 700, "Your statement:")
    canvas.acroForm.textfield(name="statement", value="My answer")
    canvas.textAnnotation("A remark")
    canvas.showPage()
    assert saved("a.pdf", canvas.getpdfdata())[0].text == "Your statement:\nMy answer\nA remark"


def test_docx_tables_notes_and_tracked_changes(saved):
    namespace = 'xmlns:w="http://schemas.openxmlformats.org/wordprocessingml/2006/main"'
    document = docx.Document()
    paragraph = document.add_paragraph("kept ")
    for xml in (
        f"<w:del {namespace}><w:r><w:delText>deleted</w:delText></w:r></w:del>",
        f"<w:r {namespace}><w:txbxContent><w:p><w:r><w:t>boxed</w:t></w:r></w:p></w:txbxContent></w:r>",
        f"<w:ins {namespace}><w:r><w:t>inserted</w:t></w:r></w:ins>",
    ):
        paragraph._p.append(parse_xml(xml))
    document.add_table(1, 1).cell(0, 0).text = "cell"
    document.add_comment(paragraph.runs[0], "comment")
    document.sections[0].header.paragraphs[0].text = "header"
    document.save(buffer := io.BytesIO())
    with zipfile.ZipFile(buffer, "a") as archive:
        archive.writestr(
            "word/footnotes.xml", f"<w:footnotes {namespace}><w:p><w:t>note</w:t></w:p></w:footnotes>"
        )
        archive.writestr("word/embeddings/oleObject1.bin", "x")
    found, embedded = saved("a.docx", buffer.getvalue())
    assert found.text.split() == ["kept", "inserted", "cell", "boxed", "note", "comment", "header"]
    assert embedded.kind == "embedded"


def test_pptx_groups_tables_and_notes(saved):
    deck = pptx.Presentation()
    slide = deck.slides.add_slide(deck.slide_layouts[6])
    slide.shapes.add_group_shape().shapes.add_textbox(0, 0, 9, 9).text = "grouped"
    slide.shapes.add_table(1, 1, 0, 0, 9, 9).table.cell(0, 0).text = "cell"
    slide.notes_slide.notes_text_frame.text = "spoken"
    deck.save(buffer := io.BytesIO())
    assert saved("a.pptx", buffer.getvalue())[0].text.split() == ["grouped", "cell", "spoken"]


def test_office_files_that_cant_be_read(saved):
    assert "password" in saved("a.docx", b"\xd0\xcf\x11\xe0" + bytes(600))[0].reason
    assert "not a Word" in saved("a.docx", WRITERS["xlsx"]("a"))[0].reason
    entity = b'<!DOCTYPE d [<!ENTITY e "words">]><d><t>&e;</t></d>'
    assert "entities" in saved("a.docx", zipped({"word/document.xml": entity}))[0].reason


def test_mail_attachments_are_items_of_their_own(saved):
    message, forwarded = EmailMessage(), EmailMessage()
    forwarded.set_content("> quoted and\n> > wrapped")
    message.set_content("See the page.")
    message.add_alternative(f"<p>{TEXT}</p>", subtype="html", charset="cp1252", cte="base64")
    message.add_attachment(WRITERS["docx"]("attached"), "application", "octet-stream", filename="résumé.docx")
    message.add_attachment(b"\x89PNG", "image", "png")
    message.add_attachment(forwarded)
    body, attached, image, inner = saved("a.eml", bytes(message))
    assert body.text == TEXT.strip()
    assert (attached.id, attached.text) == ("a.eml/résumé.docx", "attached")
    assert (image.verdict, image.kind) == (Verdict.SKIPPED, "png")
    assert inner.text == "quoted and\nwrapped"


@pytest.mark.parametrize(
    ("message", "reason"),
    [
        ("Content-Type: application/pkcs7-mime\n\nMIAG", "encrypted"),
        ("Subject: a\n\n-----BEGIN PGP MESSAGE-----\nhQEM", "encrypted"),
        ("Content-Transfer-Encoding: base64\n\nd29yZHMgd", "base64"),
        ("Content-Type: multipart/mixed; boundary=x\n\nd29yZHMg", "damaged"),
    ],
)
def test_mail_that_cant_be_read(saved, message, reason):
    assert reason in saved("a.eml", message)[0].reason
