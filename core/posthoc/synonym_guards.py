"""Whether a lexicon word is used here in the sense and the construction that its set was written for.

Nothing here is part of the format: a guard only keeps the marker from an edit.
"""

import re
from collections import Counter
from functools import cache, cached_property
from itertools import pairwise
from typing import TYPE_CHECKING, NamedTuple

from .lexicon import Entry, Form, data_lines
from .synonym_constructions import CONSTRUCTIONS, has, is_perfect

if TYPE_CHECKING:
    from spacy.tokens import Doc, Span, Token

PARTS_OF_SPEECH = {"adjective": {"ADJ"}, "adverb": {"ADV"}, "noun": {"NOUN"}, "verb": {"VERB", "AUX"}}
VERB_SLOTS = {"VB": "base", "VBP": "base", "VBZ": "s", "VBD": "past", "VBN": "participle", "VBG": "ing"}
COMPLEMENTS = {"ccomp", "xcomp", "dative", "oprd", "acomp", "attr", "prt"}
NAMING = {
    "word",
    "words",
    "term",
    "terms",
    "phrase",
    "verb",
    "adjective",
    "adverb",
    "noun",
    "called",
    "termed",
}
NEAR, ECHO = 3, 8
"""How many tokens away a word counts as near, and as an echo."""


class Guards(NamedTuple):
    flags: frozenset[str]
    not_near: frozenset[str]
    not_in_sentence: frozenset[str]
    not_in_text: frozenset[str]


@cache
def parse_guards(line: str) -> Guards:
    parts: dict[str, set[str]] = {"": set(), "-": set(), "--": set(), "~": set()}
    for guard in line.lower().split():
        words = guard.lstrip("-~")
        parts[guard.removesuffix(words)].update(words.replace("_", " ").split("|"))
    return Guards(*map(frozenset, parts.values()))


@cache
def fixed_terms() -> frozenset[str]:
    return frozenset(term for line in data_lines("fixed-terms.txt") for term in line.split(", "))


def phrases(tokens: "Span | Doc") -> set[str]:
    """Runs of up to three tokens."""
    words = [token.lower_ for token in tokens]
    return {" ".join(words[at : at + size]) for size in (1, 2, 3) for at in range(len(words))}


def around(span: "Span", reach: int) -> set[str]:
    doc, sentence = span.doc, span.sent
    before = doc[max(sentence.start, span.start - reach) : span.start]
    return phrases(before) | phrases(doc[span.end : min(sentence.end, span.end + reach)])


def near(span: "Span") -> set[str]:
    """The words beside the span, and those that govern it or depend on it, wherever they stand."""
    head = span.root.head
    family = [child for word in span for child in word.children]
    family += [child for word in family if word.dep_ in ("prep", "agent") for child in word.children]
    family += [word for relative in family for word in relative.conjuncts]
    if head.pos_ == "AUX":
        family += [word for word in head.lefts if word.dep_ in ("nsubj", "neg")]
    if span.root.dep_ in ("relcl", "pobj"):
        family.append(head.head)
    return around(span, NEAR) | {word.lower_ for word in (head, *family) if word not in span}


def is_plain(span: "Span", kind: str, flags: frozenset[str]) -> bool:
    """The expected part of speech, with no complement or compound that the other members may not share."""
    word = span[-1] if kind == "noun" else span[0]
    if len(span) == 1 and "anytag" not in flags and word.pos_ not in PARTS_OF_SPEECH[kind]:
        return False
    if kind == "verb":
        # The parser takes the "to" of "give support to" for an indirect object, which any verb may have.
        complements = {
            c.dep_ for c in word.rights if c not in span and c.lower_ not in ("to", "for")
        } & COMPLEMENTS
        shared = "frames" in flags and not complements & {"prt", "dative"}
        return word.tag_ in VERB_SLOTS and word.dep_ != "amod" and (shared or not complements)
    if kind == "noun":
        is_modifier = word.dep_ == "compound" and "anytag" not in flags  # as "difficulty breathing" is parsed
        return not is_modifier and ("compound" in flags or not has(word, "compound"))
    if kind == "adjective":
        is_participle = word.pos_ == "VERB" and has(word, "dobj", "agent")
        return not is_participle and ("frames" in flags or not has(word, "prep", "xcomp", "ccomp"))
    return True


def verb_slot(verb: "Token") -> str:
    """The tagger takes "become" and "put" for participles more often than a helping verb bears out."""
    slot = VERB_SLOTS[verb.tag_]
    is_helped = has(verb, "aux") and not (is_perfect(verb) or has(verb, "auxpass"))
    return "base" if slot == "participle" and is_helped else slot


def is_listed_term(span: "Span") -> bool:
    for before, after in ((1, 0), (0, 1), (2, 0), (1, 1), (0, 2)):
        words = span.doc[max(span.start - before, 0) : span.end + after].text.lower()
        if words in fixed_terms() or words.removesuffix("s") in fixed_terms():
            return True
    return False


def is_echo(span: "Span", form: Form, word: str) -> bool:
    """A substitute that stands nearby would give "safe and safe", or erase a distinction."""
    return form.entry.kind != "phrase" and word in around(span, ECHO)


def is_written(entry: Entry, member: int) -> bool:
    """A starred member is narrower than the others: they can stand for it, but it cannot for them."""
    return f"{entry.members[member]}*" not in parse_guards(entry.guards).flags


class Usage:
    """One parsed text's answers."""

    def __init__(self, doc: "Doc") -> None:
        self.doc = doc

    @cached_property
    def _topics(self) -> set[str]:
        return phrases(self.doc)

    @cached_property
    def _pairs(self) -> Counter[tuple[int, int]]:
        return Counter((first.lower, second.lower) for first, second in pairwise(self.doc))

    def objection(self, span: "Span", form: Form) -> str | None:
        """The name of the first guard that keeps these words as they are."""
        kind, guards = form.entry.kind, parse_guards(form.entry.guards)
        flags = guards.flags
        if kind != "phrase" and not is_plain(span, kind, flags):
            return "grammar"
        if failed := [flag for flag in flags & CONSTRUCTIONS.keys() if not CONSTRUCTIONS[flag](span)]:
            return min(failed)
        if is_listed_term(span) or (kind in ("adjective", "noun") and self._is_own_term(span[-1], flags)):
            return "term"
        banned = guards.not_near.union(filter(None, form.entry.limits.not_near.split("|")))
        if banned and banned & near(span):
            return "neighbours"
        if guards.not_in_sentence and guards.not_in_sentence & around(span, len(span.sent)):
            return "sentence"
        return "topic" if guards.not_in_text and guards.not_in_text & self._topics else None

    def _is_own_term(self, word: "Token", flags: frozenset[str]) -> bool:
        """A term of the text's own: one that it names, abbreviates or keeps repeating."""
        doc = self.doc
        noun = word.head if word.dep_ == "amod" and word.head.i > word.i else word
        previous = doc[max(word.i - 1, 0)]
        lead = doc[max(noun.left_edge.i - 3, 0) : noun.left_edge.i].text
        if previous.lower_ in NAMING or lead.endswith(("known as", "called", "referred to as")):
            return True
        if re.match(r"\([A-Z]{2}", doc[noun.i + 1 : noun.i + 3].text):
            return True
        first, second = (previous, word) if noun == word else (word, word.nbor())
        is_compound = {first.pos_, second.pos_} <= {"NOUN", "ADJ"}
        return is_compound and "free" not in flags and self._pairs[first.lower, second.lower] > 2
