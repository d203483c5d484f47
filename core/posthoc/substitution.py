"""Turning a text's red positions green: Algorithm 1 of the `dependency` paper, with the best edits made first."""

import math
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

from ..detection.statistics import log_p, z_score
from ..green import GreenFunction
from ..scheme import Units
from ..scores import DEFAULT_ALPHA, POSSIBLE_ALPHA
from .editing import REACH, labels_survive, substitute
from .guards import closeness
from .paraphraser import Candidate, Sentence, load_paraphraser
from .positions import positions, previous, unit_ids
from .request import Edit
from .scheme import Parsed

if TYPE_CHECKING:
    from spacy.tokens import Span, Token

    from .dependency import DependencySettings

# Each passage of about this many tokens carries a mark of its own, so that an excerpt does too.
PASSAGE = 400
# The nats of loss that an embedding's cosine is worth. Likelihood alone prefers a common word to a close one.
SIMILARITY = 20
# The poorer an edit, the sooner the mark does without it: (cost below `max_cost`, the p at which to stop).
THRIFT = ((5.0, 0.0), (2.0, DEFAULT_ALPHA / 2), (0.0, POSSIBLE_ALPHA))

Unit = tuple[int, bool]
"""An id, and whether it is green."""


class Option(NamedTuple):
    cost: float
    token: int
    units: dict[int, Unit]
    """What the edit makes of its own position, and of the next token's if that is one too."""
    edits: list[Edit]


def cost(candidate: Candidate) -> float:
    return candidate.loss - SIMILARITY * candidate.similarity


def vetted(token: "Token", candidates: list[Candidate]) -> Iterator[Candidate]:
    for candidate in candidates:
        if (similarity := closeness(token, candidate.word, candidate.similarity)) is not None:
            yield candidate._replace(similarity=similarity)


class Substituter:
    def __init__(self, settings: "DependencySettings", colours: GreenFunction) -> None:
        self.settings, self.colours = settings, colours
        self.paraphraser = load_paraphraser(settings.model, settings.revision, settings.int8)

    def mark(self, text: Parsed, target_p: float) -> list[Edit]:
        count = max(1, round(len(text.doc) / PASSAGE))
        passages: list[list[Token]] = [[] for _ in range(count)]
        for sentence in text.doc.sents:
            passages[sentence.start * count // len(text.doc)] += positions(sentence)
        return [edit for tokens in passages for edit in self.mark_passage(text, tokens, target_p)]

    def mark_passage(self, text: Parsed, tokens: list["Token"], target_p: float) -> list[Edit]:
        found = self.units([(previous(token), token.text) for token in tokens])
        units = {token.i: unit for token, unit in zip(tokens, found, strict=True)}
        red = [t for t in tokens if not units[t.i][1] and text.editable(t.idx, t.idx + len(t))]
        options = [option for group in by_sentence(red) for option in self.options(text, group, units)]
        survive = labels_survive([(text, option.edits) for option in options])
        kept = [option for option, survives in zip(options, survive, strict=True) if survives]
        return self.choose(kept, units, target_p)

    def units(self, pairs: Sequence[tuple[str, str]]) -> list[Unit]:
        ids = unit_ids(pairs)
        return list(zip(ids.tolist(), self.colours.green(Units(ids)).tolist(), strict=True))

    def options(self, text: Parsed, red: list["Token"], units: dict[int, Unit]) -> Iterator[Option]:
        """The green substitutes for red positions that lie close together in one sentence."""
        span = context(red)
        offset = span.start_char
        sentence = Sentence(
            self.paraphraser, self.settings.prompt, span.text, red[-1].idx + len(red[-1]) - offset
        )
        for token in red:
            start, end = token.idx, token.idx + len(token)
            candidates = sentence.candidates(start - offset, end - offset, self.settings.substitutes)
            # The look-ahead can hardly lower a cost, so what is too costly already is not scored.
            candidates = [
                c for c in sorted(vetted(token, candidates), key=cost) if cost(c) <= self.settings.max_cost
            ]
            outcomes = {c.word: self.outcome(token, c.word, units) for c in candidates}
            green = [c for c in candidates if outcomes[c.word][token.i][1]][: self.settings.rescored]
            for candidate in sentence.look_ahead(start - offset, end - offset, green) if green else ():
                edits = substitute(text, start, end, candidate.word)
                if edits and cost(candidate) <= self.settings.max_cost:
                    yield Option(cost(candidate), token.i, outcomes[candidate.word], edits)

    def outcome(self, token: "Token", word: str, units: dict[int, Unit]) -> dict[int, Unit]:
        pairs = {token.i: (previous(token), word)}
        if token.i + 1 in units:
            pairs[token.i + 1] = word, token.nbor().text
        return dict(zip(pairs, self.units(list(pairs.values())), strict=True))

    def choose(self, options: list[Option], units: dict[int, Unit], target_p: float) -> list[Edit]:
        edits: list[Edit] = []
        edited: set[int] = set()
        for option in sorted(options, key=lambda option: option.cost):
            enough = next(p for margin, p in THRIFT if option.cost <= self.settings.max_cost - margin)
            if log_p(*self.counts(units)) <= math.log(max(enough, target_p)):
                break
            # Each substitute was judged beside the original words, so neighbours are never both replaced.
            if edited.isdisjoint(range(option.token - 1, option.token + 2)):
                after = units | option.units
                if z_score(*self.counts(after)) > z_score(*self.counts(units)):
                    units = after
                    edited.add(option.token)
                    edits += option.edits
        return edits

    def counts(self, units: dict[int, Unit]) -> tuple[int, int, float]:
        distinct = dict(units.values())
        return sum(distinct.values()), len(distinct), self.colours.gamma


def by_sentence(tokens: list["Token"]) -> Iterator[list["Token"]]:
    """A table or a list can parse as one endless sentence, which is taken in stretches."""
    group: list[Token] = []
    for token in tokens:
        if group and (token.sent.start > group[0].i or token.i - group[0].i > 2 * REACH):
            yield group
            group = []
        group.append(token)
    if group:
        yield group


def context(tokens: list["Token"]) -> "Span":
    sentence = tokens[0].sent
    return tokens[0].doc[max(sentence.start, tokens[0].i - REACH) : min(sentence.end, tokens[-1].i + REACH)]
