"""The grammatical conditions that a line of the lexicon can name among its guards."""

import re
from collections.abc import Callable
from functools import cache
from typing import TYPE_CHECKING

from .lexicon import load_lexicon

if TYPE_CHECKING:
    from spacy.tokens import Span, Token

SUBJECTS = ("nsubj", "nsubjpass", "expl")
ALWAYS_PASSIVE = {"based", "believed", "called", "considered", "designed", "known", "located", "recommended"}
PERSONS = re.compile(
    "(?:person|people|individual|m[ae]n|wom[ae]n|child|children|adult|patient|student|user|doctor|provider|worker"
    "|employee|member|citizen|customer|player|parent|friend|teacher|professional|expert|leader|officer|official"
    "|lawyer|attorney|judge|juror|defendant|victim|offender|criminal|owner|investor|driver|kid|guy|voter|author"
    "|researcher|consumer|resident|soldier|witness|nurse|baby|babies|girl|boy|client|employer|actor|athlete|fan"
    r"|folk|human|other|teen|mother|father|manager|developer|engineer|reader|writer|\w+ist|\w+ian)(?:e?s)?"
)


def has(token: "Token", *labels: str) -> bool:
    return any(child.dep_ in labels for child in token.children)


def is_perfect(verb: "Token") -> bool:
    helpers = (child.lower_ for child in verb.children if child.dep_ == "aux")
    return any(helper in ("has", "have", "had", "having", "'ve") for helper in helpers)


def words_before(span: "Span") -> set[str]:
    return {token.lower_ for token in span.doc[span.sent.start : span.start]}


def words_after(span: "Span") -> set[str]:
    return {token.lower_ for token in span.doc[span.end : span.sent.end]}


def is_subject_and_verb(span: "Span") -> bool:
    """A verb contracts only with its own subject, and with more to come. And 's may stand for "has"."""
    subject, verb = span[0], span[-1]
    if subject.dep_ not in SUBJECTS or subject.head not in (verb, verb.head):
        return False
    if verb.dep_ not in ("aux", "auxpass"):
        return any(
            word.dep_ in ("acomp", "attr", "ccomp", "xcomp") or word.i == span.end for word in verb.rights
        )
    main = verb.head
    is_plain = (
        verb.lower_ != "'s" or main.tag_ == "VBG" or main.lower_ in ALWAYS_PASSIVE or has(main, "agent")
    )
    return is_plain and "been" not in span.doc[span.end : main.i + 1].text


def is_relative(span: "Span") -> bool:
    """Of a thing, for a person is never "which"."""
    word, verb = span[0], span[0].head
    antecedents = (word.nbor(-1), verb.head) if verb.dep_ == "relcl" else (word.nbor(-1),)
    is_thing = all(noun.pos_ == "NOUN" and not PERSONS.fullmatch(noun.lower_) for noun in antecedents)
    return is_thing and word.tag_ == "WDT" and word.dep_ in SUBJECTS


def gives_reason(span: "Span") -> bool:
    """Where "since" cannot be read as a time, and the reason is not the point of a question or a denial."""
    verb, main = span[0].head, span[0].head.head
    timeless = verb.tag_ != "VBD" and not is_perfect(main)
    stressed = has(main, "neg") or "?" in words_after(span) or main.lower_.startswith(("happen", "occur"))
    return span[0].dep_ == "mark" and verb.dep_ == "advcl" and timeless and not stressed


def is_contrast(span: "Span") -> bool:
    """Before a state "while" means "although", and before an action it may mean "during"."""
    word, verb = span[-1], span[-1].head
    if word.dep_ != "mark" or verb.tag_ == "VBG":
        return False
    if word.lower_ != "while":
        return True
    if span.start > span.sent.start + 3 and verb.i < verb.head.i:
        return False  # "in the second place, while ..." concedes, which "whereas" cannot
    is_state = verb.pos_ == "AUX" or has(verb, "aux", "neg") or verb.lower_ in ("has", "have")
    is_habit = verb.tag_ in ("VBZ", "VBP", "VBN") and "you" not in words_after(span)
    return has(verb.head, *SUBJECTS) and (is_state or is_habit)


def gives_examples(span: "Span") -> bool:
    """Elsewhere "like" compares, or is a verb."""
    word = span[-1]
    if word.lower_ != "like":
        return True
    lists = any(child.dep_ in ("pobj", "pcomp") and has(child, "conj") for child in word.children)
    one_of_many = word.head.tag_ == "NNS" and word.nbor().lower_ not in ("a", "an")
    return word.dep_ == "prep" and word.head.pos_ == "NOUN" and (lists or one_of_many)


def takes_plural(span: "Span") -> bool:
    """So that "there is a variety of" never becomes "there is various"."""
    head = span.root if span.root.pos_ == "NOUN" else span.root.head
    verbs = (
        [head.head, *head.head.lefts]
        if head.dep_ in SUBJECTS
        else span.doc[max(span.start - 2, 0) : span.start]
    )
    is_singular = any(verb.lower_ in ("is", "was", "'s", "be", "been") for verb in verbs)
    is_singular |= head.dep_ in SUBJECTS and any(verb.tag_ == "VBZ" for verb in verbs)
    return not is_singular and any(token.tag_ == "NNS" for token in span.doc[span.end : span.end + 4])


def points_back(span: "Span") -> bool:
    """Only what takes up something just said is as well "that" as "this"."""
    word = span[0]
    announces = words_after(span) & {":", "following", "below", "here", "?"}
    phrase = word.head if word.dep_ == "det" else word
    picks_out = word.lower_ in ("that", "those") and has(phrase, "relcl", "acl", *["prep"] * (phrase == word))
    is_demonstrative = word.tag_ == "DT" and word.dep_ in ("det", *SUBJECTS)
    follows_a_sentence = span.sent.start > 0 and not word.nbor(-1).text.endswith(":")
    return follows_a_sentence and is_demonstrative and not announces and not picks_out


def stands_alone(span: "Span") -> bool:
    """A "this" or "that" with no noun, which takes up the sentence before."""
    return span.sent.start > 0 and span[0].dep_ in ("pobj", "dobj") and ":" not in words_after(span)


def is_countable(span: "Span") -> bool:
    noun = span[0].head
    return noun.tag_ == "NNS" or any(child.lower_ in ("a", "an") for child in noun.lefts)


def is_no_correction(span: "Span") -> bool:
    """In "it is not this, but it is that", "but" corrects, which "yet" cannot."""
    following = span.doc[span.end]
    is_new_claim = following.dep_ in SUBJECTS and following.head.pos_ != "AUX"
    return is_new_claim or not words_before(span) & {"not", "n't"}


def is_result(span: "Span") -> bool:
    verb = span[-1]
    return verb.dep_ == "advcl" and verb.head.i < span.start and not words_before(span) & {"thus", "thereby"}


def takes_infinitive(span: "Span") -> bool:
    clauses = (child for child in span[0].children if child.dep_ in ("ccomp", "xcomp"))
    return any(word.tag_ == "TO" for clause in clauses for word in clause.lefts)


@cache
def _wholes() -> frozenset[str]:
    return frozenset(load_lexicon().classes["@whole"].split("|"))


CONSTRUCTIONS: dict[str, Callable[["Span"], bool]] = {
    "affirmed": is_no_correction,
    "anaphor": points_back,
    "backward": stands_alone,
    "cause": lambda span: (
        span.root.head.pos_ in ("VERB", "AUX", "ADJ") and span.root.dep_ in ("prep", "advmod")
    ),
    "clause": lambda span: any(has(word, "ccomp") for word in span),
    "contrast": is_contrast,
    "countable": is_countable,
    "defines": lambda span: not any(PERSONS.fullmatch(word.lower_) for word in span[0].lefts),
    "examples": gives_examples,
    "infinitive": lambda span: span.doc[span.end].tag_ == "VB" and span.doc[span.end].head == span[0],
    "listing": lambda span: span.sent.root.tag_ != "VBD",
    "nominal": lambda span: span.doc[span.end].pos_ in ("DET", "PRON", "ADJ", "NOUN", "PROPN", "NUM"),
    "noobject": lambda span: not has(span[0], "dobj", "auxpass"),
    "object": lambda span: any(has(word, "dobj", "pobj") for word in span) or span[0].tag_ == "VBN",
    "opening": lambda span: bool(span[0].is_sent_start) and "?" not in words_after(span),
    "partitive": lambda span: span[0].nbor(-1).dep_ != "preconj" and span[-1].head.pos_ == "NOUN",
    "passive": lambda span: has(span[0], "auxpass") or (span[0].tag_ == "VBN" and not is_perfect(span[0])),
    "perfect": lambda span: span[-1].dep_ == "aux",
    "place": lambda span: any(child.lower_ in _wholes() for child in span[0].children),
    "plural": takes_plural,
    "plurals": lambda span: span[0].nbor(-1).tag_ == "NNS",
    "predicate": lambda span: has(span[0], "oprd", "acomp", "xcomp") and not has(span[0], "dobj"),
    "preposition": lambda span: span.root.dep_ == "prep" and has(span.root, "pobj"),
    "purpose": lambda span: len(span) > 1 or span[0].head.dep_ == "advcl",
    "question": lambda span: span[0].head.dep_ == "ccomp" and "or" not in words_after(span),
    "reason": gives_reason,
    "relative": is_relative,
    "result": is_result,
    "subject": is_subject_and_verb,
    "toinf": takes_infinitive,
}
