"""Figures with their 95% confidence intervals."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import stats
from sklearn.metrics import f1_score, roc_curve

RESAMPLES = 500


@dataclass(frozen=True)
class Estimate:
    value: float
    low: float
    high: float


def mean(values: Sequence[float]) -> Estimate:
    """Student's interval."""
    centre = float(np.mean(values))
    reach = float(stats.t.ppf(0.975, len(values) - 1) * stats.sem(values)) if len(values) > 1 else 0.0
    return Estimate(centre, centre - reach, centre + reach)


def share(hits: Sequence[bool]) -> Estimate:
    """Wilson's interval."""
    test = stats.binomtest(int(sum(hits)), len(hits))
    return Estimate(float(test.statistic), *map(float, test.proportion_ci(method="wilson")))


def _bootstrap(statistic: Callable[..., Any], *samples: Sequence[float], paired: bool = False) -> Estimate:
    arrays = [np.asarray(sample, float) for sample in samples]
    options = {"n_resamples": RESAMPLES, "method": "percentile", "rng": 0, "paired": paired}
    low, high = stats.bootstrap(arrays, statistic, **options).confidence_interval
    return Estimate(float(np.squeeze(statistic(*arrays, axis=-1))), float(low), float(high))


def ratio(counts: Sequence[float], totals: Sequence[float]) -> Estimate:
    return _bootstrap(lambda a, b, axis: a.sum(axis) / b.sum(axis), counts, totals, paired=True)


def auc(marked: Sequence[float], unmarked: Sequence[float]) -> Estimate:
    def area(a: NDArray[Any], b: NDArray[Any], axis: int) -> Any:
        u = stats.mannwhitneyu(a, b, axis=axis, method="asymptotic").statistic
        return u / (len(marked) * len(unmarked))

    return _bootstrap(area, marked, unmarked)


def f1(marked: Sequence[bool], unmarked: Sequence[bool]) -> Estimate:
    """From whether each text was flagged."""

    def score(a: NDArray[Any], b: NDArray[Any], axis: int) -> Any:
        # Resamples are columns, which scikit-learn scores in one call as so many labels.
        truth = np.concatenate([np.ones_like(a), np.zeros_like(b)], axis).T
        flags = np.concatenate([a, b], axis).T
        return f1_score(truth, flags, average=None if a.ndim > 1 else "binary", zero_division=0.0)

    return _bootstrap(score, marked, unmarked)


def roc(marked: Sequence[float], unmarked: Sequence[float]) -> tuple[NDArray[Any], ...]:
    """False-positive rates, true-positive rates, and the least score that is flagged at each."""
    truth = [True] * len(marked) + [False] * len(unmarked)
    return tuple(roc_curve(truth, [*marked, *unmarked], drop_intermediate=False))


def detected_at(rate: float, marked: Sequence[float], unmarked: Sequence[float]) -> Estimate:
    """At the lowest threshold that flags at most this share of the unmarked, taken as exact."""
    false, _, thresholds = roc(marked, unmarked)
    threshold = thresholds[false <= rate].min()
    return share([score >= threshold for score in marked])


def repeated(tokens: Sequence[int]) -> float:
    """The share of 4-grams that have occurred before."""
    grams = [tuple(tokens[at : at + 4]) for at in range(len(tokens) - 3)]
    return 1 - len(set(grams)) / len(grams) if grams else 0.0


def changed(before: str, after: str) -> float:
    """The share of the words of `before` that are not in `after`, in order."""
    words = before.split()
    blocks = SequenceMatcher(None, words, after.split(), autojunk=False).get_matching_blocks()
    return 1 - sum(block.size for block in blocks) / len(words) if words else 0.0
