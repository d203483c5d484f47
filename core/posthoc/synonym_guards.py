"""Whether a lexicon word is used here in the sense and the construction that its set was written for.

Nothing here is part of the format: a guard only keeps the marker from an edit.
"""

import re
from collections import Counter
from collections.abc import Callable
from functools import cache, cached_property
from itertools import pairwise
from typing import TYPE_CHECKING, NamedTuple

from .lexicon import Form, data_lines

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
PERSONS = re.compile(
    "(?:person|people|individual|m[ae]n|wom[ae]n|child|children|adult|patient|student|user|doctor|provider|worker|"
    "employee|member|citizen|customer|player|parent|friend|teacher|professional|expert|leader|officer|official|"
    "lawyer|attorney|judge|juror|defendant|victim|offender|criminal|owner|investor|driver|kid|guy|voter|author|"
    r"researcher|consumer|resident|soldier|witness|nurse|baby|babies|those|\w+ist|\w+ian|\w*body|\w*one)(?:e?s)?"
)
NEAR = 3


class Guards(NamedTuple):
    flags: frozenset[str]
    needed: frozenset[str]
    not_near: frozenset[str]
    not_in_sentence: frozenset[str]
    not_in_text: frozenset[str]


@cache
def parse_guards(line: str) -> Guards:
    parts: dict[str, set[str]] = {"": set(), "+": set(), "-": set(), "--": set(), "~": set()}
    for guard in line.lower().split():
        words = guard.lstrip("+-~")
        parts[guard.removesuffix(words)].update(words.replace("_", " ").split("|"))
    return Guards(*map(frozenset, parts.values()))


@cache
def fixed_terms() -> frozenset[str]:
    return frozenset(term for line in data_lines("fixed-terms.txt") for term in line.split(", "))


def phrases(tokens: "Span | Doc") -> set[str]:
    """Runs of up to three words."""
    words = [token.lower_ for token in tokens]
    return {" ".join(words[at : at + size]) for size in (1, 2, 3) for at in range(len(words))}


def has(token: "Token", *labels: str) -> bool:
    return any(child.dep_ in labels for child in token.children)


def is_subject(span: "Span") -> bool:
    """ "It is" contracts only as subject and verb with more to come, and "it's" may be "it has"."""
    subject, verb = span[0], span[-1]
    if subject.dep_ not in ("nsubj", "nsubjpass", "expl") or subject.head not in (verb, verb.head):
        return False
    if verb.dep_ in ("aux", "auxpass"):
        return verb.head.tag_ == "VBG" or (verb.dep_ == "auxpass" and not has(verb.head, "dobj"))
    return any(child.dep_ in ("acomp", "attr", "ccomp", "xcomp") for child in verb.rights)


def is_relative(span: "Span") -> bool:
    """Of a thing: a person is never "which"."""
    verb = span[0].head
    antecedents = (verb.head, span[0].nbor(-1))
    is_thing = all(word.pos_ == "NOUN" and not PERSONS.fullmatch(word.lower_) for word in antecedents)
    return (
        span[0].tag_ == "WDT" and span[0].dep_ in ("nsubj", "nsubjpass") and verb.dep_ == "relcl" and is_thing
    )


def is_perfect(verb: "Token") -> bool:
    return any(
        child.dep_ == "aux" and child.lower_ in ("has", "have", "had", "'ve") for child in verb.children
    )


def gives_reason(span: "Span") -> bool:
    """ "Since" must not be read as a time, and cannot be the point of a question or a denial."""
    verb, main = span[0].head, span[0].head.head
    timeless = verb.tag_ != "VBD" and not is_perfect(main)
    stressed = has(main, "neg") or span.sent.text.endswith("?") or main.lower_.startswith(("happen", "occur"))
    return span[0].dep_ == "mark" and verb.dep_ == "advcl" and timeless and not stressed


def is_contrast(span: "Span") -> bool:
    """ "While" means "although" before a state, and may mean "during" before an action."""
    verb = span[0].head
    helpers = {child.tag_ for child in verb.children if child.dep_ == "aux"}
    is_state = verb.pos_ == "AUX" or "MD" in helpers or has(verb, "neg") or verb.lower_ in ("has", "have")
    is_habit = verb.tag_ in ("VBZ", "VBP", "VBN") and has(verb.head, "nsubj", "nsubjpass")
    if span[0].lower_ != "while":
        return span[0].dep_ == "mark" and verb.tag_ != "VBG"
    addressed = any(token.lower_ == "you" for token in span.sent)
    return (
        span[0].dep_ == "mark"
        and has(verb.head, "nsubj", "nsubjpass", "expl")
        and (is_state or (is_habit and not addressed))
    )


def gives_examples(span: "Span") -> bool:
    """ "Like" may also compare, or be a verb."""
    word = span[-1]
    if word.lower_ != "like":
        return True
    objects = [child for child in word.children if child.dep_ in ("pobj", "pcomp")]
    lists = any(has(thing, "conj") for thing in objects)
    is_simile = word.nbor().lower_ in ("a", "an") and not lists
    return (
        word.dep_ == "prep"
        and word.head.pos_ == "NOUN"
        and (lists or word.head.tag_ == "NNS")
        and not is_simile
    )


def is_cause_of_verb(span: "Span") -> bool:
    return span.root.head.pos_ in ("VERB", "AUX", "ADJ") and span.root.dep_ in ("prep", "advmod")


def takes_plural(span: "Span") -> bool:
    """ "There is a variety of" cannot become "there is various"."""
    before = {token.lower_ for token in span.doc[max(span.start - 2, 0) : span.start]}
    head = span.root if span.root.pos_ == "NOUN" else span.root.head
    singular_verb = head.dep_.startswith("nsubj") and any(
        verb.tag_ == "VBZ" or verb.lower_ == "was" for verb in (head.head, *head.head.lefts)
    )
    nouns = span.doc[span.end : span.end + 4]
    return not (before & {"is", "was", "'s", "be", "been"} or singular_verb) and any(
        t.tag_ == "NNS" for t in nouns
    )


CONSTRUCTIONS: dict[str, Callable[["Span"], bool]] = {
    "subject": is_subject,
    "relative": is_relative,
    "reason": gives_reason,
    "contrast": is_contrast,
    "examples": gives_examples,
    "cause": is_cause_of_verb,
    "plural": takes_plural,
    "opening": lambda span: bool(span[0].is_sent_start) and not span.sent.text.endswith("?"),
    "listing": lambda span: span.sent.root.tag_ != "VBD",
    "clause": lambda span: any(has(word, "ccomp") for word in span),
    "object": lambda span: any(has(word, "dobj", "pobj") for word in span) or span[0].tag_ == "VBN",
    "noobject": lambda span: not has(span[0], "dobj", "auxpass"),
    "passive": lambda span: (span[0].tag_ == "VBN" and not is_perfect(span[0])) or has(span[0], "auxpass"),
    "toinf": lambda span: any(
        child.dep_ in ("ccomp", "xcomp") and any(word.tag_ == "TO" for word in child.lefts)
        for child in span[0].children
    ),
}
FLAGS = {*CONSTRUCTIONS, "free", "anytag", "frames", "compound", "late"}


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
        if f"{form.entry.members[form.member]}*" in flags:
            return "kept"
        if kind != "phrase" and not self._is_plain(span, kind, flags):
            return "grammar"
        if failed := [flag for flag in flags if flag in CONSTRUCTIONS and not CONSTRUCTIONS[flag](span)]:
            return min(failed)
        if self._is_term(span, kind, flags):
            return "term"
        if guards.needed or guards.not_near:
            near = self._near(span)
            if near & guards.not_near or (guards.needed and not near & guards.needed):
                return "neighbours"
        if guards.not_in_sentence and guards.not_in_sentence & self._around(span, len(span.sent)):
            return "sentence"
        return "topic" if guards.not_in_text and guards.not_in_text & self._topics else None

    def echoes(self, span: "Span", substitute: str) -> bool:
        """Whether the edit would give "safe and safe", or erase a distinction that the sentence draws."""
        return substitute in self._around(span, 8)

    def _around(self, span: "Span", reach: int) -> set[str]:
        sentence = span.sent
        before = self.doc[max(sentence.start, span.start - reach) : span.start]
        return phrases(before) | phrases(self.doc[span.end : min(sentence.end, span.end + reach)])

    def _near(self, span: "Span") -> set[str]:
        """The words beside the span, and those that govern it or depend on it, wherever they stand."""
        family = [span.root.head, *(child for word in span for child in word.children)]
        family += [child for word in family[1:] if word.dep_ in ("prep", "agent") for child in word.children]
        family += [word for relative in family[1:] for word in relative.conjuncts]
        if span.root.head.pos_ == "AUX":
            family += [word for word in span.root.head.lefts if word.dep_ in ("nsubj", "neg")]
        if span.root.dep_ == "relcl" or span.root.dep_ == "pobj":
            family.append(span.root.head.head)
        return self._around(span, NEAR) | {word.lower_ for word in family if word not in span}

    def _is_plain(self, span: "Span", kind: str, flags: frozenset[str]) -> bool:
        word = span[-1] if kind == "noun" else span[0]
        if len(span) == 1 and "anytag" not in flags and word.pos_ not in PARTS_OF_SPEECH[kind]:
            return False
        if kind == "verb":
            complements = {child.dep_ for child in word.children if child not in span} & COMPLEMENTS
            shared = "frames" in flags and not complements & {"prt", "dative"}
            return word.tag_ in VERB_SLOTS and word.dep_ != "amod" and (shared or not complements)
        if kind == "noun":
            return word.dep_ != "compound" and ("compound" in flags or not has(word, "compound"))
        if kind == "adjective":
            is_participle = word.pos_ == "VERB" and has(word, "dobj", "agent")
            return not is_participle and ("frames" in flags or not has(word, "prep", "xcomp", "ccomp"))
        return True

    def _is_term(self, span: "Span", kind: str, flags: frozenset[str]) -> bool:
        """A term of art: one that is listed, or that the text names, abbreviates or keeps repeating."""
        doc, start, end = self.doc, span.start, span.end
        for low, high in (
            (start - 1, end),
            (start, end + 1),
            (start - 2, end),
            (start - 1, end + 1),
            (start, end + 2),
        ):
            words = doc[max(low, 0) : high].text.lower()
            if words in fixed_terms() or words.removesuffix("s") in fixed_terms():
                return True
        if start and doc[start - 1].lower_ in NAMING and kind in ("adjective", "noun"):
            return True
        if kind not in ("adjective", "noun"):
            return False
        word = span[-1]
        noun = word.head if word.dep_ == "amod" and word.head.i > word.i else word
        is_abbreviated = re.match(r"\([A-Z]{2}", doc[noun.i + 1 : noun.i + 3].text)
        is_named = doc[max(noun.left_edge.i - 2, 0) : noun.left_edge.i].text.endswith(("known as", "called"))
        partner = word.nbor() if noun is not word else doc[max(start - 1, 0)]
        pair = (word.lower, partner.lower) if noun is not word else (partner.lower, word.lower)
        is_repeated = "free" not in flags and partner.pos_ in ("NOUN", "ADJ") and self._pairs[pair] > 2
        return bool(is_abbreviated or is_named or is_repeated)
