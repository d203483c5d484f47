"""Finding green substitutes for a text's red positions, each with a cost that says how poor it is."""

import math
from collections.abc import Iterator, Sequence
from itertools import compress, islice
from typing import TYPE_CHECKING, NamedTuple

from ..models import cached
from .editing import REACH, labels_survive, substitute
from .fluency import load_fluency
from .guards import closeness, is_function_word, permitted
from .paraphraser import Candidate, Paraphraser, Sentence
from .positions import BALANCED, PairColours, pair_units, positions, previous
from .request import Edit
from .scheme import Parsed
from .selection import FAINT, Option, Unit, select, strongest

if TYPE_CHECKING:
    from spacy.tokens import Token
    from torch import Tensor

    from .dependency import DependencySettings

# Each passage of about this many tokens carries a mark of its own, so that an excerpt does too.
PASSAGE = 400
# The nats of loss that an embedding's cosine is worth. Likelihood alone prefers a common word to a close one.
SIMILARITY = 20
# The weight of the masked model's loss. A paraphraser resumes copying after any word, however ill it fits.
FLUENCY = 0.7
# A poor function word spoils the grammar and seldom the facts, so it may cost this much more.
GRAMMAR_SLACK = 10.0
# Tokens on each side of a gap that the masked model reads.
GAP_REACH, GAP_CHARACTERS = 12, 80
# What the masked model would give a word that it knows only in pieces.
RARE = -8.0
# Characters. More than this in a hundred tokens is data of some kind, and could overrun a model's context.
LONGEST_SENTENCE = 1000


class Search(NamedTuple):
    """How far to look for substitutes."""

    substitutes: int
    rescored: int
    max_cost: float
    least_cosine: float = 0.17


# For a passage that would stay above `FAINT`. As in the paper, any word that keeps the label will then do.
LAST_RESORT = Search(substitutes=1000, rescored=12, max_cost=math.inf, least_cosine=0.05)


class Substituter:
    def __init__(self, settings: "DependencySettings", colours: PairColours) -> None:
        self.settings, self.colours = settings, colours
        self.judge = load_fluency(settings.masked_model, settings.int8)
        source = settings.model, settings.revision, settings.int8
        self.paraphraser = cached(
            (*source, settings.masked_model), "cpu", lambda: Paraphraser(*source, self.judge.ids)
        )

    def mark(self, text: Parsed, target_p: float) -> list[Edit]:
        count = max(1, round(len(text.doc) / PASSAGE))
        passages: list[list[Token]] = [[] for _ in range(count)]
        for sentence in text.doc.sents:
            for token in positions(sentence):
                passages[token.i * count // len(text.doc)].append(token)
        return [edit for tokens in passages for edit in self.mark_passage(text, tokens, target_p)]

    def mark_passage(self, text: Parsed, tokens: list["Token"], target_p: float) -> list[Edit]:
        found = self.units([(previous(token), token.text) for token in tokens])
        units = {token.i: unit for token, unit in zip(tokens, found, strict=True)}
        # A position is also the next one's context, so a green word's substitute can turn a red neighbour.
        firsts = {unit.id: at for at, unit in reversed(units.items())}
        red = {at for at in firsts.values() if not units[at].green}
        red |= {t.i for t in tokens if not units[t.i].green and t.lower_ not in BALANCED}
        targets = [t for t in tokens if red & {t.i, t.i + 1} and text.editable(t.idx, t.idx + len(t))]
        gamma, settings = self.colours.gamma, self.settings
        search = Search(settings.substitutes, settings.rescored, settings.max_cost)
        options = self.options(text, targets, units, search)
        if settings.last_resort and strongest(options, units, gamma) > math.log(FAINT):
            served = {option.token for option in options}
            options += self.options(text, [t for t in targets if t.i not in served], units, LAST_RESORT)
            target_p = max(target_p, FAINT)
        return select(options, units, gamma, target_p)

    def options(
        self, text: Parsed, targets: list["Token"], units: dict[int, Unit], search: Search
    ) -> list[Option]:
        options = []
        fits = dict(zip(targets, self.judge.fill([gap(token) for token in targets]), strict=True))
        for token, sentence, place in self.read(targets):
            limit = search.max_cost + GRAMMAR_SLACK * is_function_word(token)
            # The look-ahead can hardly lower a cost, so what is too costly already is not scored.
            proposed = sentence.candidates(*place, search.substitutes)
            if not is_function_word(token):
                proposed = [
                    candidate for candidate in proposed if candidate.similarity >= search.least_cosine
                ]
            ranked = self.ranked(token, proposed, fits[token], limit)
            green = (c for c in ranked if gains(self.outcome(token, c.word, units), units))
            best = list(islice(green, search.rescored))
            for candidate in sentence.look_ahead(*place, best) if best else ():
                edits = substitute(text, token.idx, token.idx + len(token), candidate.word.lower())
                if edits and candidate.loss <= limit:
                    options.append(
                        Option(candidate.loss, token.i, self.outcome(token, candidate.word, units), edits)
                    )
        return list(compress(options, labels_survive([(text, option.edits) for option in options])))

    def read(self, targets: list["Token"]) -> Iterator[tuple["Token", Sentence, tuple[int, int]]]:
        """Each target with the paraphraser's pass over its sentence, and its characters there."""
        for group in by_sentence(targets):
            whole = group[0].sent
            span = whole.doc[max(whole.start, group[0].i - REACH) : min(whole.end, group[-1].i + REACH)]
            if len(span.text) <= LONGEST_SENTENCE:
                places = [(t.idx - span.start_char, t.idx + len(t) - span.start_char) for t in group]
                sentence = Sentence(self.paraphraser, self.settings.prompt, span.text, places[-1][1])
                yield from ((token, sentence, place) for token, place in zip(group, places, strict=True))

    def ranked(
        self, token: "Token", proposed: list[Candidate], fit: "Tensor", limit: float
    ) -> Iterator[Candidate]:
        """The permitted candidates, best first. Their loss now counts fluency and closeness too."""
        ids = self.judge.ids
        original = float(fit[ids[token.text]]) if token.text in ids else RARE
        misfits = (original - fit[[ids[c.word] for c in proposed]]).clamp_min(0).tolist()
        costed = [
            candidate._replace(loss=candidate.loss + FLUENCY * misfit - SIMILARITY * near)
            for candidate, misfit in zip(proposed, misfits, strict=True)
            if (near := closeness(token, candidate.word.lower(), candidate.similarity)) is not None
        ]
        # The guards are slow, so they see only the candidates that are asked for.
        return (
            c
            for c in sorted(costed, key=lambda c: c.loss)
            if c.loss <= limit and permitted(token, c.word.lower())
        )

    def outcome(self, token: "Token", word: str, units: dict[int, Unit]) -> dict[int, Unit]:
        pairs = {token.i: (previous(token), word)}
        if token.i + 1 in units:
            pairs[token.i + 1] = word, token.nbor().text
        return dict(zip(pairs, self.units(list(pairs.values())), strict=True))

    def units(self, pairs: Sequence[tuple[str, str]]) -> list[Unit]:
        units = pair_units(pairs)
        return list(map(Unit, units.ids.tolist(), self.colours.green(units).tolist()))


def gains(outcome: dict[int, Unit], units: dict[int, Unit]) -> bool:
    """Whether the substitute is green, and leaves more green than there was."""
    return (
        outcome[min(outcome)].green and sum(unit.green - units[at].green for at, unit in outcome.items()) > 0
    )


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


def gap(token: "Token") -> tuple[str, str]:
    before, after = (
        token.doc[max(0, token.i - GAP_REACH) : token.i],
        token.doc[token.i + 1 : token.i + GAP_REACH + 1],
    )
    # Cut by characters too: a token can be a whole encoded image.
    return before.text_with_ws[-GAP_CHARACTERS:], (token.whitespace_ + after.text)[:GAP_CHARACTERS]
