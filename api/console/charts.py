"""The geometry of bar charts, in per cent of the plot, so that labels keep their size on any screen."""

import math
from collections.abc import Sequence
from datetime import date
from statistics import NormalDist
from typing import NamedTuple

from ...core.scores import Verdict
from ...db.bins import HIGHEST_Z_BIN, Z_BIN_WIDTH
from ...service.history import Count
from ...service.wording import count

LEAST_HEIGHT = 1.5  # One flag among a million documents must still show.


class Bar(NamedTuple):
    x: float
    width: float
    height: float
    flagged: float
    """The part of the height that stands for flags."""
    title: str


class Chart(NamedTuple):
    bars: list[Bar]
    x_ticks: list[tuple[float, str]]
    y_ticks: list[tuple[float, str]]
    curve: list[tuple[float, float]]


def _ceiling(most: float) -> int:
    """A round number whose half is whole."""
    power = 10 ** max(math.floor(math.log10(max(most, 1))), 0)
    return next(
        int(step * power) for step in (1, 2, 3, 4, 6, 8, 10) if step * power >= most and step * power % 2 == 0
    )


def _short(number: int) -> str:
    size, suffix = next(
        pair for pair in ((10**9, "B"), (10**6, "M"), (1000, "k"), (1, "")) if max(number, 1) >= pair[0]
    )
    return f"{number / size:g}{suffix}"


def _chart(
    columns: Sequence[tuple[int, int, str]],
    x_ticks: list[tuple[float, str]],
    curve: Sequence[tuple[float, float]] = (),
) -> Chart:
    """Each column is its total, how much of that is flagged, and its title."""
    top = _ceiling(max([total for total, _, _ in columns] + [height for _, height in curve]))
    step = 100 / len(columns)

    def height(number: int) -> float:
        return max(100 * number / top, LEAST_HEIGHT) if number else 0

    bars = [
        Bar((index + 0.1) * step, 0.8 * step, height(total), height(flagged), title)
        for index, (total, flagged, title) in enumerate(columns)
        if total
    ]
    y_ticks = [(50.0 * half, _short(top * half // 2)) for half in range(3)]
    return Chart(bars, x_ticks, y_ticks, [(x, 100 * y / top) for x, y in curve])


def daily(numbers: dict[date, int], noun: str, flags: bool = False) -> Chart:
    names = [f"{day.day} {day:%b}" for day in numbers]
    columns = [
        (number, number * flags, f"{name}: {count(number, noun)}")
        for name, number in zip(names, numbers.values(), strict=True)
    ]
    ticks = range(len(names) - 2, 0, -(len(names) // 4 + 2))
    return _chart(columns, [(100 * (index + 0.5) / len(names), names[index]) for index in ticks])


def histogram(counts: Sequence[Count]) -> Chart | None:
    """One profile's z scores, over the normal curve that as many unmarked texts would follow."""
    bins = {
        round(each.key / Z_BIN_WIDTH): (number, each.verdicts.get(Verdict.WATERMARKED, 0))
        for each in counts
        if isinstance(each.key, float) and (number := each.total - each.verdicts.get(Verdict.TOO_SHORT, 0))
    }
    if not bins:
        return None
    first, stop = min(min(bins) - 1, -9), max(max(bins) + 2, 13)
    low, width = first * Z_BIN_WIDTH, (stop - first) * Z_BIN_WIDTH
    columns = []
    for index in range(first, stop):
        z, (total, flagged) = index * Z_BIN_WIDTH, bins.get(index, (0, 0))
        reach = "and above" if index == HIGHEST_Z_BIN else f"to {z + Z_BIN_WIDTH:g}"
        columns.append((total, flagged, f"z from {z:g} {reach}: {count(total, 'text')}, {flagged:,} flagged"))
    area = sum(total for total, _ in bins.values()) * Z_BIN_WIDTH
    curve = [(step / 2, area * NormalDist().pdf(low + width * step / 200)) for step in range(201)]
    every = 2 if width < 18 else 4
    ticks = [z for z in range(math.ceil(low), math.ceil(low + width)) if z % every == 0]
    last = HIGHEST_Z_BIN * Z_BIN_WIDTH
    return _chart(columns, [(100 * (z - low) / width, f"{z}{'+' * (z == last)}") for z in ticks], curve)
