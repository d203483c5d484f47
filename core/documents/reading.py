"""Reading a part into documents."""

import hashlib
import io
from collections.abc import Iterator
from dataclasses import replace

from ..errors import WiremarkError
from .decoding import Binary, decode
from .input import Input
from .items import Document, Item, checked, failed, skipped, well_formed
from .json_tables import read_lines
from .limits import FREE_EXPANSION, Allowance
from .options import ReadOptions
from .part import Part, unpack
from .planning import plan_input
from .storage import is_url, open_unchanged


def read(part: Part, options: ReadOptions) -> list[Item]:
    """The part's items in input order. Whatever can't be read is among them, with the reason."""
    # A message's attachments are all held at once, so they get only a fixed allowance.
    return _read(part, options, Allowance(FREE_EXPANSION))


def needs_parser(part: Part) -> bool:
    """Whether reading it runs a document parser, which a damaged file could crash or hang."""
    if part.form != "file":
        return False
    try:
        if part.format not in ("text", "untyped") or is_url(part.location or ""):  # Too slow to peek at.
            return True
        return _bytes(replace(part, size=5)).startswith(b"%PDF-")
    except (OSError, WiremarkError):
        return False


def _read(part: Part, options: ReadOptions, allowance: Allowance) -> list[Item]:
    if part.form == "items":
        return unpack(part.data)
    try:
        data = _bytes(part)
        if part.form == "lines":
            return read_lines(part.source, part.line, data, options)
        return list(_read_file(part, data, options, allowance))
    except Exception as error:
        if part.form == "lines":
            problem = failed(part.source, error, part.line)
            problem.reason += f" ({part.count:,} rows from this line on were not read)"
            return [problem]
        if isinstance(error, Binary) and part.format == "untyped":
            return [skipped(part.source, "binary data of an unknown type", "binary")]
        return [failed(part.source, error)]


def _bytes(part: Part) -> bytes:
    if part.location is None:
        return part.data
    with open_unchanged(part.location, part.stamp) as stream:
        stream.seek(part.start)
        return stream.read(part.size)


def _read_file(part: Part, data: bytes, options: ReadOptions, allowance: Allowance) -> Iterator[Item]:
    source = part.source
    document = Document(source, "", source, file_sha256=hashlib.sha256(data).hexdigest())
    others: list[Item] = []
    # A PDF can be plain ASCII, which under another name would pass for text.
    format = "pdf" if data.startswith(b"%PDF-") else part.format
    if format == "pdf":
        from .pdf import pdf_text

        document.text, others = pdf_text(source, data)
    elif format == "office":
        from .office import office_text

        document.text, others = office_text(source, data)
    elif format == "html":
        from .markup import html_file_text

        document.text = html_file_text(data, options.encoding)
    elif format == "mail":
        from .mail import mail_text

        document.text, attachments = mail_text(data, options.encoding)
        message = Input(source, "", len(data), options, allowance, depth=part.depth)
        for name, content in attachments:
            attached = message.member(f"{source}/{name}", name, len(content), in_folder=True)
            for inner in plan_input(attached, io.BytesIO(content)):
                others += _read(inner, options, allowance)
    else:
        document.text, document.encoding = decode(data, options.encoding)
    if format in ("pdf", "mail") or options.encoding:
        document.text = well_formed(document.text)
    yield checked(document)
    yield from others
