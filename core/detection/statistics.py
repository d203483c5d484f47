"""z, exact p and verdicts, for every scheme."""

import math
from bisect import bisect_left
from functools import lru_cache

from ..scores import POSSIBLE_ALPHA, Verdict

LOG_WHOLE_SHARE = math.log(0.9)
"""Nine tenths of the level are spent on the whole text, and the rest on the search for passages."""
LOG_WINDOW_SHARE = math.log(0.1)
_LOG_POSSIBLE = math.log(POSSIBLE_ALPHA)


def z_score(green: int, scored: int, gamma: float) -> float:
    return (green - gamma * scored) / math.sqrt(scored * gamma * (1 - gamma)) if scored else 0.0


@lru_cache(maxsize=1 << 17)
def log_tail(green: int, scored: int, gamma: float) -> float:
    """ln P(X ≥ green) for X ~ Binomial(scored, γ). It stays finite where the probability underflows."""
    if green <= 0:
        return 0.0
    if green <= gamma * scored:
        return math.log1p(-math.exp(_log_upper(scored - green + 1, scored, 1 - gamma)))
    return _log_upper(green, scored, gamma)


def _log_upper(green: int, scored: int, gamma: float) -> float:
    """The tail from a count above the mean, where each term is smaller than the last."""
    odds = gamma / (1 - gamma)
    term = total = 1.0
    for k in range(green, scored):
        term *= odds * (scored - k) / (k + 1)
        total += term
        if term < 1e-17:
            break
    ways = math.lgamma(scored + 1) - math.lgamma(green + 1) - math.lgamma(scored - green + 1)
    return ways + green * math.log(gamma) + (scored - green) * math.log1p(-gamma) + math.log(total)


def log_p(green: int, scored: int, gamma: float) -> float:
    """ln p of a whole text, as the detector reports it unless a passage scores better."""
    return min(0.0, log_tail(green, scored, gamma) - LOG_WHOLE_SHARE)


def green_needed(scored: int, gamma: float, p: float) -> int:
    """The fewest green units among `scored` distinct ones that reach `p`; `scored + 1` if all would not."""
    return bisect_left(range(scored + 1), True, key=lambda green: log_p(green, scored, gamma) <= math.log(p))


def verdict(log_p: float, scored: int, gamma: float, alpha: float) -> Verdict:
    if log_p <= math.log(alpha):
        return Verdict.WATERMARKED
    if log_p <= _LOG_POSSIBLE:
        return Verdict.POSSIBLE
    if scored * math.log(gamma) - LOG_WHOLE_SHARE > _LOG_POSSIBLE:
        return Verdict.TOO_SHORT
    return Verdict.NOT_DETECTED
