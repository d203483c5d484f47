"""Keyed colours of 64-bit unit ids. Every constant here is part of a mark's format."""

from hashlib import blake2b
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from .scheme import Units

Integers = TypeVar("Integers", bound=Any)
"""Signed 64-bit integers in a NumPy array or a torch tensor. Products wrap alike in both, on every device."""

_PAIR = 0x2545F4914F6CDD1D


def stable_hash(word: str) -> int:
    """An unsigned 64-bit id that is the same in every process and version. It has no key."""
    return int.from_bytes(blake2b(word.encode("utf-8", "surrogatepass"), digest_size=8).digest(), "little")


def pair_ids(first: Integers, second: Integers) -> Integers:
    """The ids of ordered pairs of hashes. NumPy's unsigned integers work too."""
    ids: Integers = first * _PAIR + second
    return ids


class KeyedHash:
    """A keyed 64-bit hash of ids, in bulk. Under one key, each `purpose` gives an unrelated function."""

    def __init__(self, key: bytes, purpose: str = "green") -> None:
        words = np.frombuffer(blake2b(purpose.encode(), key=key, digest_size=32).digest(), "<i8").tolist()
        self._offset: int = words[0]
        self._factors: list[int] = [word | 1 for word in words[1:]]

    def __call__(self, ids: NDArray[np.uint64]) -> NDArray[np.uint64]:
        mixed = self.signed(np.asarray(ids, np.uint64).view(np.int64)).view(np.uint64)
        mixed ^= mixed >> 32  # a product's low bits are weak until the high ones are folded in
        return mixed

    def signed(self, ids: Integers) -> Integers:
        """Uniform in its high bits. Signed, because torch has no arithmetic on unsigned 64-bit integers."""
        mixed: Integers = ids ^ self._offset
        mixed *= self._factors[0]
        mixed ^= mixed >> 32
        mixed *= self._factors[1]
        mixed ^= mixed >> 29
        mixed *= self._factors[2]
        return mixed


class GreenFunction:
    """Colours each id green with probability γ, whatever the unit's choice."""

    def __init__(self, key: bytes, gamma: float) -> None:
        self.gamma = gamma
        self._hash = KeyedHash(key)
        self._limit = int(gamma * 2**64) - 2**63

    def green(self, units: Units) -> NDArray[np.bool_]:
        green: NDArray[np.bool_] = self.is_green(np.asarray(units.ids, np.uint64).view(np.int64))
        return green

    def is_green(self, ids: Any) -> Any:
        """The same for signed ids of any shape, in NumPy or torch."""
        return self._hash.signed(ids) < self._limit
