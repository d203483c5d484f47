"""Marking with the lexicon: vet the green substitutes of each red word, then make the safest few edits."""

from bisect import bisect, bisect_left, insort
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate
from operator import attrgetter
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..detection.statistics import green_needed
from ..scheme import Colouring, Units
from ..scores import DEFAULT_ALPHA
from .editing import labels_survive, splice, substitute, tokens_at
from .embedding import in_original, prepare
from .lexicon import Entry, Form, Lexicon
from .lexicon_reader import LexiconReader, choices_of
from .protection import lock_structure
from .request import Edit, EmbedOptions
from .scheme import Parsed
from .synonym_fit import Gap, load_fit
from .synonym_guards import Usage, is_echo, is_written, parse_guards, verb_slot

if TYPE_CHECKING:
    from .synonym import SynonymSettings

BLOCK = 1800
"""Characters, about 300 words, that reach the target on their own."""
STRETCH = 300
"""Characters that take turns to be edited, so that the mark is spread over a block."""
REACH = 10
"""Tokens on each side of a word that the language model reads."""
FREE = 1.5
"""What a set marked "free" is let off: its members differ in how common they are, and hardly in sense."""
LATE = 4.0
"""What a set marked "late" adds to its cost when edits are put in order: it is right, but stiff."""
MARGIN = 200
"""Characters on each side of an edit that are read again, to see what else it changes."""
START, END = attrgetter("start"), attrgetter("end")


class Gain(NamedTuple):
    scored: int
    green: int


@dataclass
class Candidate:
    text: Parsed
    position: int
    form: Form
    edits: list[Edit]
    """The repair of "a" or "an", if any, and then the substitution."""
    cost: float = 0.0

    @property
    def flags(self) -> frozenset[str]:
        return parse_guards(self.form.entry.guards).flags

    @property
    def is_word(self) -> bool:
        """One word for another. A connective that becomes a phrase has no tag to keep, nor gap to fill."""
        return (self.edits[-1].old + self.edits[-1].new).isalpha()

    @property
    def has_label(self) -> bool:
        return "anytag" not in self.flags and (self.is_word or self.form.entry.kind != "phrase")

    @property
    def is_judged(self) -> bool:
        return self.is_word or "free" not in self.flags


@dataclass
class Marker:
    lexicon: Lexicon
    reader: LexiconReader
    colouring: Colouring
    settings: "SynonymSettings"
    options: EmbedOptions

    def mark(self, texts: Sequence[Parsed]) -> list[list[Edit]]:
        vetted: dict[Parsed, list[Candidate]] = {text: [] for text in texts}
        for candidate in self.vet([each for text in texts for each in self.candidates(text)]):
            vetted[candidate.text].append(candidate)
        edits = {text: [trim(edit) for edit in self.choose(text, vetted[text])] for text in texts}

        # `embed` leaves a watermarked text alone, but takes up a weak one again, and a veto may fall the
        # other way beside new words. So that marking twice changes nothing, that second try is made now.
        if weak := [text for text in texts if edits[text] and self.could_improve(text, edits[text])]:
            drafts = [splice(text.original, in_original(text, edits[text])) for text in weak]
            parsed = prepare([(draft, lock_structure(draft)) for draft in drafts], self.options)
            for text, more in zip(weak, self.mark(parsed), strict=True):
                edits[text] += before_edits(edits[text], more)
        return [edits[text] for text in texts]

    def could_improve(self, text: Parsed, edits: list[Edit]) -> bool:
        [units] = self.reader.read([splice(text.text, edits)])
        green = self.colouring.green(units)[np.unique(units.ids, return_index=True)[1]]
        return int(green.sum()) < min(len(green), green_needed(len(green), 0.5, DEFAULT_ALPHA))

    def candidates(self, text: Parsed) -> Iterator[Candidate]:
        """The green substitutes of each red word that the guards let go."""
        found, usage = self.reader.positions(text.text), Usage(text.doc)
        for position in np.unique(found.starts, return_index=True)[1].tolist():
            form = self.reader.forms[found.forms[position]]
            greens = self.green_members(form.entry, found.units.ids[position:])
            if form.member in greens:
                continue
            start, end = int(found.starts[position]), int(found.ends[position])
            span = tokens_at(text.doc, start, end)
            if (span.start_char, span.end_char) != (start, end) or usage.objection(span, form):
                continue
            slot = verb_slot(span[0]) if form.entry.kind == "verb" else form.slot
            spellings = [self.lexicon.inflect(member, slot) for member in form.entry.members]
            if spellings[form.member] != form.text:
                continue
            for member in greens:
                word = spellings[member].replace(" ,", ",")
                if not is_written(form.entry, member) or is_echo(span, form, word):
                    continue
                if edits := substitute(text, start, end, word):
                    yield Candidate(text, position, form, edits)

    def green_members(self, entry: Entry, ids: NDArray[np.uint64]) -> list[int]:
        """The members that leave every unit of a word green. Its units are the first of `ids`."""
        choices = np.array([choices_of(entry, member) for member in range(len(entry.members))], np.uint8)
        units = Units(np.tile(ids[: choices.shape[1]], len(choices)), choices.ravel())
        members: list[int] = np.flatnonzero(
            self.colouring.green(units).reshape(choices.shape).all(1)
        ).tolist()
        return members

    def vet(self, candidates: list[Candidate]) -> list[Candidate]:
        """Those that keep their tag and label, and that the language model finds likely enough."""
        labelled = [each for each in candidates if each.has_label]
        for each, holds in zip(labelled, labels_survive([(c.text, c.edits) for c in labelled]), strict=True):
            each.cost = 0.0 if holds else np.inf
        judged = [each for each in candidates if each.cost == 0 and each.is_judged]
        fit = load_fit(self.settings.model, self.settings.revision)
        for each, cost in zip(judged, fit.costs([gap_of(each) for each in judged]), strict=True):
            each.cost = cost - FREE * ("free" in each.flags)
        return [each for each in candidates if each.cost <= self.settings.max_cost]

    def choose(self, text: Parsed, candidates: list[Candidate]) -> list[Edit]:
        found = self.reader.positions(text.text)
        green = self.colouring.green(found.units)
        blocks = (found.starts * max(1, round(len(text.text) / BLOCK)) // len(text.text)).tolist()
        # A unit counts at its first occurrence in a block, as it would in an excerpt.
        firsts: dict[tuple[int, int], int] = {}
        for position, unit in enumerate(zip(blocks, found.units.ids.tolist(), strict=True)):
            firsts.setdefault(unit, position)
        counted = set(firsts.values())
        scored = Counter(blocks[position] for position in counted)
        greens = Counter(blocks[position] for position in counted if green[position])

        edits: list[Edit] = []
        for each in in_turns(candidates):
            block = blocks[each.position]
            is_needed = greens[block] < green_needed(scored[block], 0.5, self.options.target_p)
            if is_needed and each.position in counted and (gain := self.gain(text.text, edits, each.edits)):
                scored[block] += gain.scored
                greens[block] += gain.green
                for edit in each.edits:
                    insort(edits, edit)
        return edits

    def gain(self, text: str, made: list[Edit], edits: list[Edit]) -> Gain | None:
        """What `edits` add to those already `made`, if they leave fewer red units and no new one.

        That is nearly always one more green unit. But a substitute can complete a phrase, or be the neighbour
        that another word's limits name.
        """
        start, end = max(0, edits[0].start - MARGIN), edits[-1].end + MARGIN
        near = made[bisect_left(made, start, key=START) : bisect(made, end, key=END)]
        if any(other.start < edits[-1].end and edits[0].start < other.end for other in near):
            return None
        old, new = self.reader.read([splice(text, each, start, end) for each in (near, near + edits)])
        was_red, is_red = (Counter(units.ids[~self.colouring.green(units)].tolist()) for units in (old, new))
        scored = len(new.ids) - len(old.ids)
        return Gain(scored, scored + was_red.total() - is_red.total()) if is_red < was_red else None


def in_turns(candidates: list[Candidate]) -> list[Candidate]:
    """Every stretch's safest edit, then every stretch's second safest, and so on."""
    turns: Counter[int] = Counter()

    def turn(candidate: Candidate) -> int:
        stretch = candidate.edits[0].start // STRETCH
        turns[stretch] += 1
        return turns[stretch]

    return sorted(sorted(candidates, key=lambda each: each.cost + LATE * ("late" in each.flags)), key=turn)


def before_edits(made: list[Edit], later: list[Edit]) -> list[Edit]:
    """Edits of a text that already holds `made`, with offsets into the text without them."""
    shifts = [0, *accumulate(len(edit.new) - len(edit.old) for edit in made)]
    ends = [edit.end + shift for edit, shift in zip(made, shifts[1:], strict=True)]
    moved = []
    for edit in later:
        passed = bisect(ends, edit.start)
        edit = replace(edit, start=edit.start - shifts[passed], end=edit.end - shifts[passed])
        if passed == len(made) or edit.end <= made[passed].start:
            moved.append(edit)
    return moved


def trim(edit: Edit) -> Edit:
    """Leave out the words at either end that stay: "for example" to "for instance" edits one word."""
    old, new = edit.old.split(" "), edit.new.split(" ")
    start, end = edit.start, edit.end
    while min(len(old), len(new)) > 1 and old[0] == new[0]:
        start += len(old.pop(0)) + 1
        new.pop(0)
    while min(len(old), len(new)) > 1 and old[-1] == new[-1]:
        end -= len(old.pop()) + 1
        new.pop()
    return Edit(start, end, " ".join(old), " ".join(new))


def gap_of(candidate: Candidate) -> Gap:
    """The edited words around the substitute's first word, which is taken out."""
    text, edit = candidate.text.text, trim(candidate.edits[-1])
    span = tokens_at(candidate.text.doc, edit.start, edit.end)
    window = span.doc[max(span[0].sent.start, span.start - REACH) : min(span[-1].sent.end, span.end + REACH)]
    word, space, rest = edit.new.partition(" ")
    before, after = text[window.start_char : edit.start], space + rest + text[edit.end : window.end_char]
    return Gap(before, after, word, "" if rest or " " in edit.old else edit.old)
