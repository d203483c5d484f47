"""Which of a passage's edits to make: the best first, and a doubtful one only if the mark needs it."""

import math
from collections.abc import Iterator
from typing import NamedTuple

from ..detection.statistics import log_p, z_score
from ..scores import DEFAULT_ALPHA, POSSIBLE_ALPHA
from .request import Edit

# An edit that costs no more than this nearly always reads well.
GOOD = 0.0
# A mark at this p is still found at 1% false positives if the edited text parses a little differently.
FAINT = 0.002
# Doubtful edits go only as far as the first of these that they can reach, and none is made if they can't.
# The levels leave a little room, as the edited text may parse differently.
LEVELS = (DEFAULT_ALPHA / 3, DEFAULT_ALPHA, POSSIBLE_ALPHA / 2, FAINT, 0.01, 0.05)


class Unit(NamedTuple):
    id: int
    green: bool


class Option(NamedTuple):
    cost: float
    token: int
    units: dict[int, Unit]
    """What the edit makes of its own position, and of the next token's if that is one too."""
    edits: list[Edit]


def select(options: list[Option], units: dict[int, Unit], gamma: float, target_p: float) -> list[Edit]:
    """`units` are the passage's positions, by token."""
    steps = list(improvements(options, units, gamma))
    evidence = [log_p(*counts(units), gamma), *(after for _, after in steps)]
    needed = next((math.log(p) for p in LEVELS if evidence[-1] <= math.log(p)), 0.0)
    edits = []
    for (option, _), before in zip(steps, evidence, strict=False):
        if before <= math.log(target_p) or (option.cost > GOOD and before <= needed):
            break
        edits += option.edits
    return edits


def strongest(options: list[Option], units: dict[int, Unit], gamma: float) -> float:
    """The ln p that the options can reach."""
    return min(
        (after for _, after in improvements(options, units, gamma)), default=log_p(*counts(units), gamma)
    )


def improvements(
    options: list[Option], units: dict[int, Unit], gamma: float
) -> Iterator[tuple[Option, float]]:
    """Every option that adds to the mark after the cheaper ones, with the ln p that it leaves."""
    edited: set[int] = set()
    for option in sorted(options, key=lambda option: option.cost):
        # Each substitute was judged beside the original words, so neighbours are never both replaced.
        if edited.isdisjoint(range(option.token - 1, option.token + 2)):
            after = units | option.units
            if z_score(*counts(after), gamma) > z_score(*counts(units), gamma):
                units = after
                edited.add(option.token)
                yield option, log_p(*counts(units), gamma)


def counts(units: dict[int, Unit]) -> tuple[int, int]:
    """A unit counts once, with the colour of its first occurrence."""
    distinct = dict(reversed(units.values()))
    return sum(distinct.values()), len(distinct)
