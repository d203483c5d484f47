"""A sentence's keywords: its entities, then its nouns in the order of their YAKE scores.

The features are those of Campos et al., "YAKE! Keyword extraction from single documents using multiple local
features" (2020), for single words and a window of one. Each sentence is a document of its own, so that its
keywords are the same in any excerpt. Everything here is part of the `dependency` format.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import pairwise
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from spacy.tokens import Token

NOUNS = ("NOUN", "PROPN")
# These stand in for "not a stop word": a library's list could change, and the tagger's weights cannot.
CONTENT = (*NOUNS, "VERB", "ADJ", "ADV")
# YAKE's position feature for a word whose median sentence is the first.
POSITION = math.log(math.log(3))


def keywords(sentence: Sequence["Token"]) -> list["Token"]:
    """At most half of the sentence's words."""
    words = [token for token in sentence if token.pos_ not in ("PUNCT", "SPACE")]
    entities = [token for token in words if token.ent_type]
    nouns = [token for token in words if not token.ent_type and token.pos_ in NOUNS and len(token) > 2]
    if nouns:
        scores = yake(words)
        nouns.sort(key=lambda token: scores[token.lower_])
    return (entities + nouns)[: len(words) // 2]


def yake(words: Sequence["Token"]) -> dict[str, float]:
    """A score for each content word. The lowest is the most telling."""
    counts = Counter(token.lower_ for token in words)
    terms = {token.lower_: counts[token.lower_] for token in words if token.pos_ in CONTENT}
    mean = sum(terms.values()) / len(terms)
    deviation = math.sqrt(sum((count - mean) ** 2 for count in terms.values()) / len(terms))
    most = max(counts.values())
    acronyms = Counter(token.lower_ for token in words if token.text.isupper())
    capitals = Counter(token.lower_ for token in words[1:] if token.text.istitle())
    left, right = defaultdict(list), defaultdict(list)
    for first, second in pairwise(words):
        if first.i + 1 == second.i:
            right[first.lower_].append(second.lower_)
            left[second.lower_].append(first.lower_)

    scores = {}
    for term, count in terms.items():
        casing = max(acronyms[term], capitals[term]) / (1 + math.log(count))
        frequency = count / (mean + deviation)
        relatedness = 1 + (variety(left[term]) + variety(right[term])) * count / most
        spread = 1  # the share of sentences that hold the word
        # Rounded, so that the last bit of a platform's logarithm cannot break a tie.
        scores[term] = round(relatedness * POSITION / (casing + (frequency + spread) / relatedness), 9)
    return scores


def variety(neighbours: list[str]) -> float:
    return len(set(neighbours)) / len(neighbours) if neighbours else 0
