"""Finding the lexicon's words in text, with no parser. Every rule here is part of the `synonym` format."""

from collections import defaultdict
from collections.abc import Sequence
from functools import cache
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..arrays import ranges, starts_of
from ..green import pair_ids, stable_hash
from ..scheme import Units
from .lexicon import Entry, Form, Lexicon, Limits, load_lexicon
from .lexicon_tokens import COMMA, SHAPES, Table, Tokens, tokenize

Indices = NDArray[np.int64]

MEMBERS = 16
"""A unit's choice is `MEMBERS * size of its set + its member`."""

_NAME = SHAPES.index("*A")
_MIX = np.uint64(0x9E3779B97F4A7C15)
_AFTER, _BEFORE, _NEAR = map(Limits._fields.index, ("after", "before", "near"))  # each ban follows its limit
_CUE_REACH, _BAN_REACH = 4, 3  # tokens on each side


class Positions(NamedTuple):
    """A text's units and their words, in reading order. A word of a double set has two in a row."""

    starts: Indices
    ends: Indices
    forms: Indices
    """Indices into the reader's `forms`."""
    units: Units


def choices_of(entry: Entry, member: int) -> list[int]:
    """The choice that a member makes in each of its units."""
    if entry.is_double:
        return [MEMBERS * 2 + half for half in divmod(member, 2)]
    return [MEMBERS * len(entry.members) + member]


def _limits(form: Form) -> Limits:
    limits = form.entry.limits
    if form.entry.kind != "verb":
        return limits
    no_verb = "@art|@poss|@prep" if form.slot in ("base", "s") else "@art|@poss"  # "the use", "of use"
    return limits._replace(not_after=f"{limits.not_after}|{no_verb}".strip("|"))


class _Vocabulary:
    """Numbers for the words that the lexicon mentions, after those for the shapes of all other words."""

    def __init__(self, lexicon: Lexicon, forms: list[Form]) -> None:
        self.numbers = {shape: number for number, shape in enumerate(SHAPES)}
        self._classes = lexicon.classes
        self._lists: dict[str, list[int]] = {"": []}
        self._partners: dict[str, list[int]] = defaultdict(list)
        alike = defaultdict(list)
        for form in forms:
            if form.entry.kind != "phrase" and " " not in form.text:
                alike[form.entry.members, form.slot].append(form.text)
        for words in alike.values():
            numbers = [self.number(word) for word in words]
            for word in words:
                self._partners[word] += numbers

    def number(self, word: str) -> int:
        return self.numbers.setdefault(word, len(self.numbers))

    def listed(self, words: str) -> list[int]:
        """A listed word brings its sets' other members, so that editing it leaves the limit as it was."""
        if words not in self._lists:
            self._lists[words] = numbers = []
            for word in words.split("|"):
                if word[0] == "@":
                    numbers += self.listed(self._classes[word])
                else:
                    numbers += self._partners.get(word) or [self.number(word)]
        return self._lists[words]


class LexiconReader:
    def __init__(self, lexicon: Lexicon) -> None:
        self.forms = list(lexicon.forms())
        vocabulary = _Vocabulary(lexicon, self.forms)
        self._build_trie(vocabulary)

        rows = {"": 0}
        limits = [rows.setdefault(limit, len(rows)) for form in self.forms for limit in _limits(form)]
        self._limits = np.array(limits).reshape(len(self.forms), -1).T.copy()  # [limits, forms] of rows
        lists = [vocabulary.listed(limit) for limit in rows]
        skipped, closed = vocabulary.listed("@skip"), vocabulary.listed("@closed")
        self._stop = vocabulary.number(".")
        self._size = len(vocabulary.numbers)
        self._listed = np.zeros((len(lists), self._size), np.bool_)
        for row, numbers in zip(self._listed, lists, strict=True):
            row[numbers] = True
        self._skipped = np.isin(np.arange(self._size), skipped)
        self._open = ~np.isin(np.arange(self._size), closed)

        known = tokenize(" ".join(list(vocabulary.numbers)[len(SHAPES) :]))
        self._words = Table(known.hashes, np.arange(len(SHAPES), self._size))
        self._list_units()
        self._is_phrase = np.array([form.entry.kind == "phrase" for form in self.forms])

    def _list_units(self) -> None:
        """Every form's units, end to end. Each has a hash that the set's other members share."""
        choices = [choices_of(form.entry, form.member) for form in self.forms]
        names = (
            f"{'='.join(form.entry.members)}/{part}"
            for form, each in zip(self.forms, choices, strict=True)
            for part in range(len(each))
        )
        self._unit_hashes = np.array([stable_hash(name) for name in names], np.uint64)
        self._unit_choices = np.array([choice for each in choices for choice in each], np.uint8)
        self._unit_counts = np.array([len(each) for each in choices])
        self._unit_starts = starts_of(self._unit_counts)

    def _build_trie(self, vocabulary: _Vocabulary) -> None:
        """Node 0 is the root, and also what a step that fails gives."""
        edges: dict[tuple[int, int], int] = {}
        leaves = []
        for form in self.forms:
            node = 0
            for word in form.text.split(" "):
                node = edges.setdefault((node, vocabulary.number(word)), len(edges) + 1)
            leaves.append(node)
        parents, words = np.array(list(edges)).T
        self._edges = Table(_edge_keys(parents, words), np.arange(1, len(edges) + 1))
        self._has_children = np.bincount(parents[parents > 0], minlength=len(edges) + 1) > 0
        self._leaf_forms = np.argsort(leaves, kind="stable")
        self._leaf_counts = np.bincount(leaves, minlength=len(edges) + 1)
        self._leaf_starts = starts_of(self._leaf_counts)

    def read(self, texts: Sequence[str]) -> list[Units]:
        edges = starts_of(np.array([len(text) + 1 for text in texts], np.int64))
        found = self._find("\n".join(texts), edges)
        ids, choices = found.units
        assert choices is not None
        bounds = np.searchsorted(found.starts, edges).tolist()
        return [Units(ids[start:end], choices[start:end]) for start, end in pairwise(bounds)]

    def locate(self, text: str) -> Indices:
        found = self.positions(text)
        return np.stack([found.starts, found.ends], axis=1)

    def positions(self, text: str) -> Positions:
        return self._find(text, np.zeros(1, np.int64))

    def _find(self, text: str, edges: Indices) -> Positions:
        """`edges` are where the texts start that `text` is joined from."""
        tokens = tokenize(f"\n{text}\n")  # read as full stops, so that every word has two neighbours
        words = self._numbers(tokens)
        firsts, sizes, forms = self._matches(words, tokens.shapes)
        starts, ends = tokens.starts[firsts] - 1, tokens.ends[firsts + sizes - 1] - 1

        contexts = self._contexts(tokens, words, firsts, sizes, forms, edges)

        counts = self._unit_counts[forms]
        match, units = np.repeat(np.arange(len(forms)), counts), ranges(self._unit_starts[forms], counts)
        ids = pair_ids(contexts[match], self._unit_hashes[units])
        return Positions(starts[match], ends[match], forms[match], Units(ids, self._unit_choices[units]))

    def _contexts(
        self, tokens: Tokens, words: Indices, firsts: Indices, sizes: Indices, forms: Indices, edges: Indices
    ) -> NDArray[np.uint64]:
        """The nearest earlier word with some content, so that few units are common to many documents.

        A scored word stands for its set, and a scored phrase for nothing, so no edit moves a later context.
        """
        lasts = firsts + sizes - 1
        is_context = tokens.is_word & ~self._skipped[words]
        is_context[ranges(firsts, sizes)] = False
        is_context[lasts] = ~self._is_phrase[forms]
        tokens.hashes[lasts] = self._unit_hashes[self._unit_starts[forms]]
        # A word that the limits ask for says little: "on" is scored after "based" in every document.
        before = firsts - (is_context[firsts - 1] & (self._limits[_AFTER][forms] > 0))
        is_context[np.searchsorted(tokens.starts, edges)] = True  # the full stop before each text
        contexts = np.flatnonzero(is_context)
        hashes: NDArray[np.uint64] = tokens.hashes[contexts[np.searchsorted(contexts, before) - 1]]
        return hashes

    def _numbers(self, tokens: Tokens) -> Indices:
        """Each token's number in the vocabulary, or its shape's. A capital inside a sentence makes a name."""
        words = self._words[tokens.hashes]
        words = np.where(words > 0, words, tokens.shapes)
        titled = np.flatnonzero(tokens.titled)
        inside = tokens.is_word[titled - 1] | (tokens.codes[titled - 1] == COMMA)
        words[titled[inside]] = _NAME
        return words

    def _matches(self, words: Indices, shapes: NDArray[np.uint8]) -> Indices:
        """First token, size and form of each match: [3, matches]. The earliest wins, and then the longest."""
        firsts = np.flatnonzero(words >= len(SHAPES))
        nodes = np.zeros_like(firsts)
        found: list[Indices] = []
        while len(firsts) or not found:
            size = len(found) + 1
            nodes = self._edges[_edge_keys(nodes, words[firsts + size - 1])]
            leaves = np.flatnonzero(self._leaf_counts[nodes])
            counts = self._leaf_counts[nodes[leaves]]
            forms = self._leaf_forms[ranges(self._leaf_starts[nodes[leaves]], counts)]
            at = np.repeat(firsts[leaves], counts)
            for side, neighbour in ((_AFTER, -1), (_BEFORE, size)):
                kept = self._passes(side, forms, at + neighbour, words, shapes)
                forms, at = forms[kept], at[kept]
            cues, bans = self._limits[_NEAR:, forms]
            kept = (cues == 0) | self._is_near(cues, _CUE_REACH, at, size, words)
            kept &= ~self._is_near(bans, _BAN_REACH, at, size, words)
            found.append(np.stack([at, np.full_like(at, size), forms])[:, kept])
            going = self._has_children[nodes]
            firsts, nodes = firsts[going], nodes[going]
        matches = np.concatenate(found[::-1], axis=1)
        matches = matches[:, np.argsort(matches[0], kind="stable")]
        reach = np.maximum.accumulate(matches[0] + matches[1])
        return matches[:, matches[0] >= np.append(0, reach)[:-1]]

    def _passes(
        self,
        side: int,
        forms: Indices,
        neighbours: Indices,
        words: Indices,
        shapes: NDArray[np.uint8],
    ) -> NDArray[np.bool_]:
        word = words[neighbours]
        # "Is" is no plural, nor "during" a participle.
        shape = np.where(self._open[word] & (word != _NAME), shapes[neighbours], word)
        needed, banned = self._limits[side][forms], self._limits[side + 1][forms]
        allowed = (needed == 0) | self._listed[needed, word] | self._listed[needed, shape]
        passes: NDArray[np.bool_] = allowed & ~(self._listed[banned, word] | self._listed[banned, shape])
        return passes

    def _is_near(
        self, lists: Indices, reach: int, firsts: Indices, size: int, words: Indices
    ) -> NDArray[np.bool_]:
        """For each match, whether a word of its list is within reach, in the same sentence."""
        is_near = np.zeros(len(lists), np.bool_)
        asked, steps = np.flatnonzero(lists), np.arange(reach)
        for offsets in (-1 - steps, size + steps):
            near = words.take(firsts[asked, None] + offsets, mode="clip")  # [asked, reach]
            inside = np.logical_and.accumulate(near != self._stop, axis=1)
            is_near[asked] |= (self._listed[lists[asked, None], near] & inside).any(axis=1)
        return is_near


class PhraseReader(LexiconReader):
    """For calibration, which reads two words at a time: the units that so little text can show."""

    def _passes(
        self, side: int, forms: Indices, neighbours: Indices, words: Indices, shapes: NDArray[np.uint8]
    ) -> NDArray[np.bool_]:
        passes: NDArray[np.bool_] = self._limits[side][forms] == 0
        if side == _AFTER:  # what follows is unseen, and seldom barred
            has_context = words[neighbours] != self._stop
            passes &= has_context & super()._passes(side, forms, neighbours, words, shapes)
        return passes


def _edge_keys(nodes: Indices, words: Indices) -> NDArray[np.uint64]:
    return (nodes << 24 | words).astype(np.uint64) * _MIX


@cache
def load_reader(version: int) -> LexiconReader:
    return LexiconReader(load_lexicon(version))
