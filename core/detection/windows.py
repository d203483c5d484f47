"""The search for passages: a fixed grid of windows over each text, each tested on its own distinct units."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..arrays import ranges, starts_of
from .statistics import LOG_WINDOW_SHARE, log_tail

# The grid is part of a mark's format: 24, 32, 48, 64, 96, … units, each size moved on by a quarter of itself.
SIZES = np.array([size << doubling for doubling in range(28) for size in (24, 32)])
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
    found = [Windows(*np.zeros((3, 0), np.int64), np.zeros(0)), *_search(green, previous, bounds, gamma)]
    text, start, end, log_p = map(np.concatenate, zip(*found, strict=True))
    order = np.argsort(text, kind="stable")
    return Windows(text[order], start[order], end[order], log_p[order])


def _search(
    green: NDArray[np.bool_], previous: NDArray[np.int64], bounds: NDArray[np.int64], gamma: float
) -> Iterator[Windows]:
    lengths = np.diff(bounds)
    size_counts = np.searchsorted(SIZES, lengths)
    green_before = starts_of(green)
    repeats = np.flatnonzero(previous >= 0)
    repeat_text = np.searchsorted(bounds, repeats, side="right") - 1
    later, earlier = repeats - bounds[repeat_text], previous[repeats] - bounds[repeat_text]
    distance, repeat_green = later - earlier, green[repeats]

    for size in SIZES[: size_counts.max(initial=0)].tolist():
        step = size // _STEPS
        counts = np.where(lengths > size, -((size - lengths) // step) + 1, 0)
        first = starts_of(counts)
        text = np.repeat(np.arange(len(lengths)), counts)
        start = bounds[text] + step * ranges(np.zeros_like(counts), counts)
        end = np.minimum(start + size, bounds[text + 1])

        # A repeat is taken off the run of windows that hold both it and its previous occurrence.
        near = np.flatnonzero(distance < size)
        owner = repeat_text[near]
        low = np.maximum(later[near] // step - _STEPS + 1, 0)
        high = np.minimum(earlier[near] // step + 1, counts[owner])
        held = low < high
        low, high, is_green = (
            (low + first[owner])[held],
            (high + first[owner])[held],
            repeat_green[near][held],
        )
        scored = end - start - _cover(low, high, len(text))
        greens = green_before[end] - green_before[start] - _cover(low[is_green], high[is_green], len(text))

        # Only a tail below 0.05 can survive the correction, and no count within one deviation has one.
        excess = greens - gamma * scored
        likely = np.flatnonzero(excess * np.abs(excess) > scored * (gamma * (1 - gamma)))
        cases, case = np.unique(scored[likely] * (size + 1) + greens[likely], return_inverse=True)
        tails = np.array([log_tail(each % (size + 1), each // (size + 1), gamma) for each in cases.tolist()])
        log_p = tails[case] + np.log((counts * size_counts)[text[likely]]) - LOG_WINDOW_SHARE
        kept = likely[log_p < 0]
        yield Windows(text[kept], start[kept], end[kept], log_p[log_p < 0])


def _cover(low: NDArray[np.int64], high: NDArray[np.int64], length: int) -> NDArray[np.int64]:
    """How many of the ranges [low, high) hold each index."""
    return np.cumsum(np.bincount(low, minlength=length + 1) - np.bincount(high, minlength=length + 1))[:-1]
