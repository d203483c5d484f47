"""DOCX and PPTX. Both keep their text in paragraphs of runs, wherever on the page those stand."""

import io
import re
import zipfile

from lxml import etree

from ..errors import WiremarkError
from .archives import open_member, open_zip
from .items import Item, skipped, storable
from .limits import FILE_BYTES, Allowance, check_tags, too_large

# The members that hold text, in the order in which they are read.
KINDS = [
    "document",
    "slide",
    "notesSlide",
    "footnotes",
    "endnotes",
    "comment",
    "comments",
    "header",
    "footer",
]
KINDS += ["modernComment", "data", "chart"]
MEMBER = re.compile(rf"(?:word|ppt)/(?!glossary)(?:\w+/)?({'|'.join(KINDS)})(\d*)(?:_\w+)?\.xml")
EMBEDDED = re.compile(
    r"(?:word|ppt)/(?:embeddings/(?!Microsoft_Excel)[^/]+|[^/]+\.(?:mht|html?|rtf|docx|dat))"
)
# Tracked deletions and moves, a drawing's copy for old versions, and tab stops.
UNSEEN = ("{*}del", "{*}moveFrom", "{*}Fallback", "{*}tabs", "{*}tabLst")
BREAKS = {"p": "\n", "br": "\n", "cr": "\n", "tab": "\t", "ptab": "\t", "noBreakHyphen": "-"}
TAGS = [f"{{*}}{name}" for name in ("t", "text", "txbxContent", *BREAKS)]


def office_text(source: str, data: bytes) -> tuple[str, list[Item]]:
    """The text, and an item for each embedded file."""
    with open_zip(io.BytesIO(data), Allowance.of(len(data))) as archive:
        found = [
            (match, member) for member in archive.infolist() if (match := MEMBER.fullmatch(member.filename))
        ]
        if not found and "ppt/presentation.xml" not in archive.namelist():
            raise WiremarkError("the file is a zip archive, but not a Word or PowerPoint document")
        if sum(member.file_size for _, member in found) > FILE_BYTES:
            raise too_large("the unpacked document", FILE_BYTES)
        found.sort(key=lambda pair: (KINDS.index(pair[0][1]), int(pair[0][2] or 0)))
        texts = [_member_text(archive, member) for _, member in found]
        embedded = filter(EMBEDDED.fullmatch, archive.namelist())
    reason = "a file embedded in the document; save it on its own to scan it"
    others: list[Item] = [skipped(storable(f"{source}/{name}"), reason, "embedded") for name in embedded]
    return "\n".join(filter(None, texts)), others


def _member_text(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> str:
    with open_member(archive, member) as stream:
        xml = stream.read(member.file_size)
    check_tags(xml.count(b"<"))
    root = etree.fromstring(xml, etree.XMLParser(resolve_entities=False, huge_tree=True))
    if root.getroottree().docinfo.internalDTD:
        raise WiremarkError("the document declares XML entities, which Office never does; save it anew")
    etree.strip_elements(root, *UNSEEN, with_tail=False)
    # A text box is anchored inside a paragraph, and would cut its sentence in two.
    root.extend(list(root.iter("{*}txbxContent")))
    pieces = []
    for element in root.iter(*TAGS):
        name = element.tag.rpartition("}")[2]
        pieces.append(element.text or "" if name == "t" else BREAKS.get(name) or f"\n{element.text or ''}")
    return "".join(pieces).strip()
