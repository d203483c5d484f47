"""Marking with the lexicon: vet a green substitute for each red word, then make the fewest and safest edits."""

from bisect import bisect, insort
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from ..detection.statistics import green_needed
from ..scheme import Colouring, Units
from .editing import labels_survive, splice, substitute, tokens_at
from .lexicon import Form, Lexicon
from .lexicon_reader import LexiconReader
from .request import Edit, EmbedOptions
from .scheme import Parsed
from .synonym_fit import Gap, load_fit
from .synonym_guards import VERB_SLOTS, Usage, parse_guards

if TYPE_CHECKING:
    from .synonym import SynonymSettings

BLOCK = 1800
"""Characters, about 300 words, that reach the target on their own."""
STRETCH = 300
"""Characters that take turns to be edited, so that the mark is spread over a block."""
REACH = 60
"""Characters on each side of a word that the language model reads."""
# Where the original has no score to compare with, it is taken to have this one.
TYPICAL = -2.0
LATE = 4.0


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


class Marker:
    def __init__(
        self,
        lexicon: Lexicon,
        reader: LexiconReader,
        colouring: Colouring,
        settings: "SynonymSettings",
        options: EmbedOptions,
    ) -> None:
        self.lexicon, self.reader, self.colouring = lexicon, reader, colouring
        self.settings, self.options = settings, options

    def mark(self, texts: Sequence[Parsed]) -> list[list[Edit]]:
        vetted: dict[Parsed, list[Candidate]] = {text: [] for text in texts}
        for candidate in self.vet([each for text in texts for each in self.candidates(text)]):
            vetted[candidate.text].append(candidate)
        return [[trim(edit) for edit in self.choose(text, vetted[text])] for text in texts]

    def candidates(self, text: Parsed) -> Iterator[Candidate]:
        """The green substitutes of each red word that the guards let go."""
        found = self.reader.positions(text.text)
        ids, choices = found.units
        assert choices is not None
        usage = Usage(text.doc)
        for position in np.flatnonzero(~self.colouring.green(found.units)).tolist():
            form = self.reader.forms[found.forms[position]]
            start, end = int(found.starts[position]), int(found.ends[position])
            span = tokens_at(text.doc, start, end)
            if usage.objection(span, form):
                continue
            slot = VERB_SLOTS[span[0].tag_] if form.entry.kind == "verb" else form.slot
            spellings = [self.lexicon.inflect(member, slot) for member in form.entry.members]
            if spellings[form.member] != form.text:
                continue
            others = np.arange(len(spellings), dtype=np.uint8) + (choices[position] - form.member)
            for member in np.flatnonzero(self.colouring.green(Units(ids[[position] * len(others)], others))):
                word = spellings[member].replace(" ,", ",")
                edits = substitute(text, start, end, word)
                if edits and not (form.entry.kind != "phrase" and usage.echoes(span, word)):
                    yield Candidate(text, position, form, edits)

    def vet(self, candidates: list[Candidate]) -> list[Candidate]:
        """Those that keep their tag and label, and that the language model finds likely enough."""
        parsed = [
            each for each in candidates if each.form.entry.kind != "phrase" and "anytag" not in each.flags
        ]
        for each, holds in zip(parsed, labels_survive([(c.text, c.edits) for c in parsed]), strict=True):
            each.cost = 0.0 if holds else np.inf
        judged = [each for each in candidates if each.cost == 0 and "free" not in each.flags]
        gaps = [gap_of(each) for each in judged]
        scores = load_fit(self.settings.model, self.settings.revision).scores(gaps)
        for each, gap, (new, old) in zip(judged, gaps, scores, strict=True):
            each.cost = (old if gap.old else TYPICAL) - new
        return [each for each in candidates if each.cost <= self.settings.max_cost]

    def choose(self, text: Parsed, candidates: list[Candidate]) -> list[Edit]:
        found = self.reader.positions(text.text)
        green = self.colouring.green(found.units)
        count = max(1, round(len(text.text) / BLOCK))
        blocks = (found.starts * count // len(text.text)).tolist()
        # A unit counts at its first occurrence in a block, as it would in an excerpt.
        firsts: dict[tuple[int, int], int] = {}
        for position, unit in enumerate(zip(blocks, found.units.ids.tolist(), strict=True)):
            firsts.setdefault(unit, position)
        scored = Counter(blocks[position] for position in firsts.values())
        lacking = {block: green_needed(size, 0.5, self.options.target_p) for block, size in scored.items()}
        for position in firsts.values():
            lacking[blocks[position]] -= int(green[position])

        red, edits = set(firsts.values()), list[Edit]()
        for each in in_turns(candidates):
            block = blocks[each.position]
            if each.position in red and lacking[block] > 0 and self.is_local(text.text, edits, each.edits):
                red.remove(each.position)
                lacking[block] -= 1
                for edit in each.edits:
                    insort(edits, edit)
        return edits

    def is_local(self, text: str, made: list[Edit], edits: list[Edit]) -> bool:
        """Whether the detector reads the same units after the edit, with one other choice.

        A substitute can complete a phrase, or be the neighbour that another word's limits name.
        """
        start, end = max(0, edits[0].start - 200), edits[-1].end + 200
        low, high = (bisect(made, at, key=lambda edit: edit.start) for at in (start, end - 50))
        near = made[low:high]
        if any(old.start < edits[-1].end and edits[0].start < old.end for old in near):
            return False
        old, new = self.reader.read([splice(text, each, start, end) for each in (near, near + edits)])
        return np.array_equal(old.ids, new.ids) and np.count_nonzero(old.choices != new.choices) == 1


def in_turns(candidates: list[Candidate]) -> list[Candidate]:
    """Every stretch's safest edit, then every stretch's second safest, and so on."""
    turns: Counter[int] = Counter()

    def turn(candidate: Candidate) -> int:
        stretch = candidate.edits[0].start // STRETCH
        turns[stretch] += 1
        return turns[stretch]

    return sorted(sorted(candidates, key=lambda each: each.cost + LATE * ("late" in each.flags)), key=turn)


def trim(edit: Edit) -> Edit:
    """Leave out the words at either end that don't change: "based on" to "based upon" edits one word."""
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
    sentence = tokens_at(candidate.text.doc, edit.start, edit.end).sent
    start = max(
        sentence.start_char,
        text.find(" ", max(0, edit.start - REACH), edit.start) + 1 if edit.start > REACH else 0,
    )
    end = min(
        sentence.end_char,
        text.rfind(" ", edit.end, edit.end + REACH) if len(text) > edit.end + REACH else len(text),
    )
    word, space, rest = edit.new.partition(" ")
    before = splice(text, candidate.edits[:-1], min(start, candidate.edits[0].start), edit.start)
    return Gap(
        before,
        space + rest + text[edit.end : max(end, edit.end)],
        word,
        "" if rest or " " in edit.old else edit.old,
    )
