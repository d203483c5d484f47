"""Choosing a key under which unmarked text stays unflagged.

A p-value is exact over random keys, but a user has one key, and under it a common unit is green in every
document or in none. So many random keys are tried, and the one kept leaves common units least green. No unit
is skipped or recoloured, so marking and detection need know nothing of this.
"""

import gzip
import io
import math
import random
import secrets
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from importlib.resources import files
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .arrays import join, previous_occurrences, ranges, starts_of, take
from .canonical import canonical
from .errors import WiremarkError
from .profile import Profile
from .scheme import Units, get_scheme

_CANDIDATES = 2048
_ALLOWANCE = 1.2  # deviations by which licences, code and other languages may be greener than English prose
_FINALISTS = 32
_LENGTHS = (1, 8)  # in passages of about 140 words: rarer units weigh more in a longer text
_PIECES = 2000
_PIECE_CHARACTERS = 10_000
_SAMPLE_CHARACTERS = 8_000_000  # fits in one request, in any script
_STORED_UNITS = 1_000_000


class Common(NamedTuple):
    """Units, and the chance that a text of each kind holds each of them: [kinds, units]."""

    units: Units
    weights: NDArray[np.float32]
    """Each row is scaled to length 1."""
    allowances: NDArray[np.float64]

    def lean(self, profile: Profile) -> float:
        """How green the key leaves the kind of text that it suits worst, in deviations over random keys."""
        if not self.weights.size:
            return 0.0
        colouring = get_scheme(profile.scheme).colouring(profile)
        excess = colouring.green(self.units).astype(np.float32) - np.float32(colouring.gamma)
        deviations = self.weights @ excess / math.sqrt(colouring.gamma * (1 - colouring.gamma))
        return float((deviations - self.allowances).max())


def _distinct(units: Units) -> tuple[Units, NDArray[np.int64]]:
    """The distinct pairs of id and choice, and which of them each unit is."""
    keys = units.ids if units.choices is None else units.ids + units.choices * np.uint64(0x9E3779B97F4A7C15)
    _, firsts, index = np.unique(keys, return_index=True, return_inverse=True)
    return take(units, firsts), index


def common_phrases(profile: Profile) -> Common:
    """The shipped counts of phrases, as the profile's scheme reads them."""
    table = gzip.decompress((files(__package__) / "data/phrases.tsv.gz").read_bytes()).decode()
    kinds, passages, *rows = (line.split("\t") for line in table.split("\n"))
    rates = np.array([row[2:] for row in rows], float) / np.array(passages[2:], float)
    reader = get_scheme(profile.scheme).phrase_reader(profile)
    units, bounds = join(reader.read([row[0] + row[1] for row in rows]))
    # Units within the first word are counted by the phrases that end in it.
    words = list({row[0] for row in rows})
    within = {word: len(read.ids) for word, read in zip(words, reader.read(words), strict=True)}
    starts = np.minimum(bounds[:-1] + [within[row[0]] for row in rows], bounds[1:])
    sizes = bounds[1:] - starts
    units, index = _distinct(take(units, ranges(starts, sizes)))
    totals = np.array([np.bincount(index, np.repeat(genre, sizes), len(units.ids)) for genre in rates.T])
    weights = np.concatenate([1 - np.exp(-length * totals) for length in _LENGTHS])
    allowances = np.array(
        [0 if kind.startswith("prose:") else _ALLOWANCE for kind in kinds[2:]] * len(_LENGTHS)
    )
    norms = np.linalg.norm(weights, axis=1)
    read = norms > 0  # a scheme may find no units in some language
    return Common(units, (weights[read] / norms[read, None]).astype(np.float32), allowances[read])


class Collection(NamedTuple):
    """What a user's documents share, without their text or its order. It holds for any key."""

    units: Units
    held: NDArray[np.int64]
    """Indices into `units`, document after document."""
    sizes: NDArray[np.int64]
    """How many of `held` are each document's."""
    scored: NDArray[np.int64]
    """How many distinct units each document has, shared or not."""

    def risk(self, profile: Profile) -> float:
        """How many times the nominal share of these documents the key is expected to flag, near p = 0.001."""
        colouring = get_scheme(profile.scheme).colouring(profile)
        gamma, level = colouring.gamma, 3.0
        green = np.diff(starts_of(colouring.green(self.units)[self.held])[starts_of(self.sizes)])
        shift = (green - gamma * self.sizes) / np.sqrt(self.scored * gamma * (1 - gamma))
        # The shared units fix `shift` of a document's z, and chance supplies the rest of its variance.
        return float(np.mean(np.exp(level * shift - level**2 * self.sizes / self.scored / 2)))

    def pack(self) -> bytes:
        arrays = {"ids": self.units.ids, "held": self.held, "sizes": self.sizes, "scored": self.scored}
        choices = {} if self.units.choices is None else {"choices": self.units.choices}
        np.savez_compressed(packed := io.BytesIO(), allow_pickle=False, **arrays, **choices)
        return packed.getvalue()

    @classmethod
    def unpack(cls, packed: bytes) -> "Collection":
        with np.load(io.BytesIO(packed), allow_pickle=False) as stored:
            units = Units(stored["ids"], stored.get("choices"))
            return cls(units, stored["held"], stored["sizes"], stored["scored"])


def summarise(profile: Profile, documents: Iterable[str]) -> bytes:
    """A profile's `calibration`: empty where the documents share nothing."""
    if not (texts := [canonical(text).text for text in sample(documents)]):
        return b""
    if len(texts) < 2:
        raise WiremarkError(
            "there is one short document to calibrate on, and calibration learns what documents share; "
            "give more, a few hundred if possible"
        )
    reader = get_scheme(profile.scheme).reader(profile)
    read = [each for at in range(0, len(texts), 100) for each in reader.read(texts[at : at + 100])]
    units, bounds = join([each for each in read if len(each.ids)])
    first = previous_occurrences(units.ids, bounds) < 0
    units, index = _distinct(take(units, first))
    bounds = starts_of(first)[bounds]
    spread = np.bincount(index)
    # The rarest go first where there is too much to store.
    least = max(2, int(np.sort(spread[index])[::-1][_STORED_UNITS:][:1].sum()))
    shared = spread >= least
    if not shared.any():
        return b""
    sizes = np.diff(starts_of(shared[index])[bounds])
    held = (np.cumsum(shared) - 1)[index[shared[index]]]
    held = held[np.lexsort((held, np.repeat(np.arange(len(sizes)), sizes)))]  # forget the order of the words
    return Collection(take(units, shared), held, sizes, np.diff(bounds)).pack()


def sample(documents: Iterable[str]) -> list[str]:
    """As much of a stream as calibration reads, drawn evenly. The sample of a sample is that sample."""
    kept: list[str] = []
    chance = random.Random(0)
    for seen, text in enumerate(_pieces(documents)):
        if (place := seen if seen < _PIECES else chance.randrange(seen + 1)) < _PIECES:
            kept[place : place + 1] = [text]
    excess = sum(map(len, kept)) - _SAMPLE_CHARACTERS
    while excess > 0:
        excess -= len(kept.pop(chance.randrange(len(kept))))
    return kept


def _pieces(documents: Iterable[str]) -> Iterator[str]:
    """A long document counts as several, taken from its two ends."""
    for text in documents:
        starts = range(0, len(text), _PIECE_CHARACTERS)
        yield from (text[at : at + _PIECE_CHARACTERS] for at in sorted({*starts[:10], *starts[-10:]}))


def with_new_key(
    profile: Profile, common: Common | None = None, draw: Callable[[int], bytes] | None = None
) -> Profile:
    """The profile under a random key that suits ordinary prose, and the documents in its `calibration`."""
    common, draw = common or common_phrases(profile), draw or secrets.token_bytes
    keyed = sorted((replace(profile, key=draw(32)) for _ in range(_CANDIDATES)), key=common.lean)
    if not profile.calibration:
        return keyed[0]
    return min(keyed[:_FINALISTS], key=Collection.unpack(profile.calibration).risk)
