"""The search for passages: a fixed grid of windows over each text, each tested on its own distinct units."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..arrays import starts_of
from .statistics import LOG_WINDOW_SHARE, log_tail

# The grid is part of a mark's format: 24, 32, 48, 64, … 8,192 units, each moved on by a quarter of itself.
SIZES = np.array([size << doubling for doubling in range(9) for size in (24, 32)])
_BLOCK = 6144 * 32  # a multiple of every step, so that blocks continue the grid
_STEPS = 4


class Windows(NamedTuple):
    """Windows in order of their text. `start` and `end` index the units of all texts, end to end."""

    text: NDArray[np.int64]
    start: NDArray[np.int64]
    end: NDArray[np.int64]
    log_p: NDArray[np.float64]
    """Corrected for the search: each size has an equal share of the level, divided among its windows."""


def search(
    green: NDArray[np.bool_], previous: NDArray[np.int64], bounds: NDArray[np.int64], gamma: float
) -> Windows:
    """Every window whose corrected p is below 1."""
    found = [Windows(bounds[:0], bounds[:0], bounds[:0], np.zeros(0))]
    for first in range(0, len(green), _BLOCK):
        found += _search(green, previous, _Parts.within(bounds, first, first + _BLOCK), gamma)
    text, start, end, log_p = map(np.concatenate, zip(*found, strict=True))
    order = np.argsort(text, kind="stable")
    return Windows(text[order], start[order], end[order], log_p[order])


class _Parts(NamedTuple):
    """Stretches of texts, searched together: short texts whole, and a long one a block at a time."""

    text: NDArray[np.int64]
    start: NDArray[np.int64]
    left: NDArray[np.int64]
    """Units from `start` to the end of the text."""
    length: NDArray[np.int64]
    """Units in the whole text."""

    @classmethod
    def within(cls, bounds: NDArray[np.int64], low: int, high: int) -> "_Parts":
        start = bounds[:-1] + np.maximum(0, -((bounds[:-1] - low) // _BLOCK) * _BLOCK)
        text = np.flatnonzero((start < high) & (start < bounds[1:]))
        return cls(text, start[text], bounds[text + 1] - start[text], np.diff(bounds)[text])


def _window_counts(length: NDArray[np.int64], size: int) -> NDArray[np.int64]:
    """The last window is the first that reaches the end, and may be cut short by it."""
    return np.maximum(0, 1 - (size - length) // (size // _STEPS))


def _search(
    green: NDArray[np.bool_], previous: NDArray[np.int64], parts: _Parts, gamma: float
) -> Iterator[Windows]:
    if not len(parts.text):
        return
    origin, reach = parts.start[0], parts.start[-1] + min(parts.left[-1], _BLOCK + SIZES[-1])
    green_before = starts_of(green[origin:reach])
    size_counts = np.searchsorted(SIZES, parts.length)
    repeats = origin + np.flatnonzero(previous[origin:reach] >= origin)
    owner = np.searchsorted(parts.start, repeats, side="right") - 1
    later, earlier = repeats - parts.start[owner], previous[repeats] - parts.start[owner]
    repeat_green = green[repeats]

    for size in SIZES[: size_counts.max()][::-1].tolist():
        step = size // _STEPS
        counts = np.minimum(_window_counts(parts.left, size), _BLOCK // step) * (parts.length > size)
        first = starts_of(counts)
        part = np.repeat(np.arange(len(counts)), counts)
        start = parts.start[part] + step * (np.arange(len(part)) - first[part])
        end = np.minimum(start + size, (parts.start + parts.left)[part])

        # A repeat is taken off the run of windows that hold both it and its previous occurrence.
        near = np.flatnonzero(later - earlier < size)
        later, earlier, owner, repeat_green = later[near], earlier[near], owner[near], repeat_green[near]
        high = np.minimum(earlier // step + 1, counts[owner])
        low = np.minimum(np.maximum(later // step - _STEPS + 1, 0), high) + first[owner]
        high += first[owner]
        scored = end - start - _cover(low, high, len(part))
        greens = green_before[end - origin] - green_before[start - origin]
        greens -= _cover(low[repeat_green], high[repeat_green], len(part))

        # Only a tail below 0.05 can survive the correction, and no count within one deviation has one.
        excess = greens - gamma * scored
        likely = np.flatnonzero(excess * np.abs(excess) > scored * (gamma * (1 - gamma)))
        cases, case = np.unique(scored[likely] * (size + 1) + greens[likely], return_inverse=True)
        tails = np.array([log_tail(each % (size + 1), each // (size + 1), gamma) for each in cases.tolist()])
        tests = (_window_counts(parts.length, size) * size_counts)[part[likely]]
        log_p = tails[case] + np.log(tests) - LOG_WINDOW_SHARE
        kept = likely[log_p < 0]
        yield Windows(parts.text[part[kept]], start[kept], end[kept], log_p[log_p < 0])


def _cover(low: NDArray[np.int64], high: NDArray[np.int64], length: int) -> NDArray[np.int64]:
    """How many of the ranges [low, high) hold each index."""
    return np.cumsum(np.bincount(low, minlength=length + 1) - np.bincount(high, minlength=length + 1))[:-1]
