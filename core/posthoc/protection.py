"""Which characters of a text are never edited. A lock is a 1 in a byte array as long as the original."""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING

from ..canonical import Canonical, canonical
from .language import foreign, word_set
from .structure import Range, quotations, structural_ranges

if TYPE_CHECKING:
    from spacy.tokens import Doc, Token

NEGATIONS = word_set("""
    no not n't never none nothing nobody nowhere neither nor without cannot hardly scarcely barely non
    """)
# The entity recogniser misses many of these.
MEASURES = word_set("""
    once twice thrice half quarter double triple dozen dozens hundreds thousands millions billions percent per
    hourly daily nightly weekly monthly quarterly yearly annually today tonight tomorrow yesterday
    """)
# And it misses rare names, which a capital inside a sentence gives away.
INNER_CAPITAL = re.compile(r"(?<=[a-z,] )[A-Z]\w*")


def lock(locked: bytearray, ranges: Iterable[Range]) -> None:
    for start, end in ranges:
        locked[start:end] = b"\1" * (end - start)


def lock_structure(text: str) -> bytearray:
    """Code, markup, maths, addresses and quotations: all that can be found without a parser."""
    locked = bytearray(len(text))
    lock(locked, structural_ranges(text))
    lock(locked, list(quotations(text, locked)))
    lock(locked, (match.span() for match in INNER_CAPITAL.finditer(text)))
    return locked


def lock_words(locked: bytearray, form: Canonical, doc: "Doc", terms: re.Pattern[str] | None) -> None:
    """Add names, numbers, units, dates, negation, sentences in other languages and the user's terms."""
    lock(locked, (form.original(*found) for found in word_ranges(form.text, doc, terms)))


def word_ranges(text: str, doc: "Doc", terms: re.Pattern[str] | None) -> Iterator[Range]:
    yield from ((entity.start_char, entity.end_char) for entity in doc.ents)
    yield from ((token.idx, token.idx + len(token)) for token in doc if states_a_fact(token))
    for sentence in doc.sents:
        if foreign(text[sentence.start_char : sentence.end_char]):
            yield sentence.start_char, sentence.end_char
    if terms:
        yield from (match.span(1) for match in terms.finditer(text))


def states_a_fact(token: "Token") -> bool:
    if token.pos_ in ("PROPN", "NUM") or token.dep_ in ("neg", "quantmod") or token.like_num:
        return True
    if token.lower_ in NEGATIONS or token.lower_ in MEASURES:
        return True
    is_unit = token.i > 0 and token.pos_ == "NOUN"
    return is_unit and (token.nbor(-1).like_num or token.nbor(-1).lower_ == "per")


def term_pattern(terms: Sequence[str]) -> re.Pattern[str] | None:
    """Matches in canonical text, where a line wrap is a space. The look-ahead finds overlapping terms."""
    forms = {tuple(canonical(term).text.split()) for term in terms} - {()}
    phrases = sorted((r"[ *_]+".join(map(re.escape, words)) for words in forms), key=len, reverse=True)
    return re.compile(rf"(?<![^\W_])(?=({'|'.join(phrases)})(?![^\W_]))", re.IGNORECASE) if phrases else None
