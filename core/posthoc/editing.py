"""Putting one word in another's place, and checking that the sentence still parses the same way."""

import re
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from .pipeline import parse_pieces
from .request import Edit
from .scheme import Parsed

if TYPE_CHECKING:
    from spacy.tokens import Doc, Span

# Tokens on each side of an edit that are parsed again, where its sentence is longer than that.
REACH = 25

VOWEL_SOUND = re.compile(
    r"heir|honest|honou?r|hour|un(?:i[dmn]|inf)|(?!e[uw]|onc?e\b|one-|u[bfklrstv][aeiou]|un[ai]ni|uni)[aeiou]"
)
ARTICLE_BEFORE = re.compile(r"(?<![\w'-])(an?) [*_(\[]*\Z", re.IGNORECASE)


def match_capitals(word: str, like: str) -> str:
    if len(like) > 1 and like.isupper():
        return word.upper()
    if " " in like and like.istitle():
        return " ".join(part.capitalize() for part in word.split())
    return word[0].upper() + word[1:] if like[0].isupper() else word


def article(word: str) -> str:
    return "an" if VOWEL_SOUND.match(word.lower()) else "a"


def substitute(parsed: Parsed, start: int, end: int, word: str) -> list[Edit] | None:
    """The edit that puts lower-case `word` at `start:end`, after the one that repairs "a" or "an", if any.

    None if either would touch what is protected.
    """
    text = parsed.text
    edits = [Edit(start, end, text[start:end], match_capitals(word, text[start:end]))]
    before = ARTICLE_BEFORE.search(text, max(0, start - 8), start)
    if before and article(word) != article(edits[0].old) and article(word) != before[1].lower():
        like = edits[0].new if before[1] == "A" and edits[0].new.isupper() else before[1]
        edits.insert(0, Edit(*before.span(1), before[1], match_capitals(article(word), like)))
    return edits if all(parsed.editable(edit.start, edit.end) for edit in edits) else None


def splice(text: str, edits: Iterable[Edit], start: int = 0, end: int | None = None) -> str:
    """`text[start:end]` with the edits, which lie inside that range, applied."""
    parts: list[str] = []
    for edit in sorted(edits):
        parts += text[start : edit.start], edit.new
        start = edit.end
    return "".join(parts) + text[start:end]


def tokens_at(doc: "Doc", start: int, end: int) -> "Span":
    span = doc.char_span(start, end, alignment_mode="expand")
    assert span is not None
    return span


def labels_survive(trials: Sequence[tuple[Parsed, Sequence[Edit]]]) -> list[bool]:
    """For each result of `substitute`, tried alone in its sentence: do tag and dependency label hold?"""
    olds, sentences, places = [], [], []
    for parsed, edits in trials:
        edit = edits[-1]
        old = tokens_at(parsed.doc, edit.start, edit.end)
        low, high = max(old[0].sent.start, old.start - REACH), min(old[-1].sent.end, old.end + REACH)
        window = parsed.doc[low:high]
        start = min(window.start_char, edits[0].start)
        at = edit.start - start + sum(len(repair.new) - len(repair.old) for repair in edits[:-1])
        olds.append(old)
        sentences.append(splice(parsed.text, edits, start, window.end_char))
        places.append((at, at + len(edit.new)))
    docs = parse_pieces(sentences, entities=False)
    return [same_role(old, tokens_at(doc, *at)) for old, doc, at in zip(olds, docs, places, strict=True)]


def same_role(old: "Span", new: "Span") -> bool:
    if len(old) == len(new) == 1:
        return (old[0].tag, old[0].dep) == (new[0].tag, new[0].dep)
    # A phrase has no one label to compare, so its neighbours' labels must hold.
    sides = ((old.start - 1, new.start - 1), (old.end, new.end))
    return all(
        old.doc[before].dep == new.doc[after].dep
        for before, after in sides
        if 0 <= before < len(old.doc) and 0 <= after < len(new.doc)
    )
