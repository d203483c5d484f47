"""Substitutes that the `dependency` scheme refuses, however well the paraphraser scores them."""

import re
from collections import defaultdict
from difflib import get_close_matches
from functools import cache, lru_cache
from importlib.resources import files
from typing import TYPE_CHECKING

from .editing import article
from .language import word_set
from .positions import FIXED, classifying
from .protection import MEASURES

if TYPE_CHECKING:
    from spacy.tokens import Token

NEGATING = re.compile(
    r"(?:un|non|dis|mis|anti)[a-z]{4}|in(?:ac|ad|ap|cor|comp|cons|dir|eff|suf|val|vis)|imposs|.+less"
)
INFLECTION = re.compile(r"(?:ing|ed|es|ly|s)$")
# How many tokens away a word still reads as said twice.
ECHO = 6
# Closeness, on the scale of a cosine: of a function word's stand-ins.
SAME, NEAR = 0.6, 0.25
IRREGULAR = {
    form: forms.split("/")[0]
    for forms in word_set("""
        become/became begin/began/begun break/broke/broken bring/brought build/built buy/bought catch/caught
        choose/chose/chosen come/came deal/dealt draw/drew/drawn drink/drank/drunk drive/drove eat/ate/eaten
        fall/fell/fallen feed/fed feel/felt fight/fought find/found fly/flew/flown forget/forgot/forgotten
        freeze/froze/frozen get/got/gotten give/gave/given go/went/gone grow/grew/grown hear/heard
        hide/hid/hidden hold/held keep/kept know/knew/known lead/led leave/left lend/lent live/life
        lose/lost/loss make/made mean/meant meet/met pay/paid rise/rose/risen run/ran say/said see/saw/seen
        seek/sought sell/sold/sale send/sent sing/sang/sung sit/sat sleep/slept speak/spoke/spoken
        spend/spent stand/stood steal/stole/stolen take/took/taken teach/taught tell/told think/thought
        throw/threw/thrown wear/wore/worn win/won write/wrote/written
        """)
    for form in forms.split("/")
}


def lines(name: str) -> list[str]:
    text = (files(__package__) / "data" / name).read_text()
    return [line for line in text.splitlines() if not line.startswith("#")]


@lru_cache(maxsize=1 << 16)
def stem(word: str) -> str:
    """The same for "stop", "stops" and "stopped". It need not be a word."""
    word = IRREGULAR.get(word, word)
    base = INFLECTION.sub("", word)
    return re.sub(r"(.)\1$|[eiy]$", r"\1", base if len(base) > 2 else word)


@cache
def contrasts() -> tuple[dict[str, set[str]], dict[str, set[str]]]:
    """By stem: the stems that it must not become, and for some the only ones that it may."""
    barred: dict[str, set[str]] = defaultdict(set)
    confined: dict[str, set[str]] = defaultdict(set)
    for line in lines("contrasts.txt"):
        sides = [set(map(stem, side.split())) for side in line.lstrip("!").split("|")]
        for side in sides:
            for word in side:
                if line.startswith("!"):
                    confined[word] |= side
                else:
                    barred[word] |= set().union(*sides) - side
    return dict(barred), dict(confined)


def opposed(old: str, new: str) -> bool:
    if bool(NEGATING.match(old)) != bool(NEGATING.match(new)):
        return True
    (barred, confined), old, new = contrasts(), stem(old), stem(new)
    return new in barred.get(old, ()) or (
        (old in confined or new in confined) and new not in confined.get(old, ())
    )


def related(old: str, new: str) -> bool:
    """Forms of one word: an inflection, a misspelling, a translation, or the word with a prefix."""
    shorter, longer = sorted((stem(old), stem(new)), key=len)
    if longer.startswith(shorter[:5]) or (len(shorter) > 3 and shorter in longer):
        return True
    return bool(get_close_matches(old, [new], cutoff=0.85))


@cache
def stand_ins() -> dict[tuple[str, ...], dict[str, float]]:
    table = {}
    for line in lines("function_words.txt"):
        key, _, words = line.partition(":")
        same, _, near = words.partition("|")
        table[tuple(key.split())] = dict.fromkeys(same.split(), SAME) | dict.fromkeys(near.split(), NEAR)
    return table


def is_function_word(token: "Token") -> bool:
    return (token.dep_, token.lower_) in stand_ins()


def closeness(token: "Token", word: str, cosine: float) -> float | None:
    """How near `word` is to the token's meaning, on the scale of a cosine. None if it is no stand-in."""
    # For function words embeddings say little: "in" is nearer to "on" than to "within".
    table = stand_ins().get((token.dep_, token.lower_))
    return cosine if table is None else table.get(word)


def permitted(token: "Token", word: str) -> bool:
    old = token.lower_
    if is_function_word(token):
        beside = {other.lower_ for other in token.doc[max(0, token.i - 1) : token.i + 2]}
        return word not in beside and fits(token, word)
    if word in FIXED or word in MEASURES or token.vocab[word].like_num:
        return False
    if (token.pos_ != "VERB" and classifying(word)) or opposed(old, word) or related(old, word):
        return False
    near = token.doc[max(0, token.i - ECHO) : token.i + ECHO + 1]
    return all(stem(other.lower_) != stem(word) for other in near)


def fits(token: "Token", word: str) -> bool:
    """A determiner agrees with its noun in number, and "a" with the next sound."""
    if token.dep_ != "det":
        return True
    if word in ("a", "an") and word != article(token.doc[min(token.i + 1, len(token.doc) - 1)].text):
        return False
    return word == "the" or (word in ("these", "those")) == (token.head.tag_ in ("NNS", "NNPS"))
