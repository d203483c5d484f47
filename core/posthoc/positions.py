"""Which words of a text carry the `dependency` mark. Everything here is part of that scheme's format."""

import re
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from ..green import GreenFunction, pair_ids, stable_hash
from ..scheme import Units
from .keywords import keywords
from .language import ENGLISH, word_set
from .pipeline import parse_pieces, pieces

if TYPE_CHECKING:
    from spacy.tokens import Span, Token

# Hao et al.'s order of dependency labels, from the least to the most costly to meaning.
LABELS = """
    expl cc auxpass agent mark aux prep det prt intj parataxis predet case csubj acl advcl ROOT preconj ccomp
    relcl advmod dative xcomp pcomp nsubj quantmod conj nsubjpass poss dobj nmod attr csubjpass meta pobj amod
    npadvmod appos acomp
    """
RANKS = {label: rank for rank, label in enumerate(LABELS.split())}

# The exclusion list that the paper leaves to its user: negation, the force of a claim, and the parts of fixed
# phrases. A word that is never replaced would, as a position, only dilute the mark.
FIXED = word_set("""
    no not never none nothing nobody nowhere neither nor without cannot hardly scarcely barely non
    can could may might must shall should will would ought need needs needed
    all any both each either every few fewer half least less little many more most much only several some
    always sometimes rarely seldom once twice before after
    be am is are was were been being have has had having do does did done going
    as so such due well rather based depending according other same own sure able even just too enough sorry
    depend depends consist consists refer refers known
    here there now then still again ever else back away up down out off over about how why where
    """)
OPEN_CLASSES = ("VERB", "ADJ", "ADV", "NOUN")
# The function words that have a stand-in. "And", "of", "if" and the auxiliaries have none.
FUNCTION_WORDS = {
    "cc": word_set("but yet"),
    "mark": word_set("because since as although though while whilst whereas"),
    "det": word_set("the this that these those a an"),
    "nsubj": word_set("that which"),
    "nsubjpass": word_set("that which"),
    "prep": word_set("""
        about regarding concerning across among amongst around at between by during for in inside into
        on onto over through throughout toward towards under upon via with within
        """),
}
# Words with so few stand-ins that a key could leave them all red, and for a pair as common as "of the" it
# would do so in every text. Each is one side of a unit whose two sides always differ in colour.
BALANCED = {
    word: (family, side)
    for family, sides in {"the": ("the which", "a an this that these those"), "but": ("but", "yet")}.items()
    for side, words in enumerate(sides)
    for word in words.split()
}
IDIOMS = word_set("""
    example instance order addition general fact particular turn case terms contrast summary conclusion mind
    place response conjunction connection least all time times
    """)
# Adjectives like "viral" and "systolic" name a kind, and their nearest neighbours name another.
CLASSIFYING = re.compile(r".{2,}(?:al|ic|ar|ary|ory)(?:ly|ally)?")
DESCRIBING = word_set("""
    actual additional basic beneficial clear critical crucial essential eventual final fundamental general
    ideal initial necessary normal optimal ordinary original particular popular potential primary real regular
    similar special specific substantial total typical unusual usual vital
    """)


def positions(sentence: "Span") -> list["Token"]:
    """In reading order, as many as the sentence has keywords."""
    tokens = list(sentence)
    anchors = {token.i for token in keywords(tokens)}
    free = [t for t in tokens if t.i not in anchors and eligible(t) and replaceable(t)]
    free.sort(key=lambda token: RANKS[token.dep_])
    return sorted(free[: len(anchors)], key=lambda token: token.i)


def eligible(token: "Token") -> bool:
    word = token.text
    if not (word.isascii() and word.isalpha()) or token.dep_ not in RANKS:
        return False
    return not token.ent_type and token.pos_ not in ("PROPN", "NUM") and stands_alone(token)


def replaceable(token: "Token") -> bool:
    word = token.lower_
    if token.dep_ in ("prep", "mark") or token.pos_ not in OPEN_CLASSES:
        return word in FUNCTION_WORDS.get(token.dep_, ()) and not dictated(token)
    if token.pos_ == "NOUN" or word in FIXED:
        return False
    if token.pos_ == "VERB":
        return all(child.dep_ != "prt" for child in token.rights)  # "give up" is not a kind of giving
    return not classifying(word)


def dictated(token: "Token") -> bool:
    """Whether its neighbours leave no choice: "rely on", "for example", "by 10%", "the best"."""
    before, after = token.doc[max(0, token.i - 1)], token.doc[min(token.i + 1, len(token.doc) - 1)]
    if token.dep_ == "prep":
        governed = token.head == before and before.pos_ in ("VERB", "ADJ")
        return governed or after.pos_ == "NUM" or (after.head == token and after.lower_ in IDIOMS)
    if token.dep_ == "det":
        return after.tag_ in ("JJS", "RBS") or after.lower_ in ("same", "other", "few", "lot", "following")
    return token.tag_ == "WDT" and before.pos_ == "PUNCT"


def classifying(word: str) -> bool:
    return bool(CLASSIFYING.fullmatch(word)) and DESCRIBING.isdisjoint((word, word[:-2], word[:-4]))


def stands_alone(token: "Token") -> bool:
    """False of the parts of "long-term", "and/or" and "that's"."""
    before = token.doc[token.i - 1].text_with_ws[-1] if token.i else " "
    after = token.whitespace_ or (token.nbor().text[0] if token.i + 1 < len(token.doc) else " ")
    return before not in "-/'" and after not in "-/'"


def previous(token: "Token") -> str:
    return token.nbor(-1).text if token.i else ""


def pair_units(pairs: Sequence[tuple[str, str]]) -> Units:
    """For (previous token, word). "An" counts as "a", so that repairing an article recolours nothing."""
    folded = [[word.lower() if word.isascii() else word for word in pair] for pair in pairs]
    sides = [BALANCED.get(word, (word, 0)) for _, word in folded]
    before = np.array([stable_hash("a" if word == "an" else word) for word, _ in folded], np.uint64)
    words = np.array([stable_hash(word) for word, _ in sides], np.uint64)
    return Units(pair_ids(before, words), np.array([side for _, side in sides], np.uint8))


class PairColours(GreenFunction):
    """A pair's keyed colour, turned over for the second side of a balanced word."""

    def green(self, units: Units) -> NDArray[np.bool_]:
        return np.not_equal(super().green(units), 0 if units.choices is None else units.choices)


class PositionReader:
    """Reads long texts piece by piece, so that a scan never holds more than a batch parsed."""

    def __init__(self) -> None:
        self._places: dict[str, NDArray[np.int64]] = {}

    def read(self, texts: Sequence[str]) -> list[Units]:
        parts = [list(pieces(text)) for text in texts]
        docs = parse_pieces(piece for part in parts for piece in part)
        # Kept until the next batch, because locating a flagged text would otherwise parse it again.
        units, self._places = [], {}
        for text, part in zip(texts, parts, strict=True):
            pairs, places, offset, last = [], [], 0, ""
            for piece, doc in zip(part, docs, strict=False):
                for token in (t for sentence in doc.sents for t in positions(sentence)):
                    pairs.append((previous(token) or last, token.text))
                    places.append((offset + token.idx, offset + token.idx + len(token)))
                offset, last = offset + len(piece), doc[-1].text if len(doc) else ""
            units.append(pair_units(pairs))
            self._places[text] = np.array(places, np.int64).reshape(-1, 2)
        return units

    def locate(self, text: str) -> NDArray[np.int64]:
        if text not in self._places:
            self.read([text])
        return self._places[text]


class PhraseReader:
    """Guesses the positions in phrases too short to parse. Only the choice of a new key depends on it."""

    def read(self, texts: Sequence[str]) -> list[Units]:
        return [pair_units([(a[0], b[0]) for a, b in self.pairs(text)]) for text in texts]

    def locate(self, text: str) -> NDArray[np.int64]:
        return np.array([word.span() for _, word in self.pairs(text)], np.int64).reshape(-1, 2)

    def pairs(self, text: str) -> Iterator[tuple[re.Match[str], re.Match[str]]]:
        for before, word in pairwise(re.finditer(r"\w+|\S", text)):
            lower = word[0].lower()
            content = lower.isascii() and lower.isalpha() and len(lower) > 2 and lower not in ENGLISH
            noun = before[0].lower() in ("the", "a", "an", "of")
            if (content and not noun and lower not in FIXED) or any(
                lower in words for words in FUNCTION_WORDS.values()
            ):
                yield before, word
