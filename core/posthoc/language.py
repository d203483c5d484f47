"""Telling English from other languages by their commonest words."""

import re

WORD = re.compile(r"[^\W\d_]+")


def word_set(words: str) -> frozenset[str]:
    return frozenset(words.split())


# Neither list has a word that is common on the other side ("a", "in", "die", "was", "on", "as").
ENGLISH = word_set("""
    the of and to is that it for with are be this by from or at not you your can have has they their which
    but we our if when there these its were been would should may more than what how about into such other
    she his her him them who will all some many most also each after before between because while through
    """)
OTHER = word_set("""
    der das und ist nicht ein eine mit sich auf für von zu dem auch werden wird sind ich sie wir
    le les des est une et dans pour que qui pas sur avec ce cette du au aux nous vous je il elle sont
    el los las una por para del se es como pero más está são não uma em os che di della sono gli è
    het een van niet zijn voor och att det är på som ikke og się nie jest yang dan ve bir
    """)


def is_english(words: list[str]) -> bool:
    english, other = counts(words)
    return english > other and english >= 0.08 * len(words)


def foreign(sentence: str) -> bool:
    """Only on evidence, since an English title or list item may have no common word at all."""
    english, other = counts(WORD.findall(sentence))
    return other > english or other_script(sentence)


def other_script(text: str) -> bool:
    letters = "".join(WORD.findall(text))
    return 2 * len(letters.encode("ascii", "ignore")) < len(letters)


def counts(words: list[str]) -> tuple[int, int]:
    lower = [word.lower() for word in words]
    return sum(word in ENGLISH for word in lower), sum(word in OTHER for word in lower)
