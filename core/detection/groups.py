"""Flags that rest on one shared passage, found from small fingerprints of their evidence."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from ..green import KeyedHash, pair_ids

_HASHES = 64
_AGREEING = 34  # of the 64: two flags share more than half of their evidence


class Sketcher:
    """MinHash under the profile's key, so that no guessed text can be matched to it. It sees no colours."""

    def __init__(self, key: bytes) -> None:
        self._hash = KeyedHash(key, "sketch")
        self._factors = self._hash(np.arange(_HASHES, dtype=np.uint64))[:, None] | 1

    def __call__(self, ids: NDArray[np.uint64]) -> bytes:
        # Unrelated texts share many units, but few runs of two.
        runs = self._hash(pair_ids(ids, np.append(ids[1:], ids[-1:])))
        least = [(self._factors * runs[at : at + 4096]).min(axis=1) for at in range(0, len(runs), 4096)]
        return self._hash(np.min(least, axis=0)).astype("<u2").tobytes()


def group_flags(sketches: Sequence[bytes]) -> list[int]:
    """A label for each flag: the index of the first flag of its group."""
    rows = np.frombuffer(b"".join(sketches), "<u2").reshape(len(sketches), _HASHES)
    flags = np.arange(len(rows))
    labels = flags.copy()
    # Flags that agree on a band of two hashes are compared with the first that does, never all with all.
    for band in rows.view("<u4").T:
        _, firsts, bucket = np.unique(band, return_index=True, return_inverse=True)
        others = firsts[bucket]
        new = flags[labels != labels[others]]
        alike = new[(rows[new] == rows[others[new]]).sum(axis=1) >= _AGREEING]
        labels = _merge(labels, alike, others[alike])
    return [int(label) for label in labels]


def _merge(labels: NDArray[np.int64], left: NDArray[np.int64], right: NDArray[np.int64]) -> NDArray[np.int64]:
    while (labels[left] != labels[right]).any():
        one, other = labels[left], labels[right]
        np.minimum.at(labels, np.maximum(one, other), np.minimum(one, other))
        while (labels[labels] != labels).any():
            labels = labels[labels]
    return labels
