"""Where a flagged text's marked passages begin and end. The windows decide whether; this decides where."""

import math
from array import array
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

_SWITCH = 5.0  # nats of evidence that it takes to begin or end a passage
_MEMORY = 256  # a unit met this recently says little about its place
_REPEATED = 0.1  # but not nothing, or a passage would spread over any run of repeated text beside it


class Passage(NamedTuple):
    start: int
    end: int
    log_p: float


def passages(
    green: NDArray[np.bool_],
    previous: NDArray[np.int64],
    gamma: float,
    tested: NDArray[np.int64],
    log_p: NDArray[np.float64],
) -> list[Passage]:
    """The stretches of one text's units that bear out the significant ranges `tested` ([ranges, 2]).

    A passage takes the smallest p of the ranges that lie mostly inside it, so it is corrected like them.
    """
    best_start, best_end = tested[log_p.argmin()].tolist()
    rate = green[best_start:best_end][previous[best_start:best_end] < best_start].mean()
    # Held below the best range's rate where that is very high, so that a fainter passage is found too.
    rate = min(
        max(float(rate), gamma + 0.01 * (1 - gamma)), gamma + (1 - gamma) * max(0.5, 1.4 * gamma), 0.99
    )
    evidence = np.where(green, math.log(rate / gamma), math.log((1 - rate) / (1 - gamma)))
    evidence[(previous >= 0) & (np.arange(len(green)) - previous < _MEMORY)] *= _REPEATED
    edges = np.flatnonzero(np.diff(_marked(evidence), prepend=False, append=False))
    starts, ends = edges[::2], edges[1::2]

    smallest = np.zeros(len(starts))
    if len(starts):
        home = np.maximum(np.searchsorted(starts, tested.sum(axis=1) // 2, side="right") - 1, 0)
        shared = np.minimum(ends[home], tested[:, 1]) - np.maximum(starts[home], tested[:, 0])
        inside = 2 * shared >= tested[:, 1] - tested[:, 0]
        np.minimum.at(smallest, home[inside], log_p[inside])
    found = map(Passage, starts.tolist(), ends.tolist(), smallest.tolist())
    return [each for each in found if each.log_p < 0] or [Passage(best_start, best_end, float(log_p.min()))]


def _marked(evidence: NDArray[np.float64]) -> NDArray[np.bool_]:
    """The likeliest labelling of units as marked or not (Viterbi's algorithm with two states)."""
    lead = 0.0  # by how much the best path that ends marked leads the best that ends unmarked
    leads = array("d")
    for each in evidence.data:
        lead = each + (_SWITCH if lead > _SWITCH else -_SWITCH if lead < -_SWITCH else lead)
        leads.append(lead)
    # Going backwards, a label holds until a lead greater than the cost of switching settles it anew.
    values = np.frombuffer(leads)[::-1]
    settled = np.maximum.accumulate(np.where(np.abs(values) > _SWITCH, np.arange(len(values)), 0))
    return (values[settled] > 0)[::-1]
