import math
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import binom

from wiremark.core.arrays import previous_occurrences, starts_of
from wiremark.core.detection import windows
from wiremark.core.detection.statistics import green_needed, log_p, log_tail, verdict


@given(st.integers(0, 400), st.integers(0, 400), st.sampled_from([0.1, 0.25, 0.5, 0.9]))
def test_the_tail_is_the_binomial_one(green, red, gamma):
    tail = np.logaddexp.reduce(binom.logpmf(np.arange(green, green + red + 1), green + red, gamma))
    assert log_tail(green, green + red, gamma) == pytest.approx(tail, abs=1e-9)


def test_very_strong_results_still_sort():
    tails = [log_tail(green, 1_000_000, 0.25) for green in (300_000, 300_001, 900_000, 1_000_000)]
    assert all(weaker > stronger for weaker, stronger in pairwise(tails))
    assert tails[-1] == pytest.approx(1_000_000 * math.log(0.25))


@given(st.integers(0, 500), st.sampled_from([1e-2, 1e-9]))
def test_green_needed_is_the_least_that_is_enough(scored, p):
    needed = green_needed(scored, 0.5, p)
    assert log_p(needed - 1, scored, 0.5) > math.log(p)
    assert needed == scored + 1 or log_p(needed, scored, 0.5) <= math.log(p)


@pytest.mark.parametrize(("gamma", "least"), [(0.25, 6), (0.5, 11)])
def test_too_short_means_that_all_green_would_not_be_possible(gamma, least):
    assert verdict(log_p(least - 1, least - 1, gamma), least - 1, gamma, 1e-5) == "too_short"
    assert verdict(log_p(least, least, gamma), least, gamma, 1e-5) == "possible"
    assert verdict(0, least, gamma, 1e-5) == "not_detected"


def test_ids_that_share_a_hash_stay_apart():
    twin = pow(0x9E3779B97F4A7C15, -1, 2**64)
    ids = np.array([0, twin, 0, twin], np.uint64)
    assert previous_occurrences(ids, np.array([0, 4])).tolist() == [-1, -1, 0, 1]


def plain_search(ids, green, bounds):
    for text, (first, last) in enumerate(pairwise(bounds.tolist())):
        sizes = [size for size in windows.SIZES.tolist() if size < last - first]
        for size in sizes:
            starts = range(first, last - size + size // 4, size // 4)
            for start in starts:
                end = min(start + size, last)
                colours = dict(
                    zip(ids[start:end][::-1].tolist(), green[start:end][::-1].tolist(), strict=True)
                )
                corrected = log_tail(sum(colours.values()), len(colours), 0.25) + math.log(
                    10 * len(sizes) * len(starts)
                )
                if corrected < 0:
                    yield (text, start, end), corrected


@settings(max_examples=40)
@given(st.lists(st.integers(0, 500), min_size=1, max_size=5), st.integers(20, 2000), st.integers(0, 99))
def test_the_search_equals_a_plain_one(lengths, kinds, seed):
    chance = np.random.default_rng(seed)
    bounds = starts_of(np.array(lengths))
    ids = chance.integers(kinds, size=bounds[-1]).astype(np.uint64)
    green = (chance.random(kinds) < 0.45)[ids]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(windows, "SIZES", windows.SIZES[:6])
        patch.setattr(windows, "_BLOCK", 192)
        found = windows.search(green, previous_occurrences(ids, bounds), bounds, 0.25)
        expected = dict(plain_search(ids, green, bounds))
    assert sorted(zip(found.text, found.start, found.end, strict=True)) == sorted(expected)
    assert found.log_p == pytest.approx([expected[place] for place in zip(*found[:3], strict=True)])
