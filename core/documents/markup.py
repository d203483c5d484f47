"""HTML as a reader sees it."""

import re

from selectolax.lexbor import LexborHTMLParser

from ..errors import WiremarkError
from .decoding import decode
from .limits import HTML_DEPTH, check_tags

CHARSET = re.compile(rb"""<meta[^>]+charset=["']?([\w-]+)""", re.IGNORECASE)
CONTAINER = re.compile(
    r"<(/?)(?:article|aside|blockquote|center|div|dl|main|nav|ol|section|ul)\b", re.IGNORECASE
)
UNSEEN = ["script", "style", "template", "iframe", "noembed", "noframes"]
# These part words. Any other tag can stand inside a word, as in "<b>W</b>ord".
BLOCKS = (
    "address,article,aside,blockquote,br,button,caption,center,dd,details,dialog,div,dl,dt,fieldset,"
    "figcaption,figure,footer,form,h1,h2,h3,h4,h5,h6,header,hr,img,label,legend,li,main,nav,noscript,ol,"
    "option,p,pre,section,summary,table,td,text,textarea,th,title,tr,ul"
)


def html_text(html: str) -> str:
    check_tags(tags := html.count("<"))
    if tags > HTML_DEPTH:
        _check_depth(html)
    page = LexborHTMLParser(html)
    page.strip_tags(UNSEEN)
    for block in page.css(BLOCKS):
        block.insert_before("\n")
        block.insert_after("\n")
    lines = page.root.text().splitlines() if page.root else []
    return "\n".join(filter(None, map(str.strip, lines)))


def _check_depth(html: str) -> None:
    """Parsing takes time in the square of the depth."""
    depth = 0
    for closing in CONTAINER.findall(html):
        depth = max(depth - 1, 0) if closing else depth + 1
        if depth > HTML_DEPTH:
            raise WiremarkError(f"the page's tags are nested deeper than the limit of {HTML_DEPTH:,}")


def html_file_text(data: bytes, encoding: str | None) -> str:
    try:
        html = decode(data, encoding)[0]
    except WiremarkError:
        # The declaration comes last, because it often stays behind when a page is saved as UTF-8.
        declared = CHARSET.search(data, 0, 2048)
        if encoding or not declared:
            raise
        html = decode(data, declared[1].decode().lower())[0]
    return html_text(html.removeprefix("\ufeff"))
