"""Cutting canonical text into hashed words and marks, in bulk. All of it is part of the `synonym` format."""

import string
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

MARKS = {".": ".!?:#>|\n", ",": ",;", '"': '"`', "(": "([{", ")": ")]}"}
"""Each mark, and the characters that are read as it."""
SHAPES = ("*", "*s", "*ed", "*ing", "*ly", "*'", "*9", "*A")
"""Any word, a word with one of five endings, a number, and a name."""
COMMA = 1 + list(MARKS).index(",")

_FIRST_LETTER = len(MARKS) + 1
_LOW_BYTES = np.array([256**size - 1 for size in range(9)], np.uint64)
_ENDINGS = {
    b"s": "*s",
    b"ss": "*",
    b"us": "*",
    b"'s": "*'",
    b"s'": "*'",
    b"ed": "*ed",
    b"ng": "*ing",
    b"ly": "*ly",
}


def _folding() -> bytes:
    """Spaces become 0, marks 1 to 5, and letters lower case. Symbols join words, so "a/b" holds no "a"."""
    table = bytearray(bytes(range(256)).lower())
    for space in [*range(ord(" ") + 1), ord("*")]:
        table[space] = 0
    for code, characters in enumerate(MARKS.values(), 1):
        for character in characters:
            table[ord(character)] = code
    return bytes(table)


def _shapes_by_ending() -> NDArray[np.uint8]:
    table = np.zeros((256, 256), np.uint8)  # [last byte but one, last byte]
    for ending, shape in _ENDINGS.items():
        table[ending[0] if len(ending) == 2 else slice(None), ending[-1]] = SHAPES.index(shape)
    table[:, list(string.digits.encode())] = SHAPES.index("*9")
    return table


_FOLD, _SHAPE = _folding(), _shapes_by_ending()


class Tokens(NamedTuple):
    starts: NDArray[np.int64]
    ends: NDArray[np.int64]
    hashes: NDArray[np.uint64]
    shapes: NDArray[np.uint8]
    """Indices into `SHAPES`, by ending alone."""
    titled: NDArray[np.bool_]
    """A capital and then a small letter."""
    codes: NDArray[np.uint8]
    """The first character, folded."""

    @property
    def is_word(self) -> NDArray[np.bool_]:
        return self.codes >= ord("a")


def _one_byte_each(text: str) -> bytes:
    """Accented, Greek and Cyrillic letters stay letters. Other scripts and symbols become spaces."""
    if text.isascii():
        return text.encode()
    points = np.frombuffer(text.encode("utf-32-le", "surrogatepass"), np.uint32)
    narrow = points.astype(np.uint8)
    wide = np.flatnonzero(points > 127)
    narrow[wide] = np.where((points[wide] >= 0xC0) & (points[wide] < 0x530), narrow[wide] | 128, ord(" "))
    return narrow.tobytes()


def tokenize(text: str) -> Tokens:
    """Offsets count characters. A dash, which the canonical form spells "--", is read as a comma."""
    raw = b" " + _one_byte_each(text).replace(b"--", b", ") + b" " * 8
    folded = raw.translate(_FOLD)
    codes = np.frombuffer(folded, np.uint8)
    letter = codes >= _FIRST_LETTER
    cut = ~(letter[1:] & letter[:-1])
    starts = np.flatnonzero(cut & (codes[1:] > 0))
    ends = np.flatnonzero(cut & (codes[:-1] > 0))

    # A word's hash is of its length, its first eight bytes and its last eight.
    eights = np.ndarray(len(folded) - 8, "<u8", folded, offset=1, strides=(1,))
    sizes = ends - starts
    hashes = eights[starts] & _LOW_BYTES[np.minimum(sizes, 8)]
    long = np.flatnonzero(sizes > 8)
    tails = (eights[ends[long] - 8] + sizes[long].astype(np.uint64)) * np.uint64(0xD6E8FEB86659FD93)
    hashes[long] ^= tails ^ (tails >> 32)
    hashes *= np.uint64(0x9E3779B97F4A7C15)

    letters = np.frombuffer(raw, np.uint8)
    titled = (letters[1:][starts] - ord("A") < 26) & (letters[2:][starts] - ord("a") < 26)
    return Tokens(starts, ends, hashes, _SHAPE[codes[ends - 1], codes[ends]], titled, codes[1:][starts])


class Table:
    """Finds well-mixed 64-bit keys several times faster than a binary search."""

    def __init__(self, keys: NDArray[np.uint64], values: NDArray[np.int64]) -> None:
        order = np.argsort(keys)
        self._keys = np.append(keys[order], np.uint64(2**64 - 1))
        self._values = np.append(values[order], 0)
        counts = np.bincount((keys >> 48).astype(np.int64), minlength=1 << 16)
        self._first = np.cumsum(counts) - counts

    def __getitem__(self, keys: NDArray[np.uint64]) -> NDArray[np.int64]:
        """0 for a key that is missing."""
        at = self._first[(keys >> 48).view(np.int64)]
        behind = np.flatnonzero(self._keys[at] < keys)
        while len(behind):
            at[behind] += 1
            behind = behind[self._keys[at[behind]] < keys[behind]]
        values: NDArray[np.int64] = self._values[at] * (self._keys[at] == keys)
        return values
