"""Many lists of unequal length, kept end to end in one array."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .scheme import Units


def starts_of(sizes: NDArray[Any]) -> NDArray[np.int64]:
    """Where each list starts, and where the last ends: [lists + 1]."""
    starts = np.zeros(len(sizes) + 1, np.int64)
    np.cumsum(sizes, out=starts[1:])
    return starts


def ranges(starts: NDArray[np.int64], sizes: NDArray[np.int64]) -> NDArray[np.int64]:
    """`arange(start, start + size)` for each start and size, end to end."""
    bounds = starts_of(sizes)
    return np.repeat(starts - bounds[:-1], sizes) + np.arange(bounds[-1])


def join(units: Sequence[Units]) -> tuple[Units, NDArray[np.int64]]:
    """The units of many texts, and where each text starts."""
    ids = np.concatenate([np.zeros(0, np.uint64), *(each.ids for each in units)])
    choices = [each.choices for each in units if each.choices is not None]
    bounds = starts_of(np.array([len(each.ids) for each in units], np.int64))
    return Units(ids, np.concatenate(choices) if choices else None), bounds


def take(units: Units, which: NDArray[Any]) -> Units:
    return Units(units.ids[which], None if units.choices is None else units.choices[which])


def previous_occurrences(ids: NDArray[np.uint64], bounds: NDArray[np.int64]) -> NDArray[np.int64]:
    """For each unit, the index of the last one before it in the same text with the same id, or -1."""
    # Sorting values is several times faster than argsort, so the index rides in the low bits of a hash.
    low = np.uint64((1 << len(ids).bit_length()) - 1)
    keys = ids * np.uint64(0x9E3779B97F4A7C15)
    keys &= ~low
    keys |= np.arange(len(ids), dtype=np.uint64)
    keys.sort()
    same = (keys[1:] ^ keys[:-1]) <= low
    keys &= low
    order = keys.view(np.int64)
    if not np.array_equal(same, _equal_neighbours(ids[order])):  # two ids share a hash
        order = np.argsort(ids, kind="stable")
        same = _equal_neighbours(ids[order])
    previous = np.full(len(ids), -1)
    previous[order[1:]] = np.where(same, order[:-1], -1)
    previous[previous < np.repeat(bounds[:-1], np.diff(bounds))] = -1
    return previous


def _equal_neighbours(ids: NDArray[np.uint64]) -> NDArray[np.bool_]:
    equal: NDArray[np.bool_] = ids[1:] == ids[:-1]
    return equal
