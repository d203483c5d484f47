"""An e-mail's body and attachments."""

import codecs
import email
import email.header
import mimetypes
import re
from email.errors import InvalidBase64LengthDefect
from email.message import Message
from typing import cast

from ..errors import WiremarkError
from .decoding import decode
from .markup import html_text

# A reply's marks would stand between the words of each wrapped sentence.
QUOTE_MARKS = re.compile(r"^(?:> ?)+", re.MULTILINE)
ENCRYPTED = ("multipart/encrypted", "application/pkcs7-mime", "application/x-pkcs7-mime")
Attachment = tuple[str, bytes]


def mail_text(data: bytes, encoding: str | None) -> tuple[str, list[Attachment]]:
    attachments: list[Attachment] = []
    message = email.message_from_bytes(data.removeprefix(codecs.BOM_UTF8).lstrip())
    return _body(message, encoding, attachments).strip(), attachments


def _body(part: Message, encoding: str | None, attachments: list[Attachment]) -> str:
    kind = part.get_content_type()
    if kind in ENCRYPTED:
        raise WiremarkError("the message is encrypted or sealed; save it decrypted")
    if part.is_multipart():
        inner = cast(list[Message], part.get_payload())
        if kind == "message/rfc822":
            attachments.append((f"message-{len(attachments) + 1}.eml", inner[0].as_bytes()))
            return ""
        texts = [_body(one, encoding, attachments) for one in inner]
        # The plain alternative may only say "view this in a browser".
        return max(texts, key=len, default="") if kind == "multipart/alternative" else "\n".join(texts)
    if part.get_content_maintype() == "multipart":
        raise WiremarkError("the message is damaged: its parts don't begin as its header says")
    content = cast(bytes, part.get_payload(decode=True))
    if any(isinstance(defect, InvalidBase64LengthDefect) for defect in part.defects):
        raise WiremarkError("the message is damaged or cut short: a part is not valid base64")
    if kind not in ("text/plain", "text/html") or part.get_content_disposition() == "attachment":
        attachments.append((_name(part, len(attachments) + 1), content))
        return ""
    text = decode(content, _charset(part) or encoding)[0]
    if "-----BEGIN PGP MESSAGE-----" in text:
        raise WiremarkError("the message is encrypted; save it decrypted")
    if kind == "text/html":
        return html_text(text)
    text = QUOTE_MARKS.sub("", text.replace("\r\n", "\n"))
    # With this flag, lines are wrapped anywhere, even inside words, and end in an added space.
    return text.replace(" \n", "") if str(part.get_param("delsp")).lower() == "yes" else text


def _charset(part: Message) -> str | None:
    """The declared encoding. Mail programs say ASCII or Latin-1 for much that isn't."""
    try:
        name = codecs.lookup(part.get_content_charset("ascii")).name
    except LookupError:
        return None
    return None if name in ("ascii", "iso8859-1") else name


def _name(part: Message, number: int) -> str:
    if name := part.get_filename():
        try:
            return str(email.header.make_header(email.header.decode_header(name)))
        except (LookupError, ValueError):
            return name
    return f"attachment-{number}{mimetypes.guess_extension(part.get_content_type()) or ''}"
